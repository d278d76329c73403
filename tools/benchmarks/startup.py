"""How soon the command line answers."""

import subprocess

from benchmarks import Row, seconds
from rig import SEATRUE


def run():
    took = seconds(lambda: subprocess.run([*SEATRUE, "--help"], capture_output=True, check=True), 7)
    yield Row("seatrue --help within 0.2 s", 0.2 / took, 1, f"{took:.3f} s")
