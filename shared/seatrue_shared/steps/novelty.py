"""Flags a sample suspect when the sequence `input` is unlike those that trained the model.

`axes` holds orthonormal rows through `center`. Along each the sequence has a score, measured in
that axis's entry of `reach`: a sum of squares above 1 is too much leverage. What the axes leave
over is the residual, whose length may be `residual` at most. The estimate named `value` must lie
within `range`, since a trace analyte can rise far without showing in either.
"""

from seatrue_shared.flags import GOOD, SUSPECT
from seatrue_shared.numeric import dot
from seatrue_shared.steps import Step

TYPE_CHECKING = False
if TYPE_CHECKING:
    from seatrue_shared.steps import Spec, Values


class Novelty(Step):
    def __init__(self, spec: "Spec") -> None:
        self.input = spec["input"]
        self.center = spec["center"]
        self.residual = spec["residual"]
        self.value = spec["value"]
        self.low, self.high = spec["range"]
        axes, width = memoryview(spec["axes"]), len(self.center)
        self.axes = [(axes[i * width : (i + 1) * width], r) for i, r in enumerate(spec["reach"])]

    def run(self, values: "Values", time_ms: int) -> int:
        # In units of the limit, whose square may be too small for single precision.
        x = [(a - b) / self.residual for a, b in zip(values[self.input], self.center)]
        leverage = 0.0
        for axis, reach in self.axes:
            score = dot(axis, x)
            x = [a - score * b for a, b in zip(x, axis)]
            score *= self.residual / reach
            leverage += score * score
        familiar = leverage <= 1 and dot(x, x) <= 1
        return GOOD if familiar and self.low <= values[self.value] <= self.high else SUSPECT


STEP = Novelty
