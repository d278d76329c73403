"""NMEA 0183 from any talker: one sample for each sentence that the catalog describes."""

from seatrue_shared.errors import FormatError
from seatrue_shared.formats.fields import Sample, number
from seatrue_shared.formats.parser import Parser
from seatrue_shared.formats.times import DAY_MS, PatternTime
from seatrue_shared.names import unknown

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from seatrue_shared.settings import Table

_SENTENCES_TO_AWAIT_STATUS = 10
_TRUE_WITHOUT_FIX = ("fix_quality", "satellites")


def _degrees(text: str) -> float:
    """Degrees and minutes with a hemisphere, such as 2200.1109 S."""
    digits, side = text.split()
    point = (digits + ".").find(".")
    minutes = number(digits[point - 2 :])
    if side not in ("N", "S", "E", "W") or not digits[:point].isdigit() or minutes >= 60:
        raise ValueError(text)
    degrees = int(digits[: point - 2]) + minutes / 60
    return -degrees if side in "SW" else degrees


class Nmea(Parser):
    """A receiver with no fix prints its last position and a guess at the time: neither is used.

    `sure_of_time` says whether the latest sentence may set the node's clock.
    """

    def __init__(self, table: "Table", preset: "dict[str, Any]") -> None:
        super().__init__(table, preset)
        self._label = self.field("sentence")
        self._time = self.field("gps_time")
        self._sentences = {}
        for name in table.texts("sentences", sorted(preset["sentences"])):
            if name not in preset["sentences"]:
                raise table.error(unknown("sentence", name, sorted(preset["sentences"])))
            spec = preset["sentences"][name]
            places = [(self.field(key), at) for key, at in spec["fields"]]
            time = PatternTime(spec["dated"]) if "dated" in spec else None
            self._sentences[name] = (places, spec, time)
        for key in ("lat", "lon"):
            if key in self.fields:
                self.fields[key].convert = _degrees
        self._awaited = _SENTENCES_TO_AWAIT_STATUS
        self._void = False
        self._time_ms: int | None = None
        self._time_of_day = PatternTime("%Y%j %H%M%S")
        self.finish()

    def sample(self, record: str) -> "Sample | None":
        cells = record.split(",")
        name = cells[0][3:]
        if cells[0][1:2] == "P" or name not in self._sentences:
            return None
        places, spec, time = self._sentences[name]
        if len(cells) < spec["least"]:
            raise FormatError("it has too few fields")
        void = False
        self._awaited = max(self._awaited - 1, 0)
        if "status" in spec:
            at, good = spec["status"]
            void = self._void = cells[at] not in good
            self._awaited = 0
        self.sure_of_time = bool(time) and not (self._void or self._awaited)
        sample = Sample()
        sample.values[self._label.name] = name
        for field, at in places:
            field.read(
                ["", ""] if void and field.key not in _TRUE_WITHOUT_FIX else cells[at:], 0, sample
            )
        if "time" in spec and not self._void:
            text = " ".join(cells[at] for at in spec["time"])
            sample.values[self._time.name] = text.strip() or None
            try:
                sample.time_ms = self._time_ms = time(text) if time else self._on_latest_day(text)
            except ValueError:
                sample.time_ms = None  # these cells are empty until a satellite has been heard
        return sample

    def _on_latest_day(self, text: str) -> "int | None":
        """The time of day `text`, on the day that puts it nearest to the sentence before."""
        if self._time_ms is None:
            return None
        ahead_ms = (self._time_of_day("1970001 " + text) - self._time_ms) % DAY_MS
        return self._time_ms + ahead_ms - (DAY_MS if ahead_ms > DAY_MS // 2 else 0)
