import numpy as np
import pandas as pd
import pytest
from ioos_qc import qartod

from rig.captures import stamped
from rig.pipeline import DryNode, sum_bundle
from seatrue_edge.tables import iso
from seatrue_shared.errors import SeatrueError


def flags(values, seconds=None, column="x_flag", timed=True, gap_s=None, **checks):
    instrument = {"fields": ["time", {"name": "x"} | checks, "one"]}
    instrument |= ({"time_field": "time"} if timed else {}) | ({"gap_s": gap_s} if gap_s else {})
    node = DryNode([instrument])
    for x, t in zip(values, range(len(values)) if seconds is None else seconds, strict=True):
        node.feed(f"{iso(round(1000 * t))},{'' if x is None else x},1", t)
    node.pipeline.flush()
    return node.column(column)


@pytest.fixture(scope="module", params=["ship, 2 s", "estuary, 15 min", "optode, in bursts"])
def series(request, data):
    """Real values with their gaps and missing cells, and their times in whole seconds."""
    if request.param.startswith("estuary"):
        table = pd.read_csv(data / "tables" / "ph_inlet.csv").iloc[14000:17000]
        x, times = table["ph"].to_numpy(copy=True), table["time"]
        x[np.random.default_rng(0).choice(len(x), 40)] = np.nan
    else:
        name, cell = ("sbe45", 0) if request.param.startswith("ship") else ("aanderaa", 4)
        lines = [(t, line.replace(b",", b" ").split()) for t, line in stamped(name)[:3000]]
        lines = [
            (t, cells) for t, cells in lines if cells[-1][:1].isdigit() and len(cells) in (4, 12)
        ]
        x = np.array([float(cells[cell]) for _, cells in lines])
        times = pd.Series([t for t, _ in lines])
    seconds = (pd.to_datetime(times, utc=True) - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
    step = round(seconds.diff().median())
    return (
        x,
        (
            seconds.iloc[0] // 1 + (seconds.diff().fillna(0) / step).round().clip(1).cumsum() * step
        ).to_numpy(),
        step,
    )


def test_flags_equal_those_of_ioos_qc_on_real_series(series):
    x, seconds, step = series
    times = seconds.astype("int64").astype("datetime64[s]")
    valid, expected = (np.nanmean(x) + np.nanstd(x) * np.array([[-1.5, 1.5], [-0.7, 0.7]])).tolist()
    jumps = np.abs(np.diff(x))
    small = 0.751 * float(np.median(jumps[jumps > 0]))
    large = 2 * small
    cases = [
        ({"valid": valid, "expected": expected}, qartod.gross_range_test(x, valid, expected)),
        ({"spike": [small / 2, large / 2]}, qartod.spike_test(x, small / 2, large / 2)),
        (
            {"rate": [small / step, large / step]},
            qartod.rate_of_change_test(x, times, small / step, large / step),
        ),
        (
            {"flat_s": [3 * step, 6.5 * step], "flat_tolerance": small},
            qartod.flat_line_test(x, times, 3 * step, 6.5 * step, small),
        ),
    ]
    for checks, theirs in cases:
        assert {1, 3, 4} <= set(theirs.tolist())
        assert flags(x, seconds, **checks) == theirs.tolist(), checks
    together = {key: value for checks, _ in cases for key, value in checks.items()}
    assert flags(x, seconds, **together) == qartod.qartod_compare([f for _, f in cases]).tolist()
    gaps = qartod.time_gap_test(times, 1.5 * step / 3600).tolist()
    assert flags(x, seconds, "gap_flag", gap_s=1.5 * step)[1:] == gaps[1:]


def test_a_flat_line_is_found_at_4_hz():
    got = flags([1, 2] + [3] * 12, np.arange(14) / 4, flat_s=[1, 2])
    assert got == [1] * 6 + [3] * 4 + [4] * 4


def test_a_flat_line_is_timed_alike_when_lines_arrive_with_jitter():
    seconds = np.arange(12) + np.random.default_rng(0).uniform(0, 0.04, 12)
    assert (
        flags([1, 2] + [3] * 10, seconds, timed=False, flat_s=[3, 6]) == [1] * 5 + [3] * 3 + [4] * 4
    )


def test_equal_values_across_a_gap_or_a_dropout_are_no_flat_line():
    assert flags([1, 2, 3, 4, 4, 5], [0, 1, 2, 3, 5000, 5001], flat_s=[5, 10]) == [1] * 6
    assert flags([1, 2, *[None] * 50, 2, 2], flat_s=[5, 10]) == [1, 1, *[9] * 50, 1, 1]


def test_repeated_and_backward_times_give_no_false_flag():
    seconds = [0, 1, 1, 1, 1, 1, 2, 0.5, 1.5]
    assert flags([1, 2, 3, 3, 3, 3, 4, 5, 6], seconds, flat_s=2, rate=1.5) == [1] * 9


def test_lines_that_arrive_together_do_not_seem_to_change_fast():
    assert flags([0, 1, 2, 3, 4, 5], [0, 1, 2, 4.99, 4.995, 5], timed=False, rate=2) == [1] * 6


def test_the_flat_line_window_is_bounded():
    node = DryNode([{"fields": [{"name": "x", "flat_s": [5, 10], "flat_tolerance": 1}]}])
    for i in range(2000):
        node.feed(i * 1e-6, i)
    (checks,) = node.pipeline.instruments["a"].checks._fields
    assert max(map(len, checks.flat.extremes)) < 30
    assert node.column("x_flag")[-1] == 4


def test_the_neighbours_of_a_missing_value_are_never_flagged_missing():
    assert flags([1, 1, 1, None, 1, 1, 1], spike=1) == [2, 1, 2, 9, 2, 1, 2]
    assert flags([1, 1, 1, None, 1, 1, 1], spike=1, valid=[0, 5]) == [1, 1, 1, 9, 1, 1, 1]


def test_a_flag_is_final_with_the_next_sample_or_once_that_is_overdue_and_reaches_the_model():
    node = DryNode([{"fields": [{"name": "x", "spike": [3, 4]}]}], [sum_bundle("y", "x")])
    for second, x in enumerate([1, 1, 6, 1]):
        node.feed(x, 10 * second)
    assert node.column("x_flag") == [2, 1, 4]
    assert node.column("y_flag") == [1, 1, 4]
    node.pipeline.tick(60_000)
    assert len(node.records) == 3
    node.pipeline.tick(60_001)
    assert node.column("x_flag")[3:] == [2]


def test_a_gap_raises_one_alarm_and_flags_the_record_after_it_and_its_outputs():
    node = DryNode([{"fields": ["x"], "gap_s": 10}], [sum_bundle("y", "x")])
    node.feed(1, 0)
    for second in range(20):
        node.pipeline.tick(1000 * second)
    node.feed(1, 20)
    node.feed(1, 21)
    assert node.alarms == ["a: No record has come for over 10 s. Check power and cable."]
    assert (node.column("gap_flag"), node.column("y_flag")) == ([1, 4, 1], [1, 3, 1])


def test_checks_on_a_spectrum_are_refused():
    with pytest.raises(SeatrueError, match="single number"):
        DryNode([{"fields": [{"name": "s", "size": 3, "valid": [0, 1]}]}])
