"""Each of `terms` adds numbers made from its `input`, and `outputs` names them all in order.

A term with a `period` is an angle: it adds the sine and cosine of each of its `harmonics`, and is
suspect outside `arc`, [start, length] in turns, if it has one. With no input, its angle is the
sample's time in ms.

Any other term adds its input, or with a `floor` the logarithm of the input held above that. It is
suspect outside `range`. A missing input gives `fill`, if there is one, which is a number or the
name of a value. With `fill_while`, [name, low, high], that is suspect unless the named value lies
in this range. With `marked`, a second number follows: 1 if the input was missing, else 0.
"""

from math import cos, log, pi, sin

from seatrue_shared.flags import GOOD, SUSPECT
from seatrue_shared.numeric import INF, NAN
from seatrue_shared.steps import Step

TYPE_CHECKING = False
if TYPE_CHECKING:
    from seatrue_shared.steps import Spec, Values


class Transform(Step):
    def __init__(self, spec: "Spec") -> None:
        self.outputs = spec["outputs"]
        self.terms = spec["terms"]

    def run(self, values: "Values", time_ms: int) -> int:
        result: list[float] = []
        flag = GOOD
        for term in self.terms:
            x = values[term["input"]] if "input" in term else time_ms
            if "period" in term:
                turns = x % term["period"] / term["period"]
                start, length = term.get("arc", (0, 1))
                if (turns - start) % 1 > length:
                    flag = SUSPECT
                for harmonic in term["harmonics"]:
                    angle = 2 * pi * harmonic * turns
                    result += (sin(angle), cos(angle))
                continue
            missing = x != x
            if missing:
                x = term.get("fill", NAN)
                x = values[x] if isinstance(x, str) else x
                if "fill_while" in term:
                    name, low, high = term["fill_while"]
                    flag = flag if low <= values[name] <= high else SUSPECT
            elif "floor" in term:
                x = log(max(x, term["floor"]))
            low, high = term.get("range", (-INF, INF))
            if x < low or x > high:
                flag = SUSPECT
            result.append(x)
            if term.get("marked"):
                result.append(float(missing))
        values.update(zip(self.outputs, result))
        return flag


STEP = Transform
