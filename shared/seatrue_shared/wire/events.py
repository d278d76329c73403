"""What a node has to say about itself, as records, so that it is delivered as surely as data.

The source of an event starts with an underscore, and its one value is JSON.
"""

from seatrue_shared.record import CLOCK_UNSET, Record
from seatrue_shared.wire import topics

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

    from seatrue_shared.bundle import Bundle


def alarm(time_ms: int, monotonic_ms: int, kind: str, text: str) -> Record:
    return _event("_alarm", time_ms, monotonic_ms, {"alarm": kind, "text": text})


def clock(monotonic_ms: int, offset_ms: int, quality: int, boots: "list[str]") -> Record:
    """In these boots, UTC was the monotonic time plus `offset_ms`."""
    content = {"offset_ms": offset_ms, "quality": quality, "boots": boots}
    return _event("_clock", monotonic_ms + offset_ms, monotonic_ms, content)


def about(
    time_ms: int, monotonic_ms: int, units: "dict[str, dict[str, str]]", bundles: "Iterable[Bundle]"
) -> Record:
    """The unit of each field of each source, and where each running bundle came from."""
    described = {
        bundle.id: {
            "method": bundle.manifest["method"],
            "provenance": bundle.manifest.get("provenance", {}),
            "inputs": {spec["name"]: spec.get("unit", "") for spec in bundle.inputs},
            "outputs": {spec["name"]: spec.get("unit", "") for spec in bundle.outputs},
        }
        for bundle in bundles
    }
    return _event("_about", time_ms, monotonic_ms, {"units": units, "bundles": described})


def _event(source: str, time_ms: int, monotonic_ms: int, content: "dict[str, Any]") -> Record:
    values = {"json": topics.pack(content).decode()}
    return Record(source, time_ms, monotonic_ms, CLOCK_UNSET, values)
