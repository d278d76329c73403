import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrue import SeatrueError, run_bundle
from seatrue.ph import Departure
from seatrue_shared.steps import build

HOUR = 3_600_000
WATCH = Departure("a", "b", limit=1.0, window_ms=24 * HOUR)


def alarms(differences, hours=None, flags=1):
    hours = np.arange(len(differences)) if hours is None else np.array(hours)
    return WATCH.alarms(hours * HOUR, np.array(differences, float), np.full(len(hours), flags))


@pytest.mark.parametrize("sign", [1, -1])
def test_a_jump_is_flagged_after_seven_tenths_of_a_window_and_clears(sign):
    alarm = alarms([0] * 10 + [sign * 50] * 100 + [0] * 100)
    assert alarm.argmax() - 9 == np.ceil(24 * np.log(2))
    assert alarm[109]
    assert not alarm[140:].any()


def test_spikes_gaps_and_suspect_estimates_raise_no_alarm():
    assert not alarms([0] * 5 + [1e9] * 10 + [0] * 50).any()
    assert not alarms([0, 1e9, 1e9], hours=[0, 1000, 2000]).any()
    assert not alarms([5] * 200, flags=3).any()


def test_a_mean_near_the_limit_does_not_chatter():
    alarm = alarms(1 + 0.5 * np.sin(np.arange(1000) / 4))
    assert np.count_nonzero(np.diff(alarm)) == 1


@given(
    st.lists(
        st.tuples(
            st.integers(0, 9),
            st.sampled_from([-3, 0, 1.3, 9, 9, np.nan]),
            st.sampled_from([1, 1, 3]),
        ),
        min_size=30,
        max_size=90,
    )
)
def test_the_step_and_the_host_agree(samples):
    gaps, differences, flags = map(np.array, zip(*samples, strict=True))
    time_ms, step, got = gaps.cumsum() * HOUR, build(WATCH.step()), []
    for at, a, flag in zip(time_ms.tolist(), differences.tolist(), flags, strict=True):
        values = {"a": a, "b": 0.0, ".flag": flag}
        step.run(values, at)
        got.append(values["a_departed"])
    np.testing.assert_array_equal(got, WATCH.follow(time_ms, differences, flags)["a_departed"])


def test_a_drifting_electrode_is_flagged_while_the_estimate_stays_good(fitted, later):
    days = np.arange(len(later)) / 96
    got = fitted("auto").outputs(later.assign(ph=later.ph - 0.02 * np.maximum(days - 10, 0)))
    assert 11 < days[got.ph_departed.idxmax()] < 17
    assert (got.ph_departure_flag[days > 20] == 3).all()
    assert got.ph_predicted_flag.equals(fitted("auto").outputs(later).ph_predicted_flag)


@pytest.fixture
def pair(sonde):
    return sonde[["time", "temp"]].assign(spare=sonde.temp + np.sin(sonde.index) / 50)


def test_a_garbled_cell_does_not_set_the_limit(pair):
    garbled = pair.assign(temp=pair.temp.mask(pair.index == 50, -9999))
    limits = [Departure.fit(table, "time", "temp", "spare").limit for table in (pair, garbled)]
    assert limits[1] == pytest.approx(limits[0], rel=0.05)


def test_the_command_watches_any_pair(cli, pair, tmp_path):
    pair.to_csv(tmp_path / "pair.csv", index=False)
    arguments = ["--measured", "temp", "--estimate", "spare", "--out", tmp_path / "b"]
    assert "over 24 h" in cli("departure", tmp_path / "pair.csv", *arguments)
    got = run_bundle(tmp_path / "b", pair.assign(temp=pair.temp + 0.1 * (pair.index >= 2000)))
    assert 2000 < got.temp_departed.idxmax() < 2096
    assert got.temp_departure_flag.equals((1 + 2 * got.temp_departed).astype("int8"))


@pytest.mark.parametrize(
    ("change", "estimate", "message"),
    [
        ({}, "temp", "its own estimate"),
        ({"spare": lambda t: t.temp}, "spare", "Give a limit"),
        ({"spare_flag": 4}, "spare", "Only 0 rows"),
        ({"time": pd.Timestamp("2026-01-01")}, "spare", "the same time"),
    ],
)
def test_refusals(pair, change, estimate, message):
    with pytest.raises(SeatrueError, match=message):
        Departure.fit(pair.assign(**change), "time", "temp", estimate)
