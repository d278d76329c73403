import numpy as np
import pytest

from rig.tracks import random_system, statsmodels_smoother, with_gaps
from seatrue.tracks import em, estimates, kalman
from seatrue.tracks.simulate import draw


def standardised(tracks):
    values = np.concatenate(tracks)
    return [(track - np.nanmean(values, 0)) / np.nanstd(values, 0) for track in tracks]


def never_falls(history):
    return np.isfinite(history).all() and np.diff(history).min() > -1e-7 * np.abs(history).max()


def test_one_iteration_is_the_textbook_update_from_statsmodels_moments():
    rng = np.random.default_rng(0)
    system = random_system(3, 4, rng)
    tracks = draw(system, [12, 1, 30, 5, 12, 20], rng)
    tracks[:2] = with_gaps(tracks[:2], 0.3, rng)
    runs = [statsmodels_smoother(system, track, tolerance=0).smooth() for track in tracks]
    x = [run.smoothed_state.T for run in runs]
    xx = [r.smoothed_state_cov.T + m[:, :, None] * m[:, None] for r, m in zip(runs, x, strict=True)]
    across = sum(
        run.smoothed_state_autocov[..., :-1].sum(axis=2) + m[1:].T @ m[:-1]
        for run, m in zip(runs, x, strict=True)
    )
    A = across @ np.linalg.inv(sum(moment[:-1].sum(axis=0) for moment in xx))
    Q = (sum(moment[1:].sum(axis=0) for moment in xx) - A @ across.T) / (80 - 6)
    m0 = np.mean([m[0] for m in x], axis=0)
    P0 = np.mean([moment[0] for moment in xx], axis=0) - np.outer(m0, m0)
    C, R = np.empty((4, 3)), np.zeros((4, 4))
    for i, y in enumerate(np.concatenate(tracks).T):
        seen = ~np.isnan(y)
        yx = y[seen] @ np.concatenate(x)[seen]
        C[i] = np.linalg.solve(np.concatenate(xx)[seen].sum(axis=0), yx)
        R[i, i] = (y[seen] @ y[seen] - C[i] @ yx) / seen.sum()
    ours = em.Learner(tracks).iterate(system).system
    for mine, theirs in zip(ours, (A, Q, C, R, m0, P0), strict=True):
        np.testing.assert_allclose(mine, theirs, rtol=0, atol=1e-8)


def test_the_update_of_a_full_noise_matrix_has_the_slope_of_the_likelihood():
    """Fisher's identity: what EM maximises has the likelihood's own gradient where it starts."""
    rng = np.random.default_rng(1)
    system = random_system(2, 4, rng, full=True)
    (track,) = with_gaps(draw(system, [80], rng), 0.4, rng)
    _, new, spread = em.Learner([track], full=True).iterate(system)
    shift, inverse = new.C - system.C, np.linalg.inv(system.R)
    slopes = {
        "C": 80 * inverse @ shift @ spread,
        "R": 40 * inverse @ (new.R + shift @ spread @ shift.T - system.R) @ inverse,
    }
    for name, slope in slopes.items():
        nudge = 1e-6 * getattr(random_system(2, 4, rng, full=True), name)
        moved = (system._replace(**{name: getattr(system, name) + s * nudge}) for s in (1, -1))
        up, down = (statsmodels_smoother(other, track).loglike() for other in moved)
        assert (up - down) / 2 == pytest.approx((slope * nudge).sum(), rel=1e-5)


@pytest.mark.parametrize("full", [False, True])
@pytest.mark.parametrize("missing", [0, 0.5])
def test_the_likelihood_never_falls(full, missing):
    rng = np.random.default_rng(2)
    tracks = draw(random_system(3, 4, rng, full), rng.integers(1, 40, 20), rng)
    learner = em.Learner(with_gaps(tracks, missing, rng), full)
    system, plain = random_system(5, 4, rng), []
    for _ in range(30):
        likelihood, system, _ = learner.iterate(system)
        plain.append(likelihood)
    assert never_falls(plain)
    assert never_falls(learner.fit(learner.start(5), 0, 30).history)


@pytest.mark.parametrize("full", [False, True])
def test_planted_dynamics_and_noise_are_recovered(full):
    rng = np.random.default_rng(3)
    cos, sin = 0.9 * np.cos(0.5), 0.9 * np.sin(0.5)
    A = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 0.97]])
    truth = random_system(3, 5, rng, full)
    truth = truth._replace(A=A, R=truth.R / 4)
    learner = em.Learner(with_gaps(draw(truth, rng.integers(5, 200, 120), rng), 0.3, rng), full)
    fitted = learner.fit(learner.start(3), 0.0002, 200).system
    assert learner.iterate(fitted).log_likelihood > learner.iterate(truth).log_likelihood
    np.testing.assert_allclose(
        *(np.sort(np.linalg.eigvals(s.A)) for s in (fitted, truth)), atol=0.015
    )
    np.testing.assert_allclose(fitted.R, truth.R, atol=0.04)
    # Data hardly tells a full R from the state's own noise, but it does fix their sum.
    np.testing.assert_allclose(*(s.C @ s.Q @ s.C.T + s.R for s in (fitted, truth)), atol=0.04)


@pytest.mark.parametrize("full", [False, True])
def test_collinear_inputs_stay_stable(full):
    rng = np.random.default_rng(4)
    pairs = draw(random_system(2, 2, rng), [50] * 10, rng)
    copies = standardised([pair @ [[1, 0, 1, 1, -3], [0, 1, 0, 1, 2]] for pair in pairs])
    tracks = with_gaps(copies, 0.1, rng)
    learner = em.Learner(tracks, full)
    fit = learner.fit(learner.start(8), 0, 40)
    assert len(fit.history) == 41
    assert never_falls(fit.history)
    states = kalman.smooth(fit.system, tracks[0])
    errors = estimates.smoothed(fit.system, np.zeros(5), states, tracks[0]).mean - copies[0]
    assert np.abs(errors).max() < 0.05  # each gap is filled from the copies


def test_a_long_smooth_track_with_a_dead_sensor_stays_stable():
    rng = np.random.default_rng(5)
    speed = rng.normal(size=50_000).cumsum()
    (track,) = standardised([np.column_stack([speed.cumsum(), speed, rng.normal(size=50_000)])])
    track[500:, 2] = np.nan
    learner = em.Learner([track])
    fit = learner.fit(learner.start(4), 0, 6)
    assert never_falls(fit.history)
    system = em.for_new_tracks(fit, 1)
    states = kalman.smooth(system, track)
    errors = (states.predicted.mean @ system.C.T - track)[100:, 0]
    assert errors.std() < 0.2 * np.diff(track[:, 0]).std()
    assert np.linalg.eigvalsh(states.smoothed.covariance).min() > -1e-9


@pytest.mark.parametrize("turn", [0, 0.4])
def test_a_mode_that_grows_is_held_and_tight_relations_are_kept(turn):
    A = np.array([[1.002, 0.1, 0], [0, 0.9, -turn], [0, turn, 0.98]])
    system = random_system(3, 2, np.random.default_rng(6))._replace(A=A, Q=np.diag([1e-12, 1, 1]))
    held = em.for_new_tracks(em.Fit(system, np.eye(3), np.zeros(1), True), 5).A
    assert 0.999 < np.abs(np.linalg.eigvals(held)).max() < 1 + 1e-12
    np.testing.assert_allclose(held[0], A[0], atol=1e-6)  # the row with no noise
    np.testing.assert_allclose(held, A, atol=0.03)  # the turning pair is 2% too large
