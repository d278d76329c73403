"""The node as a process on a pty, with mosquitto and a collector, beside a plain script."""

import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import joblib
import paho.mqtt.client as mqtt
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer

from benchmarks import Row
from rig import ROOT
from rig.broker import Mosquitto
from rig.node import PATIENCE_S, Pty, RunningNode, cpu_seconds, wait_until, write_node_file
from seatrue.bias import GamBias, simulate
from seatrue.conversion import convert
from seatrue.fleet import Collector

TARGET, INPUTS = "mz32", ["pressure", "water_temp", "board_temp", "mz18"]
FIELDS = ["time", *INPUTS, TARGET]
OUR_ROWS, PLAIN_ROWS = 40_000, 2000
IDLE_S = 20
STARTS = 3


def prepare(folder):
    """Fit both models to a simulated tow, and return a longer tow's lines."""
    table = simulate.tow(2400, at_sea=0)
    convert(GamBias(target=TARGET, inputs=INPUTS, time="time").fit(table), folder / "gam.bundle")
    peer = make_pipeline(SplineTransformer(n_knots=10), Ridge(1e-3))
    peer.fit(table[INPUTS].to_numpy(), table[TARGET] - table[TARGET].mean())
    joblib.dump((peer, TARGET, INPUTS), folder / "gam.joblib")
    rows = simulate.tow(OUR_ROWS, at_sea=0)[FIELDS].dropna()
    text = rows.to_csv(
        index=False, header=False, float_format="%.6g", date_format="%Y-%m-%dT%H:%M:%SZ"
    )
    return text.splitlines()


@contextmanager
def ours(folder, broker, pty):
    """With default settings, and range, spike, rate, flat line and gap tests on the signal."""
    checks = {"valid": [0, 1e-9], "spike": [1e-11, 5e-11], "rate": 1e-11, "flat_s": [60, 600]}
    instrument = {"name": "tow", "port": pty.path, "format": "delimited", "fields": FIELDS}
    instrument |= {"time_field": "time", "gap_s": 60, "field": {TARGET: checks}}
    data_dir = tempfile.mkdtemp(dir=folder)
    path = write_node_file(
        folder, [instrument], ["gam.bundle"], broker.url, spool={}, data_dir=data_dir
    )
    with RunningNode(path) as node:
        yield node


@contextmanager
def plain(folder, broker, pty):
    script = [sys.executable, ROOT / "tools/rig/plain_node.py", pty.path, folder / "gam.joblib"]
    with subprocess.Popen(
        [*script, str(broker.port), ",".join(FIELDS)], stdout=subprocess.PIPE
    ) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def corrected_values(broker, topic):
    """The arrival times of fresh messages that hold a corrected value."""
    times, subscribed = [], []
    client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
    client.on_subscribe = lambda *_: subscribed.append(True)

    def on_message(_client, _data, message):
        if not message.retain and b"_corrected" in message.payload:
            times.append(time.perf_counter())

    client.on_message = on_message
    client.connect("127.0.0.1", broker.port)
    client.subscribe(topic)
    client.loop_start()
    wait_until(lambda: subscribed)
    yield times
    client.disconnect()
    client.loop_stop()


def busy_node(folder, broker, pty, lines):
    with Collector(broker.url, folder / "store.db") as collector, ours(folder, broker, pty) as node:
        node.wait_open()
        before = cpu_seconds(node.process)
        pty.send(lines)
        # The last record waits for a neighbour, which its spike test needs.
        assert collector.wait_for(len(lines) - 1, PATIENCE_S), node.log()
        busy_s = cpu_seconds(node.process) - before
        status = Path(f"/proc/{node.process.pid}/status").read_text()
    return len(lines) / busy_s, int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def idle_share(folder, broker, pty, lines):
    """Lines come as a USB adapter gives them at 9600 baud: 16 bytes every 16 ms."""
    with Collector(broker.url, folder / "idle.db"), ours(folder, broker, pty) as node:
        node.wait_open()
        before, start = cpu_seconds(node.process), time.monotonic()
        for second, line in enumerate(lines[:IDLE_S], 1):
            data = line.encode() + b"\r\n"
            for at in range(0, len(data), 16):
                pty.write(data[at : at + 16])
                time.sleep(0.016)
            time.sleep(max(start + second - time.monotonic(), 0))
        return (cpu_seconds(node.process) - before) / (time.monotonic() - start)


def plain_rate(folder, broker, pty, lines):
    with corrected_values(broker, "plain/#") as times, plain(folder, broker, pty) as process:
        process.stdout.readline()
        before = cpu_seconds(process)
        pty.send(lines)
        wait_until(lambda: len(times) == len(lines))
        return len(lines) / (cpu_seconds(process) - before)


def first_value_s(folder, broker, pty, lines):
    """From starting the node to a corrected value at a subscriber, with a line every 20 ms."""
    with corrected_values(broker, "seatrue/+/latest/#") as times:
        start = time.perf_counter()
        with ours(folder, broker, pty):
            for line in lines[:2000]:
                pty.send([line])
                time.sleep(0.02)
                if times:
                    return times[0] - start
    raise TimeoutError("The node gave no value")


def plain_start_s(folder, broker, pty):
    start = time.perf_counter()
    with plain(folder, broker, pty) as process:
        process.stdout.readline()
        return time.perf_counter() - start


def run():
    with tempfile.TemporaryDirectory() as name, Mosquitto(Path(name)) as broker:
        folder = Path(name)
        lines = prepare(folder)
        with Pty(folder / "tty") as pty:
            parts = (folder, broker, pty)
            rate, peak_mb = busy_node(*parts, lines)
            peer = plain_rate(*parts, lines[:PLAIN_ROWS])
            idle = idle_share(*parts, lines)
            first = min(first_value_s(*parts, lines) for _ in range(STARTS))
            started = min(plain_start_s(*parts) for _ in range(STARTS))
    yield Row(
        "node: records a CPU-second, port to broker, over a plain script's",
        rate / peer,
        15,
        f"{rate:,.0f} over {len(lines):,} simulated rows; "
        f"the script {peer:,.0f} over {PLAIN_ROWS:,}",
    )
    yield Row("node: under 0.5% of a core at 1 Hz", 0.005 / idle, 1, f"{idle:.2%} over {IDLE_S} s")
    yield Row("node: under 35 MB with a GAM", 35 / peak_mb, 1, f"{peak_mb:.1f} MB at its peak")
    yield Row(
        "node: first corrected value, beside a scikit-learn script's start",
        started / first,
        2,
        f"{first:.2f} s to a subscriber; the script opens its port after {started:.2f} s",
    )
