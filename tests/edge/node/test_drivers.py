"""Instruments that are asked for values. The kernel's files are stand-ins in a folder."""

import struct

import pytest

from rig.node import wait_until, write_node_file
from seatrue_edge.replay import Replay

PAD = "72 01 4b 46 7f ff 0e 10 57"
DRIVER = """
class Counter:
    def __init__(self, table, fields):
        self.count = table.integer("first") - 1

    def read(self):
        self.count += 1
        return {"count": self.count, "pair": [self.count, None]}

    def close(self):
        pass
"""


def crc(frame):
    total = 0xFFFF
    for byte in frame:
        total ^= byte
        for _ in range(8):
            total = total >> 1 ^ (0xA001 if total & 1 else 0)
    return frame + struct.pack("<H", total)


def test_iio_hwmon_and_one_wire_files(tmp_path, running):
    files = {
        "iio:device3/in_voltage0_raw": "1000",
        "iio:device3/in_voltage0_scale": "0.125",
        "iio:device3/in_voltage1_raw": "1000",
        "iio:device3/in_voltage_scale": "2",
        "iio:device3/in_voltage_offset": "-100",
        "hwmon1/temp1_input": "21500",
        "28-01/w1_slave": f"{PAD} : crc=57 YES\n{PAD} t=23125",
        "28-02/w1_slave": f"{PAD} : crc=12 NO\n{PAD} t=23125",
        "28-03/temperature": "85000",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    patterns = [
        "iio*/in_voltage0_raw",
        "iio*/in_voltage1_raw",
        "hwmon*/temp1_input",
        *list(files)[6:],
        "28-*/w1_slave",
    ]
    fields = [{"name": f"f{i}", "file": tmp_path / pattern} for i, pattern in enumerate(patterns)]
    fields[2]["scale"] = 0.001
    gone = {"name": "b", "driver": "files", "fields": [{"name": "x", "file": "absent"}]}
    path = write_node_file(tmp_path, [{"name": "a", "driver": "files", "fields": fields}, gone])
    with running(path) as node:
        wait_until(lambda: node.records and node.alarms)
    values = node.records[0].values
    assert [values[f"f{i}"] for i in range(7)] == [
        "112.5",
        "1800.0",
        21.5,
        "23125",
        None,
        None,
        None,
    ]
    assert "no files match" in node.alarms[0]
    assert next(iter(Replay(path))).values == values


def test_two_modbus_instruments_share_a_line(tmp_path, pty, running):
    registers = {
        (1, 3, 10): struct.pack(">f", 7.123),
        (1, 3, 12): struct.pack(">h", -215),
        (2, 4, 0): struct.pack(">HH", 2, 1),
    }
    shared = {"driver": "modbus", "port": pty.path, "every_s": 0.2}
    first = [
        {"name": "ph", "register": 10, "encoding": "float32"},
        {"name": "t", "register": 12, "encoding": "int16", "scale": 0.5},
    ]
    second = {"address": 2, "registers": "input", "word_order": "little"}
    instruments = [
        shared | {"name": "a", "fields": first},
        shared
        | second
        | {"name": "b", "fields": [{"name": "n", "register": 0, "encoding": "uint32"}]},
        shared | {"name": "c", "fields": [{"name": "x", "register": 99}]},
    ]

    def answer():
        while len(pty.listen()) >= 8:
            request, pty.heard = pty.heard[:8], pty.heard[8:]
            assert request == crc(request[:6])
            data = registers.get(struct.unpack(">BBH", request[:4]))
            pty.write(
                crc(request[:2] + bytes([len(data)]) + data if data else request[:1] + b"\x83\x02")
            )
        return node.column("ph") and node.column("n", "b") and node.alarms

    with running(write_node_file(tmp_path, instruments)) as node:
        wait_until(answer)
    assert (node.column("ph")[0], node.column("t")[0], node.column("n", "b")[0]) == (
        "7.123",
        -107.5,
        "65538",
    )
    assert "refuses register 99, with exception code 2" in node.alarms[0]


@pytest.mark.parametrize("driver", ["counter", "own_driver:Counter"])
def test_a_users_own_driver_is_found_by_entry_point_or_by_name(
    driver, tmp_path, running, monkeypatch, edge
):
    (tmp_path / "own_driver.py").write_text(DRIVER)
    (tmp_path / "own-1.dist-info").mkdir()
    (tmp_path / "own-1.dist-info/METADATA").write_text("Name: own\nVersion: 1\n")
    (tmp_path / "own-1.dist-info/entry_points.txt").write_text(
        "[seatrue.drivers]\ncounter = own_driver:Counter\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    instrument = {"name": "a", "driver": driver, "first": 7, "every_s": 0.01}
    instrument["fields"] = ["count", {"name": "pair", "size": 2}]
    with running(write_node_file(tmp_path, [instrument])) as node:
        wait_until(lambda: len(node.records) >= 2)
    assert node.column("pair")[:2] == [["7", None], ["8", None]]
    said = edge("check", write_node_file(tmp_path, [instrument | {"driver": "countr"}]))[0]
    assert "Did you mean 'counter'" in said
