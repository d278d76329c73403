"""The classifiers against scikit-learn's."""

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.multiclass import OneVsOneClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import SVC, LinearSVC

from seatrue.ph import PhModel
from seatrue.ph.classes import find_classes
from seatrue.ph.rows import Rows
from seatrue.ph.solvers import one_against_one
from seatrue.validation import blocks, folds

INPUTS = ["salinity", "temp", "oxygen", "depth", "chl"]


@pytest.fixture(scope="module")
def table(sonde):
    return sonde[::3].assign(ph=sonde.ph.clip(7.7, 8.1))


@pytest.mark.parametrize("class_weight", [None, "balanced"])
@pytest.mark.parametrize(("scaling", "scaler"), [(None, StandardScaler), ("minmax", MinMaxScaler)])
def test_softmax_probabilities(table, class_weight, scaling, scaler):
    model = PhModel(method="softmax", penalty=1e-3, class_weight=class_weight, scaling=scaling)
    oracle = LogisticRegression(
        C=1e3 / len(table), class_weight=class_weight, solver="newton-cg", tol=1e-9
    )
    oracle = make_pipeline(scaler(), oracle).fit(table[INPUTS], table.ph.astype(str))
    got = model.fit(table).predict_proba(table)
    assert got == pytest.approx(oracle.predict_proba(table[INPUTS]), abs=2e-3)
    assert (model.predict(table) == model.levels_[got.argmax(axis=1)]).all()


def test_svm_planes(table):
    x = MinMaxScaler().fit_transform(table[INPUTS])
    labels = np.unique(table.ph, return_inverse=True)[1]
    z = np.vstack([np.ones(len(x)), x.T])
    planes = one_against_one(z, labels, np.ones(5), 2.0, np.zeros((10, 6)))
    oracle = LinearSVC(C=2, dual=False, intercept_scaling=300, tol=1e-12, max_iter=10_000)
    pairs = OneVsOneClassifier(oracle).fit(x, labels).estimators_
    expected = np.array([[*pair.intercept_, *pair.coef_[0]] for pair in pairs])
    assert planes == pytest.approx(expected, abs=0.02)


def test_svm_is_as_accurate_as_libsvm(table, later):
    later = later.assign(ph=later.ph.clip(7.7, 8.1))
    oracle = make_pipeline(MinMaxScaler(), SVC(kernel="linear"))
    oracle.fit(table[INPUTS], table.ph.astype(str))
    theirs = oracle.score(later[INPUTS], later.ph.astype(str))
    assert PhModel(method="svm").fit(table).score(later) > theirs - 0.01


def test_regression_names_the_nearest_class_and_is_scored_on_blocks(table):
    model = PhModel(method="mlr").fit(table)
    x, ph = table[INPUTS].to_numpy(), table.ph.to_numpy()

    def nearest(train, test):
        line = LinearRegression().fit(x[train], ph[train]).predict(x[test])
        return model.levels_[np.abs(line[:, None] - model.levels_).argmin(axis=1)]

    assert np.mean(model.predict(table) == nearest(slice(None), slice(None))) > 0.999
    held_out = np.concatenate([nearest(*fold) for fold in folds(blocks(len(ph), 10))])
    assert model.findings_.skill.accuracy == pytest.approx(np.mean(held_out == ph))


@pytest.mark.parametrize("method", ["mlr", "softmax", "svm"])
def test_weighing_a_class_finds_more_of_it(table, method):
    plain, weighed = (
        PhModel(method=method, class_weight=weight).fit(table).findings_.skill.per_class[0]
        for weight in (None, {7.7: 20})
    )
    assert weighed > plain + 0.05


@pytest.mark.parametrize("method", ["softmax", "svm"])
def test_a_class_and_an_input_seen_in_one_block_only(table, method):
    odd = table.assign(pump=0.0)
    odd.loc[odd.index[:60], ["ph", "pump"]] = 8.6, 1.0
    model = PhModel(method=method).fit(odd)
    assert model.findings_.skill.per_class[-1] == 0
    assert model.findings_.skill.accuracy > 0.5
    assert np.mean(model.predict(odd[:60]) == 8.6) > 0.9


def test_the_penalty_with_the_least_held_out_loss_is_kept(fitted):
    for model in map(fitted, ("softmax", "svm")):
        losses = model.search_.set_index("strength").loss
        assert losses[model.strength_] == losses.min() < losses.iloc[0]


def test_a_class_in_one_block_only_does_not_force_a_heavy_penalty():
    x = np.sort(np.random.default_rng(0).normal(size=(600, 1)), axis=0)
    ph = (8 + 0.1 * x[:, 0]).round(1)
    assert PhModel(method="softmax").fit(x, ph).score(x, ph) > 0.9


def rows_of(x, ph, filtered=()):
    split = blocks(len(ph), 4)
    return Rows(x[:, None], np.zeros(len(ph)), ph, split, find_classes(ph, 4), list(filtered))


def test_the_box_plot_is_drawn_from_each_folds_training_rows():
    x = np.r_[np.linspace(50, 60, 25), np.linspace(0, 1, 74), 5]
    training = rows_of(x, np.tile([7.9, 8.0], 50), [0]).training
    assert training[:, -1].tolist() == [False, True, True, False, True]


def test_shuffled_folds_are_stratified():
    rows = rows_of(np.arange(100.0), np.repeat([7.9, 8.0], [80, 20]))
    mixed = rows.shuffled(np.random.default_rng(0))
    assert [np.bincount(mixed.labels[at]).tolist() for at in mixed.held_out] == [[20, 5]] * 4
    assert np.count_nonzero(np.diff(mixed.split)) > 50
