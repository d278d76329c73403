"""Opens a `.tflite` file with whichever runtime this machine has."""

from typing import Any

from seatrue_shared.errors import FormatError, SeatrueError

try:
    import numpy as np

    try:
        from ai_edge_litert.interpreter import Interpreter, OpResolverType
    except ImportError:
        from tflite_runtime.interpreter import Interpreter, OpResolverType
except ImportError as error:
    raise SeatrueError(
        "This model needs a TFLite runtime, and none can be imported here. Install "
        "ai-edge-litert or, on a 32-bit Pi with Python 3.11, tflite-runtime and numpy<2. "
        "Where neither has a wheel, use a model that is no network, such as the GAM."
    ) from error

__all__ = ["Interpreter", "Tensor", "open_model"]
_CODES = {"float32": "f", "int8": "b", "uint8": "B", "int16": "h", "int32": "i"}


class Tensor:
    """An input or output of a model. A number n in it stands for (n − zero) · scale."""

    def __init__(self, details: dict[str, Any]) -> None:
        self.name: str = details["name"]
        self.index = int(details["index"])
        self.shape = tuple(details["shape"].tolist())
        self.size = int(details["shape"].prod())
        self.dtype = np.dtype(details["dtype"])
        if self.dtype.name not in _CODES:
            raise FormatError(
                f"The TFLite tensor {self.name!r} holds {self.dtype.name}. Export the model with "
                f"inputs and outputs of {', '.join(_CODES)}."
            )
        self.code = _CODES[self.dtype.name]
        self.whole = self.dtype.kind != "f"
        scale, self.zero = details["quantization"]
        self.scale: float = scale or 1.0
        extent: Any = np.iinfo(self.dtype) if self.whole else np.finfo(self.dtype)
        self.least, self.greatest = float(extent.min), float(extent.max)

    def over(self, buffer: bytes | bytearray, start: int = 0) -> np.ndarray:
        return np.frombuffer(buffer, self.dtype, self.size, start).reshape(self.shape)

    def zeros(self) -> np.ndarray:
        return np.full(self.shape, self.zero, self.dtype)


def open_model(data: bytes) -> tuple[Interpreter, list[Tensor], list[Tensor]]:
    """An interpreter that is ready to run, its inputs and its outputs."""
    if data[4:8] != b"TFL3":
        raise FormatError("This is not a TFLite model. Export the network as a .tflite file.")
    try:
        # The XNNPACK delegate gains nothing on small networks, and rounds in ways of its own.
        interpreter = Interpreter(
            model_content=data,
            experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
        )
        interpreter.allocate_tensors()
        inputs, outputs = interpreter.get_input_details(), interpreter.get_output_details()
    except (RuntimeError, ValueError) as error:
        raise FormatError(
            "The TFLite model is damaged or cut short, or needs an operator that this runtime "
            "lacks. Copy it again, or export it with builtin operators only. The runtime says: "
            + " ".join(str(error).split())
        ) from error
    return interpreter, [Tensor(d) for d in inputs], [Tensor(d) for d in outputs]
