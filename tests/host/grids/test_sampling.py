import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from seatrue import SeatrueError
from seatrue.grids import colocate, open_grid

LAT, LON = np.arange(-85.0, 90, 10), np.arange(5.0, 360, 10)


def ms(*times):
    return np.array(times, "M8[ms]").astype(np.int64)


def field(values, lat=LAT, lon=LON, **leading):
    coords = {**leading, "lat": lat, "lon": lon}
    shape = [len(axis) for axis in coords.values()]
    return xr.DataArray(np.broadcast_to(values, shape).copy(), coords=coords, name="v")


def test_the_cloudy_alboran_grid_equals_xarray_renormalised(data):
    path = data / "grids" / "alboranSST_small.nc"
    sst = xr.load_dataset(path).SST.astype(float)
    rng = np.random.default_rng(0)
    time = ms("2017-05-14") + rng.integers(0, 10 * 86_400_000, 3000)
    lat, lon = rng.uniform(34.1, 37.9, 3000), rng.uniform(-5.9, -0.1, 3000)
    at = {"time": ("n", time.astype("M8[ms]")), "lat": ("n", lat), "lon": ("n", lon)}
    weight = sst.notnull().astype(float).interp(at).to_numpy()
    expected = sst.fillna(0).interp(at).to_numpy() / np.where(weight > 0, weight, np.nan)
    got = open_grid(path).sample(time, lat, lon % 360)
    np.testing.assert_allclose(got[weight > 0.05], expected[weight > 0.05], atol=0.02)
    assert np.isnan(got[weight == 0]).all()
    assert np.isfinite(got).mean() > 1.2 * sst.interp(at).notnull().mean()


def test_a_monthly_mean_dated_on_the_first_stands_for_its_month(data):
    path = data / "grids" / "occci_oahu_chl.nc"
    april = xr.load_dataset(path).chlor_a.sel(time="2010-04-01")[2, 3]
    got = open_grid(path).sample(ms("2010-04-16"), [april.latitude], [april.longitude - 360])
    assert got == pytest.approx([float(april)])


def test_a_nasa_file_with_no_time_axis(data):
    path = next((data / "grids").glob("S2008*"))
    chl = xr.load_dataset(path).chlor_a
    y, x = np.nonzero(np.isfinite(chl.to_numpy()))
    got = open_grid(path).sample(None, chl.lat[y], chl.lon[x])
    np.testing.assert_allclose(got, chl.to_numpy()[y, x])


@given(st.floats(-85, 85), st.floats(-540, 540), st.integers(0, 35), st.booleans(), st.booleans())
def test_the_layout_changes_nothing(lat, lon, roll, descending, signed):
    values = np.random.default_rng(0).normal(size=(18, 36))
    by_row = [np.interp(lon, LON, row, period=360) for row in values]
    other = field(values).roll(lon=roll, roll_coords=True)[:: -1 if descending else 1]
    if signed:
        other = other.assign_coords(lon=(other.lon + 180) % 360 - 180)
    other = other.rename(lat="Latitude", lon="longitude").T
    got = open_grid(other).sample(None, [lat], [lon])
    assert got == pytest.approx([np.interp(lat, LAT, by_row)], abs=0.01)


@pytest.mark.parametrize(("lon", "middle"), [([170, 179, -172], 179), ([0, 9, 351], 0)])
def test_a_region_across_a_seam_does_not_span_the_globe(lon, middle):
    grid = open_grid(field(np.cos(np.radians(np.subtract(lon, middle))), lon=lon))
    got = grid.sample(None, [0] * 5, middle + np.array([0, -13, 13, 15, 180]))
    np.testing.assert_allclose(got, [1, 0.98769, 0.98769, np.nan, np.nan], atol=1e-5)


def test_times_beyond_the_ends_or_in_a_long_hole_are_missing():
    days = np.datetime64("2020-01-01", "ms") + np.array([0, 1, 2, 30, 31]).astype("m8[D]")
    grid = open_grid(field(np.arange(5.0)[:, None, None], time=days))
    times = ms("2019-12-31T13", "2019-12-30", "2020-01-02T12", "2020-01-15", "NaT")
    got = grid.sample(times, [0] * 5, [0] * 5)
    np.testing.assert_allclose(got, [0, np.nan, 1.5, np.nan, np.nan])


def test_a_climatology_serves_every_year_and_wraps():
    grid = open_grid(field(np.arange(12.0)[:, None, None], month=np.arange(1, 13)))
    got = grid.sample(ms("1950-04-16", "2031-01-01"), [0, 0], [0, 0])
    np.testing.assert_allclose(got, [3, 5.5])


def test_log_interpolation_and_the_shallowest_level():
    values = np.array([[7.0, 7.0], [1.0, 100.0]])[:, None, :]
    grid = open_grid(field(values, lon=[0, 2], depth=[50, 0.5]))
    assert grid.sample(None, [0], [1], log=True) == pytest.approx([10])


def test_files_join_in_time_by_their_stated_coverage(tmp_path):
    for month, end in [(1, 31), (2, 28), (3, 31)]:
        dataset = field(float(month)).to_dataset()
        dataset.attrs["time_coverage_start"] = f"2021-0{month}-01T00:00:00Z"
        dataset.attrs["time_coverage_end"] = f"2021-0{month}-{end}T23:59:59Z"
        dataset.to_netcdf(tmp_path / f"chl{4 - month}.nc")
    grid = open_grid(f"{tmp_path}/chl*.nc:v")
    assert grid.sample(ms("2021-03-01"), [0], [0]) == pytest.approx([2.5])


@pytest.mark.parametrize(
    ("units", "calendar", "steps"),
    [("days since 2001-01-01", "360_day", [15, 45]), ("months since 2001-01-01", "", [0.5, 1.5])],
)
def test_model_calendars(units, calendar, steps):
    array = field(1.0, time=steps)
    array.time.attrs.update(units=units, calendar=calendar)
    assert open_grid(array).months.astype(str).tolist() == ["2001-01", "2001-02"]


def test_a_mean_dated_by_its_end_goes_by_its_bounds(tmp_path):
    dataset = field(1.0, time=[31, 59]).to_dataset()
    dataset["time_bnds"] = ("time", "nv"), [[0, 31], [31, 59]]
    dataset.time.attrs.update(units="days since 2001-01-01", bounds="time_bnds")
    dataset.to_netcdf(tmp_path / "model.nc")
    assert open_grid(tmp_path / "model.nc").months.astype(str).tolist() == ["2001-01", "2001-02"]


def test_cells_average_a_finer_daily_field_over_valid_values():
    rng = np.random.default_rng(1)
    days = np.arange("2020-01-01", "2020-03-01", dtype="M8[D]").astype("M8[ms]")
    values = np.where(rng.random((60, 8, 8)) < 0.4, np.nan, rng.random((60, 8, 8)))
    fine = np.arange(8) / 4 + 0.125
    grid = open_grid(field(values, fine, fine - 1, time=days))
    centres = np.array([0.5, 1.5])
    got = grid.cells(ms("2020-02-15")[0], centres, centres + 359, (1, 1), np.square)
    expected = np.nanmean(values[31:].reshape(29, 2, 4, 2, 4) ** 2, axis=(0, 2, 4))
    np.testing.assert_allclose(got, expected)


def test_colocate_adds_columns_and_units_and_refuses_a_grid_elsewhere(data):
    grids = {"sst": data / "grids" / "SST_r100_202106.nc"}
    table = pd.DataFrame({"time": ["2021-06-01", "2021-07-02"], "lat": -50.5, "lon": -20.5})
    got = colocate(table, grids)
    expected = xr.load_dataset(grids["sst"]).SST.sel(lat=-50.5, lon=339.5).item()
    np.testing.assert_allclose(got.sst, [expected, np.nan])
    assert got.attrs["units"] == {"sst": "degC"}
    with pytest.raises(SeatrueError, match=r"2021-06.* does not overlap .*2021-07-02"):
        colocate(table[1:], grids)


def test_bad_files_are_named(tmp_path):
    (tmp_path / "text.nc").write_text("<html>")
    xr.Dataset({"a": field(1.0), "b": field(2.0)}).to_netcdf(tmp_path / "two.nc")
    field(1.0, member=[1, 2]).to_netcdf(tmp_path / "members.nc")
    xr.Dataset({"a": ("n", [1])}).to_netcdf(tmp_path / "flat.nc")
    for source, message in {
        "none.nc": "no file",
        "text.nc": "not NetCDF",
        "two.nc": "holds a, b",
        "two.nc:c": "no field 'c'",
        "members.nc": "varies along member",
        "flat.nc": "no field on latitude",
    }.items():
        with pytest.raises(SeatrueError, match=message):
            open_grid(f"{tmp_path}/{source}")
