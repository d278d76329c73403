"""Checks on a network's settings, made before any work."""

from numbers import Integral

from seatrue_shared.errors import SeatrueError

_MOST = {"units": 1024, "layers": 16, "members": 64, "epochs": 100_000}
_MOST_ROWS = 100_000  # of a window or a batch


class Diverged(SeatrueError):
    """The settings made training blow up."""


def check_counts(**counts: int) -> None:
    for name, count in counts.items():
        most = _MOST.get(name, _MOST_ROWS)
        if not isinstance(count, Integral) or not 1 <= count <= most:
            raise SeatrueError(f"Set {name} to a whole number from 1 to {most:,}, not {count!r}.")


def check_rates(dropout: float, learning_rate: float, weight_decay: float) -> None:
    if not 0 <= dropout < 1:
        raise SeatrueError(f"Set dropout to at least 0 and less than 1, not {dropout!r}.")
    if not learning_rate > 0:
        raise SeatrueError(f"Set the learning rate above 0, not to {learning_rate!r}.")
    if not weight_decay >= 0:
        raise SeatrueError(f"Set the weight decay to 0 or more, not {weight_decay!r}.")
