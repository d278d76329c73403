from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rig.pipeline import make_reader
from seatrue_shared.formats.times import IsoTime, PatternTime

moments = st.datetimes(datetime(1970, 1, 2), datetime(2068, 12, 30), timezones=st.just(UTC))
iso_time = IsoTime()


def milliseconds(moment):
    return (moment - datetime(1970, 1, 1, tzinfo=UTC)) // timedelta(milliseconds=1)


@given(
    moments,
    st.integers(-720, 720),
    st.sampled_from("T "),
    st.sampled_from(["minutes", "seconds", "milliseconds"]),
)
def test_iso_agrees_with_the_standard_library(moment, east, separator, precision):
    text = moment.astimezone(timezone(timedelta(minutes=east))).isoformat(separator, precision)
    assert iso_time(text) == milliseconds(datetime.fromisoformat(text))
    assert iso_time(text[:-6]) == iso_time(text[:-6] + "Z") == iso_time(text) + 60_000 * east


@given(moments, st.sampled_from(["%d %b %Y %H:%M:%S", "%m/%d/%y %H:%M:%S", "%Y%j%H%M%S"]))
def test_patterns_agree_with_the_standard_library(moment, pattern):
    assert PatternTime(pattern)(moment.strftime(pattern)) == milliseconds(moment) // 1000 * 1000


@pytest.mark.parametrize(
    ("pattern", "text"),
    [
        ("%Y%j", "2024122.5"),
        ("%Y%j %H", "2024122 12.000"),
        ("%s", "1714564800.0"),
        ("%d.%m.%Y %H", "1.5.2024 12"),
    ],
)
def test_fractions_and_short_numbers(pattern, text):
    assert PatternTime(pattern)(text) == iso_time("2024-05-01T12:00")


@pytest.mark.parametrize(
    "text",
    [
        "2023-02-29",
        "2024-13-01",
        "2024-00-10",
        "2024-05-01T24:00",
        "2024-05-01T12:00:6",
        "024-05-01",
        "2024-05-01T12:00:00+1",
    ],
)
def test_what_is_no_time_is_refused(text):
    with pytest.raises(ValueError, match=r"."):
        iso_time(text)


@given(st.text("0123456789-:T.Z+ ", max_size=12), st.integers(0, 24))
def test_a_damaged_time_is_refused_or_read_as_the_standard_library_reads_it(junk, at):
    text = "2024-05-01T12:00:00.250Z"[:at] + junk
    with suppress(ValueError):
        ours, theirs = iso_time(text), datetime.fromisoformat(text)
        assert abs(ours - milliseconds(theirs.replace(tzinfo=theirs.tzinfo or UTC))) <= 1


def test_a_clock_on_local_time():
    reader = make_reader(fields=[{"name": "t", "utc_offset_h": -3.5}, "x"], time_field="t")
    assert reader.feed(b"2024-05-01 08:30,1\n", 0)[0].time_ms == iso_time("2024-05-01T12:00Z")
