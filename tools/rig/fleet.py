"""Parts for trying delivery: a bad link, an onlooker at the broker, and a node with no ports."""

import json
import random
import socket
import threading
import time
from array import array
from contextlib import suppress

from seatrue_edge.broker import Broker
from seatrue_edge.delivery import Delivery
from seatrue_edge.delivery_settings import Settings
from seatrue_edge.link import Link
from seatrue_shared import bundle
from seatrue_shared.errors import SeatrueError
from seatrue_shared.record import CLOCK_NTP, Record

START_MS = 1_780_000_000_000


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Gave up after {seconds} s")
        time.sleep(0.02)
    return result


def simulated(first, count, source="ctd"):
    """Records at 1 Hz, each of which follows from its number."""
    return [
        Record(source, START_MS + 1000 * n, 1000 * n, CLOCK_NTP, simulated_values(n))
        for n in range(first, first + count)
    ]


def simulated_values(n):
    return {"n": str(n), "x": f"{10 + n * n * 7919 % 10007 / 1000:.4f}"}


def gain_bundle(gain, needs="x", gives="y", unit="V", needs_unit="", expects=None, padding=0):
    """The bytes of a bundle for y = gain × x. Its test vector has x = 1."""
    step = {"op": "affine", "inputs": [needs], "outputs": [gives]}
    return bundle.encode(
        {
            "method": "gain",
            "provenance": {"sources": ["simulated"], "gain": gain},
            "inputs": [{"name": needs, "unit": needs_unit}],
            "steps": [step | {"weights": array("d", [gain]), "offsets": array("d", [0])}],
            "outputs": [{"name": gives, "unit": unit, "tolerance": 1e-6}],
            "vectors": {"time_ms": [0], "inputs": [[1.0]], "outputs": [[expects or gain]]},
            "padding": random.Random(0).randbytes(padding),
        }
    )


class BenchNode:
    """Real delivery under a station that samples only when told, and polls on a thread."""

    def __init__(self, folder, url=None, name="tow-1", bundles=(), **settings):
        loaded = [bundle.Bundle(data) for data in bundles]
        self.models = [(each, each.start()) for each in loaded]
        self.commands, self.count = [], 0
        broker = Broker(url) if isinstance(url, str) else url
        settings = Settings(broker, **{"commit_s": 0.05, "health_s": 0.2} | settings)
        self.delivery = Delivery(name, folder, settings, self)
        self._lock, self._done = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._poll, daemon=True)

    def sample(self, count):
        for record in simulated(self.count, count):
            with self._lock:
                for _, runner in self.models:
                    record.values |= runner.run(record.time_ms, {"x": float(record.values["x"])})
                record.bundles = tuple(each.id for each, _ in self.models)
                self.delivery.add(record)
        self.count += count

    def use(self, models):
        if any(spec["name"] != "x" for each, _ in models for spec in each.inputs):
            raise SeatrueError("No instrument gives that input.")
        self.models = models

    def units(self):
        return {"ctd": {"x": "degC"}}

    def health(self):
        return {"clock": "ntp", "instruments": {"ctd": {"age_s": 0.5, "records": self.count}}}

    def command(self, name, arguments):
        self.commands.append([name, *arguments])
        return "done"

    def _poll(self):
        while not self._done.wait(0.02):
            with self._lock:
                self.delivery.poll()

    def __enter__(self):
        self.delivery.__enter__()
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._done.set()
        self._thread.join()
        self.delivery.__exit__()


class Onlooker(Link):
    """A client that keeps all it hears, and can publish anything."""

    def __init__(self, broker, topic="seatrue/#"):
        super().__init__(Broker(broker) if isinstance(broker, str) else broker, [topic])
        self.messages = []

    def heard(self, ending=""):
        while message := self.receive(0):
            self.messages.append(message)
        return [m for m in self.messages if m.topic and m.topic.endswith(ending)]

    def last(self, ending):
        """The newest JSON on a topic, or an empty table."""
        found = self.heard(ending)
        return json.loads(found[-1].payload) if found else {}


class BadLink:
    """A TCP relay on loopback that can be slowed, cut, and made to cut itself.

    `cut_after` ends each connection once it has carried that many bytes in one direction.
    """

    def __init__(self, port, bytes_per_s=None, cut_after=None):
        self.bytes_per_s, self.cut_after, self.down = bytes_per_s, cut_after, False
        self.cuts = self.bytes_up = self.bytes_down = 0
        self._port, self._ends = port, set()
        self._server = socket.create_server(("127.0.0.1", 0))
        self.url = f"mqtt://127.0.0.1:{self._server.getsockname()[1]}"

    def cut(self, ends=None):
        for end in list(ends or self._ends):
            self._ends.discard(end)
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        with suppress(OSError):
            while True:
                near, far = self._server.accept()[0], socket.socket()
                if self.down or far.connect_ex(("127.0.0.1", self._port)):
                    near.close(), far.close()
                    continue
                self._ends |= {near, far}
                for ends in ((near, far, "bytes_up"), (far, near, "bytes_down")):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._relay, args=ends, daemon=True).start()

    def _relay(self, source, sink, counter):
        carried = 0
        with suppress(OSError):
            while data := source.recv(1024 if self.bytes_per_s or self.cut_after else 65536):
                if rate := self.bytes_per_s:
                    time.sleep(len(data) / rate)
                sink.sendall(data)
                setattr(self, counter, getattr(self, counter) + len(data))
                carried += len(data)
                if carried >= (self.cut_after or float("inf")):
                    self.cuts += 1
                    break
        self.cut([source, sink])
        source.close()

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.cut([self._server, *self._ends])
        self._server.close()
