"""Reading a store: order, time, kinds, status, and files that are not what they should be."""

import random
import shutil
import sqlite3
from contextlib import closing

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rig import ROOT
from rig.fleet import START_MS, BenchNode, simulated, simulated_values
from seatrue import SeatrueError, fleet
from seatrue.fleet import frames, reports
from seatrue.fleet import store as store_module
from seatrue_shared.record import CLOCK_GPS, CLOCK_INSTRUMENT, CLOCK_UNSET, Record
from seatrue_shared.wire import batch, events, topics

BOOT = "0" * 12


def fill(path, batches, node="n", order=lambda items: items):
    encoded, first = [], 0
    for records in batches:
        encoded.append(batch.encode(node, BOOT, first, records))
        first += len(records)
    with fleet.StoreWriter(path) as writer:
        for data in order(encoded):
            writer.add(data), writer.commit()


def ms(times):
    return list(times.astype("int64"))


def test_frames_merge_overlapping_nodes_and_sources_in_time_order(store, monkeypatch):
    monkeypatch.setattr(frames, "_FRAME_VALUES", 200)
    chance, made = random.Random(0), []
    for node in "ab":
        records = [
            Record(source, 10 * n + chance.randrange(300), n, 1, {source: f"{node}{n}"})
            for n in range(400)
            for source in [chance.choice("xy")]
        ]
        made += [(r.time_ms, r.values[r.source]) for r in records]
        fill(store, [records[i : i + 20] for i in range(0, 400, 20)], node, reversed)
    with fleet.Store(store) as opened:
        parts = list(opened.frames(start_ms=500, end_ms=3500))
        only = opened.table("b", sources="y")
    table = pd.concat(parts)
    assert len(parts) > 10
    assert table["time"].is_monotonic_increasing
    found = zip(ms(table["time"]), table["x"].fillna(table["y"]), strict=True)
    assert sorted(found) == sorted(row for row in made if 500 <= row[0] < 3500)
    assert (set(only["node"]), list(only.columns[-2:])) == ({"b"}, ["bundles", "y"])


@pytest.mark.parametrize("order", [list, reversed], ids=["oldest first", "newest first"])
def test_records_and_alarms_from_before_the_clock_was_set_are_retimed(store, order):
    slow = START_MS - 14 * 86_400_000
    early = [
        events.clock(0, slow, CLOCK_UNSET, [BOOT]),
        Record("ctd", slow + 1000, 1000, CLOCK_UNSET, {"n": "0"}),
        Record("own", 5, 2000, CLOCK_INSTRUMENT, {"time": "1970-01-01T00:00:00.005"}),
        events.alarm(slow + 2500, 2500, "port", "gone"),
    ]
    fix = [events.clock(3000, START_MS, CLOCK_GPS, [BOOT])]
    late = [
        events.clock(3500, START_MS + 70, CLOCK_GPS, [BOOT]),
        Record("ctd", START_MS + 4070, 4000, CLOCK_GPS, {"n": "1"}),
        Record("own", 9, 5000, CLOCK_INSTRUMENT, {"time": "1970-01-01T00:00:00.009"}),
    ]
    fill(store, [early, fix, late], order=order)
    with fleet.Store(store) as opened:
        ctd, own = opened.table(start_ms=START_MS), opened.table(sources="own")
        assert [event.time_ms for event in opened.events()] == [START_MS + 2500]
        assert opened.sources()[0].first_ms == START_MS + 1000
    assert ms(ctd["time"]) == [START_MS + 1000, START_MS + 4070]
    assert list(ctd["clock"]) == ["retimed", "gps"]
    assert (ms(own["time"]), ms(own["node_time"])) == ([5, 9], [START_MS + 2000, START_MS + 5070])
    assert own["time_raw"][0].endswith(".005")


def test_a_run_that_ended_before_time_came_is_retimed_by_the_next(tmp_path, store):
    with BenchNode(tmp_path) as node:
        node.delivery.add(Record("ctd", 1000, 1000, CLOCK_UNSET, {"n": "0"}))
    with BenchNode(tmp_path) as node:
        node.delivery.set_clock(START_MS, CLOCK_GPS)
    fleet.recover(tmp_path, store)
    with fleet.Store(store) as opened:
        assert ms(opened.table()["time"]) == [START_MS + 1000]


def test_sources_know_their_fields_and_a_changed_unit_shows(store):
    rows = [
        {"raw": "1.5", "mixed": "1", "flag": 1, "y": None, "scan": ["1"], "node": "7"},
        {"raw": "2e-3", "mixed": "off", "flag": 4, "y": 0.5, "scan": ["1", "2"], "node": None},
    ]
    batches = [
        [events.about(i, i, {"ctd": {"raw": "V", "y": unit}}, []), Record("ctd", i, i, 2, values)]
        for i, (values, unit) in enumerate(zip(rows, ["mg/L", "µM"], strict=True))
    ]
    fill(store, batches)
    with fleet.Store(store) as opened:
        (source,) = opened.sources()
    kinds = ["number", "text", "integer", "number", "array", "number"]
    assert source.fields == dict(zip([*list(rows[0])[:-1], "node_raw"], kinds, strict=True))
    assert (source.sizes, source.units) == ({"scan": 2}, {"raw": "V", "y": "mg/L or µM"})


@pytest.mark.parametrize("scan", [5000, 20], ids=["by place", "by time"])
def test_an_overview_spans_the_range_and_ends_with_the_newest(store, monkeypatch, scan):
    monkeypatch.setattr(store_module, "_OVERVIEW_SCAN", scan)
    fill(store, [simulated(first, 10) for first in range(0, 1000, 10)])
    with fleet.Store(store) as opened:
        thin = opened.overview("n", "ctd", points=25)["n"].astype(int)
        few = opened.overview("n", "ctd", START_MS + 5000, START_MS + 25_000)["n"].astype(int)
        assert opened.overview("n", "ctd", end_ms=0).empty
    assert (len(thin), thin.iloc[0], thin.iloc[-1]) == (25, 0, 999)
    assert thin.diff().max() < 100
    assert list(few) == list(range(5, 25))


def test_a_reader_keeps_its_view_while_records_come(store):
    fill(store, [simulated(0, 10)])
    with fleet.Store(store) as opened:
        fill(store, [simulated(0, 10)], "other")
        assert len(opened.table()) == 10
        with pytest.raises(SeatrueError, match="no node 'other'"):
            opened.sources("other")


KEYS = st.sampled_from([*reports.HEALTH, "alarm", "text", "units", "bundles", "ctd", "age_s"])
ANY_JSON = st.recursive(
    st.sampled_from([None, True, 1, 10**400, 0.5, "x", "\ud800"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=12,
)


@given(content=st.dictionaries(KEYS, ANY_JSON))
def test_nothing_that_a_node_says_breaks_the_status(store, cli, content):
    with fleet.StoreWriter(store) as writer:
        writer.health("n", content)
        for kind in reports.EVENTS:
            writer.event("n", kind, 2**42, topics.unpack(topics.pack(content)))
        writer.commit()
    assert "never" in cli("status", store)
    with fleet.Store(store) as opened:
        assert all(isinstance(bundle["inputs"], dict) for bundle in opened.bundles().values())


def test_a_node_that_is_long_overdue_is_not_online(store):
    with fleet.StoreWriter(store) as writer:
        for node, heard_ms in (("heard", 2**42), ("silent", 1000)):
            writer.health(node, {"online": True, "period_s": 10}), writer.heard(node, heard_ms)
        writer.commit()
    with fleet.Store(store) as opened:
        assert [node.online for node in opened.nodes()] == [True, False]


def test_markup_and_escapes_stay_text_in_the_status(store, cli):
    fill(store, [[events.alarm(2**42, 0, "k", "[red]leak[/] \x1b[2J")]])
    assert "[red]leak[/]  [2J" in cli("status", store)


@pytest.mark.parametrize("opener", [fleet.Store, fleet.StoreWriter])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (None, "not a seatrue store"),
        ("PRAGMA application_id = 0", "not a seatrue store"),
        ("PRAGMA user_version = 2", "version 2.*Upgrade seatrue"),
    ],
)
def test_another_file_is_refused_and_left_alone(store, opener, change, message):
    if change:
        fill(store, [])
        with closing(sqlite3.connect(store)) as db:
            db.execute(change)
    else:
        store.write_text("time,x\n" * 100)
    before = store.read_bytes()
    with pytest.raises(SeatrueError, match=message):
        opener(store)
    assert store.read_bytes() == before


def test_recover_says_when_it_is_given_no_spool(tmp_path, store):
    (tmp_path / "notes.txt").write_text("hello" * 1000)
    for path, message in ((tmp_path, "no spool in"), (tmp_path / "notes.txt", "is not a spool")):
        with pytest.raises(SeatrueError, match=message):
            fleet.recover(path, store)
    assert not store.exists()


def test_a_spool_and_a_store_of_format_1_open_whole(broker, collector, tmp_path, store):
    """Both hold the same 50 simulated records, of which the spool awaits confirmation for all."""
    (tmp_path / "card").mkdir()
    shutil.copy(ROOT / "tests/stored/spool-1.sqlite", tmp_path / "card/spool.sqlite")
    shutil.copy(ROOT / "tests/stored/store-1.sqlite", tmp_path / "old.db")
    assert fleet.recover(tmp_path / "card", tmp_path / "old.db")[0].records == 0
    with BenchNode(tmp_path / "card", broker.url):
        assert collector.wait_for(50, 60)
    for path in (store, tmp_path / "old.db"):
        with fleet.Store(path) as opened:
            table = opened.table()
            assert opened.sources()[0].units == {"x": "degC"}
            assert [event.content["text"] for event in opened.events()] == ["Simulated."]
            assert opened.bundles()[table["bundles"][0]]["outputs"] == {"y": "V"}
        assert table[["n", "x"]].to_dict("records") == [simulated_values(n) for n in range(50)]
        assert list(table["y"]) == list(2 * table["x"].astype(float))
        assert ms(table["time"]) == [START_MS + 1000 * n for n in range(50)]
        assert list(table["scan"][:3]) == [None, ["1e-11", 0.5], None]
