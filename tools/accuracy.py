"""Score the methods on the real data in SEATRUE_DATA: uv run tools/accuracy.py [METHOD...]"""

import argparse
import pkgutil
from importlib import import_module

import scores
from rig import DATA

METHODS = [module.name for module in pkgutil.iter_modules(scores.__path__)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", metavar="METHOD", help=f"any of {', '.join(METHODS)}")
    methods = parser.parse_args().methods or METHODS
    if strangers := set(methods) - set(METHODS):
        parser.error(f"no method {strangers.pop()!r}; choose from {', '.join(METHODS)}")
    if not DATA.is_dir():
        parser.error(f"there is no folder {DATA}; set SEATRUE_DATA to where the data is")
    for method in methods:
        for row in import_module(f"scores.{method}").run():
            target = f"  (target: {row.target})" if row.target else ""
            print(f"{row.value:10.4g}  {row.name}{target}", flush=True)


if __name__ == "__main__":
    main()
