"""Training ranges and the bridging of dropouts: `seatrue_shared.runner`'s rules, on arrays."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from seatrue import columns
from seatrue.program import Spec
from seatrue.storage import stored
from seatrue_shared.errors import SeatrueError
from seatrue_shared.flags import BAD, GOOD, MISSING, SUSPECT
from seatrue_shared.runner import limits

RANGE_MARGIN = 0.05  # of the span: the extremes of one sample fall short of the population's
HOLD_SAMPLES = 10
_QUANTILE_ROWS = 20_000
_TAIL_STEP, _GAP = 0.5, 1.5  # of the range so far


def spikes(values: np.ndarray) -> np.ndarray:
    """Which values lie far outside the central 98%."""
    present = values[np.isfinite(values)]
    if not len(present):
        return np.zeros(len(values), dtype=bool)
    low, high = np.quantile(present[:: 1 + len(present) // _QUANTILE_ROWS], [0.01, 0.99])
    return (np.abs(values - (low + high) / 2) > 1.5 * (high - low)) & (high > low)


def _detached(values: np.ndarray) -> np.ndarray:
    """Which values a wide, empty gap parts from the central 80%. Many may be, as in an outage."""
    present = values[np.isfinite(values)]
    if len(present):
        low, high = np.quantile(present[:: 1 + len(present) // _QUANTILE_ROWS], [0.1, 0.9])
        if high > low:
            top = _climb(present[present > high], low, high, _GAP)
            return (values > top) | (values < -_climb(-present[present < low], -high, -low, _GAP))
    return np.zeros(len(values), dtype=bool)


def wild(values: np.ndarray) -> np.ndarray:
    """The spikes and outages of a signal."""
    detached = _detached(values)
    return detached | spikes(np.where(detached, np.nan, values))


def lone_wild(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Where just one of two sensors of the same thing is wild. What both see is a real event."""
    both = np.isfinite(first + second)
    return wild(np.where(both, first, np.nan)) != wild(np.where(both, second, np.nan))


def _lasting(chosen: np.ndarray) -> np.ndarray:
    padded = np.pad(chosen, 1)
    return chosen & (padded[:-2] | padded[2:])


def _climb(above: np.ndarray, low: float, high: float, step: float) -> float:
    """`high`, raised through `above` while no gap exceeds `step` of the range so far."""
    tail = np.append(high, np.sort(above))
    joined = np.diff(tail) <= step * (tail[:-1] - low)
    return float(tail[np.cumprod(joined).sum()])


def _with_tail(values: np.ndarray, low: float, high: float) -> float:
    """`high`, raised through excursions that last and that climb in small steps, as rain does."""
    return _climb(values[_lasting(values > high)], low, high, _TAIL_STEP)


def trusted_range(
    name: str, values: np.ndarray, role: str = "Input", tails: bool = False
) -> tuple[float, float]:
    """The least and greatest training value, but for `spikes`.

    With `tails`, values are in time order, and a skewed quantity keeps its rare events. A
    detached value must then last, as a heater's current does, however often it comes.
    """
    if tails:
        detached = _detached(values)
        values = np.where(detached & ~_lasting(detached), np.nan, values)
    present = values[np.isfinite(values)]
    if not len(present):
        raise SeatrueError(f"{role} {name!r} has no values in the training rows. Leave it out.")
    present = present[~spikes(present)]
    low, high = present.min(), present.max()
    if low == high:
        raise SeatrueError(
            f"{role} {name!r} is constant ({low:g}) in the training rows, so nothing can be "
            "learnt from it. Leave it out, or train on rows in which it varies."
        )
    if tails:
        return -_with_tail(-values, -high, -low), _with_tail(values, low, high)
    return float(low), float(high)


@stored("gate.gate")
@dataclass
class Gate:
    """`specs` are a bundle's inputs, each with `name` and `unit`, and as it needs them `range`
    (suspect outside), `hold_ms` (the longest dropout to bridge), `optional` and `watched`."""

    specs: list[Spec]

    @classmethod
    def fit(
        cls,
        table: pd.DataFrame,
        names: Sequence[str],
        step_ms: float = 0,
        unbounded: Collection[str] = (),
        optional: Collection[str] = (),
        tails: bool = False,
    ) -> "Gate":
        """Learn each input's range. Dropouts are bridged only if the rows have a time step."""
        specs = []
        for name in names:
            spec: Spec = {"name": name, "unit": columns.unit(table, name)}
            if name not in unbounded:
                low, high = trusted_range(name, columns.numbers(table, name), tails=tails)
                margin = RANGE_MARGIN * (high - low)
                spec["range"] = [low - margin, high + margin]
            if step_ms:
                spec["hold_ms"] = round(HOLD_SAMPLES * step_ms)
            if name in optional:
                spec["optional"] = True
            specs.append(spec)
        return cls(specs)

    @property
    def names(self) -> list[str]:
        return [spec["name"] for spec in self.specs]

    def apply(
        self, table: pd.DataFrame, time_ms: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The inputs as the steps see them, shaped (rows, inputs), and a flag for each row.

        Rows must be in time order. A column `<input>_flag`, as a node writes it, is heeded.
        """
        values = np.full((len(table), len(self.specs)), np.nan, order="F")
        worst = np.full(len(table), GOOD, dtype=np.int8)
        for x, spec in zip(values.T, self.specs, strict=True):
            if not spec.get("optional") or columns.lookup(table, spec["name"]) is not None:
                x[:] = columns.numbers(table, spec["name"])
            if spec.get("watched"):
                continue
            low, high, far_low, far_high = limits(spec)
            given = input_flags(table, spec["name"])
            usable = (x > far_low) & (x < far_high) & (given < BAD)
            flags = np.where(usable & (x >= low) & (x <= high) & (given < SUSPECT), GOOD, SUSPECT)
            lost = np.flatnonzero(~usable)
            if len(lost) and spec.get("hold_ms") and time_ms is not None:
                last = np.maximum.accumulate(np.where(usable, np.arange(len(x)), -1))[lost]
                bridged = (last >= 0) & (time_ms[lost] - time_ms[last] <= spec["hold_ms"])
                x[lost[bridged]] = x[last[bridged]]
                lost = lost[~bridged]
            absent = np.isnan(x[lost]) | (given[lost] == MISSING)
            bad, optional = ~absent & (given[lost] == BAD), spec.get("optional", False)
            x[lost[absent | (bad & optional)]] = np.nan
            flags[lost] = np.where(absent, GOOD if optional else SUSPECT, SUSPECT)
            flags[lost[bad]] = SUSPECT if optional else BAD
            np.maximum(worst, flags, out=worst, casting="unsafe")
        return values, worst


def input_flags(table: pd.DataFrame, name: str) -> np.ndarray:
    """The QARTOD flags that the table gives for a column, or all good."""
    if columns.lookup(table, f"{name}_flag") is None:
        return np.full(len(table), GOOD, dtype=np.int8)
    given = pd.to_numeric(table[columns.find(table, f"{name}_flag")], errors="coerce").to_numpy()
    return np.where(np.isin(given, (SUSPECT, BAD, MISSING)), given, GOOD).astype(np.int8)
