"""Preprocessing of spectra, shaped (rows, channels), on any grid of wavelengths."""

from functools import cached_property
from math import factorial

import numpy as np
from scipy.sparse import csr_array

from seatrue.spectral.ridge import RANK_TOLERANCE, Axes, principal_axes
from seatrue_shared.errors import SeatrueError
from seatrue_shared.steps.spectrum import FLAT


def to_absorbance(reflectance: np.ndarray) -> np.ndarray:
    """log10(1 / R), or NaN where R is not positive. R in percent only shifts the result by 2."""
    return -np.log10(np.where(reflectance > 0, reflectance, np.nan))


def standard_normal_variate(spectra: np.ndarray) -> np.ndarray:
    """Each spectrum less its mean, over its deviation (Barnes, Dhanoa and Lister 1989)."""
    mean = spectra.mean(axis=1, keepdims=True)
    shape = spectra - mean
    deviation = np.sqrt(np.einsum("ij,ij->i", shape, shape) / shape.shape[1])[:, None]
    shape /= np.where(deviation > FLAT * np.abs(mean), deviation, np.inf)
    return shape


def default_window(channels: int) -> int:
    """A fortieth of the spectrum, since a finer grid has more noise but no narrower bands."""
    return min(max(7, channels // 40 | 1), channels - 1 + channels % 2)


def savitzky_golay(
    wavelengths: np.ndarray, derivative: int, window: int, polynomial: int = 2
) -> csr_array:
    """The matrix S for which `spectra @ S.T` is the smoothed derivative by wavelength.

    Each channel gets a polynomial through its `window` neighbours, at their true wavelengths.
    """
    count = len(wavelengths)
    if window % 2 == 0 or not derivative <= polynomial < window <= count:
        raise SeatrueError(
            f"A window of {window} channels cannot give derivative {derivative} from a polynomial "
            f"of degree {polynomial}. Make it odd, above the degree and at most {count}, with a "
            "degree no less than the derivative."
        )
    order = np.argsort(wavelengths)
    starts = np.clip(np.argsort(order) - window // 2, 0, count - window)
    neighbours = order[starts[:, None] + np.arange(window)]
    offsets = wavelengths[neighbours] - wavelengths[:, None]
    widths = np.ptp(offsets, axis=1, keepdims=True)
    powers = (offsets / widths)[..., None] ** np.arange(polynomial + 1)
    weights = np.linalg.pinv(powers)[:, derivative] * factorial(derivative) / widths**derivative
    rows = np.arange(count + 1) * window
    return csr_array((weights.ravel(), neighbours.ravel(), rows), shape=(count, count))


class View:
    """The calibration spectra under one preprocessing, centred, as `x`."""

    def __init__(
        self,
        spectra: np.ndarray,
        wavelengths: np.ndarray,
        snv: bool = False,
        derivative: int = 0,
        window: int | None = None,
        polynomial: int = 2,
    ) -> None:
        self.wavelengths, self.snv = wavelengths, snv
        words = ["SNV"] * snv + [f"derivative {derivative}"] * bool(derivative)
        self.name = ", ".join(words) or ("smoothed" if window else "raw")
        self.x = standard_normal_variate(spectra) if snv else spectra.copy()
        scale = np.linalg.norm(self.x)
        self.center = self.x.mean(axis=0)
        self.x -= self.center
        self._filter = None
        if derivative or window:
            window = window or default_window(len(wavelengths))
            self._filter = savitzky_golay(wavelengths, derivative, window, polynomial)
            for start in range(0, len(spectra), 256):
                self.x[start : start + 256] = self.x[start : start + 256] @ self._filter.T
            scale *= np.abs(self._filter.data).max()
        self.varies = bool(np.linalg.norm(self.x) > 10 * RANK_TOLERANCE * scale)

    @cached_property
    def axes(self) -> Axes:
        return principal_axes(self.x)

    def folded(self, weights: np.ndarray) -> np.ndarray:
        """Weights for the filtered spectrum, as weights that do the filtering too."""
        return weights if self._filter is None else self._filter.T @ weights
