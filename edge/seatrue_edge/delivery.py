"""All that happens to a record once the pipeline has made it, and to an order once it arrives.

add ► batcher ► spool ► link ► collector        order ► updates ► station.use, at the next poll
"""

import logging
import queue
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol, Self

from seatrue_edge import systemd
from seatrue_edge.bundles import EXTRA_STEPS
from seatrue_edge.clock import monotonic_ms
from seatrue_edge.courier import Courier
from seatrue_edge.delivery_settings import Settings
from seatrue_edge.shelf import Shelf
from seatrue_edge.spool import Spool
from seatrue_shared.bundle import MAX_BYTES, Bundle
from seatrue_shared.errors import SeatrueError
from seatrue_shared.record import CLOCK_UNSET
from seatrue_shared.runner import Runner
from seatrue_shared.wire import events, topics
from seatrue_shared.wire.deployed import Deployed
from seatrue_shared.wire.orders import Orders
from seatrue_shared.wire.updates import Updates

log = logging.getLogger("seatrue")
_ALARM_REPEAT_S = 600  # doubles while the fault lasts
_MOST_ALARM_REPEAT_S = 6 * 3600
_CHORES_S = 1
_ABOUT_S = 86_400  # so that the units outlast the eviction of a boot's first batch
_STUCK_MS = 60_000
_PIECE_BYTES = 64 * 1024


class Station(Protocol):
    """The running node, as delivery sees it."""

    @property
    def models(self) -> list[tuple[Bundle, Runner]]: ...

    def use(self, models: list[tuple[Bundle, Runner]]) -> None:
        """Run these from the next sample on, or raise SeatrueError and change nothing."""

    def units(self) -> dict[str, dict[str, str]]: ...
    def health(self) -> dict[str, Any]: ...
    def command(self, name: str, arguments: list[str]) -> str: ...


class Delivery:
    """A context manager. `add(record)` never waits for the card or the link.

    The station is called only from `__enter__`, `poll` and `__exit__`, on the caller's thread.
    """

    def __init__(
        self,
        node: str,
        data_dir: Path,
        settings: Settings,
        station: Station,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._node, self._folder = topics.check_name(node), Path(data_dir)
        self._settings, self._station, self._clock = settings, station, clock
        self._offset_ms: int | None = None
        self._alarms: list[tuple[int, str, str]] = []
        self._alarmed: dict[tuple[str, str], tuple[float, float]] = {}  # quiet until; how long
        self._oversized = 0
        self._alarm_lock = threading.Lock()
        self._unlogged: deque[Any] = deque()
        self._jobs: deque[Callable[[], None]] = deque()
        self._inbox: queue.Queue[bytes | None] = queue.Queue(8)
        self._chores_s = self._about_s = 0.0

    def __enter__(self) -> Self:
        key, quota_bytes = self._settings.key(self._node), self._settings.quota_mb * 1e6
        self._spool = Spool(self._folder, self._node, quota_bytes, self.alarm, systemd.boot_id())
        try:
            self._courier = Courier(
                self._node, self._settings, self._spool, self._on_order, self._alarms, self._now_ms
            )
            self.add = self._courier.batcher.add
            own = {bundle.id: bundle for bundle, _ in self._station.models}
            self._deployed = Deployed(
                Shelf(self._folder / "bundles"),
                self._station,
                lambda bundle: bundle.start(EXTRA_STEPS),
                own.__getitem__,
                self.alarm,
                self._describe,
            )
            self._deployed.resume()
        except BaseException:
            self._spool.close()
            raise
        # The piece that comes after a paid link's last reply must leave bytes for alarms.
        daily_bytes = self._settings.daily_bytes
        piece_bytes = min(daily_bytes // 40, _PIECE_BYTES) if daily_bytes else _PIECE_BYTES
        updates = Updates(
            self._deployed, self._station.command, self._between_samples, piece_bytes, MAX_BYTES
        )
        self._orders = Orders(self._node, self._spool.boot, key, updates)
        self._describe()
        self.poll()
        threading.Thread(target=self._take_orders, name="orders", daemon=True).start()
        self._courier.start()
        systemd.notify("READY=1")
        return self

    def __exit__(self, *_: object) -> None:
        systemd.notify("STOPPING=1")
        try:
            self._chores()
            self._deployed.stopped()
        finally:
            self._courier.stop()
            self._spool.close()
            with suppress(queue.Full):
                self._inbox.put_nowait(None)
        if self._courier.failure:
            raise self._courier.failure

    def poll(self) -> None:
        """Call at least once a second."""
        while self._jobs:
            self._jobs.popleft()()
        self._deployed.watch()
        now = self._clock()
        if now < self._chores_s:
            return
        self._chores_s = now + _CHORES_S
        if self._courier.failure:
            raise self._courier.failure
        if now >= self._about_s:
            self._describe()
        self._chores()
        if monotonic_ms() - self._courier.beat_ms < _STUCK_MS:
            systemd.notify("WATCHDOG=1")

    def alarm(self, kind: str, text: str) -> None:
        """Log it, store it and send it first. Any thread may call this."""
        now = self._clock()
        with self._alarm_lock:
            self._alarmed = {key: quiet for key, quiet in self._alarmed.items() if now < sum(quiet)}
            until_s, quiet_s = self._alarmed.get((kind, text), (now, 0))
            if now < until_s:
                return
            quiet_s = min(max(_ALARM_REPEAT_S, 2 * quiet_s), _MOST_ALARM_REPEAT_S)
            self._alarmed[kind, text] = now + quiet_s, quiet_s
        log.warning("%s", text)
        time_ms = self._now_ms()
        self._alarms.append((time_ms, kind, text))
        self._unlogged.append(events.alarm(time_ms, monotonic_ms(), kind, text[:2000]))

    def set_clock(self, offset_ms: int, clock: int) -> None:
        """From now on UTC is the monotonic time plus `offset_ms`, as far as `clock` is right."""
        self._offset_ms = offset_ms
        earlier = self._spool.same_clock[-100:] if clock != CLOCK_UNSET else []
        self.add(events.clock(monotonic_ms(), offset_ms, clock, [*earlier, self._spool.boot]))

    def _now_ms(self) -> int:
        offset_ms = self._offset_ms
        return time.time_ns() // 1_000_000 if offset_ms is None else monotonic_ms() + offset_ms

    def _chores(self) -> None:
        if self._courier.batcher.oversized > self._oversized:
            self._oversized = self._courier.batcher.oversized
            self.alarm("loss", "A record is larger than a batch may be, and is dropped.")
        while self._unlogged:
            self.add(self._unlogged.popleft())
        self._courier.health = self._station.health() | {
            "models": self._deployed.ids(),
            "lost": self._courier.batcher.oversized,
            "on_trial": self._deployed.on_trial(),
            "refused": self._orders.refused.copy(),
        }

    def _describe(self) -> None:
        """Put units and provenance on record, ahead of any value that they describe."""
        bundles = [bundle for bundle, _ in self._station.models]
        record = events.about(self._now_ms(), monotonic_ms(), self._station.units(), bundles)
        self.add(record)
        models = {"models": self._deployed.ids(), "on_trial": self._deployed.on_trial()}
        self._courier.health = self._courier.health | models
        self._courier.messenger.about = record.values["json"].encode()
        self._courier.messenger.hasten("health")
        self._about_s = self._clock() + _ABOUT_S

    def _on_order(self, message: bytes) -> None:
        try:
            self._inbox.put_nowait(message)
        except queue.Full:
            raise topics.Refusal("flooded", "Orders come faster than they are done.") from None

    def _take_orders(self) -> None:
        """On a thread of its own, since loading a network can take seconds."""
        while (message := self._inbox.get()) is not None:
            try:
                self._courier.messenger.replies.append(self._orders.handle(message))
            except Exception:  # a node that is out of reach must still take the next order
                log.exception("An order failed")
            self._courier.wake()

    def _between_samples(self, work: Callable[[], str]) -> str:
        """Have the next `poll` do this, and wait for it."""
        outcome: queue.SimpleQueue[str | Exception] = queue.SimpleQueue()

        def job() -> None:
            try:
                outcome.put(work())
            except (SeatrueError, OSError) as error:
                outcome.put(error)
            except Exception as error:  # no order may stop the sampling
                outcome.put(SeatrueError(f"The order failed on the node: {error!r}"))

        self._jobs.append(job)
        if isinstance(result := outcome.get(), Exception):
            raise result
        return result
