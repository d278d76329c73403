"""One instrument's samples on their way from its reader to records.

Each is marked with the valve's state, joined with other instruments' latest values as they stood
when it arrived, checked, and passed through the stages: models and calibrations.
"""

from seatrue_shared.checks import Checks
from seatrue_shared.flags import GOOD, MISSING, SUSPECT
from seatrue_shared.formats import reader_for
from seatrue_shared.record import CLOCK_INSTRUMENT, Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from seatrue_shared.formats.fields import Sample
    from seatrue_shared.pipeline import Sink
    from seatrue_shared.pipeline.calibration import Calibration
    from seatrue_shared.pipeline.clock import Clock
    from seatrue_shared.pipeline.wiring import Join, Stage
    from seatrue_shared.settings import Table

_STALE_AGES = 10  # past its limit on age a value is suspect, and past this many limits missing
_LONGEST_NAME = 48
_LOST_LINES = 10
_HOLD_INTERVALS = 3
_LEAST_HOLD_MS = 5000


class Instrument:
    """`latest` keeps (number, flag, value, time) for the columns that other instruments take."""

    def __init__(self, table: "Table", clock: "Clock", sink: "Sink") -> None:
        self.table = table
        self.name: str = table.text("name")
        if not 0 < len(self.name) <= _LONGEST_NAME or self.name[0] == "_" or min(self.name) < " ":
            raise table.error(
                f"name must have 1 to {_LONGEST_NAME} characters, and not start with _."
            )
        if "driver" in table:  # its answers reach the pipeline as lines
            table.inherit({"format": "delimited", "delimiter": "\t"})
        self.reader = reader_for(table)
        self.fields = list(self.reader.parser.fields.values())
        self.is_gps = table.text("format") == "nmea"
        self._sets_clock = self.is_gps and table.flag("set_clock", True)
        self._gap_ms = table.milliseconds("gap_s", None, 0.001)
        self.checks = Checks(self.fields, self._gap_ms)
        given = table.table("constants")
        self.constants = {name: float(given.number(name)) for name in given.content}
        for field in self.fields:
            if field.name in self.constants:
                raise given.error(f"{field.name} is a field already. Rename one of them.")
        self.calibration: Calibration | None = None
        if "calibration" in table:
            from seatrue_shared.pipeline import calibration

            self.calibration = calibration.Calibration(table.table("calibration"), self, sink)
        else:
            table.table("calibration")
        self.joins: list[Join] = []
        self.stages: list[Stage] = []
        self.bundles: tuple[str, ...] = ()
        self.latest: dict[str, Any] = {}
        self.records = 0
        self.heard_ms: int | None = None
        self.trouble = ""
        self._clock, self._sink = clock, sink
        self._timed = self.reader.parser.time_field is not None
        self._interval_ms = 0
        self._own_offset_ms: int | None = None
        self._watched_from_ms: int | None = None

    def feed(self, data: bytes, now_ms: int) -> None:
        for sample in self.reader.feed(data, now_ms):
            self._take(sample)

    def tick(self, now_ms: int) -> None:
        """Let go of samples whose next neighbour is overdue, and report a lasting fault once."""
        for sample in self.reader.expire(now_ms):
            self._take(sample)
        held, hold_ms = self.checks.held, max(_HOLD_INTERVALS * self._interval_ms, _LEAST_HOLD_MS)
        if held and now_ms - held.monotonic_ms > hold_ms:
            self.checks.release()
            self._finish(held)
        if self._watched_from_ms is None:
            self._watched_from_ms = now_ms
        silent_ms = now_ms - (self._watched_from_ms if self.heard_ms is None else self.heard_ms)
        trouble = ""
        if self.reader.streak >= _LOST_LINES:
            trouble = self.reader.problem
        elif self._gap_ms and silent_ms > self._gap_ms:
            trouble = (
                f"No record has come for over {self._gap_ms / 1000:g} s. Check power and cable."
            )
        if trouble and not self.trouble:
            self._sink.alarm("instrument", f"{self.name}: {trouble}")
        self.trouble = trouble

    def flush(self) -> None:
        for sample in self.reader.expire():
            self._take(sample)
        if held := self.checks.release():
            self._finish(held)

    def _take(self, sample: "Sample") -> None:
        now_ms = sample.monotonic_ms
        self._interval_ms = 0 if self.heard_ms is None else now_ms - self.heard_ms
        self.heard_ms = now_ms
        if sample.time_ms is not None:
            if self._sets_clock and self.reader.parser.sure_of_time:
                self._clock.from_gps(sample.time_ms, now_ms)
            if self._timed:
                self._own_offset_ms = sample.time_ms - now_ms
        # Where one time is unreadable, the series goes on by the instrument's clock all the same.
        series_ms = sample.series_ms = (
            None if self._own_offset_ms is None else now_ms + self._own_offset_ms
        )
        time_ms = now_ms if series_ms is None else series_ms
        if self.calibration and self.calibration.mark(sample, time_ms):
            self.checks.forget()
        final = self.checks.run(sample, time_ms, not self._timed)
        if self.constants:
            sample.numbers.update(self.constants)
            sample.values.update(self.constants)
        for source, name, column, max_age_ms in self.joins:
            x, flag, value, then_ms = source.latest.get(name) or (None, MISSING, None, now_ms)
            if now_ms - then_ms > _STALE_AGES * max_age_ms:
                x, flag, value = None, MISSING, None
            elif now_ms - then_ms > max_age_ms:
                flag = max(flag, SUSPECT)
            sample.numbers[column], sample.values[column] = x, value
            sample.flags[column] = sample.values[column + "_flag"] = flag
        if final:
            self._finish(final)

    def _finish(self, sample: "Sample") -> None:
        now_ms, clock = sample.monotonic_ms, self._clock
        time_ms, quality = now_ms + clock.offset_ms, clock.quality
        series_ms = time_ms if sample.series_ms is None else sample.series_ms
        if self._timed and sample.time_ms is not None:
            time_ms, quality = sample.time_ms, CLOCK_INSTRUMENT
        if self.calibration:
            self.calibration.follow(sample, series_ms, time_ms, quality)
        for stage in self.stages:
            stage.run(sample, series_ms)
        if sample.valve:
            for stage in self.stages:
                sample.values.update(stage.blank)
        else:
            for name in self.latest:
                if (x := sample.numbers.get(name)) is not None:
                    self.latest[name] = (
                        x,
                        sample.flags.get(name, GOOD),
                        sample.values[name],
                        now_ms,
                    )
        self.records += 1
        self._sink.add(Record(self.name, time_ms, now_ms, quality, sample.values, self.bundles))
