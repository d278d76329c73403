"""A field: how the text of one or more cells becomes a value. What fails is missing, never 0."""

from seatrue_shared.formats.times import DIRECTIVES, ISO, IsoTime, PatternTime
from seatrue_shared.numeric import NAN

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from seatrue_shared.settings import Table

JUNK = "\x7f"  # stands for each byte that is not printable ASCII
MOST_CELLS = 10_000
_CONVERSIONS = ("scale", "offset", "polynomial")


class Sample:
    """One line on its way to becoming a record.

    `values` is what will be stored, `numbers` and `flags` what checks and models see.
    `time_ms` is the instrument's own time, if it printed one. `fault` names a field that failed.
    """

    __slots__ = (
        "fault",
        "flags",
        "monotonic_ms",
        "numbers",
        "series_ms",
        "time_ms",
        "values",
        "valve",
    )

    def __init__(self) -> None:
        self.values: dict[str, Any] = {}
        self.numbers: dict[str, Any] = {}
        self.flags: dict[str, int] = {}
        self.time_ms: int | None = None
        self.series_ms: int | None = None  # the time for checks and models, if not the node's
        self.monotonic_ms = 0
        self.fault = ""
        self.valve = ""  # the valve's state, unless it lets the sample through


def number(text: str) -> float:
    """`float`, less the forms that no instrument prints, such as 1_0, inf and a lone point."""
    x = float(text)
    if x - x or "_" in text or (not x and "0" not in text.lower().split("e")[0]):
        raise ValueError(text)
    return x


class Field:
    """`kind` is number, text or time, or auto: text until the first number, numbers from then on.

    `cells` is how many cells of a line the field takes, and `size` the same for an array.
    """

    def __init__(self, key: str, table: "Table", preset: "dict[str, Any]") -> None:
        converted = any(name in table for name in _CONVERSIONS)
        # A preset's unit and range describe what the instrument prints, not what is made of it.
        table.inherit(
            {k: v for k, v in preset.items() if not converted or k not in ("unit", "valid")}
        )
        self.key = key
        self.table = table
        self.name: str = table.text("name", key)
        self.unit: str = table.text("unit", "")
        self.size: int = table.integer("size", 0, 1, MOST_CELLS)
        self.cells: int = self.size or table.integer("cells", 1, 1, 8)
        self.wavelengths = table.numbers("wavelengths", None)
        if self.wavelengths is not None and len(self.wavelengths) != self.size:
            raise table.error(f"wavelengths must hold as many numbers as size says, {self.size}.")
        self._decimals = table.integer("decimals", 0, 1, 20)
        self._missing = table.texts("missing", ())
        self._choices = table.texts("choices", None)
        self._polynomial = self._read_polynomial() if converted else None
        self.time = self._read_time()
        self.gives_time = True
        self._east_ms = round(table.number("utc_offset_h", 0, -14, 14) * 60) * 60_000
        numeric = self.unit or self.size or self._decimals or converted
        guess = (
            "time" if self.time else "text" if self._choices else "number" if numeric else "auto"
        )
        self.kind: str = table.choice("type", ("number", "text"), guess)
        self.convert: Callable[[str], float] | None = self._evaluate if converted else None

    def _read_polynomial(self) -> "list[float]":
        table = self.table
        line = [table.number("offset", 0), table.number("scale", 1)]
        if "polynomial" in table and ("scale" in table or "offset" in table):
            raise table.error("Give either scale and offset, or polynomial.")
        return list(reversed(table.numbers("polynomial", None) or line))

    def _read_time(self) -> "IsoTime | PatternTime | None":
        pattern = self.table.text("time", None)
        try:
            return (
                None if pattern is None else IsoTime() if pattern == ISO else PatternTime(pattern)
            )
        except ValueError:
            raise self.table.error(
                f'time must be "{ISO}" or a pattern with a whole date, such as '
                f'"%d %b %Y %H:%M:%S", not {pattern!r}. It may use {DIRECTIVES}.'
            )

    def read(self, cells: "list[str]", at: int, sample: Sample) -> None:
        """Take this field from `cells`, which have been stripped, starting `at` one of them."""
        name, values = self.name, sample.values
        if self.size:
            return self._read_array(cells[at : at + self.size], sample)
        text = cells[at] if self.cells == 1 else " ".join(cells[at : at + self.cells]).strip()
        values[name] = None
        if self.convert:
            values[name + "_raw"] = None
        if not text or text in self._missing:
            return
        try:
            if self.time:
                time_ms = self.time(text) - self._east_ms
                if sample.time_ms is None and self.gives_time:
                    sample.time_ms = time_ms
            elif self.kind == "text":
                if JUNK in text or (self._choices and text not in self._choices):
                    raise ValueError(text)
            elif self.convert:
                values[name] = sample.numbers[name] = self.convert(text)
                name += "_raw"
            else:
                sample.numbers[name] = self._number(text) if self._decimals else number(text)
                self.kind = "number"
            values[name] = text
        except ValueError:
            if text.lower() == "nan":
                return
            if self.kind == "auto" and JUNK not in text:
                values[name] = text
            else:
                sample.fault = self._fault(text)

    def _number(self, text: str) -> float:
        x = number(text)
        places = self._decimals
        if places and text[-places - 1 : -places] != "." and "e" not in text.lower():
            raise ValueError(text)
        return x

    def _evaluate(self, text: str) -> float:
        x, total = self._number(text), 0.0
        for coefficient in self._polynomial or ():
            total = total * x + coefficient
        if total - total:
            raise ValueError(text)
        return total

    def _read_array(self, cells: "list[Any]", sample: Sample) -> None:
        convert = self.convert or self._number
        numbers = [NAN] * len(cells)
        for i, text in enumerate(cells):
            cells[i] = None
            if text and text not in self._missing:
                try:
                    numbers[i], cells[i] = convert(text), text
                except ValueError:
                    sample.fault = self._fault(text)
        sample.numbers[self.name] = numbers
        sample.values[self.name] = (
            [x if x == x else None for x in numbers] if self.convert else cells
        )
        if self.convert:
            sample.values[self.name + "_raw"] = cells

    def _fault(self, text: str) -> str:
        if self.time:
            wanted = f"a time in the form {self.table.text('time')}"
        elif self.kind == "text":
            wanted = "one of " + ", ".join(self._choices) if self._choices else "clean text"
        else:
            wanted = f"a number with {self._decimals} decimals" if self._decimals else "a number"
        return f"{self.name} is {shown(text)}, which is not {wanted}"


def shown(text: str) -> str:
    """A line or cell, short and safe enough for a message."""
    return repr(text[:80].replace(JUNK, "?") + ("..." if len(text) > 80 else ""))
