"""Reading beside pandas, the memory of an export, and the page's speed on a large store.

The store has a million records, to fit the benchmark's time. For the full ten million:
    python -m benchmarks.files 10000000      (in tools/)
"""

import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import numpy as np
import pandas as pd

from benchmarks import Row, seconds
from rig import SEATRUE
from rig.stores import fill, readings
from seatrue import read
from seatrue.files import write_table
from seatrue.page import FleetPage

# A child's peak starts from its parent's size, so a small process starts the one that is measured.
PEAK_MB = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    "peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss; "
    "print(peak / (1e6 if sys.platform == 'darwin' else 1e6 / 1024))"
)


def reading(folder):
    rows = 1_000_000
    table = pd.DataFrame(np.random.default_rng(0).normal(20, 5, (rows, 7)).round(4)).add_prefix("x")
    table.insert(0, "time", pd.date_range("2024-01-01", periods=rows, freq="s", tz="UTC"))
    for name, part in (("times and numbers", table), ("numbers only", table.iloc[:, 1:])):
        write_table(part, path := folder / "clean.csv")
        ours, theirs = (seconds(partial(reader, path), 7) for reader in (read, pd.read_csv))
        detail = f"{ours:.2f} s; pandas {theirs:.2f} s, with any times left as text"
        yield Row(f"read a million rows, {name}", theirs / ours, 1 / 1.5, detail)


def store(folder, records):
    path = fill(folder / "fleet.db", "tow", readings(records))
    for suffix in ("csv", "parquet", "nc"):
        command = [*SEATRUE, "export", path, "--out", folder / f"out.{suffix}"]
        said = subprocess.run(
            [sys.executable, "-c", PEAK_MB, *command], capture_output=True, text=True, check=True
        ).stdout
        assert f"{records:,} rows" in said
        peak = float(said.split()[-1])
        yield Row(
            f"export memory, {suffix}", 500 / peak, 1, f"{peak:.0f} MB for {records:,} records"
        )
    with FleetPage(path) as page:

        def refresh():
            for view in ("fleet.json", "node.json?name=tow"):
                with build_opener(ProxyHandler({})).open(page.url + view) as response:
                    json.load(response)

        took = seconds(refresh)
    yield Row("fleet page within a second", 1 / took, 1, f"{took:.2f} s at {records:,} records")


def run(records=1_000_000):
    with tempfile.TemporaryDirectory() as folder:
        yield from reading(Path(folder))
        yield from store(Path(folder), records)


if __name__ == "__main__":
    for row in run(int(sys.argv[1])):
        print(row, flush=True)
