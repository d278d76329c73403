"""The node's time: a monotonic count of milliseconds, plus an offset that GPS or NTP corrects.

Ages, holds and schedules use the count alone, so that no step of the clock disturbs them.
NTP outranks GPS, whose sentences reach a serial port some tenths of a second late.
"""

from seatrue_shared.record import CLOCK_GPS, CLOCK_NTP, CLOCK_UNSET

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_STEP_MS = 500


class Clock:
    """UTC = monotonic + `offset_ms`. `changed` is told each new offset and its `quality`."""

    def __init__(self, changed: "Callable[[int, int], None]") -> None:
        self.offset_ms = 0
        self.quality = CLOCK_UNSET
        self._changed = changed
        self._started = self._synchronised = False
        self._proposed_ms: int | None = None

    def from_system(self, offset_ms: int, synchronised: bool) -> None:
        """Follow the computer's clock if NTP keeps it, or if there is nothing better."""
        self._synchronised = synchronised
        if synchronised or self.quality == CLOCK_UNSET:
            quality = CLOCK_NTP if synchronised else CLOCK_UNSET
            if not self._started or quality != self.quality or self._differs(offset_ms):
                self._set(offset_ms, quality)

    def from_gps(self, time_ms: int, monotonic_ms: int) -> None:
        """A clock that has been set moves only when two fixes in a row agree that it is off."""
        if self._synchronised:
            return
        offset_ms, proposed_ms = time_ms - monotonic_ms, self._proposed_ms
        self._proposed_ms = offset_ms if self._differs(offset_ms) else None
        confirmed = proposed_ms is not None and abs(offset_ms - proposed_ms) <= _STEP_MS
        if self.quality == CLOCK_UNSET or (confirmed and self._differs(offset_ms)):
            self._set(offset_ms, CLOCK_GPS)

    def replay(self, offset_ms: int, quality: int) -> None:
        """Be as a log says that the clock was. From now on only the log moves it."""
        self._synchronised = True
        self._set(offset_ms, quality)

    def _differs(self, offset_ms: int) -> bool:
        return abs(offset_ms - self.offset_ms) > _STEP_MS

    def _set(self, offset_ms: int, quality: int) -> None:
        self.offset_ms, self.quality = offset_ms, quality
        self._started, self._proposed_ms = True, None
        self._changed(offset_ms, quality)
