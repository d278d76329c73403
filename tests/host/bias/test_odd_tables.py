"""Tables and calls unlike the tidy tow: spikes, stray times, other units, arrays and typos."""

from datetime import date

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score

import seatrue
from seatrue import SeatrueError
from seatrue.bias import Calibration, GamBias
from seatrue.validation import coverage, rms

ROWS = np.arange(1500)


@pytest.fixture
def table():
    """Hourly. `bag` is the signal on a constant 100, and `volts` the same sensor in the sea."""
    noise = np.random.default_rng(0).normal(0, 0.1, (2, len(ROWS)))
    temp, truth = 15 + 4 * np.sin(ROWS / 11), 100 + 10 * np.sin(ROWS / 29)
    return pd.DataFrame(
        {
            "time": pd.date_range("2024", periods=len(ROWS), freq="h", tz="UTC"),
            "temp": temp,
            "truth": truth,
            "bag": 100 + (temp - 15) + noise[0],
            "volts": (truth + (temp - 15) + noise[1]) / 50,
        }
    )


def on_bag(inputs=("temp",), **options):
    return GamBias("bag", inputs, "time", memory=False, **options)


def beside(**options):
    return GamBias("volts", ["temp"], "time", reference="truth", memory=False, **options)


def on_both(model, table, folder):
    """The model's outputs, once the bundle is seen to give the same."""
    seatrue.convert(model, folder / "b")
    out = model.outputs(table)
    pd.testing.assert_frame_equal(seatrue.run_bundle(folder / "b", table), out, rtol=1e-6)
    return out


def test_a_signal_far_from_any_seen_beside_the_reference_is_suspect(table, tmp_path):
    model = beside().fit(table)
    table.loc[[5, 6, 7], "volts"] = [-999, 2000, 2.5]
    assert list(on_both(model, table, tmp_path).volts_corrected_flag[4:9]) == [1, 3, 3, 1, 1]


def test_an_event_that_both_sensors_saw_is_learnt_from_and_a_lone_spike_is_not(table):
    table.loc[200:207, ["truth", "volts"]] += [500, 10]
    table.loc[900, "truth"] = 9999
    model = beside(robust=False).fit(table)
    assert sum(model.rows_[:2]) == len(table) - 1
    assert set(model.outputs(table).volts_corrected_flag) == {1}


def test_a_column_in_another_unit_is_refused_and_another_spelling_is_not(table, tmp_path):
    table.attrs["units"] = {"volts": "V", "temp": "°C"}
    model = beside().fit(table)
    on_both(model, table.rename(columns={"temp": "Temp (deg C)"}), tmp_path)
    for other in ({"volts": "Volts (mV)"}, {"temp": "temp, °F"}):
        for run in (model.outputs, lambda rows: seatrue.run_bundle(tmp_path / "b", rows)):
            with pytest.raises(SeatrueError, match=r"is in (mV|°F), and the model was fitted in"):
                run(table.rename(columns=other))


def test_a_row_from_before_the_clock_was_set_does_not_hide_drift(table):
    table["bag"] += ROWS / 300
    table.loc[0, "time"] = pd.Timestamp(0, tz="UTC")
    model = on_bag().fit(table[:1000])
    out = model.outputs(table)[1000:]
    assert coverage(out.bag_corrected - model.level_, out.bag_corrected_uncertainty) > 0.85


def test_a_straight_response_holds_into_a_warmer_season(table):
    model, warmer = on_bag().fit(table), table.assign(temp=table.temp + 7, bag=table.bag + 7)
    out = model.outputs(warmer)
    assert rms(out.bag_corrected - model.level_) < 0.12
    assert set(out.bag_corrected_flag[warmer.temp > 19.5]) == {3}


def test_rare_events_of_a_skewed_input_are_learnt_and_lone_spikes_are_not(table):
    table["rain"] = 0.3 + 0.3 * np.sin(ROWS / 5)
    table.loc[300:309, "rain"] = [0.8, 1.1, 1.5, 2.1, 3, 2.6, 1.9, 1.4, 1, 0.7]
    table["bag"] += 3 * table.rain
    table.loc[800, "rain"] = 4
    model = on_bag(["temp", "rain"]).fit(table)
    out = model.outputs(table)
    assert rms(out.bag_corrected[300:310] - model.level_) < 0.2
    assert list(np.flatnonzero(out.bag_corrected_flag > 1)) == [800]


@pytest.mark.parametrize(
    ("rows", "factor"),
    [
        (1500, ROWS % 30 != 7),
        (1500, ROWS // 60 != 22),
        (1500, 1 - np.exp(-(((ROWS - 500) / 25) ** 2))),
        (60, 1 + 99 * np.isin(ROWS, [20, 50])),
    ],
    ids=["zeros", "outage", "fade", "short run"],
)
def test_many_wild_readings_do_not_move_the_level(table, rows, factor):
    model = on_bag().fit(table.assign(bag=table.bag * factor)[:rows])
    assert rms(model.outputs(table).bag_corrected - table.bag[:rows].mean()) < 0.15


def test_many_wild_readings_do_not_flatten_the_slope_against_a_reference(table):
    model = beside().fit(table.assign(volts=table.volts.where(ROWS % 30 != 7, -5)))
    assert model.gain_ == pytest.approx(50, rel=0.002)


def test_frequent_glitches_of_an_input_are_out_of_range_and_a_heater_is_not(table):
    on, glitch = ROWS % 200 < 10, ROWS % 30 == 7
    table["heater"] = on + 0.01 * np.sin(ROWS)
    table["bag"] += 2 * on
    table.loc[glitch, "temp"] = 85
    out = on_bag(["temp", "heater"]).fit(table).outputs(table)
    np.testing.assert_array_equal(out.bag_corrected_flag, 1 + 2 * glitch)
    assert out.bag_corrected.std() < 0.15


def test_a_dropped_input_may_be_absent_but_not_far_out_of_range(table, tmp_path):
    table["pressure"] = 1 + np.sin(ROWS / 7)
    model = on_bag(["temp", "pressure"]).fit(table)
    assert model.learned_.inputs == ["temp"]
    table.loc[:2, "pressure"] = [np.nan, 3, 500]
    assert list(on_both(model, table, tmp_path).bag_corrected_flag[:4]) == [1, 1, 3, 1]
    assert set(on_both(model, table.drop(columns="pressure"), tmp_path).bag_corrected_flag) == {1}


def test_calibration_passes_over_flagged_and_wild_readings(table):
    table["volts"] = table.volts.where(ROWS >= 500, table.bag / 50)
    table.loc[700, "truth"] = table.loc[800, "volts"] = 9999
    table.loc[900:999, "truth"] += 20
    table.loc[1100:1199, "volts"] += 0.3
    flagged = {"truth_flag": 1 + 2 * (ROWS // 100 == 9), "volts_flag": 1 + 3 * (ROWS // 100 == 11)}
    options = {"end": table.time[499], "calibration": Calibration(sensor="truth")}
    model = GamBias("volts", ["temp"], "time", **options).fit(table.assign(**flagged))
    assert model.gain_ == pytest.approx(50, rel=0.002)


def test_a_wild_or_bad_reading_does_not_spoil_the_next_days_baseline(table, tmp_path):
    model, seen = beside(calibration=Calibration(daily=True)).fit(table), table.copy()
    seen.loc[100, "truth"] = seen.loc[200, "volts"] = 9999
    seen.loc[300, "volts"] = 1
    out = on_both(model, seen.assign(volts_flag=1 + 3 * (ROWS == 300)), tmp_path)
    assert (out.volts_corrected - table.truth).drop([200, 300]).abs().max() < 0.5


def test_default_inputs_leave_out_flags_and_earlier_corrections(table):
    table = table[["time", "temp", "bag"]].assign(temp_flag=1)
    again = table.join(on_bag().fit(table).outputs(table))
    assert GamBias("bag", time="Time").fit(again).inputs_ == ["temp"]


def test_the_papers_huge_penalty_and_more_leave_a_straight_line(table):
    assert all(on_bag(penalty=p).fit(table).scores_["GAM"] < 0.11 for p in (1e5, 1e300))


def test_a_report_says_when_the_model_lost_to_a_baseline(table, capsys):
    on_bag(delays={"temp": 9e4}).fit(table).report().print()
    assert 'worse than "linear"' in " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize("start", [date(2024, 1, 5), np.datetime64("2024-01-05", "ns")])
def test_a_model_with_a_date_for_a_start_is_saved_and_its_file_converted(table, start, tmp_path):
    on_bag("temp", start=start).fit(table).save(tmp_path / "m")
    assert seatrue.load(tmp_path / "m").start == pd.Timestamp("2024-01-05")
    assert seatrue.convert(tmp_path / "m", tmp_path / "b").size_bytes


def test_an_array_has_the_columns_of_the_fit(table):
    x = table[["temp", "truth"]].rename(columns={"truth": 7})
    model = GamBias().fit(x, table.bag)
    np.testing.assert_array_equal(model.predict(x.to_numpy()), model.predict(x))
    with pytest.raises(SeatrueError, match="3 columns, and the fit had 2"):
        model.predict(table[["volts", "temp", "truth"]].to_numpy())


def test_scikit_learn_scores_a_table_with_gaps_and_no_y(table):
    table.loc[100:150, "temp"] = np.nan
    assert cross_val_score(on_bag(), table, cv=2).min() > 0.98


def test_an_unfitted_model_says_so(table, tmp_path):
    model = on_bag()
    uses = [(model.predict, table), (model.outputs, table), (model.save, tmp_path / "m")]
    for use, *arguments in [*uses, (model.report,), (seatrue.convert, model, tmp_path / "b")]:
        with pytest.raises(NotFittedError, match="Call fit first"):
            use(*arguments)
    assert not hasattr(model, "scores_") and not list(tmp_path.iterdir())


def test_predicting_again_and_again_keeps_every_column_apart(table, cli, tmp_path):
    on_bag().fit(table).save(tmp_path / "m")
    table[:5].to_csv(tmp_path / "0.csv", index=False)
    for i in range(3):
        cli("predict", tmp_path / "m", tmp_path / f"{i}.csv", "--out", tmp_path / f"{i + 1}.csv")
    names = (tmp_path / "3.csv").read_text().splitlines()[0].split(",")
    assert len(set(names)) == len(names) == 5 + 3 * 6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inputs": ["temp", "scaled"]}, "'scaled' is 'bag' on another scale"),
        ({"reference": "Bag"}, "its own reference"),
        ({"calibration": Calibration(sensor="temp")}, "'temp' cannot be an input"),
        ({"calibration": Calibration(standards=np.nan)}, "finite number"),
        ({"calibration": 210}, r"Calibration\(standards=210\)"),
        ({"time": None, "start": "2024-01-05"}, "needs a column of times"),
        ({"averages": {"temp": 1e30}}, "shorter than the run"),
        ({"knots": 5.5}, "2 to 200 knots"),
        ({"folds": 5.5}, "4 to 100 folds"),
        ({"penalty": None}, "zero or more"),
    ],
)
def test_options_that_would_mislead_are_refused(table, options, message):
    with pytest.raises(SeatrueError, match=message):
        on_bag().set_params(**options).fit(table.assign(scaled=(table.bag / 7).round(4)))
