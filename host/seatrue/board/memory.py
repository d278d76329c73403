"""Whether a board can run a bundle, and how much of its heap that takes.

MicroPython gives out its heap in blocks of four words, so the bundle's objects can be counted.
"""

from array import array
from math import ceil
from typing import Any

from seatrue_shared.bundle import Bundle
from seatrue_shared.errors import SeatrueError

SMALL_BOARD_BYTES = 40_000  # what the firmware leaves a model on a Pico W
MOST_BYTES = 250_000  # and on a Pico 2 W
_CAN_RUN = (
    "A board runs a GAM (`fit bias --method gam`), linear spectral models (`fit spectral --method "
    "auto-linear`), the pH models, `flux --save` and a small `fit tracks`. For the rest, use a Pi."
)
LACKING_STEPS = {"tflite": "has no TFLite runtime", "kernel": "lacks double precision"}
_STEP_BLOCKS = 55  # a step's object and its share of code
_OUTPUT_BLOCKS = 10
_LARGE_STEP_BLOCKS = {"flux": 250, "kalman": 350}
_CHANNEL_BYTES = 250  # a spectrum's texts and numbers, the steps' copies and the gaps among them
_DELAY_SAMPLES_PER_MS = 1 / 1000


def memory_note(bundle: Bundle, size_bytes: int) -> str:
    """A line on the memory that the bundle needs. Raises SeatrueError if no board can run it."""
    for step in bundle.manifest["steps"]:
        if step["op"] in LACKING_STEPS:
            raise SeatrueError(
                f"A MicroPython board {LACKING_STEPS[step['op']]}, so it cannot run this model's "
                f"{step['op']} step. {_CAN_RUN}"
            )
    running = heap_bytes(bundle)
    # The file stays in memory while it is opened, with a copy of its text and of each array.
    channels = sum(spec.get("size", 0) for spec in bundle.inputs)
    peak = running + max(2 * size_bytes, _CHANNEL_BYTES * channels)
    if peak > MOST_BYTES:
        raise SeatrueError(
            f"This bundle would need about {peak / 1000:,.0f} kB of a board's memory, and a board "
            f"has at most {MOST_BYTES // 1000} kB for it. Fit with fewer inputs, channels or "
            f"latents. {_CAN_RUN}"
        )
    boards = (
        "a Pico W or larger" if peak <= SMALL_BOARD_BYTES else "a Pico 2 W or an ESP32 with PSRAM"
    )
    return (
        f"Memory on a board: about {running / 1000:.0f} kB, and {peak / 1000:.0f} kB at its "
        f"peak, beside the firmware. That calls for {boards}."
    )


def heap_bytes(bundle: Bundle, word_bytes: int = 4) -> int:
    """What the bundle holds while it runs. Words have 4 bytes on a board, and 8 on a laptop."""
    manifest = bundle.manifest
    blocks: float = _blocks(manifest, word_bytes) + _OUTPUT_BLOCKS * len(bundle.outputs)
    for step in manifest["steps"]:
        blocks += _STEP_BLOCKS + 1.25 * _floats_kept(step)
        blocks += _LARGE_STEP_BLOCKS.get(step["op"], 0)
    return round(blocks * 4 * word_bytes)


def _floats_kept(step: dict[str, Any]) -> float:
    """Each float outside an array takes a block, and a word of the list that holds it."""
    if step["op"] == "kalman":
        latents, variables = len(step["m0"]), len(step["variables"])
        rows = len(step["loadings"]) // latents
        return latents**2 + (rows + variables) * (latents + rows)
    if step["op"] == "lag" and step["kind"] == "delay":
        return 3 * step["ms"] * _DELAY_SAMPLES_PER_MS  # a value, and a time that is a long integer
    return 0


def _blocks(item: Any, word_bytes: int) -> int:
    def holding(size_bytes: float) -> int:
        return 1 + ceil(size_bytes / (4 * word_bytes))

    if isinstance(item, dict):
        # Keys that the code also spells cost nothing. A table has spare slots of two words.
        slots = 2.3 * word_bytes * len(item)
        return holding(slots) + sum(_blocks(value, word_bytes) for value in item.values())
    if isinstance(item, list):
        slots = word_bytes * max(4, 1.4 * len(item))
        return holding(slots) + sum(_blocks(value, word_bytes) for value in item)
    if isinstance(item, array | bytes | str):
        return holding(len(item) * getattr(item, "itemsize", 1))
    if isinstance(item, int):
        return 0 if abs(item) < 2 ** (8 * word_bytes - 2) else 2
    return int(isinstance(item, float))
