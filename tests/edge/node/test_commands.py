"""init, check and parse, and what every command says of a bad node file."""

import io
import threading
from contextlib import contextmanager
from unittest.mock import Mock

import pandas as pd
import pytest

from rig.broker import free_port
from rig.captures import RIGHT, capture
from rig.node import wait_until, write_node_file
from rig.pipeline import sum_bundle
from seatrue_edge.node_file import NodeFile
from seatrue_shared.formats.catalog import CATALOG

GOOD = 'node = "n"\n[[instrument]]\nname = "a"\nport = "loop://"\nformat = "sbe45"\n'


@contextmanager
def streaming(*streams):
    done = threading.Event()

    def send():
        while not done.wait(0.05):
            for pty, data in streams:
                pty.write(data)

    thread = threading.Thread(target=send, daemon=True)
    thread.start()
    yield
    done.set()
    thread.join()


@pytest.mark.parametrize("name", sorted(set(RIGHT) & set(CATALOG)))
def test_parse_prints_a_capture_as_csv(name, data, tmp_path, edge):
    (tmp_path / "bytes").write_bytes(capture(name).rstrip())
    status, text = edge("parse", name, tmp_path / "bytes")
    table, (count, first) = pd.read_csv(io.StringIO(text)), RIGHT[name]
    assert (status, len(table)) == (0, count)
    for column, value in first.items():
        assert table[column].dropna().iloc[0] == pytest.approx(float(value))


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("\ufeffa,b\r\n1,2.50\r\n", [], "a,b\n1,2.50\n"),
        ("1\t2\n", [], "field_1,field_2\n1,2\n"),
        (" 1  2\n", [], "field_1,field_2\n1,2\n"),
        ("Where,What,\na,b,c\nm,V,V\n1,2,3\n", [], "a,b,c\n1,2,3\n"),
        (
            "1 2\n",
            ["--fields", "a,b", "--set", "delimiter= ", "--set", "field.a.valid=[2,3]"],
            "a,b,a_flag\n1,2,4\n",
        ),
        ("1,2\n", ["--set", 'fields=[{name="s",size=2}]'], "s[0],s[1]\n1,2\n"),
    ],
)
def test_parse_takes_a_users_own_format(content, options, expected, tmp_path, edge):
    (tmp_path / "bytes").write_bytes(content.encode())
    assert edge("parse", "delimited", tmp_path / "bytes", *options) == (0, expected)


def test_parse_says_why_it_found_nothing(tmp_path, edge):
    (tmp_path / "bytes").write_text("1,2,3,4,5,6\n")
    assert (
        "holds no sbe45 record. Cannot read '1,2,3,4,5,6'"
        in edge("parse", "sbe45", tmp_path / "bytes")[0]
    )
    assert "Did you mean 'suna'" in edge("parse", "sunna", tmp_path / "bytes")[0]
    assert "No such file" in edge("parse", "suna", tmp_path / "absent")[0]
    assert "need times" in edge("parse", "sbe45", tmp_path / "bytes", "--set", "gap_s=5")[0]


def test_output_is_utf_8_whatever_the_locale(tmp_path, monkeypatch, edge):
    (tmp_path / "bytes").write_text("°C,1\n", encoding="utf-8")
    monkeypatch.setattr("sys.stdout", out := io.TextIOWrapper(io.BytesIO(), "ascii"))
    assert edge("parse", "delimited", tmp_path / "bytes")[0] == 0
    assert "°C,1" in out.buffer.getvalue().decode()


@pytest.mark.parametrize("name", CATALOG)
def test_a_starting_file_is_valid_for_every_format_and_is_never_overwritten(name, tmp_path, edge):
    path = tmp_path / "node.toml"
    assert edge("init", path, "--format", name, "--port", r"\\.\COM10")[0] == 0
    assert "exists already" in edge("init", path)[0]
    settings = (
        "# gap_s",
        "# startup",
        "# poll",
        "# every_s",
        "# [instrument",
        "# valid",
        "# spike",
        "# flat",
    )
    lines = path.read_text().splitlines()
    path.write_text("\n".join(line[2:] if line.startswith(settings) else line for line in lines))
    assert [port.address for port in NodeFile(path, Mock()).all_ports()] == [r"\\.\COM10"]


def test_a_starting_file_takes_its_fields_from_a_bundle(tmp_path, edge):
    (tmp_path / "m.bundle").write_bytes(sum_bundle("y", "x", {"name": "spectrum", "size": 3}))
    edge("init", tmp_path / "node.toml", "--bundle", tmp_path / "m.bundle")
    assert list(NodeFile(tmp_path / "node.toml", Mock()).pipeline.units()["sensor"])[:3] == [
        "x",
        "spectrum",
        "y",
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "Cannot read"),
        ("", "node is missing"),
        ('node = "n"', "There is no instrument"),
        (GOOD.encode("utf-16"), "Save it with the encoding UTF-8"),
        (GOOD.replace('"a"', "“a”"), "line 3"),
        ("x = " + "[" * 5000, "not valid TOML"),
        ("#" * 2_000_000, "Is it the node file?"),
        ('data_dir = "C:\\new"\n' + GOOD, "Write / in paths"),
        (GOOD.replace('"n"', '"a/b"'), "cannot name a node"),
        (GOOD + "buad = 4800", "instrument 'a': There is no setting 'buad'. Did you mean 'baud'?"),
        (GOOD + 'baud = "fast"', "baud must be a whole number"),
        (GOOD + "[mqqt]", "Did you mean 'mqtt'?"),
        (GOOD.replace("[[instrument]]", "[instrument]"), "double brackets"),
        (GOOD.replace("loop://", "tcp://host"), "or socket://HOST:PORT"),
        (GOOD + GOOD[11:], "Another instrument has this name"),
        ((GOOD + GOOD[11:].replace('"a"', '"b"')).replace("loop://", "tty"), "has the port tty"),
        (GOOD + '[[model]]\nbundle = "absent.bundle"', "model 1: Cannot read"),
        (GOOD + '[[model]]\nbundle = "node.toml"', "not a seatrue bundle"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_a_bad_node_file_is_explained_and_nothing_is_written(content, message, tmp_path, edge):
    path = tmp_path / "node.toml"
    if content is not None:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    for command in ("run", "check", "replay"):
        said = edge(command, path)[0]
        assert str(path) in said
        assert message in said
    assert not (tmp_path / "data").exists()


def test_check_shows_live_values_and_tries_the_broker_and_the_disk(tmp_path, pty, broker, edge):
    (tmp_path / "m.bundle").write_bytes(sum_bundle("y", "temperature", "salinity"))
    instrument = {"name": "tsg", "port": pty.path, "format": "sbe45"}
    path = write_node_file(tmp_path, [instrument], ["m.bundle"], broker.url)
    with streaming((pty, b"21.8000, 5.17647, 99.0000\r\n")):
        status, text = edge("check", path, "--seconds", 60)
    text = " ".join(text.split())
    assert status == 0, text
    for part in (
        "passes its test vectors",
        "temperature 21.8000 degC",
        "y 120.8 (bad)",
        "MB free",
        "Connected to",
    ):
        assert part in text
    assert not (tmp_path / "data").exists()


def test_check_gives_a_model_the_only_line_of_a_slow_instrument(tmp_path, ptys, edge, monkeypatch):
    monkeypatch.setattr("seatrue_shared.formats.reader._NEIGHBOUR_WAIT_MS", 0)
    monkeypatch.setattr("seatrue_shared.formats.reader.QUIET_MS", 0)
    fast, slow = ptys("fast"), ptys("slow")
    (tmp_path / "m.bundle").write_bytes(sum_bundle("y", "a", "b", "c"))
    instruments = [
        {"name": "fast", "port": fast.path, "fields": ["a", "b"]},
        {"name": "slow", "port": slow.path, "fields": ["c"], "poll": "TS", "every_s": 600},
    ]
    instruments = [each | {"format": "delimited"} for each in instruments]
    path = write_node_file(tmp_path, instruments, ["m.bundle"])
    threading.Thread(target=lambda: (wait_until(slow.listen), slow.write(b"4\r\n"))).start()
    with streaming((fast, b"1,2\r\n")):
        text = edge("check", path, "--seconds", 3)[1]
    assert " y 7 " in " ".join(text.split()), text


def test_check_says_what_is_wrong_with_each_part(tmp_path, ptys, edge):
    ports = {name: ptys(name) for name in ("noisy", "other", "silent", "absent")}
    ports["absent"].unplug()
    instruments = [
        {"name": name, "port": pty.path, "format": "sbe45"} for name, pty in ports.items()
    ]
    (tmp_path / "data").touch()
    path = write_node_file(tmp_path, instruments, url=f"mqtt://127.0.0.1:{free_port()}")
    with streaming((ports["noisy"], b"\xf8\x80\x00" * 20), (ports["other"], b"\n1,2,3,4,5\n")):
        status, text = edge("check", path, "--seconds", 2)
    failures = [line for line in text.splitlines() if line.startswith("FAIL")]
    causes = [
        "baud rate",
        "it has 5 fields",
        "nothing came",
        "No such file",
        "Cannot write",
        "broker",
    ]
    assert status == 1
    assert [cause in line for cause, line in zip(causes, failures, strict=True)] == [True] * 6, text
