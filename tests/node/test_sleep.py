import pytest

from rig.board import Bench
from rig.fleet import gain_bundle
from rig.node import PATIENCE_S
from seatrue import fleet
from seatrue_shared import bundle

pytestmark = pytest.mark.micropython
DEEP_SLEEP = 40


def sleepy(folder, url, **sleep):
    """Its model gives the first x that it ever saw, so it shows whether state was kept."""
    manifest = bundle.Bundle(gain_bundle(1)).manifest
    delay = {"op": "lag", "kind": "delay", "input": "x", "output": "y", "ms": 600_000}
    manifest["steps"] = [delay | {"gap_ms": 600_000}]
    (folder / "delay.bundle").write_bytes(bundle.encode(manifest))
    sleep = {"every_s": 0.3, "power_pin": 15} | sleep
    return Bench(folder, url, ["delay.bundle"], board={"sleep": sleep})


def test_a_light_sleep_samples_on_schedule_and_reports(broker, tmp_path):
    bench = sleepy(tmp_path, broker.url, report_s=1)
    bench.send(1)
    with fleet.Collector(broker.url, bench.store) as collector, bench.start() as board:
        assert collector.wait_for(2, PATIENCE_S)
    log = board.log()
    assert log.count("pin 15 on") == log.count("pin 15 off") >= 2
    assert log.count("Connected") >= 2
    assert "No link" not in log


def test_a_deep_sleep_keeps_the_boot_the_clock_and_the_models_state(broker, tmp_path):
    def wake():
        bench.clear()
        bench.send(1)
        with bench.start() as board:
            assert board.process.wait(PATIENCE_S) == DEEP_SLEEP, board.log()

    bench = sleepy(tmp_path, broker.url, deep=True, report_s=1000)
    with fleet.Collector(broker.url, bench.store) as collector:
        for _ in range(4):
            wake()
        assert collector.records == 1  # the others wait for the next report
        (bench.folder / "asleep").unlink()  # the power fails
        wake()
        assert collector.wait_for(5, PATIENCE_S)
    table = bench.stored()
    x = table["x"].astype(float)
    assert table["y"].tolist() == pytest.approx([x.iloc[0]] * 4 + [x.iloc[4]])
    assert table["boot"].nunique() == 2
    assert table["sequence"][:4].diff()[1:].tolist() == [1, 1, 1]
    assert table["monotonic_ms"][:4].is_monotonic_increasing
    assert table["time"].is_monotonic_increasing
