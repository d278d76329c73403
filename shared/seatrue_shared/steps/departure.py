"""Notices when the value `measured` keeps away from the value `estimate`.

`difference` names the output measured − estimate. Differences are held within twice `limit` and
averaged with the time constant `window_ms`, starting from zero. The output `departed` turns 1
when that mean passes `limit`, and 0 again when it is back within three quarters of it. Meanwhile
the difference is flagged suspect.

No one sample counts for more than an eighth of the window, so neither a spike nor the first
sample after a gap can raise the alarm: the largest fault takes 0.7 windows. Samples whose other
inputs are not good prove nothing, and leave the mean as it is.
"""

from math import exp

from seatrue_shared.flags import GOOD, SUSPECT
from seatrue_shared.numeric import NAN
from seatrue_shared.steps import Step

TYPE_CHECKING = False
if TYPE_CHECKING:
    from seatrue_shared.steps import Spec, Values

SAMPLES_IN_WINDOW = 8
HELD_WITHIN = 2
CLEARED_WITHIN = 0.75


class Departure(Step):
    STATE = ("mean", "last_ms", "alarm")

    def __init__(self, spec: "Spec") -> None:
        self.measured, self.estimate = spec["measured"], spec["estimate"]
        self.difference, self.departed = spec["difference"], spec["departed"]
        self.flag = self.difference + "_flag"
        self.limit, self.window_ms = spec["limit"], spec["window_ms"]
        self.mean = 0.0
        self.last_ms: int | None = None
        self.alarm = False

    def _add(self, time_ms: int, difference: float) -> None:
        if self.last_ms is not None and time_ms > self.last_ms:
            windows = min((time_ms - self.last_ms) / self.window_ms, 1 / SAMPLES_IN_WINDOW)
            most = HELD_WITHIN * self.limit
            held = -most if difference < -most else most if difference > most else difference
            self.mean += (held - self.mean) * (1 - exp(-windows))
            self.alarm = abs(self.mean) > self.limit * (CLEARED_WITHIN if self.alarm else 1)
        self.last_ms = time_ms

    def run(self, values: "Values", time_ms: int) -> int:
        difference = values[self.measured] - values[self.estimate]
        present = not difference - difference
        if present and values[".flag"] == GOOD:
            self._add(time_ms, difference)
        values[self.difference] = difference
        values[self.departed] = float(self.alarm) if present else NAN
        values[self.flag] = SUSPECT if self.alarm else GOOD
        return GOOD


STEP = Departure
