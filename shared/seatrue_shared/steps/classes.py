"""output = the level of the class that linear scores choose.

Every device must name the same class, even on a boundary, so the scores are integers. Input j is
held within its pair of `limits`, rounded to single precision, multiplied by `scales[j]` and
floored. The scales are powers of two, so all of that is exact in either precision. A score is one
row of `weights` times those integers, plus its entry in `offsets`. `rule` picks from `levels`:

- "edges": one score for each edge between classes. Each that is not negative is a class up.
- "largest": one score for each class. If `probabilities` names an output for each class, they
  get the softmax of the scores times `unit`.
- "votes": one score for each pair (0, 1), (0, 2), … (1, 2), … A positive score is a vote for the
  pair's upper class, any other for its lower.

Of equal scores or votes, the lowest class wins.
"""

from array import array
from math import exp, floor

from seatrue_shared.flags import GOOD
from seatrue_shared.numeric import NAN
from seatrue_shared.steps import Step

TYPE_CHECKING = False
if TYPE_CHECKING:
    from seatrue_shared.steps import Spec, Values


def pairs(count: int) -> "list[tuple[int, int]]":
    return [(low, high) for low in range(count) for high in range(low + 1, count)]


class Classes(Step):
    def __init__(self, spec: "Spec") -> None:
        self.inputs, self.limits, self.scales = spec["inputs"], spec["limits"], spec["scales"]
        self.weights, self.offsets = spec["weights"], spec["offsets"]
        self.output, self.levels = spec["output"], spec["levels"]
        self.probabilities, self.unit = spec.get("probabilities", []), spec.get("unit")
        self.rule = spec["rule"]
        if self.rule not in ("edges", "largest", "votes"):
            raise ValueError("unknown rule " + self.rule)
        self.pairs = pairs(len(self.levels)) if self.rule == "votes" else []
        self.single = array("f", [0.0])

    def run(self, values: "Values", time_ms: int) -> int:
        scores, width = list(self.offsets), len(self.inputs)
        for j, name in enumerate(self.inputs):
            x, low, high = values[name], self.limits[2 * j], self.limits[2 * j + 1]
            if x != x:
                for output in [self.output] + self.probabilities:
                    values[output] = NAN
                return GOOD
            self.single[0] = low if x < low else high if x > high else x
            count = floor(self.single[0] * self.scales[j])
            for i in range(len(scores)):
                scores[i] += self.weights[i * width + j] * count
        values[self.output] = self.levels[self._choose(scores)]
        if self.probabilities:
            top = max(scores)
            odds = [exp((score - top) * self.unit) for score in scores]
            total = sum(odds)
            for name, share in zip(self.probabilities, odds):
                values[name] = share / total
        return GOOD

    def _choose(self, scores: "list[int]") -> int:
        if self.rule == "edges":
            return sum(score >= 0 for score in scores)
        if self.rule == "votes":
            votes = [0] * len(self.levels)
            for score, (low, high) in zip(scores, self.pairs):
                votes[high if score > 0 else low] += 1
            scores = votes
        return scores.index(max(scores))


STEP = Classes
