"""Correction of a sensor's bias from what else is measured beside it."""

from seatrue.bias.calibration import Calibration
from seatrue.bias.gam import GamBias
from seatrue.bias.lstm import LstmBias
from seatrue.bias.lstm_report import comparison

__all__ = ["Calibration", "GamBias", "LstmBias", "comparison"]
