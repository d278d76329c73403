"""The choices that a GAM makes from its Gram matrices: penalty, drift, correlates and weights.

Errors of neighbouring rows are alike, so a gain counts only if it shows across blocks of time.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from seatrue.splines import Grams

PENALTIES = 10.0 ** np.array(
    [1, 0, *np.arange(-1, -7, -0.5), -7, -8, -9, -10]
)  # from a straight line to no smoothing
_MAD_TO_SD = 1.4826


def clear_gain(before: np.ndarray, after: np.ndarray, margin: float, sigmas: float) -> bool:
    """Whether RMSE falls by the share `margin`, and by `sigmas` standard errors over the folds.

    Gains are ratios, so that the fold with the least training data does not drown the others.
    """
    gains = np.log(before.clip(1e-300) / after.clip(1e-300)) / 2
    error = gains.std(ddof=1) / np.sqrt(len(gains))
    return bool(gains.mean() > max(-np.log(1 - margin), sigmas * error))


def blocked_errors(grams: Grams, keep: Sequence[int]) -> np.ndarray:
    """Held-out mean squared errors, shaped (PENALTIES, blocks)."""
    return np.array([grams.cross_validate(penalty, keep) for penalty in PENALTIES])


def stiffest_unbeaten(errors: np.ndarray) -> float:
    """The largest penalty whose `blocked_errors` the best one does not clearly beat."""
    best = errors[errors.mean(axis=1).argmin()]
    beaten = [clear_gain(each, best, margin=0, sigmas=1) for each in errors]
    return float(PENALTIES[beaten.index(False)])


def gcv(grams: Grams, keep: Sequence[int]) -> np.ndarray:
    """n·RSS / (n − tr A)² at PENALTIES. It trusts rows to be independent, and so smooths less."""
    rows = grams.sums[:, 0, 0].sum()
    fitted, freedom = np.array([grams.fit_quality(penalty, keep) for penalty in PENALTIES]).T
    return fitted / np.maximum(1 - freedom / rows, 1e-9) ** 2


def forward_errors(grams: Grams, penalty: float, keep: Sequence[int]) -> np.ndarray:
    """Mean squared errors of fits to the past, from 40% of it on, over the future that each is
    meant for: half as long again."""
    count = len(grams.sums)
    cuts, block = np.arange(max(2, round(0.4 * count)), count)[:, None], np.arange(count)
    future = (block >= cuts) & (block < 1.5 * cuts)
    return grams.errors(grams.solve(penalty, keep, 1.0 * (block < cuts)), 1.0 * future)


def select_by_bic(
    grams: Grams, penalty: float, keep: Sequence[int], optional: Sequence[int]
) -> tuple[list[int], pd.DataFrame]:
    """Drop terms while that lowers BIC = n ln(RSS/n) + k ln n, with k the effective freedom.

    The table's ΔBIC is what leaving a term out costs: negative for those that were dropped.
    """
    rows = grams.sums[:, 0, 0].sum()

    def bic(terms: Sequence[int]) -> float:
        error, freedom = grams.fit_quality(penalty, terms)
        return rows * np.log(max(error, 1e-14 * grams.sd**2)) + freedom * np.log(rows)

    keep, optional = list(keep), list(optional)
    costs: dict[int, float] = {}
    while True:
        whole = bic(keep)
        costs |= {j: bic([k for k in keep if k != j]) - whole for j in keep}
        weakest = min(optional, key=costs.__getitem__, default=None)
        if weakest is None or costs[weakest] >= 0:
            break
        keep.remove(weakest)
        optional.remove(weakest)
    table = [(grams.terms[j].name, cost, j in keep) for j, cost in costs.items()]
    return keep, pd.DataFrame(table, columns=["term", "ΔBIC", "kept"])


def robust_weights(residuals: np.ndarray) -> np.ndarray:
    """Hampel's weights: full within 2.5 robust standard deviations, none past 12."""
    size = np.abs(residuals - np.median(residuals))
    size /= _MAD_TO_SD * np.median(size) or size.mean() or 1
    return np.interp(size, [0, 2.5, 6, 12], [0, 2.5, 2.5, 0]).clip(1e-9) / size.clip(1e-9)
