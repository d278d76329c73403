"""calibrated = (signal − zero) × span, with zero and span from the latest standards.

Two or more standards give both by least squares. One moves the zero if its value is 0, and the
span otherwise. The uncertainty adds, in quadrature, the scatter of the signal on a standard and
how far the standards read from their values when the cycle began, which is the drift of one
interval.
"""

from seatrue_shared.errors import SeatrueError
from seatrue_shared.flags import GOOD, MISSING, SUSPECT

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from seatrue_shared.formats.fields import Sample
    from seatrue_shared.settings import Table

_MOST_READINGS = 200  # of each standard, the latest, which are the best flushed
_LARGEST = 1e18  # a garbled exponent past this would overflow when squared
_Z_90 = 1.645
_SD_PER_IQR = 0.741
_LEAST_SEPARATION_SD = 5
_MOST_MISFIT = 0.05  # of the standards' spread


def _level(readings: "list[float]") -> "tuple[float, float]":
    """The mean of the middle half, which a spike does not move, and the scatter."""
    ordered = sorted(readings)
    quarter = len(ordered) // 4
    middle = ordered[quarter : len(ordered) - quarter]
    return sum(middle) / len(middle), _SD_PER_IQR * (middle[-1] - middle[0])


class ZeroAndSpan:
    """`fit` is None until the first cycle, and then fit for JSON."""

    def __init__(self, table: "Table", field: str, unit: str, known: "dict[str, float]") -> None:
        self.table, self.field, self.unit, self.known = table, field, unit, known
        self.output = field + "_calibrated"
        self.blank = {
            self.output: None,
            self.output + "_uncertainty": None,
            self.output + "_flag": MISSING,
        }
        if not known:  # with no certified value, the standards' readings are only recorded
            self.blank = {}
        self.fit: dict[str, Any] | None = None
        self.bundles: list[str] = []  # those behind the field, whose level a new one may shift
        self.readings: dict[str, list[float]] = {}
        self._max_change = table.number("max_change", 0.2, 0)
        every_s = table.number("every_s", None, 0.1)
        self._max_age_ms = table.milliseconds("max_age_s", 3 * every_s if every_s else None)

    def run(self, sample: "Sample", time_ms: int) -> None:
        x, fit, output = sample.numbers.get(self.field), self.fit, self.output
        if x is not None and abs(x) > _LARGEST:
            x = None
        if x is not None and sample.valve in self.readings:
            readings = self.readings[sample.valve]
            readings.append(x)
            del readings[:-_MOST_READINGS]
        if x is None or fit is None:
            sample.values.update(self.blank)
            return
        old = self._max_age_ms and time_ms - fit["time_ms"] > self._max_age_ms
        doubted = old or fit["doubted"] or fit["bundles"] != self.bundles
        flag = max(sample.flags.get(self.field, GOOD), SUSPECT if doubted else GOOD)
        sample.numbers[output] = sample.values[output] = (x - fit["zero"]) * fit["span"]
        spread = output + "_uncertainty"
        sample.numbers[spread] = sample.values[spread] = fit["uncertainty"]
        sample.flags[output] = sample.values[output + "_flag"] = flag

    def close(self, time_ms: int, trusted: bool, results: "dict[str, Any]") -> None:
        """End a cycle and add its figures to `results`. SeatrueError says why it was refused."""
        levels = {name: _level(readings) for name, readings in self.readings.items() if readings}
        self.readings = {}
        for name, (signal, _) in levels.items():
            results[f"{self.field}_at_{name}"] = signal
        points = [
            (self.known[name],) + level for name, level in levels.items() if name in self.known
        ]
        if not points:
            return
        before = self.fit if self.fit and self.fit["bundles"] == self.bundles else None
        try:
            zero, span = self._line(points, before)
            if before and not trusted:
                self._compare(zero, span, before)
        except SeatrueError:
            if self.fit:
                self.fit["doubted"] = True
            raise
        was = (before["zero"], before["span"]) if before else (zero, span)
        squares = [
            ((x - was[0]) * was[1] - value) ** 2 + (sd * span) ** 2 for value, x, sd in points
        ]
        uncertainty = _Z_90 * (sum(squares) / len(squares)) ** 0.5
        self.fit = {"zero": zero, "span": span, "uncertainty": uncertainty, "time_ms": time_ms}
        self.fit.update(doubted=False, bundles=self.bundles)
        results[self.field + "_zero"], results[self.field + "_span"] = zero, span

    def _line(self, points: "list[Any]", before: "dict[str, Any] | None") -> "tuple[float, float]":
        values = [point[0] for point in points]
        mean_value = sum(values) / len(points)
        mean_signal = sum(point[1] for point in points) / len(points)
        spread = max(values) - min(values)
        if spread:
            squares = sum((value - mean_value) ** 2 for value in values)
            slope = sum((v - mean_value) * (x - mean_signal) for v, x, _ in points) / squares
            zero = mean_signal - slope * mean_value
        elif not before and len(set(self.known.values())) > 1:
            raise SeatrueError("only one standard was measured")
        elif mean_value:
            zero = before["zero"] if before else 0.0
            slope, spread = (mean_signal - zero) / mean_value, abs(mean_value)
        else:
            return mean_signal, before["span"] if before else 1.0
        if abs(slope) * spread <= _LEAST_SEPARATION_SD * max(point[2] for point in points):
            raise SeatrueError("the standards read alike")
        if any(abs((x - zero) / slope - value) > _MOST_MISFIT * spread for value, x, _ in points):
            raise SeatrueError("the standards do not lie on a line")
        return zero, 1 / slope

    def _compare(self, zero: float, span: float, before: "dict[str, Any]") -> None:
        """An empty bottle or a stuck valve looks like a sudden change of the sensor."""
        scale = max(abs(value) for value in self.known.values())
        shift = abs((zero - before["zero"]) * span) / scale if scale else 0
        change = max(abs(span / before["span"] - 1), shift)
        if change > self._max_change:
            raise SeatrueError(f"zero or span would move by {100 * change:.0f}%")
