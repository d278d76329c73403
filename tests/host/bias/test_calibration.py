import gsw
import numpy as np
import pandas as pd
import pytest

import seatrue
from seatrue import SeatrueError
from seatrue.bias import Calibration, GamBias
from seatrue.validation import rms
from seatrue_shared.steps.oxygen import solubility

DAY = 1440


@pytest.fixture(scope="module")
def week():
    """A day on a bag of 200, an hour on each of two more, then the sea. s = 0.5 + truth / 100."""
    i = np.arange(7 * DAY)
    table = pd.DataFrame(
        {
            "time": pd.date_range("2024", periods=len(i), freq="min", tz="UTC"),
            "pressure": 30 + 30 * np.sin(i / 20),
            "temp": 15 + 3 * np.sin(i / 300),
            "salinity": 35.0,
            "valve": np.select(
                [i < DAY, i < DAY + 60, i < DAY + 120], ["bag", "low", "high"], "sea"
            ),
        }
    )
    sea = gsw.O2sol_SP_pt(35, table.temp) - (table.pressure - 10).clip(0)
    table["truth"] = table.valve.map({"bag": 200, "low": 0, "high": 300}).fillna(sea)
    table["optode"] = table.truth.where((table.valve == "sea") & (i % 30 == 0))
    noise = np.random.default_rng(0).normal(0, 0.001, len(i))
    return table.assign(s=0.5 + table.truth / 100 + 0.1 * np.sin(table.pressure / 9.55) + noise)


def fit(table, **calibration):
    options = {"valve": "valve", "valve_state": "bag", "calibration": Calibration(**calibration)}
    return GamBias("s", ["pressure"], "time", knots=20, **options).fit(table)


@pytest.mark.parametrize(
    "calibration",
    [
        {"standards": {"low": 0, "high": 300}},
        {"standards": {"low": 0, "bag": 200, "high": 300}},
        {"sensor": "optode"},
    ],
)
def test_two_points_or_a_sensor_give_slope_and_baseline(week, calibration):
    assert rms(fit(week, **calibration).outputs(week).s_corrected - week.truth) < 0.15


@pytest.mark.parametrize(
    "calibration", [{"standards": 200}, {"solubility": ["temp", "salinity", "pressure"]}]
)
def test_one_point_goes_through_the_zero(week, calibration):
    mean_bias = 0.1 * np.sin(week.pressure[:DAY] / 9.55).mean()
    model = fit(week, zero=0.5 + mean_bias, **calibration)
    assert rms(model.outputs(week).s_corrected - week.truth) < 0.15


@pytest.mark.parametrize(
    "reference", [{"sensor": "optode"}, {"solubility": ["temp", "salinity", "pressure"]}]
)
def test_a_daily_baseline_follows_a_wandering_zero_on_host_and_device(week, reference, tmp_path):
    table = week.assign(s=week.s + 0.02 * (week.index // DAY - 2).to_numpy().clip(0))
    options = {"standards": {"low": 0, "high": 300}, **reference}
    fixed, daily = (fit(table[: 3 * DAY], daily=daily, **options) for daily in (False, True))
    out = daily.outputs(table)
    # Each day has the day before's baseline, so one day's wander of 2 is left, not four days'.
    assert rms((out.s_corrected - table.truth)[-DAY:]) == pytest.approx(2, abs=0.1)
    assert rms((fixed.outputs(table).s_corrected - table.truth)[-DAY:]) == pytest.approx(8, abs=0.1)
    seatrue.convert(daily, tmp_path / "b")
    pd.testing.assert_frame_equal(seatrue.run_bundle(tmp_path / "b", table), out, atol=1e-6)
    assert daily.outputs(table[["time", "s", "pressure"]]).s_corrected_flag.eq(1).all()


def test_the_nodes_oxygen_solubility_is_teos_10s():
    for temperature, salinity in ((-2, 34), (10, 35), (30, 0), (40, 42)):
        expected = gsw.O2sol_SP_pt(salinity, temperature)
        assert solubility(temperature, salinity) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize(
    ("calibration", "message"),
    [
        ({"daily": True}, "needs a reference"),
        ({"standards": 0}, "fix no slope"),
        ({"standards": {"hihg": 3}}, "Did you mean 'high'"),
        ({"sensor": "optode", "solubility": ["temp", "salinity"]}, "not to both"),
        ({"solubility": ["truth", "salinity"]}, "Only 0 rows .* surface seawater"),
    ],
)
def test_an_impossible_calibration_names_its_cause(week, calibration, message):
    with pytest.raises(SeatrueError, match=message):
        fit(week, **calibration)
