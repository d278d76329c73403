import csv
import json

import pandas as pd
import pytest
from pyarrow import parquet

from rig.stores import BUNDLE, fill, readings, record
from seatrue import SeatrueError, read
from seatrue.export import export
from seatrue.fleet import StoreWriter
from seatrue_shared.wire import batch


def rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_csv_has_every_record_in_time_order_as_printed(cli, store, tmp_path):
    assert "1,421 rows" in cli("export", store, "--out", tmp_path / "a.csv")
    written = rows(tmp_path / "a.csv")
    assert [row["time"] for row in written] == sorted(row["time"] for row in written)
    towed = [row for row in written if (row["node"], row["source"]) == ("tow", "ctd")]
    for row, sent in zip(towed, readings(1200), strict=True):
        assert (row["temp"], row["oxygen"]) == (sent.values["temp"], sent.values["oxygen"])
        assert float(row["oxygen_corrected"]) == pytest.approx(sent.values["oxygen_corrected"])
        assert row["oxygen_corrected_flag"] == str(sent.values["oxygen_corrected_flag"])
        assert row["bundles"] == BUNDLE.id
    (odd,) = [row for row in written if row["source"] == "optics"]
    names = ["time", "'=cmd", "note", "level", "spectrum[0]", "spectrum[1]"]
    expected = ["2024-05-01T00:00:00.250Z", "'=1+1", 'a, "b"', "+007.50", "1", ""]
    assert [odd[name] for name in names] == expected


def test_parquet_holds_the_same_with_units_and_provenance(store, tmp_path):
    for name in ("a.csv", "a.parquet"):
        export(store, tmp_path / name)
    text, typed = read(tmp_path / "a.csv"), read(tmp_path / "a.parquet")
    pd.testing.assert_frame_equal(text, typed, check_dtype=False)
    assert typed.attrs["units"]["oxygen_corrected_uncertainty"] == "µmol/kg"
    models = json.loads(parquet.read_schema(tmp_path / "a.parquet").metadata[b"seatrue_models"])
    assert models[BUNDLE.id]["provenance"] == {"sources": ["tow.csv"]}


def test_by_node_source_and_time(cli, store, tmp_path):
    window = "--start", "2024-05-01T02:00:10+02:00", "--end", "2024-05-01 00:00:30"
    cli("export", store, "--node", "tow", "--source", "gps", *window, "--out", tmp_path / "a.csv")
    written = rows(tmp_path / "a.csv")
    assert [row["time"][17:19] for row in written] == ["10", "20"]
    assert "temp" not in written[0]


def test_an_export_beside_a_writer_holds_what_is_committed(tmp_path):
    path = fill(tmp_path / "s.db", "tow", readings(10))
    with StoreWriter(path) as writer:
        writer.add(batch.encode("tow", "00000000000f", 0, list(readings(5, first=10))))
        assert export(path, tmp_path / "a.csv") == 10
        writer.commit()
        assert export(path, tmp_path / "a.csv") == 15


@pytest.mark.parametrize(
    ("name", "choice", "message"),
    [
        ("a.csv", {"nodes": ["two"]}, "Did you mean 'tow'"),
        ("a.csv", {"nodes": "buoy", "sources": "gps"}, "no source 'gps'"),
        ("a.csv", {"start": "2030-01-01"}, "run from 2024-05-01T00:00:00Z to 2024-05-01T00:19:59Z"),
        ("a.csv", {"end": "01/02/2024"}, "no time"),
        ("a.csv", {"average": "0s"}, "at least 1ms"),
        ("a.csv", {"position": (1, 2)}, r"\.nc name"),
        ("a.nc", {"position": (1, 2)}, "Pick one with --node"),
        ("a.nc", {"position": (120, 2)}, "latitude, then longitude"),
        ("a.nc", {"metadata": {"title": ["a"]}}, "'title' cannot be an attribute"),
        ("a.nc", {"metadata": {"variables": {"tmp": {}}}}, "Did you mean 'temp'"),
    ],
)
def test_refusals_leave_the_old_file(store, tmp_path, name, choice, message):
    (tmp_path / name).write_text("old")
    with pytest.raises(SeatrueError, match=message):
        export(store, tmp_path / name, **choice)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_one_name_in_two_units_is_not_merged(tmp_path):
    for node, unit in (("a", "°C"), ("b", "°F")):
        fill(tmp_path / "s.db", node, [record("t", 0, {"temp": "20"})], {"t": {"temp": unit}})
    with pytest.raises(SeatrueError, match="°C and °F"):
        export(tmp_path / "s.db", tmp_path / "a.parquet")
