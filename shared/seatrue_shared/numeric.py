"""Arithmetic that steps share, with stand-ins for what MicroPython's library lacks."""

import math

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence

__all__ = ["INF", "NAN", "bisect_right", "dot"]

NAN = float("nan")
INF = float("inf")

try:
    from bisect import bisect_right
    from operator import mul
except ImportError:

    def mul(a: float, b: float) -> float:  # type: ignore[misc]
        return a * b

    def bisect_right(ordered: "Sequence[float]", x: float) -> int:  # type: ignore[no-redef]
        low, high = 0, len(ordered)
        while low < high:
            middle = (low + high) // 2
            if x < ordered[middle]:
                high = middle
            else:
                low = middle + 1
        return low


def _dot(a: "Iterable[float]", b: "Iterable[float]") -> float:
    return sum(map(mul, a, b))


dot = getattr(math, "sumprod", _dot)  # from Python 3.12; both vectors must be equally long
