import pytest

from rig.pipeline import make_reader, read_values

WHOLE = b"21.8052, 5.17\r\n21.8050, 5.18\r\n"


def firsts(*chunks, opened_ms=None, fields=("t", "c"), **settings):
    reader = make_reader(fields=list(fields), **settings)
    if opened_ms is not None:
        reader.opened(opened_ms)
    return [values[fields[0]] for values in read_values(reader, *chunks)]


@pytest.mark.parametrize("start", [b"54", b"1.8054", b"21.8054"])
def test_bytes_before_the_first_line_end_are_dropped_on_a_busy_line(start):
    assert firsts(start + b", 5.17\r\n" + WHOLE, opened_ms=999) == ["21.8052", "21.8050"]


@pytest.mark.parametrize("start", [b"54", b".8054", b"1.8054"])
def test_a_cable_plugged_in_mid_line_gives_no_value_either(start):
    assert firsts(start + b", 5.17\r\n" + WHOLE, opened_ms=0) == ["21.8052", "21.8050"]


def test_a_whole_line_after_a_silence_is_kept():
    assert firsts(WHOLE, opened_ms=0) == ["21.8052", "21.8050"]
    assert firsts(b"-10.1,1\n9.9,1\n", opened_ms=0) == ["-10.1", "9.9"]


def test_a_first_line_waits_five_seconds_for_its_neighbour_and_keeps_its_time():
    reader = make_reader(fields=["t"])
    reader.opened(0)
    assert reader.feed(b"21.8\n", 1000) == reader.expire(6000) == []
    assert [sample.monotonic_ms for sample in reader.expire(6001)] == [1000]


def test_a_line_that_starts_with_its_time_vouches_for_itself():
    line, timed = b"2024-05-01T12:00:00Z,1\n", {"fields": ("time", "x"), "time_field": "time"}
    assert firsts(line, opened_ms=1000, **timed) == ["2024-05-01T12:00:00Z"]
    assert firsts(line[1:], opened_ms=0, **timed) == []


def test_opening_again_forgets_half_a_line():
    reader = make_reader(fields=["t", "c"])
    reader.feed(b"21.8052, 5.17\n21.", 0)
    reader.opened(1000)
    assert [v["t"] for v in read_values(reader, b"9, 5.1\n" + WHOLE)] == ["21.8052", "21.8050"]


@pytest.mark.parametrize("byte", [b"\xf8", b"\x00", b"x"])
def test_a_wrong_baud_rate_is_named_and_the_buffer_is_bounded(byte):
    reader = make_reader(fields=["t", "c"])
    for _ in range(2000):
        assert reader.feed(byte * 7, 0) == []
        assert len(reader.pending) <= 1025
    assert "baud rate" in reader.problem
    assert reader.errors == 1
    assert len(reader.feed(b"\n" + WHOLE, 0)) == 2


@pytest.mark.parametrize("end", [b"\r", b"\n", b"\r\n", b"\r\r\n", b"\n\r"])
def test_any_line_end_serves_and_one_read_may_hold_several_records(end):
    assert firsts(b"1,2" + end + b"3,4" + end + b"5,", b"6" + end) == ["1", "3", "5"]


def test_a_record_behind_power_on_noise_parses():
    assert firsts(b"\x00\xfe,3\xff21.8054, 5.17\r\n" + WHOLE) == ["21.8054", "21.8052", "21.8050"]


@pytest.mark.parametrize("start", [b"\xff1.8054", b"\xff721.8054", b"\xff-21.8054"])
def test_noise_that_changed_a_number_leaves_that_field_missing(start):
    rows = read_values(make_reader(fields=["t", "c"]), WHOLE + start + b", 5.19\r\n")
    assert rows[-1] == {"t": None, "c": "5.19"}


@pytest.mark.parametrize("cell", ["", "NaN", "2x.5", "1_0", "inf", "1e999", ".", "e5", "--1"])
def test_a_field_that_fails_is_missing_and_never_zero(cell):
    reader = make_reader(fields=["t", "c"])
    sample = reader.feed(WHOLE + f"{cell}, 5.19\n".encode(), 0)[-1]
    assert (sample.values, sample.numbers) == ({"t": None, "c": "5.19"}, {"c": 5.19})
    assert reader.errors == (cell not in ("", "NaN"))
