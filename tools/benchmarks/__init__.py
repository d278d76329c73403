"""One module an area. Each has `run()`, which yields rows, and times its peer in the same run."""

import time
from typing import NamedTuple


class Row(NamedTuple):
    """`ratio` is the peer's cost over ours, or a limit over what was measured: higher is better."""

    name: str
    ratio: float
    target: float
    detail: str


def seconds(work, repeats=3):
    """The best wall time of several calls."""
    laps = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        laps.append(time.perf_counter() - start)
    return min(laps)
