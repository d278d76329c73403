"""Opens bundle files, with the steps that only a full computer can run."""

from pathlib import Path
from typing import Any

from seatrue_shared.bundle import MAX_BYTES, Bundle
from seatrue_shared.errors import FormatError, SeatrueError
from seatrue_shared.runner import Runner
from seatrue_shared.steps import Step


def _tflite(spec: dict[str, Any]) -> Step:
    from seatrue_edge.tflite import TfliteStep  # numpy and the runtime cost 25 MB

    return TfliteStep(spec)


EXTRA_STEPS = {"tflite": _tflite}


def open_bundle(path: Path) -> tuple[Bundle, Runner]:
    """Read a bundle and pass its test vectors, or raise SeatrueError with the path."""
    try:
        with path.open("rb") as file:
            bundle = Bundle(file.read(min(path.stat().st_size, MAX_BYTES) + 1))
        return bundle, bundle.start(EXTRA_STEPS)
    except OSError as error:
        raise SeatrueError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except SeatrueError as error:
        raise FormatError(f"{path}: {error}") from error
