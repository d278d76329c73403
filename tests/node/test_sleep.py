import signal

import pytest

from rig.board import Bench
from rig.fleet import Onlooker, gain_bundle
from rig.node import PATIENCE_S, wait_until
from seatrue import fleet
from seatrue_shared import bundle

pytestmark = pytest.mark.micropython
DEEP_SLEEP = 40


def sleepy(folder, url, top=(), **sleep):
    """Its model gives the first x that it ever saw, so it shows whether state was kept."""
    manifest = bundle.Bundle(gain_bundle(1)).manifest
    delay = {"op": "lag", "kind": "delay", "input": "x", "output": "y", "ms": 600_000}
    manifest["steps"] = [delay | {"gap_ms": 600_000}]
    (folder / "delay.bundle").write_bytes(bundle.encode(manifest))
    sleep = {"every_s": 0.3, "power_pin": 15} | sleep
    return Bench(folder, url, ["delay.bundle"], board={"sleep": sleep}, **dict(top))


def test_a_light_sleep_keeps_sampling_with_no_broker_and_takes_an_update(broker, tmp_path):
    fleet.write_key(tmp_path / "node.key", "test-1")
    (tmp_path / "new.bundle").write_bytes(gain_bundle(3))
    bench = sleepy(tmp_path, broker.url, {"updates": {"key_file": "node.key"}}, report_s=5)
    bench.send(1)
    broker.process.send_signal(signal.SIGSTOP)
    with bench.start() as board:
        board.wait_for("pin 15 off", 4)
        assert "Connected" not in board.log()
        broker.process.send_signal(signal.SIGCONT)
        with fleet.Collector(broker.url, bench.store) as collector, Onlooker(broker.url) as viewer:
            assert collector.wait_for(4, PATIENCE_S)
            wait_until(lambda: viewer.last("health").get("online") is False)
            assert viewer.last("health")["period_s"] == 5
        key = tmp_path / "node.key"
        assert fleet.deploy(tmp_path / "new.bundle", "test-1", broker.url, key, PATIENCE_S)[0].ok
    assert board.log().count("Connected") >= 2
    assert "No link" not in board.log()


def test_a_deep_sleep_keeps_the_boot_the_clock_and_the_models_state(broker, tmp_path):
    def wake():
        bench.clear()
        bench.send(1)
        with bench.start() as board:
            assert board.process.wait(PATIENCE_S) == DEEP_SLEEP, board.log()

    bench = sleepy(tmp_path, None, deep=True)
    for _ in range(4):
        wake()
    (bench.folder / "asleep").unlink()  # the power fails
    wake()
    bench = Bench(tmp_path, broker.url)
    with fleet.Collector(broker.url, bench.store) as collector, bench.start():
        assert collector.wait_for(5, PATIENCE_S)
    table = bench.stored()
    x = table["x"].astype(float)
    assert table["y"].tolist() == pytest.approx([x.iloc[0]] * 4 + [x.iloc[4]])
    assert table["boot"].nunique() == 2
    assert table["sequence"][:4].diff()[1:].tolist() == [1, 1, 1]
    assert table["monotonic_ms"][:4].is_monotonic_increasing
    assert table["time"].is_monotonic_increasing
