"""Correction of a sensor's bias from what else is measured beside it."""

from seatrue.bias.calibration import Calibration
from seatrue.bias.gam import GamBias

__all__ = ["Calibration", "GamBias"]
