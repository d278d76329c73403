"""Builds a network from TFLite's builtin operators, running it on calibration rows as it goes.

    float32   no quantization
    int16x8   16-bit activations, 8-bit weights and 32-bit biases
    int8      8-bit activations too

These three give the same answers on LiteRT and on tflite-runtime 2.14. Schemes that mix float
activations with integer weights do not, and are not offered.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from seatrue_shared.errors import SeatrueError
from seatrue_shared.names import unknown

QUANTIZATIONS = {"int16x8": np.int16, "int8": np.int8, "float32": np.float32}
# How far past its calibrated extremes a tensor may go. Sixteen bits have range to spare.
_HEADROOM = {"int16x8": 4.0, "int8": 1.2, "float32": 1.0}
_SATURATED = {"tanh": 5.5, "sigmoid": 10.5}  # past these, the function is flat to 15 bits


def sigmoid(x: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(0.5 * x)


@dataclass(eq=False)
class Tensor:
    """`values` are the float network's on the calibration rows, and `span` is what must fit."""

    values: np.ndarray
    span: tuple[float, float]
    name: str = ""


@dataclass
class Operator:
    """`kind` is TFLite's name. A fully connected layer has `weights` (inputs, units) and `bias`."""

    kind: str
    inputs: list[Tensor]
    outputs: list[Tensor]
    weights: np.ndarray = field(default_factory=lambda: np.empty(0))
    bias: np.ndarray = field(default_factory=lambda: np.empty(0))
    relu: bool = False


class Graph:
    def __init__(self, quantize: str) -> None:
        if quantize not in QUANTIZATIONS:
            raise SeatrueError(unknown("quantization", quantize, QUANTIZATIONS))
        self._quantize = quantize
        self._inputs: list[Tensor] = []
        self._operators: list[Operator] = []

    def input(self, name: str, values: np.ndarray, bound: float = 1.0) -> Tensor:
        self._inputs.append(Tensor(np.asarray(values, dtype=float), (-bound, bound), name))
        return self._inputs[-1]

    def dense(
        self, x: Tensor, weights: np.ndarray, bias: np.ndarray, activation: str = ""
    ) -> Tensor:
        relu, values = activation == "relu", x.values @ weights + bias
        if relu:
            values = np.maximum(values, 0)
        y = self._tensor(values, _SATURATED.get(activation, np.inf))
        self._operators.append(Operator("FULLY_CONNECTED", [x], [y], weights, bias, relu))
        return getattr(self, activation)(y) if activation in _SATURATED else y

    def tanh(self, x: Tensor) -> Tensor:
        return self._add("TANH", [x], Tensor(np.tanh(x.values), (-1, 1)))

    def sigmoid(self, x: Tensor) -> Tensor:
        return self._add("LOGISTIC", [x], Tensor(sigmoid(x.values), (0, 1)))

    def multiply(self, a: Tensor, b: Tensor, bound: float) -> Tensor:
        return self._add("MUL", [a, b], Tensor(a.values * b.values, (-bound, bound)))

    def add(self, a: Tensor, b: Tensor, bound: float) -> Tensor:
        """The sum, held within ±bound."""
        values = np.clip(a.values + b.values, -bound, bound)
        return self._add("ADD", [a, b], Tensor(values, (-bound, bound)))

    def join(self, parts: Sequence[Tensor]) -> Tensor:
        """Side by side. The operator only copies integers, so the parts get one span."""
        if len(parts) == 1:
            return parts[0]
        span = (min(part.span[0] for part in parts), max(part.span[1] for part in parts))
        for part in parts:
            part.span = span
        joined = Tensor(np.hstack([part.values for part in parts]), span)
        return self._add("CONCATENATION", list(parts), joined)

    def split(self, x: Tensor, count: int) -> list[Tensor]:
        parts = [Tensor(values, x.span) for values in np.split(x.values, count, axis=1)]
        self._operators.append(Operator("SPLIT", [x], parts))
        return parts

    def write(self, outputs: dict[str, Tensor]) -> bytes:
        """The `.tflite` file."""
        from seatrue.networks.flatbuffer import Writer

        for name, tensor in outputs.items():
            tensor.name = name
        writer = Writer(np.dtype(QUANTIZATIONS[self._quantize]))
        return writer.file(self._inputs, self._operators, list(outputs.values()))

    def _tensor(self, values: np.ndarray, bound: float) -> Tensor:
        extremes = np.array([min(values.min(), 0), max(values.max(), 1e-3)])
        low, high = np.clip(_HEADROOM[self._quantize] * extremes, -bound, bound)
        return Tensor(values, (low, high))

    def _add(self, kind: str, inputs: list[Tensor], output: Tensor) -> Tensor:
        self._operators.append(Operator(kind, inputs, [output]))
        return output
