"""The columns of a table that hold a spectrum."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from seatrue import columns


def channel_matrix(table: pd.DataFrame, wavelengths: Sequence[float]) -> np.ndarray:
    """The spectra at these wavelengths, shaped (rows, wavelengths)."""
    return columns.matrix(table, [f"{wavelength:g}" for wavelength in wavelengths])
