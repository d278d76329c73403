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
    """A preset may know several layouts, told apart by their counts of cells and of decimals.

    A damaged line can pass for another layout, so it takes several to change to that.
    """

    def __init__(self, table: "Table", preset: "dict[str, Any]") -> None:
        super().__init__(table, preset)
        delimiter = table.text("delimiter", ",")
        self._delimiter = None if delimiter in ("", " ") else delimiter
        self._layouts: dict[int, list[Layout]] = {}  # by count of cells; the one in use first
        known = preset.get("layouts")
        listed = self.listed(None) if known else self.listed()
        for entries in [listed] if listed else known or ():
            layout, count = self.layout(entries)
            self._layouts.setdefault(count, []).append(layout)
        self._vet = None if listed else preset.get("vet")
        self._count = 0
        self._rivals = 0
        self.finish()

    def anchored(self, sample: "Sample") -> bool:
        if len(self._layouts) == 1:
            first, at = self._layouts[min(self._layouts)][0][0]
            if at or (first.time and first.time.starts_with_year and sample.values[first.name]):
                return True
        return super().anchored(sample)

    def sample(self, record: str) -> "Sample | None":
        cells = record.split(self._delimiter)
        if " " in record or '"' in record or "\t" in record:
            for i, cell in enumerate(cells):
                cells[i] = cell.strip(' \t"')
        count = len(cells)
        if count not in self._layouts and cells and not cells[-1]:
            count -= 1
        if layouts := self._layouts.get(count):
            if _is_header(layouts[0], cells):
                return None
            sample = best = self.read(layouts[0], cells)
            place = 0
            if sample.fault:
                for i in range(1, len(layouts)):
                    if not (other := self.read(layouts[i], cells)).fault:
                        best, place = other, i
            if self._vet:
                self._vet({field.key: cells[at] for field, at in layouts[place]})
            self._rivals = self._rivals + 1 if place or count != self._count else 0
            longer = count > self._count and not best.fault
            if longer or self._rivals >= _LINES_TO_CHANGE_LAYOUT:
                self._count, self._rivals, sample = count, 0, best
                layouts.insert(0, layouts.pop(place))
            if self._count in (0, count):
                return sample
        wanted = self._count or " or ".join(map(str, sorted(self._layouts)))
        raise FormatError(f"it has {len(cells)} fields, not {wanted}")


def _is_header(layout: "Layout", cells: "list[str]") -> bool:
    """Whether the cells spell the fields' names. Those of a spectrum could pass for values."""
    named = False
    for field, at in layout:
        if not field.size:
            named = cells[at].lower() == field.name.lower()
            if not named:
                break
    return named
