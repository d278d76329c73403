"""Leave-one-out PLS beside ikpls and scikit-learn, and the default fit's time and memory."""

import resource
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from multiprocessing import get_context

import numpy as np
import pandas as pd
from sklearn.cross_decomposition import PLSRegression
from sklearn.model_selection import GridSearchCV, LeaveOneOut

from benchmarks import Row, seconds
from seatrue.spectral import SpectralCalibration
from seatrue.spectral.pls import pls_held_out
from seatrue.spectral.simulate import example

COMPONENTS = 20
SAMPLED_FOLDS = 12


def leave_one_out(x, y):
    from ikpls.fast_cross_validation.numpy import PLS

    def ours():
        return pls_held_out(x, y, np.arange(len(y)), COMPONENTS)

    def ikpls(algorithm):
        peer = PLS(algorithm=algorithm, scale_X=False, scale_Y=False)
        errors = peer.cross_validate(
            x, y, COMPONENTS, range(len(y)), lambda a, b: (a - b).ravel(), n_jobs=1, verbose=0
        )
        return np.array(list(errors.values()))

    def grid_search():
        grid = {"n_components": range(1, COMPONENTS + 1)}
        folds = list(islice(LeaveOneOut().split(x), SAMPLED_FOLDS))
        options = {"cv": folds, "scoring": "neg_mean_squared_error", "refit": False}
        GridSearchCV(PLSRegression(scale=False), grid, **options).fit(x, y)

    np.testing.assert_allclose(ours()[:, :10], ikpls(1)[:, :10], atol=1e-5)
    own = seconds(ours, 10)
    name = f"leave-one-out PLS, {len(x)} by {x.shape[1]}, 1 to {COMPONENTS} components"
    peer = min(seconds(lambda: ikpls(1)), seconds(lambda: ikpls(2), 1))
    detail = f"{own * 1e3:.1f} ms against {peer * 1e3:.0f} ms for its quicker algorithm"
    yield Row(f"{name}, against ikpls", peer / own, 5, detail)
    peer = seconds(grid_search, 1) * len(y) / SAMPLED_FOLDS
    detail = f"{own * 1e3:.1f} ms against {peer:.1f} s, scaled up from {SAMPLED_FOLDS} folds"
    yield Row(f"{name}, against GridSearchCV", peer / own, 200, detail)


def large_fit():
    parts = (example(seed, rows=500, channels=2600) for seed in range(20))
    table = pd.concat(parts, ignore_index=True)
    took = seconds(lambda: SpectralCalibration(target="nitrate").fit(table), 1)
    return took, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def run():
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        took, peak = pool.submit(large_fit).result()
    detail = f"{peak:.2f} GB with the table, in {took:.0f} s, simulated"
    yield Row("default spectral fit, 10,000 by 2,600, within 2 GB", 2 / peak, 1, detail)
    table = example(rows=120, channels=600)
    took = seconds(lambda: SpectralCalibration(target="nitrate").fit(table))
    detail = f"{took:.2f} s, with all seven methods compared, simulated"
    yield Row("default spectral fit, 120 by 600, within a second", 1 / took, 1, detail)
    yield from leave_one_out(table.iloc[:, 2:].to_numpy(), table.nitrate.to_numpy())
