"""Finding a table's columns by name, and taking them as numbers or times."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from seatrue_shared.errors import SeatrueError
from seatrue_shared.names import unknown

NO_TIME = np.iinfo(np.int64).min
_UNIT = re.compile(
    r"[°%‰].{0,5}|[µμ]\S+|[A-Za-z]{1,5}[23²³]?(/[\w^²³]{1,4}| \w+-\d)+|(deg|degrees?)([ _.]?\w+)?"
    r"|[cmk]?m|s|m?[VA]|[Vv]olts?|K|[hk]?Pa|[dm]?bar|db|psi( ?a)?|psu|PSU|pp[mbt]|u?atm|[NF][TN]U"
    r"|RFU|uM|feet|ft|Hz|counts?|UTC|unitless|AU|[Cc]elsius|met(er|re)s|seconds|percent|(?i:yy(yy)?-mm-dd.*|hh:mm.*)"
)
_WITH_UNIT = (
    re.compile(r"(.+?), ([^(]+) \(LGR S/N.*"),  # HOBO
    re.compile(r"(.+?) ?[\[(](?![\d., ]+(?:nm)?[\])]|LGR)([^\])]+)[\])](?: \(.*\))?"),
    re.compile(r"(.+?),? (psi a|deg [CF]|\S+)"),
)


def as_table(data: Any) -> pd.DataFrame:
    """A table as it is, or an array with its columns named x0, x1 and so on."""
    if isinstance(data, pd.DataFrame):
        return data
    array = np.asarray(data)
    if array.ndim != 2:
        raise SeatrueError(f"Give a table or an array of rows and columns, not {array.shape}.")
    return pd.DataFrame(array, columns=[f"x{i}" for i in range(array.shape[1])], copy=False)


def beside(table: pd.DataFrame, outputs: pd.DataFrame) -> pd.DataFrame:
    """The table with the outputs added. Earlier ones, as in a node's export, stay as x_before."""
    suffix = "_before"
    while any(name + suffix in table for name in outputs):
        suffix += "_before"
    return table.rename(columns={name: name + suffix for name in outputs}).join(outputs)


def is_unit(text: str) -> bool:
    return bool(_UNIT.fullmatch(text.strip("[]()")))


@lru_cache(maxsize=1 << 16)
def split_unit(name: str) -> tuple[str, str]:
    """A column's name without the unit that it spells, and that unit.

    >>> split_unit("O3 (ppb)"), split_unit("Temp °C"), split_unit("MASS( 32 )")
    (('O3', 'ppb'), ('Temp', '°C'), ('MASS( 32 )', ''))
    """
    if not name[:1].isdigit():  # "500 nm" is a wavelength, not the unit of what the column holds
        for pattern in _WITH_UNIT:
            found = pattern.fullmatch(name)
            if found and (pattern is not _WITH_UNIT[-1] or is_unit(found[2])):
                return found[1], found[2].strip()
    return name, ""


def lookup(table: pd.DataFrame, name: str) -> str | None:
    """The column of this name, or None. Case, spacing and a unit in the name may differ.

    A column that the reader made `time` from is found as `time`.
    """
    wanted = _folded(name)
    if "time" in table.columns and wanted in map(_folded, table.attrs.get("time_from", ())):
        return "time"
    if name in table.columns:
        return name
    names = table.columns.tolist()
    matches = [column for column in names if _folded(column) == wanted]
    matches = matches or [one for one in names if _folded(split_unit(str(one))[0]) == wanted]
    if len(matches) > 1:
        raise SeatrueError(f"{name!r} could mean any of {matches}. Spell it exactly.")
    return matches[0] if matches else None


@lru_cache(maxsize=1 << 16)
def _folded(name: object) -> str:
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().replace("_", " ").split())


def find(table: pd.DataFrame, name: str) -> str:
    column = lookup(table, name)
    if column is None:
        raise SeatrueError(unknown("column", name, [*table, *table.attrs.get("time_from", ())]))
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
        raise SeatrueError(
            f"Column {name!r} holds numbers, not times. Name a column of times, or say what these "
            f"count: --time-column {name!r} --time-format 'seconds since 2024-05-01'."
        )
    if not pd.api.types.is_datetime64_any_dtype(column):
        parsed = pd.to_datetime(column, utc=True, format="ISO8601", errors="coerce")
        if parsed.count() < column.count() / 2:
            example = column[parsed.isna()].dropna().iloc[0]
            raise SeatrueError(f"Column {name!r} holds {example!r}, which is not a time.")
        column = parsed
    return pd.DatetimeIndex(column).as_unit("ms").asi8
