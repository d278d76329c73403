"""What a system says of each row of one segment, in z-scores. The `kalman` step gives the same.

A step's mean updates the state once the step is over. Until then each row is set against the
prediction alone, with `scatter`, the variance of rows about their step's mean, as further noise.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from seatrue.tracks import kalman
from seatrue.tracks.kalman import States, System
from seatrue_shared.steps.kalman import ABSURD

_CHUNK_ROWS = 1024


class Estimate(NamedTuple):
    mean: np.ndarray  # (rows, variables)
    sd: np.ndarray


class Causal(NamedTuple):
    forecast: Estimate
    filled: Estimate  # meant for what the row lacks
    ahead: Estimate  # with no variables unless there is a horizon
    surprise: np.ndarray  # (rows,)


def believable(z: np.ndarray) -> np.ndarray:
    return np.where(np.abs(z) <= ABSURD, z, np.nan)


def row_model(system: System, scatter: np.ndarray, horizon: int) -> tuple[np.ndarray, np.ndarray]:
    """The loadings and noise of a row's readings, then of those `horizon` steps later."""
    noise = system.R + np.diag(scatter)
    if not horizon:
        return system.C, noise
    transition, drift = kalman.ahead(system, horizon)
    later = noise + system.C @ drift @ system.C.T
    return np.vstack([system.C, system.C @ transition]), block_diag(noise, later)


def causal(
    loadings: np.ndarray, noise: np.ndarray, states: States, z: np.ndarray, step: np.ndarray
) -> Causal:
    """Forecast each row from earlier steps, then take in the row's own readings."""
    p = z.shape[1]
    seen = ~np.isnan(z)
    prior = states.predicted.mean[step] @ loadings.T
    error = np.nan_to_num(z - prior[:, :p])
    prior_var, mean, var = np.empty_like(prior), np.empty_like(prior), np.empty_like(prior)
    squares = np.empty(len(z))
    for start in range(0, len(z), _CHUNK_ROWS):
        rows = slice(start, start + _CHUNK_ROWS)
        # Rows of one step that lack the same variables share their covariances.
        news = np.r_[True, (np.diff(step[rows]) > 0) | np.diff(seen[rows], axis=0).any(axis=1)]
        which = np.cumsum(news) - 1
        S = loadings @ states.predicted.covariance[step[rows][news]] @ loadings.T + noise
        inverse = kalman.precision(S[:, :p, :p], seen[rows][news])
        gain, variances = S[:, :, :p] @ inverse, np.einsum("rii->ri", S)
        prior_var[rows] = variances[which]
        var[rows] = (variances - (gain * S[:, :, :p]).sum(axis=2))[which]
        mean[rows] = prior[rows] + np.einsum("rij,rj->ri", gain[which], error[rows])
        squares[rows] = np.einsum("ri,rij,rj->r", error[rows], inverse[which], error[rows])
    sd = np.sqrt(np.maximum(var, 0))
    filled = preferring(_running_means(z, step), noise, Estimate(mean[:, :p], sd[:, :p]))
    surprise = np.sqrt(squares / np.where(seen.any(axis=1), seen.sum(axis=1), np.nan))
    forecast = Estimate(prior[:, :p], np.sqrt(prior_var[:, :p]))
    return Causal(forecast, filled, Estimate(mean[:, p:], sd[:, p:]), surprise)


def smoothed(system: System, scatter: np.ndarray, states: States, track: np.ndarray) -> Estimate:
    """Each step's values given the whole track."""
    masks, pattern = kalman.patterns(~np.isnan(track))
    gain, unexplained = kalman.regression(system.R, masks)
    loading = (system.C - gain @ system.C)[pattern]
    mean = states.smoothed.mean @ system.C.T
    mean += np.einsum("tij,tj->ti", gain[pattern], np.nan_to_num(track - mean))
    var = ((loading @ states.smoothed.covariance) * loading).sum(axis=2)
    var += np.einsum("tii->ti", unexplained)[pattern] + scatter
    return preferring(track, system.R + np.diag(scatter), Estimate(mean, np.sqrt(var.clip(0))))


def lead(
    system: System, scatter: np.ndarray, mean: np.ndarray, covariance: np.ndarray, steps: int
) -> Estimate:
    """The readings some steps after each of these states."""
    loadings, noise = row_model(system, scatter, steps)
    last = slice(-len(scatter), None)
    var = ((loadings[last] @ covariance) * loadings[last]).sum(axis=2) + noise.diagonal()[last]
    return Estimate(mean @ loadings[last].T, np.sqrt(var))


def _running_means(z: np.ndarray, step: np.ndarray) -> np.ndarray:
    z = believable(z)
    if (np.diff(step) > 0).all():
        return z
    totals = pd.DataFrame(np.hstack([np.nan_to_num(z), ~np.isnan(z)])).groupby(step).cumsum()
    sums, counts = np.hsplit(totals.to_numpy(), 2)
    return sums / np.where(counts > 0, counts, np.nan)


def preferring(means: np.ndarray, noise: np.ndarray, otherwise: Estimate) -> Estimate:
    """Readings, or means of them, where there are any. Their sd is that of the noise."""
    known, sd = ~np.isnan(means), np.sqrt(noise.diagonal()[: means.shape[1]])
    return Estimate(np.where(known, means, otherwise.mean), np.where(known, sd, otherwise.sd))
