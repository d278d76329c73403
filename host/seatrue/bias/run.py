"""A calibration run: a table's rows in time order, and which of them a model may learn from."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from seatrue import columns
from seatrue_shared.errors import SeatrueError
from seatrue_shared.names import unknown

DRIFT_REACH = 0.5  # drift goes on for this share of the training span, and is then held


@dataclass(frozen=True)
class Run:
    """What a learner fits: y ≈ gain · signal + f(x, time), at `rows`.

    On a constant reference y is the signal itself, `signal` is None and there is no gain. Beside
    a reference sensor, y is that sensor. The rows outside `rows` still carry a model's memory.
    """

    names: list[str]
    time_ms: np.ndarray
    x: np.ndarray  # (all rows, inputs), bridged, NaN where missing
    y: np.ndarray
    signal: np.ndarray | None
    rows: np.ndarray
    step_ms: int  # the usual one, or zero if rows were only numbered

    @property
    def timed(self) -> bool:
        """Drift and memory need times that advance."""
        return self.step_ms > 0

    @property
    def period_ms(self) -> tuple[int, int]:
        start, end = self.time_ms[self.rows[[0, -1]]].tolist()
        return start, max(end, start + 1)

    def first(self, share: float) -> "Run":
        return replace(self, rows=self.rows[: round(share * len(self.rows))])


def elapsed(time_ms: np.ndarray, period_ms: tuple[int, int]) -> np.ndarray:
    """Time as drift sees it: 0 to 1 over the training period, held past DRIFT_REACH."""
    start, end = period_ms
    return np.clip((time_ms - start) / (end - start), -DRIFT_REACH, 1 + DRIFT_REACH)


def elapsed_step(output: str, period_ms: tuple[int, int]) -> dict[str, Any]:
    start, end = period_ms
    scale = {"origin_ms": start, "unit_ms": end - start, "limits": [-DRIFT_REACH, 1 + DRIFT_REACH]}
    return {"op": "elapsed", "output": output, **scale}


def within(time_ms: np.ndarray, start: Any, end: Any) -> np.ndarray:
    chosen = np.ones(len(time_ms), dtype=bool)
    for bound, keeps in ((start, np.greater_equal), (end, np.less_equal)):
        if bound is not None:
            moment = pd.to_datetime(bound, utc=True, format="ISO8601", errors="coerce")
            if pd.isna(moment):
                raise SeatrueError(f"{bound!r} is not a time. Write it as 2024-05-31T14:00:00Z.")
            chosen &= keeps(time_ms, moment.value // 10**6)
    if len(time_ms) and not chosen.any():
        first, last = pd.to_datetime(time_ms[[0, -1]], unit="ms")
        raise SeatrueError(f"No row lies in that time range. The rows run from {first} to {last}.")
    return chosen


def valve_at(
    table: pd.DataFrame, time_ms: np.ndarray, valve: str, state: Any, flush_s: float
) -> np.ndarray:
    """The rows where the valve has stood at `state` for `flush_s`. 1, "1" and 1.0 are one state."""
    codes, states = pd.factorize(table[columns.find(table, valve)])
    known = [_state_name(each) for each in states]
    if _state_name(state) not in known:
        raise SeatrueError(f"Column {valve!r}: {unknown('state', state, known)}")
    at = np.isin(codes, [i for i, name in enumerate(known) if name == _state_name(state)])
    switched = at & ~np.concatenate([[False], at[:-1]])
    since = np.maximum.accumulate(np.where(switched, np.arange(len(at)), 0))
    return at & (time_ms - time_ms[since] >= 1000 * flush_s)


def _state_name(state: Any) -> str:
    try:
        return f"{float(state):.15g}"
    except ValueError:
        return str(state).strip().casefold()
