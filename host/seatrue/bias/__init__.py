"""Correction of a sensor's bias from what else is measured beside it."""

from seatrue.bias.calibration import Calibration
from seatrue.bias.gam import GamBias
from seatrue.bias.lstm import LstmBias

__all__ = ["Calibration", "GamBias", "LstmBias"]
