"""Formats that a user declares, and the named ones on lines written after their manuals."""

import math
import tomllib

import pytest

from rig import ROOT
from rig.pipeline import make_reader, nmea, read_values
from seatrue_shared.errors import SeatrueError


def rows(*lines, **settings):
    return read_values(make_reader(**settings), "".join(f"{line}\r" for line in lines).encode())


def test_values_stay_as_printed_and_words_are_kept_until_a_field_shows_a_number():
    got = rows('+01.50,"cal",8.29E-11,', "2,sea,oops", fields=["a", "valve", "mz32"])
    assert got == [
        {"a": "+01.50", "valve": "cal", "mz32": "8.29E-11"},
        {"a": "2", "valve": "sea", "mz32": None},
    ]


def test_a_header_is_skipped_in_silence_even_if_it_lists_wavelengths():
    reader = make_reader(fields=["id", {"name": "spectrum", "size": 3}])
    (sample,) = reader.feed(b"\xef\xbb\xbfID,500,502,504\n7,0.1,,0.3\n", 0)
    assert sample.values == {"id": "7", "spectrum": ["0.1", None, "0.3"]}
    assert math.isnan(sample.numbers["spectrum"][1])
    assert reader.errors == 0


def test_a_marker_that_spells_its_fields_name_is_no_header():
    assert rows("DATA,1.5", fields=["data", "x"]) == [{"data": "DATA", "x": "1.5"}]


def test_a_wrong_count_of_fields_is_named():
    reader = make_reader(fields=["a", "b"])
    assert reader.feed(b"1,2,3\n", 0) == []
    assert "'1,2,3': it has 3 fields, not 2" in reader.problem


def test_scale_offset_and_polynomial_keep_the_printed_value_beside_their_own():
    field = {"a": {"scale": 0.5, "offset": -1}, "b": {"polynomial": [1, 0, 2], "missing": "-99"}}
    got = rows("10 x 3", "10 x -99", fields=["a", "", "b"], delimiter=" ", field=field)
    assert got[0] == {"a": 4, "a_raw": "10", "b": 19, "b_raw": "3"}
    assert got[1]["b"] is None


def test_a_named_formats_field_can_be_renamed_and_scaled():
    field = {"counts_1": {"name": "chlorophyll", "scale": 0.01, "unit": "ug/L"}}
    (row,) = rows("05/01/24\t12:00:00\t695\t150\t540", format="eco", field=field)
    assert (row["chlorophyll"], row["chlorophyll_raw"]) == (1.5, "150")


@pytest.mark.parametrize(
    "settings",
    [
        {"pattern": r"T=(?P<t>\S+) ?(?:C=(?P<c>\S+))?"},
        {"pattern": r"T=(\S+) ?(?:C=(\S+))?", "fields": ["t", "c"]},
    ],
)
def test_regex(settings):
    got = rows("> T=1.5 C=2", "hello", "T=2.5", format="regex", **settings)
    assert got == [{"t": "1.5", "c": "2"}, {"t": "2.5", "c": None}]


def test_the_signs_of_units_are_no_noise():
    got = rows("21.8°C 254µM", format="regex", pattern="(?P<t>[0-9.]+)°C (?P<o2>[0-9]+)")
    assert got == [{"t": "21.8", "o2": "254"}]


def test_a_proprietary_sentence_is_declared_with_its_checksum():
    good = nmea("PSXN,23,0.35,-1.74")
    settings = {"start": "$PSXN,23", "checksum": "nmea", "fields": ["", "", "roll", "pitch"]}
    assert rows(good, good.replace("35", "36"), **settings) == [{"roll": "0.35", "pitch": "-1.74"}]


def test_nmea_hemispheres_and_a_time_of_day_across_midnight():
    reader = make_reader(format="nmea")
    lines = [
        nmea("GNRMC,235959.50,A,4830.00,N,00015.00,E,0.1,80,311223,,"),
        nmea("GPGLL,0030.00,S,17945.00,W,000000.50,A"),
    ]
    first, second = reader.feed("\n".join([*lines, ""]).encode(), 0)
    assert [(s.values["lat"], s.values["lon"]) for s in (first, second)] == [
        (48.5, 0.25),
        (-0.5, -179.75),
    ]
    assert (first.time_ms, second.time_ms) == (1704067199500, 1704067200500)


def test_nmea_with_no_fix_gives_no_position_and_with_no_checksum_no_record():
    void = nmea("GPGGA,120000,4830.00,N,00015.00,E,0,02,,,M,,M,,")
    (row,) = rows(void, "$GPHDT,218.26,T", format="nmea")
    assert (row["lat"], row["lon"], row["satellites"]) == (None, None, "02")


def test_sea_bird_prompts_and_echoes_are_no_errors():
    reader = make_reader(format="sbe37", poll="TS")
    data = b"S>TS\r\nS> 4.4372, 3.00002,  10.094, 30 Apr 2018, 14:01:23\r\n<Executed/>\r\nS>\r\n"
    assert [values["pressure"] for values in read_values(reader, data)] == ["10.094"]
    assert reader.errors == 0


@pytest.mark.parametrize("pressure", [{}, {"pressure": "-9.262"}])
@pytest.mark.parametrize("derived", [0, 1, 2])
@pytest.mark.parametrize(
    ("name", "end"), [("sbe16", " 14:01:23"), ("sbe37", ", 14:01:23"), ("sbe37", ", 14:01:23, 7")]
)
def test_a_sea_bird_is_read_whatever_it_is_set_to_print(name, end, derived, pressure):
    sent = {"temperature": "4.4372", "conductivity": "3.00002"} | pressure
    sent |= [("salinity", "32.0653"), ("sound_speed", "1464.851")][:derived]
    line = f"# {', '.join(sent.values())}, 30 Apr 2018{end}"
    sent["instrument_time"] = "30 Apr 2018 14:01:23"
    sent |= {"sample_number": "7"} if end.endswith("7") else {}
    assert rows(line, line, format=name) == [sent, sent]


def test_a_pressure_that_gains_a_digit_is_no_salinity_unless_it_lasts():
    good, odd = (f"4.4372, 3.00002, {x}, 30 Apr 2018, 14:01:23" for x in ("32.065", "32.0653"))
    got = rows(good, odd, good, odd, odd, odd, format="sbe37")
    assert [row.get("pressure") for row in got] == ["32.065", None, "32.065", None, None, None]
    assert [row.get("salinity") for row in got] == [None] * 5 + ["32.0653"]


def test_an_sbe16s_voltage_is_not_taken_for_salinity():
    line = "11.6507, 3.66046, 7.226, 2.0590, 7 Nov 2007 07:34:35"
    reader = make_reader(format="sbe16")
    assert read_values(reader, line.encode() + b"\n") == []
    assert "2.0590 is no salinity" in reader.problem
    fields = ["temperature", "conductivity", "pressure", "volts", "instrument_time"]
    assert rows(line, format="sbe16", fields=fields)[0]["volts"] == "2.0590"
    assert rows(line.replace("3.66046", "0.28870"), format="sbe16")[0]["salinity"] == "2.0590"


def test_an_eco_with_no_clock_gives_no_errors():
    reader = make_reader(format="eco")
    (row,) = read_values(reader, b"99/99/99\t99:99:99\t695\t150\t540\r\n")
    assert (row["instrument_time"], row["counts_1"], reader.errors) == (None, "150", 0)


def test_the_manuals_recipe_reads_a_newer_pro_oceanus():
    page = (ROOT / "docs/reference/instruments.md").read_text(encoding="utf-8")
    (recipe,) = [block for block in page.split("```toml") if "zero_counts" in block.split("```")[0]]
    line = "W M,2021,05,25,11,51,24,55544,52106,448.94,40.00,10.70,13.40,1000,12.3\r\n"
    (sample,) = make_reader(**tomllib.loads(recipe.split("```")[0])).feed(line.encode(), 0)
    assert (sample.values["co2"], sample.time_ms, sample.fault) == ("448.94", 1621943484000, "")


def test_an_instrument_that_is_set_to_print_less_is_followed_after_three_lines():
    got = rows("21.8054, 5.17647, 36.5878", *["21.8055, 5.17647"] * 4, format="sbe45")
    assert list(map(len, got)) == [3, 2, 2]


def test_aanderaa_with_text():
    line = "MEASUREMENT 4330 740 O2Concentration[uM] 269.493 AirSaturation[%] 100.278 T[C] 22.813"
    (row,) = rows(line.replace(" ", "\t") + "\t", format="aanderaa")
    assert (row["oxygen"], row["temperature"]) == ("269.493", "22.813")


def test_atlas_ezo():
    reader = make_reader(format="atlas-ezo", fields=["ph"])
    assert read_values(reader, b"*RS\r*RE\r7.012\r*OK\r?I,pH,2.1\r") == [{"ph": "7.012"}]
    assert reader.errors == 0


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"format": "sbe54"}, "Did you mean 'sbe45'"),
        ({}, "fields is missing"),
        ({"fields": "a,b"}, "fields must be a list of names"),
        ({"fields": ["a", "a"]}, "Two fields are called 'a'"),
        ({"fields": ["time"], "time_field": "tim"}, "Did you mean 'time'"),
        ({"fields": ["salt"], "field": {"slat": {}}}, "no field 'slat'"),
        ({"fields": [{"name": "t", "time": "%H:%M"}]}, "a whole date"),
        ({"fields": [{"name": "s", "size": 10**6}]}, "from 1 to 10000"),
        ({"fields": [{"name": "s", "size": 2, "wavelengths": [500]}]}, "as many numbers"),
        ({"fields": [{"name": "t", "scale": 2, "polynomial": [1]}]}, "either scale"),
        ({"format": "regex", "pattern": "(", "fields": ["a"]}, "not a regular expression"),
        ({"format": "regex", "pattern": "(.)(.)", "fields": ["a"]}, "has 2 groups"),
        ({"format": "nmea", "sentences": ["GGX"]}, "Did you mean 'GGA'"),
    ],
)
def test_a_wrong_declaration_is_explained(settings, message):
    with pytest.raises(SeatrueError, match=message):
        make_reader(**settings)
