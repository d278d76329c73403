"""What a laptop does for a MicroPython board. The firmware itself is `seatrue_node`."""

from seatrue.board.memory import memory_note

__all__ = ["memory_note"]
