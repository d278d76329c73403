"""Expectation-maximisation with parameters shared by all tracks (Ghahramani and Hinton 1996).

Missing values enter as in Shumway and Stoffer (1982). Covariances have floors, which keep
collinear inputs from making them singular. Raising eigenvalues to a floor gives the exact
maximum under that constraint, so the likelihood still cannot fall. Variables should have a mean
near 0 and a spread near 1.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from seatrue.progress import track as progress
from seatrue.tracks.kalman import Packed, System, regression, sweep

_NOISE_FLOOR = 1e-3  # of the mean square of a variable's change over one step
_LEAST_VARIANCE = 1e-10
_STRIDE_GROWTH = 1.5
_VALUES_A_PARAMETER = 100  # data beyond this makes slight gains significant, yet no more useful
_NEWTON_STEPS = 5
_WINDOW = 3  # iterations over which the gain is averaged: a lengthened stride makes it uneven


class Iteration(NamedTuple):
    log_likelihood: float  # of the system that went in
    system: System
    spread: np.ndarray  # the second moment of the state over all steps


class Fit(NamedTuple):
    system: System
    spread: np.ndarray
    history: np.ndarray  # the log-likelihood of each system on the way
    converged: bool


class Learner:
    """EM on one set of tracks, with a diagonal or a `full` R."""

    def __init__(self, tracks: Sequence[np.ndarray], full: bool = False) -> None:
        self.full = full
        self.packed = packed = Packed(tracks)
        self.row_pattern = np.repeat(packed.pattern, np.diff(packed.rows))
        self.seen = packed.patterns[self.row_pattern]
        going_on = ~packed.last[packed.position]
        self.before, self.after = packed.position[going_on], packed.position[1:][going_on[:-1]]
        pairs = self.seen[self.before] & self.seen[self.after]
        squares = ((packed.y[self.after] - packed.y[self.before]) ** 2 * pairs).sum(axis=0)
        self.change = np.where(pairs.any(axis=0), squares / np.maximum(pairs.sum(axis=0), 1), 1)
        self.floor = np.maximum(_NOISE_FLOOR * self.change, _LEAST_VARIANCE)

    def start(self, latents: int) -> System:
        """A first system, from the principal components of the series and their moving averages.

        The averages give meaning to latents beyond the number of variables.
        """
        packed = self.packed
        track = packed.track[packed.position]
        y = pd.DataFrame(np.where(self.seen, packed.y, np.nan)[packed.position]).groupby(track)
        y = ((y.ffill().fillna(y.bfill()) + y.bfill().fillna(y.ffill())) / 2).fillna(0)
        slower = range(1, -(-latents // y.shape[1]))
        averages = [y.groupby(track).ewm(alpha=0.25 ** (j**0.7)).mean() for j in slower]
        features = np.hstack([y, *averages])[np.argsort(packed.position)]
        # A trace of noise gives collinear inputs as many components as were asked for.
        features = features + 1e-4 * np.random.default_rng(0).normal(size=features.shape)
        values, vectors = np.linalg.eigh(features.T @ features / len(features))
        x = features @ (vectors / np.sqrt(np.abs(values)))[:, : -latents - 1 : -1]
        A = np.linalg.lstsq(x[self.before], x[self.after])[0].T
        moves = x[self.after] - x[self.before] @ A.T
        filled = features[:, : y.shape[1]]
        C = filled.T @ x / len(x)
        R = np.diag(((filled - x @ C.T) ** 2).mean(axis=0) + self._roughness())
        Q = moves.T @ moves / len(moves)
        return self._allowed(System(A, Q, C, R, np.zeros(latents), np.eye(latents)))

    def fit(self, system: System, tolerance: float, iterations: int) -> Fit:
        """Iterate until the log-likelihood gains under `tolerance` a parameter each time.

        Each stride is lengthened for as long as that raises the likelihood, and the plain one is
        taken when it does not (Salakhutdinov and Roweis 2003). That halves the iterations.
        """
        p, k = system.C.shape
        enough = tolerance * max(k * (p + k), self.seen.sum() / _VALUES_A_PARAMETER) * _WINDOW
        result, stride = self.iterate(system), 1.0
        history = [result.log_likelihood]
        for _ in progress(range(iterations), f"EM with {k} latents", iterations):
            stride *= _STRIDE_GROWTH
            system = self._stretched(system, result.system, stride)
            trial = self._attempt(system)
            if trial is None or trial.log_likelihood < history[-1]:
                system, stride = result.system, 1.0
                trial = self._attempt(system)
            if trial is None:  # only a fit that is exact to rounding gets here
                break
            result = trial
            history.append(result.log_likelihood)
            if len(history) > _WINDOW and history[-1] - history[-1 - _WINDOW] < enough:
                break
        return Fit(result.system, result.spread, np.array(history), len(history) <= iterations)

    def iterate(self, system: System) -> Iteration:
        """One E step and one M step."""
        packed = self.packed
        result = sweep(system, packed)
        x, (first_cov, last_cov, pulled) = result.means[2], result.sums
        total_cov = result.smoothed.sum(axis=0)
        starts, ends = x[packed.first], x[packed.last]
        total = total_cov + x.T @ x
        before = total - last_cov - ends.T @ ends
        after = total - first_cov - starts.T @ starts
        across = system.A @ (total_cov - last_cov) - system.Q @ pulled
        across += x[self.after].T @ x[self.before]
        A = np.linalg.solve(before, across.T).T
        Q = (after - A @ across.T) / len(self.before)
        m0 = starts.mean(axis=0)
        P0 = (first_cov + (starts - m0).T @ (starts - m0)) / len(starts)
        C, R = (self._full if self.full else self._diagonal)(system, x, result.smoothed)
        better = self._allowed(System(A, Q, C, R, m0, P0))
        return Iteration(float(result.log_likelihood.sum()), better, total / len(x))

    def _roughness(self) -> np.ndarray:
        """White noise makes successive changes run against each other, by just its variance."""
        packed = self.packed
        y = np.where(self.seen, packed.y, np.nan)[packed.position]
        changes = np.where(packed.last[packed.position][:-1, None], np.nan, np.diff(y, axis=0))
        against = pd.DataFrame(-changes[1:] * changes[:-1]).mean().to_numpy()
        return np.fmax(np.fmin(against, self.change / 4), self.change / 50)

    def _stretched(self, old: System, new: System, stride: float) -> System:
        """Noise that heads for zero does so by factors, so it is stretched in the logarithm."""
        system = System(*(a + stride * (b - a) for a, b in zip(old, new, strict=True)))
        factor = np.exp(np.clip((stride - 1) * np.log(new.R.diagonal() / old.R.diagonal()), -2, 2))
        return self._allowed(system._replace(R=new.R * np.sqrt(np.outer(factor, factor))))

    def _attempt(self, system: System) -> Iteration | None:
        try:
            with np.errstate(all="ignore"):
                result = self.iterate(system)
        except np.linalg.LinAlgError:
            return None
        return result if np.isfinite(result.log_likelihood) else None

    def _diagonal(
        self, system: System, x: np.ndarray, covariances: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each variable's regression on the state, over the steps at which it was seen."""
        y, masks, (p, k) = self.packed.y, self.packed.patterns, system.C.shape
        moments = (masks.T @ covariances.reshape(-1, k * k)).reshape(p, k, k) + x.T @ x
        for i in np.flatnonzero(~masks.all(axis=0)):
            unseen = x[~self.seen[:, i]]
            moments[i] -= unseen.T @ unseen
        counts = np.bincount(self.row_pattern) @ masks
        known, across = counts > 0, y.T @ x  # a fold may lack a variable altogether
        C, noise = system.C.copy(), system.R.diagonal().copy()
        C[known] = np.linalg.solve(moments[known], across[known, :, None])[..., 0]
        left = np.einsum("ij,ij->j", y, y) - (C * across).sum(axis=1)
        noise[known] = left[known] / counts[known]
        return C, np.diag(noise)

    def _full(
        self, system: System, x: np.ndarray, covariances: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """One regression of all variables on the state, with expectations for the missing ones."""
        gain, unexplained = regression(system.R, self.packed.patterns)
        residual = self.packed.y - x @ system.C.T
        y = x @ system.C.T
        for i in range(y.shape[1]):
            y[:, i] += np.einsum("rj,rj->r", gain[self.row_pattern, i], residual)
        loading = system.C - gain @ system.C  # how the expected y leans on the state
        leaning = loading @ covariances
        across = y.T @ x + leaning.sum(axis=0)
        squares = y.T @ y + np.tensordot(leaning, loading, ([0, 2], [0, 2]))
        squares += np.tensordot(np.bincount(self.row_pattern), unexplained, 1)
        C = np.linalg.solve(covariances.sum(axis=0) + x.T @ x, across.T).T
        return C, (squares - C @ across.T) / len(x)

    def _allowed(self, system: System) -> System:
        R = np.diag(np.maximum(system.R.diagonal(), self.floor))
        return system._replace(
            Q=floored(system.Q),
            R=floored(system.R, self.floor) if self.full else R,
            P0=floored(system.P0),
        )


def floored(covariance: np.ndarray, floor: ArrayLike = _LEAST_VARIANCE) -> np.ndarray:
    """The nearest covariance that is at least diag(`floor`) in every direction."""
    scale = np.sqrt(np.broadcast_to(floor, len(covariance)))
    unit = np.outer(scale, scale)
    values, vectors = np.linalg.eigh((covariance + covariance.T) / 2 / unit)
    return (vectors * np.maximum(values, 1)) @ vectors.T * unit


def for_new_tracks(fit: Fit, tracks: int) -> System:
    """The fitted system, made safe for tracks that start elsewhere and last longer.

    The first states of a few tracks say little of where the next will start, so they are pooled
    with the spread of all states. A mode that grows would overflow in a long gap, so it is held.
    """
    A, Q, _, _, m0, P0 = fit.system
    weight = tracks / (tracks + 2 * len(A))
    moment = weight * (P0 + np.outer(m0, m0)) + (1 - weight) * fit.spread
    m0 = weight * m0
    P0 = floored(moment - np.outer(m0, m0))
    return fit.system._replace(A=_held(A, Q, fit.spread), m0=m0, P0=P0)


def _held(A: np.ndarray, Q: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """A with no eigenvalue outside the unit circle, at the least cost in likelihood.

    Each Newton step moves the largest one, by a change that lies where the state is noisy.
    Shrinking eigenvalues alone would break tight relations, such as velocity's to position.
    """
    for _ in range(_NEWTON_STEPS * len(A)):
        values, vectors = np.linalg.eig(A)
        m = np.abs(values).argmax()
        if abs(values[m]) < 1 + 1e-10:
            break
        left, right = np.linalg.inv(vectors)[m], vectors[:, m]
        change = np.outer(Q @ left.conj(), np.linalg.solve(spread, right.conj()))
        change *= (values[m] - values[m] / abs(values[m])) / (left @ change @ right)
        A = A - change.real * (2 if values[m].imag else 1)
    return A / max(1, np.abs(np.linalg.eigvals(A)).max())
