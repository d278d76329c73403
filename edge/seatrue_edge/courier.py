"""The thread that commits batches and talks to the broker, so that sampling waits for neither."""

import threading
from collections import deque
from collections.abc import Callable
from typing import Any

from seatrue_edge.batcher import Batcher
from seatrue_edge.clock import monotonic_ms
from seatrue_edge.delivery_settings import Settings
from seatrue_edge.link import CONNECTED, Link
from seatrue_edge.spool import Spool
from seatrue_shared.record import Record
from seatrue_shared.wire import topics
from seatrue_shared.wire.budget import ALARM
from seatrue_shared.wire.messenger import Messenger, subscriptions

_TICK_S = 0.5
_IDLE_SAVE_MS = 60_000  # confirmations ride on the next commit, if one comes this soon
_PARTING_MS = 2000  # how long a clean stop waits for the collector's next confirmation
_MOST_PARTING_MS = 10_000
_MOST_INBOUND_BYTES = 128 * 1024
_MOST_WAITING = 20  # alarms, or replies


class Courier:
    """Other threads add to `batcher` and `messenger.replies`, and set `health`."""

    def __init__(
        self,
        node: str,
        settings: Settings,
        spool: Spool,
        on_order: Callable[[bytes], None],
        alarms: list[tuple[int, str, str]],
        time_ms: Callable[[], int],
    ) -> None:
        self.health: dict[str, Any] = {}
        self.failure: BaseException | None = None
        self.beat_ms = self._saved_ms = monotonic_ms()
        self._spool, self._link, self._time_ms = spool, _link(node, settings), time_ms
        self.batcher = Batcher(node, spool.boot, settings.commit_s, self._on_news)
        publish = self._link.publish if self._link else lambda *_: None
        self.messenger = Messenger(
            node, settings, spool, publish, on_order, lambda: self.health, time_ms, self.beat_ms
        )
        self.messenger.alarms, self.messenger.latest = alarms, self.batcher.latest
        self._to_summarise: deque[list[Record]] = deque()
        self._nudge = threading.Event()
        self._stopping = self._connected = False
        self._thread = threading.Thread(target=self._run, name="courier", daemon=True)

    def start(self) -> None:
        if self._link:
            self._link.held = self._spent()
            self._link.start()
        self._thread.start()

    def wake(self) -> None:
        if self._link:
            self._link.wake()
        else:
            self._nudge.set()

    def stop(self) -> None:
        self._stopping = True
        self.wake()
        self._thread.join()

    def _spent(self) -> bool:
        """Whether the day's bytes are gone, so that a new connection would only cost more."""
        return not self._spool.budget.spend(self._time_ms(), 0, ALARM)

    def _on_news(self, records: list[Record]) -> None:
        if self.messenger.summary:
            self._to_summarise.append(records)
        self.wake()

    def _run(self) -> None:
        try:
            while not self._stopping:
                self._turn(min(self.batcher.seal_if_due(), _TICK_S))
            self._part()
        except BaseException as error:  # the run loop raises it, and systemd starts afresh
            self.failure = error

    def _turn(self, wait_s: float) -> None:
        self.beat_ms, messenger = monotonic_ms(), self.messenger
        if self.batcher.sealed or self.beat_ms - self._saved_ms >= _IDLE_SAVE_MS:
            while self.batcher.sealed:
                self._spool.append(*self.batcher.sealed.popleft())
            self._spool.commit()
            wait_s -= (monotonic_ms() - self.beat_ms) / 1000
            self._saved_ms = self.beat_ms
        while messenger.summary and self._to_summarise:
            messenger.summary.add(self._to_summarise.popleft())
        del messenger.alarms[:-_MOST_WAITING], messenger.replies[:-_MOST_WAITING]
        if self._link is None:
            self._nudge.wait(wait_s)
            self._nudge.clear()
            return
        self._link.held = self._spent()
        if self._connected and self._link.up and not self._link.clogged:
            messenger.send(monotonic_ms())
        for i in range(64):  # a flood must not put off the next commit
            if not (message := self._link.receive(0 if i else wait_s)):
                break
            if message.topic == CONNECTED:
                self._connected = True
                messenger.connected()
            else:
                messenger.handle(message.topic, message.payload, monotonic_ms())

    def _part(self) -> None:
        """Commit, then stay while the collector is still confirming."""
        messenger = self.messenger
        self.batcher.seal()
        messenger.hasten("latest")
        messenger.confirmed_ms = start_ms = monotonic_ms()
        self._turn(0)
        if link := self._link:
            while (
                self._spool.outbox.pending.runs
                and (link.up or not link.problem)
                and self.beat_ms < messenger.confirmed_ms + _PARTING_MS
                and self.beat_ms < start_ms + _MOST_PARTING_MS
            ):
                self._turn(0.05)
            messenger.send_health(monotonic_ms(), online=False)
            link.close()
        self._spool.commit()


def _link(node: str, settings: Settings) -> Link | None:
    if settings.broker is None:
        return None
    paid = bool(settings.daily_bytes)
    return Link(
        settings.broker,
        subscriptions(node),
        client_id=f"seatrue-node-{node}",
        will_topic=topics.of(node, "health"),
        keepalive_s=1200 if paid else 60,
        pause_s=(60, 900) if paid else (0.25, 30),
        most_bytes=_MOST_INBOUND_BYTES,
    )
