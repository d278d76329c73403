"""output = start + share · (end − start).

`share` names a value. `start` and `end` are each a number or the name of a value.
"""

from seatrue_shared.flags import GOOD
from seatrue_shared.steps import Step

TYPE_CHECKING = False
if TYPE_CHECKING:
    from seatrue_shared.steps import Spec, Values


class Blend(Step):
    def __init__(self, spec: "Spec") -> None:
        self.output, self.share = spec["output"], spec["share"]
        self.ends = (spec["start"], spec["end"])

    def run(self, values: "Values", time_ms: int) -> int:
        start, end = (values[x] if isinstance(x, str) else x for x in self.ends)
        values[self.output] = start + values[self.share] * (end - start)
        return GOOD


STEP = Blend
