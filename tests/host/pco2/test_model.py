import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, GroupKFold

import seatrue
from scores import pco2 as scores
from seatrue import SeatrueError, validation
from seatrue.pco2 import Pco2Network, analyse, features, predict_map, simulate
from seatrue.pco2.drift import Offset
from seatrue.pco2.splits import split_rows


def test_new_rows_are_predicted_near_the_noise_and_flagged_good(model):
    new = simulate.example(seed=1)
    found, coverage, good = scores.judged(model.outputs(new), new.fco2)
    assert found.rmse < 1.2 * simulate.NOISE
    assert 0.87 < coverage < 0.95
    assert good > 0.99
    assert new.chl.isna().mean() > 0.05


def test_what_is_unlike_the_training_rows_is_never_good(model, table):
    rows = table.iloc[[-1] * 9].reset_index(drop=True)
    changes = [("chl", np.nan), ("xco2", 460), ("xco2", np.nan), ("salinity", np.nan)]
    changes += [("sst", 30), ("lat", -20), ("chl", 1e-4), ("xco2", 0), ("sst", np.nan)]
    for row, (name, value) in enumerate(changes):
        rows.loc[row, name] = value
    got = model.outputs(rows)
    assert got.fco2_predicted_flag.tolist() == [1, 1, 1, 3, 3, 3, 3, 3, 9]
    assert got.fco2_predicted[1] - got.fco2_predicted[2] == pytest.approx(
        460 - rows.xco2[0], abs=0.3
    )
    with pytest.raises(SeatrueError, match="If it is in K"):
        model.outputs(table.assign(sst=table.sst + 273.15))


def test_the_bundle_equals_the_model_flags_included(model, table, tmp_path):
    rows = table[::10].reset_index(drop=True)
    rng = np.random.default_rng(0)
    for name in ("sst", "mld", "chl", "xco2", "lat"):
        rows[name] = rows[name].mask(rng.random(len(rows)) < 0.1)
    rows.loc[::7, "lat"] += 30
    rows.loc[::5, "time"] += pd.Timedelta(days=4000)
    rows["lon"] %= 360
    model.save(tmp_path / "model")
    seatrue.convert(seatrue.load(tmp_path / "model"), tmp_path / "bundle", quantize="float32")
    got = seatrue.run_bundle(tmp_path / "bundle", rows)
    pd.testing.assert_frame_equal(got, model.outputs(rows), atol=0.01, rtol=0)
    assert set(got.fco2_predicted_flag) == {1, 3, 9}
    with pytest.raises(SeatrueError, match="cannot run a network"):
        model.program("micropython")


def test_glitches_in_the_training_rows_do_little_harm(table, quick):
    dirty, new = table.copy(), simulate.example(seed=1)
    dirty.loc[[5, 900], "fco2"], dirty.loc[70, "mld"] = 8888, 1e9
    model = Pco2Network(**quick | {"epochs": 80}).fit(dirty)
    assert validation.rms(model.predict(new) - new.fco2) < 1.3 * simulate.NOISE


def test_a_mooring_is_not_mapped_by_its_swing(quick):
    time = pd.date_range("2015", "2018", periods=1500, tz="UTC")
    lat, lon = np.random.default_rng(0).normal([[-47], [142]], 0.01, (2, 1500))
    state = simulate.state(time.as_unit("ms").asi8, lat, lon)
    rows = pd.DataFrame({"time": time, "lat": lat, "lon": lon, **state})
    model = Pco2Network(**quick).fit(rows)
    np.testing.assert_array_equal(model.predict(rows.assign(lat=-47.2)), model.predict(rows))
    assert (model.outputs(rows.assign(lat=-52)).fco2_predicted_flag == 3).all()


def test_one_basin_and_one_season_vouch_for_no_other(table, quick):
    summer = table.time.dt.month.isin([12, 1, 2])
    pacific = table.lon.abs() > 120
    model = Pco2Network(**quick).fit(table[summer & pacific])
    flags = model.outputs(table).fco2_predicted_flag
    assert (flags[summer & pacific] == 1).mean() > 0.97
    assert (flags[table.lon.abs() < 110] == 3).all()
    assert (flags[table.time.dt.month.between(4, 10)] == 3).all()
    assert model.region_[2:] == pytest.approx((120, -120), abs=2)


def test_the_paper_screens_inputs_but_keeps_sst_and_the_forced(table, quick):
    noise = np.random.default_rng(0).normal(size=(3, len(table)))
    rows = table.assign(sst=5 + noise[0], a=noise[1], b=noise[2])
    settings = quick | {"inputs": ["sst", "chl", "a"], "force": ["b"], "hidden": (8,) * 6}
    model = Pco2Network(method="paper", **settings).fit(rows)
    assert model.inputs_ == ["sst", "chl", "b"]


def test_candidates_leave_out_other_forms_of_the_target(table):
    rows = table.assign(pco2=table.fco2, fco2_std=1.0, year=table.time.dt.year, depth=5, ship="x")
    found = features.candidates(rows, {"lat", "lon"})
    assert found == ["sst", "salinity", "mld", "chl", "pressure_hpa", "wind_squared", "ice"]


def test_counters_depths_and_stray_samples_are_no_predictors(table, quick):
    rows = table[["time", "lat", "lon", "sst", "xco2", "fco2"]].sort_values("time")
    rows = rows.assign(scan=range(len(rows)), pressure=3 + rows.lat / 90, bottle=rows.sst[:5])
    assert Pco2Network(**quick | {"inputs": None}).fit(rows[::-1]).inputs_ == ["sst"]


def test_a_table_with_no_xco2_takes_a_nominal_air(table, quick, tmp_path):
    model = Pco2Network(**quick | {"epochs": 80}).fit(table.drop(columns="xco2"))
    new = simulate.example(seed=1)[::5]
    assert validation.rms(model.predict(new) - new.fco2) < 1.2 * simulate.NOISE
    assert "has no xco2" in model.report().summary[-1]
    rows = pd.concat([new, new.assign(time=new.time + pd.Timedelta(days=6000))], ignore_index=True)
    seatrue.convert(model, tmp_path / "bundle", quantize="float32")
    got = seatrue.run_bundle(tmp_path / "bundle", rows)
    pd.testing.assert_frame_equal(got, model.outputs(rows), atol=0.01, rtol=0)
    assert (got.fco2_predicted_flag[: len(new)] == 1).mean() > 0.98
    assert (got.fco2_predicted_flag[len(new) :] == 3).all()


def test_a_predictor_in_another_unit_is_refused(table, quick, ocean):
    rows = table.rename(columns={"mld": "MLD (m)"})
    rows.attrs["units"] = {"MLD (m)": "m"}
    model = Pco2Network(**quick).fit(rows)
    assert "flux" in predict_map(model, ocean)
    with pytest.raises(SeatrueError, match="is in ft, and the model was fitted in m"):
        predict_map(model, ocean | {"mld": ocean["mld"].assign_attrs(units="ft")})
    rows.attrs["units"] = {"MLD (m)": "ft"}
    with pytest.raises(SeatrueError, match="is in ft, and the model was fitted in m"):
        model.predict(rows)


def test_the_folds_choose_among_settings(cli, table, tmp_path):
    table.assign(cruise=table.index // 200).to_csv(tmp_path / "in.csv", index=False)
    options = "--target fco2 --input sst --input salinity --input mld --input chl --group cruise"
    options += " --members 1 --hidden 32,32 --folds 2 --epochs 5"
    options += " --learning-rate 1e-5 --learning-rate 0.01"
    printed = cli("fit", "pco2", tmp_path / "in.csv", *options.split(), "--out", tmp_path / "m")
    assert seatrue.load(tmp_path / "m").settings_["learning_rate"] == 0.01
    assert "held-out cruises" in printed
    assert "60°S to 50°S" in printed
    assert (tmp_path / "m.html").read_text().count("<img") == 3


def test_it_is_a_scikit_learn_estimator(table, quick):
    x, estimator = table.drop(columns="fco2"), Pco2Network(**quick)
    search = GridSearchCV(estimator, {"learning_rate": [1e-5, 0.01]}, cv=GroupKFold(2))
    search.fit(x, table.fco2, groups=table.time.dt.year)
    assert search.best_params_ == {"learning_rate": 0.01}
    again = clone(search.best_estimator_).fit(table)
    np.testing.assert_array_equal(again.predict(x), search.predict(x))


@pytest.mark.parametrize("how", ["year", "block", "time"])
def test_splits_hold_neighbours_out_together(table, how):
    time_ms, lat, lon = features.times(table, "time"), table.lat.to_numpy(), table.lon.to_numpy()
    _, split = split_rows(how, 4, time_ms, lat, lon, None)
    assert np.bincount(split).min() > len(table) / 8
    order = np.lexsort((lon, lat.round())) if how == "block" else np.argsort(time_ms)
    assert (np.diff(split[order]) != 0).mean() < 0.4  # shuffled folds would give 0.75


def test_the_offset_follows_a_trend_and_is_then_held():
    time_ms = np.linspace(30, 50, 2000, endpoint=False) * features.YEAR_MS
    offset = Offset.fit(time_ms, -0.5 * time_ms / features.YEAR_MS)
    years = np.array([35, 45, 50, 70])
    np.testing.assert_allclose(
        offset(years * features.YEAR_MS), [-17.5, -22.5, -24.7, -24.7], atol=0.2
    )


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        (lambda t: t, {"target": "xco2"}, "taken to be the air"),
        (lambda t: t[:20], {}, "Only 20 rows"),
        (lambda t: t.assign(fco2=t.fco2 - t.xco2), {}, "target 'fco2' runs from"),
        (lambda t: t.assign(lat=t.lon, lon=t.lat), {}, "not swapped"),
        (lambda t: t.assign(mld=5.0), {}, "'mld' is constant"),
        (lambda t: t.assign(chl=np.nan), {}, "'chl' has no values"),
        (lambda t: t, {"inputs": ["fco2"]}, "is the target"),
        (lambda t: t, {"split": "cruise"}, "--group"),
        (lambda t: t[:100], {"split": "year"}, "one group"),
        (lambda t: t, {"search": {"layers": [1]}}, "no setting 'layers'"),
    ],
)
def test_bad_input(table, quick, change, settings, message):
    with pytest.raises(SeatrueError, match=message):
        Pco2Network(**quick | settings).fit(change(table))


@pytest.fixture(scope="module")
def real(data):
    """Two members of the five, to save time. `tools/accuracy.py pco2` scores the default."""
    return scores.to_2014(scores.socat(), members=2)


def test_later_years_of_socat(real):
    model, later = real
    found, coverage, good = scores.judged(model.outputs(later), later.fco2)
    assert found.rows == len(later)
    assert found.rmse < 22.5
    assert abs(found.bias) < 1.5
    assert 0.87 <= coverage <= 0.93
    assert good > 0.98
    assert 0.87 <= model.scores_.coverage["all"] <= 0.93


def test_quantization_adds_little(real, tmp_path):
    rms, bias = scores.quantization(*real, tmp_path / "bundle")
    assert rms <= 0.3
    assert abs(bias) <= 0.05


def test_the_airs_trend_stands_in_for_a_missing_sensor(real):
    model, later = real
    assert validation.rms(model.predict(later.drop(columns="xco2")) - model.predict(later)) < 2.5


def test_june_2021_is_a_sink_in_the_north_and_not_in_the_south(real):
    totals = analyse(scores.june(real[0])).totals.set_index("band")
    assert 88 < totals.area["all"] < 95
    assert -1.3 < totals.flux["50°S to 35°S"] < -0.6
    assert -0.1 < totals.flux["90°S to 50°S"] < 0.5
