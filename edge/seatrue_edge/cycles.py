"""Runs the calibration cycles of a node, and keeps their results and schedule across restarts."""

import json
import logging
from collections.abc import Callable
from typing import Any, Self

from seatrue_edge import raw_log
from seatrue_edge.clock import monotonic_ms
from seatrue_edge.node_file import NodeFile
from seatrue_edge.shelf import write_durably
from seatrue_shared.errors import FormatError, SeatrueError
from seatrue_shared.names import unknown
from seatrue_shared.pipeline.calibration import SAMPLE

VERSION = 1
log = logging.getLogger("seatrue")


class Cycles:
    """A context manager, which leaves every valve in its safe state."""

    def __init__(
        self, file: NodeFile, raw: raw_log.RawLog, alarm: Callable[[str, str], None]
    ) -> None:
        self._file, self._raw, self._alarm = file, raw, alarm
        self._path = file.data_dir / "calibration.json"
        self._instruments = file.pipeline.instruments
        self._calibrations = {
            n: i.calibration for n, i in self._instruments.items() if i.calibration
        }
        self._valves = file.valves
        self._openings = dict.fromkeys(self._valves, 0)
        self._saved: Any = None

    def __enter__(self) -> Self:
        self._restore(monotonic_ms())
        for name, valve in self._valves.items():
            try:
                valve.open()
            except SeatrueError as error:
                self._alarm("valve", f"{name}: {error}")
        for event in self.context():
            self._raw.write(*event)
        return self

    def __exit__(self, *_: object) -> None:
        for name, valve in self._valves.items():
            valve.close()
            if valve.schedule.state != SAMPLE:
                self._switched(name, SAMPLE, monotonic_ms())

    def busy(self) -> bool:
        return any(valve.schedule.state != SAMPLE for valve in self._valves.values())

    def tick(self, now_ms: int) -> None:
        for name, valve in self._valves.items():
            schedule = valve.schedule
            # A port that opens again puts the valve back, so the cycle cannot go on.
            lost = not valve.port.is_open or valve.port.openings != self._openings[name]
            self._openings[name] = valve.port.openings
            try:
                if lost and schedule.state != SAMPLE:
                    raise SeatrueError(f"{valve.port.address} was lost.")
                # Gas is wasted on an instrument that has not been heard yet.
                ready = not lost and self._instruments[name].heard_ms is not None
                if ready and (state := schedule.due(now_ms)):
                    valve.move(state)
                    self._switched(name, state, now_ms)
            except SeatrueError as error:
                self._alarm("valve", f"{name}: the calibration cycle is abandoned. {error}")
                schedule.abandon()
                valve.move(SAMPLE)
                self._switched(name, SAMPLE, now_ms)
        self._save()

    def order(self, names: list[str], now_ms: int) -> str:
        """Start a cycle whose result is taken however much it changes zero and span."""
        for name in names:
            if name not in self._calibrations:
                raise SeatrueError(unknown("instrument to calibrate", name, self._calibrations))
        if self.busy():
            raise SeatrueError("A calibration cycle is under way. Order another when it is done.")
        lines = []
        for name in names or self._calibrations:
            self._calibrations[name].trusted = True
            if valve := self._valves.get(name):
                valve.schedule.start(now_ms)
                lines.append(f"{name} starts a cycle of {valve.schedule.cycle_ms / 1000:g} s.")
            else:
                lines.append(f"{name} cycles by itself, and its next result will be taken.")
        for event in self.context():
            self._raw.write(*event)
        return " ".join(lines)

    def context(self) -> list[raw_log.Event]:
        return [
            (raw_log.STATE, name, monotonic_ms(), json.dumps(calibration.snapshot()).encode())
            for name, calibration in self._calibrations.items()
        ]

    def _switched(self, name: str, state: str, now_ms: int) -> None:
        log.info("%s: the valve is set to %s", name, state)
        self._raw.write(raw_log.VALVE, name, now_ms, state.encode())
        self._calibrations[name].switch(state, now_ms)

    def _save(self) -> None:
        offset_ms = self._file.pipeline.clock.offset_ms
        schedules = {name: v.schedule.snapshot(offset_ms) for name, v in self._valves.items()}
        mark = (schedules, [calibration.cycles for calibration in self._calibrations.values()])
        if mark == self._saved:
            return
        self._saved = mark
        fits = {name: c.snapshot()["fits"] for name, c in self._calibrations.items()}
        content = {"version": VERSION, "fits": fits, "schedules": schedules}
        try:
            write_durably(self._path, json.dumps(content).encode())
        except OSError as error:
            self._alarm(
                "calibration", f"Cannot write {self._path}: {error.strerror}. Free some space."
            )

    def _restore(self, now_ms: int) -> None:
        if not self._path.exists():
            return
        try:
            saved = json.loads(self._path.read_bytes())
            if saved["version"] > VERSION:
                raise FormatError(f"{self._path} is from a newer seatrue. Upgrade seatrue.")
            for name, calibration in self._calibrations.items():
                calibration.restore({"fits": saved["fits"].get(name, {})})
                valve, last = self._valves.get(name), saved["schedules"].get(name)
                offset_ms = self._file.pipeline.clock.offset_ms
                if valve and last and valve.schedule.restore(last, offset_ms, now_ms):
                    self._switched(name, SAMPLE, now_ms)
        except FormatError:
            raise
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            self._alarm(
                "calibration", f"{self._path} is damaged ({error}). Calibration starts afresh."
            )
