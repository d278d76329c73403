"""Which columns a model takes as its inputs."""

from collections.abc import Collection, Sequence
from typing import Any

import pandas as pd

from seatrue import columns
from seatrue_shared.errors import SeatrueError


def named(table: pd.DataFrame, names: Sequence[str]) -> list[str]:
    """One name or several, as the table spells them, each once."""
    names = [names] if isinstance(names, str) else names
    return list(dict.fromkeys(columns.find(table, name) for name in names))


def named_or_numeric(
    table: pd.DataFrame, names: Sequence[str] | None, besides: Collection[str | None]
) -> list[str]:
    """The columns named or, with None, all that hold numbers but for flags and `besides`."""
    if names is not None:
        return named(table, names)
    numeric = table.select_dtypes("number")
    return [name for name in numeric if name not in besides and not str(name).endswith("_flag")]


def check(names: Sequence[str], most: int, roles: dict[str, str | None]) -> None:
    """Refuse too few or too many inputs, or a column that has another role."""
    for role, name in roles.items():
        if name in names:
            raise SeatrueError(f"{name!r} is the {role}, so it cannot be an input. Leave it out.")
    if not 1 <= len(names) <= most:
        raise SeatrueError(f"Name 1 to {most} columns with --input, not {len(names)}.")


def among(table: pd.DataFrame, wanted: Sequence[str], names: Sequence[str]) -> list[str]:
    """The columns that an option names, which must be inputs."""
    found = named(table, wanted)
    if strangers := [name for name in found if name not in names]:
        raise SeatrueError(f"{strangers[0]!r} is not an input. Add it with --input.")
    return found


def as_fitted(data: Any, fitted: Sequence[str]) -> pd.DataFrame:
    """A table as it is, or an array with the names of the columns that were `fitted`."""
    table = columns.as_table(data)
    if table is data:
        return table
    if table.shape[1] != len(fitted):
        raise SeatrueError(
            f"This array has {table.shape[1]} columns, and the model was fitted on {len(fitted)}: "
            f"{', '.join(map(str, fitted))}. Give those, or a table with their names."
        )
    return table.set_axis(list(fitted), axis=1)
