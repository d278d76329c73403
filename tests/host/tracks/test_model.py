import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from rig.tracks import random_system
from scores.tracks import argo
from seatrue import SeatrueError, load, validation
from seatrue.tracks import TrackModel, selection
from seatrue.tracks.simulate import draw


def test_argo_floats_beat_persistence_and_interpolation(data):
    scores = argo()
    assert scores["forecast"] <= 0.90
    assert scores["gaps"] <= 0.80
    assert 0.87 <= scores["forecast coverage"] <= 0.93
    assert 0.87 <= scores["gap coverage"] <= 0.93
    assert scores["forecasts of present values flagged good"] > 0.9


def test_cross_validation_finds_the_planted_size():
    rng = np.random.default_rng(0)
    tracks = draw(random_system(3, 6, rng), rng.integers(10, 80, 40), rng)
    table = pd.concat(map(pd.DataFrame, tracks), keys=range(40), names=["id"]).reset_index("id")
    model = TrackModel(time=None).fit(table)
    assert model.latents_ == 3
    assert {2, 3, 4} <= set(model.sizes_["latents"])


def test_a_drifters_segments_share_a_fold():
    ids = np.repeat(np.arange(7), 3)
    pieces = selection.deal(np.zeros((210, 1)), np.arange(0, 211, 10), ids, 3, 0)
    folds = np.array([piece.fold for piece in pieces]).reshape(7, 3)
    assert (folds == folds[:, :1]).all()
    assert set(folds[:, 0]) == {0, 1, 2}


def test_the_modes_name_the_eddies_and_leave_out_noise(drifters):
    model = TrackModel(["u", "v", "sst", "aerosol"], latents=4).fit(drifters)
    eddy = model.shares_["u"].idxmax()
    assert model.modes_["period"][eddy] == pytest.approx(12, rel=0.05)
    assert model.modes_["decay"][eddy] == pytest.approx(-1 / np.log(0.92), rel=0.2)
    assert model.shares_["v"][eddy] > 0.9
    assert model.shares_["sst"][eddy] < 0.02
    assert model.shares_["aerosol"][model.modes_["decay"] > 1].sum() < 0.05
    # The smoother's R² flatters white noise, which no forecast can follow.
    assert model.scores_["forecast_rmse"]["aerosol"] == pytest.approx(0.03, rel=0.1)
    assert model.scores_["r2"]["aerosol"] > 0.5


def test_intervals_hold_on_new_drifters(bloom_model, unseen):
    hidden = np.random.default_rng(0).random(len(unseen)) < 0.2
    result = bloom_model.outputs(unseen)
    for name in ("chl", "sst"):
        gappy = bloom_model.outputs(unseen.assign(**{name: unseen[name].mask(hidden)}))
        later = unseen.groupby("id")[name].shift(-3)
        cases = [
            (result, "forecast", unseen[name]),
            (result, "ahead", later),
            (gappy, "filled", unseen[name].where(hidden)),
        ]
        for outputs, kind, truth in cases:
            value, width = outputs[f"{name}_{kind}"], outputs[f"{name}_{kind}_uncertainty"]
            assert 0.85 < validation.coverage(value - truth, width) < 0.95, (name, kind)
    assert (result.filter(like="_flag") == 1).mean().min() > 0.95


def test_intervals_allow_for_the_scatter_within_a_step(pacific_model, pacific):
    table = pacific(1, 10)
    result = pacific_model.outputs(table)
    errors = result["sst_forecast"] - table["sst"]
    assert 0.85 < validation.coverage(errors, result["sst_forecast_uncertainty"]) < 0.95


def test_a_model_smooths_and_a_forecast_never_looks_ahead(bloom_model, unseen):
    track = unseen[unseen["id"] == unseen["id"][0]].copy()
    track.loc[20:24, ["chl", "kd490"]] = np.nan
    changed = track.copy()
    changed.loc[25:, ["chl", "kd490", "sst"]] *= 1.02
    before, after = bloom_model.outputs(track), bloom_model.outputs(changed)
    assert before["chl_forecast"].loc[:25].equals(after["chl_forecast"].loc[:25])
    assert before["chl_filled"][24] != after["chl_filled"][24]
    assert before["chl_filled"].notna().all()
    assert before["chl_filled"].where(track["chl"].notna()).equals(track["chl"])
    filtered = [bloom_model.causal_outputs(table).loc[:24] for table in (track, changed)]
    pd.testing.assert_frame_equal(*filtered)


def test_forecasts_go_past_the_end_of_each_track(bloom_model, unseen):
    future = bloom_model.forecast(unseen, 4)
    ends = unseen.groupby("id").tail(1)
    third = future[future["lead"] == 3]
    assert third["id"].tolist() == ends["id"].tolist()
    assert third["time"].tolist() == (ends["time"] + pd.Timedelta(days=3)).tolist()
    ahead = bloom_model.outputs(unseen).loc[ends.index]
    for suffix in ("", "_uncertainty", "_flag"):
        np.testing.assert_allclose(third[f"chl_forecast{suffix}"], ahead[f"chl_ahead{suffix}"])
    assert (future.groupby("id")["sst_forecast_uncertainty"].diff().dropna() > 0).all()


def test_unsorted_and_repeated_rows_change_nothing(bloom_model, drifters):
    messy = pd.concat([drifters, drifters[::7]]).sample(frac=1, random_state=0)
    model = clone(bloom_model).fit(messy)
    expected = bloom_model.outputs(drifters).loc[messy.index]
    pd.testing.assert_frame_equal(model.outputs(messy), expected, rtol=0.02, atol=0.03)
    pd.testing.assert_frame_equal(bloom_model.outputs(messy), expected)


def test_one_point_tracks_and_rows_with_no_place(bloom_model, drifters):
    extra = drifters[:4].assign(id=[1, 2, None, 3], time=[*drifters["time"][:3], pd.NaT])
    table = pd.concat([extra, drifters], ignore_index=True)
    model = clone(bloom_model).fit(table)
    result = model.outputs(table)
    assert result["sst_forecast_flag"][:4].tolist() == [1, 1, 9, 9]
    assert result["sst_forecast_uncertainty"][0] > 2 * result["sst_forecast_uncertainty"].median()
    assert "Left out: 2 rows that have no id or time." in model.report().summary


def test_the_dateline_is_no_jump(pacific_model, pacific):
    table = pacific(1, 10)
    assert (table.groupby("id")["lon"].diff().abs() > 350).any()
    errors = (pacific_model.outputs(table)["lon_forecast"] - table["lon"] + 180) % 360 - 180
    assert errors[table.groupby("id").cumcount() > 12].abs().max() < 1
    eastward = table.assign(lon=table["lon"] % 360)
    np.testing.assert_allclose(pacific_model.predict(eastward), pacific_model.predict(table))


def test_a_fill_value_reaches_neither_the_fit_nor_the_state(bloom_model, drifters):
    spoilt, blank = drifters.copy(), drifters.copy()
    spoilt.loc[10, "sst"], blank.loc[10, "sst"] = 999.9999, np.nan
    model = clone(bloom_model).fit(spoilt)
    np.testing.assert_allclose(model.system_.A, clone(bloom_model).fit(blank).system_.A, atol=1e-6)
    np.testing.assert_allclose(model.predict(spoilt), model.predict(blank))
    result = model.outputs(spoilt)
    assert result["sst_filled_flag"][9:12].tolist() == [1, 3, 1]
    assert result["surprise"][10] > 100


def test_stale_and_out_of_range_inputs_are_not_flagged_good(bloom_model, drifters):
    track = drifters[:80].copy()
    track.loc[10:49, "u"] = np.nan
    track.loc[60, "sst"] = 33
    causal, smooth = bloom_model.causal_outputs(track), bloom_model.outputs(track)

    def suspect(flags):
        return flags.index[flags == 3].tolist()

    assert suspect(causal["u_filled_flag"]) == [*range(20, 50), 60]
    assert suspect(smooth["u_filled_flag"]) == [*range(20, 40), 60]
    tainted = suspect(causal["v_forecast_flag"])
    assert tainted[:2] == [60, 61]
    assert tainted[-1] < 65  # later readings bore the forecast out
    track.loc[61:, "sst"] = np.nan
    assert suspect(bloom_model.causal_outputs(track)["v_forecast_flag"]) == list(range(60, 71))


def test_one_drifter_is_validated_in_blocks_of_time(drifters):
    model = TrackModel(["u", "v"], id=None).fit(drifters[:100])
    assert "9 blocks of time" in model.report().summary[1]
    assert model.scores_["forecast_ratio"].max() < 0.95


def test_the_cloud_rule_shapes_training_but_not_scoring(bloom_model, drifters):
    ruled = clone(bloom_model).set_params(cloud_rule="chl").fit(drifters)
    assert np.array_equal(ruled.findings_.missing, bloom_model.findings_.missing)
    assert ruled.scores_["forecast_rmse"]["chl"] > bloom_model.scores_["forecast_rmse"]["chl"]


def test_scikit_learn_can_search_and_chain_it(drifters):
    search = GridSearchCV(TrackModel(["u", "v"]), {"latents": [1, 2]}, cv=GroupKFold(2))
    assert search.fit(drifters, groups=drifters["id"]).best_params_ == {"latents": 2}
    array = drifters[["sst", "chl"]].to_numpy()[:100]
    model = TrackModel(latents=2)
    filled = make_pipeline(StandardScaler(), model).fit_transform(array)
    with pytest.raises(SeatrueError, match="has 4 columns, and the model was fitted on 2"):
        model.predict(np.hstack([array, array]))
    assert filled.shape == array.shape
    assert np.isfinite(filled).all()


def test_a_saved_model_gives_the_same(pacific_model, pacific, tmp_path):
    pacific_model.save(tmp_path / "m")
    loaded, table = load(tmp_path / "m"), pacific(1, 2)
    pd.testing.assert_frame_equal(loaded.outputs(table), pacific_model.outputs(table))
    assert loaded.report().summary == pacific_model.report().summary


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: t.assign(sst=np.nan), {}, "'sst' has no values"),
        (lambda t: t.assign(sst=4.0), {}, "'sst' is constant"),
        (lambda t: t.assign(id=range(len(t))), {}, "No track has rows at two different times"),
        (lambda t: t[:0], {}, "No row has both an id and a time"),
        (lambda t: t[:12], {}, "Only 11 steps follow another"),
        (lambda t: t.drop(columns="id"), {}, "no column 'id'"),
        (None, {"log": ["u"]}, "zero or less"),
        (None, {"log": ["chl"]}, "'chl' is not an input"),
        (None, {"inputs": ["id"]}, "is the id, so it cannot be an input"),
        (None, {"step": "2"}, "no time step"),
        (None, {"step": "soon"}, "no length of time"),
        (None, {"step": "10min"}, "longer --step"),
        (None, {"step": "1s"}, "longer --step"),
        (None, {"season": "winter"}, "write 11-3"),
        (None, {"season": "6-8"}, "No row lies in the months"),
        (None, {"latents": 0}, "from 1 to 64"),
        (None, {"noise": "ful"}, "Did you mean 'full'"),
        (None, {"cloud_rule": "sst", "max_missing": 40}, "from 0 to 1"),
    ],
)
def test_bad_input_gets_a_clear_message(drifters, change, options, message):
    with pytest.raises(SeatrueError, match=message):
        TrackModel(**{"inputs": ["sst", "u"], **options}).fit((change or pd.DataFrame)(drifters))
