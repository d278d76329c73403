"""output = the sequence `input`, after the preprocessing that cannot fold into weights.

In this order, and each only if given: `channels` picks entries by position, `absorbance` takes
log10(1 / reflectance), and `snv` subtracts the spectrum's mean and divides by its deviation.
"""

from math import log, sqrt

from seatrue_shared.flags import GOOD
from seatrue_shared.numeric import NAN, dot
from seatrue_shared.steps import Step

TYPE_CHECKING = False
if TYPE_CHECKING:
    from seatrue_shared.steps import Spec, Values

FLAT = 1e-5  # a deviation below this share of the mean is rounding, and has no shape to scale up


class Spectrum(Step):
    def __init__(self, spec: "Spec") -> None:
        self.input = spec["input"]
        self.output = spec["output"]
        self.channels = spec.get("channels")
        self.absorbance = spec.get("absorbance")
        self.snv = spec.get("snv")

    def run(self, values: "Values", time_ms: int) -> int:
        x = values[self.input]
        if self.channels:
            x = [x[i] for i in self.channels]
        if self.absorbance:
            scale = -1 / log(10)
            x = [scale * log(a) if a > 0 else NAN for a in x]
        if self.snv:
            mean = sum(x) / len(x)
            x = [a - mean for a in x]
            deviation = sqrt(dot(x, x) / len(x))
            scale = 1 / deviation if deviation > FLAT * abs(mean) else 0.0
            x = [a * scale for a in x]
        values[self.output] = x
        return GOOD


STEP = Spectrum
