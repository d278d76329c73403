"""`output` = `input` + the mean of (`reference` − `input`) over the last finished UTC day that had
at least `fewest` such pairs. `renewed` is set to the end of that day, or None before the first.
A pair does not count if its sample is bad, or if it differs by more than `limit`.

A day's baseline never comes from its own rows, so the reference stays an honest check.
"""

from seatrue_shared.flags import BAD, GOOD
from seatrue_shared.steps import Step

TYPE_CHECKING = False
if TYPE_CHECKING:
    from seatrue_shared.steps import Spec, Values

DAY_MS = 86_400_000


class Baseline(Step):
    STATE = ("day", "count", "mean", "offset", "renewed_ms")

    def __init__(self, spec: "Spec") -> None:
        self.spec = spec
        self.day = self.count = 0
        self.mean = self.offset = 0.0
        self.renewed_ms: int | None = None

    def run(self, values: "Values", time_ms: int) -> int:
        spec, day = self.spec, time_ms // DAY_MS
        if day != self.day:
            if self.count >= spec["fewest"]:
                self.offset, self.renewed_ms = self.mean, (self.day + 1) * DAY_MS
            self.day, self.count, self.mean = day, 0, 0.0
        x = values[spec["input"]]
        difference = values[spec["reference"]] - x
        if abs(difference) <= spec["limit"] and values[".flag"] < BAD:
            self.count += 1
            self.mean += (difference - self.mean) / self.count
        values[spec["output"]] = x + self.offset
        values[spec["renewed"]] = self.renewed_ms
        return GOOD


STEP = Baseline
