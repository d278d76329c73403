"""Joint dynamics along drifter and float tracks: gap filling, forecasts and surprise."""

from seatrue.tracks.dynamics import variance_inflation
from seatrue.tracks.model import TrackModel
from seatrue.tracks.preparation import prepare

__all__ = ["TrackModel", "prepare", "variance_inflation"]
