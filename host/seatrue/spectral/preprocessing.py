"""Preprocessing of spectra, shaped (rows, channels), on any grid of wavelengths."""

from functools import cached_property
from math import factorial

import numpy as np
from scipy.sparse import csr_array

from seatrue.spectral.ridge import Axes, is_large, principal_axes
from seatrue_shared.errors import SeatrueError
from seatrue_shared.steps.spectrum import FLAT


def in_blocks(spectra: np.ndarray) -> list[np.ndarray]:
    """A few hundred rows at a time, so that work on them needs no second copy of all."""
    return np.array_split(spectra, 1 + len(spectra) // 256)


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
    """The calibration spectra, after SNV if `snv`, and centred, as `x`."""

    def __init__(self, spectra: np.ndarray, wavelengths: np.ndarray, snv: bool = False) -> None:
        self.wavelengths, self.snv = wavelengths, snv
        self.name = "SNV" if snv else "raw"
        self._x = standard_normal_variate(spectra) if snv else spectra.copy()
        self.scale = float(np.linalg.norm(self._x))
        self.center = self._x.mean(axis=0)
        self._x -= self.center

    @property
    def x(self) -> np.ndarray:
        return self._x

    @cached_property
    def axes(self) -> Axes:
        return principal_axes(self._x, self.scale)

    def folded(self, weights: np.ndarray) -> np.ndarray:
        """Weights for `x`, as weights for a spectrum that has been through SNV at most."""
        return weights


class Filtered(View):
    """A view through a Savitzky-Golay filter. Its axes come from the base's, at little cost."""

    def __init__(self, base: View, derivative: int, window: int | None, polynomial: int) -> None:
        self.wavelengths, self.snv, self.center = base.wavelengths, base.snv, base.center
        words = f"derivative {derivative}" if derivative else "smoothed"
        self.name = f"SNV, {words}" if base.snv else words
        window = window or default_window(len(base.wavelengths))
        self._base = base
        self._filter = savitzky_golay(base.wavelengths, derivative, window, polynomial)

    @cached_property
    def x(self) -> np.ndarray:
        return self.axes.scores @ self.axes.right.T

    @cached_property
    def axes(self) -> Axes:
        left, singular, right = self._base.axes
        scale = self._base.scale * np.abs(self._filter.data).max()
        inner = principal_axes((self._filter @ (right * singular)).T, scale)
        return inner._replace(left=left @ inner.left)

    def folded(self, weights: np.ndarray) -> np.ndarray:
        weights = self._filter.T @ weights
        if is_large(self._base.x):  # the fit saw its leading axes alone, so ignore the rest
            return self._base.axes.right @ (self._base.axes.right.T @ weights)
        return weights
