"""Penalised least squares for every λ from one decomposition, with held-out errors in closed form.

Ridge, P-spline signal regression and kernel ridge all fit ŷ = Hy, with
H = FFᵀ + L diag(power / (power + λ)) Lᵀ. F spans what is not penalised, and L is orthogonal to it.
Leaving out the rows g turns their residuals r into (I − H_gg)⁻¹ r, with no refit.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import svd
from sklearn.utils.extmath import randomized_range_finder

PENALTIES = np.logspace(-11, 1, 37)  # λ as a share of the largest squared singular value
RANK_TOLERANCE = 1e-10
_EXACT_WORK = 2e9  # rows × columns × the lesser of the two: a second or so
_APPROXIMATE_RANK = 256


class Axes(NamedTuple):
    """A matrix as left · diag(singular) · rightᵀ, without its null directions."""

    left: np.ndarray
    singular: np.ndarray
    right: np.ndarray

    @property
    def scores(self) -> np.ndarray:
        return self.left * self.singular


def is_large(matrix: np.ndarray) -> bool:
    return min(matrix.shape) > _APPROXIMATE_RANK and matrix.size * min(matrix.shape) > _EXACT_WORK


def principal_axes(matrix: np.ndarray, scale: float = 0) -> Axes:
    """The singular value decomposition or, of a very large matrix, its leading part.

    `scale` is the size of what the matrix was derived from, beside which it may be mere rounding.
    """
    if is_large(matrix):
        span = randomized_range_finder(matrix.T, size=_APPROXIMATE_RANK, n_iter=1, random_state=0)
        inner = principal_axes(matrix @ span, scale)
        return inner._replace(right=span @ inner.right)
    if matrix.shape[0] < matrix.shape[1]:  # LAPACK is quicker on the tall form
        return Axes(*principal_axes(matrix.T, scale)[::-1])
    try:
        left, singular, right = np.linalg.svd(matrix, full_matrices=False)
    except np.linalg.LinAlgError:  # its quick driver can fail on a cluster of null directions
        left, singular, right = svd(matrix, full_matrices=False, lapack_driver="gesvd")
    rank = np.count_nonzero(singular > RANK_TOLERANCE * singular.max(initial=scale))
    return Axes(left[:, :rank], singular[:rank], right[:rank].T)


class RidgePath:
    """The fits of a centred `y`. Coefficients are `back` · diag(1 / (power + λ)) · leftᵀy.

    `free` holds orthonormal centred columns that, like the intercept, go unpenalised.
    """

    def __init__(
        self,
        left: np.ndarray,
        power: np.ndarray,
        back: np.ndarray,
        y: np.ndarray,
        free: np.ndarray | None = None,
    ) -> None:
        self.left, self.power, self.back, self.y = left, power, back, y
        self.free = left[:, :0] if free is None else free
        self.top = float(power.max()) if len(power) else 1.0

    @classmethod
    def of(cls, axes: Axes, y: np.ndarray, free: np.ndarray | None = None) -> "RidgePath":
        return cls(axes.left, axes.singular**2, axes.right * axes.singular, y, free)

    def coefficients(self, penalties: np.ndarray) -> np.ndarray:
        """Shaped (features, penalties)."""
        return self.back @ ((self.y @ self.left)[:, None] / (self.power[:, None] + penalties))

    def held_out(self, penalties: np.ndarray, split: np.ndarray) -> np.ndarray:
        """Each row's y minus its prediction from the other folds, shaped (rows, penalties)."""
        rows = len(self.y)
        basis = np.column_stack([np.full(rows, rows**-0.5), self.free, self.left])
        kept = np.ones((basis.shape[1], len(penalties)))
        kept[basis.shape[1] - len(self.power) :] = 1 / (1 + penalties / self.power[:, None])
        errors = self.y[:, None] - basis @ (kept * (self.y @ basis)[:, None])
        sizes = np.bincount(split)[split]
        order = np.argsort(split, kind="stable")
        for size in np.unique(sizes):
            groups = order[sizes[order] == size].reshape(-1, size)
            if size == 1:
                alone = (sizes == 1)[:, None]
                np.divide(errors, np.maximum(1 - basis**2 @ kept, 1e-15), out=errors, where=alone)
            elif size > max(8, len(self.power) / 6):
                for group in groups:
                    errors[group] = self._refitted(basis, group, penalties)
            else:
                blocks = basis[groups]
                for j, share in enumerate(kept.T):
                    rest = (1 + 1e-14) * np.eye(size) - (blocks * share) @ blocks.swapaxes(1, 2)
                    errors[groups, j] = np.linalg.solve(rest, errors[groups, j, None])[..., 0]
        return errors

    def _refitted(self, basis: np.ndarray, group: np.ndarray, penalties: np.ndarray) -> np.ndarray:
        """The errors of a large fold: one decomposition without it beats a solve for every λ."""
        held, free = basis[group], basis.shape[1] - len(self.power)
        gram = np.eye(basis.shape[1]) - held.T @ held
        moment = self.y @ basis - self.y[group] @ held
        inverse = np.linalg.pinv(gram[:free, :free], hermitian=True)
        explained, level = inverse @ gram[:free, free:], inverse @ moment[:free]
        scale = np.sqrt(self.power)
        reduced = (gram[free:, free:] - gram[free:, :free] @ explained) * np.outer(scale, scale)
        power, axes = np.linalg.eigh(reduced)
        axes *= scale[:, None]
        target = (moment[free:] - gram[free:, :free] @ level) @ axes
        features = (held[:, free:] - held[:, :free] @ explained) @ axes
        fitted = features @ (target[:, None] / (np.maximum(power, 0)[:, None] + penalties))
        return (self.y[group] - held[:, :free] @ level)[:, None] - fitted


def rms_by_column(errors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.mean(errors**2, axis=0))
