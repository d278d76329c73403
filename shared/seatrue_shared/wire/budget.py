"""A daily limit on the bytes that cross a paid link, and the small messages that go first."""

from seatrue_shared.flags import BAD, SUSPECT
from seatrue_shared.wire import topics

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

    from seatrue_shared.record import Record

SMALL_BYTES = 311  # a summary or an alarm, as a whole MQTT packet
# How much of the day's budget may be gone once a message of each rank has been sent.
ALARM, SUMMARY, BULK = 1.0, 0.95, 0.75
_DAY_MS = 86_400_000


def packet_bytes(topic: str, payload_bytes: int) -> int:
    """The size of a PUBLISH packet at most: 4 of header, 2 of topic length, 2 of packet id."""
    return len(topic) + payload_bytes + 8


class Budget:
    """Keep `state()` across restarts. With no `daily_bytes` all is allowed."""

    def __init__(
        self, daily_bytes: "int | None", day: int = 0, spent: int = 0, seen: "int | None" = None
    ) -> None:
        self.daily_bytes, self.day, self.spent = daily_bytes, day, spent
        self._seen = day if seen is None else seen  # behind `day` if the clock has gone back

    def state(self) -> "list[int]":
        return [self.day, self.spent, self._seen] if self.daily_bytes else []

    def spend(self, time_ms: int, size: int, rank: "float | None" = None) -> bool:
        """Count these bytes if their rank allows them. Bytes received have no rank."""
        # A node that boots with its clock behind, and then learns the time, has had no new day.
        day = time_ms // _DAY_MS
        if day > self._seen and day != self.day:
            self.day, self.spent = day, 0
        self._seen = day
        if rank and self.daily_bytes and self.spent + size > rank * self.daily_bytes:
            return False
        self.spent += size
        return True

    def pause_ms(self, size: int) -> int:
        """How long to wait after summaries of this size, for their share to last the day."""
        share = int((SUMMARY - BULK) * (self.daily_bytes or 0))
        return _DAY_MS * size // share if share else 0


def small_alarm(topic: str, time: str, kind: str, text: str) -> bytes:
    """An alarm with as much of its text as fits."""
    text = text[:SMALL_BYTES]
    while True:
        payload = topics.pack({"time": time, "alarm": kind, "text": text})
        if not text or packet_bytes(topic, len(payload)) <= SMALL_BYTES:
            return payload
        text = text[:-4]


class Summary:
    """The mean of each numeric field since the last summary, without values flagged bad."""

    def __init__(self) -> None:
        self._sums: dict[str, dict[str, list[Any]]] = {}

    def add(self, records: "Iterable[Record]") -> None:
        for record in records:
            if record.source.startswith("_"):
                continue
            sums = self._sums.setdefault(record.source, {})
            for name, value in record.values.items():
                flag = record.values.get(name + "_flag")
                if name.endswith("_flag") or name.endswith("_uncertainty") or flag == BAD:
                    continue
                try:
                    x = float(value)
                except (TypeError, ValueError):
                    continue
                if not x - x:
                    entry = sums.setdefault(name, [0, 0.0, False])
                    entry[0] += 1
                    entry[1] += (x - entry[1]) / entry[0]  # a sum would outgrow single precision
                    entry[2] = entry[2] or flag == SUSPECT

    def take(self, topic: str, time: str, backlog: int) -> "list[bytes]":
        """As many small messages as the means need. The next summary starts afresh."""
        messages = []
        for source, sums in self._sums.items():
            head = {"time": time, "source": source, "backlog": backlog}
            names: list[str] = []
            fitting = None
            for name in sums:
                payload = _message(head, names + [name], sums)
                if fitting and packet_bytes(topic, len(payload)) > SMALL_BYTES:
                    messages.append(fitting)
                    names, fitting, payload = [], None, _message(head, [name], sums)
                if packet_bytes(topic, len(payload)) <= SMALL_BYTES:
                    names, fitting = names + [name], payload
            if fitting:
                messages.append(fitting)
        self._sums = {}
        return messages


def _message(head: "dict[str, Any]", names: "list[str]", sums: "dict[str, list[Any]]") -> bytes:
    content = head.copy()
    content["mean"] = {name: float(f"{sums[name][1]:.7g}") for name in names}
    suspect = [name for name in names if sums[name][2]]
    if suspect:
        content["suspect"] = suspect
    return topics.pack(content)
