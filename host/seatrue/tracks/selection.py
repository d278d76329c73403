"""Cross-validation over drifters: the latent size, held-out skill and the widths of intervals."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from seatrue import parallel, validation
from seatrue.tracks import em, kalman
from seatrue.tracks.kalman import System
from seatrue_shared.errors import SeatrueError

_LADDER = (1, 2, 3, 4, 5, 6, 8, 12, 16, 24, 32)
_STEPS_A_LATENT = 15
_MOST_STEPS = 30_000  # more would sharpen the choice little, and take as much longer
_LOOSER = 15  # held-out skill settles long before the parameters do
_NEGLIGIBLE = 0.002  # of log-likelihood a value: as much as an error of 0.2% in each forecast
_PATIENCE = 2  # sizes that bring nothing: one latent more cannot add an oscillation
_BLOCKS_A_FOLD = 3
_LARGEST_SHARE = 0.75


@dataclass(frozen=True)
class Trainer:
    """How a system is fitted. `cut` turns a training track into the pieces that EM sees."""

    full: bool
    tolerance: float
    iterations: int
    cut: Callable[[np.ndarray], list[np.ndarray]]

    def pieces(self, tracks: Sequence[np.ndarray]) -> list[np.ndarray]:
        return [piece for track in tracks for piece in self.cut(track)]

    def trial(self, latents: int, pieces: list[np.ndarray]) -> System:
        learner = em.Learner(pieces, self.full)
        fit = learner.fit(learner.start(latents), _LOOSER * self.tolerance, self.iterations)
        return em.for_new_tracks(fit, len(pieces))


class Piece(NamedTuple):
    """Consecutive steps that are held out together."""

    steps: slice
    drifter: int
    fold: int


class Trial(NamedTuple):
    systems: list[System]  # one for each fold
    log_likelihood: np.ndarray  # held out, by drifter


def deal(
    means: np.ndarray, edges: np.ndarray, ids: np.ndarray, folds: int, seed: int
) -> list[Piece]:
    """Give each drifter, with all its segments, to a fold.

    If one drifter has nearly all the readings, the others could not stand in for it, so blocks of
    time are dealt instead.
    """
    filled = np.r_[0, np.cumsum(np.isfinite(means).any(axis=1))]
    drifter = pd.factorize(ids)[0]
    sizes = np.bincount(drifter, np.maximum(np.diff(filled[edges]) - 1, 0))
    if sizes.max() > _LARGEST_SHARE * sizes.sum():
        cuts = np.linspace(0, filled[-1], _BLOCKS_A_FOLD * folds, endpoint=False)
        edges = np.union1d(edges, np.searchsorted(filled, cuts))
        drifter, sizes = np.arange(len(edges) - 1), np.diff(filled[edges])
    order = np.random.default_rng(seed).permutation(len(sizes))
    order = order[: max(2 * folds, np.searchsorted(np.cumsum(sizes[order]), _MOST_STEPS) + 1)]
    # Dealt in order of length, the folds come out about equally large.
    order = order[np.argsort(-sizes[order], kind="stable")]
    fold = dict(zip(order, validation.by_group(np.arange(len(order)), folds), strict=True))
    spans = zip(edges[:-1], edges[1:], drifter, strict=True)
    return [Piece(slice(low, high), d, fold[d]) for low, high, d in spans if d in fold]


def ladder(variables: int, steps: int) -> list[int]:
    most = max(1, min(max(2 * variables, 4), steps // _STEPS_A_LATENT))
    return [size for size in _LADDER if size <= most]


def choose(
    trainer: Trainer, means: np.ndarray, pieces: list[Piece], sizes: list[int], climb: bool
) -> tuple[int, dict[int, Trial]]:
    """The smallest size that is as good as the best, and every trial that was made.

    To `climb` is to start at about one latent a variable, and go on only while that pays.
    """
    split = np.array([piece.fold for piece in pieces])
    tracks = [means[piece.steps] for piece in pieces]
    folds = list(validation.folds(split))
    training = [trainer.pieces([tracks[i] for i in kept]) for kept, _ in folds]
    if min(sum(len(piece) - 1 for piece in kept) for kept in training) <= sizes[-1]:
        raise SeatrueError(
            "Too few steps are left to train on once a fold is held out. Add tracks, or give "
            "more --folds or fewer --latents."
        )
    trials: dict[int, Trial] = {}
    negligible = _NEGLIGIBLE * sum(np.isfinite(track).sum() for track in tracks)

    def best_with(size: int) -> int:
        systems = parallel.each(partial(trainer.trial, size), training, f"Trying {size} latents")
        scores = np.empty(len(pieces))
        for system, (_, held) in zip(systems, folds, strict=True):
            scores[held] = kalman.log_likelihoods(system, [tracks[i] for i in held])
        by_drifter = pd.Series(scores).groupby([piece.drifter for piece in pieces]).sum()
        trials[size] = Trial(systems, by_drifter.to_numpy())
        losses = shortfalls(trials).items()
        return min(size for size, (loss, error) in losses if loss <= max(error, negligible))

    if not climb:
        return [best_with(size) for size in sizes][-1], trials
    start = max(0, sum(size <= means.shape[1] for size in sizes) - 1)
    for size in sizes[start:]:
        best = best_with(size)
        if sizes.index(size) >= sizes.index(best) + _PATIENCE:
            break
    for size in reversed(sizes[:start]):
        if best > min(trials):
            break
        best = best_with(size)
    return best, trials


def shortfalls(trials: dict[int, Trial]) -> dict[int, tuple[float, float]]:
    """How far each size's likelihood lies below the best, and the standard error of that."""
    best = max((trial.log_likelihood for trial in trials.values()), key=np.sum)
    losses = {size: best - trials[size].log_likelihood for size in sorted(trials)}
    return {size: (d.sum(), np.sqrt(len(d)) * d.std()) for size, d in losses.items()}
