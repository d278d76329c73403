"""The running node on real ptys and sockets."""

import random
import socket
import time
from pathlib import Path

import pandas as pd

from rig.captures import FILES, RIGHT, capture, settings
from rig.node import PATIENCE_S, RunningNode, collected, wait_until, write_node_file
from rig.pipeline import nmea, sum_bundle
from seatrue.fleet import Collector
from seatrue_edge import raw_log
from seatrue_edge.clock import monotonic_ms, system_clock
from seatrue_edge.parse import Parsing


def simple(port, name="a", **more):
    return {"name": name, "port": port, "format": "delimited", "fields": ["x"]} | more


def test_every_capture_gives_through_a_pty_what_it_gives_from_a_file(data, tmp_path, ptys, running):
    lines = {name: ptys(name) for name in FILES}
    instruments = [settings(n) | {"name": n, "port": lines[n].path, "join": []} for n in FILES]
    rng = random.Random(0)
    with running(write_node_file(tmp_path, instruments)) as node:
        wait_until(node.is_open)
        for name, pty in lines.items():
            rest = b"\n" + capture(name)
            while rest:
                size = rng.choice([1, 70, 300, 5000])
                pty.write(rest[:size])
                rest = rest[size:]
        wait_until(lambda: len(node.records) >= sum(count for count, _ in RIGHT.values()))
    for name in FILES:
        rows = Parsing(settings(name)).rows([capture(name)])
        expected = [{k: v for k, v in row.items() if k != "time"} for row in rows]
        assert [record.values for record in node.records if record.source == name] == expected


def test_the_smallest_node_file_as_notepad_saves_it_runs_as_a_process(tmp_path, pty, broker):
    (tmp_path / "sum.bundle").write_bytes(sum_bundle("total", "pressure", "mz32"))
    text = f"""node = "tow-1"
data_dir = "data"  # 4 °C in here

[mqtt]
url = "{broker.url}"

[[instrument]]
name = "swims"
port = "{pty.path}"
format = "delimited"
fields = ["time", "pressure", "mz32"]
time_field = "time"

[[model]]
bundle = "sum.bundle"
"""
    path = tmp_path / "node.toml"
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    with Collector(broker.url, tmp_path / "store.db") as collector:
        with RunningNode(path) as node:
            node.wait_open()
            pty.write(b"2024-05-01T12:00:00Z,1.50,2\n2024-05-01T12:00:01Z,,2\nbroken\n")
            node.wait_for("Cannot read 'broken': it has 1 fields, not 3")
            assert "numpy" not in Path(f"/proc/{node.process.pid}/maps").read_text()
        assert collector.wait_for(2, PATIENCE_S)
    table = collected(tmp_path / "store.db")
    assert table["time"].tolist() == ["2024-05-01T12:00:00.000Z", "2024-05-01T12:00:01.000Z"]
    assert (table["total"][0], table["total_flag"].tolist()) == (3.5, [1, 9])
    assert ",1.50," in (tmp_path / "store.csv").read_text()
    assert table["node_time"].notna().all()


def test_a_port_that_is_absent_or_drops_off_is_opened_again_while_others_go_on(
    tmp_path, ptys, running
):
    flaky, steady = ptys("a"), ptys("b")
    flaky.unplug()
    instruments = [simple(flaky.path, startup="GO"), simple(steady.path, "b")]
    with running(write_node_file(tmp_path, instruments)) as node:
        for turn, fault in enumerate(["Cannot open", "Lost"], 1):
            wait_until(
                lambda fault=fault: any(f"a: {fault} {flaky.path}" in a for a in node.alarms)
            )
            assert str(flaky.path) in node.health()["instruments"]["a"]["problem"]
            wait_until(lambda: node.file.ports["b"].is_open)
            steady.send([turn])
            wait_until(lambda turn=turn: len(node.column("x", "b")) == turn)
            flaky.plug()
            wait_until(lambda turn=turn: flaky.listen() == b"GO\r\n" * turn)
            flaky.send([turn])
            wait_until(lambda turn=turn: len(node.column("x")) == turn)
            assert node.health()["instruments"]["a"]["problem"] is None
            flaky.unplug()
    assert "No such file or directory. Check the cable" in node.alarms[0]
    assert node.column("x") == ["1", "2"]


def test_a_silent_instrument_is_reported_and_gets_its_start_up_commands_again(
    tmp_path, pty, running
):
    with running(write_node_file(tmp_path, [simple(pty.path, startup="GO", gap_s=0.2)])) as node:
        wait_until(lambda: pty.listen().count(b"GO") >= 2 and node.alarms)
    assert node.alarms == ["a: No record has come for over 0.2 s. Check power and cable."]


def test_a_wrong_baud_rate_raises_an_alarm_that_says_so(tmp_path, pty, running):
    with running(write_node_file(tmp_path, [simple(pty.path)])) as node:
        wait_until(node.is_open)
        pty.write(b"\xf8\x80\x00x" * 50)
        assert "Check the baud rate" in wait_until(lambda: node.alarms)[0]


def test_a_fast_instrument_is_read_in_chunks(tmp_path, pty, running):
    with running(write_node_file(tmp_path, [simple(pty.path)])) as node:
        wait_until(node.is_open)
        pty.send(range(5000))
        wait_until(lambda: len(node.records) == 5000)
    events = raw_log.read_events(raw_log.log_files(tmp_path / "data" / "raw")[0])
    assert sum(kind == raw_log.DATA for kind, *_ in events) < 100


def test_a_polled_instrument_is_woken_and_asked(tmp_path, pty, running):
    talk = {"wake": "", "poll": "TS", "every_s": 0.1, "command_wait_s": 0.01}
    with running(
        write_node_file(tmp_path, [{"name": "a", "port": pty.path, "format": "sbe45"} | talk])
    ) as node:
        for polls in (1, 2, 3):
            wait_until(lambda polls=polls: pty.listen().startswith(b"\r\nTS\r\n" * polls))
            pty.write(f"S>TS\r\n 21.805{polls},  5.17647\r\nS>".encode())
        wait_until(lambda: len(node.records) == 3)
    assert node.column("temperature") == ["21.8051", "21.8052", "21.8053"]
    assert node.health()["instruments"]["a"]["errors"] == 0


def test_a_server_that_sends_as_it_accepts_and_then_hangs_up_loses_no_row(tmp_path, running):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(PATIENCE_S)
        url = f"socket://127.0.0.1:{server.getsockname()[1]}"
        instrument = simple(url, fields=["time", "x"], time_field="time")
        with running(write_node_file(tmp_path, [instrument])) as node:
            with server.accept()[0] as client:
                client.sendall(b"".join(b"2024-05-01,%d\n" % i for i in range(3000)))
            wait_until(lambda: node.alarms)
    assert node.column("x") == list(map(str, range(3000)))


def test_a_port_with_no_handle_to_wait_on_is_read_too(tmp_path, running):
    """As a Windows COM port is. This one echoes, so the poll is its own answer."""
    with running(write_node_file(tmp_path, [simple("loop://", poll="42", every_s=0.05)])) as node:
        wait_until(lambda: len(node.records) >= 3)
    assert set(node.column("x")) == {"42"}


def test_records_from_before_the_gps_fix_are_retimed_in_the_store(tmp_path, ptys, running, broker):
    sensor, gps = ptys("a"), ptys("gps")
    noon = pd.Timestamp("2024-05-15T12:00Z")
    slow_ms = (noon - pd.Timedelta(days=14)).value // 10**6 - monotonic_ms()
    instruments = [simple(sensor.path), {"name": "gps", "port": gps.path, "format": "nmea"}]
    path = write_node_file(tmp_path, instruments, url=broker.url)
    with Collector(broker.url, tmp_path / "store.db") as collector:
        with running(path, lambda: (slow_ms, False)) as node:
            wait_until(node.is_open)
            sensor.send([1])
            assert collector.wait_for(1, PATIENCE_S)
            gps.send([nmea("GPRMC,120000,A,4830.0,N,00015.0,E,0,0,150524,,")])
            wait_until(lambda: node.health()["clock"] == "gps")
            sensor.send([2])
            assert collector.wait_for(3, PATIENCE_S)
        with running(path, lambda: (slow_ms, False)) as node:  # the same wrong time again
            wait_until(node.is_open)
            sensor.send([3])
            assert collector.wait_for(4, PATIENCE_S)
    table = collected(tmp_path / "store.db").query("source == 'a'").set_index("x")
    assert table["clock"][[1, 2]].tolist() == ["retimed", "gps"]
    assert (abs(pd.to_datetime(table["time"][[1, 2]]) - noon) < pd.Timedelta(minutes=2)).all()
    assert len(table.groupby(["boot", "sequence"])) == 3
    assert table["lat"][2] == 48.5


def test_the_systems_clock_is_read_as_an_offset_from_the_monotonic_one():
    before = time.time()
    now_ms = system_clock()[0] + monotonic_ms()
    assert abs(now_ms / 1000 - before) < 30
