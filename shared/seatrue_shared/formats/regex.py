"""Fields from the groups of a regular expression, which may match anywhere in the line."""

import re

from seatrue_shared.errors import FormatError
from seatrue_shared.formats.fields import JUNK
from seatrue_shared.formats.parser import Parser

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from seatrue_shared.formats.fields import Sample
    from seatrue_shared.settings import Table


class Regex(Parser):
    def __init__(self, table: "Table", preset: "dict[str, Any]") -> None:
        super().__init__(table, preset)
        pattern = table.text("pattern")
        # MicroPython has no named groups, so the names are taken out for every device alike.
        pieces = pattern.split("(?P<")
        named = [piece.partition(">") for piece in pieces[1:]]
        entries = self.listed([part[0] for part in named]) if named else self.listed()
        self._layout, self._groups = self.layout(entries)
        try:
            self._pattern = re.compile("(".join(pieces[:1] + [part[2] for part in named]))
        except Exception as error:  # re.error here, ValueError on MicroPython
            raise table.error(f"pattern is not a regular expression ({error}).")
        groups = getattr(self._pattern, "groups", self._groups)
        if groups != self._groups:
            raise table.error(
                f"pattern has {groups} groups and the fields take {self._groups}. "
                "Write a group that is no field as (?:...)."
            )
        self.finish()

    def sample(self, record: str) -> "Sample":
        # Junk inside a number would leave a shorter number that matches just as well.
        if JUNK in record:
            raise FormatError("it holds bytes that are not text")
        match = self._pattern.search(record)
        if not match:
            raise FormatError("it does not match the pattern")
        cells = [(match.group(i + 1) or "").strip() for i in range(self._groups)]
        return self.read(self._layout, cells)
