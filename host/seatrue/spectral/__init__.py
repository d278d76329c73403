"""Calibration of spectra against lab values."""

from seatrue.spectral.calibration import SpectralCalibration
from seatrue.spectral.lab import join_lab
from seatrue.spectral.reference import leaf_water_content, porra_chlorophyll

__all__ = ["SpectralCalibration", "join_lab", "leaf_water_content", "porra_chlorophyll"]
