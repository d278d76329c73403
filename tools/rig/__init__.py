"""Real parts for the tests, the benchmark and the soak run."""

import os
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
DATA = Path(os.environ.get("SEATRUE_DATA", ROOT.parent / "shared" / "data"))
SEATRUE = [sys.executable, "-m", "seatrue"]
SEATRUE_EDGE = [sys.executable, "-m", "seatrue_edge"]
