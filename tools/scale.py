"""Time commands on simulated inputs of three sizes: uv run tools/scale.py [CASE...]

Each cell is the wall time and peak memory of a whole process, with default options.
"""

import os
import subprocess
import sys
import tempfile
import time

from rig import SEATRUE

FACTORS = (1, 10, 100)
# For each case: the method, a call in its simulate module, the base size, and the fit's options.
BIAS = "--target mz32 --input pressure --input water_temp --input board_temp --input mz18"
CASES = {
    "gam": ("bias", "tow({}, 0, seed=7)", 5000, BIAS),
    "lstm": ("bias", "tow({}, 0, seed=7)", 2000, f"{BIAS} --method lstm"),
    "spectral": ("spectral", "example(7, {}, 250)", 100, "--target nitrate"),
    "ph": ("ph", "sonde({}, 7)", 3000, "--time time --target ph --input salinity --input temp "
           "--input oxygen --input depth --input chl"),
    "pco2": ("pco2", "example(7, {})", 2000, "--target fco2 --input sst --input salinity "
             "--input mld --input chl"),
    "tracks": ("tracks", "example(7, {})", 20, "--id id --time time --input chl --input kd490 "
               "--input sst --input u --input v"),
}  # fmt: skip


def measure(command, folder):
    start = time.perf_counter()
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed")
    return f"{time.perf_counter() - start:.1f} s, {usage.ru_maxrss / 1024:.0f} MB"


def main():
    print("| Command | Size | 1× | 10× | 100× |\n| --- | --- | --- | --- | --- |")
    for case in sys.argv[1:] or CASES:
        method, call, size, options = CASES[case]
        commands = {
            "fit": f"fit {method} t.csv {options} --out m",
            "predict, model": "predict m t.csv --out out.csv",
            "convert": "convert m --out b",
            "predict, bundle": "predict b t.csv --out out.csv",
        }
        cells = {name: [] for name in commands}
        for factor in FACTORS:
            # In a process of its own, since a child inherits its parent's peak memory.
            code = f"from seatrue.{method}.simulate import *; {call.format(size * factor)}"
            with tempfile.TemporaryDirectory() as folder:
                measure([sys.executable, "-c", f"{code}.to_csv('t.csv', index=False)"], folder)
                for name, command in commands.items():
                    cells[name].append(measure([*SEATRUE, *command.split()], folder))
        for name, row in cells.items():
            print(f"| {case}: {name} | {size:,} | {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
