"""The step that calls a TFLite model, once a sample.

    model      the bytes of a `.tflite` file
    inputs     values that fill the model's input tensors in order, as (x − center) / scale
    clip       optional: scaled inputs are held within ±clip
    outputs    names for the numbers of its output tensors in order, as offset + gain · y
    state      optional pairs of an input and an output tensor, by position. They take no part in
               the above: the output is fed back to the input, which starts at zero
    window     optional: the input tensor holds this many samples, oldest first
    reset_ms   optional: after a longer gap, or a step back in time, all memory is cleared
    warm_up    optional: so many samples are suspect, from the start and from each reset
    pace_ms    optional: the usual, least and greatest mean time between samples. Memory counts
               samples, not seconds, so at another pace they are suspect

A sample is also suspect if an input was held, by `clip` or by the tensor's integer range. One with
a missing input gives missing outputs and leaves the state as it was.
"""

import struct
from math import isfinite
from typing import TYPE_CHECKING, Any

from seatrue_shared.errors import FormatError
from seatrue_shared.flags import GOOD, SUSPECT
from seatrue_shared.numeric import INF, NAN
from seatrue_shared.steps import Step

if TYPE_CHECKING:
    from seatrue_edge.litert import Tensor

Spec = dict[str, Any]

PACE_WEIGHT = 1 / 16  # of the newest interval, in the running mean


class TfliteStep(Step):
    STATE = ("last_ms", "age", "pace_ms", "memory")

    def __init__(self, spec: Spec) -> None:
        from seatrue_edge.litert import open_model

        interpreter, inputs, outputs = open_model(spec["model"])
        self._interpreter = interpreter
        self._loops = [(inputs[i], outputs[o]) for i, o in spec.get("state", ())]
        self._feeds = [t for t in inputs if all(t is not loop[0] for loop in self._loops)]
        self._results = [t for t in outputs if all(t is not loop[1] for loop in self._loops)]
        self._window = spec.get("window", 1)
        self._reset_ms = spec.get("reset_ms", INF)
        self._warm_up = spec.get("warm_up", 0)
        self.pace_ms, self._fastest, self._slowest = spec.get("pace_ms", (0, 0, INF))
        self._inputs = _input_rules(spec, self._feeds)
        self._outputs = _output_rules(spec, self._results)
        # One buffer lies under all the arrays that are fed, so one call packs a sample.
        layout = struct.Struct(
            "=" + "".join(f"{t.size // self._window}{t.code}" for t in self._feeds)
        )
        self._pack, self._sample_bytes = layout.pack, layout.size
        self._buffer = bytearray(layout.size * self._window)
        self._arrays, start = [], 0
        for tensor in self._feeds:
            self._arrays.append((tensor.index, tensor.over(self._buffer, start)))
            start += self._arrays[-1][1].nbytes
        self.last_ms = 0
        self._state: list[Any]
        self._reset()

    def run(self, values: dict[str, Any], time_ms: int) -> int:
        flag, numbers = GOOD, []
        for name, center, gain, zero, low, high, top, whole in self._inputs:
            x = (values[name] - center) * gain + zero
            if not low <= x <= top:
                if x != x:
                    values.update((rule[0], NAN) for rule in self._outputs)
                    return GOOD
                if not low <= x <= high:
                    flag = SUSPECT
                x = low if x < low else top
            numbers.append(round(x) if whole else x)
        gap_ms = time_ms - self.last_ms
        if self.age and 0 <= gap_ms <= self._reset_ms:
            self.pace_ms += PACE_WEIGHT * (gap_ms - self.pace_ms)
        elif self._reset_ms < INF:
            self._reset()
        if not self._fastest <= self.pace_ms <= self._slowest:
            flag = SUSPECT
        interpreter, sample = self._interpreter, self._pack(*numbers)
        if self._window == 1:
            self._buffer[:] = sample
        else:
            older = self._buffer[self._sample_bytes :] if self.age else sample * (self._window - 1)
            self._buffer[:] = older + sample
            interpreter.reset_all_variables()  # a fused LSTM would go on from the last window
        for index, array in self._arrays:
            interpreter.set_tensor(index, array)
        for (tensor, _), array in zip(self._loops, self._state, strict=True):
            interpreter.set_tensor(tensor.index, array)
        try:
            interpreter.invoke()
        except RuntimeError as error:
            raise FormatError(f"The TFLite model failed: {error}") from error
        get = interpreter.get_tensor
        self._state = [get(tensor.index) for _, tensor in self._loops]
        results = []
        for tensor in self._results:
            results += get(tensor.index).ravel().tolist()
        for (name, gain, offset), y in zip(self._outputs, results, strict=True):
            values[name] = offset + gain * y
        if not isfinite(sum(results)):  # its state may be as bad, and would stay so
            self._reset()
            return SUSPECT
        self.last_ms = time_ms
        self.age += 1
        return SUSPECT if self.age <= self._warm_up else flag

    @property
    def memory(self) -> list[str]:
        return [self._buffer.hex(), *(array.tobytes().hex() for array in self._state)]

    @memory.setter
    def memory(self, texts: list[str]) -> None:
        self._buffer[:], *state = map(bytes.fromhex, texts)
        self._state = [t.over(data) for (t, _), data in zip(self._loops, state, strict=True)]

    def _reset(self) -> None:
        self.age = 0
        self._state = [tensor.zeros() for tensor, _ in self._loops]
        self._interpreter.reset_all_variables()


def _input_rules(spec: Spec, tensors: "list[Tensor]") -> list[tuple[Any, ...]]:
    """For each input, the map to its tensor's numbers and the limits there."""
    places = [t for t in tensors for _ in range(t.size // spec.get("window", 1))]
    clip, rules = spec.get("clip", INF), []
    for name, center, scale, t in zip(
        spec["inputs"], spec["center"], spec["scale"], places, strict=True
    ):
        low = max(t.zero - clip / t.scale, t.least)
        high = min(t.zero + clip / t.scale, t.greatest + 1)
        top = min(high, t.greatest)  # integers stop one step short of a symmetric range
        rules.append((name, center, 1 / (scale * t.scale), t.zero, low, high, top, t.whole))
    return rules


def _output_rules(spec: Spec, tensors: "list[Tensor]") -> list[tuple[str, float, float]]:
    places = [t for t in tensors for _ in range(t.size)]
    return [
        (name, gain * t.scale, offset - gain * t.scale * t.zero)
        for name, gain, offset, t in zip(
            spec["outputs"], spec["gain"], spec["offset"], places, strict=True
        )
    ]
