"""The steps that a bundle is made of. A device knows steps and nothing of methods.

A step's `op` is the name of a module in this package, which binds its class to `STEP` and is
imported only when a bundle needs it. Steps read and write one dict of named values: floats (NaN
for missing) or sequences of floats. Names that start with a dot are scratch. A step is causal,
keeps NaN out of its state, and works in single precision, so times stay integers until they
have been subtracted.
"""

from seatrue_shared.errors import FormatError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from typing import Any

    Spec = dict[str, Any]
    Values = dict[str, Any]
    StepTypes = Mapping[str, Callable[[Spec], "Step"]]


class Step:
    STATE: "tuple[str, ...]" = ()  # attributes that carry over between samples, each fit for JSON

    def run(self, values: "Values", time_ms: int) -> int:
        """Add this step's results to `values`, and return a flag for the whole sample.

        To flag one output `x` alone, set `values["x_flag"]`.
        """
        raise NotImplementedError


def build(spec: "Spec", extra_steps: "StepTypes | None" = None) -> Step:
    op = spec["op"]
    if extra_steps and op in extra_steps:
        return extra_steps[op](spec)
    try:
        if not op.isalpha():
            raise ImportError
        module = __import__("seatrue_shared.steps." + op, None, None, ("STEP",))
    except ImportError:
        raise FormatError(
            f"This bundle needs the step {op!r}, which this device lacks. Upgrade seatrue here, "
            "or convert the model for this kind of device."
        )
    return module.STEP(spec)


def gather(values: "Values", names: "list[str]") -> "list[float]":
    """The named values as one vector, with sequences spread out."""
    vector: list[float] = []
    for name in names:
        x = values[name]
        if isinstance(x, (float, int)):
            vector.append(x)
        else:
            vector.extend(x)
    return vector
