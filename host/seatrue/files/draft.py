"""What the stages of reading share: the caller's options, and a table in the making."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import pandas as pd

from seatrue_shared.errors import SeatrueError

log = logging.getLogger("seatrue.files")


@dataclass(frozen=True)
class Options:
    """The keywords of `read`. docs/reference/files.md explains each."""

    timezone: str | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    time_column: Sequence[str] = ()
    time_format: str | None = None
    missing: Sequence[str | float] = ()
    names: Sequence[str] = ()
    header_line: int | None = None
    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    sheet: str | None = None
    member: Sequence[str] = ()
    keep_flagged: bool = False
    combine: Literal["stack", "join"] | None = None
    tolerance: Any = None
    intact: bool = False

    def __post_init__(self) -> None:
        for name in ("time_column", "missing", "names", "member"):
            value = getattr(self, name)
            if isinstance(value, str | int | float):
                several = str(value).split(",") if name == "names" else [value]
                object.__setattr__(self, name, several)


class Units(dict[str, str]):
    """pandas copies `attrs` deeply at every step, which is slow with thousands of channels."""

    def __deepcopy__(self, memo: object) -> "Units":
        return Units(self)


@dataclass
class Draft:
    """One file's table on its way to being tidy. A text file's rows are indexed by line."""

    name: str
    table: pd.DataFrame = field(default_factory=pd.DataFrame)
    format: str = "delimited text"
    units: dict[str, str] = field(default_factory=dict)
    preamble: Sequence[str] = ()
    zone: str | None = None  # as the file or its format states it
    notes: list[str] = field(default_factory=list)
    time_from: Sequence[str] = ()
    garbled: dict[str, pd.Series] = field(default_factory=dict)

    def warn(self, message: str) -> None:
        """For what was left out or is doubtful: every command shows it. Notes only `read` does."""
        log.warning("%s: %s", self.name, message)

    def error(self, message: str) -> SeatrueError:
        return SeatrueError(f"{self.name}: {message}")


def distinct(names: Iterable[object]) -> list[str]:
    """Names on one line each, with a number for those that are blank or repeated."""
    result: dict[str, None] = {}
    for place, given in enumerate(names, 1):
        name = base = " ".join(str(given).split()) or f"column_{place}"
        copy = 1
        while name in result:
            copy += 1
            name = f"{base}_{copy}"
        result[name] = None
    return list(result)


def some(items: Sequence[object]) -> str:
    """The first few items, for a message."""
    more = f" and {len(items) - 6:,} more" if len(items) > 6 else ""
    return ", ".join(map(str, items[:6])) + more
