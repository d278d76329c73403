import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from seatrue import SeatrueError, load
from seatrue.ph import METHODS, PhModel
from seatrue.validation import coverage, rms

INPUTS = ["salinity", "temp", "oxygen", "depth", "chl"]


@pytest.mark.parametrize("method", METHODS)
def test_new_data_is_good_covered_and_quiet(fitted, later, method):
    got = fitted(method).outputs(later)
    assert (got.ph_predicted_flag == 1).mean() > 0.98
    assert coverage(got.ph_predicted - later.ph, got.ph_predicted_uncertainty) > 0.85
    assert got.ph_departed.sum() == 0


@pytest.mark.parametrize("method", METHODS)
def test_the_measured_ph_has_no_say_in_the_estimate(fitted, later, method):
    estimate = ["ph_predicted", "ph_predicted_uncertainty", "ph_predicted_flag"]
    expected = fitted(method).outputs(later)[estimate]
    for table in (later.drop(columns="ph"), later.assign(ph=-99.0, ph_flag=4)):
        pd.testing.assert_frame_equal(fitted(method).outputs(table)[estimate], expected)


def test_memory_helps_and_a_start_has_a_wider_interval(fitted, sonde, later):
    got, instant = fitted("auto").outputs(later), PhModel(memory=False).fit(sonde)
    assert rms(got.ph_predicted - later.ph) < 0.9 * rms(instant.predict(later) - later.ph)
    assert got.ph_predicted_uncertainty[0] > 1.1 * got.ph_predicted_uncertainty[200]
    assert got.ph_predicted[0] == pytest.approx(instant.predict(later)[0], abs=0.005)


def test_estimates_are_causal_and_come_in_the_tables_order(fitted, later):
    model = fitted("auto")
    expected = model.outputs(later)[:500]
    pd.testing.assert_frame_equal(
        model.outputs(later[:500].sample(frac=1, random_state=0)).sort_index(), expected
    )
    assert model.outputs(later[:0]).columns.equals(expected.columns)


def test_a_run_of_garbage_is_flagged_and_not_remembered(fitted, later):
    broken = later.copy()
    broken.loc[300:320, "salinity"] = -9999
    got, clean = fitted("auto").outputs(broken), fitted("auto").outputs(later)
    assert (got.ph_predicted_flag[300:321] == 3).all()
    assert (got.ph_predicted - clean.ph_predicted)[321:].abs().max() < 0.04


def test_a_planted_curve_is_recovered_and_held_beyond_its_range():
    x = np.random.default_rng(0).uniform(0, 1, (2000, 2))
    ph = 8 + 0.2 * np.sin(5 * x[:, 0]) + 0.1 * x[:, 1]
    model = PhModel().fit(x, ph)
    assert rms(model.predict(x) - ph) < 0.003
    assert model.predict([[1.5, 0.5]]) == pytest.approx(model.predict([[1.0, 0.5]]))
    assert model.outputs([[1.5, 0.5]]).ph_predicted_flag[0] == 3


def test_zeros_from_a_dry_electrode_are_not_trained_on(fitted, sonde, later):
    model = PhModel().fit(sonde.assign(ph=sonde.ph.mask(sonde.index % 8 == 0, 0)))
    assert rms(model.predict(later) - fitted("auto").predict(later)) < 0.003


def test_rows_flagged_bad_are_not_trained_on(sonde):
    bad = sonde.index < 500
    table = sonde.assign(ph=sonde.ph.mask(bad, 99), ph_flag=np.where(bad, 4, 1))
    assert PhModel(method="mlr").fit(table).findings_.scores.rows == len(sonde) - 500


@pytest.mark.parametrize("method", ["auto", "mlr"])
def test_the_box_plot_filter_keeps_a_bloom_from_the_fit_but_not_from_the_scores(sonde, method):
    bloom = sonde.copy()
    bloom.loc[1000:1199, ["chl", "ph"]] = 30.0, 8.8
    model = PhModel(method=method, boxplot=["CHL"]).fit(bloom)
    low, high = bloom.chl.quantile([0.25, 0.75])
    outside = ~bloom.chl.between(low - 1.5 * (high - low), high + 1.5 * (high - low))
    assert model.findings_.removed["Rows removed"].tolist() == [outside.sum()]
    assert model.findings_.scores.rows == len(bloom)
    assert model.predict(bloom)[1000:1200].max() < 8.5
    assert PhModel(method=method).fit(bloom).predict(bloom)[1000:1200].mean() > 8.5


@pytest.mark.parametrize("method", ["auto", "svm"])
def test_the_study_finds_the_inputs_that_matter(method):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(1000, 4)), columns=list("abcd"))
    table["ph"] = (8 + 0.06 * table.a + 0.04 * table.c + 0.02 * table.pop("d")).round(1)
    study = PhModel(method=method).fit(table, repeats=2).study_
    assert study.smallest == ["a", "c"]
    assert min(study.alone, key=lambda name: study.alone[name].rmse) == "a"
    assert max(study.without, key=lambda name: study.without[name].rmse) == "a"
    assert len(study.shuffled) == 2


def test_scikit_learn_conventions(sonde):
    x, y = sonde[INPUTS].to_numpy()[::4], sonde.ph.to_numpy()[::4]
    pipeline = make_pipeline(StandardScaler(), clone(PhModel(method="svm", folds=3)))
    search = GridSearchCV(pipeline, {"phmodel__cost": [1e-6, 1.0]}, cv=2).fit(x, y)
    assert search.best_params_ == {"phmodel__cost": 1.0}
    assert set(search.predict(x)) <= set(y)


def test_an_array_must_have_the_columns_that_were_fitted(sonde):
    model = PhModel(method="mlr").fit(sonde[INPUTS], sonde.ph)
    assert np.array_equal(model.predict(sonde[INPUTS].to_numpy()), model.predict(sonde))
    with pytest.raises(SeatrueError, match="has 6 columns, and the model was fitted on 5: sal"):
        model.predict(sonde[["ph", *INPUTS]].to_numpy())


def test_the_column_given_as_y_is_never_an_input(sonde):
    table = sonde.rename(columns={"ph": "total"})
    assert PhModel(method="mlr").fit(table, table.total).gate_.names == INPUTS


def test_the_baseline_is_linear_regression_on_the_blocks(fitted, sonde):
    predicted = cross_val_predict(LinearRegression(), sonde[INPUTS], sonde.ph, cv=10)
    assert fitted("auto").findings_.linear.rmse == pytest.approx(rms(predicted - sonde.ph))


def test_a_few_bottle_samples_are_enough(sonde, later):
    model = PhModel(inputs=["salinity", "oxygen"]).fit(sonde[::101])
    assert model.score(later) > 0.6


@pytest.mark.parametrize("method", METHODS)
def test_a_saved_model_gives_the_same(fitted, later, method, tmp_path):
    fitted(method).save(tmp_path / "m")
    assert load(tmp_path / "m").report().summary == fitted(method).report().summary
    pd.testing.assert_frame_equal(
        load(tmp_path / "m").outputs(later), fitted(method).outputs(later)
    )


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"ph": 8.1}, {}, "one class only"),
        (
            {"ph": lambda t: t.ph.mask(t.index == 4, 14.2)},
            {},
            "0-14 in 1 of 4,320 .* 14.2 in row 5",
        ),
        ({"ph": -61.0}, {"method": "svm"}, "outside the pH scale"),
        ({"chl": lambda t: t.chl[:5]}, {}, "leave out the sparse input 'chl'"),
        ({"depth": 2.0}, {}, "'depth' is constant"),
        ({}, {"inputs": ["oxygen", "pH"]}, "cannot be an input"),
        ({}, {"method": "smv"}, "Choose from|Did you mean"),
        ({}, {"cost": 1}, "takes no cost"),
        ({}, {"boxplot": ["chla"]}, "Did you mean 'chl'"),
        ({}, {"method": "svm", "class_weight": {6.0: 2}}, "no class 6. The classes are"),
        ({}, {"folds": 1}, "2 to 50 folds"),
        ({}, {"departure_limit": np.nan}, "limit must be above 0"),
        ({"time": pd.NaT}, {}, "No row has a time"),
    ],
)
def test_refusals(sonde, change, options, message):
    with pytest.raises(SeatrueError, match=message):
        PhModel(**options).fit(sonde.assign(**change))
