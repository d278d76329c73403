"""Taking a sonde's record from a table: its columns, its order in time and its pH."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from seatrue import columns, inputs
from seatrue.gate import input_flags
from seatrue_shared.errors import SeatrueError
from seatrue_shared.flags import GOOD

MOST_INPUTS = 30
_ROWS_IN_FOLD = 3
_SPIKE_PH = 2.0
_SPIKE_QUARTILES = 6  # times their range. A sonde may lie dry for weeks, so the tails cannot judge.


def resolve(
    table: pd.DataFrame, time: str | None, target: str, given: Sequence[str] | None, y: Any
) -> tuple[str | None, str, list[str]]:
    """The time, target and input columns as the table spells them."""
    time = columns.find(table, time) if time else columns.lookup(table, "time")
    if y is None:
        target = columns.find(table, target)
    else:  # y may be one of the table's own columns, which must not become an input
        own = getattr(y, "name", None)
        target = str(own) if own in list(table) else columns.lookup(table, target) or target
    # A node's export also holds what an earlier model made of the pH.
    earlier = [name for name in table if str(name).startswith(f"{target}_")]
    names = inputs.named_or_numeric(table, given, [time, target, *earlier])
    inputs.check(names, MOST_INPUTS, {"target": target, "time": time})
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
    low, middle, high = np.quantile(ph[present], [0.25, 0.5, 0.75])
    return np.abs(ph - middle) <= max(_SPIKE_PH, _SPIKE_QUARTILES * (high - low))


def check_enough(table: pd.DataFrame, names: list[str], usable: np.ndarray, folds: int) -> None:
    needed = max(_ROWS_IN_FOLD * folds, 2 * len(names) + 4)
    if len(usable) < needed:
        counts = {name: np.isfinite(columns.numbers(table, name)).sum() for name in names}
        sparsest = min(counts, key=counts.__getitem__)
        sparse = counts[sparsest] < len(table) / 2
        raise SeatrueError(
            f"Only {len(usable)} rows have a pH and every input in good order, and {folds} folds "
            f"need {needed}. Add rows, or "
            + (f"leave out the sparse input {sparsest!r}." if sparse else "use fewer folds.")
        )


def excerpt(table: pd.DataFrame, time: str | None, names: list[str]) -> pd.DataFrame:
    """The columns that a model reads, as plain times and numbers."""
    result = pd.DataFrame(columns.matrix(table, names), columns=names)
    if time:
        result[time] = pd.to_datetime(columns.times_ms(table, time), unit="ms", utc=True)
    return result
