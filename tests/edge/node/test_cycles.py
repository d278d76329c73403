"""Calibration cycles with a valve that the node drives."""

import json
import re

import gpiozero
import pytest
from gpiozero.pins.mock import MockFactory

from rig.node import PATIENCE_S, RunningNode, collected, wait_until, write_node_file
from seatrue.bias import simulate
from seatrue.fleet import Collector
from seatrue_edge.replay import Replay
from seatrue_shared.errors import SeatrueError

SIGNALS = {"sample": 60, "zero": 10, "span": 210}
BY_COMMAND = {
    "sample_command": "V sample",
    "standard": [
        {"name": "zero", "value": 0, "command": "V zero"},
        {"name": "span", "value": 100, "command": "V span"},
    ],
}
BY_PINS = {
    "standard": [
        {"name": "zero", "value": 0, "pins": [17]},
        {"name": "span", "value": 100, "pins": [17, 27]},
    ]
}


def node_file(folder, pty, valve, url=None, fields=("x",), **changes):
    calibration = (
        {"field": "x", "every_s": 3600, "flush_s": 0.1, "measure_s": 600} | valve | changes
    )
    instrument = {"name": "a", "port": pty.path, "format": "delimited", "fields": fields}
    return write_node_file(
        folder, [instrument | {"command_wait_s": 0, "calibration": calibration}], url=url
    )


def commanded(pty):
    return re.findall(r"V (\w+)\r\n", pty.listen().decode())


def measure(node, pty, until):
    """Be a sensor that reads what the valve lets in."""

    def turn():
        if node.is_open():
            pty.send([SIGNALS[node.file.valves["a"].schedule.state]])
        return until()

    wait_until(turn)


@pytest.fixture
def pins(monkeypatch):
    factory = MockFactory()
    monkeypatch.setattr(gpiozero.Device, "pin_factory", factory)
    return factory.pin(17), factory.pin(27)


def test_a_cycle_runs_once_and_its_result_outlasts_a_restart(tmp_path, pty, running):
    path = node_file(tmp_path, pty, BY_COMMAND, flush_s=0.3, measure_s=0.7)
    with running(path) as first:
        measure(first, pty, lambda: 25 in first.column("x_calibrated"))
        wait_until(lambda: len(commanded(pty)) == 4)
    assert commanded(pty) == ["sample", "zero", "span", "sample", "sample"]
    assert first.column("x_span", "a-calibration") == [0.5]
    with running(path) as second:
        measure(second, pty, lambda: second.column("valve_state").count("sample") > 5)
    assert set(commanded(pty)[5:]) == {"sample"}
    assert second.column("x_calibrated")[-1] == 25
    replayed = [record.values for record in Replay(path)]
    assert replayed == [record.values for record in first.records + second.records]


def test_the_valve_returns_to_the_sample_on_sigterm_and_at_the_start_after_sigkill(tmp_path, pty):
    path = node_file(tmp_path, pty, BY_COMMAND)
    state = tmp_path / "data" / "calibration.json"

    def start_a_cycle(node):
        node.wait_open()
        pty.send([60])
        wait_until(lambda: commanded(pty)[-1:] == ["zero"] and "zero" in state.read_text())

    with RunningNode(path) as node:
        start_a_cycle(node)
    assert commanded(pty) == ["sample", "zero", "sample"]
    state.unlink()
    with RunningNode(path) as node:
        start_a_cycle(node)
        node.kill()
    with RunningNode(path) as node:
        wait_until(lambda: commanded(pty)[3:] == ["sample", "zero", "sample"])


def test_pins_follow_an_ordered_cycle_and_go_inactive_as_the_node_stops(
    tmp_path, pty, running, pins
):
    standards = [BY_PINS["standard"][0] | {"measure_s": 0.1}, BY_PINS["standard"][1]]
    path = node_file(tmp_path, pty, {"standard": standards, "active_high": False})
    path.write_text(path.read_text().replace('"every_s" = 3600, ', ""))
    with running(path) as node:
        measure(node, pty, lambda: node.records)
        assert [pin.state for pin in pins] == [True, True]
        assert node.command("calibrate", []) == "a starts a cycle of 600.4 s."
        wait_until(lambda: [pin.state for pin in pins] == [False, False])
        with pytest.raises(SeatrueError, match="under way"):
            node.command("calibrate", ["a"])
        with pytest.raises(SeatrueError, match="no instrument to calibrate 'b'"):
            node.command("calibrate", ["b"])
    for pin in pins:
        assert [change.state for change in pin.states][-3:] == [True, False, True]


def test_a_cycle_is_abandoned_when_the_valves_own_port_is_lost(tmp_path, ptys, running):
    sensor, valve = ptys("a"), ptys("valve")
    with running(node_file(tmp_path, sensor, BY_COMMAND, port=valve.path)) as node:
        measure(node, sensor, lambda: commanded(valve) == ["sample", "zero"])
        valve.unplug()
        wait_until(lambda: any("abandoned" in alarm for alarm in node.alarms))
        valve.plug()
        wait_until(lambda: commanded(valve) == ["sample", "zero", "sample"])
    assert sensor.listen() == b""


def test_a_damaged_state_file_is_reported_and_a_newer_one_refused(tmp_path, pty, running, edge):
    path = node_file(tmp_path, pty, BY_COMMAND)
    state = tmp_path / "data" / "calibration.json"
    state.parent.mkdir()
    state.write_bytes(bytes(40))
    with running(path) as node:
        assert "is damaged" in wait_until(lambda: node.alarms)[0]
    state.write_text(json.dumps({"version": 2}))
    with RunningNode(path) as process:
        assert process.process.wait(PATIENCE_S) == 1
    assert "is from a newer seatrue" in process.log()


def test_calibration_rows_go_from_the_export_straight_into_a_fit(
    tmp_path, pty, running, broker, cli
):
    tow = simulate.tow(900, at_sea=200)[
        ["time", "pressure", "water_temp", "mz32", "valve"]
    ].dropna()
    tow = tow.assign(valve=tow["valve"].map({1: "bag", 0: "sea"}))
    lines = tow.to_csv(index=False, header=False).splitlines()
    instrument = {
        "name": "a",
        "port": pty.path,
        "format": "delimited",
        "fields": list(tow),
        "time_field": "time",
    }
    instrument["field"] = {"mz32": {"valid": [0, 1], "flat_s": 60}}
    instrument["calibration"] = {"state_field": "valve", "sample_states": "sea", "flush_s": 60}
    path = write_node_file(tmp_path, [instrument], url=broker.url)
    with Collector(broker.url, tmp_path / "store.db") as collector, running(path) as node:
        wait_until(node.is_open)
        pty.send(lines)
        assert collector.wait_for(len(lines) + 1, PATIENCE_S)
    on_bag = (collected(tmp_path / "store.db")["valve_state"] == "bag").sum()
    assert 600 < on_bag < (tow["valve"] == "bag").sum()
    options = "--time time --target mz32 --input pressure --input water_temp"
    options += " --valve valve_state --valve-state bag"
    said = cli(
        "fit", "bias", tmp_path / "store.csv", *options.split(), "--out", tmp_path / "m.model"
    )
    assert f"to {on_bag} of" in said
