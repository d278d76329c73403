"""Rebuild the example bundles in models/ from their recipes: uv run tools/examples.py"""

import shutil
import tempfile
from pathlib import Path

from rig import ROOT
from seatrue.cli import seatrue
from seatrue.cli.examples import EXAMPLES

for name in EXAMPLES:
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(ROOT / "models" / f"{name}.toml", folder)
        seatrue.main(["example", name, "--out", folder], standalone_mode=False)
        shutil.copy(Path(folder, f"{name}.bundle"), ROOT / "models")
