"""The two matrices of a P-spline (Eilers and Marx 1996)."""

import numpy as np
from scipy.interpolate import BSpline


def bspline_basis(x: np.ndarray, size: int, degree: int = 3) -> np.ndarray:
    """`size` B-splines on evenly spaced knots over the range of x, shaped (len(x), size)."""
    segments = size - degree
    position = (x - x.min()) / np.ptp(x) * segments
    knots = np.arange(-degree, segments + degree + 1, dtype=float)
    return BSpline.design_matrix(position, knots, degree).toarray()


def difference_matrix(size: int, order: int) -> np.ndarray:
    """D, such that Dα holds the differences of α of this order."""
    return np.diff(np.eye(size), order, axis=0)
