"""A table's rows in time order, and outputs back in the table's own order."""

import numpy as np
import pandas as pd

from seatrue import columns
from seatrue_shared.errors import SeatrueError
from seatrue_shared.flags import MISSING


def in_time_order(table: pd.DataFrame, time: str | None) -> tuple[np.ndarray, np.ndarray]:
    """The positions of the rows that have a time, in order, and those times.

    Without a `time` column the rows are taken to be in order, a second apart.
    """
    if time is None:
        return np.arange(len(table)), np.arange(len(table)) * 1000
    time_ms = columns.times_ms(table, time)
    order = np.argsort(time_ms, kind="stable")
    order = order[time_ms[order] != columns.NO_TIME]
    if len(table) and not len(order):
        raise SeatrueError(f"No row has a time in {time!r}. Name another column of times.")
    return order, time_ms[order]


def reordered(table: pd.DataFrame, rows: np.ndarray) -> pd.DataFrame:
    """These rows of the table, with no copy if they are all of it."""
    return table if np.array_equal(rows, np.arange(len(table))) else table.iloc[rows]


def usual_step_ms(time_ms: np.ndarray) -> int:
    """The time between samples. A clock coarser than the sampling repeats itself: use its tick."""
    steps = np.diff(time_ms)
    return int(np.median(steps[steps > 0])) if steps.any() else 0


def restored(outputs: dict[str, np.ndarray], rows: np.ndarray, index: pd.Index) -> pd.DataFrame:
    """The outputs for `rows`, in place on the table's `index`. Other rows are flagged missing."""
    for name, values in outputs.items():
        absent = MISSING if values.dtype == np.int8 else np.nan
        outputs[name] = np.full(len(index), absent, values.dtype)
        outputs[name][rows] = values
    return pd.DataFrame(outputs, index=index, copy=False)
