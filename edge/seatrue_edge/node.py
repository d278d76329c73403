"""The running node: one loop takes the ports' events through raw log, pipeline and delivery."""

import json
import logging
import queue
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from seatrue_edge import ports, raw_log
from seatrue_edge.clock import monotonic_ms, system_clock
from seatrue_edge.delivery import Delivery
from seatrue_edge.node_file import NodeFile
from seatrue_shared.errors import SeatrueError
from seatrue_shared.names import unknown
from seatrue_shared.record import Record

if TYPE_CHECKING:
    from seatrue_edge.cycles import Cycles
    from seatrue_shared.bundle import Bundle
    from seatrue_shared.runner import Runner

log = logging.getLogger("seatrue")
_QUEUED_EVENTS = 256
_TICK_MS = 1000
_COMPLAINT_MS = 600_000
_STOP_S = 10


class Node:
    """`run` logs until `stop` is called, from any thread or a signal handler.

    `read_clock` gives UTC minus the monotonic time, and whether NTP vouches for it.
    """

    def __init__(
        self, path: str | Path, read_clock: Callable[[], tuple[int, bool]] = system_clock
    ) -> None:
        self.file = file = NodeFile(Path(path), self)
        self._pipeline, self._read_clock = file.pipeline, read_clock
        self._delivery = Delivery(file.name, file.data_dir, file.delivery, self)
        self._raw = raw_log.RawLog(
            file.data_dir / "raw", file.raw_quota_mb, self._context, self.alarm
        )
        self._events: queue.Queue[tuple[int, str, int, Any]] = queue.Queue(_QUEUED_EVENTS)
        self._cycles: Cycles | None = None
        self._faults: dict[str, str] = {}
        self._complaints: dict[str, tuple[int, int]] = {}
        self._stopping = False
        self.use, self.units = self._pipeline.use, self._pipeline.units

    def run(self) -> None:
        with ExitStack() as stack:
            stack.enter_context(self._delivery)
            stack.callback(self._raw.close)
            self._raw.write(raw_log.STARTED, "", monotonic_ms())
            self._pipeline.clock.from_system(*self._read_clock())
            stack.callback(self._close_ports)
            if any(each.calibration for each in self._pipeline.instruments.values()):
                from seatrue_edge import cycles

                self._cycles = stack.enter_context(cycles.Cycles(self.file, self._raw, self.alarm))
            for port in self.file.all_ports():
                port.start(self._events.put)
            log.info("Node %s is logging to %s", self.file.name, self.file.data_dir)
            self._loop()

    def stop(self) -> None:
        self._stopping = True

    def _loop(self) -> None:
        tick_ms = 0
        while not self._stopping:
            self._take_event(0.1 if self._cycles and self._cycles.busy() else 0.5)
            now_ms = monotonic_ms()
            if self._cycles:
                self._cycles.tick(now_ms)
            if now_ms >= tick_ms:
                tick_ms = now_ms + _TICK_MS
                self._tick(now_ms)
            self._delivery.poll()

    def _take_event(self, wait_s: float) -> None:
        with suppress(queue.Empty):
            kind, name, now_ms, payload = self._events.get(timeout=wait_s)
            instrument = self._pipeline.instruments.get(name)
            if kind == ports.DATA and instrument:
                self._raw.write(raw_log.DATA, name, now_ms, payload)
                instrument.feed(payload, now_ms)
            elif kind == ports.OPENED and instrument:
                self._raw.write(raw_log.OPENED, name, now_ms)
                instrument.reader.opened(now_ms)
            elif kind == ports.READY:
                if self._faults.get(name) != "":
                    log.info("%s: the port is open", name)
                self._faults[name] = ""
            elif kind == ports.FAILED and payload != self._faults.get(name):
                self._faults[name] = payload
                self.alarm("port", f"{name}: {payload} The node keeps trying.")

    def _tick(self, now_ms: int) -> None:
        self._pipeline.clock.from_system(*self._read_clock())
        if self._events.empty():  # while bytes wait their turn, no instrument is overdue
            self._pipeline.tick(now_ms)
        for name, instrument in self._pipeline.instruments.items():
            errors, quiet_until_ms = self._complaints.get(name, (0, 0))
            if instrument.reader.errors > errors and now_ms >= quiet_until_ms:
                self._complaints[name] = (instrument.reader.errors, now_ms + _COMPLAINT_MS)
                if not instrument.trouble:
                    log.warning("%s: %s", name, instrument.reader.problem)

    def _close_ports(self) -> None:
        """Take in all that was read, so that a clean stop loses nothing."""
        everything = self.file.all_ports()
        for port in everything:
            port.stop()
        deadline = time.monotonic() + _STOP_S
        while time.monotonic() < deadline and (
            any(port.is_open for port in everything) or not self._events.empty()
        ):
            self._take_event(0.02)
        self._pipeline.flush()

    def _clock_event(self) -> raw_log.Event:
        clock = self._pipeline.clock
        return (
            raw_log.CLOCK,
            "",
            monotonic_ms(),
            json.dumps([clock.offset_ms, clock.quality]).encode(),
        )

    def _context(self) -> list[raw_log.Event]:
        return [self._clock_event(), *(self._cycles.context() if self._cycles else [])]

    # What the pipeline gives.

    def add(self, record: Record) -> None:
        self._delivery.add(record)

    def alarm(self, kind: str, text: str) -> None:
        self._delivery.alarm(kind, text)

    def set_clock(self, offset_ms: int, clock: int) -> None:
        self._raw.write(*self._clock_event())
        self._delivery.set_clock(offset_ms, clock)

    # What the delivery asks.

    @property
    def models(self) -> "list[tuple[Bundle, Runner]]":
        return self._pipeline.models

    def health(self) -> dict[str, Any]:
        health = self._pipeline.health(monotonic_ms())
        for name, instrument in health["instruments"].items():
            instrument["problem"] = self._faults.get(name) or instrument["problem"]
        return health

    def command(self, name: str, arguments: list[str]) -> str:
        if name != "calibrate":
            raise SeatrueError(unknown("command", name, ["calibrate"]))
        if not self._cycles:
            raise SeatrueError("No instrument of this node has an [instrument.calibration] table.")
        return self._cycles.order(arguments, monotonic_ms())
