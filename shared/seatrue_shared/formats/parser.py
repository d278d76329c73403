"""What the parsers share: fields, the marks around a record, and checksums."""

from seatrue_shared.errors import FormatError
from seatrue_shared.formats.fields import JUNK, MOST_CELLS, Field, Sample
from seatrue_shared.formats.times import ISO
from seatrue_shared.names import unknown
from seatrue_shared.settings import REQUIRED

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from seatrue_shared.settings import Table

    Layout = list[tuple[Field, int]]  # each field with its first cell


def _without_nmea_checksum(text: str) -> str:
    """Two hex digits after a star: the XOR of all that lies between the first mark and the star."""
    total = 0
    for byte in text[1:-3].encode():
        total ^= byte
    if text[-3:-2] != "*":
        raise FormatError("it has no checksum")
    if text[-2:].upper() != f"{total:02X}":
        raise FormatError("its checksum is wrong")
    return text[:-3]


def _without_satlantic_checksum(text: str) -> str:
    """The last field, and every byte before it, add up to a multiple of 256."""
    end = text.rfind(",")
    if text[end + 1 :] != str(-sum(text[: end + 1].encode()) & 255):
        raise FormatError("its checksum is wrong")
    return text[:end]


_CHECKSUMS = {
    "none": None,
    "nmea": _without_nmea_checksum,
    "satlantic": _without_satlantic_checksum,
}


def _is_field_list(entries: object) -> bool:
    return (
        isinstance(entries, list)
        and any(entries)
        and all(isinstance(x.get("name") if isinstance(x, dict) else x, str) for x in entries)
    )


class Parser:
    sure_of_time = False

    def __init__(self, table: "Table", preset: "dict[str, Any]") -> None:
        self.table = table
        self.fields: dict[str, Field] = {}
        self.time_field = table.text("time_field", None)
        self.ignored = list(table.texts("ignore", ()))
        self.most_cells = 0
        self._presets = preset.get("field", {})
        self._prefixes = table.texts("prefix", ())
        self._start = table.text("start", "")
        self._checksum = _CHECKSUMS[table.choice("checksum", _CHECKSUMS, "none")]
        self._echoes = [
            c.strip() for key in ("wake", "startup", "poll") for c in table.texts(key, ())
        ]

    def listed(self, default: "Any" = REQUIRED) -> "Any":
        wanted = 'a list of names like ["time", "pressure", {name = "spectrum", size = 256}]'
        return self.table.value("fields", default, _is_field_list, wanted)

    def layout(self, entries: "list[Any]") -> "tuple[Layout, int]":
        """The fields for these entries, and the count of cells. An empty name skips a cell."""
        layout: Layout = []
        names = set()
        at = 0
        for entry in entries:
            if entry:
                field = self.field(entry)
                if field.name in names:
                    raise self.table.error(f"Two fields are called {field.name!r}. Rename one.")
                names.add(field.name)
                layout.append((field, at))
            at += field.cells if entry else 1
            if at > MOST_CELLS:
                raise self.table.error(f"A record may hold at most {MOST_CELLS} values.")
        self.most_cells = max(self.most_cells, at)
        return layout, at

    def field(self, entry: "str | dict[str, Any]") -> Field:
        key = entry if isinstance(entry, str) else entry["name"]
        if key not in self.fields:
            table = self.table.table("field").table(key)
            if not isinstance(entry, str):
                table.content = dict(entry, **table.content)
            if key == self.time_field:
                table.inherit({"time": ISO})
            self.fields[key] = Field(key, table, self._presets.get(key, {}))
            self.fields[key].gives_time = self.time_field in (None, key)
        return self.fields[key]

    def finish(self) -> None:
        """Check the names that refer to fields, once all of these are known."""
        self._presets = {}  # a board needs the room
        for key in list(self.table.table("field").content) + [self.time_field]:
            if key is not None and key not in self.fields:
                raise self.table.error(unknown("field", key, self.fields))

    def parse(self, text: str) -> "Sample | None":
        """A line's sample, or None for a prompt or the like. FormatError says why it is neither."""
        for prefix in self._prefixes:
            text = text.lstrip(" ")
            while prefix and text.startswith(prefix):
                text = text[len(prefix) :]
        at = text.rfind(self._start) if self._start else 0
        try:
            if at < 0:
                raise FormatError(f"it does not start with {self._start}")
            record = text[at:]
            if self._checksum:
                if JUNK in record:
                    raise FormatError("it holds bytes that are not text")
                record = self._checksum(record.rstrip())
            return self.sample(record)
        except FormatError:
            text = text.strip()
            if not text or text in self._echoes or any(map(text.startswith, self.ignored)):
                return None
            raise

    def anchored(self, sample: Sample) -> bool:
        """Whether this sample's values would be right even if its line had lost its start."""
        return bool(self._start or self._checksum)

    def sample(self, record: str) -> "Sample | None":
        raise NotImplementedError

    def read(self, layout: "Layout", cells: "list[str]") -> Sample:
        sample = Sample()
        for field, at in layout:
            field.read(cells, at, sample)
        if sample.numbers or sample.time_ms is not None:
            return sample
        # Words alone are a banner or a row of units, unless the fields are said to be text.
        if sample.fault or not any(f.kind == "text" and sample.values[f.name] for f, _ in layout):
            raise FormatError(sample.fault or "it holds no number")
        return sample
