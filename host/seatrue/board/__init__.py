"""What a laptop does for a MicroPython board. The firmware itself is `seatrue_node`."""

from seatrue.board.folder import build, copy
from seatrue.board.memory import memory_note

__all__ = ["build", "copy", "memory_note"]
