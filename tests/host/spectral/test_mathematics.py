"""The fast forms against the literal formulas, scikit-learn and SciPy."""

from unittest.mock import Mock

import numpy as np
import pytest
from scipy.signal import savgol_filter
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.gaussian_process.kernels import Matern
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline

from seatrue.spectral import SpectralCalibration, leaf_water_content, porra_chlorophyll, ridge
from seatrue.spectral.average import kernel_ridge
from seatrue.spectral.classic import fit_pcr, fit_pls, fit_ridge
from seatrue.spectral.preprocessing import View, savitzky_golay
from seatrue.spectral.psr import fit_psr
from seatrue.spectral.simulate import example
from seatrue.spectral.splits import kennard_stone
from seatrue.splines import bspline_basis, difference_matrix
from seatrue.validation import folds, rms

RANDOM = np.random.default_rng(0)
NM = np.sort(RANDOM.uniform(400, 700, 50))  # an uneven grid
X = RANDOM.normal(size=(36, 50)).cumsum(axis=1) + 5
Y = X @ np.sin(NM / 40) / 10 + RANDOM.normal(size=36) + 20
SPLITS = {
    "one out": np.arange(36),
    "mixed groups": np.repeat(np.arange(9), [1, 1, 2, 2, 3, 5, 5, 7, 10]),
    "three folds": np.arange(36) % 3,
}
each_split = pytest.mark.parametrize("split", SPLITS.values(), ids=SPLITS)


def literal_psr(x, y, size, degree, order, penalty, h):
    """The paper's equations, with their pseudoinverses and their p by p projection."""
    x_mean, y_mean = x.mean(axis=0), y.mean()
    x, y, g = x - x_mean, y - y_mean, np.eye(x.shape[1])
    if h:
        pls = PLSRegression(h, scale=False).fit(x, y)
        rebuilt = pls.x_scores_ @ pls.x_loadings_.T
        inverse = np.linalg.pinv(rebuilt, rcond=1e-10)
        fitted = rebuilt @ inverse @ y
        r = rebuilt[y > 0].sum(axis=0)  # the sum of all rows is zero, and any other will do
        others = rebuilt - np.outer(fitted, r) / (r @ inverse @ fitted)
        g = g - np.linalg.pinv(others, rcond=1e-10) @ others
    gb, d = g @ bspline_basis(NM, size, degree), difference_matrix(size, order)
    u = x @ gb
    beta = gb @ np.linalg.solve(u.T @ u + penalty * d.T @ d, u.T @ y)
    return beta, lambda new: (new - x_mean) @ beta + y_mean


def refitted_errors(split, fit):
    errors = np.empty(len(split))
    for train, test in folds(split):
        errors[test] = Y[test] - fit(train)(test)
    return errors


@pytest.mark.parametrize("split", [np.arange(36) % 10, SPLITS["mixed groups"]])
@pytest.mark.parametrize(
    "settings",
    [(10, 3, 3, 1.0, 5), (40, 1, 0, 100.0, 20), (20, 2, 2, 0.1, 2), (8, 0, 1, 30.0, 9)],
)
@pytest.mark.parametrize("net", [False, True], ids=["psr", "psr-nas"])
def test_psr_equals_the_literal_formulas_inside_folds_too(net, settings, split):
    settings = settings if net else (*settings[:4], None)
    fit = fit_psr(View(X, NM), Y, split, net, *settings)
    beta, predict = literal_psr(X, Y, *settings)
    assert fit.predictor.slope(X[0]) == pytest.approx(beta, abs=1e-9 * abs(beta).max())
    assert fit.predictor.predict(X) == pytest.approx(predict(X), abs=1e-9)

    def without(train):
        return lambda test: literal_psr(X[train], Y[train], *settings)[1](X[test])

    assert fit.errors == pytest.approx(refitted_errors(split, without), abs=1e-9)


def test_psr_nas_cannot_learn_noise():
    """A projection made once, from all rows, would drive this RMSECV towards zero."""
    noise = np.random.default_rng(1).normal(size=36)
    fit = fit_psr(View(X, NM), noise, np.arange(36), net=True)
    assert rms(fit.errors) > 0.8 * noise.std()
    for name, (tried, rmsecv) in fit.curves.items():
        assert fit.settings[name] == tried[rmsecv.argmin()]


@each_split
@pytest.mark.parametrize("channels", [50, 15])
@pytest.mark.parametrize(
    ("ours", "value", "theirs"),
    [
        (fit_pls, 12, PLSRegression(12, scale=False)),
        (fit_pcr, 12, make_pipeline(PCA(12, svd_solver="full"), LinearRegression())),
        (fit_ridge, 3.0, Ridge(3.0)),
    ],
    ids=["pls", "pcr", "ridge"],
)
def test_classic_methods_equal_scikit_learn(ours, value, theirs, channels, split):
    x = X[:, :channels]
    fit = ours(View(x, NM[:channels]), Y, split, value)
    assert fit.predictor.predict(x[::-1] + 1) == pytest.approx(
        theirs.fit(x, Y).predict(x[::-1] + 1), abs=1e-9
    )
    held_out = cross_val_predict(theirs, x, Y, cv=PredefinedSplit(split))
    assert fit.errors == pytest.approx(Y - held_out, abs=1e-9)


@each_split
@pytest.mark.parametrize("centers", [slice(None), np.arange(0, 36, 2)], ids=["exact", "nystrom"])
def test_kernel_ridge_equals_refitting(split, centers):
    kernel, y = Matern(60, nu=2.5)(X, X[centers]), Y + np.random.default_rng(2).normal(0, 5, 36)
    weights, offset, errors = kernel_ridge(kernel, y, split, centers)
    features = np.linalg.solve(np.linalg.cholesky(kernel[centers]), kernel.T).T
    # At the optimum, the residuals' correlation with the features is λ times the coefficients.
    residuals = y - kernel @ weights - offset
    penalty = (residuals @ kernel @ weights) / (weights @ kernel[centers] @ weights)
    held_out = cross_val_predict(Ridge(penalty), features, y, cv=PredefinedSplit(split))
    assert errors == pytest.approx(y - held_out, abs=1e-9)


@pytest.mark.parametrize("derivative", [0, 1, 2])
def test_savitzky_golay_equals_scipy_and_is_exact_on_any_grid(derivative):
    even = savitzky_golay(np.arange(50) * 2.0, derivative, 9)
    assert pytest.approx(savgol_filter(X, 9, 2, derivative, delta=2), abs=1e-10) == X @ even.T
    shuffled, parabola = np.random.default_rng(0).permutation(NM), np.poly1d([0.01, -3, 7])
    filtered = savitzky_golay(shuffled, derivative, 9) @ parabola(shuffled)
    assert filtered == pytest.approx(parabola.deriv(derivative)(shuffled), rel=1e-7)


def test_folded_preprocessing_equals_doing_it_step_by_step():
    reflectance = 10 ** (-X / 20)
    options = {"absorbance": True, "snv": True, "derivative": 1, "window": 7, "components": 4}
    model = SpectralCalibration("pls", wavelength_range=(5, 44), split=None, **options)
    x = X[:, 5:45]
    x = savgol_filter((x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True), 7, 2, 1)
    expected = PLSRegression(4, scale=False).fit(x[:30], Y[:30]).predict(x[30:])
    assert model.fit(reflectance[:30], Y[:30]).predict(reflectance[30:]) == pytest.approx(expected)


def test_the_coefficient_curve_is_the_slope_of_the_model():
    model = SpectralCalibration(split=None).fit(X, np.sin(Y / 8))
    assert {part.snv for part in model.predictor_.parts if part.expansions} == {False, True}
    up, down = (model.predict(X.mean(axis=0) + step * np.eye(50)) for step in (1e-4, -1e-4))
    assert model.coef_ == pytest.approx((up - down) / 2e-4, abs=1e-5 * abs(model.coef_).max())


def test_figures_of_merit_recover_a_planted_mixture():
    random, nm = np.random.default_rng(0), np.arange(80)
    analyte, other = np.exp(-(((nm - [[35], [45]]) / 12) ** 2))
    amounts = random.uniform(0, 1, (90, 2))
    x = amounts @ [analyte, other] + random.normal(0, 1e-3, (90, 80))
    model = SpectralCalibration("pls", components=2, split=None).fit(x, amounts[:, 0])
    net = np.linalg.norm(analyte - other * (analyte @ other) / (other @ other))
    selectivity = net * amounts[:, 0].std() / np.sqrt(x.var(axis=0).sum())
    merit = model.findings_.merit.loc["pls"].tolist()
    assert merit == pytest.approx([net, selectivity, 3.3e-3 / net], rel=0.05)


def test_the_approximations_for_large_tables_keep_the_accuracy(monkeypatch):
    train, test = example(0, rows=400, channels=200), example(1, channels=200)
    exact = SpectralCalibration(target="nitrate", split=None).fit(train)
    monkeypatch.setattr(ridge, "_EXACT_WORK", 0)
    monkeypatch.setattr(ridge, "_APPROXIMATE_RANK", 40)
    monkeypatch.setattr("seatrue.spectral.average.MOST_CENTERS", 100)
    rough = SpectralCalibration(target="nitrate", split=None).fit(train)
    errors = [rms(model.predict(test) - test.nitrate) for model in (exact, rough)]
    assert errors[0] != errors[1] < 1.15 * errors[0]
    assert rough.scores_.RMSEC.item() < rough.rmsecv_


def test_a_decomposition_that_does_not_converge_is_done_the_slow_way(monkeypatch):
    monkeypatch.setattr(np.linalg, "svd", Mock(side_effect=np.linalg.LinAlgError))
    axes = ridge.principal_axes(X)
    assert axes.scores @ axes.right.T == pytest.approx(X)


def test_kennard_stone_takes_the_farthest_first():
    assert kennard_stone(np.array([[4.0], [0], [9], [10], [6.5]]), 4) == [1, 3, 0, 4]


def test_reference_formulas():
    a, b = 12.25 * 0.6 - 2.55 * 0.25, 20.31 * 0.25 - 4.91 * 0.6  # Porra's a and b by themselves
    assert porra_chlorophyll([0.26], [0.61], 0.01) == pytest.approx([a + b])
    assert leaf_water_content([2.0], [0.5]) == pytest.approx([75])
