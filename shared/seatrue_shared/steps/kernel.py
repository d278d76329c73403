"""output = the sum of weights[i] · (1 + r + r²/3) · exp(−r), a Matérn 5/2 kernel expansion.

r is the distance from the sequence `input` to row i of `centers`. The weights are large and
nearly cancel, so this step needs double precision, and is not for MicroPython.
"""

from math import dist, exp

from seatrue_shared.flags import GOOD
from seatrue_shared.steps import Step

TYPE_CHECKING = False
if TYPE_CHECKING:
    from seatrue_shared.steps import Spec, Values


class Kernel(Step):
    def __init__(self, spec: "Spec") -> None:
        self.input = spec["input"]
        self.output = spec["output"]
        weights, centers = spec["weights"], spec["centers"]
        width = len(centers) // len(weights)
        self.terms = [
            (weight, tuple(centers[i * width : (i + 1) * width]))
            for i, weight in enumerate(weights)
        ]

    def run(self, values: "Values", time_ms: int) -> int:
        x = tuple(values[self.input])
        total = 0.0
        for weight, center in self.terms:
            r = dist(x, center)
            total += weight * (1 + r + r * r / 3) * exp(-r)
        values[self.output] = total
        return GOOD


STEP = Kernel
