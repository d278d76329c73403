"""Records and times as plain JSON, for programs that know nothing of seatrue."""

from seatrue_shared.wire import topics

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from seatrue_shared.record import Record

CLOCKS = ("unset", "instrument", "ntp", "gps")


def iso_time(time_ms: int) -> str:
    """ISO 8601 in UTC. A board's own calendar has another epoch, or ends in 2038."""
    days, ms = divmod(time_ms, 86_400_000)
    # Years that start in March put the leap day last. 146,097 days make four centuries.
    centuries, rest = divmod(4 * (days + 719_468) + 3, 146_097)
    years, rest = divmod(rest | 3, 1461)
    months, rest = divmod(rest // 4 * 5 + 2, 153)
    year, month = divmod(12 * (100 * centuries + years) + months + 2, 12)
    date = f"{year:04d}-{month + 1:02d}-{rest // 5 + 1:02d}"
    seconds, ms = divmod(ms, 1000)
    minutes, seconds = divmod(seconds, 60)
    return f"{date}T{minutes // 60:02d}:{minutes % 60:02d}:{seconds:02d}.{ms:03d}Z"


def latest(record: "Record") -> bytes:
    """One flat object, with numbers as numbers."""
    content = {name: _number(value) for name, value in record.values.items()}
    content["time"] = iso_time(record.time_ms)
    content["clock"] = CLOCKS[record.clock]
    if record.bundles:
        content["bundles"] = " ".join(record.bundles)
    return topics.pack(content)


def _number(value: "Any") -> "Any":
    if isinstance(value, list):
        return [_number(item) for item in value]
    try:
        return float(value) if isinstance(value, str) else value
    except ValueError:
        return value
