"""P-spline signal regression (Marx and Eilers 1999), and its form with the net analyte signal.

With B the B-spline basis and D the difference matrix: U = XGB, α = (UᵀU + λDᵀD)⁻¹Uᵀy, β = GBα.
Plain PSR has G = I. In PSR-NAS (Zhang, Li and Zhang), G projects out what h PLS components hold
of everything but the analyte (Lorber, Faber and Kowalski 1997). G depends on y, so every fold
makes its own.
"""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from scipy.linalg import null_space, solve_triangular

from seatrue.spectral.classic import component_counts
from seatrue.spectral.pls import pls_scores
from seatrue.spectral.predictor import Fit, Predictor
from seatrue.spectral.preprocessing import View
from seatrue.spectral.ridge import RidgePath, principal_axes, rms_by_column
from seatrue.spectral.splits import fewer_folds
from seatrue.splines import bspline_basis, difference_matrix
from seatrue_shared.errors import SeatrueError

NAS_FOLDS = 10
_SIZES = (10, 20, 50, 100, 200)
_PENALTIES = np.logspace(-11, 5, 49)  # of ‖XB‖². Differences of a smooth α are small, hence 1e5.


class Shape(NamedTuple):
    basis_size: int
    degree: int
    order: int
    components: int = 1  # which gives G = I


class NetSignal:
    """G = I − Q(I − ccᵀ/cᵀc)Qᵀ for every h, without a matrix of channels by channels.

    For orthonormal PLS scores T, XᵀT = QR and c = R⁻ᵀTᵀy. Fewer components take the leading
    columns of Q and entries of c.
    """

    def __init__(self, x: np.ndarray, y: np.ndarray, scores: np.ndarray) -> None:
        scores = scores[scores.any(axis=1)]
        self.q, r = np.linalg.qr((scores @ x).T)
        self._c = solve_triangular(r, scores @ y, trans="T")
        self._xq = x @ self.q

    def _removed(self, basis: np.ndarray, h: int) -> np.ndarray:
        c, qb = self._c[:h], self.q[:, :h].T @ basis
        return qb - np.outer(c, c @ qb) / (c @ c)

    def gb(self, basis: np.ndarray, h: int) -> np.ndarray:
        return basis - self.q[:, :h] @ self._removed(basis, h)

    def xgb(self, xb: np.ndarray, basis: np.ndarray, h: int) -> np.ndarray:
        return xb - self._xq[:, :h] @ self._removed(basis, h)


@lru_cache(maxsize=32)
def _penalty_axes(size: int, order: int) -> tuple[np.ndarray, np.ndarray]:
    """N and D⁺. Writing α = Na + D⁺b leaves a free and makes the penalty λ‖b‖²."""
    differences = difference_matrix(size, order)
    return null_space(differences), np.linalg.pinv(differences)


class Smooth:
    """The penalised regression of a centred y on a centred U, for any λ."""

    def __init__(self, u: np.ndarray, y: np.ndarray, order: int) -> None:
        self._null, self._inverse = _penalty_axes(u.shape[1], order)
        self._free = principal_axes(u @ self._null, float(np.linalg.norm(u)))
        rough = u @ self._inverse
        self._overlap = self._free.left.T @ rough
        rough -= self._free.left @ self._overlap
        self.path = RidgePath.of(principal_axes(rough), y, self._free.left)

    def alphas(self, penalties: np.ndarray) -> np.ndarray:
        left, singular, right = self._free
        b = self.path.coefficients(penalties)
        a = right / singular @ ((self.path.y @ left)[:, None] - self._overlap @ b)
        return self._null @ a + self._inverse @ b


class Search:
    """Held-out errors of each shape that is asked for, shaped (rows, penalties)."""

    def __init__(self, view: View, y: np.ndarray, split: np.ndarray, penalty: float | None) -> None:
        self.view, self.y, self.split, self.penalty = view, y - y.mean(), split, penalty
        self.level = y.mean()
        self.basis = cache(self._basis)

    def _basis(self, size: int, degree: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """B, XB and the values of λ to try."""
        basis = bspline_basis(self.view.wavelengths, size, degree)
        xb = self.view.x @ basis
        given = self.penalty
        return basis, xb, _PENALTIES * np.sum(xb**2) if given is None else np.array([given])

    def plain(self, shape: Shape) -> np.ndarray:
        _, xb, penalties = self.basis(*shape[:2])
        return Smooth(xb, self.y, shape.order).path.held_out(penalties, self.split)

    def signals(self, training: np.ndarray, count: int) -> list[NetSignal]:
        """A projection for each row of `training`, from the rows that it marks."""
        scores, _ = pls_scores(self.view.x, self.y, training, count)
        return [NetSignal(self.view.x, self.y, t) for t in scores * training[:, None]]

    def net(self, shape: Shape, training: np.ndarray, signals: list[NetSignal]) -> np.ndarray:
        basis, xb, penalties = self.basis(*shape[:2])
        errors = np.empty((len(self.y), len(penalties)))
        for rows, signal in zip(training, signals, strict=True):
            both = np.column_stack([signal.xgb(xb, basis, shape.components), self.y])
            both -= both[rows].mean(axis=0)
            train, test = both[rows], both[~rows]
            if len(train) > 2 * train.shape[1]:
                train = np.linalg.qr(train, mode="r")  # the same least squares, in fewer rows
            alphas = Smooth(train[:, :-1], train[:, -1], shape.order).alphas(penalties)
            errors[~rows] = test[:, -1:] - test[:, :-1] @ alphas
        return errors

    def fit(self, shape: Shape, errors: np.ndarray) -> Fit:
        basis, _, penalties = self.basis(*shape[:2])
        if shape.components > 1:
            (signal,) = self.signals(np.ones((1, len(self.y)), bool), shape.components)
            basis = signal.gb(basis, shape.components)
        curve = rms_by_column(errors)
        best = curve.argmin()
        alpha = Smooth(self.view.x @ basis, self.y, shape.order).alphas(penalties)[:, best]
        predictor = Predictor.linear(self.view, basis @ alpha, self.level)
        settings = shape._asdict() | {"penalty": penalties[best].item()}
        return Fit(predictor, errors[:, best], settings, {"penalty": (penalties, curve)})


def _descend(
    start: Shape, choices: dict[str, Sequence[int]], rmsecv: Callable[[Shape], float]
) -> Shape:
    """Improve one setting at a time. A whole grid would take a hundred times as many fits."""
    for name, values in choices.items():
        shapes = [start._replace(**{name: value}) for value in values]
        start = min((s for s in shapes if s.basis_size > max(s.degree, s.order)), key=rmsecv)
    return start


def fit_psr(
    view: View,
    y: np.ndarray,
    split: np.ndarray,
    net: bool = False,
    basis_size: int | None = None,
    degree: int | None = None,
    order: int | None = None,
    penalty: float | None = None,
    components: int | None = None,
) -> Fit:
    """PSR, or PSR-NAS if `net`. Settings left as None are chosen by RMSECV."""
    channels = len(view.wavelengths)
    sizes = [basis_size] if basis_size else [n for n in _SIZES if n <= channels] or [channels]
    if not max(degree or 0, order or 0) < sizes[0] <= channels:
        raise SeatrueError(
            f"A basis of {sizes[0]} splines does not suit. Make its size greater than the degree "
            f"and the penalty order, and at most {channels}, the number of channels."
        )
    choices: dict[str, Sequence[int]] = {
        "order": range(min(4, sizes[0])) if order is None else [order],
        "basis_size": sizes,
        "degree": range(min(4, sizes[0])) if degree is None else [degree],
    }
    search = Search(view, y, split, penalty)
    plain = cache(search.plain)
    shape = Shape(sizes[len(sizes) // 2], choices["degree"][-1], choices["order"][0])
    for _ in range(2):
        shape = _descend(shape, choices, lambda s: rms_by_column(plain(s)).min())
    if not net:
        fit = search.fit(shape, plain(shape))
        del fit.settings["components"]
        return fit

    split = fewer_folds(split, NAS_FOLDS)
    counts = component_counts(view, split, components)
    training = split != np.arange(split.max() + 1)[:, None]
    signals = search.signals(training, counts[-1])
    errors = cache(lambda s: search.net(s, training, signals))

    def rmsecv(shape: Shape) -> float:
        return float(rms_by_column(errors(shape)).min())

    by_count = {"components": counts.tolist()}
    shape = _descend(_descend(shape, by_count | choices, rmsecv), by_count, rmsecv)
    fit = search.fit(shape, errors(shape))
    curve = [rmsecv(shape._replace(components=h)) for h in by_count["components"]]
    fit.curves["components"] = counts, np.array(curve)
    return fit
