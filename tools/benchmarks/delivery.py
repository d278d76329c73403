"""Bytes on the link, bytes written to the card, and the collector's throughput."""

import sqlite3
import subprocess
import tempfile
import time
from contextlib import closing
from datetime import datetime
from pathlib import Path

from benchmarks import Row
from rig import DATA, SEATRUE
from rig.broker import Mosquitto
from rig.fleet import wait_until
from rig.node import Pty, RunningNode, write_node_file
from seatrue import fleet
from seatrue_edge.batcher import deflate
from seatrue_edge.link import Link
from seatrue_shared.record import CLOCK_NTP, Record
from seatrue_shared.wire import batch, plain, topics
from seatrue_shared.wire.outbox import Outbox
from seatrue_shared.wire.spans import Spans

FIELDS = ("temperature", "conductivity", "salinity", "sound_speed")
NODES = 200


def capture():
    """The real SBE45 log, as (time in ms, line)."""
    lines = [
        line.split(" ", 1) for line in next(DATA.rglob("sbe45_tsg.log")).read_text().splitlines()
    ]
    return [
        (round(datetime.fromisoformat(stamp).timestamp() * 1000), text) for stamp, text in lines
    ]


def sbe45_records():
    """With a quality flag for each field, as a node adds."""
    lines, flags = capture(), {f"{name}_flag": 1 for name in FIELDS}
    values = [dict(zip(FIELDS, text.replace(",", " ").split(), strict=True)) for _, text in lines]
    return [
        Record("tsg", time_ms, time_ms - lines[0][0], CLOCK_NTP, row | flags)
        for (time_ms, _), row in zip(lines, values, strict=True)
    ]


def batches(node, records):
    starts = range(0, len(records) - 59, 60)
    return [batch.encode(node, "0123456789ab", i, records[i : i + 60], deflate) for i in starts]


def wire_size(records):
    sizes = [len(data) / 60 for data in batches("tow-1", records)]
    size = sum(sizes) / len(sizes)
    as_json = sum(len(plain.latest(record)) for record in records) / len(records)
    detail = f"{size:.2f} bytes a record in batches of 60, limit 10; as JSON {as_json:.0f}"
    return Row("SBE45 record on the link", 10 / size, 1, detail)


def card_writes(folder, url, speed=200, seconds=3000):
    """A real node for `seconds` of 1 Hz data, with its records and its commits sped up alike.

    The kernel writes the raw log back each 30 s or so. That cannot be sped up, so a page of 4 kB
    for each 30 s is added.
    """
    lines = [text for _, text in capture()][:seconds]
    with Pty(folder / "tty") as pty, fleet.Collector(url, folder / "card.db") as collector:
        tsg = {"name": "tsg", "port": pty.path, "format": "sbe45"}
        path = write_node_file(folder, [tsg], url=url, spool={"commit_s": 10 / speed})
        with RunningNode(path, PYTHONDONTWRITEBYTECODE="1") as node:
            node.wait_open(), node.wait_for("Connected")

            def written():
                text = Path(f"/proc/{node.process.pid}/io").read_text()
                return int(text.split("\nwrite_bytes:")[1].split()[0])

            before, start = written(), time.monotonic()
            for i, line in enumerate(lines):
                time.sleep(max(0, start + i / speed - time.monotonic()))
                pty.send([line]) if i == 0 else pty.write(f"{line}\r\n".encode())
            assert collector.wait_for(len(lines), 60)
            size = written() - before
    with closing(sqlite3.connect(folder / "card.db")) as db:
        (commits,) = db.execute("SELECT count(*) FROM batches").fetchone()
    # By the commit, since a busy machine makes fewer and larger ones than 1 Hz would.
    megabytes = (size / commits * 8640 + 2880 * 4096) / 1e6
    detail = f"{megabytes:.0f} MB, limit 120; scaled from {commits} commits of {len(lines)} records"
    return Row("written to the card in a day at 1 Hz", 120 / megabytes, 1, detail)


def throughput(folder, url, records):
    """Each node has a connection and an outbox of its own, and a backlog to deliver."""
    names = [f"node-{i}" for i in range(NODES)]
    backlog = {name: batches(name, records[:1200]) for name in names}
    total = 1200 * NODES
    outboxes = {name: Outbox([("0123456789ab", 0)], 1200, Spans([(0, 1200)])) for name in names}
    collect = [*SEATRUE, "collect", "--broker", url, "--store", folder / "fleet.db"]
    broker = fleet.Broker(url)
    links = {name: Link(broker, [topics.of(name, "in/confirm")]) for name in names}

    def serve(name):
        """One turn of a node. Returns its backlog."""

        def read(position):
            return position // 60 * 60, position // 60 * 60 + 60, backlog[name][position // 60]

        now_ms = int(time.monotonic() * 1000)
        while message := links[name].receive(0):
            if message.topic:
                outboxes[name].confirm(message.payload, now_ms)
        while data := outboxes[name].take(now_ms, read, lambda _: True):
            links[name].publish(topics.of(name, "batch"), data)
        return outboxes[name].pending.count()

    for link in links.values():
        link.__enter__()
    with (
        Link(broker, [topics.HELLO]) as early,
        subprocess.Popen(collect, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process,
    ):
        try:
            wait_until(lambda: (heard := early.receive(1)) and heard.topic)
            start = time.monotonic()
            wait_until(lambda: not sum(map(serve, names)), 120)
            seconds = time.monotonic() - start
        finally:
            process.terminate()
            for link in links.values():
                link.close()
    with fleet.Store(folder / "fleet.db") as store:
        assert sum(source.records for source in store.sources()) == total
    detail = f"{total / seconds:,.0f} records a second in batches of 60, all on one machine"
    return Row(f"one collector, {NODES} nodes", total / seconds / 20_000, 1, detail)


def run():
    records = sbe45_records()
    yield wire_size(records)
    # A tmpfs, as /tmp often is, counts no writes.
    with (
        tempfile.TemporaryDirectory(dir="/var/tmp") as name,
        Mosquitto(Path(name), "allow_anonymous true\nmax_queued_messages 4000") as broker,
    ):
        yield throughput(Path(name), broker.url, records)
        broker.kill(), broker.start()
        yield card_writes(Path(name), broker.url)
