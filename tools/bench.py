"""Time seatrue beside its peers: uv run --group bench tools/bench.py [--json] [AREA...]"""

import argparse
import json
import os
import pkgutil
import sys
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from multiprocessing import get_context

import benchmarks
from rig import DATA

AREAS = [module.name for module in pkgutil.iter_modules(benchmarks.__path__)]
ON_REAL_DATA = {"delivery", "lstm"}


def measure(area):
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # peers print, and --json must stay JSON
    return list(import_module(f"benchmarks.{area}").run())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("areas", nargs="*", metavar="AREA", help=f"any of {', '.join(AREAS)}")
    parser.add_argument("--json", action="store_true", help="print name, ratio and target only")
    options = parser.parse_args()
    if strangers := set(options.areas) - set(AREAS):
        parser.error(f"no area {strangers.pop()!r}; choose from {', '.join(AREAS)}")
    if not DATA.is_dir() and ON_REAL_DATA & set(options.areas or AREAS):
        parser.error(f"there is no folder {DATA}; set SEATRUE_DATA, or name areas that need none")
    rows = []
    for area in options.areas or AREAS:
        # A process of its own keeps one area's imports and threads out of the next one's figures.
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            measured = pool.submit(measure, area).result()
        rows += measured
        for row in [] if options.json else measured:
            verdict = "ok  " if row.ratio >= row.target else "MISS"
            print(
                f"{verdict} {row.ratio:8.3g} of {row.target:<4g} {row.name}: {row.detail}",
                flush=True,
            )
    if options.json:
        print(json.dumps([{"name": r.name, "ratio": r.ratio, "target": r.target} for r in rows]))


if __name__ == "__main__":
    main()
