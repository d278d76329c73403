"""One EM iteration at the size of Yan et al. (2019), on simulated tracks.

Ours is a whole iteration. A peer is timed on its E step alone, track by track, since neither
shares parameters between tracks. Its cost is in proportion to the steps, so pykalman is timed on
a part of them, as is statsmodels at ten times the size.
"""

from functools import partial

import numpy as np
from pykalman.standard import _filter, _smooth, _smooth_pair
from statsmodels.tsa.statespace.kalman_smoother import (
    SMOOTHER_STATE,
    SMOOTHER_STATE_AUTOCOV,
    SMOOTHER_STATE_COV,
)

from benchmarks import Row, seconds
from rig.tracks import random_system, statsmodels_smoother, with_gaps
from seatrue.tracks.em import Learner
from seatrue.tracks.simulate import draw

TRACKS, VARIABLES, LATENTS = 186, 12, 11


def pykalman_steps(system, tracks):
    A, Q, C, R, m0, P0 = system
    for track in tracks:
        zeros = np.zeros(LATENTS), np.zeros(VARIABLES)
        *predicted, _, mean, covariance = _filter(A, C, Q, R, *zeros, m0, P0, np.ma.array(track))
        _smooth_pair(*_smooth(A, mean, covariance, *predicted)[1:])


def statsmodels_steps(smoothers):
    for smoother in smoothers:
        smoother.smooth(SMOOTHER_STATE | SMOOTHER_STATE_COV | SMOOTHER_STATE_AUTOCOV)


def compare(name, target, ours, theirs, timed, tracks):
    theirs *= sum(map(len, tracks)) / sum(map(len, timed))
    part = "" if len(timed) == len(tracks) else f", scaled from {len(timed)} tracks"
    detail = f"{1000 * ours:.3g} ms against {1000 * theirs:.0f} ms{part}"
    return Row(name, theirs / ours, target, detail)


def run():
    rng = np.random.default_rng(0)
    system = random_system(LATENTS, VARIABLES, rng)
    for count in (TRACKS, 10 * TRACKS):
        # The paper's lengths have quintiles of 10, 16, 26 and 53 steps.
        lengths = np.clip(rng.lognormal(np.log(21), 0.95, count), 2, 150).astype(int)
        complete = draw(system, lengths, rng)
        cases = ("complete", complete, 10), ("20% missing", with_gaps(complete, 0.2, rng), 5)
        for case, tracks, target in cases:
            name = f"EM iteration, {count} tracks, {case}"
            learner = Learner(tracks)
            learner.iterate(system)  # loads or compiles the kernel
            ours = seconds(partial(learner.iterate, system), 7)
            timed = tracks[: 3 * TRACKS]
            smoothers = [statsmodels_smoother(system, track) for track in timed]
            theirs = seconds(partial(statsmodels_steps, smoothers))
            yield compare(f"{name}, against statsmodels", target, ours, theirs, timed, tracks)
            if tracks is complete:
                theirs = seconds(partial(pykalman_steps, system, tracks[:40]))
                yield compare(f"{name}, against pykalman", 100, ours, theirs, tracks[:40], tracks)
