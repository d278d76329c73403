"""Run a real node, broker and collector on loopback through random faults, and audit the store.

No committed record may be lost or doubled, each value must be what its bundle gives, and memory
must be flat. In the last third nothing kills the node or the collector, so that a leak would show.
A full disk is a file size limit of zero on the process, which fails every write. Linux only.
"""

import argparse
import json
import logging
import random
import resource
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
import pandas as pd

from rig import SEATRUE, SEATRUE_EDGE
from rig.broker import Mosquitto
from rig.fleet import BadLink, Onlooker, gain_bundle, simulated_values, wait_until
from rig.node import write_node_file
from seatrue import fleet

MOST_GROWTH_MB = 4  # SQLite's page cache and the allocator's pools are still filling at the start
SECONDS_A_FAULT = 1.4  # about. Sampling goes on throughout, at the rate that this calls for.
KILLS = ("kill_node", "kill_collector", "kill_during_update")
OTHERS = ("kill_broker", "cut_link", "slow_link", "fill_node_disk", "fill_store_disk", "update")


class Instrument:
    """Sends numbered lines at a steady rate to whoever connects, up to the number `limit`."""

    def __init__(self, rate):
        self.rate, self.sent, self.limit, self.connections = rate, 0, sys.maxsize, 0
        self.server = socket.create_server(("127.0.0.1", 0))
        self.url = f"socket://127.0.0.1:{self.server.getsockname()[1]}"
        threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self):
        while True:
            with self.server.accept()[0] as line, suppress(OSError):
                self.connections += 1
                while True:
                    time.sleep(0.05)
                    numbers = range(self.sent, min(self.sent + self.rate // 20, self.limit))
                    self.sent += len(numbers)
                    rows = [",".join(simulated_values(n).values()) + "\n" for n in numbers]
                    line.sendall("".join(["\n", *rows]).encode())


class Program:
    def __init__(self, command, log):
        self.command, self.log = command, log

    def start(self):
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(self.command, stdout=log, stderr=log)

    def check(self):
        if self.process.poll() is not None:
            raise RuntimeError(f"{self.log.stem} ended by itself:\n{self.log.read_text()[-3000:]}")

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        self.process.terminate()
        if self.process.wait(60):
            self.check()

    def disk(self, full):
        limit = 0 if full else resource.RLIM_INFINITY
        resource.prlimit(self.process.pid, resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))

    def memory_mb(self):
        pages = int(Path(f"/proc/{self.process.pid}/statm").read_text().split()[1])
        return pages * resource.getpagesize() / 1e6


class Soak:
    def __init__(self, stack, folder, seed, rate):
        self.folder, self.random, self.store = folder, random.Random(seed), folder / "store.db"
        self.committed, self.gain = {}, 1
        self.broker = stack.enter_context(Mosquitto(folder))
        self.link = stack.enter_context(BadLink(self.broker.port))
        self.onlooker = stack.enter_context(Onlooker(self.broker.url, "seatrue/soak/health"))
        self.instrument = Instrument(rate)
        fleet.write_key(folder / "soak.key", "soak")
        (folder / "first.bundle").write_bytes(gain_bundle(self.gain))
        node_file = write_node_file(
            folder,
            [
                {
                    "name": "ctd",
                    "port": self.instrument.url,
                    "format": "delimited",
                    "fields": ["n", "x"],
                }
            ],
            ["first.bundle"],
            node="soak",
            mqtt={"url": self.link.url, "health_s": 0.1},
            updates={"key_file": "soak.key"},
        )
        self.node = Program([*SEATRUE_EDGE, "run", node_file], folder / "node.log")
        collect = [*SEATRUE, "collect", "--broker", self.broker.url, "--store", self.store]
        self.collector = Program(collect, folder / "collector.log")
        for program in (self.collector, self.node):
            program.start()
            stack.callback(program.kill)
        wait_until(lambda: self.stored() >= 0 and self.instrument.connections)

    def health(self):
        """Note what each boot has said it committed, and return the last report."""
        reports = [json.loads(message.payload) for message in self.onlooker.heard()]
        del self.onlooker.messages[:-1]
        for report in reports:
            if "boot" in report:
                self.committed[report["boot"]] = report["committed"]
        return reports[-1] if reports else {}

    def stored(self):
        self.node.check(), self.collector.check(), self.health()
        with suppress(ValueError), fleet.Store(self.store) as store:
            return sum(source.records for source in store.sources())
        return -1

    def pause(self):
        time.sleep(self.random.uniform(0.1, 1.2))

    def kill_node(self):
        before = self.instrument.connections
        self.node.kill(), self.node.start()
        wait_until(lambda: self.node.check() or self.instrument.connections > before)

    def kill_collector(self):
        starts = self.collector.log.read_text().count("Collecting")
        self.collector.kill(), self.pause(), self.collector.start()
        wait_until(lambda: self.collector.log.read_text().count("Collecting") > starts)

    def kill_broker(self):
        self.broker.kill(), self.pause(), self.broker.start()

    def cut_link(self):
        self.link.down = True
        self.link.cut(), self.pause()
        self.link.down = False

    def slow_link(self):
        self.link.bytes_per_s, self.link.cut_after = 20_000, 15_000
        self.pause()
        self.link.bytes_per_s = self.link.cut_after = None

    def fill_node_disk(self):
        self.node.disk(full=True), self.pause(), self.node.disk(full=False)

    def fill_store_disk(self):
        self.collector.disk(full=True), self.pause(), self.collector.disk(full=False)

    def update(self, kill_at=None):
        """`kill_at` is a share of the bundle. At 1 the node dies as it is told to install."""
        self.gain += 1
        path, killers = self.folder / "next.bundle", []
        path.write_bytes(gain_bundle(self.gain, padding=100_000))

        def on_piece(node, sent, size):
            if kill_at is not None and sent >= kill_at * size and not killers:
                killers.append(threading.Timer(self.random.uniform(0, 0.03), self.kill_node))
                killers[0].start()

        (outcome,) = fleet.deploy(
            path, "soak", self.broker.url, self.folder / "soak.key", 90, on_piece
        )
        for killer in killers:
            killer.join()
        if not outcome.ok:
            raise RuntimeError(f"An update failed: {outcome.text}")

    def kill_during_update(self):
        self.update(kill_at=self.random.choice([self.random.random(), 1]))

    def run(self, records, faults):
        calm = faults // 3
        plan = [self.deal(KILLS + OTHERS, faults - calm), self.deal(OTHERS, calm)]
        memory = []
        for done, fault in enumerate(plan[0] + plan[1]):
            self.pause()
            getattr(self, fault)()
            if done >= faults - calm:
                memory.append([self.node.memory_mb(), self.collector.memory_mb()])
            print(f"{done + 1:4} {fault:20} {self.stored():10,} stored", flush=True)
        wait_until(lambda: self.stored() >= records, 900)
        self.drain()
        self.node.stop(), self.collector.stop(), self.health()
        return Counter(plan[0] + plan[1]), np.array(memory)

    def deal(self, kinds, count):
        """Each kind about equally often, in random order."""
        return self.random.sample([kinds[i % len(kinds)] for i in range(count)], count)

    def drain(self):
        self.instrument.limit = self.instrument.sent + self.instrument.rate

        def done():
            with fleet.Store(self.store) as store:
                newest = store.overview("soak", "ctd", points=2)["n"].astype(int).max()
            return newest == self.instrument.limit - 1 and self.health().get("backlog") == 0

        wait_until(lambda: self.stored() > 0 and done(), 300)

    def audit(self):
        """What is wrong with the store, and how many records it has."""
        faults, parts = [], []
        with fleet.Store(self.store) as store:
            gains = {name: b["provenance"]["gain"] for name, b in store.bundles().items()}
            gaps = store.gaps("soak")
            for frame in store.frames():
                n = frame["n"].astype(int)
                if list(frame["x"]) != [simulated_values(i)["x"] for i in n]:
                    faults.append("a raw value changed")
                if not (frame["x"].astype(float) * frame["bundles"].map(gains) == frame["y"]).all():
                    faults.append("a value is not what its bundle gives")
                parts.append(frame[["boot", "sequence"]].assign(n=n))
        table = pd.concat(parts)
        if table["n"].duplicated().any() or table.duplicated(["boot", "sequence"]).any():
            faults.append("a record is doubled")
        # Records that only ever reached memory may die with the node. No others may be missing.
        faults += [f"gap {gap}" for gap in gaps if gap[1] < self.committed.get(gap[0], 0)]
        for boot, rows in table.groupby("boot"):
            whole = rows["n"].max() - rows["n"].min() + 1 == len(rows)
            if not whole and boot not in [gap[0] for gap in gaps]:
                faults.append(f"boot {boot} skipped a sample")
        with fleet.StoreWriter(self.store) as writer:
            for boot, count in self.committed.items():
                faults += [f"{boot} lost {gap}" for gap in writer.lacking("soak", boot, 0, count)]
        if left := sum(found.records for found in fleet.recover(self.folder / "data", self.store)):
            faults.append(f"{left} records on the card never reached the store")
        return faults, len(table)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=1_000_000)
    parser.add_argument("--faults", type=int, default=120, help="at least 6")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    logging.disable()  # the onlooker would report each broker that is killed
    start = time.monotonic()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        count = max(options.faults, 6)
        rate = max(20, int(options.records / count / SECONDS_A_FAULT))
        soak = Soak(stack, folder, options.seed, rate)
        dealt, memory = soak.run(options.records, count)
        faults, records = soak.audit()
    print(f"{records:,} records in {time.monotonic() - start:.0f} s, through {dict(dealt)}")
    halves = [half.max(axis=0) for half in np.array_split(memory, 2)]
    for name, early, late in zip(("node", "collector"), *halves, strict=True):
        print(f"The {name}'s memory in the last two sixths: {early:.1f} MB, then {late:.1f} MB")
        faults += [f"the {name}'s memory grew"] if late - early > MOST_GROWTH_MB else []
    print("FAILED: " + "; ".join(faults) if faults else "No committed record is lost or doubled.")
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
