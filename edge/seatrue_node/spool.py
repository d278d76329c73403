"""Keeps batches on the flash, within a quota, and which of them await confirmation.

Batches are appended to segments: files named for their first position, their boot, and that
boot's first position. Each batch follows its length and its count of records.

Invariants: nothing is appended after a write that may have been cut short; a segment goes only
to make room, confirmed ones first and the oldest first; each record that goes unconfirmed is
counted in `lost`. The saved state may be old, which costs repeats and nothing else.
"""

import struct

from seatrue_shared.errors import SeatrueError
from seatrue_shared.wire.batch import Header
from seatrue_shared.wire.budget import Budget
from seatrue_shared.wire.outbox import Outbox
from seatrue_shared.wire.spans import Spans

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from seatrue_node.shelf import Shelf

_STATE = "state.json"
_SUFFIX = ".batches"
_FRAME = "<HH"
_FRAME_BYTES = 4
MOST_BATCH_BYTES = 0xFFFF
_BLOCK_BYTES = 4096  # the least that a file takes
_SPARE_BYTES = 8 * _BLOCK_BYTES  # littlefs copies a block to change it
_UPDATE_BYTES = 128 * 1024  # left free for deployed bundles
_SEGMENTS = 32
_MOST_SEGMENTS = 128  # each restart begins one, and each takes memory
_FLIGHT_BYTES = 4096
_FULL = "The flash is full, so its oldest undelivered records are dropped."
_GONE = "Records that were to be sent are damaged, or no longer on the flash."


def _name(first: int, boot: str, base: int) -> str:
    return f"{first:012d}-{boot}-{base}{_SUFFIX}"


class Spool:
    """A `boot` that is the spool's last goes on where it stopped, as after a deep sleep."""

    def __init__(
        self,
        shelf: "Shelf",
        node: str,
        boot: str,
        quota_bytes: int,
        alarm: "Callable[[str, str], None]",
    ) -> None:
        self._shelf, self._node, self.boot = shelf, node, boot
        self._alarm = alarm
        self._segments: list[list[Any]] = []  # first position, boot, its base, bytes
        for name in shelf.names():
            if name.endswith(_SUFFIX):
                first, its_boot, base = name[: -len(_SUFFIX)].split("-")
                self._segments.append([int(first), its_boot, int(base), shelf.size(name)])
        state = self._saved = shelf.load(_STATE)
        if state.pop("version", 0) and state["node"] != node:
            raise SeatrueError(
                f"The flash holds the records of the node {state['node']!r}. Name this node so "
                "again, or remove them with: mpremote rm -r :spool"
            )
        end, self._appendable = 0, False
        if self._segments:
            last = self._segments[-1]
            _, end, _, stop = self._find(last, None)
            self._appendable = last[1] == boot and stop == last[3] and end >= state.get("end", 0)
        pending = Spans(state.get("pending", ()))
        pending.add(max(state.get("end", 0), self._segments[0][0] if self._segments else 0), end)
        end = max(end, state.get("end", 0))
        boots = sorted({(base, its_boot) for _, its_boot, base, _ in self._segments})
        if not boots or boots[-1][1] != boot:
            boots.append((end, boot))
        self._base = boots[-1][0]
        self.outbox = Outbox([(b, at) for at, b in boots], end, pending, _FLIGHT_BYTES)
        self.lost: int = state.get("lost", 0)
        self.budget = Budget(None, *state.get("budget", ()))
        self.committed = end - self._base
        room_bytes = self.used_bytes + shelf.free_bytes()
        self._quota_bytes = min(quota_bytes, max(room_bytes - _UPDATE_BYTES, room_bytes // 2))
        blocks = min(max(self._quota_bytes // _SEGMENTS // _BLOCK_BYTES, 2), _SEGMENTS)
        self._segment_bytes = blocks * _BLOCK_BYTES

    def append(self, count: int, data: bytes) -> None:
        """Commit the next batch, or count it as lost if the flash takes nothing."""
        frame = struct.pack(_FRAME, len(data), count) + data
        for last_try in (False, True):
            try:
                self._write(frame)
                self.outbox.committed(count)
                self.committed += count
                return
            except OSError as error:
                self._appendable = False
                if last_try:
                    self.lost += count
                    self._alarm("loss", f"The flash fails ({error}), so new records are dropped.")

    @property
    def used_bytes(self) -> int:
        return sum(-(-segment[3] // _BLOCK_BYTES) for segment in self._segments) * _BLOCK_BYTES

    def read(self, position: int) -> "tuple[int, int, bytes] | None":
        """The batch that holds `position`. What is missing up to there is counted as lost."""
        for segment in reversed(self._segments):
            while segment[0] <= position:
                first, end, data, _ = self._find(segment, position)
                if data and end > position:
                    return first, end, data
                gone = first if end > position else end
                self._lose(gone, position + 1, _GONE)
                position = gone - 1
        self._lose(0, position + 1, _GONE)
        return None

    def oldest(self) -> int:
        return self._segments[0][0] if self._segments else self.outbox.end

    def free_bytes(self) -> int:
        return self._shelf.free_bytes()

    def save(self) -> None:
        """Note what is confirmed, if that has changed."""
        state = {
            "node": self._node,
            "end": self.outbox.end,
            "pending": [list(run) for run in self.outbox.pending.runs],
            "lost": self.lost,
            "budget": self.budget.state(),
        }
        if state != self._saved:
            try:
                self._shelf.save(_STATE, state)
                self._saved = state
            except OSError as error:
                self._alarm("disk", f"The flash fails ({error}).")

    def _find(self, segment: "list[Any]", position: "int | None") -> "tuple[int, int, bytes, int]":
        """The whole frame that holds `position`, or else the last: its first and end positions,
        its batch if that is sound, and the offset at which it stops."""
        first = end = segment[0]
        start = stop = 0
        try:
            with self._shelf.open(_name(*segment[:3])) as file:
                while (position is None or end <= position) and stop + _FRAME_BYTES <= segment[3]:
                    file.seek(stop)
                    size, count = struct.unpack(_FRAME, file.read(_FRAME_BYTES))
                    if not count or stop + _FRAME_BYTES + size > segment[3]:
                        break
                    first, end, start = end, end + count, stop + _FRAME_BYTES
                    stop = start + size
                file.seek(start)
                data = file.read(stop - start)
            header = Header(data)
            if (header.first, header.end) == (first - segment[2], end - segment[2]):
                return first, end, data, stop
        except (OSError, ValueError):
            pass
        return first, end, b"", stop

    def _write(self, frame: bytes) -> None:
        segments = self._segments
        if self._appendable and segments[-1][3] + len(frame) <= self._segment_bytes:
            self._shelf.append(_name(*segments[-1][:3]), frame)
            segments[-1][3] += len(frame)
            return
        self._appendable = False
        if segments and segments[-1][0] == self.outbox.end:  # it holds no whole batch
            self._remove(segments[-1])
        self._make_room(max(len(frame), self._segment_bytes))
        segment = [self.outbox.end, self.boot, self._base, len(frame)]
        self._shelf.write(_name(*segment[:3]), frame)
        segments.append(segment)
        self._appendable = True

    def _make_room(self, size: int) -> None:
        segments, outbox = self._segments, self.outbox
        while segments and (
            self.used_bytes + size + _BLOCK_BYTES > self._quota_bytes
            or len(segments) >= _MOST_SEGMENTS
            or self.free_bytes() < _SPARE_BYTES + size
        ):
            ends = [segment[0] for segment in segments[1:]] + [outbox.end]
            waiting = [outbox.pending.overlap(s[0], end) > 0 for s, end in zip(segments, ends)]
            i = waiting.index(False) if False in waiting else 0
            self._lose(segments[i][0], ends[i], _FULL)
            self.save()  # first, so that a power cut cannot make confirmed records look lost
            self._remove(segments[i])
            kept = [segment[1] for segment in segments] + [self.boot]
            outbox.boots = [entry for entry in outbox.boots if entry[0] in kept]

    def _remove(self, segment: "list[Any]") -> None:
        self._shelf.remove(_name(*segment[:3]))
        self._segments.remove(segment)

    def _lose(self, first: int, end: int, why: str) -> None:
        if count := self.outbox.pending.overlap(first, end):
            self.outbox.pending.remove(first, end)
            self.lost += count
            self._alarm("loss", why)
