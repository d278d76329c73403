"""The raw log, and running it again."""

import io

import pandas as pd
import pytest

from rig import ROOT
from rig.fleet import START_MS
from rig.node import wait_until, write_node_file
from rig.pipeline import nmea, sum_bundle
from seatrue_edge import raw_log
from seatrue_edge.raw_log import DATA, RawLog, log_files, read_events
from seatrue_edge.replay import Replay
from seatrue_shared.errors import FormatError
from seatrue_shared.record import CLOCK_GPS


def new_log(folder, quota_mb=1, alarms=None):
    context = [(raw_log.CLOCK, "", 0, b"[0, 0]")]
    return RawLog(folder, quota_mb, lambda: context, lambda _, text: alarms.append(text))


def test_a_replay_repeats_the_node_and_takes_a_newer_model(tmp_path, ptys, running, edge):
    sensor, gps = ptys("a"), ptys("gps")
    (tmp_path / "old.bundle").write_bytes(sum_bundle("y", "x"))
    (tmp_path / "new.bundle").write_bytes(sum_bundle("y", "x", "lat"))
    fields = [{"name": "x", "spike": 5}, "note"]
    instruments = [
        {"name": "a", "port": sensor.path, "format": "delimited", "fields": fields},
        {"name": "gps", "port": gps.path, "format": "nmea"},
    ]
    path = write_node_file(tmp_path, instruments, ["old.bundle"])
    with running(path, lambda: (0, False)) as node:
        wait_until(node.is_open)
        sensor.send(["1,=cmd()", "2,-x"])
        wait_until(lambda: node.records)
        gps.send([nmea("GPRMC,120000,A,4830.0,N,00015.0,E,0,0,150524,,")])
        wait_until(lambda: node.column("lat", "gps"))
        sensor.send(["\xff", "30,", "4,"])
        wait_until(lambda: len(node.records) == 4)
    replayed = list(Replay(path))
    assert [(r.monotonic_ms, r.values) for r in replayed] == [
        (r.monotonic_ms, r.values) for r in node.records
    ]
    assert [r.time_ms for r in replayed[1:]] == [r.time_ms for r in node.records[1:]]
    assert replayed[0].clock == CLOCK_GPS != node.records[0].clock

    _, text = edge("replay", path, "--bundle", tmp_path / "new.bundle")
    table = pd.read_csv(io.StringIO(text)).query("source == 'a'")
    assert table["y"].tolist()[2:] == [78.5, 52.5]
    assert table["note"].tolist()[:2] == ["'=cmd()", "'-x"]
    assert text.count("'") == 2  # none in the empty `bundles` of the GPS
    assert edge("replay", path, "--out", tmp_path / "out.csv") == (
        0,
        f"Wrote 5 rows to {tmp_path}/out.csv\n",
    )
    assert "no raw log" in edge("replay", path, tmp_path / "nowhere")[0]
    assert "not a raw log" in edge("replay", path, path, "--out", tmp_path / "bad.csv")[0]
    assert not list(tmp_path.glob("bad*"))


def test_a_log_cut_at_any_byte_gives_its_whole_events_and_no_other(tmp_path):
    log = new_log(tmp_path)
    for i in range(3):
        log.write(DATA, "a", i, b"%d\n" % i)
    log.close()
    (path,) = log_files(tmp_path)
    data, events = path.read_bytes(), list(read_events(path))
    assert events[1:] == [(DATA, "a", i, b"%d\n" % i) for i in range(3)]
    counts = set()
    for size in range(len(data)):
        path.write_bytes(data[:size] + bytes(size % 2 * 50 * (size > 10)))
        got = list(read_events(path))
        assert got == events[: len(got)]
        counts.add(len(got))
    assert counts == {0, 1, 2, 3}


def test_a_newer_log_is_refused(tmp_path):
    (tmp_path / "1.raw").write_bytes(raw_log.MAGIC + b"\x02\x00")
    with pytest.raises(FormatError, match="Upgrade seatrue"):
        list(read_events(tmp_path / "1.raw"))


def test_the_oldest_files_make_way_and_each_starts_with_the_clock(tmp_path):
    log = new_log(tmp_path, quota_mb=0.1)
    for i in range(3000):
        log.write(DATA, "a", i, bytes(100))
    log.close()
    files = log_files(tmp_path)
    assert 80_000 < sum(path.stat().st_size for path in files) < 101_000
    assert {next(read_events(path))[0] for path in files} == {raw_log.CLOCK}
    times = [now for path in files for kind, _, now, _ in read_events(path) if kind == DATA]
    assert times == list(range(times[0], 3000))


def test_a_log_that_cannot_be_written_raises_an_alarm_and_tries_again(tmp_path):
    alarms, folder = [], tmp_path / "raw"
    folder.touch()
    log = new_log(folder, alarms=alarms)
    log.write(DATA, "a", 0, b"lost")
    log.write(DATA, "a", 1, b"lost")
    folder.unlink()
    log.write(DATA, "a", 10_000, b"kept")
    log.close()
    assert len(alarms) == 1
    assert list(read_events(log_files(folder)[0]))[-1][3] == b"kept"


def test_a_raw_log_of_format_1_replays_whole(tmp_path):
    """Simulated, with each kind of event: the port opens in mid-line, and a valve moves."""
    zero = {"name": "zero", "value": 0, "pins": [17]}
    calibration = {"field": "x", "flush_s": 0, "measure_s": 1, "standard": [zero]}
    co2 = {"name": "co2", "port": "none", "format": "delimited", "fields": ["x"]}
    path = write_node_file(tmp_path, [co2 | {"calibration": calibration}])
    records = [r for r in Replay(path, [ROOT / "tests/stored/raw-1.raw"]) if r.source == "co2"]
    assert [
        (r.time_ms - START_MS, *map(r.values.get, ("valve_state", "x", "x_calibrated")))
        for r in records
    ] == [(0, "sample", "41", 40), (2000, "zero", "2", None), (5000, "sample", "52", 50)]
