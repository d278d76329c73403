from datetime import UTC, datetime, timedelta

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrue import SeatrueError, columns, read

WHEN = pd.Timestamp("2024-05-13T21:30:00Z")
STYLES = [
    "%Y-%m-%dT%H:%M:%SZ", "%Y/%m/%d %H:%M:%S", "%d/%m/%Y %H:%M:%S", "%m/%d/%Y %I:%M:%S %p",
    "%d.%m.%Y %H:%M:%S", "%d %b %Y %H:%M:%S", "%B %d %Y %H:%M:%S", "%d-%b-%y %H:%M:%S",
    "%Y%m%dT%H%M%S", "%Y%m%d%H%M%S", "%m/%d/%y %H:%M:%S", "%a %d %b %Y %H:%M:%S GMT",
]  # fmt: skip


def times(read_text, header, *cells, **options):
    text = f"{header};x\n" + "".join(f"{cell};1.5\n" for cell in cells)
    return read_text(text, **options)["time"].tolist()


@given(st.sampled_from(STYLES), st.datetimes(datetime(1975, 1, 1), datetime(2060, 1, 1)))
def test_a_month_of_times_in_any_style(read_text, style, start):
    start = start.replace(microsecond=0, tzinfo=UTC)
    moments = [start + timedelta(hours=31 * i) for i in range(24)]
    assert times(read_text, "time", *(moment.strftime(style) for moment in moments)) == moments


@pytest.mark.parametrize(
    ("header", "cell", "options"),
    [
        ("t", "2024-05-14T03:00:00+05:30", {"timezone": "UTC-5"}),
        ("t", "13/05/2024 17:30 EDT", {}),
        ("t", "13/05/2024 16:30 CDT", {"timezone": "America/Chicago"}),
        ("t", "2024-05-13 23:30", {"timezone": "Europe/Oslo"}),
        ("t", "2024-05-13 16:30", {"timezone": "UTC-5"}),
        ("Date Time, GMT-04:00", "05/13/24 05:30:00 PM", {"timezone": "UTC+1"}),
        ("Time (PST)", "2024-05-13 13:30", {}),
        ("Time (CET)", "2024-05-13 22:30", {}),
        ("Date-Time (CDT)", "2024-05-13 16:30", {"timezone": "UTC-5"}),
        ("datetime;tz_cd", "2024-05-13 17:30;EDT", {}),
        ("time;timezone", "2024-05-13T21:30Z;Europe/Oslo", {}),
        ("time;timezone", "2024-05-13 23:30;Europe/Oslo", {"timezone": "Europe/Oslo"}),
        ("cast_time", "2024-05-13 21:30", {}),
        ("Date;Time", "13.05.2024;21:30:00", {}),
        ("Date;Time", "2024-05-13 00:00:00;21:30:00", {}),
        ("Date;Time", "5/13/2024 0:00;21:30:00", {}),
        ("Date;Time", "2024-05-13T00:00:00Z;1899-12-31T21:30:00Z", {}),
        ("time;date", "9:30 pm;13 May 2024", {}),
        ("Date;Time;Time (Fract. Sec)", "5/13/2024;21:29:59;1", {}),
        ("Year;Month;Day;Hour;Minute", "2024;5;13;21;30", {}),
        ("DATE;TIME", "20240513;2130", {}),
        ("date;hour;minute", "2024-05-13;21;30", {}),
        ("day;at", "2024-05-13;213000", {"time_column": ["day", "at"]}),
        ("time;DateTime", "1000000000;2024-05-13 21:30", {}),
        ("timestamp", "1715635800", {}),
        ("time", "1715635800000", {}),
        ("Date", "45425,8958333333", {}),
        ("time", "739385.895833333333", {}),
        ("time (hours since 2024-05-13)", "21.5", {}),
        ("t", "90", {"time_format": "minutes since 2024-05-13T20:00"}),
        ("when", "2024 134 2130", {"time_column": "when", "time_format": "%Y %j %H%M"}),
        ("Stamp;gust_at", "2024-05-13 21:30;21:14", {}),
        ("timestamp;gust_at", "1715635800;21:14", {}),
        ("Date;Time", "45425;21:30", {}),
        ("deployed;time", "2020-01-01 00:00;2024-05-13 21:30", {}),
    ],
)
def test_ways_to_give_a_time(read_text, header, cell, options):
    assert times(read_text, header, cell, cell, **options) == [WHEN, WHEN]


def test_monthly_tables(read_text):
    assert times(read_text, "Year;Month", "2024;5") == [pd.Timestamp("2024-05-15T00:00Z")]
    with pytest.raises(SeatrueError, match="'year' holds numbers"):
        times(read_text, "year;doy", "2024;5", time_column=["year", "doy"])
    assert times(read_text, "time", "2024.5") == [pd.Timestamp("2024-07-02T00:00Z")]


def test_a_zone_in_the_preamble(read_text, caplog):
    assert read_text("Time zone: UTC-05:00\nt,x\n2024-05-13 16:30,1\n")["time"][0] == WHEN
    assert read_text("(UTC-05:00) Eastern Time\nt,x\n2024-05-13 21:30,1\n")["time"][0] == WHEN
    assert "Give --timezone" in caplog.text


def test_a_name_with_a_zone_of_several_meanings_is_asked_about(read_text):
    with pytest.raises(SeatrueError, match=r"'CDT'.*--timezone"):
        times(read_text, "Date-Time (CDT)", "2024-05-13 16:30")


@pytest.mark.parametrize("late", ["", ",", "stamp,x", "2024-05-13T23:30:00+02:00,1.5"])
def test_plain_times_may_be_followed_by_anything(read_text, late):
    text = "stamp,x\n" + "2024-05-13 16:30:00,1.5\n" * 30 + late + "\n"
    assert read_text(text, timezone="UTC-5")["time"].tolist() == [WHEN] * (30 + ("+" in late))
    assert read_text(text, intact=True)["stamp"][0] == "2024-05-13 16:30:00"


def test_one_late_date_settles_the_order(read_text):
    early = ["01/02/2024 10:00"] * 3000
    assert times(read_text, "t", *early, "13/02/2024 10:00")[0].month == 2
    assert times(read_text, "t", *early, "01/13/2024 10:00")[0].month == 1


def test_an_open_order_is_asked_for(read_text):
    cells = "01/02/2024", "02/02/2024"
    with pytest.raises(SeatrueError, match=r"Line 2 has '01/02/2024'.*--date-order dmy"):
        times(read_text, "date", *cells)
    assert times(read_text, "date", *cells, date_order="dmy")[0].month == 2
    assert times(read_text, "Date (MM/DD/YYYY)", *cells)[0].month == 1
    assert times(read_text, "date", "02/02/2024")[0].month == 2


def test_two_digit_years_that_may_lead_are_asked_about(read_text):
    cells = "24/05/13 10:00", "24/05/14 10:00"
    with pytest.raises(SeatrueError, match="year first"):
        times(read_text, "t", *cells)
    assert times(read_text, "t", *cells, date_order="ymd")[1].day == 14


def test_the_hour_that_comes_twice_is_told_by_order(read_text):
    cells = [f"2024-11-03 {clock}" for clock in ("00:30", "01:00", "01:30", "01:00", "01:30")]
    found = times(read_text, "t", *cells, timezone="America/New_York")
    assert found == list(pd.date_range("2024-11-03T04:30Z", periods=5, freq="30min"))


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        (["13/02/2024", "02/14/2024", "15/02/2024"], {}, "Line 3.*other dates have the day first"),
        (["2024-03-10 02:30"], {"timezone": "America/New_York"}, "line 2 came twice or never"),
        (["2024-03-10 02:30"], {"timezone": "Mars/Olympus"}, "no time zone 'Mars/Olympus'"),
        (["2024-03-10 02:30 IST"], {}, "'IST'.*--timezone"),
        (["12"], {"time_column": "t"}, "--time-format"),
        (["12"], {"time_format": "fortnights"}, "none of unix"),
        (["noon", "dusk"], {"time_column": "t"}, "'noon' on line 2, 3 is no time"),
        (["12"], {"time_zone": "UTC"}, "Did you mean 'timezone'"),
    ],
)
def test_refusals(read_text, cells, options, message):
    with pytest.raises(SeatrueError, match=message):
        times(read_text, "t", *cells, **options)


def test_a_garbled_time_costs_its_row_only(read_text, caplog):
    found = times(read_text, "t", "2024-05-13 21:30", "2024-02-30 21:30", "2024-05-13")
    assert found == [WHEN, pd.NaT, WHEN.floor("D")]
    assert "line 3" in caplog.text


def test_elapsed_seconds_are_no_date(read_text):
    assert read_text("time,x\n30000.5,1\n30001.5,2\n")["time"].tolist() == [30000.5, 30001.5]


def test_intact_keeps_the_columns_that_time_came_from(read_text, tmp_path):
    assert list(read_text("Date,Time,x\n13/05/2024,21:30,1\n")) == ["time", "x"]
    table = read(tmp_path / "table.csv", intact=True)
    assert table.iloc[0].tolist() == [WHEN, "13/05/2024", "21:30", 1]
    assert columns.times_ms(table, "Date")[0] == WHEN.timestamp() * 1000
