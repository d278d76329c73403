"""Builds the folder that a board runs from, and copies it there with mpremote."""

import shutil
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

from seatrue.board.compiling import firmware
from seatrue.board.settings import read_node_file
from seatrue_shared.errors import SeatrueError

_MAIN = b"""\
import gc

gc.threshold(8192)  # keeps what is loaded close together
import seatrue_shared.formats  # from the leaves up, since each level of import takes stack
import seatrue_shared.pipeline
import seatrue_node.delivery
from seatrue_node.startup import main

main()
"""
_BUILT = ("lib", "bundles", "certificates", "node.json", "main.py")  # main.py goes last
_STOP = """\
import os
if "main.py" in os.listdir():
    os.remove("main.py")
"""
_RESTART_S = 20
_COPY_S = 600


def build(node_file: str | Path, out: str | Path, device: str | None = None) -> list[str]:
    """Write the firmware, settings and bundles to `out`, and return notes for the user.

    With a `device`, which is a serial port or "auto", copy them to the board and restart it.
    Records that the board holds stay there.
    """
    for module in ("mpy_cross", "mpremote"):
        if not find_spec(module):
            raise SeatrueError(
                f"Boards need {module}. In the folder that holds seatrue, run: "
                'pip install ".[board]"'
            )
    contents, out = read_node_file(Path(node_file)), Path(out)
    if contents.lacking:
        remedy = f"add a [board] table to {node_file} with: {'; '.join(contents.lacking)}"
        if device:
            raise SeatrueError(f"A board needs to know more. First {remedy}")
        contents.notes.append(f"This folder runs on the unix port alone. For a board, {remedy}")
    try:
        _write(firmware(contents.formats) | contents.files | {"main.py": _MAIN}, out)
    except OSError as error:
        raise SeatrueError(f"Cannot write {out}: {error.strerror}. Choose another.") from error
    if device:
        copy(out, device)
    return contents.notes


def copy(folder: str | Path, device: str = "auto") -> None:
    """Until all else has arrived the board has no main.py, so it never runs half a firmware."""
    paths = [str(path) for name in _BUILT if (path := Path(folder).absolute() / name).exists()]
    if not paths or not paths[-1].endswith("main.py"):
        raise SeatrueError(f"{folder} is not a board's folder. Make one with `seatrue board`.")
    # Only a hard reset stops a watchdog, and USB is gone for a moment after it.
    _mpremote(device, "exec", _STOP, "reset")
    deadline = time.monotonic() + _RESTART_S
    while True:
        time.sleep(1)
        try:
            _mpremote(device, "exec", "pass")
            break
        except SeatrueError:
            if time.monotonic() > deadline:
                raise
    _mpremote(device, "cp", "-r", *paths, ":.", "+", "reset")


def _mpremote(device: str, *arguments: str) -> None:
    command = [sys.executable, "-m", "mpremote", "connect", device, "resume", *arguments]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=_COPY_S)
        said = (done.stderr.strip() or done.stdout.strip()).rpartition("\n")[2]
        if not done.returncode:
            return
    except subprocess.TimeoutExpired:
        said = "no answer"
    raise SeatrueError(
        f"Cannot copy to the board ({said}). Check that it has MicroPython, that it is plugged in "
        "and awake, and that no other program has its port. Then run this again."
    )


def _write(files: dict[str, bytes], out: Path) -> None:
    """Replace an earlier build, and keep what the unix port has logged beside it."""
    if out.exists() and any(out.iterdir()) and not (out / "lib/seatrue_node").is_dir():
        raise SeatrueError(f"{out} holds other files. Choose a new or an empty folder.")
    out.mkdir(parents=True, exist_ok=True)
    out.chmod(0o700)  # it holds the passwords and the key
    with tempfile.TemporaryDirectory(dir=out) as scratch:
        for name, data in files.items():
            path = Path(scratch, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
        for name in _BUILT:
            if (out / name).is_dir():
                shutil.rmtree(out / name)
            if (path := Path(scratch, name)).exists():
                path.replace(out / name)
