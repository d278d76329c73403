"""All that happens to a record once the pipeline has made it, and to an order once it arrives."""

import gc
import os
from binascii import hexlify, unhexlify
from collections import OrderedDict

from seatrue_node.shelf import Shelf
from seatrue_node.spool import MOST_BATCH_BYTES, Spool
from seatrue_shared.record import CLOCK_UNSET
from seatrue_shared.wire import batch, events
from seatrue_shared.wire.deployed import Deployed
from seatrue_shared.wire.messenger import Messenger
from seatrue_shared.wire.orders import Orders
from seatrue_shared.wire.updates import Updates

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from seatrue_node.link import Link
    from seatrue_node.node import Node
    from seatrue_shared.record import Record

_MOST_VALUES = 240
_HEAP_PER_VALUE = 500  # a waiting value takes up to 180 bytes, and encoding needs unbroken room
_ALARM_REPEAT_MS = 600_000
_MOST_ALARMS = 5
_SAVE_MS = 600_000
_ABOUT_MS = 86_400_000
_PIECE_BYTES = 2048


def new_boot() -> str:
    return hexlify(os.urandom(6)).decode()


class Delivery:
    """`connected_ms` and `ordered_ms` are the times of the last connection and genuine order."""

    def __init__(self, node: "Node", settings: "dict[str, Any]", boot: str) -> None:
        self._node, self._name, self._columns = node, settings["node"], settings["columns"]
        self._commit_ms = settings["commit_ms"]
        mqtt = settings["mqtt"] or {}
        self.daily_bytes, self.latest_s, self.health_s, self.summary_s = settings["rates"]
        self.extra_health: dict[str, Any] = {}
        self._open: list[Record] = []
        self._values = self._opened_ms = self.connected_ms = self.ordered_ms = 0
        self._full_values = 0
        self._alarmed: dict[tuple[str, str], int] = {}
        self._unlogged: list[Record] = []
        now_ms = node.board.now_ms()
        self._save_ms, self._about_ms = now_ms + _SAVE_MS, now_ms + _ABOUT_MS
        self.spool = Spool(Shelf("spool"), self._name, boot, settings["quota_bytes"], self.alarm)
        self.messenger = Messenger(
            self._name,
            self,
            self.spool,
            self._publish,
            self._take_order,
            self._health,
            node.time_ms,
            now_ms,
        )
        self.deployed = Deployed(
            Shelf("deployed"), node.pipeline, node.start, node.reopen, self.alarm, self.describe
        )
        self._updates = Updates(self.deployed, node.command, lambda work: work(), _PIECE_BYTES, 0)
        key = settings["key"] and unhexlify(settings["key"])
        # Not the spool's boot, which outlasts a deep sleep: an old ticket would be good again.
        self._orders = Orders(self._name, new_boot(), key, self._updates)
        self.link: Link | None = None
        if mqtt:
            from seatrue_node import hardware, link

            wifi = hardware.Wifi(*mqtt["wifi"]) if mqtt["wifi"] else None
            self.link = link.Link(
                self._name, mqtt, wifi, self._connected, self._take_message, node.set_time
            )

    def add(self, record: "Record") -> None:
        if columns := self._columns.get(record.source):
            # MicroPython's dicts have no order, and the store lists columns as they first came.
            values, record.values = record.values, OrderedDict()
            for column in columns:
                if column in values:
                    record.values[column] = values.pop(column)
            record.values.update(values)
        if not self._open:
            self._opened_ms = self._node.board.now_ms()
        self._open.append(record)
        if record.source[0] != "_":
            self.messenger.latest[record.source] = record
        self._values += 3
        for value in record.values.values():
            self._values += len(value) if type(value) is list else 1
        if self._values >= self._full_values > 0:
            self.commit(last_try=False)

    def fit_to(self, free_bytes: int) -> None:
        """Let no more records wait than this much free heap can hold and then encode."""
        self._full_values = min(1 + free_bytes // _HEAP_PER_VALUE, _MOST_VALUES)

    def commit(self, last_try: bool = True) -> None:
        """Before the last try, a record that finds no room waits until the others have gone."""
        records, self._open, self._values = self._open + self._unlogged, [], 0
        self._unlogged = []
        if records:
            self._append(records, last_try)

    def alarm(self, kind: str, text: str) -> None:
        now_ms, time_ms = self._node.board.now_ms(), self._node.time_ms()
        self._alarmed = {k: t for k, t in self._alarmed.items() if now_ms - t < _ALARM_REPEAT_MS}
        if (kind, text) not in self._alarmed:
            self._alarmed[kind, text] = now_ms
            print(text)
            alarms = self.messenger.alarms
            alarms[:] = alarms[1 - _MOST_ALARMS :] + [(time_ms, kind, text)]
            self._unlogged.append(events.alarm(time_ms, now_ms, kind, text[:500]))

    def set_clock(self, offset_ms: int, clock: int) -> None:
        now_ms = self._node.board.now_ms()
        self.add(events.clock(now_ms, offset_ms, clock, [self.spool.boot]))
        if clock != CLOCK_UNSET:
            self._node.board.set_utc(now_ms + offset_ms)

    def resume(self, waking: bool) -> None:
        """Run what was deployed. A boot that only wakes has described itself before."""
        self.deployed.resume()
        self.describe()
        if waking and not self._unlogged:
            self._open, self._values = [], 0
        self.commit()  # while the heap is still in one piece

    def describe(self) -> None:
        """Put units and provenance on record, ahead of any value that they describe."""
        node, now_ms = self._node, self._node.board.now_ms()
        bundles = [bundle for bundle, _ in node.pipeline.models]
        record = events.about(node.time_ms(), now_ms, node.pipeline.units(), bundles)
        self.messenger.about = record.values["json"].encode()
        self.messenger.hasten("health")
        self.add(record)
        self._about_ms = now_ms + _ABOUT_MS

    def keep(self, now_ms: int, quiet: bool) -> None:
        """Commit what is due. While the flash is written a UART may drop bytes, so that waits
        a little for a moment when no line is under way."""
        self.deployed.watch()
        waited_ms = now_ms - self._opened_ms - (0 if quiet else 1000)
        if self._unlogged or (self._open and waited_ms >= self._commit_ms):
            self.commit()
        if now_ms >= self._about_ms:
            self.describe()
        if now_ms >= self._save_ms and quiet:
            self._save_ms = now_ms + _SAVE_MS
            self.spool.save()

    def talk(self, now_ms: int) -> None:
        if link := self.link:
            link.poll(now_ms)
            if link.client and not link.client.clogged:
                self.messenger.send(now_ms)

    def _append(self, records: "list[Record]", last_try: bool) -> None:
        spool = self.spool
        try:
            data = batch.encode(self._name, spool.boot, spool.committed, records)
        except MemoryError:
            data = None
        if data and len(data) <= MOST_BATCH_BYTES:
            spool.append(len(records), data)
            if self.messenger.summary:
                self.messenger.summary.add(records)
        elif len(records) > 1:
            self._append(records[: len(records) // 2], last_try)
            self._append(records[len(records) // 2 :], last_try)
        elif not last_try:
            self._unlogged += records
        else:
            spool.lost += 1
            self.alarm("loss", "A record is too large for this board, and is dropped.")

    def _connected(self) -> None:
        self.connected_ms = self._node.board.now_ms()
        self.messenger.connected()

    def _publish(self, topic: str, payload: bytes, retain: bool) -> None:
        if self.link and self.link.client:
            self.link.client.publish(topic, payload, retain)

    def _take_message(self, topic: str, payload: bytes) -> None:
        self.messenger.handle(topic, payload, self._node.board.now_ms())

    def _take_order(self, message: bytes) -> None:
        self.commit()  # which frees memory, and keeps all if a bundle brings the board down
        gc.collect()
        self._updates.most_bytes = gc.mem_free() // 3
        self._node.board.feed_watchdog()
        refused = self._orders.refused.copy()
        self.messenger.replies[:] = [self._orders.handle(message)]
        if self._orders.refused == refused:  # a stranger must not drain the battery
            self.ordered_ms = self._node.board.now_ms()

    def _health(self) -> "dict[str, Any]":
        gc.collect()
        health = self._node.health()
        health.update(
            models=self.deployed.ids(),
            on_trial=self.deployed.on_trial(),
            refused=self._orders.refused,
            heap_free_bytes=gc.mem_free(),
        )
        health.update(self.extra_health)
        return health
