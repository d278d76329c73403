"""Time commands on simulated inputs of three sizes: uv run tools/scale.py [CASE...]

Each cell is the wall time and peak memory of a whole process, with default options.
"""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path

from rig import SEATRUE, SEATRUE_EDGE

FACTORS = (1, 10, 100)
SEED = 7


def simulated(method, function, size_name, folder, size, **options):
    make = getattr(import_module(f"seatrue.{method}.simulate"), function)
    make(seed=SEED, **{size_name: size}, **options).to_csv(folder / "t.csv", index=False)


def store(folder, records):
    from rig.stores import fill, readings

    fill(folder / "store.db", "tow", readings(records))


def raw_log(folder, records):
    from rig.node import write_node_file
    from seatrue_edge import raw_log

    lines = [f"{20 + i % 9973 / 1e4:8.4f},  5.17647,  36.5878\r\n".encode() for i in range(records)]
    (folder / "tsg.txt").write_bytes(b"".join(lines))
    write_node_file(folder, [{"name": "tsg", "port": "absent", "format": "sbe45"}], data_dir="data")
    log = raw_log.RawLog(folder / "data/raw", 1000, list, print)
    for second, line in enumerate(lines):
        log.write(raw_log.DATA, "tsg", 1000 * second, line)
    log.close()


def modelled(method, options, inputs="", **more):
    options += "".join(f" --input {name}" for name in inputs.split())
    return {
        "fit": f"seatrue fit {method} t.csv {options} --out m",
        "convert": "seatrue convert m --out b",
        "predict, model": "seatrue predict m t.csv --out out.csv",
        "predict, bundle": "seatrue predict b t.csv --out out.csv",
    } | {name: f"seatrue {words}" for name, words in more.items()}


TOW, SENSORS = partial(simulated, "bias", "tow", "rows", at_sea=0), "pressure water_temp mz18"
# For each case: its base size, what writes its input, and its commands.
CASES = {
    "gam": ("5,000 rows", TOW, modelled("bias", "--target mz32", SENSORS, read="read t.csv")),
    "lstm": ("2,000 rows", TOW, modelled("bias", "--target mz32 --method lstm", SENSORS)),
    "spectral": (
        "100 spectra",
        partial(simulated, "spectral", "example", "rows", channels=250),
        modelled("spectral", "--target nitrate"),
    ),
    "ph": (
        "3,000 rows",
        partial(simulated, "ph", "sonde", "rows"),
        modelled("ph", "--target ph", "salinity temp oxygen depth chl"),
    ),
    "pco2": (
        "2,000 rows",
        partial(simulated, "pco2", "example", "rows"),
        modelled(
            "pco2",
            "--target fco2",
            "sst salinity mld chl",
            flux="flux t.csv --out out.csv",
            prepare="pco2 prepare t.csv --out out.csv",
        ),
    ),
    "tracks": (
        "20 drifters",
        partial(simulated, "tracks", "example", "drifters"),
        modelled(
            "tracks",
            "",
            "chl kd490 sst u v",
            prepare="tracks prepare t.csv --out out.csv",
            forecast="tracks forecast m t.csv --out out.csv",
        ),
    ),
    "store": (
        "10,000 records",
        store,
        {
            "status": "seatrue status store.db",
            "export, CSV": "seatrue export store.db --out out.csv",
            "export, NetCDF": "seatrue export store.db --position 0 0 --out out.nc",
            "export, averaged": "seatrue export store.db --average 1min --out out.csv",
        },
    ),
    "edge": (
        "5,000 lines",
        raw_log,
        {"parse": "edge parse sbe45 tsg.txt", "replay": "edge replay node.toml --out out.csv"},
    ),
}


def measure(command, folder):
    program, *words = command.split()
    start = time.perf_counter()
    program = SEATRUE_EDGE if program == "edge" else SEATRUE
    process = subprocess.Popen([*program, *words], cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed")
    return f"{time.perf_counter() - start:.1f} s, {usage.ru_maxrss / 1024:.0f} MB"


def main():
    print("| Case | Command | 1× | 10× | 100× |\n| --- | --- | --- | --- | --- |")
    for case in sys.argv[1:] or CASES:
        size, write, commands = CASES[case]
        cells = {name: [] for name in commands}
        for factor in FACTORS:
            count = factor * int(size.split()[0].replace(",", ""))
            with tempfile.TemporaryDirectory() as folder:
                # In a process of its own, since a child inherits its parent's peak memory.
                with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                    pool.submit(write, Path(folder), count).result()
                for name, command in commands.items():
                    cells[name].append(measure(command, folder))
        for i, (name, row) in enumerate(cells.items()):
            print(f"| {'' if i else f'{case}, {size}'} | {name} | {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
