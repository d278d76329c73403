import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import seatrue
from scores import bias as scores
from seatrue import SeatrueError
from seatrue.bias import GamBias
from seatrue.bias.simulate import INPUTS, tow
from seatrue.validation import coverage, rms


def planted(bias, rows=2000, seed=0, noise=0.02):
    """A constant 10 plus bias(table), beside two wandering inputs sampled every 2 s."""
    random, i = np.random.default_rng(seed), np.arange(rows)
    table = pd.DataFrame(
        {
            "time": pd.date_range("2024", periods=rows, freq="2s", tz="UTC"),
            "a": np.sin(i / 23) + 0.5 * np.sin(i / 9.1),
            "b": np.sin(i / 37 + 1) + 0.5 * np.cos(i / 5.3),
        }
    )
    return table.assign(s=10 + bias(table) + random.normal(0, noise, rows))


def gam(**options):
    return GamBias("s", ["a", "b"], "time", **options)


def terms(model):
    return [term.name for term in model.learned_.additive.terms]


@pytest.fixture(scope="module")
def curved():
    return planted(lambda t: np.sin(2 * t.a) + t.b**2)


@pytest.fixture(scope="module")
def towed():
    table = tow(3600, 0, hysteresis=1)
    return table, GamBias("mz32", INPUTS, "time").fit(table[:2500])


@pytest.mark.parametrize("penalty", ["blocked", "gcv", 1e-7])
def test_planted_curves_are_recovered_and_nothing_else_is_added(curved, penalty):
    model = gam(penalty=penalty).fit(curved)
    assert terms(model) == ["a", "b"]
    assert rms(model.predict(curved) - (10 + np.sin(2 * curved.a) + curved.b**2)) < 0.006
    assert model.scores_["GAM"] < model.scores_["linear"] < model.scores_["no correction"]


def test_the_corrected_signal_keeps_the_mean_level(curved):
    assert gam().fit(curved).outputs(curved).s_corrected.mean() == pytest.approx(
        curved.s.mean(), abs=1e-3
    )


def test_backfit_agrees_with_the_direct_solve(towed):
    table, direct = towed
    backfit = clone(direct).set_params(solver="backfit").fit(table[:2500])
    assert np.abs(backfit.predict(table) - direct.predict(table)).max() < 1e-5 * table.mz32.std()


@pytest.mark.parametrize(("form", "degree"), [("linear", 1), ("quadratic", 2)])
def test_an_unpenalised_form_is_the_least_squares_polynomial(curved, form, degree):
    options = {"forms": {"a": form}, "penalty": 0, "robust": False, "select": False}
    model = GamBias("s", ["a"], **options).fit(curved)
    expected = np.polyval(np.polyfit(curved.a, curved.s, degree), curved.a)
    np.testing.assert_allclose(model.predict(curved), expected, atol=1e-6)


def test_more_knots_follow_a_finer_curve():
    table = planted(lambda t: np.sin(12 * t.a))
    fine, coarse = (gam(knots=k).fit(table).predict(table) - np.sin(12 * table.a) for k in (40, 10))
    assert rms(fine - 10) < 0.01 < 0.1 < rms(coarse - 10)


def test_bic_drops_an_idle_input_and_the_model_no_longer_asks_for_it():
    table = planted(lambda t: t.a**3)
    model = gam().fit(table)
    assert terms(model) == ["a"]
    assert model.outputs(table.drop(columns="b")).s_corrected.notna().all()
    assert terms(gam(select=False).fit(table)) == ["a", "b"]


def test_a_signal_with_no_bias_is_left_alone(tmp_path):
    table = planted(lambda t: 0)
    model = gam().fit(table)
    np.testing.assert_allclose(model.outputs(table).s_corrected, table.s, atol=1e-3)
    assert "no input explains" in model.report().html()
    seatrue.convert(model, tmp_path / "b")


def test_drift_goes_on_for_half_the_run_then_holds_while_the_interval_widens():
    table = planted(lambda t: t.a + np.arange(len(t)) / 1000, rows=4000)
    out = gam().fit(table[:1000]).outputs(table)
    drift = out.s_bias - table.a
    assert drift[1499] - drift[999] == pytest.approx(0.5, abs=0.02)
    assert np.ptp(drift[1500:]) < 0.02
    assert out.s_corrected_uncertainty[999:].is_monotonic_increasing
    assert (
        coverage(
            (out.s_corrected - table.s[:1000].mean())[2000:], out.s_corrected_uncertainty[2000:]
        )
        > 0.9
    )
    assert (out.s_corrected_flag == 1).mean() > 0.99
    assert terms(gam(drift="off", memory=False, select=False).fit(table)) == ["a", "b"]


def test_a_delay_is_estimated():
    table = planted(lambda t: np.tanh(t.a.shift(13).bfill()) + t.b)
    assert set(terms(gam().fit(table))) == {"a delayed by 26 s", "b"}
    assert terms(gam(delays={"a": 26}, memory=False).fit(table)) == ["b", "a delayed by 26 s"]


def test_a_moving_average_is_found_and_flagged_until_it_settles():
    table = planted(lambda t: t.a + t.b.ewm(alpha=1 - np.exp(-2 / 40), adjust=False).mean())
    model = gam().fit(table)
    (lag,) = model.learned_.lags
    assert (lag.input, lag.kind, lag.ms) == ("b", "average", pytest.approx(40_000, rel=0.1))
    flags = model.outputs(table).s_corrected_flag
    assert set(flags[:15]) == {3}
    assert set(flags[25:]) == {1}


def test_spikes_in_signal_and_inputs_do_not_move_the_fit(curved):
    spiked = curved.copy()
    spiked.loc[::40, "s"] += 1.5
    spiked.loc[[100, 900], "a"] = [500, -80]
    spiked.loc[300, "s"] = 1e9
    clean = gam().fit(curved).predict(curved)
    model = gam().fit(spiked)
    assert rms(model.predict(curved) - clean) < 0.004
    assert rms(gam(robust=False).fit(spiked).predict(curved) - clean) > 0.02
    assert list(model.outputs(spiked).s_corrected_flag[99:102]) == [1, 3, 1]


def test_a_step_in_the_signal_survives_whole(towed):
    table, model = towed
    step = 0.05 * table.mz32.mean() * (table.index >= 3000)
    change = model.outputs(table.assign(mz32=table.mz32 + step)) - model.outputs(table)
    np.testing.assert_allclose(change.mz32_corrected, step, atol=1e-24)
    assert not change.mz32_corrected_flag.any()


def test_later_rows_change_no_earlier_output_and_row_order_does_not_matter(towed):
    table, model = towed
    assert model.learned_.lags
    whole = model.outputs(table)
    for rows in (0, 1, 100, 2777):
        pd.testing.assert_frame_equal(model.outputs(table[:rows]), whole[:rows], check_exact=True)
    pd.testing.assert_frame_equal(model.outputs(table[::-1]), whole[::-1])


def test_intervals_cover_held_out_simulated_rows_which_are_flagged_good():
    for seed in range(4):
        table = tow(3600, 0, seed)
        out = GamBias("mz32", INPUTS, "time").fit(table[:2500]).outputs(table)[2500:]
        errors = out.mz32_corrected - table.mz32[:2500].mean()
        assert 0.85 <= coverage(errors, out.mz32_corrected_uncertainty) <= 0.95
        assert (out.mz32_corrected_flag == 1).mean() > 0.98


def test_training_rows_come_from_a_time_range_or_a_valve(curved):
    at_sea = curved.index >= 1200
    table = curved.assign(s=curved.s + 3 * at_sea * curved.a, valve=np.where(at_sea, "Sea", "Bag"))
    expected = gam().fit(curved[:1200]).predict(curved)
    for options in ({"end": "2024-01-01T00:39:58"}, {"valve": "valve", "valve_state": "bag"}):
        np.testing.assert_allclose(gam(**options).fit(table).predict(table), expected)
    assert sum(gam(valve="valve", valve_state="bag", flush_s=100).fit(table).rows_[:2]) == 1150


def test_a_reference_sensor_gives_gain_and_bias():
    truth = 200 + 20 * np.sin(np.arange(2000) / 61)
    table = planted(lambda t: truth / 50 + 0.2 * t.a**2, noise=0.002).assign(optode=truth)
    model = gam(reference="optode").fit(table[:1400])
    out = model.outputs(table.drop(columns="optode"))[1400:]
    assert model.gain_ == pytest.approx(50, rel=0.01)
    assert rms(out.s_corrected - truth[1400:]) < 0.12
    assert (out.s_bias - 0.2 * table.a**2).std() < 0.002


def test_it_works_as_a_scikit_learn_estimator(curved):
    x, y = curved[["a", "b"]].to_numpy(), curved.s.to_numpy()
    assert make_pipeline(StandardScaler(), GamBias()).fit(x, y).score(x, y) > 0.99
    search = GridSearchCV(GamBias(time="time"), {"knots": [2, 10]}, cv=TimeSeriesSplit(2))
    assert search.fit(curved.drop(columns="s"), curved.s).best_params_ == {"knots": 10}


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (None, {"inputs": ["aa"]}, "no column 'aa'. Did you mean 'a'"),
        (None, {"inputs": ["a", "s"]}, "'s' cannot be an input"),
        (None, {"inputs": []}, "at least one input"),
        (None, {"time": "a"}, "holds numbers, not times"),
        (None, {"start": "yesterday"}, "not a time"),
        (None, {"start": "2030-01-01"}, "No row lies in that time range"),
        (None, {"knots": 1}, "2 to 200 knots"),
        (None, {"forms": {"a": "cubic"}}, "no form 'cubic'"),
        (None, {"delays": {"c": 3}}, "no input 'c'"),
        (None, {"delays": {"a": -3}}, "above 0 seconds"),
        (None, {"drift": "on", "time": None}, "need a column of times"),
        (lambda t: t[:12], {}, "Too few rows: 12 of 12"),
        (lambda t: t[:0], {}, "Too few rows: 0 of 0"),
        (lambda t: t.assign(b=4.0), {}, "'b' is constant"),
        (lambda t: t.assign(s=4.0), {}, "'s' is constant"),
        (lambda t: t.assign(b=np.nan), {}, "'b' has no values"),
        (lambda t: t.assign(b="wet"), {}, "holds 'wet', not numbers"),
        (lambda t: t.assign(v=0), {"valve": "v"}, "no state '1'. Choose from: 0"),
    ],
)
def test_bad_input_names_its_cause(curved, change, options, message):
    with pytest.raises(SeatrueError, match=message):
        gam().set_params(**options).fit(change(curved) if change else curved)


def test_the_real_tow_meets_its_target(data):
    table = scores.swims()
    model = GamBias("mz32", scores.SWIMS_INPUTS, "time").fit(table[: scores.SWIMS_TRAINING_ROWS])
    score = scores.swims_score(model, table)
    assert score["error"] <= 0.32
    assert score["present"] >= 0.95
    assert score["good"] >= 0.95


@pytest.mark.parametrize("name", scores.COLOCATIONS)
def test_a_real_colocation_is_no_worse_than_linear_regression(data, name):
    assert scores.colocation_score(name)[0] <= 1.1


def test_the_raw_file_of_the_real_tow_fits_as_it_is(data, cli, tmp_path):
    inputs = ["Pressure (db)", "Temperature (C) Temperature (C)", "uC Temp. (°C)", "MASS( 18 )"]
    printed = cli(
        *("fit", "bias", data / "files" / "Insitu_cal.csv", "--target", "MASS( 32 )"),
        *("--time", "PC Time (%m/%d/%Y %H:%M:%S)", "--out", tmp_path / "m"),
        *(f"--input={name}" for name in inputs),
    )
    assert "no correction" in printed
    errors = seatrue.load(tmp_path / "m").scores_
    assert errors["GAM"] < 0.7 * errors["linear"]
    page = (tmp_path / "m.html").read_text(encoding="utf-8")
    assert page.count("data:image/png") == 4
    assert "http" not in page.replace("\n", " ").split("base64")[0]
