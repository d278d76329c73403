"""Bundles against the estimator, on CPython and MicroPython."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest

from seatrue import columns, convert, run_bundle
from seatrue.ph import METHODS
from seatrue.ph.rule import Rule
from seatrue_edge.bundles import open_bundle
from seatrue_shared import container
from seatrue_shared.steps import build

RUN_BUNDLE = """
import json, sys
from seatrue_shared.bundle import Bundle
runner = Bundle(open(sys.argv[1], "rb").read()).start()
for line in open(sys.argv[2]):
    sample = json.loads(line)
    print(json.dumps(runner.run(sample["time"], sample)))
"""
RUN_STEP = """
import sys
from seatrue_shared import container, steps
job = container.unpack("bundle", 1, open(sys.argv[1], "rb").read())
step = steps.build(job["step"])
for a, b in job["rows"]:
    values = {"a": a, "b": b}
    step.run(values, 0)
    print(values["ph"])
"""


@pytest.fixture(scope="module")
def rough(later):
    """Dropouts, spikes, a gap, a repeated time, and an electrode that fails and recovers."""
    table = later[:900].drop(range(200, 330)).copy()
    table.loc[[0, 40, 41], "oxygen"] = np.nan
    table.loc[60:90, "temp"] = np.nan
    table.loc[100:115, "salinity"] = 1e30
    table.loc[130, "time"] = table.time[129]
    table.loc[150:160, "ph"] = np.nan
    table.loc[400:600, "ph"] += 0.5
    return table


@pytest.mark.parametrize("method", METHODS)
def test_bundles_agree_with_the_model(fitted, rough, method, tmp_path, micropython):
    bundle, rows = tmp_path / "ph.bundle", tmp_path / "rows.json"
    convert(fitted(method), bundle)
    expected = fitted(method).outputs(rough)
    assert expected.ph_departed.dropna().diff().abs().sum() == 2
    rough.assign(time=columns.times_ms(rough, "time")).to_json(rows, orient="records", lines=True)
    printed = micropython("-c", RUN_BUNDLE, bundle, rows).splitlines()
    board = pd.DataFrame(map(json.loads, printed), index=rough.index)
    for got in (run_bundle(bundle, rough), board):
        pd.testing.assert_frame_equal(got, expected, check_like=True, check_dtype=False, atol=1e-9)
        assert method == "auto" or got.ph_predicted.equals(expected.ph_predicted)


def test_a_bundle_needs_no_ph_and_heeds_no_flag_on_it(fitted, later, tmp_path):
    convert(fitted("auto"), tmp_path / "b")
    without = run_bundle(tmp_path / "b", later[:50].drop(columns="ph"))
    failed = run_bundle(tmp_path / "b", later[:50].assign(ph=0.0, ph_flag=4))
    assert (without.ph_departure_flag == 9).all()
    assert (without.ph_predicted_flag == 1).all()
    assert without.filter(like="predicted").equals(failed.filter(like="predicted"))


def test_a_node_that_sleeps_between_samples_gives_the_same(fitted, rough, tmp_path):
    convert(fitted("auto"), tmp_path / "b")
    bundle, awake = open_bundle(tmp_path / "b")
    saved = json.dumps(awake.snapshot())
    part = rough.loc[380:520]
    for time_ms, sample in zip(
        columns.times_ms(part, "time").tolist(), part.to_dict("records"), strict=True
    ):
        woken = bundle.start()
        woken.restore(json.loads(saved))
        result = woken.run(time_ms, sample)
        assert result == awake.run(time_ms, sample)
        saved = json.dumps(woken.snapshot())
    assert result["ph_departed"] == 1


@pytest.mark.parametrize(
    ("kind", "weights", "ties"),
    [
        ("edges", [[1, 0], [0, 1]], {(0, 0): 8.1, (0, -1): 8.0}),
        ("largest", [[0, 0], [1, 0], [0, 1]], {(0, 0): 7.9, (1, 1): 8.0}),
        # At (1, 1) each class has one vote.
        ("votes", [[1, 0], [0, -1], [0, 1]], {(0, 0): 7.9, (1, 1): 7.9, (1, 0): 8.0}),
    ],
)
def test_ties_fall_the_same_way_everywhere(kind, weights, ties, tmp_path, micropython):
    limits, zeros = np.array([[-4.0, 4]] * 2), np.zeros(len(weights), dtype=int)
    rule = Rule(kind, np.array([7.9, 8.0, 8.1]), limits, np.ones(2), np.array(weights), zeros, 1.0)
    rows = list(itertools.product([-1.0, 0.0, 1.0], repeat=2))
    job = {"step": rule.step(["a", "b"], "ph", []), "rows": rows}
    (tmp_path / "job").write_bytes(container.pack("bundle", 1, job))
    host = rule.predict(np.array(rows)).tolist()
    assert list(map(float, micropython("-c", RUN_STEP, tmp_path / "job").split())) == host
    assert {row: host[rows.index(row)] for row in ties} == ties


@pytest.mark.parametrize("method", ["mlr", "softmax", "svm"])
def test_single_precision_names_the_same_class_on_a_boundary(fitted, later, method):
    """numpy's float32 stands in for a board's floats."""
    rule, names = fitted(method).fitted_, fitted(method).gate_.names
    a, b = later[names].to_numpy()[:600].reshape(2, 300, -1)
    for _ in range(45):
        middle = (a + b) / 2
        same = (rule.predict(middle) == rule.predict(a))[:, None]
        a, b = np.where(same, middle, a), np.where(same, b, middle)
    assert np.count_nonzero(rule.predict(a) != rule.predict(b)) > 100
    step, points = build(rule.step(names, "ph", [])), np.vstack([a, b])
    for kind in (float, np.float32):
        samples = [dict(zip(names, map(kind, row), strict=True)) for row in points]
        for sample in samples:
            step.run(sample, 0)
        assert [sample["ph"] for sample in samples] == rule.predict(points).tolist()
