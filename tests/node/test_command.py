"""`seatrue board`: what it builds, what it refuses, and the copy by mpremote."""

import json
import os
import re
import subprocess
import tty
from types import SimpleNamespace

import pytest

from rig.fleet import gain_bundle
from seatrue.board import build, copy
from seatrue.board.settings import read_node_file
from seatrue_edge.node_file import NodeFile
from seatrue_shared.errors import SeatrueError

NODE = """
node = "buoy-1"
[mqtt]
url = "mqtt://broker.test"
[[model]]
bundle = "gain.bundle"
[[instrument]]
name = "ctd"
port = "/dev/ttyUSB0"
format = "delimited"
fields = ["x", "Infinity"]
field.x = {valid = [0, inf], unit = "°C"}
"""
BOARD = """
[board]
wifi = "pier"
uart.ctd = {id = 1, tx = 4, rx = 5}
"""


@pytest.fixture
def node_file(tmp_path):
    def write(text=NODE + BOARD):
        (tmp_path / "gain.bundle").write_bytes(gain_bundle(2))
        (tmp_path / "node.toml").write_text(text)
        return tmp_path / "node.toml"

    return write


@pytest.mark.micropython
def test_it_builds_a_private_folder_and_keeps_a_spool(node_file, cli, micropython, tmp_path):
    out = tmp_path / "out"
    assert "unix port alone" in cli("board", node_file(NODE), "--out", out)
    (out / "spool").mkdir()
    printed = cli("board", node_file(), "--out", out)
    assert "gain.bundle: Memory on a board" in printed
    assert "unix port" not in printed
    assert {p.name for p in out.iterdir()} == {"lib", "bundles", "node.json", "main.py", "spool"}
    assert {p.suffix for p in out.glob("lib/**/*.*")} == {".mpy"}
    assert out.stat().st_mode & 0o077 == 0
    script = f"import json; i = json.load(open('{out}/node.json'))['instrument'][0]\n"
    script += "print(i['fields'], i['field']['x']['valid'], i['field']['x']['unit'])"
    assert micropython("-c", script) == "['x', 'Infinity'] [0, inf] °C\n"


def test_a_pi_takes_the_same_file(node_file):
    assert NodeFile(node_file(), SimpleNamespace(alarm=None, set_clock=None)).name == "buoy-1"
    settings = json.loads(read_node_file(node_file()).files["node.json"])
    assert settings["ports"][0][1].items() >= {"id": 1, "baudrate": 9600}.items()


@pytest.mark.parametrize(
    ("old", "new", "why"),
    [
        ("uart.ctd", "uart.cdt", "no setting 'cdt'"),
        ("tx = 4, ", "", "tx is missing"),
        ('wifi = "pier"', 'wifi_password = "x"', "wifi_password_file"),
        ('wifi = "pier"', 'ntp = "a:b"', "ntp must be like"),
        ("mqtt://", "mqtts://", "Give the broker's as ca_file"),
        ("broker.test", "127.0.0.1", "is itself"),
        ('port = "/dev/ttyUSB0"', 'driver = "modbus"', "use a Pi"),
        ('port = "/dev/ttyUSB0"', 'driver = "adc"\npins = [26]', "one pin for each field"),
        ('port = "/dev/ttyUSB0"', 'parity = "mark"', "none, even or odd"),
        ('port = "/dev/ttyUSB0"', "calibration.flush_s = 1", "moves no valve"),
        ('"gain.bundle"', '"absent.bundle"', "Cannot read"),
        ('"°C"}\n\n[board]', '"°C", spike = 1}\n[board]\nsleep.deep = true', "deep sleep forgets"),
    ],
)
def test_what_a_board_cannot_do_is_refused(node_file, tmp_path, old, new, why):
    with pytest.raises(SeatrueError, match=why):
        build(node_file((NODE + BOARD).replace(old, new)), tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.micropython
def test_a_pattern_is_refused_unless_a_board_reads_it_as_a_pi_does(node_file, micropython):
    fit = [r"(?P<x>[-+]?[\d.]+)", r"^\$?(?:T|U)=(\S+?)\s*,", r"(\d+)[\\t,{]", r"([\d.*+-]+)"]
    unfit = [r"(\d{2})", r"\b(\d+)", r"([^\t]+)", r"(?i)t=(\d)", r"(\d++)", r"([]1]+)"]
    for pattern in fit + unfit:
        text = NODE.replace('"delimited"', f"'regex'\npattern = '{pattern}'")
        path = node_file(text.replace(', "Infinity"', ""))
        if pattern in fit:
            read_node_file(path)
        else:
            with pytest.raises(SeatrueError, match="regular expressions have no"):
                read_node_file(path)
    patterns, line = [p.replace("?P<x>", "") for p in fit + unfit], "T=12,\t"
    script = f"""
import re
for pattern in {patterns}:
    try:
        print(re.search(pattern, {line!r}).group(1))
    except Exception:
        print()
"""
    got = micropython("-c", script).splitlines()
    alike = [re.search(p, line)[1] == found for p, found in zip(patterns, got, strict=True)]
    assert alike == [True] * len(fit) + [False] * len(unfit)


def test_other_files_are_never_replaced_nor_an_unfit_folder_copied(node_file, tmp_path):
    with pytest.raises(SeatrueError, match="holds other files"):
        build(node_file(), tmp_path)
    with pytest.raises(SeatrueError, match=r"add a \[board\] table .* uart.ctd = "):
        build(node_file(NODE), tmp_path / "out", device=str(tmp_path / "absent"))
    with pytest.raises(SeatrueError, match="not a board's folder"):
        copy(tmp_path, str(tmp_path / "absent"))


@pytest.mark.micropython
def test_mpremote_copies_it_through_the_unix_ports_repl(node_file, cli, tmp_path):
    (flash := tmp_path / "flash").mkdir()
    (flash / "main.py").write_text("old")
    (flash / "records").write_text("kept")
    (flash / "machine.py").write_text("def reset():\n    open('resets', 'a').write('.')\n")
    ours, theirs = os.openpty()
    tty.setraw(theirs)
    with subprocess.Popen(["micropython"], stdin=ours, stdout=ours, stderr=ours, cwd=flash) as repl:
        try:
            cli("board", node_file(), "--out", tmp_path / "out", "--device", os.ttyname(theirs))
        finally:
            repl.kill()
            os.close(ours), os.close(theirs)
    for path in (tmp_path / "out").rglob("*.*"):
        assert (flash / path.relative_to(tmp_path / "out")).read_bytes() == path.read_bytes()
    assert (flash / "records").read_text() == "kept"
    assert (flash / "resets").read_text()
    with pytest.raises(SeatrueError, match=r"Cannot copy to the board.*plugged in"):
        copy(tmp_path / "out", str(tmp_path / "absent"))
