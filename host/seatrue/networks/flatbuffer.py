"""Writes a graph as a `.tflite` file, with LiteRT's own schema classes."""

from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from seatrue.networks.graph import Operator, Tensor
from seatrue.networks.rounding import round_layer

# Each operator's options, and its version for float32, int8 and int16 tensors. A runtime trusts
# the version, and an old one that is told too low a number may answer wrongly in silence.
_OPERATORS: dict[str, tuple[Any, ...]] = {
    "ADD": ("AddOptions", 1, 2, 3),
    "CONCATENATION": ("ConcatenationOptions", 1, 2, 3),
    "FULLY_CONNECTED": ("FullyConnectedOptions", 1, 4, 7),
    "LOGISTIC": ("", 1, 2, 3),
    "MINIMUM": ("MaximumMinimumOptions", 1),
    "MAXIMUM": ("MaximumMinimumOptions", 1),
    "MUL": ("MulOptions", 1, 2, 4),
    "SPLIT": ("SplitOptions", 1, 2, 4),
    "TANH": ("", 1, 2, 3),
}
_VERSION_COLUMN = {"float32": 1, "int8": 2, "int16": 3}
_SCHEMA_VERSION = 3
_ALIGNMENT = 16  # the schema asks this of buffers, but the generated Python does not see to it
_LARGEST_BIAS = 2**29  # leaves most of the 32-bit accumulator for the products


class _AlignedBuffer(schema.BufferT):
    def Pack(self, builder: flatbuffers.Builder) -> int:
        builder.Prep(_ALIGNMENT, len(self.data))
        return super().Pack(builder)


class Writer:
    """`dtype` is that of the activations."""

    def __init__(self, dtype: np.dtype) -> None:
        self._dtype = dtype
        self._graph = schema.SubGraphT(name="main", tensors=[], operators=[])
        self._buffers = [schema.BufferT()]  # tensors without data point at this one
        self._kinds: list[str] = []
        self._indices: dict[Tensor, int] = {}

    def file(self, inputs: list[Tensor], operators: list[Operator], outputs: list[Tensor]) -> bytes:
        self._graph.inputs = [self._index(tensor) for tensor in inputs]
        for operator in operators:
            self._translate(operator)
        self._graph.outputs = [self._index(tensor) for tensor in outputs]
        model = schema.ModelT(
            version=_SCHEMA_VERSION,
            operatorCodes=[self._code(kind) for kind in self._kinds],
            subgraphs=[self._graph],
            description="seatrue",
            buffers=self._buffers,
        )
        builder = flatbuffers.Builder()
        builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())

    def _translate(self, operator: Operator) -> None:
        kind, options = operator.kind, dict[str, Any]()
        inputs = [self._index(tensor) for tensor in operator.inputs]
        outputs = [self._index(tensor) for tensor in operator.outputs]
        if kind == "FULLY_CONNECTED":
            inputs += self._layer(operator)
            if operator.relu:
                options = {"fusedActivationFunction": schema.ActivationFunctionType.RELU}
        elif kind == "CONCATENATION":
            options = {"axis": 1}
        elif kind == "SPLIT":
            inputs.insert(0, self._constant(np.array(1, np.int32)))  # the axis
            options = {"numSplits": len(outputs)}
        elif kind == "ADD":
            options = {"potScaleInt16": False}
            if self._dtype.kind == "f":  # integers saturate by themselves
                (total,) = operator.outputs
                for limiter, limit in zip(("MAXIMUM", "MINIMUM"), total.span, strict=True):
                    between = self._index(Tensor(total.values, total.span))
                    self._emit(kind, inputs, [between], options)
                    limits = np.full((1, total.values.shape[1]), limit, np.float32)
                    kind, inputs, options = limiter, [between, self._constant(limits)], {}
        self._emit(kind, inputs, outputs, options)

    def _emit(self, kind: str, inputs: list[int], outputs: list[int], options: Any) -> None:
        if kind not in self._kinds:
            self._kinds.append(kind)
        entry = schema.OperatorT(self._kinds.index(kind), inputs, outputs)
        if table := _OPERATORS[kind][0]:
            entry.builtinOptionsType = getattr(schema.BuiltinOptions, table)
            entry.builtinOptions = getattr(schema, f"{table}T")(**options)
        self._graph.operators.append(entry)

    def _code(self, kind: str) -> Any:
        number = getattr(schema.BuiltinOperator, kind)
        version = _OPERATORS[kind][_VERSION_COLUMN[self._dtype.name]]
        return schema.OperatorCodeT(number, version=version, builtinCode=number)

    def _layer(self, operator: Operator) -> list[int]:
        (x,), weights, bias = operator.inputs, operator.weights, operator.bias
        if self._dtype.kind == "f":
            return [self._constant(a.astype(np.float32)) for a in (weights.T, bias)]
        x_scale, _ = self._grid(x)
        least = (np.abs(bias) + 1e-3) / x_scale / _LARGEST_BIAS
        whole, scale, bias = round_layer(x.values, weights, bias, least)
        return [
            self._constant(whole.T.astype(np.int8), scale),
            self._constant(np.rint(bias / (scale * x_scale)).astype(np.int32), scale * x_scale),
        ]

    def _grid(self, tensor: Tensor) -> tuple[float, int]:
        """Scale and zero point. Spans of ±1 and 0 to 1 get those that TANH and LOGISTIC demand."""
        low, high = tensor.span
        if self._dtype == np.int16:
            return max(-low, high) / 32768, 0
        scale = (high - low) / 256
        return scale, min(round(-low / scale) - 128, 127)

    def _index(self, tensor: Tensor) -> int:
        if tensor not in self._indices:
            shape = (1, tensor.values.shape[1])
            entry = self._tensor(shape, self._dtype, tensor.name)
            if self._dtype.kind != "f":
                scale, zero = self._grid(tensor)
                entry.quantization = schema.QuantizationParametersT(scale=[scale], zeroPoint=[zero])
            self._indices[tensor] = len(self._graph.tensors) - 1
        return self._indices[tensor]

    def _constant(self, values: np.ndarray, scale: np.ndarray | None = None) -> int:
        entry = self._tensor(values.shape, values.dtype)
        entry.buffer = len(self._buffers)
        self._buffers.append(_AlignedBuffer(np.frombuffer(values.tobytes(), np.uint8)))
        if scale is not None:
            entry.quantization = schema.QuantizationParametersT(
                scale=scale.tolist(), zeroPoint=[0] * len(scale)
            )
        return len(self._graph.tensors) - 1

    def _tensor(self, shape: tuple[int, ...], dtype: np.dtype, name: str = "") -> Any:
        kind = getattr(schema.TensorType, dtype.name.upper())
        name = name or f"t{len(self._graph.tensors)}"
        self._graph.tensors.append(schema.TensorT(list(shape), kind, name=name))
        return self._graph.tensors[-1]
