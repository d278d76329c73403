import subprocess
import sys
from copy import copy

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import seatrue
from rig.node import through_node
from scores.bias import SWIMS_TRAINING_ROWS, swims, swims_score
from scores.lstm import added_error, fitted, repeated
from seatrue import SeatrueError
from seatrue.bias import GamBias, LstmBias, comparison
from seatrue.bias.simulate import INPUTS, tow
from seatrue.validation import coverage, rms

TOW = tow(3200, 0, seed=3, hysteresis=0.8)
TRAINING = 2000
# Small fits share one shape, and so one compilation.
SMALL = {"units": 6, "layers": 2, "members": 4, "window": 16, "batch": 2, "epochs": 3}
SMALL_OPTIONS = [f"--{name}={value}" for name, value in SMALL.items()]
COLUMNS = ["--target", "mz32", *(f"--input={name}" for name in INPUTS)]


@pytest.fixture(scope="module")
def model():
    return LstmBias("mz32", INPUTS, "time").fit(TOW[:TRAINING])


@pytest.fixture(scope="module")
def real(data):
    return fitted()


@pytest.fixture
def rows(tmp_path):
    TOW[:400].to_csv(tmp_path / "tow.csv", index=False)
    return tmp_path / "tow.csv"


def errors(model):
    return model.outputs(TOW)["mz32_corrected"][TRAINING:] - model.level_


def test_real_data(real):
    score = swims_score(real, swims())
    assert score["error"] <= 0.37
    assert score["present"] >= 0.95 and score["good"] >= 0.9
    assert rms(added_error(real, swims())[SWIMS_TRAINING_ROWS:]) <= 0.005


def test_real_data_through_a_node(real, tmp_path, broker):
    table, bundle = swims(), tmp_path / "lstm.bundle"
    seatrue.convert(real, bundle)
    lines = table.to_csv(index=False, header=False).splitlines()
    got = through_node(tmp_path, broker.url, lines, list(table), [bundle], time_field="time")
    wanted = real.outputs(table)
    np.testing.assert_allclose(
        got["mz32_corrected"], wanted["mz32_corrected"], atol=0.01 * real.sd_
    )
    assert got["mz32_corrected_flag"].tolist() == wanted["mz32_corrected_flag"].tolist()


def test_beats_a_gam_without_memory_on_hysteresis(model):
    gam = GamBias("mz32", INPUTS, "time", memory=False, drift="on").fit(TOW[:TRAINING])
    assert rms(errors(model)) < 0.7 * rms(errors(gam))
    assert "The LSTM is clearly better" in comparison(gam, model).html()
    with pytest.raises(SeatrueError, match="same rows"):
        comparison(gam.fit(TOW[:500]), model)


def test_healthy_rows_are_good_and_covered(model):
    later = model.outputs(TOW)[TRAINING:]
    assert (later["mz32_corrected_flag"] == 1).mean() > 0.99
    assert coverage(errors(model), later["mz32_corrected_uncertainty"]) > 0.85


def test_a_step_survives_and_later_rows_change_nothing(model):
    step = np.where(np.arange(len(TOW)) >= 2500, 0.05 * model.level_, 0)
    plain, stepped = model.outputs(TOW), model.outputs(TOW.assign(mz32=TOW["mz32"] + step))
    change = stepped["mz32_corrected"] - plain["mz32_corrected"]
    np.testing.assert_allclose(change, step, atol=1e-9 * model.sd_)
    for cut in (1, 700, 2049):
        pd.testing.assert_frame_equal(model.outputs(TOW[:cut]), plain[:cut], rtol=1e-9, atol=0)


def test_quantization_error_does_not_grow(model):
    long = repeated(TOW, 100_000)
    long.loc[40_000:60_000, INPUTS] = TOW[INPUTS].iloc[250].to_numpy()  # a winch at rest
    added = added_error(model, long)
    assert added.abs().max() < 0.02
    assert rms(added[-9600:]) < min(0.005, 1.2 * rms(added[:9600]))


@pytest.mark.parametrize(("quantize", "sd"), [("float32", 1e-5), ("int16x8", 0.01)])
def test_the_node_meets_gaps_dropouts_and_another_pace_as_the_host_does(
    model, tmp_path, quantize, sd
):
    table = pd.concat([TOW[:500], TOW[600:1200], TOW[1200:1600:4]])
    table.loc[300:303, "pressure"] = table.loc[900:930, "mz18"] = np.nan
    table.loc[400, "water_temp"] = 99
    seatrue.convert(model, tmp_path / "b", quantize=quantize)
    got, wanted = seatrue.run_bundle(tmp_path / "b", table), model.outputs(table)
    pd.testing.assert_frame_equal(got, wanted, rtol=0, atol=sd * model.sd_)
    flags, warm_up = got["mz32_corrected_flag"], model.learned_.warm_up
    assert 5 < warm_up < 200
    for start in (0, 600, 931):
        assert flags.loc[start : start + warm_up].tolist() == [3] * warm_up + [1]
    assert (flags[302], flags[400], flags[920]) == (3, 3, 9)
    assert (flags.loc[1260:] == 3).all()
    np.testing.assert_allclose(wanted.loc[600:899], model.outputs(TOW[600:900]), rtol=1e-9)


def test_conversion_refuses_what_would_not_do(model, tmp_path):
    precise = copy(model)
    precise.scores_ = {"LSTM": 0.01 * model.sd_}
    with pytest.raises(SeatrueError, match="finer --quantize"):
        seatrue.convert(precise, tmp_path / "b", quantize="int8")
    with pytest.raises(SeatrueError, match="fit the GAM"):
        seatrue.convert(model, tmp_path / "b", target="micropython")
    assert not list(tmp_path.iterdir())


def test_a_saved_model_predicts_without_jax(model, tmp_path):
    model.save(tmp_path / "m")
    script = (
        "import sys, seatrue; sys.modules['jax'] = None; model = seatrue.load(sys.argv[1]);"
        "print(model.predict(model.examples_)[-1])"
    )
    said = subprocess.check_output([sys.executable, "-c", script, tmp_path / "m"])
    assert float(said) == pytest.approx(model.predict(model.examples_)[-1], rel=1e-12, abs=0)


def test_seeded_runs_repeat_with_no_time_column():
    x, y = TOW[INPUTS].to_numpy()[:400], TOW["mz32"].to_numpy()[:400]
    small = LstmBias(**SMALL | {"epochs": 10}, dropout=0.2)
    a, b, c = (clone(small).set_params(seed=s).fit(x, y).predict(x) for s in (1, 1, 2))
    assert (a == b).all() and (a != c).any()


def test_against_a_reference_with_stacked_layers(tmp_path):
    table = tow(1400, 900, hysteresis=0.8)[500:]
    model = LstmBias("mz32", INPUTS, "time", reference="oxygen", **SMALL).fit(table[:700])
    assert rms((model.predict(table) - table["oxygen"])[700:]) < 0.5 * table["oxygen"].std()
    assert (
        seatrue.convert(model, tmp_path / "b", quantize="float32").added_error["rms_sd"].max()
        < 1e-5
    )


def test_a_sparse_reference_is_streamed_in_full_batches():
    table = TOW[:400].assign(mz32=TOW["mz32"][9::10])
    learned = LstmBias("mz32", INPUTS, "time", **SMALL).fit(table).learned_
    assert (learned.settings.window, learned.settings.batch) == (SMALL["window"], SMALL["batch"])


def test_on_noise_training_stops_early_and_keeps_the_linear_part():
    table = TOW[:400].assign(mz32=np.random.default_rng(0).normal(5, 1, 400))
    options = SMALL | {"epochs": 500, "patience": 4}
    learned = LstmBias("mz32", INPUTS, "time", **options).fit(table).learned_
    assert (learned.epoch, learned.warm_up) == (0, 0)
    assert len(learned.curve) < 50


def test_the_command_searches_and_reports(cli, rows, tmp_path):
    search = [
        "--method",
        "lstm",
        "--folds",
        "4",
        "--drift",
        "on",
        "--grid",
        "learning-rate=0.01,0.03,1e5",
    ]
    said = cli("fit", "bias", rows, *COLUMNS, *SMALL_OPTIONS, *search, "--out", tmp_path / "m")
    learned = seatrue.load(tmp_path / "m").learned_
    assert "Search, best first" in said and "Learning curve" in (tmp_path / "m.html").read_text()
    assert learned.candidates["RMSE"].isna().tolist() == [False, False, True]
    assert learned.settings.learning_rate == learned.candidates["learning_rate"][0]


def test_a_random_search_tries_as_many_as_asked():
    options = {"search": "random", "trials": 2, "folds": 4, "grid": {"dropout": [0, 0.1, 0.4, 0.8]}}
    model = LstmBias("mz32", INPUTS, "time", **SMALL, **options).fit(TOW[:400])
    assert model.learned_.candidates["dropout"].nunique() == 2


def test_one_command_compares(cli, rows):
    said = cli("compare", rows, *COLUMNS, *SMALL_OPTIONS)
    assert [line.split()[0] for line in said.strip().splitlines()[-3:]] == ["linear", "GAM", "LSTM"]


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--learning-rate=1e4", "Training diverged"),
        ("--window=0", "Set window to a whole number"),
        ("--grid=unit=3,4", "Did you mean 'units'"),
    ],
)
def test_a_failed_fit_leaves_no_model(cli, rows, tmp_path, option, message):
    options = [*COLUMNS, *SMALL_OPTIONS, "--method=lstm", option, "--out", tmp_path / "m"]
    with pytest.raises(SeatrueError, match=message):
        cli("fit", "bias", rows, *options)
    assert list(tmp_path.iterdir()) == [rows]


def test_an_option_of_the_other_method_is_refused(cli, rows, tmp_path):
    with pytest.raises(AssertionError, match="--units belongs to --method lstm"):
        cli("fit", "bias", rows, *COLUMNS, "--units=8", "--out", tmp_path / "m")
