"""Deploying, rolling back and commanding, through mosquitto."""

import json
import threading

import pytest
from click.testing import CliRunner

from rig.fleet import BadLink, BenchNode, gain_bundle, wait_until
from rig.node import Pty, RunningNode, write_node_file
from seatrue import SeatrueError, fleet
from seatrue.cli import seatrue
from seatrue_shared.bundle import Bundle
from seatrue_shared.wire import orders

OLD, NEW = gain_bundle(2), gain_bundle(3)


def name(data):
    return Bundle(data).id


@pytest.fixture
def bench(broker, collector, tmp_path, cli):
    class Bench:
        key = tmp_path / "fleet.key"
        cli("key", "--out", key)
        for node in ("tow-1", "tow-2"):
            cli("key", "--fleet", key, "--node", node, "--out", tmp_path / f"{node}.key")

        def node(self, node="tow-1", url=broker.url, bundles=(OLD,), **settings):
            settings = {"key_file": tmp_path / f"{node}.key"} | settings
            return BenchNode(tmp_path / node, url, node, bundles, **settings)

        def file(self, data):
            (tmp_path / "new.bundle").write_bytes(data)
            return tmp_path / "new.bundle"

        def deploy(self, data, **options):
            return fleet.deploy(self.file(data), "tow-1", broker.url, self.key, **options)[0]

        def run(self, *words):
            return cli(*words, "--broker", broker.url, "--key", self.key)

    return Bench()


def running(node):
    return [bundle.id for bundle, _ in node.models]


def test_a_fleet_switches_without_missing_a_sample_and_each_value_names_its_bundle(
    bench, collector, store
):
    with bench.node() as one, bench.node("tow-2") as two:
        done = threading.Event()

        def sample():
            while not done.wait(0.005):
                one.sample(1)

        one.sample(5)
        (sampler := threading.Thread(target=sample)).start()
        try:
            printed = bench.run("deploy", bench.file(NEW), "--node", "tow-1", "--node", "tow-2")
        finally:
            done.set(), sampler.join()
        assert printed.count(f"runs {name(NEW)} in place of {name(OLD)}") == 2
        one.sample(5)
        assert collector.wait_for(one.count, 60)
        assert running(two) == [name(NEW)]
        assert bench.deploy(NEW).text == f"already runs {name(NEW)}"
    with fleet.Store(store) as opened:
        table, bundles = opened.table("tow-1"), opened.bundles()
    gains = table["bundles"].map(lambda bundle: bundles[bundle]["provenance"]["gain"])
    assert list(table["n"].astype(int)) == list(range(one.count))
    assert list(gains) == sorted(gains)
    assert set(gains) == {2, 3}
    assert list(table["y"]) == list(table["x"].astype(float) * gains)


def test_a_deployment_outlasts_restarts_until_it_is_rolled_back(bench, broker):
    other = gain_bundle(5, gives="z")
    with bench.node():
        assert all(bench.deploy(data).ok for data in (NEW, other, gain_bundle(4)))
    for _ in range(4):  # clean stops are no crashes
        with bench.node(url=None) as node:
            assert running(node) == [name(gain_bundle(4)), name(other)]
    with bench.node() as node:
        bench.run("rollback", "--node", "tow-1")
        assert running(node) == [name(NEW), name(other)]
        bench.run("rollback", "--node", "tow-1", "--bundle", name(NEW))
        assert running(node) == [name(OLD), name(other)]
        bench.run("rollback", "--node", "tow-1")
        assert "nothing to roll back" in fleet.rollback("tow-1", broker.url, bench.key)[0].text
    with bench.node(url=None) as node:
        assert running(node) == [name(OLD)]


def test_a_new_model_in_the_node_file_wins_over_an_earlier_deployment(bench):
    with bench.node():
        assert bench.deploy(NEW).ok
    with bench.node(url=None, bundles=[gain_bundle(7)]) as node:
        assert running(node) == [name(gain_bundle(7))]


def test_a_model_that_fails_at_work_is_rolled_back(bench, onlooker):
    with bench.node() as node:
        assert bench.deploy(gain_bundle(1e308)).ok  # it overflows for x above 1.8
        node.sample(40)
        assert "no usable value" in wait_until(lambda: onlooker.last("alarm"))["text"]
        wait_until(lambda: running(node) == [name(OLD)])


@pytest.mark.parametrize("fault", ["crashes", "rot"])
def test_a_model_that_kills_the_node_or_rots_on_the_card_is_rolled_back(bench, tmp_path, fault):
    with bench.node():
        assert bench.deploy(NEW).ok
    state = tmp_path / "tow-1/bundles/deployed.json"
    if fault == "rot":
        state.with_name(f"{name(NEW)}.bundle").write_bytes(NEW[:-1])
    for _ in range(3 if fault == "crashes" else 0):
        with bench.node(url=None) as node:
            assert running(node) == [name(NEW)]
            as_killed = state.read_bytes()
        state.write_bytes(as_killed)
    with bench.node(url=None) as node:
        assert running(node) == [name(OLD)]


def test_the_real_node_refuses_wrong_vectors_inputs_and_units_and_goes_on(
    bench, broker, collector, store, tmp_path, monkeypatch
):
    # As if this host's runtime had passed what the node's gets wrong.
    monkeypatch.setattr(Bundle, "start", lambda *_: None)
    (tmp_path / "old.bundle").write_bytes(OLD)
    with Pty(tmp_path / "tty") as pty:
        fields = [{"name": "x", "unit": "degC"}]
        ctd = {"name": "ctd", "port": pty.path, "format": "delimited", "fields": fields}
        top = {"node": "tow-1", "updates": {"key_file": "tow-1.key"}}
        with RunningNode(
            write_node_file(tmp_path, [ctd], ["old.bundle"], broker.url, **top)
        ) as node:
            node.wait_open(), node.wait_for("Connected")
            for data, reason in [
                (gain_bundle(3, expects=4), "fails test vector 1"),
                (gain_bundle(3, needs="salinity"), "salinity"),
                (gain_bundle(3, needs_unit="psu"), "psu"),
                (gain_bundle(3, unit="mV"), "gives y in mV"),
            ]:
                outcome = bench.deploy(data)
                assert not outcome.ok
                assert reason in outcome.text
            pty.send(["10"])
            assert collector.wait_for(1, 60)
            assert bench.deploy(NEW).ok
            pty.send(["10"])
            assert collector.wait_for(2, 60)
    with fleet.Store(store) as opened:
        assert opened.table()[["y", "bundles"]].values.tolist() == [
            [20, name(OLD)],
            [30, name(NEW)],
        ]


def test_a_transfer_goes_on_from_where_it_stopped(bench):
    large, offsets = gain_bundle(3, padding=300_000), []

    def interrupt(node, sent, size):
        if sent > size / 2:
            raise KeyboardInterrupt

    with bench.node(), pytest.raises(KeyboardInterrupt):
        bench.deploy(large, on_piece=interrupt)
    with bench.node() as node:
        assert bench.deploy(large, on_piece=lambda node, sent, size: offsets.append(sent)).ok
        assert offsets[0] > 150_000
        assert running(node) == [name(large)]


def test_a_bundle_too_large_for_a_paid_day_leaves_bytes_for_an_alarm(bench, onlooker):
    with bench.node(daily_bytes=40_000) as node:
        wait_until(lambda: onlooker.heard("health"))
        outcome = bench.deploy(gain_bundle(3, padding=100_000), timeout_s=1)
        assert "the day's bytes may be spent" in outcome.text
        node.delivery.alarm("leak", "Water in the housing.")
        wait_until(lambda: onlooker.heard("alarm"))


def test_a_bundle_crosses_a_link_that_keeps_cutting(bench, broker):
    with BadLink(broker.port, cut_after=9000) as link, bench.node(url=link.url):
        assert bench.deploy(gain_bundle(3, padding=14_000)).ok
    assert link.cuts


def test_a_retained_or_replayed_order_does_nothing(bench, onlooker):
    with bench.node() as node:
        assert bench.run("command", "calibrate", "ctd", "--node", "tow-1") == "tow-1: done\n"
        wait_until(lambda: len(onlooker.heard("reply")) >= 2)
        (order,) = [m.payload for m in onlooker.heard("in/order") if b"calibrate" in m.payload]
        for topic in ("seatrue/tow-1/in/order", "seatrue/tow-2/in/order"):
            onlooker.publish(topic, order, retain=True)
        wait_until(lambda: onlooker.last("tow-1/health")["refused"] == {"replayed": 1})
    assert node.commands == [["calibrate", "ctd"]]
    with bench.node() as again, bench.node("tow-2") as other:
        wait_until(lambda: onlooker.last("tow-2/health").get("refused") == {"misaddressed": 1})
        wait_until(lambda: sum(b"replayed" in m.payload for m in onlooker.heard("reply")) == 2)
    assert again.commands == other.commands == []


def test_a_forged_reply_is_not_believed(bench, onlooker):
    def forge():
        order = wait_until(lambda: onlooker.heard("in/order"))[0].payload
        reply = {"to": orders.tag(order), "bundles": [name(NEW)]}
        onlooker.publish("seatrue/tow-1/reply", orders.seal(orders.REPLY, bytes(32), reply))

    (forger := threading.Thread(target=forge)).start()
    outcome = bench.deploy(NEW, timeout_s=1)
    forger.join()
    assert not outcome.ok
    assert "No answer" in outcome.text


def test_no_key_and_a_wrong_key_are_refused_with_the_remedy(bench, broker, onlooker, tmp_path):
    fleet.write_key(tmp_path / "other.key")
    words = ["deploy", bench.file(NEW), "--broker", broker.url, "--key", tmp_path / "other.key"]
    with bench.node() as one, bench.node("tow-2", key_file=None) as two:
        result = CliRunner().invoke(seatrue, [*map(str, words), "--node=tow-1", "--node=tow-2"])
        wait_until(lambda: onlooker.last("tow-1/health")["refused"].get("forged"))
    assert result.exit_code == 1
    assert "tow-1: FAILED. The order is not signed with this node's key" in result.output
    assert "tow-2: FAILED. The node has no key" in result.output
    assert running(one) == running(two) == [name(OLD)]


def test_keys_are_private_and_stay_where_they_belong(bench, broker, tmp_path):
    assert bench.key.stat().st_mode & 0o077 == 0
    with pytest.raises(SeatrueError, match="exists"):
        fleet.write_key(bench.key)
    with pytest.raises(SeatrueError, match="must stay ashore") as caught:
        bench.node(key_file=bench.key).__enter__()
    assert bench.key.read_text().split()[2] not in str(caught.value)
    with pytest.raises(SeatrueError, match="key of tow-1, not of tow-2"):
        fleet.command("calibrate", "tow-2", broker.url, tmp_path / "tow-1.key")
    (tmp_path / "tow-1/bundles").mkdir(parents=True)
    (tmp_path / "tow-1/bundles/deployed.json").write_text(json.dumps({"version": 2}))
    with pytest.raises(SeatrueError, match="newer seatrue"):
        bench.node(url=None).__enter__()
