"""This computer's clocks."""

import sys
import time
from functools import cache
from typing import Any

_TIME_ERROR = 5  # what adjtimex returns while no NTP client has synchronised the clock
_TIMEX_BYTES = 512  # more than struct timex takes on any processor


def monotonic_ms() -> int:
    return time.monotonic_ns() // 1_000_000


def system_clock() -> tuple[int, bool]:
    """UTC minus the monotonic time, and whether NTP keeps the clock. Only Linux tells that."""
    offset_ms = (time.time_ns() - time.monotonic_ns()) // 1_000_000
    # With every field zero, adjtimex changes nothing and needs no privilege.
    return offset_ms, sys.platform == "linux" and 0 <= _adjtimex()() < _TIME_ERROR


@cache
def _adjtimex() -> Any:
    import ctypes

    call = ctypes.CDLL(None).adjtimex
    return lambda: call(ctypes.create_string_buffer(_TIMEX_BYTES))
