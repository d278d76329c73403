"""QARTOD's gross range, spike, rate of change, flat line and gap tests, one sample at a time.

A field's flag is the worst that its tests give, and 2 if none of them could be run. A value that
is present is never flagged 9. The spike test needs the next sample, so an instrument that uses it
holds each sample until then. Memory is bounded by the flat line test's window.
"""

from seatrue_shared.flags import BAD, GOOD, MISSING, NOT_EVALUATED, SUSPECT
from seatrue_shared.numeric import INF

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

    from seatrue_shared.formats.fields import Field, Sample
    from seatrue_shared.settings import Table

_UNTESTED = 0  # below every flag, so that `max` prefers any test that ran
_INTERVALS_KEPT = 5
_MOST_JITTER_MS = 250
_MISSING_STEPS = 2  # a longer dropout says nothing about whether the sensor is stuck


def _thresholds(table: "Table", key: str) -> "Any":
    """Suspect and bad, or one number for suspect alone."""
    if isinstance(table.content.get(key), (int, float)):
        return table.number(key, low=0), INF
    return table.pair(key, None)


def _graded(x: float, thresholds: "tuple[float, float]") -> int:
    return BAD if x > thresholds[1] else SUSPECT if x > thresholds[0] else GOOD


class _FlatLine:
    """Tracks the longest run of latest values that lie within the tolerance of each other."""

    def __init__(self, seconds: "tuple[float, float]", tolerance: float) -> None:
        self.limits_ms = (seconds[0] * 1000, seconds[1] * 1000)
        self.window_ms = self.limits_ms[1 if seconds[1] < INF else 0]
        self.tolerance = tolerance
        self.reset()

    def reset(self) -> None:
        # The run's candidates for greatest and (negated) least value, oldest first, with times.
        self.extremes: tuple[list[Any], list[Any]] = ([], [])
        self.broken_ms: int | None = None  # the time of the last value that is not in the run
        self.now_ms = self.missed = 0

    def test(self, x: "float | None", elapsed_ms: int, step_ms: int) -> int:
        self.missed = self.missed + 1 if x is None else 0
        if self.extremes[0] and self.missed <= _MISSING_STEPS:
            self.now_ms += (
                elapsed_ms if 2 * elapsed_ms <= 3 * step_ms else step_ms
            )  # a gap is one step
        if x is None:
            return _UNTESTED
        oldest_ms = self.now_ms - 2 * (self.window_ms + step_ms)
        alone = False
        for extremes, y in zip(self.extremes, (x, -x)):
            while extremes and (self._breaks(extremes[0][0] - y) or extremes[0][1] < oldest_ms):
                self.broken_ms = max(self.broken_ms or 0, extremes.pop(0)[1])
            alone = alone or not extremes
            while extremes and extremes[-1][0] <= y:
                extremes.pop()
            extremes.append((y, self.now_ms))
        since_ms = self.now_ms - (-step_ms if self.broken_ms is None else self.broken_ms)
        jitter_ms = min(step_ms // 10, _MOST_JITTER_MS)
        return GOOD if alone else _graded(since_ms - jitter_ms, self.limits_ms)

    def _breaks(self, excess: float) -> bool:
        return excess > 0 and excess >= self.tolerance


class _FieldChecks:
    def __init__(self, field: "Field") -> None:
        table = field.table
        self.name, self.column = field.name, field.name + "_flag"
        valid, expected = table.pair("valid", None), table.pair("expected", None)
        self.ranged = GOOD if valid or expected else _UNTESTED
        self.valid, self.expected = valid or (-INF, INF), expected or (-INF, INF)
        self.spike, self.rate = _thresholds(table, "spike"), _thresholds(table, "rate")
        flat, tolerance = _thresholds(table, "flat_s"), table.number("flat_tolerance", 0, 0)
        self.flat = _FlatLine(flat, tolerance) if flat else None
        self.serial = bool(self.spike or self.rate or flat)
        if (self.serial or self.ranged) and (field.size or field.kind in ("text", "time")):
            raise table.error("Quality checks are for fields that hold a single number.")
        self.last: float | None = None
        self.before_last: float | None = None

    def forget(self) -> None:
        self.last = self.before_last = None
        if self.flat:
            self.flat.reset()

    def in_series(
        self, x: "float | None", held: "Sample | None", elapsed_ms: int, step_ms: int
    ) -> int:
        """Flag `x` by the values before it, and the held sample by those on either side."""
        last, before = self.last, self.before_last
        self.last, self.before_last = x, last
        flag = self.flat.test(x, elapsed_ms, step_ms) if self.flat else _UNTESTED
        if x is None:
            return flag
        if self.rate:
            rate = abs(x - last) / (elapsed_ms / 1000) if last is not None and elapsed_ms else 0
            flag = max(flag, _graded(rate, self.rate))
        if (
            self.spike
            and held
            and self.name in held.flags
            and last is not None
            and before is not None
        ):
            spike = _graded(abs(last - (before + x) / 2), self.spike)
            if spike > held.flags[self.name] or held.flags[self.name] == NOT_EVALUATED:
                held.flags[self.name] = held.values[self.column] = spike
        return flag


class Checks:
    """The tests of one instrument. `columns` names the flags that it adds to each sample."""

    def __init__(self, fields: "Iterable[Field]", gap_ms: "int | None") -> None:
        self._fields = []
        for field in fields:
            checks = _FieldChecks(field)
            if checks.ranged or checks.serial:
                self._fields.append(checks)
                field.kind = "number"
        self._gap_ms = gap_ms
        self._serial = bool(gap_ms) or any(checks.serial for checks in self._fields)
        self._holds = any(checks.spike for checks in self._fields)
        self._last_ms: int | None = None
        self._intervals: list[int] = []
        self.held: Sample | None = None
        self.columns = [checks.column for checks in self._fields] + ["gap_flag"] * bool(gap_ms)

    def forget(self) -> None:
        """The next sample starts a new series, as when a valve has switched."""
        for checks in self._fields:
            checks.forget()

    def run(self, sample: "Sample", time_ms: int, by_arrival: bool) -> "Sample | None":
        """Flag `sample`, and return the one whose flags are now final, if any."""
        elapsed_ms = step_ms = 0
        least = _UNTESTED
        if self._serial:
            elapsed_ms, step_ms = self._interval(time_ms, by_arrival)
        if self._gap_ms:
            gap = elapsed_ms > self._gap_ms
            sample.values["gap_flag"] = BAD if gap else GOOD
            if gap:
                least = SUSPECT
                sample.flags = dict.fromkeys(sample.numbers, SUSPECT)
                self.forget()
        values, numbers = sample.values, sample.numbers
        for checks in self._fields:
            if checks.name not in values:
                continue
            x = numbers.get(checks.name)
            flag = least
            if checks.serial and not sample.valve:
                flag = max(flag, checks.in_series(x, self.held, elapsed_ms, step_ms))
            if x is None:
                flag = MISSING
            elif not checks.valid[0] <= x <= checks.valid[1]:
                flag = BAD
            elif sample.valve:
                flag = NOT_EVALUATED
            elif not checks.expected[0] <= x <= checks.expected[1]:
                flag = max(flag, SUSPECT)
            else:
                flag = flag or checks.ranged or NOT_EVALUATED
            sample.flags[checks.name] = values[checks.column] = flag
        if not self._holds:
            return sample
        final, self.held = self.held, sample
        return final

    def release(self) -> "Sample | None":
        """Stop waiting for the next sample: the held one goes without its spike test."""
        final, self.held = self.held, None
        return final

    def _interval(self, time_ms: int, by_arrival: bool) -> "tuple[int, int]":
        """The time since the last sample, 0 if time stood still or went back, and the usual one."""
        elapsed_ms = 0 if self._last_ms is None else max(time_ms - self._last_ms, 0)
        self._last_ms = time_ms
        if elapsed_ms:
            self._intervals = self._intervals[1 - _INTERVALS_KEPT :] + [elapsed_ms]
        if not self._intervals:
            return 0, 0
        step_ms = sorted(self._intervals)[(len(self._intervals) - 1) // 2]
        if by_arrival and 0 < 2 * elapsed_ms < step_ms:
            elapsed_ms = step_ms  # lines that were held up arrive together
        return elapsed_ms, step_ms
