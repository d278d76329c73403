"""The three linear classifiers: regression to the nearest class, softmax, and the SVM."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from seatrue import parallel
from seatrue.ph import solvers
from seatrue.ph.rows import Rows
from seatrue.ph.rule import choose
from seatrue_shared.errors import SeatrueError
from seatrue_shared.names import unknown
from seatrue_shared.steps.classes import pairs

RULES = {"mlr": "edges", "softmax": "largest", "svm": "votes"}
SCALINGS = ("zscore", "minmax")
# From the strongest penalty to the weakest, so that the first of equal scores is the simplest.
_STRENGTHS = {"softmax": 10.0 ** np.arange(-1, -7, -1), "svm": 10.0 ** np.arange(-2, 3)}
# A few coefficients are settled by far fewer rows than a record has. Only the final fit takes all.
_SEARCH_ROWS = 4000
_FOLD_ROWS = 20_000


def class_weights(given: str | Mapping[float, float] | None, rows: Rows) -> np.ndarray | None:
    """A weight for each class, or None for "balanced"."""
    if isinstance(given, str):
        if given != "balanced":
            raise SeatrueError(unknown("class weight", given, ["balanced"]))
        return None
    names = rows.classes.names
    weights = np.ones(len(names))
    for level, weight in (given or {}).items():
        at = rows.classes.of(np.array(level, dtype=float))
        if not np.isclose(level, [rows.classes.levels[at], float(names[at])]).any():
            raise SeatrueError(f"There is no class {level:g}. The classes are {', '.join(names)}.")
        if not 1e-6 <= weight <= 1e6:
            raise SeatrueError(f"A class weight must be from 1e-6 to 1e6, not {weight}.")
        weights[at] = weight
    return weights


class Fit(NamedTuple):
    """`theta` has an intercept and slopes in each row, for inputs as (x − center) / scale."""

    theta: np.ndarray
    center: np.ndarray
    scale: np.ndarray

    def planes(self) -> np.ndarray:
        """The same for the inputs in their own units."""
        slopes = self.theta[:, 1:] / self.scale
        return np.column_stack([self.theta[:, 0] - slopes @ self.center, slopes])

    def rescaled(self, center: np.ndarray, scale: np.ndarray) -> np.ndarray:
        """`theta` for another scaling."""
        planes = self.planes()
        slopes = planes[:, 1:] * np.where(scale < np.inf, scale, 0)
        return np.column_stack([planes[:, 0] + planes[:, 1:] @ center, slopes])

    def scores(self, x: np.ndarray) -> np.ndarray:
        return self.theta[:, :1] + self.theta[:, 1:] @ ((x - self.center) / self.scale).T


@dataclass
class Linear:
    """One method on one set of rows. `strength` is λ for softmax and C for the SVM.

    `weights` has one for each class, or is None to balance the classes in each training set.
    """

    rows: Rows
    method: str
    scaling: str
    weights: np.ndarray | None
    seed: int = 0
    strength: float = np.nan

    def on(self, rows: Rows) -> "Linear":
        return replace(self, rows=rows)

    def term_names(self) -> list[str]:
        """What each row of a fit stands for."""
        names = self.rows.classes.names
        if self.method == "svm":
            return [f"{names[high]} vs {names[low]}" for low, high in pairs(len(names))]
        return names if self.method == "softmax" else ["pH"]

    def _class_weights(self, labels: np.ndarray) -> np.ndarray:
        if self.weights is not None:
            return self.weights
        rows = np.bincount(labels, minlength=len(self.rows.classes.levels))
        return len(labels) / np.count_nonzero(rows) / np.maximum(rows, 1)

    def _path(
        self, fold: int, keep: list[int], strengths: list[float], starts: list[Fit] | None = None
    ) -> list[Fit]:
        """A fit to the fold's training rows at each strength, from `starts` or the one before."""
        rows, train = self.rows, self.rows.training[fold]
        labels = rows.labels[train]
        z = np.ones((1 + len(keep), len(labels)))
        x = z[1:]
        for column, j in zip(x, keep, strict=True):
            column[:] = rows.x[:, j][train]
        if self.scaling == "minmax":
            center, scale = x.min(axis=1), np.ptp(x, axis=1)
        else:
            center, scale = x.mean(axis=1), x.std(axis=1)
        scale[scale <= 1e-12 * np.abs(center)] = np.inf  # constant in this fold, so left out
        x -= center[:, None]
        x /= scale[:, None]
        weights = self._class_weights(labels)
        if self.method == "mlr":
            weighted = z * weights[labels]
            theta = np.linalg.lstsq(weighted @ z.T, weighted @ rows.ph[train], rcond=1e-12)[0]
            return [Fit(theta[None], center, scale)]
        solve = solvers.softmax if self.method == "softmax" else solvers.one_against_one
        theta, fits = np.zeros((len(self.term_names()), len(z))), []
        for i, strength in enumerate(strengths):
            start = starts[i].rescaled(center, scale) if starts else theta
            theta = solve(z, labels, weights * rows.stride, strength, start)
            fits.append(Fit(theta, center, scale))
        return fits

    def fits(self, keep: list[int]) -> list[Fit]:
        """A fit for each fold, and a last one to all rows."""
        few = self if self.method == "mlr" else self.on(self.rows.sample(_FOLD_ROWS, self.seed))
        strengths = [self.strength]
        whole = few._path(-1, keep, strengths)
        folds = parallel.each(
            lambda fold: few._path(fold, keep, strengths, whole)[0],
            range(len(self.rows.held_out)),
            "Holding out each fold",
        )
        return folds + (whole if few.rows is self.rows else self._path(-1, keep, strengths, whole))

    def _labels(self, fit: Fit, x: np.ndarray) -> np.ndarray:
        classes = self.rows.classes
        if self.method == "mlr":
            return classes.of(fit.scores(x)[0])
        return choose(RULES[self.method], fit.scores(x), len(classes.levels))

    def held_out(self, keep: list[int], fits: list[Fit] | None = None) -> np.ndarray:
        """The level of each row's class, by the fit that did not see it."""
        x, labels = self.rows.x[:, keep], np.empty(len(self.rows.ph), dtype=int)
        for fit, test in zip(fits or self.fits(keep), self.rows.held_out, strict=False):
            labels[test] = self._labels(fit, x[test])
        return self.rows.classes.levels[labels]

    def spread(self, fits: list[Fit], inputs: list[str]) -> pd.DataFrame:
        """The mean and standard deviation of each coefficient over the folds."""
        thetas = np.array([fit.theta.ravel() for fit in fits[:-1]])
        index = pd.MultiIndex.from_product(
            [self.term_names(), ["intercept", *inputs]], names=["score", "input"]
        )
        return pd.DataFrame({"mean": thetas.mean(0), "sd": thetas.std(0)}, index).reset_index()

    def planes(self, fit: Fit) -> np.ndarray:
        """The scores that the method's rule takes."""
        planes = fit.planes()
        if self.method == "mlr":
            planes = planes.repeat(len(self.rows.classes.edges), axis=0)
            planes[:, 0] -= self.rows.classes.edges
        return planes

    def search(self, keep: list[int]) -> pd.DataFrame:
        """The held-out loss at each strength: log loss for softmax, errors for the SVM."""
        few = self.on(self.rows.sample(_SEARCH_ROWS, self.seed))
        rows, strengths = few.rows, _STRENGTHS[self.method].tolist()
        weights = few._class_weights(rows.labels)[rows.labels]
        whole = few._path(-1, keep, strengths)

        def losses(fold: int) -> list[float]:
            # No penalty helps with a class that the fold never saw, and its loss would swamp all.
            test = rows.held_out[fold]
            seen = np.bincount(rows.labels, rows.training[fold]) > 0
            test = test[seen[rows.labels[test]]]
            x, labels = rows.x[test][:, keep], rows.labels[test]
            totals = []
            for fit in few._path(fold, keep, strengths, whole):
                if self.method == "softmax":
                    loss = -solvers.log_softmax(fit.scores(x))[labels, np.arange(len(test))]
                else:
                    loss = few._labels(fit, x) != labels
                totals.append(loss @ weights[test])
            return totals

        totals = parallel.each(losses, range(len(rows.held_out)), "Choosing the penalty")
        return pd.DataFrame({"strength": strengths, "loss": np.sum(totals, 0) / weights.sum()})
