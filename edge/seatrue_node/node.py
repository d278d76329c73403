"""The running board: one loop from the ports through the pipeline to delivery."""

import gc

from seatrue_node.delivery import Delivery, new_boot
from seatrue_node.ports import AnalogPort, SerialPort
from seatrue_node.shelf import Shelf
from seatrue_shared.bundle import Bundle
from seatrue_shared.errors import SeatrueError
from seatrue_shared.names import unknown
from seatrue_shared.pipeline import Pipeline
from seatrue_shared.settings import Table

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from seatrue_node.hardware import Board
    from seatrue_shared.record import Record
    from seatrue_shared.runner import Runner

_TICK_MS = 1000
_PAUSE_MS = 10
_FITS = "calibration.json"
_HEAP_SHARE = 8  # garbage is collected each time that this part of the free heap has been used


class Node:
    """`settings` is what `seatrue board` made of the node file, and has checked."""

    def __init__(self, board: "Board", settings: "dict[str, Any]", boot: "str | None") -> None:
        self.board, self.shelf = board, Shelf("state")
        self._bundles = Shelf("bundles")
        self.pipeline = Pipeline(Table(settings, "The node file"), self._load, self)
        self.delivery = Delivery(self, settings, boot or new_boot())
        self.ports: list[SerialPort | AnalogPort] = []
        for name, port in settings["ports"]:
            kind = AnalogPort if "pins" in port else SerialPort
            self.ports.append(kind(board, self.pipeline.instruments[name], port))
        self._faults: dict[str, str] = {}
        self._tick_ms = self._cycles = 0
        self.calibrations = {
            name: each.calibration
            for name, each in self.pipeline.instruments.items()
            if each.calibration
        }
        fits = self.shelf.load(_FITS).get("fits", {})
        for name, calibration in self.calibrations.items():
            calibration.restore({"fits": fits.get(name, {})})

    def begin(self) -> None:
        """Start a boot, with the board's calendar as the time until there is a better one."""
        self.pipeline.clock.from_system(self.board.utc_ms() - self.board.now_ms(), False)
        self.delivery.resume(waking=False)

    def turn(self, sampling: bool = True, talking: bool = True) -> int:
        """Do all that is due, pause if nothing came, and return the time."""
        board, now_ms = self.board, self.board.now_ms()
        board.feed_watchdog()
        ticking, busy = now_ms >= self._tick_ms, False
        if ticking and sampling:
            self._pace_heap()
        for port in self.ports if sampling else ():
            if ticking or port.instrument.name not in self._faults:
                busy = self._poll(port, now_ms) or busy
        if ticking and sampling:
            self._tick_ms = now_ms + _TICK_MS
            if not busy:  # while bytes wait their turn, no instrument is overdue
                self.pipeline.tick(now_ms)
            self.keep_calibrations()
        self.delivery.keep(now_ms, not any(port.instrument.reader.pending for port in self.ports))
        if talking:
            self.delivery.talk(now_ms)
        if not busy:
            board.pause(_PAUSE_MS)
        return now_ms

    def commit(self) -> None:
        """Put all that is in memory on the flash."""
        self.pipeline.flush()
        self.delivery.commit()
        self.keep_calibrations()

    def keep_calibrations(self) -> None:
        cycles = sum(calibration.cycles for calibration in self.calibrations.values())
        if cycles != self._cycles:
            self._cycles = cycles
            fits = {name: each.snapshot()["fits"] for name, each in self.calibrations.items()}
            try:
                self.shelf.save(_FITS, {"fits": fits})
            except OSError as error:
                self.alarm("calibration", f"Cannot save the calibration: {error}.")

    def time_ms(self) -> int:
        return self.board.now_ms() + self.pipeline.clock.offset_ms

    def set_time(self, offset_ms: int) -> None:
        self.pipeline.clock.from_system(offset_ms, True)

    def _pace_heap(self) -> None:
        """Were the heap left to fill, what lasts would lie all over it, and nothing large fit."""
        gc.collect()
        free_bytes = gc.mem_free()
        gc.threshold(free_bytes // _HEAP_SHARE)
        self.delivery.fit_to(free_bytes)

    def _poll(self, port: "SerialPort | AnalogPort", now_ms: int) -> bool:
        name = port.instrument.name
        try:
            busy = port.poll(now_ms)
            self._faults.pop(name, None)
            return busy
        except (OSError, ValueError) as error:  # the latter for a pin that cannot do this
            fault = f"Cannot use its port ({error}). Check the pins."
            if fault != self._faults.get(name):
                self._faults[name] = fault
                self.alarm("port", f"{name}: {fault} The node keeps trying.")
            return False

    def _load(self, table: Table) -> "tuple[Bundle, Runner]":
        bundle = self.reopen(table.text("bundle"))
        return bundle, self.start(bundle)

    # What the pipeline gives.

    def add(self, record: "Record") -> None:
        self.delivery.add(record)

    def alarm(self, kind: str, text: str) -> None:
        self.delivery.alarm(kind, text)

    def set_clock(self, offset_ms: int, clock: int) -> None:
        self.delivery.set_clock(offset_ms, clock)

    # What the delivery asks.

    def reopen(self, bundle_id: str) -> Bundle:
        gc.collect()
        return Bundle(self._bundles.read(bundle_id + ".bundle"))

    def start(self, bundle: Bundle) -> "Runner":
        runner = bundle.start()
        del bundle.manifest["vectors"], bundle.manifest["steps"]  # the runner has what it needs
        return runner

    def health(self) -> "dict[str, Any]":
        health = self.pipeline.health(self.board.now_ms())
        for name, fault in self._faults.items():
            health["instruments"][name]["problem"] = fault
        return health

    def command(self, name: str, arguments: "list[str]") -> str:
        if name != "calibrate":
            raise SeatrueError(unknown("command", name, ["calibrate"]))
        for each in arguments or self.calibrations or [""]:
            if each not in self.calibrations:
                raise SeatrueError(unknown("instrument to calibrate", each, self.calibrations))
            self.calibrations[each].trusted = True
        return "The result of the next cycle will be taken."
