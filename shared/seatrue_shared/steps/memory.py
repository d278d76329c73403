"""Fading means of the good samples, and how far they can be relied on yet.

For each time constant in `spans_ms`, longest last, `outputs` has a list that names the mean of
each of `inputs`. A sample's weight is the time since the good sample before it, but at most
`cover_ms`; the first has `step_ms`. The output `share` rises from 0 to 1 as the weights fill half
of the longest span, so it is low after a start or a gap. A sample that is not good enters no
mean, and has a share of 0. A clock that steps back empties the memory.
"""

from math import exp

from seatrue_shared.flags import GOOD
from seatrue_shared.steps import Step

TYPE_CHECKING = False
if TYPE_CHECKING:
    from seatrue_shared.steps import Spec, Values

FULL = 0.5


class Memory(Step):
    STATE = ("means", "weights", "last_ms")

    def __init__(self, spec: "Spec") -> None:
        self.inputs, self.outputs, self.share = spec["inputs"], spec["outputs"], spec["share"]
        self.spans_ms = spec["spans_ms"]
        self.step_ms, self.cover_ms = spec["step_ms"], spec["cover_ms"]
        self.means = [[0.0] * len(self.inputs) for _ in self.spans_ms]
        self.weights = [0.0] * len(self.spans_ms)
        self.last_ms: int | None = None

    def run(self, values: "Values", time_ms: int) -> int:
        values[self.share] = 0.0
        if values[".flag"] == GOOD:
            self._add([values[name] for name in self.inputs], time_ms)
            values[self.share] = min(1.0, self.weights[-1] / (FULL * self.spans_ms[-1]))
        for names, means in zip(self.outputs, self.means):
            for name, mean in zip(names, means):
                values[name] = mean
        return GOOD

    def _add(self, sample: "list[float]", time_ms: int) -> None:
        if self.last_ms is None or time_ms < self.last_ms:
            self.weights = [0.0] * len(self.spans_ms)
            self.last_ms = time_ms - self.step_ms
        gap_ms, self.last_ms = time_ms - self.last_ms, time_ms
        weight = min(gap_ms, self.cover_ms)
        for i, means in enumerate(self.means):
            self.weights[i] = self.weights[i] * exp(-gap_ms / self.spans_ms[i]) + weight
            gain = weight / self.weights[i]
            for j, x in enumerate(sample):
                means[j] += gain * (x - means[j])


STEP = Memory
