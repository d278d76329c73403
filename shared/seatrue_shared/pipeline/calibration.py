"""Follows an instrument's valve: marks each sample, and closes a cycle once the standards are done.

The valve's state comes from a field, if the instrument cycles by itself, or from `switch`.
"""

from seatrue_shared.errors import SeatrueError
from seatrue_shared.flags import BAD, GOOD
from seatrue_shared.names import unknown
from seatrue_shared.pipeline.zero_span import ZeroAndSpan
from seatrue_shared.record import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from seatrue_shared.formats.fields import Sample
    from seatrue_shared.pipeline import Sink
    from seatrue_shared.pipeline.instrument import Instrument
    from seatrue_shared.settings import Table

SAMPLE = "sample"
FLUSH = "flush"
_MOST_STANDARDS = 32


class Calibration:
    """`trusted` lets the next cycle change zero and span by any amount."""

    COLUMN = "valve_state"

    def __init__(self, table: "Table", instrument: "Instrument", sink: "Sink") -> None:
        self.table, self._sink = table, sink
        self._name = instrument.name
        self.state_field = table.text("state_field", None)
        if self.state_field is None:
            self._sampling = [SAMPLE]
            self.flush_ms = table.milliseconds("flush_s")
        else:
            fields = {field.name: field for field in instrument.fields}
            if self.state_field not in fields:
                raise table.error(unknown("field", self.state_field, fields))
            fields[self.state_field].kind = "text"
            self._sampling = table.texts("sample_states")
            self.flush_ms = table.milliseconds("flush_s", 0)
        self.standards = {standard.text("name"): standard for standard in table.tables("standard")}
        taken = [FLUSH] + self._sampling
        if len(self.standards) < len(table.tables("standard")) or set(taken) & set(self.standards):
            raise table.error(f"Give each standard its own name, other than {', '.join(taken)}.")
        self.lines = self._read_lines(table)
        self.trusted = False
        self.cycles = 0
        self._state = self._marked = self._sampling[0]
        self._since_ms: int | None = None
        self._seen: list[str] = []

    def _read_lines(self, table: "Table") -> "list[ZeroAndSpan]":
        fields = table.texts("field", [])
        units = table.texts("unit", [""] * len(fields))
        if len(units) != len(fields):
            raise table.error("Give one unit for each field.")
        known: list[dict[str, float]] = [{} for _ in fields]
        for name, standard in self.standards.items():
            several = isinstance(standard.content.get("value"), list)
            values = standard.numbers("value") if several else [standard.number("value", None)]
            if values != [None]:
                if len(values) != len(fields):
                    raise standard.error("Give one value for each field that is calibrated.")
                for line, value in zip(known, values):
                    line[name] = value
        return [ZeroAndSpan(table, *parts) for parts in zip(fields, units, known)]

    def describe(self, units: "dict[str, str]") -> "dict[str, dict[str, str]]":
        """The columns of a cycle's record, with units taken from the instrument's `units`."""
        own = {"standards": "", "calibration_flag": ""}
        for line in self.lines:
            names = ["zero"] + ["at_" + name for name in self.standards]
            own.update({f"{line.field}_{name}": units[line.field] for name in names})
            own[line.field + "_span"] = ""
        return {self._name + "-calibration": own}

    def switch(self, state: str, now_ms: int) -> None:
        self._state, self._since_ms = state, now_ms

    def mark(self, sample: "Sample", time_ms: int) -> bool:
        """Say what the instrument was measuring. True if that is not what it was before."""
        state = self._state
        if self.state_field is None:
            time_ms = sample.monotonic_ms
        else:
            state = sample.values.get(self.state_field) or ""
            if state and (state != self._state or time_ms < (self._since_ms or time_ms)):
                self.switch(state, time_ms)
        if not state or (self._since_ms is not None and time_ms - self._since_ms < self.flush_ms):
            state = FLUSH
        sample.values[self.COLUMN] = state
        sample.valve = "" if state in self._sampling else state
        changed, self._marked = state != self._marked, state
        return changed

    def follow(self, sample: "Sample", series_ms: int, time_ms: int, clock: int) -> None:
        """Call before the stages run, so that the first sample after a cycle has its result."""
        if sample.valve:
            if sample.valve not in self._seen + [FLUSH] and len(self._seen) < _MOST_STANDARDS:
                self._seen.append(sample.valve)
                for line in self.lines:
                    line.readings[sample.valve] = []
        elif self._seen:
            values = {"standards": " ".join(self._seen), "calibration_flag": GOOD}
            for line in self.lines:
                try:
                    line.close(series_ms, self.trusted, values)
                except SeatrueError as error:
                    values["calibration_flag"] = BAD
                    self._sink.alarm(
                        "calibration",
                        f"{self._name}: the calibration of {line.field} is refused, as {error}. "
                        "Check the standards and the valve. If the sensor itself has changed, "
                        "order a calibration.",
                    )
            self._seen, self.trusted = [], False
            self.cycles += 1
            source = self._name + "-calibration"
            self._sink.add(Record(source, time_ms, sample.monotonic_ms, clock, values))

    def snapshot(self) -> "dict[str, Any]":
        """Fit for JSON. All but `fits` holds only until the monotonic clock restarts."""
        fits = {line.field: line.fit for line in self.lines}
        return {"fits": fits, "valve": [self._state, self._since_ms], "trusted": self.trusted}

    def restore(self, snapshot: "dict[str, Any]") -> None:
        for line in self.lines:
            line.fit = snapshot["fits"].get(line.field)
        self._state, self._since_ms = snapshot.get("valve", (self._state, self._since_ms))
        self.trusted = snapshot.get("trusted", False)
