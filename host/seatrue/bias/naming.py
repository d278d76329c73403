"""Which columns may be a bias's correlates: none that carries the signal or its truth."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from seatrue import columns
from seatrue.inputs import named
from seatrue_shared.errors import SeatrueError

_ANCILLARY = ("_flag", "_uncertainty")
_COPY = 1 - 1e-6  # no two sensors correlate so well, but a rounded copy does
_ERASES = "the correction would erase real changes in the water. Leave it out of the inputs."


def text_columns(table: pd.DataFrame) -> pd.DataFrame:
    """Bundles and reports need each column's name to be text, and its own."""
    table = table.rename(columns=str)
    if table.columns.has_duplicates:
        twice = table.columns[table.columns.duplicated()][0]
        raise SeatrueError(f"Two columns are named {twice!r}. Rename or drop one.")
    return table


def correlates(
    table: pd.DataFrame,
    inputs: Sequence[str] | None,
    truths: Sequence[str | None],
    others: Sequence[str | None],
) -> list[str]:
    """The inputs' columns. By default, all numbers but `truths`, `others` and what a model adds."""
    barred = [columns.find(table, name) for name in truths if name]
    if len(set(barred)) < len(barred):
        raise SeatrueError(f"{barred[0]!r} cannot be its own reference. Name another column.")
    if inputs is None:
        taken = {name + end for name in barred for end in ("", "_corrected", "_bias")}
        taken |= {columns.find(table, name) for name in others if name}
        numeric = table.select_dtypes(["number", "bool"])
        inputs = [n for n in numeric if n not in taken and not n.endswith(_ANCILLARY)]
    names = named(table, inputs)
    if clash := set(barred).intersection(names):
        raise SeatrueError(f"{clash.pop()!r} cannot be an input: {_ERASES}")
    if not names:
        raise SeatrueError("Name at least one input, such as pressure or temperature.")
    return names


def refuse_copies(names: Sequence[str], x: np.ndarray, target: str, signal: np.ndarray) -> None:
    """Loggers often write one reading twice, as volts and in physical units."""
    for name, values in zip(names, x.T, strict=True):
        if np.ptp(values) and np.ptp(signal) and abs(np.corrcoef(values, signal)[0, 1]) > _COPY:
            raise SeatrueError(f"{name!r} is {target!r} on another scale: {_ERASES}")
