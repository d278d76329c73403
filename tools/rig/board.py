"""The firmware, as `seatrue board` builds it, under MicroPython's unix port.

SEATRUE_MICROPYTHON names another binary, such as a 32-bit build in single precision, and
SEATRUE_HEAP_KB another cap on its heap.
"""

import os
import signal
import subprocess
from pathlib import Path

from rig import ROOT
from rig.fleet import gain_bundle, simulated_values
from rig.node import PATIENCE_S, RunningNode, wait_until, write_node_file

HEAP_KB = int(os.environ.get("SEATRUE_HEAP_KB", 256))
SIMULATED_BOARD = ROOT / "tools/rig/simulated_board"


def built(folder, instruments, models=(), url=None, **top):
    """Write a node file as `write_node_file` does, and return the board's folder."""
    from seatrue.board import build

    build(write_node_file(folder, instruments, models, url, **top), folder / "board")
    return folder / "board"


class RunningBoard(RunningNode):
    """Leaving the block stops it as Ctrl-C does. `simulated` gives `machine` a board's parts."""

    def __init__(self, folder, simulated=False, script="main.py", heap_kb=HEAP_KB):
        self._log = folder.with_suffix(".log")
        path = [str(SIMULATED_BOARD)] * simulated + [".frozen", "lib"]
        binary = os.environ.get("SEATRUE_MICROPYTHON", "micropython")
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                [binary, "-X", f"heapsize={heap_kb}k", script],
                cwd=folder,
                env={"PATH": os.environ["PATH"], "MICROPYPATH": ":".join(path)},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def __exit__(self, failure, *_):
        if failure:
            print(self.log())
            self.kill()
        elif self.process.returncode is None:
            # Unlike a board, the unix port raises KeyboardInterrupt even while it collects garbage,
            # and is then left with a locked heap. So wait until it sleeps, or has ended.
            stat = Path(f"/proc/{self.process.pid}/stat")
            wait_until(lambda: stat.read_text().rpartition(") ")[2][0] in "SZ")
            self.process.send_signal(signal.SIGINT)
            assert self.process.wait(PATIENCE_S) == 0, self.log()


class Bench:
    """A simulated board whose instrument prints n and x on UART 1, and whose model doubles x."""

    def __init__(self, folder, url, models=None, instrument=(), board=(), **top):
        (folder / "gain.bundle").write_bytes(gain_bundle(2))
        self.store, self.count = folder / "store.db", 0
        ctd = {"name": "ctd", "format": "delimited", "fields": ["", "n", "x"]}
        top["board"] = {"uart": {"ctd": {"id": 1, "tx": 4, "rx": 5}}} | dict(board)
        top |= {"mqtt": {"url": url, "health_s": 0.2}} if url else {}
        models = ["gain.bundle"] if models is None else models
        self.folder = built(folder, [ctd | dict(instrument)], models, **top)
        self.clear()

    def clear(self):
        """Empty the UART, which is read from its start whenever it is opened."""
        (self.folder / "uart1").write_bytes(b"")

    def start(self, **options):
        return RunningBoard(self.folder, simulated=True, **options)

    def send(self, count):
        with (self.folder / "uart1").open("a") as uart:
            for n in range(self.count, self.count + count):
                uart.write("$,{n},{x}\r\n".format(**simulated_values(n)))
        self.count += count

    def stored(self):
        from seatrue.fleet import Store

        with Store(self.store) as store:
            return store.table(sources=["ctd"]).sort_values("n", key=lambda n: n.astype(int))

    def alarms(self):
        from seatrue.fleet import Store

        with Store(self.store) as store:
            return [event.content["text"] for event in store.events()]
