"""From a node to the store through mosquitto, over links and cards that fail."""

import json
import signal
import socket
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing

import pytest

from rig import ROOT, SEATRUE
from rig.broker import Mosquitto
from rig.fleet import BadLink, BenchNode, Onlooker, simulated, wait_until
from rig.node import Pty, RunningNode, write_node_file
from seatrue import fleet
from seatrue.fleet import decoding
from seatrue_edge.clock import monotonic_ms
from seatrue_edge.delivery import Delivery
from seatrue_edge.delivery_settings import Settings
from seatrue_shared.record import CLOCK_NTP, Record
from seatrue_shared.wire import batch, budget, outbox, topics


@pytest.fixture
def card(tmp_path):
    return tmp_path / "data"


def alarms(store):
    with fleet.Store(store) as opened:
        return [event.content["alarm"] for event in opened.events()]


def test_what_the_broker_took_is_not_delivered_until_the_collector_says_so(
    broker, onlooker, card, store, numbers
):
    with BenchNode(card, broker.url) as node:
        node.sample(3000)
        wait_until(lambda: onlooker.heard("batch") and onlooker.last("health")["backlog"] > 3000)
        broker.kill(), broker.start()
        with fleet.Collector(broker.url, store) as collector:
            assert collector.wait_for(3000, 60)
            wait_until(lambda: onlooker.last("health").get("backlog") == 0)
    assert numbers() == list(range(3000))


def test_what_an_acl_dropped_is_sent_again(program, tmp_path, card, store, numbers, monkeypatch):
    program("mosquitto")
    monkeypatch.setattr(outbox, "_PATIENCE_MS", 200)
    acl = tmp_path / "acl"
    acl.write_text("topic read #\ntopic write seatrue/+/health\n")
    with (
        Mosquitto(tmp_path, f"allow_anonymous true\nacl_file {acl}") as broker,
        fleet.Collector(broker.url, store) as collector,
        Onlooker(broker.url) as onlooker,
        BenchNode(card, broker.url) as node,
    ):
        node.sample(100)
        wait_until(lambda: onlooker.last("health").get("backlog", 0) > 100)
        assert collector.records == 0
        acl.write_text("topic readwrite #\n")
        broker.process.send_signal(signal.SIGHUP)
        assert collector.wait_for(100, 60)
    assert numbers() == list(range(100))


OFFLINE_MILLION = """
import resource, sys
from pathlib import Path
from rig.fleet import BenchNode, Record, wait_until

def peak_mb():
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1000

with BenchNode(Path(sys.argv[1]), "mqtt://127.0.0.1:" + sys.argv[2], commit_s=10) as node:
    for n in range(1_000_000):
        node.delivery.add(Record("ctd", n, n, 2, {"n": n}))
        if n == 200_000:
            early = peak_mb()
with BenchNode(Path(sys.argv[1]), sys.argv[3]):
    input()
print(peak_mb() - early)
"""


def test_a_million_records_logged_offline_arrive_after_a_restart_with_flat_memory(
    broker, collector, card, store
):
    with socket.socket() as deaf:  # holds a port on which no broker listens
        deaf.bind(("127.0.0.1", 0))
        arguments = [card, str(deaf.getsockname()[1]), broker.url]
        with subprocess.Popen(
            [sys.executable, "-c", OFFLINE_MILLION, *arguments],
            cwd=ROOT / "tools",
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        ) as node:
            assert collector.wait_for(1_000_000, 200)
            assert float(node.communicate(b"\n")[0]) < 3
    count = 0
    with fleet.Store(store) as opened:
        for frame in opened.frames():
            assert list(frame["n"]) == list(range(count, count + len(frame)))
            count += len(frame)
    assert count == 1_000_000


def test_a_backlog_drains_newest_first_through_a_slow_link_that_keeps_cutting(
    broker, onlooker, collector, card, numbers
):
    with BenchNode(card) as node:
        node.sample(40_000)
    logged = (card / "spool.sqlite").stat().st_size
    with BadLink(broker.port, 100_000, cut_after=12_000) as link, BenchNode(card, link.url):
        assert collector.wait_for(40_000, 100)
    assert link.cuts >= 3
    assert link.bytes_up < 3 * logged
    sent = [r for m in onlooker.heard("batch") for r in decoding.groups(m.payload)]
    assert next(group for group in sent if group.source == "ctd").values["n"][-1] == "39999"
    assert numbers() == list(range(40_000))


def test_a_frozen_broker_neither_delays_logging_nor_gathers_a_queue(broker, collector, card):
    with BadLink(broker.port) as link, BenchNode(card, link.url) as node:
        node.sample(1)
        assert collector.wait_for(1, 60)
        broker.process.send_signal(signal.SIGSTOP)
        before = link.bytes_up
        node.sample(60_000)
        wait_until(
            lambda: fleet.recover(card, card / "copy.db") and stored(card / "copy.db") > 60_000
        )
        in_flight = link.bytes_up - before
        broker.process.send_signal(signal.SIGCONT)
        assert collector.wait_for(60_001, 60)
    assert in_flight < (link.bytes_up - before) / 2


def stored(path):
    with fleet.Store(path) as opened:
        return opened.nodes()[0].records


def test_the_collector_stores_repeats_once_and_counts_what_it_refuses(
    onlooker, collector, store, numbers
):
    def encoded(first, records, node="tow-1"):
        return batch.encode(node, "0" * 12, first, records)

    good, last = encoded(0, simulated(0, 10)), encoded(30, simulated(30, 10))
    for payload in [
        *[good] * 3,
        good[:-9] + b"x" + good[-8:],
        encoded(0, simulated(500, 10)),
        encoded(5, simulated(5, 10)),
        encoded(10, simulated(10, 10), "tow-2"),
        bytes(2_000_000),
        b"hello",
    ]:
        onlooker.publish("seatrue/tow-1/batch", payload)
    for kind in ("health", "holds", "alarm"):
        onlooker.publish(f"seatrue/tow-1/{kind}", b'{"time": [')
    onlooker.publish("seatrue/<b>/batch", good)
    onlooker.publish("seatrue/tow-1/batch", last)
    assert collector.wait_for(20, 60)
    assert numbers() == [*range(10), *range(30, 40)]
    counts = {"replayed": 2, "altered": 1, "forged": 2, "oversized": 1, "malformed": 4}
    assert collector.refused == counts | {"misaddressed": 2}
    with fleet.Store(store) as opened:
        (node,) = opened.nodes()
    assert (node.refused, node.missing) == (counts | {"misaddressed": 1}, 20)
    onlooker.publish("seatrue/tow-1/holds", b'{"spans": [["000000000000", 0, 50]]}')
    asked = wait_until(lambda: onlooker.last("in/resend"))
    assert asked == {"spans": [["0" * 12, 10, 30], ["0" * 12, 40, 50]]}


def test_malformed_messages_are_counted_and_reporting_goes_on(broker, onlooker, collector, card):
    with BenchNode(card, broker.url) as node:
        boot = wait_until(lambda: onlooker.last("health"))["boot"]
        for kind in ("order", "confirm", "resend"):
            onlooker.publish(f"seatrue/tow-1/in/{kind}", b"\xff\x00{")
            onlooker.publish(f"seatrue/tow-1/in/{kind}", bytes(300_000))
        onlooker.publish("seatrue/tow-1/in/confirm", topics.pack({"spans": [[boot, 0, 10**6]]}))
        expected = {"malformed": 3, "oversized": 3, "forged": 1}
        wait_until(lambda: onlooker.last("health")["refused"] == expected)
        node.sample(10)
        assert collector.wait_for(10, 60)


def test_a_fresh_store_fills_from_the_node_and_a_card_adds_no_duplicates(
    broker, card, tmp_path, numbers, cli
):
    first, fresh = tmp_path / "first.db", tmp_path / "fresh.db"
    with fleet.Collector(broker.url, first) as collector, BenchNode(card, broker.url) as node:
        node.sample(5000)
        assert collector.wait_for(5000, 60)
    with BenchNode(card) as node:
        node.count = 5000
        node.sample(700)
    assert "700 new records" in cli("recover", card, "--store", first)
    assert "0 new records" in cli("recover", card / "spool.sqlite", "--store", first)
    with BenchNode(card, broker.url), fleet.Collector(broker.url, fresh) as collector:
        assert collector.wait_for(5700, 60)
    assert numbers(first) == numbers(fresh) == list(range(5700))


def test_a_damaged_spool_raises_an_alarm_and_logging_resumes(broker, collector, card, store):
    card.mkdir()
    (card / "spool.sqlite").write_bytes(b"worn out" * 1000)
    with BenchNode(card, broker.url) as node:
        node.sample(10)
        assert collector.wait_for(10, 60)
    assert alarms(store) == ["spool"]
    assert [path.stat().st_size for path in card.glob("spool-damaged-*.sqlite")] == [8000]


def test_what_the_quota_dropped_is_reported(broker, collector, card, store, numbers, cli):
    with BenchNode(card, quota_mb=0.02) as node:
        node.sample(20_000)
    with BenchNode(card, broker.url):
        wait_until(lambda: collector.records and "online" in cli("status", store))
    wait_until(lambda: "offline" in cli("status", store))
    (status,) = json.loads(cli("status", store, "--json"))
    kept = numbers()
    assert kept == list(range(kept[0], 20_000))
    assert 0 < kept[0] <= status["missing"] == status["health"]["lost"] <= kept[0] + 2
    assert "loss" in alarms(store)
    assert "dropped before they were delivered" in cli("status", store)


def test_a_paid_link_carries_summaries_and_alarms_first_and_the_rest_when_it_may(
    broker, onlooker, collector, card, store, numbers
):
    with BadLink(broker.port) as link:
        with BenchNode(card) as node:
            node.sample(40_000)
        for _ in range(2):  # a restart does not renew the budget
            with BenchNode(card, link.url, daily_bytes=8000) as node:
                node.count = 40_000 + 10 * _
                node.sample(10)
                node.delivery.alarm("leak", "Water in the housing. " * 50)
                wait_until(lambda done=_: len(onlooker.heard("summary")) > done)
                wait_until(lambda done=_: len(onlooker.heard("alarm")) > done)
    assert 5000 < link.bytes_up + link.bytes_down <= 8000
    assert 0 < collector.records < 40_000
    assert not onlooker.heard("latest/ctd")
    for message in onlooker.heard("summary") + onlooker.heard("alarm"):
        assert budget.packet_bytes(message.topic, len(message.payload)) <= 311
    assert onlooker.last("summary")["mean"]["n"] == 40_014.5
    with BenchNode(card, broker.url):
        assert collector.wait_for(40_020, 60)
    assert numbers() == list(range(40_020))
    assert alarms(store) == ["leak", "leak"]


def set_day(node, day):
    node.delivery.set_clock((40_000 + day) * 86_400_000 - monotonic_ms(), CLOCK_NTP)


def test_a_paid_link_reports_each_day_ahead_of_its_backlog(broker, onlooker, collector, card):
    with BenchNode(card) as node:
        node.sample(20_000)
    with BenchNode(card, broker.url, daily_bytes=8000) as node:
        wait_until(lambda: onlooker.heard("in/confirm"))
        set_day(node, 0)
        wait_until(lambda: onlooker.last("health")["time"].startswith("2079"))
        assert "instruments" in onlooker.last("health")


def test_a_paid_link_that_is_spent_stays_down_until_the_next_day(broker, onlooker, card):
    with BenchNode(card, broker.url, daily_bytes=4000) as node:
        set_day(node, 0)
        wait_until(lambda: onlooker.heard("health"))
        onlooker.publish("seatrue/tow-1/in/resend", bytes(5000))
        wait_until(lambda: node.delivery._courier._link.held)
    with BenchNode(card, broker.url, daily_bytes=4000) as node:
        link = node.delivery._courier._link
        assert (link.held, link.up) == (True, False)
        set_day(node, 1)
        wait_until(lambda: link.up)


def test_a_lasting_fault_is_told_ever_more_rarely_and_a_past_one_once(card):
    now = [0]
    with Delivery("tow-1", card, Settings(), BenchNode(card), lambda: now[0]) as delivery:
        delivery.add(Record("ctd", 0, 0, 0, {"text": "x" * 2_000_000}))
        delivery._courier.batcher.seal()
        for now[0] in range(60, 86_400, 60):
            delivery.alarm("disk", "The spool fails.")
            delivery.poll()
    with closing(sqlite3.connect(card / "spool.sqlite")) as db:
        logged = [r for (d,) in db.execute("SELECT data FROM batches") for r in decoding.records(d)]
    kinds = [json.loads(r.values["json"])["alarm"] for r in logged if r.source == "_alarm"]
    assert (kinds.count("disk"), kinds.count("loss")) == (9, 1)


def test_mosquitto_sub_reads_the_latest_values(broker, onlooker, card, program):
    values = {"t": "21.8054", "state": "ok", "y": float("nan"), "y_flag": 9, "time": "12:00"}
    with BenchNode(card, broker.url) as node:
        node.delivery.add(Record("tsg", 1_780_000_000_500, 0, 3, values, ("ab",)))
        wait_until(lambda: onlooker.heard("latest/tsg"))
    where = ["-h", "127.0.0.1", "-p", str(broker.port), "-t", "seatrue/+/latest/#"]
    printed = subprocess.check_output([program("mosquitto_sub"), *where, "-C", "1", "-W", "60"])
    assert json.loads(printed) == {
        **{"t": 21.8054, "state": "ok", "y": None, "y_flag": 9},
        **{"time": "2026-05-28T20:26:40.500Z", "clock": "gps", "bundles": "ab"},
    }


def test_the_programs_under_systemd_signals_and_a_last_will(broker, onlooker, tmp_path, store, cli):
    collect = [*SEATRUE, "collect", "--broker", broker.url, "--store", store]
    with (
        tempfile.TemporaryDirectory() as short,  # a socket's path is at most 107 bytes
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd,
        Pty(tmp_path / "tty") as pty,
        subprocess.Popen(collect, stdout=subprocess.PIPE, text=True) as collector,
    ):
        try:
            systemd.bind(f"{short}/notify"), systemd.settimeout(60)
            ctd = {"name": "ctd", "port": pty.path, "format": "delimited", "fields": ["n"]}
            mqtt = {"url": broker.url, "latest_s": 0.1}
            path = write_node_file(tmp_path, [ctd], mqtt=mqtt, spool={"commit_s": 3600})
            with RunningNode(path, NOTIFY_SOCKET=f"{short}/notify") as node:
                node.wait_open()
                assert {systemd.recv(99), systemd.recv(99)} == {b"READY=1", b"WATCHDOG=1"}
                wait_until(lambda: onlooker.heard("_collector"))
                pty.send(["1"])
                wait_until(lambda: onlooker.heard("in/confirm"))
                pty.send(["2", "3"])
                wait_until(lambda: onlooker.last("latest/ctd").get("n") == 3)
            health = wait_until(
                lambda: not onlooker.last("health")["online"] and onlooker.last("health")
            )
            assert (health["backlog"], health["instruments"]["ctd"]["records"]) == (0, 3)
            with RunningNode(path) as node:
                wait_until(lambda: "online" in cli("status", store))
                node.kill()
            wait_until(lambda: "offline" in cli("status", store))
            assert onlooker.heard("health")[-1].payload == topics.OFFLINE
        finally:
            collector.terminate()
        assert "Stored 3 new records" in collector.communicate()[0]
    assert collector.returncode == 0
