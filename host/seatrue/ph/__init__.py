"""pH from the other sensors of a sonde, and a watch on the electrode."""

from seatrue.ph.departure import Departure
from seatrue.ph.model import METHODS, PhModel

__all__ = ["METHODS", "Departure", "PhModel"]
