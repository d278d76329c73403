"""Splits that respect time or groups, scores, and intervals from held-out residuals.

Neighbouring rows of a sensor record are nearly copies, so a shuffled split flatters any model.
A split is an array that gives each row's fold; `folds` turns it into scikit-learn's index pairs.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from seatrue.storage import stored
from seatrue_shared.errors import SeatrueError

COVERAGE = 0.9
Z_90 = 1.6448536269514722  # the half-width of a normal 90% interval, in standard deviations


def blocks(rows: int, count: int) -> np.ndarray:
    """Contiguous blocks of nearly equal size, for rows in time order."""
    if not 2 <= count <= rows:
        raise SeatrueError(f"{rows} rows cannot make {count} folds. Use 2 to {rows}, or add rows.")
    return np.arange(rows) * count // rows


def by_group(groups: ArrayLike, count: int) -> np.ndarray:
    """Deal the sorted groups to at most `count` folds in turn, so that no group is split."""
    codes, names = pd.factorize(np.asarray(groups), sort=True, use_na_sentinel=False)
    if len(names) < 2:
        raise SeatrueError("All rows are in one group, so none can be held out. Split another way.")
    return codes % count


def folds(split: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Training and held-out rows for each fold. Rows of fold −1 are never held out."""
    for fold in np.unique(split[split >= 0]):
        yield np.flatnonzero(split != fold), np.flatnonzero(split == fold)


@stored("validation.scores")
class Scores(NamedTuple):
    rmse: float
    mae: float
    bias: float  # predicted minus observed
    r2: float
    rows: int


def rms(values: ArrayLike) -> float:
    """Root mean square of the values that are present."""
    values = np.asarray(values, dtype=float)
    present = values[np.isfinite(values)]
    return float(np.sqrt(np.mean(present**2))) if present.size else np.nan


def score(observed: ArrayLike, predicted: ArrayLike) -> Scores:
    """Scores over the rows where both are present."""
    observed = np.asarray(observed, dtype=float)
    errors = np.asarray(predicted, dtype=float) - observed
    present = np.isfinite(errors)
    if not present.any():
        return Scores(np.nan, np.nan, np.nan, np.nan, 0)
    errors, variance = errors[present], observed[present].var()
    rmse = rms(errors)
    r2 = float(1 - rmse**2 / variance) if variance else np.nan
    return Scores(rmse, float(np.abs(errors).mean()), float(errors.mean()), r2, len(errors))


def half_width(residuals: ArrayLike) -> float:
    """Half-width of the 90% interval: the conformal quantile of held-out absolute residuals."""
    sizes = np.abs(np.asarray(residuals, dtype=float))
    sizes = sizes[np.isfinite(sizes)]
    return float(np.quantile(sizes, min(1.0, COVERAGE * (1 + 1 / len(sizes)))))


def coverage(residuals: ArrayLike, half_widths: ArrayLike) -> float:
    """The share of the residuals that lie within their interval."""
    margins = np.asarray(half_widths) - np.abs(np.asarray(residuals, dtype=float))
    return float(np.mean(margins[np.isfinite(margins)] >= 0))
