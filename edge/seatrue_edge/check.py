"""`seatrue-edge check`: tries all that a node needs, for someone standing on the dock.

It sends the instruments their start-up commands and polls, but stores nothing and opens no valve.
"""

import queue
import shutil
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from seatrue_edge import ports
from seatrue_edge.clock import monotonic_ms, system_clock
from seatrue_edge.link import try_broker
from seatrue_edge.node_file import NodeFile
from seatrue_edge.tables import iso
from seatrue_shared.errors import SeatrueError
from seatrue_shared.flags import BAD, SUSPECT
from seatrue_shared.pipeline.instrument import Instrument
from seatrue_shared.record import CLOCK_GPS, CLOCK_UNSET, Record

_ENOUGH_RECORDS = 2
_ENOUGH_SENTENCES = 10  # for a GPS to get round to its position and time
_HOPELESS_LINES = 10
_LEAST_FREE_MB = 200
_FLAG_WORDS = {SUSPECT: "  (suspect)", BAD: "  (bad)"}


class _Trial:
    """Stands in for the delivery: keeps each instrument's latest values."""

    def __init__(self, path: Path) -> None:
        self.latest: dict[str, dict[str, Any]] = {}
        self.faults: dict[str, str] = {}
        self.received: dict[str, bytes] = {}
        self.good = True
        self.file = NodeFile(path, self)

    def add(self, record: Record) -> None:
        self.latest.setdefault(record.source, {}).update(record.values)

    def alarm(self, kind: str, text: str) -> None:
        if kind != "instrument":  # `report` speaks of those
            self.say("note", text)

    def set_clock(self, offset_ms: int, clock: int) -> None:
        """The clock is reported once, at the end."""

    def say(self, verdict: str, text: str) -> None:
        self.good &= verdict != "FAIL"
        print(f"{verdict:5} {text}", flush=True)

    def attempt(self, what: str, work: Callable[[], str]) -> None:
        try:
            self.say("ok", f"{what}: {work()}")
        except SeatrueError as error:
            self.say("FAIL", f"{what}: {error}")

    def listen(self, seconds: float) -> None:
        pipeline, events = self.file.pipeline, queue.SimpleQueue[tuple[int, str, int, Any]]()
        pipeline.clock.from_system(*system_clock())
        for port in self.file.all_ports():
            port.start(events.put)
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline and not all(map(self._settled, self.file.all_ports())):
            with suppress(queue.Empty):
                kind, name, now_ms, payload = events.get(timeout=0.1)
                if kind == ports.FAILED:
                    self.faults[name] = payload
                elif instrument := pipeline.instruments.get(name):
                    if kind == ports.OPENED:
                        self.faults.pop(name, None)
                        instrument.reader.opened(now_ms)
                    elif kind == ports.DATA:
                        self.received[name] = (self.received.get(name, b"") + payload)[-60:]
                        instrument.feed(payload, now_ms)
            pipeline.tick(monotonic_ms())  # a slow instrument's first line awaits no second
        for port in self.file.all_ports():
            port.stop()
        pipeline.flush()

    def _settled(self, port: ports.Port) -> bool:
        instrument = self.file.pipeline.instruments.get(port.name)
        if port.name in self.faults or not instrument:
            return port.name in self.faults or port.is_open
        enough = _ENOUGH_SENTENCES if instrument.is_gps else _ENOUGH_RECORDS
        values = self.latest.get(port.name, {})
        awaited = [
            column for source, _, column, _ in instrument.joins if source.name not in self.faults
        ]
        joined = all(values.get(column) is not None for column in awaited)
        return (
            instrument.records >= enough and joined
        ) or instrument.reader.streak >= _HOPELESS_LINES

    def report(self, instrument: Instrument, seconds: float) -> None:
        name, reader = instrument.name, instrument.reader
        where = f"{name} on {self.file.ports[name].address}"
        if name in self.faults:
            self.say("FAIL", f"{name}: {self.faults[name]}")
        elif instrument.records:
            failing = reader.errors >= instrument.records
            self.say("FAIL" if failing else "ok", f"{where}: {instrument.records} records")
            self._show(self.latest[name], self.file.pipeline.units()[name])
            if reader.errors:
                print(f"      {reader.errors} lines failed in whole or part. {reader.problem}")
        elif name in self.received:
            why = (
                reader.problem
                or f"No whole record came, only {self.received[name]!r}. "
                "Check the baud rate and the format, or wait longer with --seconds."
            )
            self.say("FAIL", f"{where}: {why}")
        else:
            self.say(
                "FAIL",
                f"{where}: nothing came in {seconds:g} s. Check its power and wiring, and "
                "whether it needs a poll or start-up command. If it is slow, raise --seconds.",
            )

    def _show(self, values: dict[str, Any], units: dict[str, str]) -> None:
        for column, value in values.items():
            if not column.endswith("_flag"):
                text = (
                    f"{value:.7g}"
                    if isinstance(value, float)
                    else f"{len(value)} values"
                    if isinstance(value, list)
                    else value
                )
                flag = _FLAG_WORDS.get(values.get(column + "_flag", 0), "")
                reading = "missing" if value is None else f"{text} {units.get(column, '')}".strip()
                print(f"        {column:28} {reading}{flag}")


def _try_disk(folder: Path) -> str:
    existing = next(place for place in (folder, *folder.parents) if place.exists())
    try:
        with tempfile.TemporaryFile(dir=existing, buffering=0) as file:
            file.write(bytes(4096))
    except OSError as error:
        raise SeatrueError(
            f"Cannot write in {existing}: {error.strerror}. Change data_dir, or its owner."
        ) from error
    free_mb = shutil.disk_usage(existing).free / 1e6
    if free_mb < _LEAST_FREE_MB:
        raise SeatrueError(f"{folder} has only {free_mb:.0f} MB free. Make room.")
    return f"{folder} can be written, with {free_mb:,.0f} MB free."


def check(path: Path, seconds: float = 10) -> bool:
    """Print a line for each part, and return whether all are fit to deploy."""
    trial = _Trial(path)
    file, clock = trial.file, trial.file.pipeline.clock
    trial.say("ok", f"{path}: node {file.name}")
    for bundle, _ in file.pipeline.models:
        outputs = ", ".join(spec["name"] for spec in bundle.outputs)
        trial.say("ok", f"bundle {bundle.id} passes its test vectors, and gives {outputs}")
    trial.listen(seconds)
    for instrument in file.pipeline.instruments.values():
        trial.report(instrument, seconds)
    for name, valve in file.valves.items():
        trial.attempt(f"{name}'s valve", partial(_try_valve, valve, trial.faults))
    now = iso(monotonic_ms() + clock.offset_ms)
    if clock.quality == CLOCK_UNSET:
        trial.say("note", f"clock: {now}, which neither NTP nor GPS has confirmed.")
    else:
        trial.say("ok", f"clock: {now}, from {'GPS' if clock.quality == CLOCK_GPS else 'NTP'}.")
    trial.attempt("disk", lambda: _try_disk(file.data_dir))
    trial.attempt("broker", lambda: try_broker(file.name, file.delivery))
    trial.attempt(
        "updates",
        lambda: (
            "the key is readable."
            if file.delivery.key(file.name)
            else "no key is set, so the node takes none."
        ),
    )
    print("Ready to run." if trial.good else "Not ready: see each FAIL above.")
    return trial.good


def _try_valve(valve: Any, faults: dict[str, str]) -> str:
    if valve.port.name in faults:
        raise SeatrueError(faults[valve.port.name])
    valve.open()
    valve.close()
    return f"in its safe state. A cycle takes {valve.schedule.cycle_ms / 1000:g} s."
