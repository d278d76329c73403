"""Finding a table's columns by name, and taking them as numbers or times."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from seatrue.names import unknown
from seatrue_shared.errors import SeatrueError

NO_TIME = np.iinfo(np.int64).min


def as_table(data: Any) -> pd.DataFrame:
    """A table as it is, or an array with its columns named x0, x1 and so on."""
    if isinstance(data, pd.DataFrame):
        return data
    array = np.asarray(data)
    if array.ndim != 2:
        raise SeatrueError(f"Give a table or an array of rows and columns, not {array.shape}.")
    return pd.DataFrame(array, columns=[f"x{i}" for i in range(array.shape[1])], copy=False)


def lookup(table: pd.DataFrame, name: str) -> str | None:
    """The column of this name, disregarding case and stray spaces, or None."""
    if name in table.columns:
        return name
    wanted = str(name).casefold().split()
    matches = [column for column in table.columns if str(column).casefold().split() == wanted]
    if len(matches) > 1:
        raise SeatrueError(f"{name!r} could mean any of {matches}. Spell it exactly.")
    return matches[0] if matches else None


def find(table: pd.DataFrame, name: str) -> str:
    column = lookup(table, name)
    if column is None:
        raise SeatrueError(unknown("column", name, table.columns))
    return column


def unit(table: pd.DataFrame, name: str) -> str:
    return table.attrs.get("units", {}).get(find(table, name), "")


def numbers(table: pd.DataFrame, name: str) -> np.ndarray:
    """A column as floats, with NaN for cells that are empty, garbled or infinite."""
    column = table[find(table, name)]
    if pd.api.types.is_datetime64_any_dtype(column):
        raise SeatrueError(f"Column {name!r} holds times, not numbers. Name another column.")
    values = pd.to_numeric(column, errors="coerce").to_numpy(dtype=float, na_value=np.nan)
    finite = np.isfinite(values)
    if finite.all():
        return values
    if finite.sum() < column.count() / 2:
        example = column[~finite].dropna().iloc[0]
        raise SeatrueError(f"Column {name!r} holds {example!r}, not numbers. Name another column.")
    return np.where(finite, values, np.nan)


def matrix(table: pd.DataFrame, names: Sequence[str]) -> np.ndarray:
    """Columns as floats, shaped (rows, names) and stored column by column."""
    result = np.empty((len(table), len(names)), order="F")
    for j, name in enumerate(names):
        result[:, j] = numbers(table, name)
    return result


def times_ms(table: pd.DataFrame, name: str) -> np.ndarray:
    """A column of times or ISO 8601 texts as milliseconds since 1970 UTC, NO_TIME if missing."""
    column = table[find(table, name)]
    if pd.api.types.is_numeric_dtype(column) and column.notna().any():
        raise SeatrueError(f"Column {name!r} holds numbers, not times. Name a column of times.")
    if not pd.api.types.is_datetime64_any_dtype(column):
        parsed = pd.to_datetime(column, utc=True, format="ISO8601", errors="coerce")
        if parsed.count() < column.count() / 2:
            example = column[parsed.isna()].dropna().iloc[0]
            raise SeatrueError(f"Column {name!r} holds {example!r}, which is not a time.")
        column = parsed
    return pd.DatetimeIndex(column).as_unit("ms").asi8
