"""Takes what nodes publish into a store, and confirms each batch once it is committed."""

import logging
import sqlite3
import threading
import time
from collections import Counter
from datetime import datetime
from pathlib import Path
from typing import Any, Self

from seatrue.fleet import schema
from seatrue.fleet.writer import StoreWriter
from seatrue_edge import database
from seatrue_edge.broker import Broker
from seatrue_edge.link import CONNECTED, Link, Message
from seatrue_shared.wire import topics
from seatrue_shared.wire.batch import Header
from seatrue_shared.wire.outbox import pack_spans, unpack_spans
from seatrue_shared.wire.topics import Refusal

log = logging.getLogger("seatrue")
_KINDS = ("batch", "holds", "health", "about", "alarm", "summary")
_COMMIT_S = 0.25  # under load. With nothing waiting, a batch is committed at once.

Spans = dict[str, list[tuple[str, int, int]]]


class Collector:
    """Collects on a thread of its own for the length of a `with` block.

    Entering raises SeatrueError if the broker cannot be reached, unless `patient`. Later
    outages are waited out. `records` counts the store's records, and `refused` the messages
    that this collector has refused, by reason.
    """

    def __init__(self, broker: str | Broker, store: str | Path, patient: bool = False) -> None:
        broker = Broker(broker) if isinstance(broker, str) else broker
        self._link = Link(broker, [topics.of("+", kind) for kind in _KINDS], pause_s=(0.25, 5))
        self._path, self._patient = Path(store), patient
        self.refused: Counter[str] = Counter()
        self._changed = threading.Condition()
        self._stopping = self._failing = False
        self._failure: BaseException | None = None
        self._thread = threading.Thread(target=self._run, name="collector", daemon=True)

    def __enter__(self) -> Self:
        self._writer = StoreWriter(self._path)
        self.records = self._writer.records()
        try:
            self._link.start() if self._patient else self._link.__enter__()
        except BaseException:
            self._writer.close()
            raise
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping = True
        self._link.wake()
        self._thread.join()
        self._link.close()
        self._writer.close()
        if self._failure:
            raise self._failure

    def wait_for(self, records: float, timeout_s: float | None = None) -> bool:
        """Whether the store came to hold this many records in time."""
        with self._changed:
            self._changed.wait_for(lambda: self.records >= records or self._failure, timeout_s)
        if self._failure:
            raise self._failure
        return self.records >= records

    def _run(self) -> None:
        try:
            while not self._stopping:
                if message := self._link.receive(1):
                    self._turn(message)
        except BaseException as error:
            with self._changed:
                self._failure = error
                self._changed.notify_all()

    def _turn(self, message: Message | None) -> None:
        """One transaction, and then the answers to all that is in it."""
        taken: Spans = {}
        held: Spans = {}
        added, deadline = 0, time.monotonic() + _COMMIT_S
        try:
            while message:
                added += self._handle(message, taken, held)
                message = self._link.receive(0) if time.monotonic() < deadline else None
            self._writer.commit()
            for node, spans in held.items():
                gaps = [(s[0], *gap) for s in spans for gap in self._writer.lacking(node, *s)]
                self._answer(node, "in/resend", gaps)
        except sqlite3.Error as error:
            return self._failed(error)
        for node, spans in taken.items():
            self._answer(node, "in/confirm", spans)
        if self._failing and taken:
            log.info("%s takes records again.", self._path)
            self._failing = False
            self._link.publish(topics.HELLO, b"{}")
        with self._changed:
            self.records += added
            self._changed.notify_all()

    def _failed(self, error: sqlite3.Error) -> None:
        if database.is_damage(error, self._path):
            raise schema.explained(error, self._path) from error
        self._writer.rollback()
        if not self._failing:
            log.warning("%s The nodes keep their records.", schema.explained(error, self._path))
        self._failing = True

    def _answer(self, node: str, kind: str, spans: list[tuple[str, int, int]]) -> None:
        for payload in pack_spans(spans):
            self._link.publish(topics.of(node, kind), payload)

    def _handle(self, message: Message, taken: Spans, held: Spans) -> int:
        if message.topic == CONNECTED:
            self._link.publish(topics.HELLO, b"{}")
            return 0
        _, node, kind = [*message.topic.split("/", 2), "", ""][:3]
        if kind not in _KINDS or not message.payload:  # an empty one clears a retained message
            return 0
        if not topics.is_name(node):
            self.refused["misaddressed"] += 1
            return 0
        if not message.retained and message.payload != topics.OFFLINE:
            self._writer.heard(node, time.time_ns() // 1_000_000)
        try:
            if kind == "batch":
                return self._take_batch(node, message.payload, taken)
            if kind == "holds":
                held.setdefault(node, []).extend(unpack_spans(message.payload))
            else:
                self._take_report(node, kind, topics.unpack(message.payload), message.retained)
        except Refusal as refusal:
            self._count(node, refusal.reason)
            if self.refused[refusal.reason].bit_count() == 1:  # ever more rarely
                log.warning("Refused a %s message from %s. %s", kind, node, refusal)
        return 0

    def _take_batch(self, node: str, data: bytes, taken: Spans) -> int:
        header = Header(data)
        if header.node != node:
            raise Refusal("misaddressed", "The batch is another node's.")
        added = self._writer.add(data)
        if added is None:  # most often because a confirmation was lost
            self._count(node, "replayed")
        taken.setdefault(node, []).append((header.boot, header.first, header.end))
        return added or 0

    def _take_report(self, node: str, kind: str, content: dict[str, Any], retained: bool) -> None:
        now_ms = time_ms = time.time_ns() // 1_000_000
        try:
            if "time" in content:
                time_ms = round(datetime.fromisoformat(content["time"]).timestamp() * 1000)
        except (OverflowError, TypeError, ValueError):
            raise Refusal("malformed", "Its time is not in ISO 8601.") from None
        if kind == "health":
            self._writer.health(node, content)
            if retained and "time" in content:
                self._writer.heard(node, min(time_ms, now_ms))
            return
        content = self._writer.event(node, kind, time_ms, content)
        if kind == "alarm":
            log.warning("Alarm from %s: %r", node, content["text"])
        elif kind == "summary" and "backlog" in content:
            self._writer.health(node, {"online": True, "backlog": content["backlog"]})

    def _count(self, node: str, reason: str) -> None:
        self.refused[reason] += 1
        self._writer.refused(node, reason)
