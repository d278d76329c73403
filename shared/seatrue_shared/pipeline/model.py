"""A bundle as a stage of an instrument's samples."""

from seatrue_shared.flags import GOOD, MISSING
from seatrue_shared.numeric import NAN

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from seatrue_shared.bundle import Bundle
    from seatrue_shared.formats.fields import Sample
    from seatrue_shared.runner import Runner


class ModelStage:
    """`sources` gives each input its column and, for a spectrum, the channels to pick from it.

    With no column, the channels are fields of their own.
    """

    def __init__(
        self,
        bundle: "Bundle",
        runner: "Runner",
        sources: "dict[str, tuple[str, Any]]",
        alarm: "Callable[[str, str], None]",
    ) -> None:
        self._id, self._runner, self._alarm = bundle.id, runner, alarm
        self._sources = sources
        self._direct = all(source == (name, None) for name, source in sources.items())
        self._outputs = [(spec["name"], spec["name"] + "_flag") for spec in bundle.outputs]
        flags = [flag for _, flag in self._outputs]
        self.blank = {column: MISSING if column in flags else None for column in runner.columns}
        self._failed = False
        self._departed = {name: False for name, _ in self._outputs if name.endswith("_departed")}

    def run(self, sample: "Sample", time_ms: int) -> None:
        numbers, flags = sample.numbers, sample.flags
        if not self._direct:
            numbers, flags = self._renamed(sample)
        try:
            result = self._runner.run(time_ms, numbers, flags)
        except Exception as error:  # whatever a model does, the raw values must be stored
            result = self.blank
            if not self._failed:
                self._alarm("model", f"Bundle {self._id} failed on a sample ({error!r}).")
            self._failed = True
        sample.values.update(result)
        sample.numbers.update(result)
        worst = max([result.get(flag, 0) for _, flag in self._outputs])
        for name, flag in self._outputs:
            sample.flags[name] = result.get(
                flag, worst
            )  # an output with no flag shares the others'

        for name, before in self._departed.items():
            if result[name] is not None and not sample.valve:
                self._departed[name] = bool(result[name])
                if result[name] and not before:
                    text = f"{name} is 1: the sensor has left the estimate. Check it for fouling."
                    self._alarm("departure", text)

    def _renamed(self, sample: "Sample") -> "tuple[dict[str, Any], dict[str, int]]":
        numbers, flags = {}, {}
        for name, (column, channels) in self._sources.items():
            x = sample.numbers.get(column)
            if not column:
                x = [sample.numbers.get(field, NAN) for field in channels]
                given = [sample.flags.get(field, GOOD) for field in channels]
                flags[name] = max(flag if flag != MISSING else GOOD for flag in given)
            elif x and channels:
                x = [NAN if i is None else x[i] for i in channels]
            numbers[name] = x
            if column in sample.flags:
                flags[name] = sample.flags[column]
        return numbers, flags
