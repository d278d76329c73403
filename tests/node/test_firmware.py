"""The built firmware under the unix port, with its heap capped, from instrument to store."""

import json

import numpy as np
import pandas as pd
import pytest

from rig.board import Bench, RunningBoard, built
from rig.fleet import Onlooker, gain_bundle
from rig.node import PATIENCE_S, Pty, collected, through_node, wait_until
from scores.board import case
from seatrue.board import build
from seatrue.fleet import Collector, Store

pytestmark = pytest.mark.micropython


def test_swims_reaches_the_store_equal_to_the_pis_output(data, broker, tmp_path):
    header, *lines = (data / "tables" / "swims.csv").read_text().splitlines()
    (bundle := tmp_path / "gam.bundle").write_bytes(case("GAM with drift and lags")[0])
    checks = {"mz32": {"expected": [7e-11, 9e-11], "rate": 1e-13}}
    (pi_folder := tmp_path / "pi").mkdir()
    pi = through_node(
        pi_folder, broker.url, lines, header.split(","), [bundle], time_field="time", field=checks
    )
    build(pi_folder / "node.toml", tmp_path / "board")
    with (
        Pty(pi_folder / "tty") as pty,
        Collector(broker.url, tmp_path / "store.db") as collector,
        RunningBoard(tmp_path / "board") as board,
    ):
        board.wait_open()
        pty.send(lines)
        assert collector.wait_for(2790, PATIENCE_S)
    ours = collected(tmp_path / "store.db")
    own = ["boot", "sequence", "monotonic_ms", "node_time"]
    assert len(ours) == 2790
    assert ours["mz32_corrected"].notna().mean() > 0.95
    assert ours["mz32_flag"].nunique() > 1
    pd.testing.assert_frame_equal(ours.drop(columns=own), pi.drop(columns=own), rtol=1e-12, atol=0)


def test_the_heap_is_flat_over_100_000_records(broker, tmp_path):
    bench = Bench(tmp_path, broker.url, spool={"quota_mb": 0.3, "commit_s": 0.1})
    with (
        Onlooker(broker.url, "seatrue/+/health") as onlooker,
        Collector(broker.url, bench.store) as collector,
        bench.start() as board,
    ):
        board.wait_for("Connected")
        free = []
        for _ in range(10):
            bench.send(10_000)
            assert collector.wait_for(bench.count, PATIENCE_S)
            seen = len(onlooker.heard())
            wait_until(lambda seen=seen: len(onlooker.heard()) > seen + 1)
            free.append(onlooker.last("health")["heap_free_bytes"])
        health = onlooker.last("health")
    assert (health["lost"], health["instruments"]["ctd"]["records"]) == (0, 100_000)
    assert health["spool_mb"] <= 0.3
    assert max(free[1:]) - min(free[1:]) < 2000  # by when the spool has filled
    assert "starved" not in board.log()
    assert board.log().count("Connected") == 1


def test_adc_pins_and_a_polled_uart_feed_one_model(broker, tmp_path):
    (tmp_path / "gain.bundle").write_bytes(gain_bundle(2, needs="chl"))
    analog = {"name": "fluor", "driver": "adc", "pins": [26, 27], "fields": ["chl", "battery"]}
    analog |= {"every_s": 0.05, "field": {"chl": {"scale": 10, "valid": [0, 50]}}}
    serial = {"name": "tsg", "format": "sbe45", "baud": 4800, "parity": "even", "poll": "TS"}
    pins = {"uart": {"tsg": {"id": 1, "tx": 4, "rx": 5}}}
    folder = built(tmp_path, [analog, serial], ["gain.bundle"], broker.url, board=pins)
    (folder / "adc26").write_text("1.25")
    (folder / "adc27").write_text("3.0")
    with (
        Collector(broker.url, tmp_path / "store.db") as collector,
        RunningBoard(folder, simulated=True) as board,
    ):
        board.wait_for("tsg: Cannot use its port")
        assert collector.wait_for(3, PATIENCE_S)
        (folder / "uart1").touch()
        board.wait_for(r"wrote b'TS\r\n'")
    assert "uart 1 4800 8 0 1 4 5" in board.log()
    assert "watchdog started" in board.log()
    with Store(tmp_path / "store.db") as store:
        table = store.table(sources=["fluor"])
        assert store.events()[0].content["alarm"] == "port"
    values = table[["chl", "battery", "y"]].astype(float)
    np.testing.assert_allclose(values, [[12.5, 3, 25]] * len(table), rtol=1e-4)


def test_a_calibration_outlasts_a_restart(broker, tmp_path):
    standards = [{"name": "zero", "value": 0}, {"name": "span", "value": 100}]
    calibration = {"state_field": "n", "sample_states": "sea", "field": "x", "standard": standards}
    bench = Bench(tmp_path, broker.url, [], {"calibration": calibration})
    with Collector(broker.url, bench.store) as collector:
        for text, records in (("$,zero,1\n$,span,51\n$,sea,11\n", 4), ("$,sea,21\n", 5)):
            (bench.folder / "uart1").write_text(text)
            with bench.start():
                assert collector.wait_for(records, PATIENCE_S)
    with Store(bench.store) as store:
        assert store.table(sources=["ctd"])["x_calibrated"].dropna().tolist() == [20, 40]


def test_what_it_publishes_is_strict_json(broker, tmp_path):
    def refuse(word):
        raise AssertionError(word)

    bench = Bench(tmp_path, broker.url)
    (bench.folder / "uart1").write_text("$,1,nan\n")
    with Onlooker(broker.url) as onlooker, bench.start():
        wait_until(lambda: onlooker.heard("latest/ctd") and onlooker.heard("about"))
    for message in onlooker.heard():
        if not message.topic.endswith("batch"):
            json.loads(message.payload, parse_constant=refuse)
    assert onlooker.last("latest/ctd").items() >= {"x": None, "y": None, "y_flag": 9}.items()
