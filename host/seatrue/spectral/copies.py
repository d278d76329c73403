"""Rows that are near copies of each other, where the user has named no samples and no groups.

Split apart, such rows vouch for each other: RMSECV then picks too light a penalty, and the interval
comes out many times too narrow. Keeping rows together without need costs next to nothing.
"""

import numpy as np
from scipy.stats import spearmanr
from sklearn.neighbors import NearestNeighbors

from seatrue.validation import blocks

_FEWEST_GROUPS = 8
_MOST_COPIES = 16
_LEAST_SHARE = 0.2  # of the rows. A few are alike by chance, and flatter nothing.
_GAP = 5  # a copy is this many times nearer than the next spectrum
_SKETCH_ROWS, _SKETCH_CHANNELS = 1000, 64
_SERIES_ROWS = 60
_SERIES_BLOCKS = 6


def near_copies(x: np.ndarray, y: np.ndarray) -> tuple[list[np.ndarray], list[str]]:
    """Sets of labels, each alike for rows that must stay in one fold, and a note on each."""
    if (same := _same_lab_value(x, y)) is not None:
        return [same], ["Rows that share a lab value look like replicates, and kept to one fold."]
    rows = np.arange(len(x))
    distances, neighbours = _nearest(x)
    gaps = distances[:, 1:] > _GAP * distances[:, :-1]
    close = np.logical_or.accumulate(gaps[:, ::-1], axis=1)[:, ::-1]
    copied = close.any(axis=1)
    labels, notes = [], []
    if copied.mean() >= _LEAST_SHARE:
        labels.append(np.minimum(rows, np.where(close, neighbours[:, :-1], len(x)).min(axis=1)))
        notes.append(f"{copied.sum():,} spectra are near copies, and kept to their twins' folds.")
    # A table that is sorted by lab value also has like rows side by side, but is no series.
    adjacent = ~copied & (np.abs(neighbours[:, 0] - rows) <= 2)
    if len(x) >= _SERIES_ROWS and adjacent.mean() > 0.5 and abs(spearmanr(rows, y)[0]) < 0.99:
        labels.append(blocks(len(x), _SERIES_BLOCKS))
        notes.append(
            f"Neighbouring rows are alike, as in a time series, so {_SERIES_BLOCKS} blocks of "
            "them were held out whole."
        )
    return labels, notes


def _nearest(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distances to each row's nearest others, and their positions."""
    if len(x) > _SKETCH_ROWS and x.shape[1] > _SKETCH_CHANNELS:  # which keeps distances to 10%
        x = x @ np.random.default_rng(0).normal(size=(x.shape[1], _SKETCH_CHANNELS))
    count = min(_MOST_COPIES, len(x) // _FEWEST_GROUPS)
    return NearestNeighbors(n_neighbors=count, algorithm="brute").fit(x - x[0]).kneighbors()


def _same_lab_value(x: np.ndarray, y: np.ndarray) -> np.ndarray | None:
    """Replicates that were packed anew differ almost as samples do, but have one lab value."""
    values, label, counts = np.unique(y, return_inverse=True, return_counts=True)
    shared = np.mean(counts[label] > 1)
    if len(values) < _FEWEST_GROUPS or shared < _LEAST_SHARE:
        return None
    order = np.argsort(y, kind="stable")[:500]
    steps, same = np.linalg.norm(np.diff(x[order], axis=0), axis=1), np.diff(y[order]) == 0
    # The fewer rows share a value, the likelier it is chance, and the more alike they must be.
    limit = min(shared, 0.8)
    if same.any() and not same.all() and np.median(steps[same]) > limit * np.median(steps[~same]):
        return None
    common = counts[label] > len(y) / 4  # such as a detection limit, which is no one sample
    return np.where(common, len(y) + np.arange(len(y)), label)
