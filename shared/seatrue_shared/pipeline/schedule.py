"""When a valve that the node drives should be where.

The schedule runs on the monotonic clock. Across a restart it goes by the UTC time of the last
cycle, but never waits less than nothing or more than one interval, so a clock that is weeks off
neither repeats a cycle nor stops them.
"""

from seatrue_shared.pipeline.calibration import SAMPLE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from seatrue_shared.pipeline.calibration import Calibration


class Schedule:
    """With no `every_s`, cycles run only when `start` is called."""

    def __init__(self, calibration: "Calibration") -> None:
        table = calibration.table
        measure_s = table.number("measure_s", low=0.01)
        self._steps = [
            (name, calibration.flush_ms + standard.milliseconds("measure_s", measure_s, 0.01))
            for name, standard in calibration.standards.items()
        ]
        if not self._steps:
            raise table.error("Add an [[instrument.calibration.standard]] table for each standard.")
        self.cycle_ms = sum(ms for _, ms in self._steps) + calibration.flush_ms
        self._every_ms = table.milliseconds("every_s", None, 0.1)
        if self._every_ms and self._every_ms <= self.cycle_ms:
            raise table.error(f"A cycle takes {self.cycle_ms / 1000:g} s, so every_s must be more.")
        self.state = SAMPLE
        self._left: list[tuple[str, int]] = []
        self._until_ms = 0
        self._last_ms: int | None = None

    def start(self, now_ms: int) -> None:
        self._left, self._until_ms, self._last_ms = self._steps + [(SAMPLE, 0)], now_ms, now_ms

    def abandon(self) -> None:
        self._left, self.state = [], SAMPLE

    def due(self, now_ms: int) -> "str | None":
        """The state to switch to now, if it is time to."""
        overdue = self._last_ms is None or now_ms - self._last_ms >= (self._every_ms or 0)
        if self._every_ms and overdue and not self._left:
            self.start(now_ms)
        if not self._left or now_ms < self._until_ms:
            return None
        self.state, duration_ms = self._left.pop(0)
        self._until_ms = now_ms + duration_ms
        return self.state

    def snapshot(self, offset_ms: int) -> "dict[str, Any]":
        last_ms = None if self._last_ms is None else self._last_ms + offset_ms
        return {"last_ms": last_ms, "state": self.state}

    def restore(self, snapshot: "dict[str, Any]", offset_ms: int, now_ms: int) -> bool:
        """True if a standard may still be in the tubes."""
        if snapshot["last_ms"] is None:
            return False
        self._last_ms = min(snapshot["last_ms"] - offset_ms, now_ms)
        return snapshot["state"] != SAMPLE or now_ms - self._last_ms < self.cycle_ms
