"""output = offset + the sum of one piecewise cubic for each term.

A term's input is first held within `limits`. Its k `knots` cut the line into k + 1 pieces, the
outer two straight. Each takes six numbers of `pieces`: origin, 1 / width, and a, b, c, d of
a + bt + ct² + dt³, with t = (x − origin) / width. Powers of t, unlike those of an ion current,
fit in single precision.
"""

from seatrue_shared.flags import GOOD
from seatrue_shared.numeric import bisect_right
from seatrue_shared.steps import Step

TYPE_CHECKING = False
if TYPE_CHECKING:
    from seatrue_shared.steps import Spec, Values


class Spline(Step):
    def __init__(self, spec: "Spec") -> None:
        self.output = spec["output"]
        self.offset = spec["offset"]
        self.terms = [
            (term["input"], term["limits"][0], term["limits"][1], term["knots"], term["pieces"])
            for term in spec["terms"]
        ]

    def run(self, values: "Values", time_ms: int) -> int:
        total = 0.0
        for name, low, high, knots, pieces in self.terms:
            x = values[name]
            if x < low:
                x = low
            elif x > high:
                x = high
            i = 6 * bisect_right(knots, x)
            origin, scale, a, b, c, d = pieces[i : i + 6]
            t = (x - origin) * scale
            total += a + t * (b + t * (c + t * d))
        values[self.output] = total + self.offset
        return GOOD


STEP = Spline
