"""Fit sensor models, convert them for a node, and collect what the nodes report.

Names are imported on first use, so that `seatrue --help` and a plain install need no numpy.
"""

from importlib import import_module
from typing import Any

from seatrue_shared import __version__
from seatrue_shared.errors import SeatrueError

_HOMES = {
    "convert": "seatrue.conversion",
    "load": "seatrue.storage",
    "read": "seatrue.files",
    "run_bundle": "seatrue.streaming",
}
__all__ = ["SeatrueError", "__version__", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'seatrue' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
