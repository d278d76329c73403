"""The thread that commits batches and talks to the broker, so that sampling waits for neither."""

import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from seatrue_edge.batcher import Batcher
from seatrue_edge.delivery_settings import Settings
from seatrue_edge.link import CONNECTED, Link, Message
from seatrue_edge.spool import Spool
from seatrue_shared import __version__
from seatrue_shared.record import Record
from seatrue_shared.wire import plain, topics
from seatrue_shared.wire.budget import ALARM, BULK, SUMMARY, Summary, packet_bytes, small_alarm

_TICK_S = 0.5
_HOUR_S = 3600
_IDLE_SAVE_S = 60  # confirmations ride on the next commit, if one comes this soon
_PARTING_S = 2  # how long a clean stop waits for the collector's next confirmation
_MOST_PARTING_S = 10
_CONNECT_BYTES = 160  # CONNECT, SUBSCRIBE and their answers, without the node's name
_MOST_INBOUND_BYTES = 128 * 1024


class Courier:
    """Other threads add to `batcher`, `alarms` and `replies`, and set `health` and `about`."""

    def __init__(
        self,
        node: str,
        settings: Settings,
        spool: Spool,
        on_order: Callable[[bytes], None],
        alarms: deque[tuple[int, str, str]],
        now_ms: Callable[[], int],
    ) -> None:
        self.health: dict[str, Any] = {}
        self.about = b""
        self.replies: deque[bytes] = deque(maxlen=8)
        self.refused: dict[str, int] = {}
        self.failure: BaseException | None = None
        self.beat_s = self._started_s = self._saved_s = time.monotonic()
        self._node, self._settings, self._spool = node, settings, spool
        self._on_order, self._alarms, self._now_ms = on_order, alarms, now_ms
        self._outbox, self._budget = spool.outbox, spool.budget
        self._budget.daily_bytes = settings.daily_bytes
        self._summary = Summary() if settings.daily_bytes else None
        self._link = self._new_link()
        self._nudge, self._stopping = threading.Event(), False
        self.batcher = Batcher(node, spool.boot, settings.commit_s, self.wake, self._summary)
        self._due: dict[str, float] = {}  # by kind of message; all are due on a new connection
        self._summary_due_s = self._confirmed_s = 0.0
        self._published: dict[str, Record | bytes] = {}
        self._thread = threading.Thread(target=self._run, name="courier", daemon=True)

    def start(self) -> None:
        if self._link:
            self._link.start()
        self._thread.start()

    def wake(self) -> None:
        if self._link:
            self._link.wake()
        else:
            self._nudge.set()

    def report(self) -> None:
        """Send the health now."""
        if not self._summary:
            self._due.pop("health", None)
        self.wake()

    def stop(self) -> None:
        self._stopping = True
        self.wake()
        self._thread.join()

    def _new_link(self) -> Link | None:
        if self._settings.broker is None:
            return None
        paid = bool(self._settings.daily_bytes)
        return Link(
            self._settings.broker,
            [topics.of(self._node, "in/+"), topics.HELLO],
            client_id=f"seatrue-node-{self._node}",
            will_topic=topics.of(self._node, "health"),
            keepalive_s=1200 if paid else 60,
            pause_s=(60, 900) if paid else (0.25, 30),
            most_bytes=_MOST_INBOUND_BYTES,
        )

    def _run(self) -> None:
        try:
            while not self._stopping:
                self._turn(min(self.batcher.seal_if_due(), _TICK_S))
            self._part()
        except BaseException as error:  # the run loop raises it, and systemd starts afresh
            self.failure = error

    def _turn(self, wait_s: float) -> None:
        self.beat_s = time.monotonic()
        if self.batcher.sealed or self.beat_s - self._saved_s >= _IDLE_SAVE_S:
            while self.batcher.sealed:
                self._spool.append(*self.batcher.sealed.popleft())
            self._spool.commit()
            wait_s -= time.monotonic() - self.beat_s
            self._saved_s = self.beat_s
        if self._link is None:
            self._nudge.wait(wait_s)
            self._nudge.clear()
            return
        if self._link.up and not self._link.clogged and CONNECTED in self._published:
            self._send()
        message = self._link.receive(wait_s)
        for _ in range(64):  # a flood must not put off the next commit
            if message is None:
                break
            self._handle(message)
            message = self._link.receive(0)
        if message:
            self._handle(message)

    def _part(self) -> None:
        """Commit, then stay while the collector is still confirming."""
        self.batcher.seal()
        self._due.pop("latest", None)
        self._confirmed_s = start = time.monotonic()
        self._turn(0)
        if link := self._link:
            while (
                self._outbox.pending.runs
                and (link.up or not link.problem)
                and time.monotonic() < min(self._confirmed_s + _PARTING_S, start + _MOST_PARTING_S)
            ):
                self._turn(0.05)
            self._send_health(online=False)
            link.close()
        self._spool.commit()

    def _handle(self, message: Message) -> None:
        self._budget.spend(self._now_ms(), packet_bytes(message.topic, len(message.payload)))
        kind = message.topic.removeprefix(topics.of(self._node, "in/"))
        try:
            if message.topic == CONNECTED:
                self._budget.spend(self._now_ms(), _CONNECT_BYTES + 4 * len(self._node))
                self._outbox.restart()
                self._due, self._published = {}, {CONNECTED: b""}
            elif message.topic == topics.HELLO:
                self._outbox.restart()
                self._due.pop("holds", None)
            elif kind == "confirm":
                self._confirmed_s = time.monotonic()
                self._outbox.confirm(message.payload, int(self._confirmed_s * 1000))
            elif kind == "resend":
                self._outbox.resend(message.payload)
            elif kind == "order" and message.payload:  # an empty one clears a retained message
                self._on_order(message.payload)
        except topics.Refusal as refusal:
            self.refused[refusal.reason] = self.refused.get(refusal.reason, 0) + 1

    def _send(self) -> None:
        """In the order of urgency."""
        now = time.monotonic()
        while self._alarms:
            time_ms, kind, text = self._alarms[0]
            payload = small_alarm(
                topics.of(self._node, "alarm"), plain.iso_time(time_ms), kind, text
            )
            if not self._publish("alarm", payload, ALARM):
                break
            self._alarms.popleft()
        if self._summary:
            self._send_summary(self._summary, now)
        elif self._settings.latest_s and self._is_due("latest", now, self._settings.latest_s):
            for source, record in list(self.batcher.latest.items()):
                if source[0] != "_" and self._published.get("latest/" + source) is not record:
                    self._published["latest/" + source] = record
                    self._publish(topics.latest(source), plain.latest(record), retain=True)
        while self.replies:
            self._publish("reply", self.replies.popleft(), SUMMARY)
        if self._is_due("health", now, _HOUR_S if self._summary else self._settings.health_s):
            self._send_health(online=True)
        about = self.about
        if self._published.get("about") != about and self._publish("about", about, retain=True):
            self._published["about"] = about
        # Behind the backlog, which a long list would starve on a link that keeps cutting.
        period_s = 24 * _HOUR_S if self._summary else _HOUR_S
        if not self._outbox.pending.runs and self._is_due("holds", now, period_s):
            for payload in self._outbox.holds(self._spool.oldest()):
                self._publish("holds", payload)
        self._send_batches(int(now * 1000))

    def _send_batches(self, now_ms: int) -> None:
        assert self._link
        topic = topics.of(self._node, "batch")

        def allowed(size: int) -> bool:
            return self._budget.spend(self._now_ms(), packet_bytes(topic, size), BULK)

        with suppress(OSError):  # the spool has raised the alarm
            while data := self._outbox.take(now_ms, self._spool.read, allowed):
                self._link.publish(topic, data)

    def _send_summary(self, summary: Summary, now: float) -> None:
        if now < self._summary_due_s:
            return
        topic, stamp = topics.of(self._node, "summary"), plain.iso_time(self._now_ms())
        with self.batcher.lock:
            messages = summary.take(topic, stamp, self._outbox.pending.count())
        for payload in messages:
            self._publish("summary", payload, SUMMARY)
        if size := sum(packet_bytes(topic, len(payload)) for payload in messages):
            pause_s = self._budget.pause_ms(size) / 1000
            self._summary_due_s = now + max(self._settings.summary_s, pause_s)

    def _send_health(self, online: bool) -> None:
        spool, health = self._spool, self.health
        refused = self.refused.copy()
        for reason, count in health.get("refused", {}).items():
            refused[reason] = refused.get(reason, 0) + count
        content = {
            "online": online,
            "time": plain.iso_time(self._now_ms()),
            "version": __version__,
            "boot": spool.boot,
            "uptime_s": round(time.monotonic() - self._started_s),
            "period_s": 24 * _HOUR_S if self._summary else self._settings.health_s,
            "committed": spool.committed,
            "backlog": self._outbox.pending.count(),
            "lost": spool.lost + self.batcher.oversized,
            "spool_mb": round(spool.used_bytes / 1e6, 2),
            "disk_free_mb": round(spool.free_bytes() / 1e6),
            "bytes_today": self._budget.spent,
            **health,
            "refused": refused,
        }
        if not self._publish("health", topics.pack(content), retain=True):
            brief = {key: content[key] for key in ("online", "time", "backlog", "lost")}
            self._publish("health", topics.pack(brief), SUMMARY if online else ALARM, retain=True)

    def _is_due(self, kind: str, now: float, period_s: float) -> bool:
        if now < self._due.get(kind, 0):
            return False
        self._due[kind] = now + period_s
        return True

    def _publish(self, kind: str, payload: bytes, rank: float = BULK, retain: bool = False) -> bool:
        assert self._link
        topic = topics.of(self._node, kind)
        allowed = self._budget.spend(self._now_ms(), packet_bytes(topic, len(payload)), rank)
        if allowed:
            self._link.publish(topic, payload, retain)
        return allowed
