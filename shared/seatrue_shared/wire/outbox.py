"""Decides which batch to send next, and what the collector's answers mean.

A node counts its records from the start of its spool: a record's position is its sequence number
plus the position at which its boot began. Invariants: a position stays pending until the
collector confirms it or the spool no longer has it; the newest pending batch goes first; what is
in flight is bounded, and shrinks to one batch when the link fails. A link that never catches up
leaves a run behind each batch that it carries, so past `most_runs` the shortest run goes first.
"""

from seatrue_shared.wire import topics
from seatrue_shared.wire.spans import Spans

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator

    # Given a position, the newest batch that starts at or before it: (first, end, bytes).
    Read = Callable[[int], tuple[int, int, bytes] | None]

MOST_SPANS = 100  # in one message
_MOST_BATCHES = 16
_PATIENCE_MS = 10_000
_MOST_PATIENCE_MS = 900_000


def pack_spans(spans: "list[tuple[str, int, int]]") -> "Iterator[bytes]":
    """The messages of a `confirm`, `resend` or `holds` topic for these (boot, first, end)."""
    for i in range(0, len(spans), MOST_SPANS):
        yield topics.pack({"spans": spans[i : i + MOST_SPANS]})


def unpack_spans(payload: bytes) -> "list[tuple[str, int, int]]":
    try:
        spans = [(boot, a, b) for boot, a, b in topics.unpack(payload, 64 * MOST_SPANS)["spans"]]
    except topics.Refusal:
        raise
    except (KeyError, TypeError, ValueError):
        raise topics.Refusal("malformed", "The message holds no list of spans.")
    for boot, first, end in spans:
        if (type(boot), type(first), type(end)) != (str, int, int) or not 0 <= first < end:
            raise topics.Refusal("malformed", "A span is not [boot, first, end].")
    return spans


class Outbox:
    """`boots` holds [boot, its first position], oldest first. `end` is the next position.

    Keep `boots` and `pending.runs` with the spool. After a restart an older copy of `pending`
    costs only repeats, provided that all which was committed since is added to it.
    """

    def __init__(
        self,
        boots: "Iterable[tuple[str, int]]",
        end: int,
        pending: Spans,
        most_bytes: int = 256 * 1024,
        most_runs: int = 32,
    ) -> None:
        self.boots = list(boots)
        self.end = end
        self.pending = pending
        self._most_bytes, self._most_runs = most_bytes, most_runs
        self.restart()

    def restart(self) -> None:
        """The link or the collector is new, so nothing sent before will be answered."""
        self._flight: list[tuple[int, int, int, int]] = []  # first, end, bytes, when
        self._window = 1
        self._patience_ms = _PATIENCE_MS

    def committed(self, count: int) -> None:
        """The spool has a new batch of this many records."""
        self.pending.add(self.end, self.end + count)
        self.end += count

    def take(self, now_ms: int, read: "Read", allowed: "Callable[[int], bool]") -> "bytes | None":
        """The batch to send now, if there is one and its size is `allowed`."""
        waiting = [sent for sent in self._flight if now_ms - sent[3] < self._patience_ms]
        if len(waiting) < len(self._flight):
            self._flight, self._window = waiting, 1
            self._patience_ms = min(2 * self._patience_ms, _MOST_PATIENCE_MS)
        if len(waiting) >= self._window or sum(sent[2] for sent in waiting) >= self._most_bytes:
            return None
        while True:
            unsent = Spans(self.pending.runs)
            for sent in waiting:
                unsent.remove(sent[0], sent[1])
            if not unsent.runs:
                return None
            top = unsent.runs.pop()[1]
            if unsent.runs and len(self.pending.runs) > self._most_runs:
                top = min(unsent.runs, key=lambda run: run[1] - run[0])[1]
            first, end, data = read(top - 1) or (0, 0, b"")
            if end >= top:
                break
            self.pending.remove(end, top)  # asked for again, but long gone
        if not allowed(len(data)):
            return None
        self._flight.append((first, end, len(data), now_ms))
        return data

    def confirm(self, payload: bytes, now_ms: int) -> None:
        for first, end in self._positions(payload):
            self.pending.remove(first, end)
            for sent in [sent for sent in self._flight if first <= sent[0] < end]:
                self._flight.remove(sent)
                waited_ms = now_ms - sent[3]
                self._patience_ms = min(max(_PATIENCE_MS, 4 * waited_ms), _MOST_PATIENCE_MS)
                # On a slow link a wider window would only make the newest batch queue for longer.
                step = 1 if waited_ms < _PATIENCE_MS // 2 else -1
                self._window = min(max(1, self._window + step), _MOST_BATCHES)

    def resend(self, payload: bytes) -> None:
        for first, end in self._positions(payload):
            self.pending.add(first, end)

    def holds(self, oldest: int) -> "Iterator[bytes]":
        """Messages that list all from the position `oldest` on, for the collector to compare."""
        spans = [
            (boot, max(0, oldest - base), end - base)
            for boot, (base, end) in self._extents().items()
            if end > max(base, oldest)
        ]
        return pack_spans(spans)

    def position(self, boot: str, sequence: int) -> "int | None":
        for name, base in self.boots:
            if name == boot:
                return base + sequence
        return None

    def _extents(self) -> "dict[str, tuple[int, int]]":
        ends = [base for _, base in self.boots[1:]] + [self.end]
        return {boot: (base, end) for (boot, base), end in zip(self.boots, ends)}

    def _positions(self, payload: bytes) -> "list[tuple[int, int]]":
        extents, positions = self._extents(), []
        for boot, first, end in unpack_spans(payload):
            if boot in extents:  # else it is an answer to a spool that was since set aside
                base, stop = extents[boot]
                if base + end > stop:
                    raise topics.Refusal("forged", "A span names records that were never made.")
                positions.append((base + first, base + end))
        return positions
