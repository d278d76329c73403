"""Partial least squares and principal component regression, for all folds and sizes at once.

scikit-learn refits for every fold and number of components. Here one matrix product advances
every fold by one component. The tests hold the results equal to scikit-learn's.
"""

import numpy as np
from scipy.linalg import eigh, solve_triangular

from seatrue.spectral.ridge import RANK_TOLERANCE, Axes
from seatrue.validation import folds


def pls_scores(
    x: np.ndarray, y: np.ndarray, training: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Scores (folds, count, rows), and weights (folds, count, columns).

    `training` (folds, rows) marks each fold's training rows. Scores are centred and orthonormal
    over those, and extend to the other rows. They are zero once a fold has nothing left to explain.
    """
    mask = training.astype(float)
    share = mask / mask.sum(axis=1, keepdims=True)
    rest = mask * (y - (share @ y)[:, None])
    scores = np.zeros((len(mask), count, len(y)))
    weights = np.empty((len(mask), count, x.shape[1]))
    floor = RANK_TOLERANCE * np.linalg.norm(x)
    for a in range(count):
        w = weights[:, a] = rest @ x
        t = w @ x.T
        t -= np.einsum("fn,fn->f", t, share)[:, None]
        earlier = scores[:, :a]
        for _ in range(2):  # once leaves rounding errors that later components magnify
            t -= ((earlier @ (t * mask)[..., None]).swapaxes(1, 2) @ earlier)[:, 0]
        size = np.sqrt(np.einsum("fn,fn,fn->f", t, t, mask))
        t /= np.where(size > floor * np.linalg.norm(w, axis=1), size, np.inf)[:, None]
        scores[:, a] = t
        rest -= np.einsum("fn,fn->f", t, rest)[:, None] * t * mask
    return scores, weights


def pls_coefficients(x: np.ndarray, y: np.ndarray, count: int) -> np.ndarray:
    """The regression vector for centred x and y."""
    scores, weights = (a[0] for a in pls_scores(x, y, np.ones((1, len(y)), bool), count))
    used = scores.any(axis=1)
    scores, weights = scores[used], weights[used]
    return solve_triangular(scores @ x @ weights.T, scores @ y) @ weights


def pls_held_out(x: np.ndarray, y: np.ndarray, split: np.ndarray, count: int) -> np.ndarray:
    """Each row's error when its fold is left out, for 1 to `count` components: (rows, count)."""
    x, y = x - x.mean(axis=0), y - y.mean()
    training = split != np.arange(split.max() + 1)[:, None]
    if len(x) < min(x.shape[1], 2 * len(training)):
        x = np.transpose(np.linalg.qr(x.T, mode="r"))  # the same inner products, in fewer columns
    scores, _ = pls_scores(x, y, training, count)
    means = training @ y / training.sum(axis=1)
    slopes = (scores @ (training * (y - means[:, None]))[..., None])[..., 0]
    terms = scores[split, :, np.arange(len(y))] * slopes[split]
    return (y - means[split])[:, None] - terms.cumsum(axis=1)


def pcr_coefficients(axes: Axes, y: np.ndarray, count: int) -> np.ndarray:
    return axes.right[:, :count] @ (y @ axes.left[:, :count] / axes.singular[:count])


def pcr_held_out(axes: Axes, y: np.ndarray, split: np.ndarray, count: int) -> np.ndarray:
    """As `pls_held_out`, for a centred y. Each fold finds its own components."""
    scores, errors = axes.scores, np.empty((len(y), count))
    for train, test in folds(split):
        level = y[train].mean()
        power, vectors, held = fold_components(axes.singular, scores[test], len(train), count)
        # Scores sum to zero, so the fold's moments follow from the rows left out.
        moment = y @ scores - (y[test] - level) @ scores[test]
        terms = held @ vectors * (moment @ vectors / power)
        errors[test] = (y[test] - level)[:, None] - terms.cumsum(axis=1)
    return errors


def fold_components(
    singular: np.ndarray, held: np.ndarray, rows: int, count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The leading components of the `rows` that remain when the principal scores `held` leave.

    Returns their sums of squares (infinite where null), the vectors, and `held` centred anew.
    """
    mean = -held.sum(axis=0) / rows
    gram = np.diag(singular**2) - held.T @ held - rows * np.outer(mean, mean)
    power, vectors = eigh(gram, subset_by_index=(len(gram) - count, len(gram) - 1))
    power = np.where(power > 1e-14 * singular[0] ** 2, power, np.inf)
    return power[::-1], vectors[:, ::-1], held - mean
