"""A frozen broker, a restart, a write cut short and a bad update lose nothing committed."""

import signal
from array import array

import pytest

from rig.board import Bench
from rig.fleet import BadLink, Onlooker, gain_bundle
from rig.node import PATIENCE_S, wait_until
from seatrue import fleet
from seatrue_shared import bundle
from seatrue_shared.wire import orders

pytestmark = pytest.mark.micropython


def committed(bench):
    """The records in the spool's whole frames, events included."""
    total = 0
    for path in (bench.folder / "spool").glob("*.batches"):
        data = path.read_bytes()
        while len(data) >= 4 + (size := int.from_bytes(data[:2], "little")) > 4:
            total, data = total + int.from_bytes(data[2:4], "little"), data[4 + size :]
    return total


def assert_complete(bench):
    assert bench.stored()["n"].astype(int).tolist() == list(range(bench.count))


def test_a_frozen_broker_does_not_hold_up_sampling(broker, tmp_path):
    bench = Bench(tmp_path, broker.url)
    with fleet.Collector(broker.url, bench.store) as collector, bench.start() as board:
        bench.send(500)
        assert collector.wait_for(500, PATIENCE_S)
        broker.process.send_signal(signal.SIGSTOP)
        bench.send(2000)
        wait_until(lambda: committed(bench) >= 2502)
        broker.kill()
        board.wait_for("No link")
        broker.start()
        assert collector.wait_for(2500, PATIENCE_S)
    assert_complete(bench)


def test_a_restart_and_a_write_cut_short(broker, tmp_path):
    bench = Bench(tmp_path, broker.url)
    for boot in (1, 2, 3):
        bench.clear()
        bench.send(300)
        with bench.start() as board:
            wait_until(lambda boot=boot: committed(bench) >= 302 * boot)
            board.kill()
        if boot == 2:
            last = max((bench.folder / "spool").glob("*.batches"))
            last.write_bytes(last.read_bytes() + last.read_bytes()[:57])
    bench.clear()
    with fleet.Collector(broker.url, bench.store) as collector, bench.start():
        assert collector.wait_for(900, PATIENCE_S)
    assert_complete(bench)
    assert bench.stored()["boot"].nunique() == 3


def test_the_backlog_drains_through_a_link_that_keeps_cutting(broker, tmp_path):
    with BadLink(broker.port, cut_after=8000) as link:
        bench = Bench(tmp_path, link.url)
        bench.send(1000)
        with fleet.Collector(broker.url, bench.store) as collector, bench.start():
            assert collector.wait_for(1000, PATIENCE_S)
    assert link.cuts > 1
    assert_complete(bench)


def test_a_failure_is_reported_after_the_restart(broker, tmp_path):
    bench = Bench(tmp_path, broker.url, spool={"commit_s": 1000})
    (bench.folder / "failing.py").write_text(
        "from seatrue_node import node, startup\n"
        "node.Node.health = lambda self: 1 / 0\n"
        "startup.REST_MS = 0\nstartup.main()\n"
    )
    bench.send(3)
    with fleet.Collector(broker.url, bench.store) as collector:
        with bench.start(script="failing.py") as board:
            assert board.process.wait(PATIENCE_S) == 41  # by machine.reset()
        bench.clear()
        with bench.start():
            assert collector.wait_for(3, PATIENCE_S)
            wait_until(lambda: any("ZeroDivisionError" in text for text in bench.alarms()))


def test_updates_good_and_bad(broker, tmp_path):
    for name in ("node", "other"):
        fleet.write_key(tmp_path / f"{name}.key", "test-1")
    bench = Bench(tmp_path, broker.url, updates={"key_file": "node.key"})

    def deploy(data, key="node.key"):
        (path := tmp_path / "new.bundle").write_bytes(data)
        return fleet.deploy(path, "test-1", broker.url, tmp_path / key, PATIENCE_S)[0]

    def gain():
        bench.send(1)
        assert collector.wait_for(bench.count, PATIENCE_S)
        last = bench.stored().iloc[-1]
        return round(last["y"] / float(last["x"]), 3)

    kernel = bundle.Bundle(gain_bundle(1)).manifest  # which a Pi can run
    kernel["inputs"] = [{"name": "x", "size": 1}]
    ones = array("d", [1])
    kernel["steps"] = [
        {"op": "kernel", "input": "x", "output": "y", "weights": ones, "centers": ones}
    ]
    with fleet.Collector(broker.url, bench.store) as collector:
        with bench.start() as board, Onlooker(broker.url, "seatrue/+/in/order") as onlooker:
            board.wait_for("Connected")
            for data, key, why in (
                (gain_bundle(3), "other.key", "not signed"),
                (gain_bundle(3, needs="absent"), "node.key", "no field 'absent'"),
                (gain_bundle(3, padding=200_000), "node.key", "at most"),
                (bundle.encode(kernel), "node.key", "which this device lacks"),
            ):
                assert why in deploy(data, key).text
                assert gain() == 2
            assert deploy(gain_bundle(3, padding=6000)).ok
            assert gain() == 3
            assert deploy(gain_bundle(4)).ok
            board.kill()
        bench.clear()
        with bench.start(), Onlooker(broker.url, "seatrue/+/health") as watcher:
            assert gain() == 4
            old = [m.payload for m in onlooker.heard() if b'"install"' in m.payload][-1]
            for message in (old, b"junk", orders.ORDER + bytes(100_000)):
                watcher.publish("seatrue/test-1/in/order", message)
            refused = {"replayed": 1, "malformed": 2}
            wait_until(lambda: watcher.last("health").get("refused") == refused)
            for before in (3, 2):
                assert fleet.rollback("test-1", broker.url, tmp_path / "node.key")[0].ok
                assert gain() == before
    assert_complete(bench)
