"""Watches a deployed model at work, so that a node can go back to the one before."""

from seatrue_shared.flags import BAD, MISSING
from seatrue_shared.runner import Runner

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from seatrue_shared.bundle import Bundle

PASS_SAMPLES = 100
# Test vectors prove that a bundle gives a value within 16 samples, so this is no warming up.
FAIL_SAMPLES = 30


class Trial(Runner):
    """Stands in for a runner, and never raises. `failure` says why the model should go.

    A model fails if it raises at any time, or if it gives no usable value from sound inputs
    FAIL_SAMPLES times running before it has given PASS_SAMPLES values. A fault of an instrument
    is no fault of the model.
    """

    def __init__(self, bundle: "Bundle", runner: Runner, passed: bool = False) -> None:
        self.columns = runner.columns
        self.passed = passed
        self.failure = ""
        self._runner = runner
        self._needs = [spec["name"] for spec in bundle.inputs if not spec.get("optional")]
        self._gives = [spec["name"] for spec in bundle.outputs]
        self._values = self._blanks = 0

    def run(
        self, time_ms: int, sample: "dict[str, Any]", flags: "dict[str, int] | None" = None
    ) -> "dict[str, Any]":
        try:
            result = self._runner.run(time_ms, sample, flags)
        except Exception as error:
            self.failure = "it raised " + repr(error)
            return {name: MISSING if name.endswith("_flag") else None for name in self.columns}
        if self.passed:
            return result
        if any(result[x] is not None and result.get(x + "_flag", 0) < BAD for x in self._gives):
            self._values, self._blanks = self._values + 1, 0
            self.passed = self._values >= PASS_SAMPLES
        elif all(_sound(sample.get(x), flags.get(x, 0) if flags else 0) for x in self._needs):
            self._blanks += 1
            if self._blanks >= FAIL_SAMPLES:
                self.failure = f"it gave no usable value for {FAIL_SAMPLES} sound samples"
        return result

    def snapshot(self) -> "list[Any]":
        return self._runner.snapshot()

    def restore(self, snapshot: "list[Any]") -> None:
        self._runner.restore(snapshot)


def _sound(value: "Any", flag: int) -> bool:
    if value is None or flag >= BAD:
        return False
    return all(x == x for x in ([value] if isinstance(value, (int, float)) else value))
