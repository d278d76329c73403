"""Whether a spectrum is like the calibration set: the step `novelty`, on arrays.

Leverage is the Mahalanobis distance within the leading principal components, and the residual is
what they leave over. A spectrum that helped to make the components fits them too well, so both
limits come from spectra that were left out.
"""

from dataclasses import dataclass

import numpy as np

from seatrue.program import Spec, floats
from seatrue.spectral.pls import fold_components
from seatrue.spectral.preprocessing import View, in_blocks, standard_normal_variate
from seatrue.spectral.splits import fewer_folds
from seatrue.storage import stored
from seatrue.validation import folds

MOST_AXES = 8
MARGIN = 1.3  # over the farthest held-out spectrum
VALUE_MARGIN = 0.25  # of the span of the lab values
_STRAY = 3  # times the 90% quantile. A spoilt calibration spectrum must not set the limit.
_ROUNDING = 1e-5  # of a spectrum's length: what single precision and a printed file may lose


@stored("spectral.novelty")
@dataclass
class Novelty:
    snv: bool
    center: np.ndarray
    axes: np.ndarray
    reach: np.ndarray
    residual: float
    range: tuple[float, float]

    @classmethod
    def fit(cls, view: View, y: np.ndarray, split: np.ndarray) -> "Novelty":
        """`view` is unfiltered, and holds single scans, as a node will see them."""
        _, singular, right = view.axes
        scores, split = view.axes.scores, fewer_folds(split, 10)
        floor = _ROUNDING * float(np.linalg.norm(view.center) + singular[0] / np.sqrt(len(split)))
        real = int(np.count_nonzero(singular > floor * np.sqrt(len(split))))
        count = max(1, min(MOST_AXES, (len(split) - np.bincount(split).max()) // 4, real))
        leverage = np.empty(len(split))
        squares = np.einsum("ij,ij->i", view.x, view.x) - np.einsum("ij,ij->i", scores, scores)
        for train, test in folds(split):
            power, vectors, held = fold_components(singular, scores[test], len(train), count)
            along = held @ vectors
            leverage[test] = np.sqrt(along**2 @ (len(train) / power))
            squares[test] += np.sum((held - along @ vectors.T) ** 2, axis=1)
        reach = singular[:count] / np.sqrt(len(split)) * _limit(leverage)
        residual = max(_limit(np.sqrt(np.abs(squares))), floor)
        margin = VALUE_MARGIN * np.ptp(y)
        limits = float(y.min() - margin), float(y.max() + margin)
        axes = right[:, :count].T.astype(np.float32)
        return cls(view.snv, view.center, axes, reach, residual, limits)

    def distances(self, spectra: np.ndarray) -> np.ndarray:
        """Each spectrum's leverage and residual as shares of their limits, shaped (rows, 2)."""
        return np.concatenate([self._distances(block) for block in in_blocks(spectra)])

    def _distances(self, spectra: np.ndarray) -> np.ndarray:
        x = (standard_normal_variate(spectra) if self.snv else spectra) - self.center
        scores = x @ self.axes.T
        x -= scores @ self.axes
        residual = np.sqrt(np.einsum("ij,ij->i", x, x)) / self.residual
        return np.column_stack([np.linalg.norm(scores / self.reach, axis=1), residual])

    def familiar(self, spectra: np.ndarray, values: np.ndarray) -> np.ndarray:
        low, high = self.range
        return (self.distances(spectra).max(axis=1) <= 1) & (values >= low) & (values <= high)

    def step(self, spectrum: str, value: str) -> Spec:
        return {
            "op": "novelty",
            "input": spectrum,
            "center": floats(self.center),
            "axes": floats(self.axes, single=True),
            "reach": floats(self.reach),
            "residual": self.residual,
            "value": value,
            "range": list(self.range),
        }


def _limit(distances: np.ndarray) -> float:
    usual = np.quantile(distances, 0.9, method="lower")
    return MARGIN * float(distances[distances <= _STRAY * usual].max())
