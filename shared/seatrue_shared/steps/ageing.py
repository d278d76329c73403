"""`output` is an interval's half-width, which widens with the time since calibration.

With a = the distance from the period `start_ms` to `end_ms` in lengths of that period,
output = width · √(1 + growth · a + (drift · max(a − reach, 0))²). The second term is a random walk.
The third is the drift that a model no longer corrects once it holds its drift term. If the value
named by the optional `renewed` is a time, a is at most the distance from it.
"""

from seatrue_shared.flags import GOOD
from seatrue_shared.steps import Step

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from seatrue_shared.steps import Spec, Values


def widened(spec: "Spec", age: "Any") -> "Any":
    """The half-width at an age, or at an array of them."""
    past = age - spec["reach"]
    uncorrected = spec["drift"] * past * (past > 0)
    return spec["width"] * (1 + spec["growth"] * age + uncorrected * uncorrected) ** 0.5


class Ageing(Step):
    def __init__(self, spec: "Spec") -> None:
        self.spec = spec
        self.start_ms = spec["start_ms"]
        self.end_ms = spec["end_ms"]
        self.renewed = spec.get("renewed")

    def run(self, values: "Values", time_ms: int) -> int:
        away_ms = max(time_ms - self.end_ms, self.start_ms - time_ms, 0)
        if self.renewed and values[self.renewed] is not None:
            away_ms = min(away_ms, abs(time_ms - values[self.renewed]))
        values[self.spec["output"]] = widened(self.spec, away_ms / (self.end_ms - self.start_ms))
        return GOOD


STEP = Ageing
