"""output = (time − origin_ms) / unit_ms, held within `limits` if they are given."""

from seatrue_shared.flags import GOOD
from seatrue_shared.numeric import INF
from seatrue_shared.steps import Step

TYPE_CHECKING = False
if TYPE_CHECKING:
    from seatrue_shared.steps import Spec, Values


class Elapsed(Step):
    def __init__(self, spec: "Spec") -> None:
        self.output = spec["output"]
        self.origin_ms = spec["origin_ms"]
        self.unit_ms = spec["unit_ms"]
        self.low, self.high = spec.get("limits", (-INF, INF))

    def run(self, values: "Values", time_ms: int) -> int:
        x = (time_ms - self.origin_ms) / self.unit_ms
        values[self.output] = self.low if x < self.low else self.high if x > self.high else x
        return GOOD


STEP = Elapsed
