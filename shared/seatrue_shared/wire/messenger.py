"""What a node says to the broker and when, and what it makes of the answers.

Times are monotonic milliseconds, unless called `time_ms`.
"""

from seatrue_shared import __version__
from seatrue_shared.wire import plain, topics
from seatrue_shared.wire.budget import ALARM, BULK, SUMMARY, Summary, packet_bytes, small_alarm

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, Protocol

    from seatrue_shared.record import Record
    from seatrue_shared.wire.budget import Budget
    from seatrue_shared.wire.outbox import Outbox

    class Spool(Protocol):
        boot: str
        outbox: Outbox
        budget: Budget
        committed: int
        lost: int

        @property
        def used_bytes(self) -> int: ...
        def read(self, position: int) -> tuple[int, int, bytes] | None: ...
        def oldest(self) -> int: ...
        def free_bytes(self) -> int: ...

    class Rates(Protocol):
        @property
        def daily_bytes(self) -> int | None: ...
        @property
        def latest_s(self) -> float: ...
        @property
        def health_s(self) -> float: ...
        @property
        def summary_s(self) -> float: ...


_HOUR_S = 3600
_CONNECT_BYTES = 160  # CONNECT, SUBSCRIBE and their answers, without the node's name


def subscriptions(node: str) -> "list[str]":
    return [topics.of(node, "in/+"), topics.HELLO]


class Messenger:
    """The node adds to `alarms`, `replies`, `latest` and any `summary`, and sets `about`.

    `publish(topic, payload, retain)` must not wait. `health` gives the node's part of a report.
    """

    def __init__(
        self,
        node: str,
        rates: "Rates",
        spool: "Spool",
        publish: "Callable[[str, bytes, bool], None]",
        on_order: "Callable[[bytes], None]",
        health: "Callable[[], dict[str, Any]]",
        time_ms: "Callable[[], int]",
        now_ms: int,
    ) -> None:
        self.alarms: Any = []  # of (time_ms, kind, text)
        self.replies: Any = []
        self.latest: dict[str, Record] = {}
        self.summary = Summary() if rates.daily_bytes else None
        self.about = b""
        self.confirmed_ms = 0
        self._node, self._rates, self._spool = node, rates, spool
        self._send, self._on_order = publish, on_order
        self._health, self._time_ms = health, time_ms
        self._started_ms = now_ms
        spool.budget.daily_bytes = rates.daily_bytes
        self._refused: dict[str, int] = {}
        self._due: dict[str, int] = {}  # by kind of message; all are due on a new connection
        self._summary_due_ms = self._day = 0
        self._published: dict[str, Record | bytes] = {}

    def connected(self) -> None:
        self._spool.budget.spend(self._time_ms(), _CONNECT_BYTES + 4 * len(self._node))
        self._spool.outbox.restart()
        self._due, self._published = {}, {}

    def hasten(self, kind: str) -> None:
        """Make "health" or "latest" due now."""
        self._due.pop(kind, None)

    def handle(self, topic: str, payload: bytes, now_ms: int) -> None:
        outbox = self._spool.outbox
        self._spool.budget.spend(self._time_ms(), packet_bytes(topic, len(payload)))
        kind = topic[len(topics.of(self._node, "in/")) :]
        try:
            if topic == topics.HELLO:
                outbox.restart()
                self._due.pop("holds", None)
            elif kind == "confirm":
                self.confirmed_ms = now_ms
                outbox.confirm(payload, now_ms)
            elif kind == "resend":
                outbox.resend(payload)
            elif kind == "order" and payload:  # an empty one clears a retained message
                self._on_order(payload)
        except topics.Refusal as refusal:
            self._refused[refusal.reason] = self._refused.get(refusal.reason, 0) + 1

    def send(self, now_ms: int) -> None:
        """Publish what is due, in the order of urgency."""
        rates, summary, budget = self._rates, self.summary, self._spool.budget
        budget.spend(self._time_ms(), 0)
        if budget.day != self._day:  # report now, before a backlog takes the new day's bytes
            self._day, self._due = budget.day, {}
        self._send_alarms()
        if summary:
            self._send_summary(summary, now_ms)
        elif rates.latest_s:
            self._send_latest(now_ms)
        while self.replies:
            self._publish("reply", self.replies.pop(0), SUMMARY)
        if self._is_due("health", now_ms, _HOUR_S if summary else rates.health_s):
            self.send_health(now_ms, online=True)
        about = self.about
        if self._published.get("about") != about and self._publish("about", about, retain=True):
            self._published["about"] = about
        # Behind the backlog, which a long list would starve on a link that keeps cutting.
        period_s = 24 * _HOUR_S if summary else _HOUR_S
        if not self._spool.outbox.pending.runs and self._is_due("holds", now_ms, period_s):
            for payload in self._spool.outbox.holds(self._spool.oldest()):
                self._publish("holds", payload)
        self._send_batches(now_ms)

    def send_health(self, now_ms: int, online: bool) -> None:
        spool, health = self._spool, self._health()
        refused = self._refused.copy()
        for reason, count in health.get("refused", {}).items():
            refused[reason] = refused.get(reason, 0) + count
        content = {
            "online": online,
            "time": plain.iso_time(self._time_ms()),
            "version": __version__,
            "boot": spool.boot,
            "uptime_s": (now_ms - self._started_ms) // 1000,
            "period_s": 24 * _HOUR_S if self.summary else self._rates.health_s,
            "committed": spool.committed,
            "backlog": spool.outbox.pending.count(),
            "spool_mb": round(spool.used_bytes / 1e6, 2),
            "disk_free_mb": round(spool.free_bytes() / 1e6, 1),
            "bytes_today": spool.budget.spent,
        }
        content.update(health)
        content.update(refused=refused, lost=spool.lost + health.get("lost", 0))
        if not self._publish("health", topics.pack(content), retain=True):
            brief = {key: content[key] for key in ("online", "time", "backlog", "lost")}
            self._publish("health", topics.pack(brief), SUMMARY if online else ALARM, retain=True)

    def _send_latest(self, now_ms: int) -> None:
        news = [
            (source, record)
            for source, record in list(self.latest.items())
            if source[0] != "_" and self._published.get("latest/" + source) is not record
        ]
        if news and self._is_due("latest", now_ms, self._rates.latest_s):
            for source, record in news:
                self._published["latest/" + source] = record
                self._publish(topics.latest(source), plain.latest(record), retain=True)

    def _send_alarms(self) -> None:
        while self.alarms:
            time_ms, kind, text = self.alarms[0]
            topic = topics.of(self._node, "alarm")
            payload = small_alarm(topic, plain.iso_time(time_ms), kind, text)
            if not self._publish("alarm", payload, ALARM):
                break
            self.alarms.pop(0)

    def _send_batches(self, now_ms: int) -> None:
        topic, spool = topics.of(self._node, "batch"), self._spool

        def allowed(size: int) -> bool:
            return spool.budget.spend(self._time_ms(), packet_bytes(topic, size), BULK)

        try:
            while data := spool.outbox.take(now_ms, spool.read, allowed):
                self._send(topic, data, False)
        except OSError:  # the spool has raised the alarm
            pass

    def _send_summary(self, summary: Summary, now_ms: int) -> None:
        if now_ms < self._summary_due_ms:
            return
        topic, stamp = topics.of(self._node, "summary"), plain.iso_time(self._time_ms())
        messages = summary.take(topic, stamp, self._spool.outbox.pending.count())
        for payload in messages:
            self._publish("summary", payload, SUMMARY)
        if size := sum(packet_bytes(topic, len(payload)) for payload in messages):
            least_ms = round(self._rates.summary_s * 1000)
            self._summary_due_ms = now_ms + max(least_ms, self._spool.budget.pause_ms(size))

    def _is_due(self, kind: str, now_ms: int, period_s: float) -> bool:
        if now_ms < self._due.get(kind, 0):
            return False
        self._due[kind] = now_ms + round(period_s * 1000)
        return True

    def _publish(self, kind: str, payload: bytes, rank: float = BULK, retain: bool = False) -> bool:
        topic = topics.of(self._node, kind)
        allowed = self._spool.budget.spend(self._time_ms(), packet_bytes(topic, len(payload)), rank)
        if allowed:
            self._send(topic, payload, retain)
        return allowed
