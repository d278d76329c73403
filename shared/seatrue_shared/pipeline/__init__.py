"""From instruments' bytes to records, with no I/O: the same on a Pi, on a board and in a replay.

The caller passes in what happens, each event with the monotonic time in milliseconds:

    instrument.reader.opened(now)    a port has opened
    instrument.feed(data, now)       bytes have arrived
    instrument.calibration.switch(state, now)    the node has moved a valve
    pipeline.clock.from_system(offset, synchronised)    at the start, and every few seconds
    pipeline.tick(now)               about once a second
    pipeline.flush()                 before it stops
"""

from seatrue_shared.pipeline.clock import Clock
from seatrue_shared.pipeline.instrument import Instrument
from seatrue_shared.pipeline.wiring import ModelSettings, Wiring
from seatrue_shared.record import CLOCK_GPS, CLOCK_NTP
from seatrue_shared.settings import Table

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, Protocol

    from seatrue_shared.bundle import Bundle
    from seatrue_shared.record import Record
    from seatrue_shared.runner import Runner

    class Sink(Protocol):
        def add(self, record: Record) -> None: ...
        def alarm(self, kind: str, text: str) -> None: ...
        def set_clock(self, offset_ms: int, clock: int) -> None: ...


class Pipeline:
    """Reads the [[instrument]] and [[model]] tables. `load` opens the bundle that a table names."""

    def __init__(
        self, settings: Table, load: "Callable[[Table], tuple[Bundle, Runner]]", sink: "Sink"
    ) -> None:
        self._sink = sink
        self.clock = Clock(sink.set_clock)
        self.instruments: dict[str, Instrument] = {}
        for table in settings.tables("instrument"):
            instrument = Instrument(table, self.clock, sink)
            if instrument.name in self.instruments:
                raise table.error("Another instrument has this name. Rename one.")
            self.instruments[instrument.name] = instrument
        if not self.instruments:
            raise settings.error("There is no instrument. Add an [[instrument]] table.")
        tables = settings.tables("model")
        self.models = [load(table) for table in tables]
        self._settings = [ModelSettings(t, model[0]) for t, model in zip(tables, self.models)]
        self.use(self.models)

    def use(self, models: "list[tuple[Bundle, Runner]]") -> None:
        """Run these models from the next sample on, or raise SeatrueError and change nothing."""
        unused, planned = list(self._settings), []
        for bundle, runner in models:
            fitting = [s for s in unused if any(out["name"] in s.outputs for out in bundle.outputs)]
            if fitting:
                unused.remove(fitting[0])
            settings = fitting[0] if fitting else ModelSettings(Table({}, "New model"), bundle)
            planned.append((bundle, runner, settings))
        self._units = Wiring(list(self.instruments.values()), planned, self._sink.alarm).apply()
        self.models = list(models)

    def units(self) -> "dict[str, dict[str, str]]":
        """Every column of every source, with its unit or an empty text."""
        return self._units

    def tick(self, now_ms: int) -> None:
        for instrument in self.instruments.values():
            instrument.tick(now_ms)

    def flush(self) -> None:
        for instrument in self.instruments.values():
            instrument.flush()

    def health(self, now_ms: int) -> "dict[str, Any]":
        instruments = {}
        for name, instrument in self.instruments.items():
            heard_ms = instrument.heard_ms
            instruments[name] = {
                "age_s": None if heard_ms is None else (now_ms - heard_ms) / 1000,
                "records": instrument.records,
                "errors": instrument.reader.errors,
                "problem": instrument.trouble or None,
            }
        clock = {CLOCK_GPS: "gps", CLOCK_NTP: "ntp"}.get(self.clock.quality, "unset")
        return {"clock": clock, "instruments": instruments}
