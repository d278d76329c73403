"""Each public file gives the values that its own text or its publisher states."""

import gzip
import zipfile

import pandas as pd
import pytest

from seatrue import SeatrueError, columns, read

# name, rows, first time in UTC, a column as a user might name it, its first value and unit
FILES = [
    ("Insitu_cal.csv", 2888, "2017-07-16 01:22:03", "Pressure (db)", 5.9193, "db"),
    ("sbe37_upload.cnv", 5382, "2018-04-30 14:01:23", "temperature", 4.4372, "°C"),
    ("sbe16_mooring.cnv", 71, "2016-05-04 21:00:22", "tv290C", 6.771, "deg C"),
    ("ysi_korexo.csv", 1920, "2019-08-28 09:30", "Temp", 21.354, "°C"),
    ("campbell_toa5.dat", 18, "2022-07-12", "BattV_Avg", 13.29, "Volts"),
    ("hobo.csv", 7770, "2016-01-28 15:25:04", "water temp", 4.727, "°C"),
    ("ndbc_44029.ocean", 1092, "2022-06-05 12:04", "OTMP", 13.1, "degC"),
    ("erddap_buoy.csv", 10195, "2022-01-16 00:26", "wtmp", 13.4, "degree_C"),
    ("toco_toucan_RT01_raw.csv", 42836, "2019-08-01 07:11", "PM2.5", 5.4, "µg/m³"),
    ("MUX_FP_Overlaps_2020.csv", 84, "2020-10-16 13:19:29", "202.5", 11.633, ""),
    ("MUX20_dataWQ_111522.csv", 72, "2020-10-16 13:19:29", "TFe_mgL", 0.330181973, ""),
    ("gdp_arctic_2003.csv", 7326, "2003-12-12 12:00", "lon", -5.473, "degrees_east"),
    ("gdp_erddap.nc", 2403, "2023-10-19 06:00", "sst", 16.06, "degree_C"),
    ("imos_underway_co2.zip", 30227, "2017-01-26 02:35:10", "TEMP", 12.651, "degree_Celsius"),
    ("noaa_mbl_xco2.txt", 1873 * 41, "1979-01-01", "xco2", 334.636, "ppm"),
]


@pytest.mark.parametrize(("name", "rows", "time", "column", "value", "unit"), FILES)
def test_first_values(data, name, rows, time, column, value, unit):
    table = read(data / "files" / name)
    assert len(table) == table["time"].count() == rows
    assert table["time"][0] == pd.Timestamp(time, tz="UTC")
    assert (columns.numbers(table, column)[0], columns.unit(table, column)) == (value, unit)


@pytest.mark.parametrize(
    "name", ["files/takahashi_2009.csv", "tables/spectra_leaf.csv", "tables/argo_floats.csv"]
)
def test_a_clean_table_reads_as_in_pandas(data, name):
    expected = pd.read_csv(data / name)
    if "time" in expected:
        expected["time"] = pd.to_datetime(expected["time"])
    pd.testing.assert_frame_equal(read(data / name), expected, rtol=1e-15)


def test_the_mass_spectrometer_file_holds_its_tidy_table(data, caplog):
    raw, tidy = read(data / "files/Insitu_cal.csv"), read(data / "tables/swims.csv")
    times = columns.times_ms(raw, "PC Time (%m/%d/%Y %H:%M:%S)")
    assert (times[50:2840] == columns.times_ms(tidy, "time")).all()
    assert raw["MASS( 32 )"][50:2840].tolist() == pytest.approx(
        tidy["mz32"].tolist(), nan_ok=True, rel=1e-6, abs=0
    )
    assert "'95.819.68748': line 439, 1177, 1194" in caplog.text
    with pytest.raises(SeatrueError, match="could mean any of"):
        columns.find(raw, "pressure")


def test_missing_marks(data):
    toa5 = read(data / "files/campbell_toa5.dat")
    assert (toa5.shape[1], toa5.isna().sum().sum()) == (32, 90)
    assert read(data / "files/ndbc_44029.ocean")["COND"].isna().all()
    drifters = read(data / "files/gdp_erddap.nc")
    assert drifters["ve"].min() > -2
    assert (drifters["ID"][0], drifters["ID"].nunique()) == ("300534062034380", 2)


def test_tracks_go_on_across_files(data):
    table = read([data / f"files/gdp_arctic_{year}.csv" for year in (2003, 2004)])
    assert len(table) == 7326 + 9078
    assert table["sst"].max() < 15
    assert table["time"][table["id"] == 12151].diff().max() == pd.Timedelta("6h")


def test_latitudes_of_the_air_reference_are_arcsines(data):
    first = read(data / "files/noaa_mbl_xco2.txt").head(41)
    assert first["lat"][[0, 20, 30, 40]].tolist() == pytest.approx([-90, 0, 30, 90])
    assert first.loc[1, ["xco2", "xco2_uncertainty"]].tolist() == [334.64, 0.108]


def test_nerrs_flags_and_standard_time(data):
    path = data / "files/nerrs_gtm_2019.zip"
    with pytest.raises(SeatrueError, match=r"gtmfmwq2019\.csv.*--member"):
        read(path)
    table = read(path, member="gtmfmwq*")
    with zipfile.ZipFile(path) as archive:
        raw = pd.read_csv(archive.open("gtmfmwq2019.csv"), usecols=["pH", "F_pH"])
    usable = raw["F_pH"].str.match("<[045]>")
    assert len(table) == 33744
    assert table["time"][0] == pd.Timestamp("2019-01-01T00:00-05:00")
    assert table["pH"].equals(raw["pH"].where(usable))
    assert table["cDepth"][0] == 1.38
    assert read(path, member="gtmfmwq*", keep_flagged=True)["pH"].equals(raw["pH"])


def test_spectra_join_their_lab_values(data):
    paths = [data / "files" / n for n in ("MUX_FP_Overlaps_2020.csv", "MUX20_dataWQ_111522.csv")]
    table = read(paths).dropna(subset="TFe_mgL").sort_values("time")
    tidy = read(data / "tables/spectra_reservoir_iron.csv").head(69)  # the next year follows
    assert table["TFe_mgL"].tolist() == pytest.approx(tidy["iron"].tolist())
    assert table["200"].tolist() == tidy["200"].tolist()


@pytest.mark.parametrize(
    "name", ["sbe16_mooring.cnv", "sbe37_upload.cnv", "campbell_toa5.dat", "ndbc_44029.ocean"]
)
def test_saved_again_by_windows_and_packed(data, tmp_path, name):
    text = (data / "files" / name).read_text(encoding="utf-8").replace("\n", "\r\n")
    (tmp_path / "again.gz").write_bytes(gzip.compress(text.encode("utf-16")))
    pd.testing.assert_frame_equal(read(tmp_path / "again.gz"), read(data / "files" / name))
