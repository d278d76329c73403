"""Real instruments' output: whole, cut into pieces, damaged, and under MicroPython."""

import json
import random
from collections import Counter
from itertools import pairwise

import pandas as pd
import pytest

from rig.captures import FILES, RIGHT, capture, settings
from rig.pipeline import make_reader, read_values
from seatrue_edge.parse import Parsing

pytestmark = pytest.mark.usefixtures("data")


def parsed(name, *chunks):
    return read_values(make_reader(**settings(name)), *chunks)


def first_lines(name, count):
    return b"\n".join(capture(name).split(b"\n")[:count]) + b"\n"


@pytest.mark.parametrize("name", FILES)
def test_a_capture_gives_its_right_values_and_all_are_good(name):
    rows = list(Parsing(settings(name)).rows([capture(name)]))
    count, first = RIGHT[name]
    assert len(rows) == count
    for column, value in first.items():
        assert next(row[column] for row in rows if column in row) == value
    assert {flag for row in rows for key, flag in row.items() if key.endswith("_flag")} <= {1}


def test_the_particulars_of_each_capture():
    sentences = Counter(row["sentence"] for row in parsed("nmea", capture("nmea")))
    assert sentences == dict.fromkeys(["ZDA", "GGA", "VTG", "RMC", "HDT"], 625)
    assert Counter(row["stream"] for row in parsed("prooceanus", capture("prooceanus"))) == {
        "W": 216,
        "A": 216,
    }
    frame = next(line for line in capture("suna").splitlines() if line.startswith(b"SAT"))
    assert parsed("suna", capture("suna"))[0]["spectrum"] == frame.decode().split(",")[11:267]
    assert (
        next(Parsing(settings("eco")).rows([capture("eco")]))["time"] == "2013-12-31T23:59:45.000Z"
    )


def test_an_sbe37_upload_reads_as_pandas_reads_it(data):
    path = data / "files" / "sbe37_upload.cnv"
    rows = pd.DataFrame(Parsing({"format": "sbe37"}).rows([path.read_bytes()]))
    expected = pd.read_csv(path, skiprows=61, header=None, encoding="latin-1")
    assert len(rows) == len(expected) == 5382
    ours = rows[["temperature", "conductivity", "pressure", "salinity"]].astype(float)
    assert ours.to_numpy() == pytest.approx(expected.iloc[:, :4].to_numpy())
    assert (
        pd.to_datetime(rows["time"]) == pd.to_datetime(expected[4] + expected[5], utc=True)
    ).all()


@pytest.mark.parametrize("name", FILES)
def test_a_capture_split_at_any_byte_gives_the_same_records(name):
    data = first_lines(name, 8 if name == "suna" else 150)
    whole = parsed(name, data)
    assert len(whole) >= 3
    assert parsed(name, *(data[i : i + 1] for i in range(len(data)))) == whole
    cuts = sorted(random.Random(0).sample(range(len(data)), 40))
    assert parsed(name, *(data[a:b] for a, b in pairwise([0, *cuts, len(data)]))) == whole


@pytest.mark.parametrize("quiet_ms", [0, 60_000])
@pytest.mark.parametrize("name", [name for name in FILES if name != "suna"])
def test_joining_at_any_byte_gives_no_value_that_was_not_sent(name, quiet_ms):
    lines = first_lines(name, 9).splitlines(keepends=True)
    data = b"".join(lines)[len(b"".join(lines[:3])) :].lstrip()
    whole = parsed(name, data)
    for start in range(1, data.index(b"\n")):
        reader = make_reader(**settings(name))
        reader.opened(0)
        got = [sample.values for sample in reader.feed(data[start:], quiet_ms)]
        assert got in (whole, whole[1:]), data[start:]


def damaged(line, rng, junk):
    at = rng.randrange(len(line))
    return rng.choice(
        [
            line[:at] + junk + line[at + 1 :],
            line[:at] + junk + line[at:],
            line[:at] + line[at + 1 :],
            line[:at],
        ]
    )


@pytest.mark.parametrize("name", FILES)
def test_damage_that_a_checksum_or_the_format_can_tell_gives_no_wrong_value(name):
    """A checksum tells any damage to one byte. Other formats tell a byte that is not text."""
    rng = random.Random(name)
    lines = [
        line
        for line in first_lines(name, 40).splitlines()
        if line.isascii() and parsed(name, line + b"\n")
    ]
    reader = make_reader(**settings(name))
    for line in rng.choices(lines, k=60 if name == "suna" else 400):
        if name in ("nmea", "suna"):
            bad = damaged(line, rng, bytes([rng.randrange(256)]))
        else:
            at, junk = rng.randrange(len(line)), bytes([rng.randrange(128, 256)])
            bad = line[:at] + junk + line[at + rng.randrange(2) :]
        true, *others = read_values(reader, line + b"\n" + bad + b"\n")
        for values in others:
            assert all(x is None or x == true[key] for key, x in values.items()), bad
    assert reader.errors > 30


def test_a_lost_decimal_or_a_line_cut_short_is_told_where_the_format_fixes_them():
    line = first_lines("sbe45", 1).strip()
    decimals = [i for i in range(len(line)) if b"." in line[: i + 1].split(b",")[-1]]
    for bad in [line[:i] + line[i + 1 :] for i in decimals] + [line[:i] for i in range(len(line))]:
        true, *others = parsed("sbe45", line + b"\n" + bad + b"\n")
        assert all(x in (None, true[key]) for values in others for key, x in values.items()), bad


def mangled(data, rng, times):
    for _ in range(times):
        at = rng.randrange(len(data))
        junk = rng.choice([rng.randbytes(rng.randrange(4)), b",", b"\t", b" ", b"e999", b"-", b"."])
        data = data[:at] + junk + data[at + rng.randrange(4) :]
    return data


@pytest.mark.parametrize("name", FILES)
def test_random_damage_never_crashes_a_parser(name):
    rng = random.Random(name)
    data = first_lines(name, 40 if name == "suna" else 400)
    data = mangled(data, rng, len(data) // (3000 if name == "suna" else 60))
    parsing = Parsing(settings(name))
    assert list(parsing.rows([data, rng.randbytes(5000)]))
    assert parsing.reader.errors


@pytest.mark.micropython
def test_micropython_reads_whole_and_damaged_lines_alike_in_a_small_heap(
    micropython, data, tmp_path
):
    table = (data / "tables" / "swims.csv").read_bytes()[:8000]
    fields = table.split()[0].decode().split(",")
    cases = [(settings(name), first_lines(name, 60)) for name in FILES]
    cases.append(({"format": "delimited", "fields": fields, "time_field": "time"}, table))
    cases.append(({"format": "regex", "pattern": r"Z,(?P<pressure>[^,]+),"}, table))
    expected = []
    for i, (given, whole) in enumerate(cases):
        both = whole + mangled(whole, random.Random(i), 100)
        (tmp_path / str(i)).write_bytes(both)
        for sample in make_reader(**given).feed(both, 0):
            exact = given["format"] != "nmea"  # MicroPython prints floats with fewer digits
            expected.append(
                [sample.time_ms, sample.values if exact else pytest.approx(sample.values)]
            )
    script = f"""
import gc, json
gc.threshold(16_384)  # or what lasts is strewn among garbage, and no room is left for a spectrum
from seatrue_shared.formats import reader_for
from seatrue_shared.settings import Table
for i, settings in enumerate({[given for given, _ in cases]}):
    reader = reader_for(Table(settings, "test"))
    with open({str(tmp_path)!r} + "/" + str(i), "rb") as file:
        while chunk := file.read(100):
            for sample in reader.feed(chunk, 0):
                print(json.dumps([sample.time_ms, sample.values]))
"""
    got = micropython("-X", "heapsize=200k", "-c", script).splitlines()
    assert list(map(json.loads, got)) == expected
