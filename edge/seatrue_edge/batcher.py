"""Gathers records into batches, and decides when one is due. Any thread may call it."""

import threading
import time
import zlib
from collections import deque
from collections.abc import Callable
from functools import partial
from math import ceil, inf

from seatrue_shared.record import Record
from seatrue_shared.wire import batch
from seatrue_shared.wire.topics import Refusal

deflate = partial(zlib.compress, wbits=-zlib.MAX_WBITS)
_FULL_VALUES = 8000
_MOST_BYTES = 8000  # a poor link must carry a whole batch between two cuts
# A burst is committed as soon as it ends, if commits stay `commit_s` apart on average.
_SPARE_COMMITS = 30
_BURST_RECORDS = 20
_QUIET_S = 0.4


class Batcher:
    """`sealed` holds (count, bytes), in order, for the spool to take.

    `on_news` is given the records of each batch, and an empty list when a source first speaks.
    """

    def __init__(
        self,
        node: str,
        boot: str,
        commit_s: float,
        on_news: Callable[[list[Record]], None],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.sealed: deque[tuple[int, bytes]] = deque()
        self.latest: dict[str, Record] = {}
        self.oversized = 0
        self._lock = threading.Lock()
        self._node, self._boot, self._commit_s = node, boot, commit_s
        self._on_news, self._clock = on_news, clock
        self._open: list[Record] = []
        self._sequence = self._values = 0
        self._array_values: dict[str, int] = {}
        self._fitting = _FULL_VALUES
        self._sealed_s = self._added_s = clock()
        self._burst = 0
        self._owed_s = -inf  # until when the commits so far use up the allowance
        self._first = True  # whoever starts a node is waiting to see its first record

    def add(self, record: Record) -> None:
        now, source = self._clock(), record.source
        if first := source not in self._array_values:
            sizes = [len(x) for x in record.values.values() if isinstance(x, list)]
            self._array_values[source] = sum(sizes)
        with self._lock:
            self._open.append(record)
            self.latest[source] = record
            self._burst = self._burst + 1 if now - self._added_s < _QUIET_S else 1
            self._added_s = now
            self._values += 3 + len(record.values) + self._array_values[source]
            if self._values >= _FULL_VALUES:
                self._seal()
        if first:
            self._on_news([])

    def seal_if_due(self) -> float:
        """Return the seconds that may pass before the next call."""
        with self._lock:
            now = self._clock()
            if not self._open:
                return self._commit_s
            left_s = self._sealed_s + self._commit_s - now
            eager = self._burst >= _BURST_RECORDS or (
                self._first and self._open[-1].source[0] != "_"
            )
            if left_s > 0 and not (eager and now >= max(self._added_s + _QUIET_S, self._owed_s)):
                return left_s
            self._owed_s = max(self._owed_s, now - _SPARE_COMMITS * self._commit_s) + self._commit_s
            self._seal()
            return self._commit_s

    def seal(self) -> None:
        with self._lock:
            self._seal()

    def _seal(self) -> None:
        records, self._open, self._values = self._open, [], 0
        if records:
            self._sealed_s = self._clock()
            self._first = self._first and all(record.source[0] == "_" for record in records)
            self._encode(records)
            self._on_news(records)

    def _encode(self, records: list[Record]) -> None:
        """In as few even parts as fit `_MOST_BYTES`, going by the size of the last."""
        while records:
            part = records[: ceil(len(records) / ceil(len(records) / self._fitting))]
            try:
                data = batch.encode(self._node, self._boot, self._sequence, part, deflate)
            except Refusal:
                data = b""
            self._fitting = max(
                1, int(len(part) * (0.8 * _MOST_BYTES / len(data) if data else 0.5))
            )
            if len(part) > 1 and not 0 < len(data) <= _MOST_BYTES:
                continue
            if data:
                self.sealed.append((len(part), data))
                self._sequence += len(part)
            else:
                self.oversized += 1
            records = records[len(part) :]
