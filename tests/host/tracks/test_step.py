"""The node's filter against the host's."""

import json

import numpy as np
import pandas as pd
import pytest

from rig.node import through_node
from seatrue import columns, convert, run_bundle
from seatrue.streaming import run_manifest
from seatrue.tracks import TrackModel
from seatrue_edge.bundles import open_bundle
from seatrue_shared.steps import build

REPLAY = """
import json, sys
from seatrue_shared.bundle import Bundle
bundle = Bundle(open(sys.argv[1], "rb").read())
runner = bundle.start()
for time_ms, sample in json.load(open(sys.argv[2])):
    print(json.dumps(runner.run(time_ms, sample)))
    asleep = json.dumps(runner.snapshot())
    runner = type(runner)(bundle.manifest)
    runner.restore(json.loads(asleep))
"""


def samples(table, model):
    values = json.loads(table[[scale.name for scale in model.scales_]].to_json(orient="records"))
    return list(zip(columns.times_ms(table, "time").tolist(), values, strict=True))


def one_track(table):
    return table[table["id"] == table["id"][0]].sort_values("time").round({"sst": 4, "chl": 4})


@pytest.fixture(scope="module")
def bundle(pacific_model, tmp_path_factory):
    path = tmp_path_factory.mktemp("tracks") / "pacific.bundle"
    convert(pacific_model, path)
    return path


def test_the_bundle_equals_the_model_on_a_rough_record(pacific_model, pacific, bundle):
    table = pacific(2, 4)
    rng = np.random.default_rng(0)
    table = table.drop(index=[*range(30, 55), *range(100, 260)])  # a short gap and a long one
    table.loc[300:370, "chl"] = np.nan
    for name, value in [("sst", 999.9), ("sst", 33), ("chl", 0), ("lon", 999.9), ("id", None)]:
        table.loc[rng.choice(table.index, 3), name] = value
    table["u_flag"] = rng.choice([1, 3, 4, 9], len(table), p=[0.94, 0.02, 0.02, 0.02])
    table = pd.concat([table, table[::9]]).sample(frac=1, random_state=0)
    node = run_bundle(bundle, table)
    pd.testing.assert_frame_equal(node, pacific_model.causal_outputs(table), rtol=1e-8, atol=1e-8)
    assert set(node["chl_filled_flag"]) == {1, 3, 9}


@pytest.mark.micropython
def test_micropython_gives_the_same_and_may_sleep_between_samples(
    pacific_model, pacific, bundle, micropython, tmp_path
):
    track = one_track(pacific(3, 1))[:120]
    (tmp_path / "samples").write_text(json.dumps(samples(track, pacific_model)))
    lines = micropython("-c", REPLAY, bundle, tmp_path / "samples").splitlines()
    node = pd.DataFrame(map(json.loads, lines))
    host = pacific_model.causal_outputs(track)
    np.testing.assert_allclose(node[host.columns].astype(float), host, rtol=1e-7, atol=1e-7)


def test_a_real_node_reports_what_the_host_filters(
    pacific_model, pacific, bundle, broker, tmp_path
):
    track = one_track(pacific(3, 1))[:60].round({"lon": 4})
    track["time"] = track["time"].dt.floor("s")
    fields = ["time", "lon", "u", "sst", "chl"]
    lines = track[fields].to_csv(index=False, header=False, date_format="%FT%TZ").splitlines()
    node = through_node(tmp_path, broker.url, lines, fields, [bundle], time_field="time")
    host = pacific_model.causal_outputs(track)
    np.testing.assert_allclose(node[host.columns].astype(float), host, rtol=1e-5, atol=1e-6)


def test_single_precision_stays_within_a_thousandth_of_an_sd(drifters):
    """numpy's float32 stands in for a board's floats. Positions make it ill-conditioned."""
    model = TrackModel(["lat", "lon", "u", "v", "chl"], log="chl", latents=6).fit(drifters)
    (spec,) = model.program("micropython").steps
    step = build(spec)
    step.m0 = list(np.float32(step.m0))
    for key in ("A", "Q", "C", "R", "P0", "loadings", "noise"):
        setattr(step, key, [list(np.float32(row)) for row in getattr(step, key)])
    long = drifters[:1000].assign(id=1, time=pd.date_range("2024", periods=1000, tz="UTC"))
    long = long.assign(lat=15 + 0.78 * long["v"].cumsum(), lon=63 + 0.81 * long["u"].cumsum())
    names, results = [scale.name for scale in model.scales_], []
    for time_ms, row in zip(columns.times_ms(long, "time"), np.float32(long[names]), strict=True):
        results.append(dict(zip(names, row, strict=True)))
        step.run(results[-1], int(time_ms))
    assert spec["A"].typecode == "f"
    assert {type(a) for a in step.x} == {np.float32}
    host = model.causal_outputs(long).filter(regex="(forecast|filled)(_uncertainty)?$")
    errors = (pd.DataFrame(results)[host.columns] - host).abs().max()
    assert (errors / [long[column.split("_")[0]].std() for column in host]).max() < 1e-3


def test_samples_are_averaged_to_the_models_step(bloom_model, unseen):
    daily = one_track(unseen)[:30]
    hours = [pd.Timedelta(hours=h) for h in (0, 5, 10)]
    parts = [
        daily.assign(time=daily["time"] + hours[i], sst=daily["sst"] + i - 1) for i in range(3)
    ]
    program = bloom_model.program()
    manifest = {**vars(program), "outputs": [vars(output) for output in program.outputs]}
    forecasts = run_manifest(manifest, pd.concat(parts))["sst_forecast"].to_numpy().reshape(3, -1)
    np.testing.assert_allclose(forecasts, [bloom_model.outputs(daily)["sst_forecast"]] * 3)


def test_a_clock_that_jumps_restarts_the_filter(bundle):
    runner, day = open_bundle(bundle)[1], 86_400_000
    sample = {"lon": 179.0, "u": 0.1, "sst": 27.0, "chl": 0.5}
    first = runner.run(1000 * day, sample)
    second = runner.run(1001 * day, sample)
    assert second["sst_forecast"] != first["sst_forecast"]
    assert runner.run(1000 * day, sample)["sst_forecast"] == second["sst_forecast"]
    assert runner.run(0, sample) == first
    assert runner.run(20_000 * day, sample) == first


def test_a_planted_bloom_raises_the_score(bloom_model, unseen, tmp_path):
    track = one_track(unseen).ffill().bfill()
    bloom = track.copy()
    growth = np.exp(np.clip(np.arange(len(track)) - 29, 0, 2))
    bloom["chl"], bloom["kd490"] = track["chl"] * growth, track["kd490"] * growth**0.55
    convert(bloom_model, tmp_path / "bundle")
    quiet, blooming = (run_bundle(tmp_path / "bundle", table) for table in (track, bloom))
    assert quiet["surprise"][30] < bloom_model.alarm_ < blooming["surprise"][30]
    assert blooming["chl_surprise"][30] > 3
    assert blooming["sst_surprise"][30] == quiet["sst_surprise"][30]
    assert (bloom_model.outputs(unseen)["surprise"] > bloom_model.alarm_).mean() < 0.03
