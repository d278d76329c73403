"""`output` is `input` as it was `ms` ago (`kind` "delay"), or its exponential moving average
with that time constant (`kind` "average").

Both start afresh after a gap longer than `gap_ms` or a step back in time, and flag the sample
suspect until `ms` has passed since then.
"""

from math import exp

from seatrue_shared.flags import GOOD, SUSPECT
from seatrue_shared.steps import Step

TYPE_CHECKING = False
if TYPE_CHECKING:
    from seatrue_shared.steps import Spec, Values


class Lag(Step):
    STATE = ("since_ms", "times_ms", "past")

    def __init__(self, spec: "Spec") -> None:
        self.input = spec["input"]
        self.output = spec["output"]
        self.ms = spec["ms"]
        self.gap_ms = spec["gap_ms"]
        self.averages = {"average": True, "delay": False}[spec["kind"]]
        self.since_ms = 0
        self.times_ms: list[int] = []
        self.past: list[float] = []

    def run(self, values: "Values", time_ms: int) -> int:
        x = values[self.output] = values[self.input]
        if x != x:
            return GOOD
        times, past = self.times_ms, self.past
        if not times or not 0 <= time_ms - times[-1] <= self.gap_ms:
            self.since_ms, times[:], past[:] = time_ms, [time_ms], [x]
        elif self.averages:
            past[0] += (1 - exp((times[0] - time_ms) / self.ms)) * (x - past[0])
            times[0] = time_ms
        else:
            if time_ms > times[-1]:  # one value for each time, so a stopped clock fills nothing
                times.append(time_ms)
                past.append(x)
            while len(times) > 1 and times[1] <= time_ms - self.ms:
                del times[0], past[0]
        values[self.output] = past[0]
        return SUSPECT if time_ms - self.since_ms < self.ms else GOOD


STEP = Lag
