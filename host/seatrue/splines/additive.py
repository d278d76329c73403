"""Additive models, y = intercept + Σ fⱼ(xⱼ), by penalised least squares.

The rows are read once, into a Gram matrix for each block. Every penalty, fold and subset of terms
is then a small solve. The objective is mean squared error + Σ λⱼ ∫ fⱼ″², so a penalty means the
same at any number of rows; 10 or more leaves a straight line.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import block_diag

from seatrue.program import Spec
from seatrue.progress import track
from seatrue.splines.term import Term
from seatrue.storage import stored

_CHUNK_ROWS = 4096
_JITTER = 1e-10  # a ridge too small to matter, which keeps copies of one input solvable


@stored("splines.additive")
@dataclass
class Additive:
    """A fitted model. It takes x shaped (rows, terms), and gives NaN where any is missing."""

    terms: list[Term]
    intercept: float
    coefficients: list[np.ndarray]

    def part(self, j: int, x: np.ndarray) -> np.ndarray:
        return self.terms[j].value(x, self.coefficients[j])

    def predict(self, x: np.ndarray) -> np.ndarray:
        total = np.full(len(x), self.intercept)
        for j in range(len(self.terms)):
            total += self.part(j, x[:, j])
        return total

    def step(self, output: str) -> Spec:
        terms = [term.spec(c) for term, c in zip(self.terms, self.coefficients, strict=True)]
        return {"op": "spline", "output": output, "offset": self.intercept, "terms": terms}


class Grams:
    """Sums of products of [1, bases, y] over each block of complete rows.

    A solution is a vector over [1, bases], zero in the terms that it leaves out. `ridge` also
    shrinks each term's variance over the training rows, straight lines included.
    """

    def __init__(
        self,
        terms: Sequence[Term],
        x: np.ndarray,
        y: np.ndarray,
        split: np.ndarray,
        weights: np.ndarray | None = None,
    ) -> None:
        self.terms = list(terms)
        self.edges = np.cumsum([1, *(term.size for term in terms)])
        self.mean, self.sd = float(y.mean()), float(y.std()) or 1.0
        self._roughness = block_diag(0, *(term.penalty() for term in terms))
        self._owner = np.repeat(np.arange(-1, len(terms)), np.diff(self.edges, prepend=0))
        width, columns = self.edges[-1] + 1, np.ascontiguousarray(x.T)
        self.sums = np.zeros((split.max() + 1, width, width))
        for block, total in enumerate(track(self.sums, "Fitting splines", len(self.sums))):
            members = np.flatnonzero(split == block)
            for start in range(0, len(members), _CHUNK_ROWS):
                rows = members[start : start + _CHUNK_ROWS]
                chunk = self.design(columns.take(rows, axis=1).T, (y[rows] - self.mean) / self.sd)
                if weights is not None:
                    chunk *= np.sqrt(weights[rows])[:, None]
                total += chunk.T @ chunk

    def design(self, x: np.ndarray, *more: np.ndarray) -> np.ndarray:
        bases = (term.basis(x[:, j]) for j, term in enumerate(self.terms))
        return np.vstack([np.ones(len(x)), *bases, *more]).T

    def _system(
        self, sums: np.ndarray, penalty: ArrayLike, keep: Sequence[int] | None, ridge: ArrayLike
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The kept columns, and for each of `sums` the data matrix, penalty and right side."""
        keep = range(len(self.terms)) if keep is None else keep
        at = np.concatenate([[0], *(np.arange(self.edges[j], self.edges[j + 1]) for j in keep)])
        means, owner = sums.take(at, axis=1) / sums[:, :1, :1], self._owner[at]
        data = means.take(at, axis=2)
        penalties, ridges = (np.append(np.full(len(self.terms), v), 0) for v in (penalty, ridge))
        rough = penalties[owner] * self._roughness[np.ix_(at, at)] + np.diag(_JITTER * (at > 0))
        if ridges.any():
            spread = data - data[:, :, :1] * data[:, :1, :]
            rough = rough + ridges[owner] * (owner == owner[:, None]) * spread
        return at, data, np.broadcast_to(rough, data.shape), means[:, :, -1]

    def solve(
        self,
        penalty: ArrayLike,
        keep: Sequence[int] | None = None,
        train: np.ndarray | None = None,
        ridge: ArrayLike = 0.0,
    ) -> np.ndarray:
        """A solution for each row of `train`, a mask shaped (folds, blocks), or one on all.

        `penalty` and `ridge` are one number, or one for each term. `keep` lists the terms to use.
        """
        train = np.ones((1, len(self.sums))) if train is None else train
        at, data, rough, right = self._system(
            np.tensordot(train, self.sums, 1), penalty, keep, ridge
        )
        solutions = np.zeros((len(train), self.edges[-1]))
        solutions[:, at] = np.linalg.solve(data + rough, right[..., None])[..., 0]
        return solutions

    def errors(self, solutions: np.ndarray, test: np.ndarray) -> np.ndarray:
        """Each solution's mean squared error, in y's units, on its row of the mask `test`."""
        sums = np.tensordot(test, self.sums, 1)
        v = np.column_stack([solutions, -np.ones(len(solutions))])
        squares = np.einsum("fi,fi->f", v, np.einsum("fij,fj->fi", sums, v))
        return np.maximum(squares, 0) / sums[:, 0, 0] * self.sd**2

    def cross_validate(
        self, penalty: ArrayLike, keep: Sequence[int] | None = None, ridge: ArrayLike = 0.0
    ) -> np.ndarray:
        """The mean squared error on each block of a fit to the others."""
        test = np.eye(len(self.sums))
        return self.errors(self.solve(penalty, keep, 1 - test, ridge), test)

    def fit_quality(
        self, penalty: ArrayLike, keep: Sequence[int] | None = None, ridge: ArrayLike = 0.0
    ) -> tuple[float, float]:
        """The mean squared error of a fit to all rows, and its effective degrees of freedom."""
        everything = np.ones((1, len(self.sums)))
        at, data, rough, right = self._system(self.sums.sum(0, keepdims=True), penalty, keep, ridge)
        solved = np.linalg.solve(data[0] + rough[0], np.column_stack([data[0], right[0]]))
        solution = np.zeros((1, self.edges[-1]))
        solution[0, at] = solved[:, -1]
        return float(self.errors(solution, everything)[0]), float(np.trace(solved))

    def backfit(
        self, penalty: ArrayLike, keep: Sequence[int] | None = None, ridge: ArrayLike = 0.0
    ) -> np.ndarray:
        """`solve` by backfitting: smooth each term's partial residual in turn, until none moves."""
        at, data, rough, right = self._system(self.sums.sum(0, keepdims=True), penalty, keep, ridge)
        system, right = data[0] + rough[0], right[0]
        owner = self._owner[at]
        parts = [np.flatnonzero((owner == j) | (at == 0)) for j in np.unique(owner)]
        smoothers = [np.linalg.inv(system[np.ix_(part, part)]) for part in parts]
        current = np.zeros(len(at))
        for _ in range(200_000):
            before = current.copy()
            for part, smoother in zip(parts, smoothers, strict=True):
                current[part] += smoother @ (right[part] - system[part] @ current)
            if np.abs(current - before).max() < 1e-11:
                break
        solution = np.zeros((1, self.edges[-1]))
        solution[0, at] = current
        return solution

    def model(self, solution: np.ndarray, keep: Sequence[int] | None = None) -> Additive:
        """One solution as a model in y's units, over the kept terms."""
        keep = range(len(self.terms)) if keep is None else keep
        scaled = solution * self.sd
        parts = [scaled[self.edges[j] : self.edges[j + 1]] for j in keep]
        return Additive([self.terms[j] for j in keep], self.mean + float(scaled[0]), parts)
