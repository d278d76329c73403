"""A real node process on real ptys.

For a whole trip, from lines through the node, mosquitto and the collector to a table:

    table = through_node(tmp_path, broker.url, lines, ["time", "ph"], [bundle], time_field="time")

Anything else is built from `Pty`, `write_node_file`, `RunningNode` and `collected`.
"""

import json
import os
import select
import subprocess
import time
import tty
from pathlib import Path

from rig import SEATRUE_EDGE

PATIENCE_S = 90


def wait_until(condition, what="the condition"):
    deadline = time.monotonic() + PATIENCE_S
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Gave up waiting for {what() if callable(what) else what}")
        time.sleep(0.01)
    return result


def cpu_seconds(process):
    """What a running process's threads have used so far, to the nanosecond."""
    threads = Path(f"/proc/{process.pid}/task").glob("*/schedstat")
    return sum(int(path.read_text().split()[0]) for path in threads) / 1e9


class Pty:
    """The instrument's end of a serial line. `path` is a link, which outlasts `unplug`."""

    def __init__(self, path):
        self.path = path
        self.heard = b""
        self._ends = ()

    def plug(self):
        self._ends = os.openpty()
        tty.setraw(self._ends[1])
        self.path.symlink_to(os.ttyname(self._ends[1]))
        return self

    def unplug(self):
        self.path.unlink(missing_ok=True)
        for end in self._ends:
            os.close(end)
        self._ends = ()

    def write(self, data):
        view = memoryview(data)
        while view:
            view = view[os.write(self._ends[0], view) :]

    def send(self, lines):
        """Whole lines. The line end before them tells the node that it has not joined mid-line."""
        self.write("".join(f"\r\n{line}" for line in lines).encode() + b"\r\n")

    def listen(self):
        """All that the node has sent so far."""
        while select.select([self._ends[0]], [], [], 0)[0]:
            self.heard += os.read(self._ends[0], 4096)
        return self.heard

    __enter__ = plug

    def __exit__(self, *_):
        self.unplug()


def _toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(k)} = {_toml(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(value, default=str)


def write_node_file(folder, instruments, models=(), url=None, **top):
    """Instruments are dicts of settings, and models are dicts or bundles' paths."""
    settings = {"node": "test-1", "data_dir": "data", "spool": {"commit_s": 0.2}}
    settings |= {"mqtt": {"url": url}} if url else {}
    settings["instrument"] = list(instruments)
    settings["model"] = [m if isinstance(m, dict) else {"bundle": m} for m in models]
    path = folder / "node.toml"
    path.write_text("".join(f"{k} = {_toml(v)}\n" for k, v in (settings | top).items()))
    return path


class RunningNode:
    """`seatrue-edge run`. Leaving the block stops it by SIGTERM, and checks that it ends well."""

    def __init__(self, node_file, **environment):
        self._log = node_file.with_suffix(".log")
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                [*SEATRUE_EDGE, "run", node_file], stderr=log, env=os.environ | environment
            )

    def log(self):
        return self._log.read_text()

    def wait_for(self, text, times=1):
        wait_until(
            lambda: self.log().count(text) >= times or self.process.poll() is not None,
            lambda: f"{text!r} in:\n{self.log()}",
        )
        assert self.log().count(text) >= times, self.log()

    def wait_open(self, instrument="", times=1):
        """Opening a port discards what was written to it before."""
        self.wait_for(f"{instrument}: the port is open", times)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        if failure:
            self.kill()
        elif self.process.returncode is None:
            self.process.terminate()
            assert self.process.wait(PATIENCE_S) == 0, self.log()


def collected(store_path):
    """A store's records as `seatrue export` writes them, read back from the CSV file."""
    import pandas as pd

    from seatrue.cli import seatrue

    out = store_path.with_suffix(".csv")
    seatrue(["export", str(store_path), "--out", str(out)], standalone_mode=False)
    return pd.read_csv(out)


def through_node(folder, url, lines, fields, bundles=(), **settings):
    """Send lines through a node with one `delimited` instrument, and return the exported table.

    The store is left in folder / "store.db", and the CSV file in folder / "store.csv".
    """
    from seatrue.fleet import Collector

    store = folder / "store.db"
    with Pty(folder / "tty") as pty, Collector(url, store) as collector:
        instrument = {"name": "sensor", "port": pty.path, "format": "delimited", "fields": fields}
        with RunningNode(write_node_file(folder, [instrument | settings], bundles, url)) as node:
            node.wait_open()
            pty.send(lines)
            assert collector.wait_for(len(lines), PATIENCE_S), node.log()
    return collected(store)
