"""Known systems, and statsmodels as the oracle and the peer of the Kalman smoother."""

import numpy as np
from statsmodels.tsa.statespace.kalman_smoother import KalmanSmoother

from seatrue.tracks.kalman import System


def random_system(latents, variables, rng, full=False):
    def covariance(size):
        root = rng.normal(size=(size, 2 * size))
        return root @ root.T / (2 * size)

    A = rng.normal(size=(latents, latents))
    A *= 0.95 / np.abs(np.linalg.eigvals(A)).max()
    C = rng.normal(size=(variables, latents)) / np.sqrt(latents)
    R = 0.3 * covariance(variables)
    R = R if full else np.diag(R.diagonal())
    return System(A, 0.2 * covariance(latents), C, R, rng.normal(size=latents), covariance(latents))


def with_gaps(tracks, share, rng):
    return [np.where(rng.random(track.shape) < share, np.nan, track) for track in tracks]


def statsmodels_smoother(system, track, **options):
    p, k = system.C.shape
    smoother = KalmanSmoother(p, k, **options)
    smoother.bind(np.ascontiguousarray(track))
    smoother["transition"], smoother["state_cov"] = system.A, system.Q
    smoother["design"], smoother["obs_cov"] = system.C, system.R
    smoother["selection"] = np.eye(k)
    smoother.initialize_known(system.m0, system.P0)
    return smoother
