import numpy as np
import pytest

from rig.tracks import random_system, statsmodels_smoother, with_gaps
from seatrue.tracks import estimates, kalman
from seatrue.tracks.simulate import draw


def close(ours, theirs):
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-8)


@pytest.mark.parametrize(("latents", "variables"), [(1, 1), (3, 5), (11, 12), (14, 2)])
@pytest.mark.parametrize("full", [False, True])
@pytest.mark.parametrize("missing", [0, 0.4])
def test_filter_smoother_and_likelihood_equal_statsmodels(latents, variables, full, missing):
    rng = np.random.default_rng(latents)
    system = random_system(latents, variables, rng, full)
    (track,) = with_gaps(draw(system, [60], rng), missing, rng)
    if missing:
        track[[0, 20, 21, 22, -1]] = np.nan
    ours = kalman.smooth(system, track)
    theirs = statsmodels_smoother(system, track, tolerance=0).smooth()
    close(ours.predicted.mean, theirs.predicted_state.T[:-1])
    close(ours.predicted.covariance, theirs.predicted_state_cov.T[:-1])
    close(ours.filtered.mean, theirs.filtered_state.T)
    close(ours.filtered.covariance, theirs.filtered_state_cov.T)
    close(ours.smoothed.mean, theirs.smoothed_state.T)
    close(ours.smoothed.covariance, theirs.smoothed_state_cov.T)
    close(ours.log_likelihood, theirs.llf_obs.sum())


def test_tracks_that_share_a_recursion_keep_their_own_likelihoods():
    rng = np.random.default_rng(0)
    system = random_system(3, 2, rng)
    tracks = draw(system, [5, 1, 30, 2, 30, 9, 1, 14, 7], rng)
    tracks[::3] = with_gaps(tracks[::3], 0.5, rng)
    theirs = [statsmodels_smoother(system, track, tolerance=0).loglike() for track in tracks]
    close(kalman.log_likelihoods(system, tracks), theirs)


def test_filling_and_forecasting_equal_conditioning_one_big_normal():
    rng = np.random.default_rng(1)
    system, steps, p = random_system(2, 3, rng, full=True), 9, 3
    powers = [np.linalg.matrix_power(system.A, t) for t in range(steps)]
    mix = np.block([[powers[t - s] * (s <= t) for s in range(steps)] for t in range(steps)])
    mix = np.kron(np.eye(steps), system.C) @ mix
    shocks = np.kron(np.eye(steps), system.Q)
    shocks[:2, :2] = system.P0
    mean, joint = mix[:, :2] @ system.m0, mix @ shocks @ mix.T + np.kron(np.eye(steps), system.R)
    (track,) = with_gaps(draw(system, [steps], rng), 0.3, rng)
    track[6:] = np.nan
    seen = ~np.isnan(track.ravel())
    gain = joint[:, seen] @ np.linalg.inv(joint[np.ix_(seen, seen)])
    mean = (mean + gain @ (track.ravel() - mean)[seen]).reshape(steps, p)
    sd = np.sqrt(np.abs(np.diag(joint - gain @ joint[seen]))).reshape(steps, p)

    states, gaps = kalman.smooth(system, track), np.isnan(track)
    filled = estimates.smoothed(system, np.zeros(p), states, track)
    close(filled.mean, mean)
    close(filled.sd[gaps], sd[gaps])
    later = estimates.lead(system, np.zeros(p), *states.filtered, 3)
    close(later.mean[5], mean[8])
    close(later.sd[5], sd[8])
