"""Which rows score a calibration. Every split holds out a third, and keeps each group whole."""

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.metrics import pairwise_distances_chunked

from seatrue.spectral.ridge import principal_axes
from seatrue_shared.errors import SeatrueError

SPLITS = ("third", "random", "group", "kennard-stone")
_KENNARD_STONE_AXES = 64


def inseparable(spectra: np.ndarray, *labels: np.ndarray) -> np.ndarray:
    """Number the rows, giving one number to those with a spectrum or a label in common."""
    count = len(spectra)
    units = pd.factorize(np.array([hash(row.tobytes()) for row in spectra]))[0]
    for label in labels:
        others = count + pd.factorize(label, use_na_sentinel=False)[0]
        links = coo_array((np.ones(count), (units, others)), shape=(2 * count, 2 * count))
        units = pd.factorize(connected_components(links, directed=False)[1][units])[0]
    return units


def fewer_folds(split: np.ndarray, most: int) -> np.ndarray:
    """The same folds if there are at most `most`, and otherwise ten made from them."""
    return split if split.max() < most else split % 10


def held_out_rows(kind: str, spectra: np.ndarray, units: np.ndarray, seed: int) -> np.ndarray:
    """Mark the rows that take no part in the scored fits. `units` is from `inseparable`."""
    count = units.max() + 1
    if count < 3:
        raise SeatrueError(
            f"The samples form {count} groups, and holding out a third takes at least 3. "
            "Group by another column, or use the split none."
        )
    if kind == "kennard-stone":
        scores = principal_axes(spectra - spectra.mean(axis=0)).scores[:, :_KENNARD_STONE_AXES]
        means = pd.DataFrame(scores).groupby(units).mean().to_numpy()
        return ~np.isin(units, kennard_stone(means, count - count // 3))
    if kind == "random":
        units = np.random.default_rng(seed).permutation(count)[units]
    return units % 3 == 2


def kennard_stone(points: np.ndarray, count: int) -> list[int]:
    """The two rows farthest apart, then each time the row farthest from all those chosen."""
    reach = pairwise_distances_chunked(
        points, reduce_func=lambda distances, _: distances.max(axis=1), working_memory=64
    )
    chosen = [int(np.concatenate(list(reach)).argmax())]
    squares = np.einsum("ij,ij->i", points, points)
    nearest = np.full(len(points), np.inf)
    while len(chosen) < count:
        last = chosen[-1]
        nearest = np.minimum(nearest, squares + squares[last] - 2 * (points @ points[last]))
        nearest[last] = -np.inf
        chosen.append(int(nearest.argmax()))
    return chosen
