import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.stats.outliers_influence import variance_inflation_factor

from seatrue import SeatrueError, read
from seatrue.tracks import prepare, variance_inflation
from seatrue.tracks.layout import Layout, cloud_rule

NAN = np.nan


def track(periods, freq="1D", start="2020-01-01", **values):
    time = pd.date_range(start, periods=periods, freq=freq, tz="UTC")
    return pd.DataFrame({"id": 300234060000011, "time": time, "lat": 0.0, "lon": 0.0} | values)


@pytest.mark.parametrize(("jitter_s", "kept"), [(0, 0.4), (600, 1), (600, 0.8)])
def test_the_step_is_found_despite_jitter_and_dropped_rows(jitter_s, kept):
    rng, table = np.random.default_rng(0), track(2000, "6h")
    table["time"] += pd.to_timedelta(rng.uniform(-jitter_s, jitter_s, 2000), unit="s")
    assert Layout.of(table[rng.random(2000) < kept], "id", "time").step_ms == 6 * 3_600_000


def test_resampling_averages_and_velocity_crosses_the_dateline():
    hours = np.arange(96)
    lon = (179.5 + hours / 60 + 180) % 360 - 180  # at 60° north, half a nautical mile an hour
    result = prepare(track(96, "1h", lat=60.0, lon=lon, sst=hours), step="6h")
    assert result["sst"][:3].tolist() == [1, 5.5, 11.5]
    assert (result["time"].diff()[1:] == pd.Timedelta("6h")).all()
    assert result["lon"].abs().min() > 178
    np.testing.assert_allclose(result["east_velocity"][1:], 0.5 * 1852 / 3600, rtol=1e-3)
    np.testing.assert_allclose(result["north_velocity"][1:], 0, atol=1e-12)
    np.testing.assert_allclose(result["speed"], result["east_velocity"])
    assert result["id"][0] == 300234060000011


def test_westward_longitude_turns_the_velocity():
    result = prepare(track(3, lon=[10, 11, 12]), west_positive=True)
    assert result["lon"].tolist() == [-10, -11, -12]
    assert result["east_velocity"][1] == pytest.approx(-60 * 1852 / 86400, rel=1e-3)


def test_seasons_and_gaps_part_a_track():
    table = track(730).drop(index=[10, 11, *range(40, 50)])
    result = prepare(table, season="11-3", max_gap=5)
    spans = result.groupby("segment")["time"].agg(["min", "max"]).map(lambda t: f"{t:%y%m%d}")
    assert spans.agg("-".join, axis=1).tolist() == [
        "200101-200209",
        "200220-200331",
        "201101-210331",
        "211101-211230",
    ]
    assert result["lat"][9:13].isna().tolist() == [False, True, True, False]


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 500)), min_size=1), st.integers(1, 9))
def test_every_row_lies_within_half_a_step_of_its_own(rows, step_ms):
    table = pd.DataFrame(rows, columns=["id", "time"]).astype({"time": "datetime64[ms]"})
    layout = Layout.of(table, "id", "time", step_ms, max_gap=5)
    assert sorted(layout.rows) == list(range(len(table)))
    assert np.abs(layout.step_times_ms()[layout.step] - layout.time_ms).max() <= step_ms / 2
    ids = np.repeat(layout.ids, np.diff(layout.step_edges))
    assert ids[layout.step].tolist() == table["id"][layout.rows].tolist()


def test_the_cloud_rule_interpolates_or_cuts():
    ((start, clear),) = cloud_rule(np.array([[1, NAN, 3, NAN, 5]]).T, 0, 0.4)
    assert (start, clear[:, 0].tolist()) == (0, [1, 2, 3, 4, 5])
    chl = [1, NAN, 2, 3, NAN, NAN, 4, 5, 6, NAN, NAN]
    result = prepare(track(11, chl=chl), cloud_rule="chl", log=["chl"])
    assert result["chl"].tolist() == [2, 3, 4, 5, 6]
    assert result["segment"].tolist() == [1, 1, 2, 2, 2]
    assert result["time"].dt.day.tolist() == [3, 4, 7, 8, 9]
    np.testing.assert_allclose(result["log_chl"], np.log(result["chl"]))


def test_bad_readings_stay_out_of_the_means():
    table = track(4, "1h", sst=[1, 50, 3, 4], sst_flag=[1, 4, 1, 1])
    result = prepare(table, step="1d")
    assert result["sst"].tolist() == [8 / 3]
    assert "sst_flag" not in result


def test_variance_inflation_equals_statsmodels(drifters):
    table = drifters[["sst", "chl", "kd490", "u"]]
    design = table.dropna().assign(constant=1).to_numpy()
    expected = [variance_inflation_factor(design, i) for i in range(4)]
    np.testing.assert_allclose(variance_inflation(table), expected)
    assert variance_inflation(table.assign(copy=table["u"]))["copy"] > 1e6


def test_the_cloudy_alboran_grid_is_sampled_over_its_clear_corners(data):
    """xarray interpolates the clear values and their share, and the ratio is the answer."""
    path, rng = data / "grids" / "alboranSST_small.nc", np.random.default_rng(0)
    lat, lon = rng.uniform(35.2, 36.8, 470), rng.uniform(-5, -0.5, 470)
    table = track(470, "30min", "2017-05-14", lat=lat, lon=lon)
    result = prepare(table, grids={"sst": f"{path}:SST", "sea": f"{path}:mask"})
    grid = xr.load_dataset(path)
    points = {"lat": ("row", lat), "lon": ("row", lon)}
    np.testing.assert_allclose(result["sea"], grid["mask"].interp(points), atol=1e-3)
    points["time"] = ("row", table["time"].dt.tz_convert(None).to_numpy())
    clear, share = (x.interp(points) for x in (grid["SST"].fillna(0), grid["SST"].notnull() * 1.0))
    np.testing.assert_allclose(result["sst"], clear / share, atol=1e-3)
    assert 0.3 < result["sst"].isna().mean() < 0.5 < grid["SST"].interp(points).isnull().mean()


def test_velocities_agree_with_the_drifter_programs(data):
    result = prepare(read(data / "files" / "gdp_erddap.nc"), ["ve", "vn"], id="ID")
    assert set(result["ID"].astype(str)) == {"300534062034380", "300534062784620"}
    for ours, theirs in (("east_velocity", "ve"), ("north_velocity", "vn")):
        centred = (result[ours] + result[ours].shift(-1)) / 2
        assert (centred - result[theirs]).abs().quantile(0.99) < 0.005


def test_a_cf_ragged_array_becomes_tracks(tmp_path):
    ragged = xr.Dataset(
        {
            "id": ("traj", [300234060000011, 300234060000012], {"cf_role": "trajectory_id"}),
            "rowsize": ("traj", [3, 2], {"sample_dimension": "obs"}),
            "time": ("obs", pd.date_range("2020", periods=5)),
            "lat": ("obs", [0.0, 1, 2, 30, 30]),
            "lon": ("obs", np.zeros(5)),
        },
        attrs={"featureType": "trajectory"},
    )
    ragged.to_netcdf(tmp_path / "ragged.nc")
    result = prepare(read(tmp_path / "ragged.nc"))
    assert result["id"].astype(str).str[-2:].tolist() == ["11", "11", "11", "12", "12"]
    np.testing.assert_allclose(result["speed"], [NAN, 1.287, 1.287, NAN, 0], atol=1e-3)


@pytest.mark.parametrize(
    ("table", "message"),
    [(track(3).drop(columns="lon"), "--lat and --lon"), (track(3, lat=150.0), "no position")],
)
def test_positions_must_be_degrees(table, message):
    with pytest.raises(SeatrueError, match=message):
        prepare(table)
