"""One table, saved in many ways."""

import contextlib
import gzip
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from seatrue import SeatrueError, read
from seatrue.files import sources

HEADER = "time,site,temp (°C),count\n"
ROWS = "".join(f"2024-05-13T0{i}:00:00,Café,-{i}.25,1234{i}\n" for i in range(1, 7))
CLEAN = HEADER + ROWS
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
SAVED = {
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "CR CR LF": CLEAN.replace("\n", "\r\r\n"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "aligned": CLEAN.replace(",", "   "),
    "aligned, with a space in the time": '#time site "temp (°C)" count\n'
    + ROWS.replace(",", "  ").replace("T", " "),
    "decimal commas": EUROPEAN,
    "points for thousands": EUROPEAN.replace(";12", ";12."),
    "spaces for thousands": EUROPEAN.replace(";12", ";12\xa0"),
    "commas for thousands": CLEAN.replace(",", "\t").replace("\t12", "\t12,"),
    "all quoted": '"' + CLEAN.replace(",", '", "').replace("\n", '"\n"')[:-1],
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "title": "Mooring 4,,,\n,,,\nDate:,2024-06-01,,\n" + CLEAN,
    "prose": "# Logged by us, for them, at sea, in May, with care\n" + CLEAN,
    "groups over the header": "When,Where,Values,\n" + CLEAN,
    "units row": HEADER + "UTC,,°C,counts\n" + ROWS,
    "units that are numbers": HEADER + "UTC,,°C,1\n" + ROWS,
    "units in words": HEADER + "local,place,°C,pieces\n" + ROWS,
    "wrapped header": CLEAN.replace("temp (°C)", '"temp\n(°C)"'),
    "empty rows": CLEAN.replace("3\n", "3\n,,,\n\n  \n") + ",,,\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators under the header": HEADER + ROWS.replace("\n", ",\n"),
    "totals": CLEAN + "Total,,-22.5,74061\n",
    "header repeated": CLEAN.replace("3\n", "3\n" + HEADER),
    "comment among rows": CLEAN.replace("3\n", "3\n# cleaned, 2 pm\n"),
    "fenced": f"```csv\n{CLEAN}```\n",
    "NULs of a power cut": CLEAN + "\0" * 500,
    "typographic minus": CLEAN.replace(",-", ",−"),
    "units in cells": CLEAN.replace(".25", ".25 °C"),
    "row numbers": "," + HEADER + "".join(f"{i},{r}\n" for i, r in enumerate(ROWS.splitlines())),
}


def check(table):
    assert list(table) == ["time", "site", "temp (°C)", "count"]
    assert table["time"].tolist() == list(pd.date_range("2024-05-13T01:00Z", periods=6, freq="h"))
    assert table["site"].tolist() == ["Café"] * 6
    assert table["temp (°C)"].tolist() == [-i - 0.25 for i in range(1, 7)]
    assert table["count"].tolist() == list(range(12341, 12347))
    assert table.attrs["units"]["temp (°C)"] == "°C"


@pytest.mark.parametrize("way", SAVED)
def test_same_table(read_text, way):
    check(read_text(SAVED[way]))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252", "utf-16", "utf-32"])
def test_encodings(read_text, encoding):
    check(read_text(CLEAN, encoding))


def test_a_large_file_whose_only_accent_and_only_fault_come_late(read_text, caplog):
    rows = "1234.5,a long enough note\r\n" * 200_000
    table = read_text(f"x,note\r\n{rows}1,2,3\r\n7,é\r\n", "cp1252")
    assert (len(table), table["x"].count(), table["note"].iloc[-1]) == (200_002, 200_001, "é")
    assert "line 200002" in caplog.text
    assert read_text(f"x,°\r\n{rows}")["x"].sum() == 1234.5 * 200_000


def test_a_sheets_worth_of_empty_rows_after_the_data(read_text):
    assert read_text("a;b\r\n1,5;2\r\n" + ";\r\n" * 100_000).to_numpy().tolist() == [[1.5, 2]]


def test_another_encoding_by_name(read_text):
    assert list(read_text("глубина,x\n1,2\n", "cp1251", encoding="cp1251")) == ["глубина", "x"]


@given(st.text(st.characters(categories=["L", "S"], min_codepoint=160), min_size=1, max_size=8))
@settings(max_examples=25)
def test_unicode_is_never_taken_for_a_code_page(read_text, word):
    assert read_text(f"x,note\n1,a{word}\n2,b\n")["note"][0] == f"a{word}"


def test_a_header_of_wavelengths_alone(read_text):
    table = read_text("500;502,5;505;507,5;510\n" + "0,1;0,2;0,3;0,4;0,5\n" * 4)
    assert (list(table), len(table)) == (["500", "502.5", "505", "507.5", "510"], 4)


def test_no_header(read_text, caplog):
    assert read_text(ROWS).shape == (6, 4)
    assert "No header row" in caplog.text
    check(read_text(ROWS, names="time,site,temp (°C),count"))
    with pytest.raises(SeatrueError, match="4 columns, but --names gives 2"):
        read_text(ROWS, names="a,b")


@pytest.mark.parametrize("text", ["x\n1.5\n", "x,y\n1.5,\n", "x,y\n1.5,a b", "x y\n1.5 2\n"])
def test_the_smallest_tables(read_text, text):
    assert read_text(text)["x"].tolist() == [1.5]


def test_a_garbled_first_row_is_no_header(read_text):
    table = read_text("x,y\n1.5,ERR\n2.5,3\n3.5,4\n4.5,5\n")
    assert table["x"].tolist() == [1.5, 2.5, 3.5, 4.5]


def test_cut_and_glued_lines_keep_their_place_and_invent_nothing(read_text, caplog):
    rows = ROWS.splitlines()
    rows[2] = rows[2][:-3] + rows[3]
    rows[5] = rows[5][:-8]
    table = read_text(HEADER + "\n".join(rows))
    assert table["time"].count() == 6
    assert np.flatnonzero(table["temp (°C)"].isna()).tolist() == [2, 5]
    assert "wrong number of cells on line 4" in caplog.text
    assert "Too few cells on line 7" in caplog.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows of data"),
        (HEADER, "no rows of data"),
        (HEADER + ROWS.replace(".", ","), "header"),
        (CLEAN.replace("2:00:00,", '2:00:00,"'), "quotation mark"),
        (CLEAN + "time,count,site,temp\n" + ROWS, "Line 8 starts a table"),
        (CLEAN + "time,depth\n" + ROWS, "Line 8 starts a table"),
        ('{"time": [1, 2]}', "JSON"),
        ("\x01\x02\x03\x04" * 50, "no table"),
        ("CDF\x01 cut short", "NetCDF"),
        ("PAR1 cut short", "Parquet"),
        ("PK\x03\x04 cut short", "Cannot unpack"),
        ("SQLite format 3\0", "seatrue export"),
    ],
)
def test_refusals_name_the_file_and_the_cause(read_text, text, message):
    with pytest.raises(SeatrueError, match=f"table.csv.*{message}|{message}.*table.csv"):
        read_text(text)


def test_what_expands_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "MAX_BYTES", 10_000)
    (tmp_path / "a.gz").write_bytes(gzip.compress(b"1\n" * 10_000))
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.csv", "1\n" * 10_000)
    for name in ("a.gz", "a.zip"):
        with pytest.raises(SeatrueError, match="Split it"):
            read(tmp_path / name)


PIECES = ["", ",", ";", "\t", " ", "\n", '"', "#", "-", "1", "2.5", "x", "time", "13/05/24", "9:30"]


@given(
    st.sampled_from(["", *SAVED.values()]),
    st.integers(0, 300),
    st.integers(0, 300),
    st.lists(st.sampled_from(PIECES)),
)
@settings(max_examples=150)
def test_damage_gives_a_table_or_a_message(read_text, text, at, cut, pieces):
    with contextlib.suppress(SeatrueError):
        assert len(read_text(text[:at] + "".join(pieces) + text[at + cut :]))
