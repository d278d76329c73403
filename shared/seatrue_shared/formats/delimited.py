"""Cells between delimiters, in a fixed order."""

from seatrue_shared.errors import FormatError
from seatrue_shared.formats.parser import Parser

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from seatrue_shared.formats.fields import Sample
    from seatrue_shared.formats.parser import Layout
    from seatrue_shared.settings import Table

_LINES_TO_CHANGE_LAYOUT = 3


class Delimited(Parser):
    """A preset may know several layouts, told apart by their counts of cells.

    A damaged line can have the count of another layout, so one line does not change the layout.
    """

    def __init__(self, table: "Table", preset: "dict[str, Any]") -> None:
        super().__init__(table, preset)
        delimiter = table.text("delimiter", ",")
        self._delimiter = None if delimiter in ("", " ") else delimiter
        self._layouts: dict[int, Layout] = {}
        known = preset.get("layouts")
        listed = self.listed(None) if known else self.listed()
        for entries in [listed] if listed else known or ():
            layout, count = self.layout(entries)
            self._layouts[count] = layout
        self._count = 0
        self._rivals = 0
        first, at = layout[0]
        if len(self._layouts) == 1 and (at or (first.time and first.time.starts_with_year)):
            self.anchored = True
        self.finish()

    def sample(self, record: str) -> "Sample | None":
        cells = [cell.strip(' \t"') for cell in record.split(self._delimiter)]
        count = len(cells)
        if count not in self._layouts and cells and not cells[-1]:
            count -= 1
        layout = self._layouts.get(count)
        if layout and self._count and count != self._count:
            self._rivals += 1
            if self._rivals < _LINES_TO_CHANGE_LAYOUT:
                layout = None
        if not layout:
            wanted = self._count or " or ".join(map(str, sorted(self._layouts)))
            raise FormatError(f"it has {len(cells)} fields, not {wanted}")
        first, at = layout[0]
        if cells[at].lower() == first.name.lower():
            return None  # a header, in which a spectrum's wavelengths would pass for values
        sample = self.read(layout, cells)
        if not sample.fault:
            self._count, self._rivals = count, 0
        return sample
