"""outputs = weights · (inputs − center) + offsets.

`weights` holds one row for each output. `center` is optional: subtracting it first keeps single
precision accurate. With `output` in place of `outputs`, the result is one sequence.
"""

from seatrue_shared.flags import GOOD
from seatrue_shared.numeric import dot
from seatrue_shared.steps import Step, gather

TYPE_CHECKING = False
if TYPE_CHECKING:
    from seatrue_shared.steps import Spec, Values


class Affine(Step):
    def __init__(self, spec: "Spec") -> None:
        self.inputs = spec["inputs"]
        self.center = spec.get("center")
        self.output = spec.get("output", "")
        self.outputs = spec.get("outputs")
        weights, offsets = memoryview(spec["weights"]), spec["offsets"]
        width = len(weights) // len(offsets)
        self.rows = [(weights[i * width : (i + 1) * width], b) for i, b in enumerate(offsets)]

    def run(self, values: "Values", time_ms: int) -> int:
        x = gather(values, self.inputs)
        if self.center:
            x = [a - b for a, b in zip(x, self.center)]
        if self.outputs:
            for name, (row, offset) in zip(self.outputs, self.rows):
                values[name] = dot(row, x) + offset
        else:
            values[self.output] = [dot(row, x) + offset for row, offset in self.rows]
        return GOOD


STEP = Affine
