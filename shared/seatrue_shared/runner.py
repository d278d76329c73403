"""Runs a bundle's steps on one sample at a time.

Invariants: a result depends only on this sample and earlier ones; a missing number is NaN among
the steps and None in a result; a value made from a bridged, bad, suspect or out-of-range input is
never flagged good. `seatrue.gate` applies the same input rules to whole arrays.

An `optional` input may be missing at no cost, and is withheld from the steps if it is bad. A
`watched` input is only compared with a result, so its state never lowers a flag. Steps find the
sample's flag so far in ".flag".
"""

from seatrue_shared.flags import BAD, GOOD, MISSING, SUSPECT
from seatrue_shared.numeric import INF, NAN
from seatrue_shared.steps import build

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from seatrue_shared.steps import Spec, StepTypes


def limits(spec: "Spec") -> "tuple[float, float, float, float]":
    """An input's trusted range, and the wider one past which a value counts as a spike."""
    if "range" not in spec:
        return -INF, INF, -INF, INF
    low, high = spec["range"]
    return low, high, low - (high - low), high + (high - low)


class Runner:
    """`columns` names what `run` returns: each output, its uncertainty and its flag."""

    def __init__(self, manifest: "dict[str, Any]", extra_steps: "StepTypes | None" = None) -> None:
        self._scalars = []
        self._arrays = []
        self._watched = []
        for spec in manifest["inputs"]:
            if spec.get("size"):
                self._arrays.append((spec["name"], spec["size"]))
            elif spec.get("watched"):
                self._watched.append(spec["name"])
            else:
                held = [0.0, None]  # the last usable value and its time
                absent = GOOD if spec.get("optional") else SUSPECT
                rules = (spec.get("hold_ms", 0), absent, held)
                self._scalars.append((spec["name"],) + limits(spec) + rules)
        self._steps = [build(spec, extra_steps) for spec in manifest["steps"]]
        self._outputs = []
        self.columns: list[str] = []
        for spec in manifest["outputs"]:
            name, spread = spec["name"], spec.get("uncertainty")
            spread_name = None if spread is None else name + "_uncertainty"
            flag_name = name + "_flag" if spec.get("flagged", True) else None
            self._outputs.append((name, spread, spread_name, flag_name))
            self.columns += [column for column in (name, spread_name, flag_name) if column]

    def run(
        self, time_ms: int, sample: "dict[str, Any]", flags: "dict[str, int] | None" = None
    ) -> "dict[str, Any]":
        """Take numbers (or sequences of them) by input name, with their quality flags if any."""
        values: dict[str, Any] = {}
        worst = GOOD
        for name, low, high, far_low, far_high, hold_ms, absent, held in self._scalars:
            x = sample.get(name)
            if x is None:
                x = NAN
            flag = flags.get(name, GOOD) if flags else GOOD
            if far_low < x < far_high and flag < BAD:
                held[0], held[1] = x, time_ms
                flag = GOOD if low <= x <= high and flag < SUSPECT else SUSPECT
            elif hold_ms and held[1] is not None and 0 <= time_ms - held[1] <= hold_ms:
                x, flag = held[0], SUSPECT
            elif x - x or flag == MISSING:  # x - x is zero for finite numbers alone
                x, flag = NAN, absent
            elif flag == BAD and absent == GOOD:
                x, flag = NAN, SUSPECT
            elif flag < SUSPECT:
                flag = SUSPECT
            values[name] = x
            if flag > worst:
                worst = flag
        for name, size in self._arrays:
            x = sample.get(name)
            values[name] = x if x is not None and len(x) == size else [NAN] * size
            flag = flags.get(name, GOOD) if flags else GOOD
            if flag >= SUSPECT:
                worst = max(worst, min(flag, BAD))
        for name in self._watched:
            x = sample.get(name)
            values[name] = NAN if x is None or x - x else x

        values[".flag"] = worst
        for step in self._steps:
            flag = step.run(values, time_ms)
            if flag > worst:
                worst = values[".flag"] = flag

        result: dict[str, Any] = {}
        for name, spread, spread_name, flag_name in self._outputs:
            x = values[name]
            present = not x - x
            result[name] = x if present else None
            if spread_name:
                width = values[spread] if isinstance(spread, str) else spread
                result[spread_name] = width if present and not width - width else None
            if flag_name:
                flag = values.get(flag_name, GOOD) if present else MISSING
                result[flag_name] = flag if flag > worst else worst
        return result

    def snapshot(self) -> "list[Any]":
        """All that `run` remembers, fit for JSON, so that a node can sleep and go on."""
        steps = [[getattr(step, name) for name in step.STATE] for step in self._steps]
        return [[rules[-1] for rules in self._scalars], steps]

    def restore(self, snapshot: "list[Any]") -> None:
        for rules, held in zip(self._scalars, snapshot[0]):
            rules[-1][:] = held
        for step, state in zip(self._steps, snapshot[1]):
            for name, value in zip(step.STATE, state):
                setattr(step, name, value)
