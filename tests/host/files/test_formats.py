"""Made-up files in each documented layout, for what the public files do not show."""

from datetime import date, datetime, time

import numpy as np
import openpyxl
import pandas as pd
import pytest
import xarray as xr

from seatrue import SeatrueError, columns, read

SOCAT = """SOCAT data report created: 2024-05-30 00:00 +0000
Expocode\tversion\tDataset Name\tPlatform Name\tPI(s)
09AR20170126\t2024.0N\tV3\tA ship\tA laboratory

Explanation of data columns:
Expocode\tversion\tSource_DOI\tQC_Flag\tyr\tmon\tday\thh\tmm\tss\tlongitude [dec.deg.E]\t\
latitude [dec.deg.N]\tsal\tSST [deg.C]\tfCO2rec [uatm]\tfCO2rec_src\tfCO2rec_flag
09AR20170126\t2024.0N\tN/A\tB\t2017\t01\t26\t02\t35\t10.\t144.44\t-45.16\tNaN\t12.65\t361.7\t1\t2
09AR20170126\t2024.0N\tN/A\tB\t2017\t01\t26\t23\t59\t60.\t144.43\t-45.17\t34.7\t12.60\t999.1\t1\t4
"""


def cnv(names, start, *rows):
    described = "".join(f"# name {i} = {name}: Something [u]\n" for i, name in enumerate(names))
    body = "".join("".join(f"{cell:>11}" for cell in row) + "\n" for row in rows)
    return (
        f"* Sea-Bird SBE 9 Data File:\n{described}# interval = seconds: 0.5\n"
        f"# start_time = {start}\n# bad_flag = -9.990e-29\n*END*\n{body}"
    )


def utc(*texts):
    return [pd.Timestamp(text, tz="UTC") for text in texts]


def test_socat(read_text):
    table = read_text(SOCAT, timezone="UTC+9")
    assert table["time"].tolist() == utc("2017-01-26 02:35:10", "2017-01-27")
    assert np.array_equal(columns.numbers(table, "fCO2rec"), [361.7, np.nan], equal_nan=True)
    assert (columns.unit(table, "SST"), table["Expocode"][0]) == ("deg.C", "09AR20170126")
    assert read_text(SOCAT, keep_flagged=True)["fCO2rec [uatm]"][1] == 999.1


def test_cnv_fields_that_touch_and_bad_scans(read_text):
    rows = (1.5, "-1234.56789", 0), ("-9.990e-29", 2.5, 0), (3.5, 3.5, "-9.990e-29")
    table = read_text(cnv(["prDM", "t090C", "flag"], "May 13 2024 10:00:00", *rows))
    assert table["t090C"].tolist()[:2] == [-1234.56789, 2.5]
    assert table["prDM"].isna().tolist() == [False, True, True]
    assert table["time"][1] == pd.Timestamp("2024-05-13T10:00:00.5Z")


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("timeJV2", (366.5, 367.5)),
        ("timeJ", (366.5, 1.5)),
        ("timeS", (0, 86400)),
        ("timeK", (788961600, 789048000)),
    ],
)
def test_cnv_times_across_new_year(read_text, name, cells):
    table = read_text(cnv([name, "t090C"], "Dec 31 2024 12:00:00", *((c, 1.5) for c in cells)))
    assert table["time"].tolist() == utc("2024-12-31 12:00", "2025-01-01 12:00")


def test_an_upload_is_named_by_its_model_or_not_at_all(read_text):
    text = "* Sea-Bird SBE39 Data File:\n*END*\n4.4372, 12.5, 30 Apr 2018, 14:01:23\n"
    assert list(read_text(text)) == ["temperature", "pressure", "time"]
    with pytest.raises(SeatrueError, match="--names"):
        read_text(text.replace("39", "16"))


def test_ndbc_archives_fill_with_nines(read_text):
    table = read_text(
        "#YY  MM DD hh mm WDIR WSPD   PRES\n#yr  mo dy hr mn degT  m/s    hPa\n"
        "2020 01 01 00 50   99 99.0  999.0\n2020 01 01 01 50  999  5.1 9999.0\n"
    )
    expected = [[99, np.nan, 999], [np.nan, 5.1, np.nan]]
    assert np.array_equal(columns.matrix(table, ["WDIR", "WSPD", "PRES"]), expected, equal_nan=True)


def test_a_day_of_nerrs_in_small_letters(read_text):
    text = (
        "datetimestamp,f_record,temp,f_temp\n01/02/2019 0:00,,19.5,<0>\n01/02/2019 0:15,,3.5,<-3>\n"
    )
    table = read_text(text, timezone="UTC-5")
    assert table["time"][0] == pd.Timestamp("2019-01-02T05:00Z")
    assert table["temp"].dropna().tolist() == [19.5]


def test_korexo_means_between_deployments_are_no_readings(read_text):
    part = (
        ",MEAN VALUE:,99.5\nDate (MM/DD/YYYY),Time (HH:mm:ss),Temp °C\n"
        + "5/1/2024,9:30:00,1.5\n" * 3
    )
    table = read_text(f"sep=,\nKorEXO MEASUREMENT DATA FILE EXPORT\n{part}{part}", "utf-16")
    assert table["Temp °C"].tolist() == [1.5] * 6


def test_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("Data")
    for row in [["Cruise 7"], [], ["Date", "Time", "Temp\n(°C)", "id", "Sampled"]]:
        sheet.append(row)
    for hour in (0, 1):
        sheet.append(
            [date(2024, 5, 1), time(hour), 0.1 + hour, 300534062034381, datetime(2024, 5, 2, hour)]
        )
    book.save(tmp_path / "a.xlsx")
    table = read(tmp_path / "a.xlsx")
    assert table["time"].tolist() == utc("2024-05-01 00:00", "2024-05-01 01:00")
    assert table["Sampled"].tolist() == utc("2024-05-02 00:00", "2024-05-02 01:00")
    assert table.loc[1, ["Temp (°C)", "id"]].tolist() == [1.1, 300534062034381]
    with pytest.raises(SeatrueError, match="Did you mean 'Data'"):
        read(tmp_path / "a.xlsx", sheet="dat")


def test_parquet_from_pandas(tmp_path):
    index = pd.date_range("2024-05-13 12:00", periods=2, freq="h", tz="Europe/Oslo", name="when")
    pd.DataFrame({"x": [1.5, -9999]}, index).to_parquet(tmp_path / "a.parquet")
    table = read(tmp_path / "a.parquet")
    assert table["time"].tolist() == utc("2024-05-13 10:00", "2024-05-13 11:00")
    assert table["x"].isna().tolist() == [False, True]


HOURS = {"units": "hours since 2024-05-13"}
IDS = {"id": ("track", [300534062034380, 300534062034381])}
ALONG = {"time": ("obs", [0, 1, 0], HOURS), "sst": ("obs", [1.0, 2.0, 3.0], {"units": "K"})}
GEOMETRIES = {
    "contiguous": {**ALONG, "size": ("track", [2, 1], {"sample_dimension": "obs"})},
    "indexed": {**ALONG, "index": ("obs", [0, 0, 1], {"instance_dimension": "track"})},
    "padded": {
        "time": (("track", "obs"), [[0, 1], [0, np.nan]], HOURS),
        "sst": (("track", "obs"), [[1, 2], [3, np.nan]], {"units": "K"}),
    },
}


@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_netcdf_gives_a_row_for_each_observation(tmp_path, geometry):
    xr.Dataset(IDS | GEOMETRIES[geometry]).to_netcdf(tmp_path / "a.nc")
    table = read(tmp_path / "a.nc")
    assert table["id"].tolist() == [300534062034380, 300534062034380, 300534062034381]
    assert (table["time"].dt.hour.tolist(), table["sst"].tolist()) == ([0, 1, 0], [1, 2, 3])
    assert table.attrs["units"]["sst"] == "K"


def test_netcdf_spectra_become_columns(tmp_path):
    spectra = {"a": (("wavelength", "obs"), [[1, 2, 3], [4, 5, 6]])}
    xr.Dataset(ALONG | spectra, {"wavelength": [500, 502.5]}).to_netcdf(tmp_path / "a.nc")
    assert read(tmp_path / "a.nc")["a_502.5"].tolist() == [4, 5, 6]
