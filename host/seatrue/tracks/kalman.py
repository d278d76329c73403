"""Filter, smoother and likelihood of a linear dynamical system, over tracks of unequal length.

    x[0] ~ N(m0, P0)     x[t+1] = A x[t] + N(0, Q)     y[t] = C x[t] + N(0, R)

A track is an array of (steps, variables), with NaN for any value that is missing.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from seatrue.storage import stored

PAD = 4  # the kernel takes latents and variables in multiples of this


@stored("tracks.system")
class System(NamedTuple):
    A: np.ndarray  # (latents, latents)
    Q: np.ndarray  # (latents, latents)
    C: np.ndarray  # (variables, latents)
    R: np.ndarray  # (variables, variables)
    m0: np.ndarray  # (latents,)
    P0: np.ndarray  # (latents, latents)


class Gaussians(NamedTuple):
    mean: np.ndarray  # (steps, latents)
    covariance: np.ndarray  # (steps, latents, latents)


class States(NamedTuple):
    """The latent state at each step, given the earlier steps, this one too, and all of them."""

    predicted: Gaussians
    filtered: Gaussians
    smoothed: Gaussians
    log_likelihood: float


class Packed:
    """Tracks laid out for the kernel, once for all the iterations of a fit.

    The complete tracks form the first batch, and each other track a batch of its own. A batch is
    a run of steps, and a step a run of rows: one for each track that lasts so long, longest first.
    """

    def __init__(self, tracks: Sequence[np.ndarray]) -> None:
        lengths = np.array([len(track) for track in tracks])
        values = np.concatenate(tracks, dtype=float)
        track = np.repeat(np.arange(len(tracks)), lengths)
        age = np.arange(len(values)) - np.repeat(np.cumsum(lengths) - lengths, lengths)
        gappy = np.bincount(track, np.isnan(values).any(axis=1)) > 0
        batch = np.where(gappy[track], track + 1, 0)
        order = np.lexsort((-lengths[track], age, batch))
        self.track, batch, age, values = track[order], batch[order], age[order], values[order]
        self.y = np.nan_to_num(values)
        self.rows = run_edges(batch * lengths.max() + age)
        self.batches = run_edges(batch[self.rows[:-1]])
        self.longest = int(lengths.max())
        seen = ~np.isnan(values[self.rows[:-1]])
        self.patterns, self.pattern = patterns(seen)
        self.padded = _padded(self.y, (1,)), _padded(seen, (1,))
        self.first, self.last = age == 0, age == lengths[self.track] - 1
        self.position = np.argsort(order)  # of each row of the tracks, taken end to end


class Sweep(NamedTuple):
    """What `kernel.sweep` leaves, in the packed order."""

    means: np.ndarray
    log_likelihood: np.ndarray  # of each track
    states: np.ndarray
    smoothed: np.ndarray
    sums: np.ndarray


def sweep(system: System, packed: Packed, slots: np.ndarray | None = None) -> Sweep:
    """One pass each way. Smoothed covariances are summed by slot: by default, by pattern."""
    from seatrue.tracks import kernel  # numba takes a third of a second to import

    slots = packed.pattern if slots is None else slots
    matrices = tuple(_padded(np.atleast_2d(m), (0, 1)) for m in (*system, system.A.T, system.C.T))
    (p, k), rows, longest = matrices[2].shape, len(packed.y), packed.longest
    means, white, density = np.empty((3, rows, k)), np.empty((rows, p)), np.empty(len(slots))
    states, factors = np.empty((longest, 3, k, k)), np.empty((longest, 2, p, k))
    smoothed, sums = np.zeros((slots.max() + 1, k, k)), np.zeros((3, k, k))
    layout = *packed.padded, packed.rows, packed.batches, slots
    kernel.sweep(matrices, *layout, means, density, white, states, factors, smoothed, sums)
    by_row = np.repeat(density, np.diff(packed.rows)) - 0.5 * np.einsum("ij,ij->i", white, white)
    k = len(system.A)
    squares = (part[..., :k, :k] for part in (states, smoothed, sums))
    return Sweep(means[..., :k], np.bincount(packed.track, by_row), *squares)


def smooth(system: System, track: np.ndarray) -> States:
    """Filter and smooth one track."""
    result = sweep(system, Packed([track]), np.arange(len(track)))
    covariances = result.states[:, 0], result.states[:, 1], result.smoothed
    predicted, filtered, smoothed = map(Gaussians, result.means, covariances)
    return States(predicted, filtered, smoothed, float(result.log_likelihood[0]))


def log_likelihoods(system: System, tracks: Sequence[np.ndarray]) -> np.ndarray:
    return sweep(system, Packed(tracks)).log_likelihood


def ahead(system: System, steps: int) -> tuple[np.ndarray, np.ndarray]:
    """The transition over several steps, and the covariance that builds up on the way."""
    transition, noise = np.eye(len(system.A)), np.zeros_like(system.Q)
    for _ in range(steps):
        transition, noise = system.A @ transition, system.A @ noise @ system.A.T + system.Q
    return transition, noise


def precision(covariance: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """The inverse of a covariance over each row's seen variables, with zeros for the others."""
    pairs = seen[:, :, None] & seen[:, None, :]
    return np.linalg.inv(np.where(pairs, covariance, np.eye(seen.shape[1]))) * pairs


def regression(R: np.ndarray, seen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each mask, the matrix that takes seen noise to all noise, and the covariance left."""
    gain = R @ precision(R, seen)
    return gain, R - gain @ R


def patterns(seen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows of a mask, and which of them each row is."""
    bits = np.packbits(np.ascontiguousarray(seen), axis=1)
    _, first, which = np.unique(bits.view(f"V{bits.shape[1]}")[:, 0], True, True)
    return seen[first], which


def run_edges(keys: np.ndarray) -> np.ndarray:
    """Where each run of equal keys starts, and where the last one ends."""
    return np.r_[0, np.flatnonzero(np.diff(keys)) + 1, len(keys)]


def _padded(array: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
    """A copy in C order, with zeros added up to the sizes that the kernel multiplies."""
    shape = [size + -size % PAD * (axis in axes) for axis, size in enumerate(array.shape)]
    result = np.zeros(shape, dtype=bool if array.dtype == bool else float)
    result[: len(array), : array.shape[1]] = array
    return result
