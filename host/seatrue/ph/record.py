"""Taking a sonde's record from a table: its columns, its order in time and its pH."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from seatrue import columns, streaming
from seatrue.gate import input_flags
from seatrue_shared.errors import SeatrueError
from seatrue_shared.flags import GOOD
from seatrue_shared.names import unknown

MOST_INPUTS = 30
_ROWS_IN_FOLD = 3
_SPIKE_PH = 2.0


def listed(names: Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def position(inputs: list[str], name: str) -> int:
    found = columns.lookup(pd.DataFrame(columns=inputs), name)
    if found is None:
        raise SeatrueError(unknown("input", name, inputs))
    return inputs.index(found)


def resolve(
    table: pd.DataFrame, time: str | None, target: str, inputs: Sequence[str] | None, has_y: bool
) -> tuple[str | None, str, list[str]]:
    """The time, target and input columns as the table spells them."""
    time = columns.find(table, time) if time else columns.lookup(table, "time")
    target = (columns.lookup(table, target) or target) if has_y else columns.find(table, target)
    if inputs is None:
        # A node's export also holds flags, and what an earlier model made of the pH.
        inputs = [
            name
            for name in table.select_dtypes("number")
            if name not in (time, target)
            and not (str(name).startswith(f"{target}_") or str(name).endswith("_flag"))
        ]
    names = list(dict.fromkeys(columns.find(table, name) for name in listed(inputs)))
    if target in names:
        raise SeatrueError(f"{target!r} is the target, so it cannot be an input. Leave it out.")
    if not 1 <= len(names) <= MOST_INPUTS:
        raise SeatrueError(f"Name 1 to {MOST_INPUTS} input columns, not {len(names)}.")
    return time, target, names


def readings(table: pd.DataFrame, target: str, y: ArrayLike | None) -> np.ndarray:
    """The pH of each row, or NaN where it is absent or not flagged good."""
    if y is not None and np.shape(y) not in ((len(table),), (len(table), 1)):
        raise SeatrueError(f"Give one pH for each of the {len(table)} rows, not {np.shape(y)}.")
    source = table if y is None else pd.DataFrame({target: np.ravel(y)})
    ph = np.where(input_flags(table, target) == GOOD, columns.numbers(source, target), np.nan)
    if len(outside := np.flatnonzero((ph < 0) | (ph > 14))):
        raise SeatrueError(
            f"{target!r} is outside the pH scale of 0-14 in {len(outside):,} of {len(ph):,} rows, "
            f"first {ph[outside[0]]:g} in row {outside[0] + 1}. Name the pH column and not its "
            "millivolts, or blank the cells that mark a missing value."
        )
    return ph


def plausible(ph: np.ndarray) -> np.ndarray:
    """Which readings are present, and not spikes such as the zeros of a sonde out of the water."""
    present = np.isfinite(ph)
    if not present.any():
        return present
    low, middle, high = np.quantile(ph[present], [0.05, 0.5, 0.95])
    return np.abs(ph - middle) <= max(_SPIKE_PH, 3 * (high - low))


def in_order(table: pd.DataFrame, time: str | None) -> tuple[np.ndarray, np.ndarray]:
    """The positions of the rows that have a time, in time order, and those times."""
    time_ms, (order,) = streaming.series({"time": time}, table)
    if len(table) and not len(order):
        raise SeatrueError(f"No row has a time in {time!r}. Name another column of times.")
    return order, time_ms[order]


def usual_step_ms(time_ms: np.ndarray) -> int:
    steps = np.diff(time_ms)
    return int(np.median(steps[steps > 0])) if steps.any() else 0


def check_enough(table: pd.DataFrame, inputs: list[str], usable: np.ndarray, folds: int) -> None:
    needed = max(_ROWS_IN_FOLD * folds, 2 * len(inputs) + 4)
    if len(usable) < needed:
        counts = {name: np.isfinite(columns.numbers(table, name)).sum() for name in inputs}
        sparsest = min(counts, key=counts.__getitem__)
        sparse = counts[sparsest] < len(table) / 2
        raise SeatrueError(
            f"Only {len(usable)} rows have a pH and every input in good order, and {folds} folds "
            f"need {needed}. Add rows, or "
            + (f"leave out the sparse input {sparsest!r}." if sparse else "use fewer folds.")
        )


def excerpt(table: pd.DataFrame, time: str | None, inputs: list[str]) -> pd.DataFrame:
    """The columns that a model reads, as plain times and numbers."""
    result = pd.DataFrame(columns.matrix(table, inputs), columns=inputs)
    if time:
        result[time] = pd.to_datetime(columns.times_ms(table, time), unit="ms", utc=True)
    return result
