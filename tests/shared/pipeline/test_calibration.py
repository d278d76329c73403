import json
from collections import Counter

import numpy as np
import pytest

from rig.captures import UNDERWAY, capture
from rig.pipeline import DryNode, started, sum_bundle
from scores.node import drifting_week
from seatrue_shared.errors import SeatrueError
from seatrue_shared.pipeline.schedule import Schedule

STANDARDS = [{"name": "zero", "value": 0}, {"name": "span", "value": 100}]
FOLLOWED = {"field": "x", "state_field": "gas", "sample_states": "sea", "standard": STANDARDS}
DRIVEN = {"field": "x", "every_s": 100, "flush_s": 5, "measure_s": 10, "standard": STANDARDS}


def followed(models=(), **changes):
    return DryNode([{"fields": ["x", "gas"], "calibration": FOLLOWED | changes}], models)


def cycle(node, then=60, **readings):
    for gas, xs in readings.items():
        for x in np.atleast_1d(xs):
            node.feed(f"{x},{gas}")
    return node.feed(f"{then},sea")


def schedule(**changes):
    node = DryNode([{"fields": ["x"], "calibration": DRIVEN | changes}])
    return Schedule(node.pipeline.instruments["a"].calibration)


def test_the_cycles_of_a_real_underway_system_are_recognised(data):
    """No certified values came with it, so its own first readings stand in for them."""
    gases = {
        "Nitrogen": 0,
        "CC77922": 384.75,
        "CC22986": 241.31,
        "CA07252": 119.01,
        "CA02231": 402.54,
        "CA06630": 505.85,
    }
    calibration = {"field": "xco2", "state_field": "gas", "sample_states": ["Equil", "Atmos"]}
    calibration["standard"] = [{"name": name, "value": value} for name, value in gases.items()]
    node = DryNode([UNDERWAY | {"calibration": calibration}])
    node.feed(capture("underway").decode())
    states = node.column("valve_state")
    assert Counter(states) == {"Equil": 345, "Atmos": 55} | dict.fromkeys(gases, 12)
    assert node.column("standards", "a-calibration") == [" ".join(gases)] * 12
    assert node.column("xco2_span", "a-calibration") == pytest.approx([1] * 12, abs=0.002)
    rows = list(zip(states, node.column("xco2"), node.column("xco2_calibrated"), strict=True))[19:]
    assert all(y is None if gas in gases else abs(y - float(x)) < 1 for gas, x, y in rows)
    assert not node.alarms


def test_cycles_bound_the_error_of_a_drifting_sensor_over_a_simulated_week():
    week = drifting_week()
    assert (np.diff(week.daily_error["once"]) > 0).all()
    assert week.daily_error["once"].iloc[-1] > 20
    assert week.daily_error["cycled"].max() < 1
    assert week.cycles == 28
    assert week.coverage > 0.85
    assert week.good > 0.99


def test_a_cycle_is_recorded_and_applies_from_the_first_sample_after_it():
    node = followed()
    assert node.feed("60,sea")["x_calibrated_flag"] == 9
    values = cycle(node, zero=10, span=[210, 210, 999, 210, 210])
    assert (values["x_calibrated"], values["x_calibrated_flag"]) == (25, 1)
    assert node.records[-2].values == {
        "standards": "zero span",
        "calibration_flag": 1,
        "x_at_zero": 10,
        "x_at_span": 210,
        "x_zero": 10,
        "x_span": 0.5,
    }
    assert set(node.records[-2].values) == set(node.pipeline.units()["a-calibration"])


def test_one_standard_moves_the_zero_or_the_span_alone():
    node = followed()
    cycle(node, zero=10, span=210)
    assert cycle(node, zero=20)["x_calibrated"] == 20
    assert cycle(node, span=200, then=110)["x_calibrated"] == pytest.approx(50)


@pytest.mark.parametrize(
    ("readings", "why"),
    [
        ({"zero": 60, "span": 60}, "read alike"),
        ({"zero": [58, 60, 62, 64], "span": [59, 61, 63, 65]}, "read alike"),
        ({"zero": 10, "span": 60}, "would move by 300%"),
        ({"zero": 10, "mid": 150, "span": 210}, "do not lie on a line"),
    ],
)
def test_an_empty_bottle_or_a_stuck_valve_is_refused_and_makes_values_suspect(readings, why):
    node = followed(standard=[*STANDARDS, {"name": "mid", "value": 50}])
    cycle(node, zero=10, span=210)
    values = cycle(node, **readings)
    assert (values["x_calibrated"], values["x_calibrated_flag"]) == (25, 3)
    assert why in node.alarms[0]
    assert node.column("calibration_flag", "a-calibration") == [1, 4]
    assert cycle(node, zero=10, span=210)["x_calibrated_flag"] == 1


def test_an_ordered_cycle_is_taken_however_much_it_changes():
    node = followed()
    cycle(node, zero=10, span=210)
    node.pipeline.instruments["a"].calibration.trusted = True
    assert cycle(node, zero=10, span=60)["x_calibrated"] == 100


def test_an_old_calibration_makes_values_suspect():
    node = followed(max_age_s=100)
    cycle(node, zero=10, span=210)
    assert [node.feed("60,sea", second)["x_calibrated_flag"] for second in (100, 101)] == [1, 3]


def test_a_models_output_is_calibrated_and_a_new_model_casts_doubt_until_the_next_cycle():
    node = followed([sum_bundle("z", "y_calibrated"), sum_bundle("y", "x")], field="y")
    assert cycle(node, zero=10, span=210)["z"] == 25
    node.pipeline.use([started(sum_bundle("y", {"name": "x", "hold_ms": 1}))])
    assert node.feed("60,sea")["y_calibrated_flag"] == 3
    assert cycle(node, zero=10, span=110)["y_calibrated_flag"] == 1


def test_calibration_rows_keep_their_raw_values_and_stay_out_of_everything_else():
    x = {"name": "x", "expected": [50, 70], "rate": 1}
    calibration = FOLLOWED | {"flush_s": 2}
    other = {"name": "b", "fields": ["depth"], "join": ["x"]}
    node = DryNode(
        [{"fields": [x, "gas"], "calibration": calibration}, other], [sum_bundle("y", "x")]
    )
    for second, line in enumerate(["60,sea", "30,zero", "12,zero", "10,zero", "40,sea", "59,sea"]):
        node.feed(line, second)
        node.feed(5, second, "b")
    node.feed("65,sea", 6)
    assert node.column("valve_state") == ["sea", "flush", "flush", "zero", "flush", "flush", "sea"]
    assert node.column("x") == ["60", "30", "12", "10", "40", "59", "65"]
    assert node.column("x_flag") == [1, 2, 2, 2, 2, 2, 1]
    assert node.column("y") == [60, None, None, None, None, None, 65]
    assert node.column("x", "b") == ["60"] * 6


def test_a_schedule_flushes_then_measures_each_standard_and_returns():
    plan = schedule()
    moves = [(now // 1000, state) for now in range(0, 116_000, 1000) if (state := plan.due(now))]
    assert moves == [(0, "zero"), (15, "span"), (30, "sample"), (100, "zero"), (115, "span")]


@pytest.mark.parametrize(("clock_error_s", "wait_s"), [(0, 40), (-14 * 86_400, 100), (86_400, 0)])
def test_a_restart_with_a_wrong_clock_runs_one_cycle_within_one_interval(clock_error_s, wait_s):
    before, after = schedule(), schedule()
    before.due(500_000)
    saved = json.loads(json.dumps(before.snapshot(offset_ms=10**12)))
    after.restore(saved, 10**12 + 560_000 + 1000 * clock_error_s, now_ms=0)
    starts = [now // 1000 for now in range(0, 300_000, 1000) if after.due(now) == "zero"]
    assert starts == list(range(wait_s, 300, 100))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"every_s": 30}, "A cycle takes 35 s"),
        ({"field": "y"}, "no field 'y'"),
        ({"standard": []}, "table for each standard"),
        ({"standard": STANDARDS * 2}, "its own name"),
        ({"standard": [{"name": "a", "value": [1, 2]}]}, "one value for each field"),
    ],
)
def test_a_wrong_cycle_is_explained(changes, message):
    with pytest.raises(SeatrueError, match=message):
        schedule(**changes)


@pytest.mark.micropython
def test_micropython_gives_the_same_records(micropython, tmp_path):
    x = {"name": "x", "spike": [50, 90], "rate": 20, "flat_s": [2, 4], "valid": [0, 300]}
    instruments = [
        {
            "name": "a",
            "format": "delimited",
            "fields": [x, "gas"],
            "calibration": FOLLOWED,
            "gap_s": 5,
        },
        {"name": "b", "format": "regex", "pattern": "T=(?P<t>[0-9.]+)"},
    ]
    readings = ["10,zero", "210,span"] + [f"{x},sea" for x in (60, 61, 200, *[62] * 6, "")]
    feeds = [("b", "T=1.5")] + [("a", line) for line in readings]
    model = sum_bundle("y", "x_calibrated", "t")
    node = DryNode(instruments, [model])
    for second, (name, line) in enumerate(feeds):
        node.feed(line, second, name)
    script = f"""
import json
from seatrue_shared.bundle import Bundle
from seatrue_shared.pipeline import Pipeline, dialogue, schedule
from seatrue_shared.settings import Table
class Sink:
    def add(self, record): print(json.dumps(record.values))
    def alarm(self, *_): pass
    def set_clock(self, *_): pass
bundle = Bundle({model!r})
table = Table({{"instrument": {instruments}, "model": [{{}}]}}, "node.json")
pipeline = Pipeline(table, lambda _: (bundle, bundle.start()), Sink())
table.finish()
for second, (name, line) in enumerate({feeds}):
    pipeline.instruments[name].feed(line.encode() + b"\\n", 1000 * second)
    pipeline.tick(1000 * second)
"""
    got = micropython("-X", "heapsize=220k", "-c", script).splitlines()
    assert list(map(json.loads, got)) == [record.values for record in node.records]
    assert {1, 3, 4} <= set(node.column("y_flag"))
