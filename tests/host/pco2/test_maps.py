import numpy as np
import pandas as pd
import pytest
import xarray as xr

from seatrue import SeatrueError, parallel
from seatrue.pco2 import (
    AirSeaFlux,
    Pco2Network,
    analyse,
    anomaly_map,
    flux_map,
    predict_map,
    simulate,
    write_map,
)

SOUTH = (-90, -35, -180, 180)


@pytest.fixture(scope="module")
def truth(ocean):
    return flux_map(ocean).compute()


@pytest.fixture
def month(ocean):
    return {name: field[:1] for name, field in ocean.items()}


def test_the_planted_trend_and_total_are_recovered(model, ocean, truth):
    got = analyse(predict_map(model, ocean, region=SOUTH, resolution=5))
    known = analyse(truth)
    true = known.totals.iloc[0]
    whole, planted = got.totals.iloc[0], simulate.AIR_RISE - simulate.LAG
    assert true.fco2_trend == pytest.approx(planted, abs=0.02)
    assert whole.pco2_trend == pytest.approx(planted, abs=0.05)
    # In the polar night no input shows the blooms, which have trends of their own in each cell.
    errors = np.abs(got.maps.pco2_trend - known.maps.fco2_trend)
    assert errors.where(ocean["chl"].notnull().all("time")).quantile(0.9) < 0.2
    assert whole.flux == pytest.approx(true.flux, rel=0.03)
    assert whole.flux_trend == pytest.approx(true.flux_trend, rel=0.1)
    assert whole.suspect < 0.02


def test_analysis_agrees_with_plain_xarray(truth):
    found = analyse(truth, edges=[-60])
    area = (np.radians(5) * 6.371e6) ** 2 * np.cos(np.radians(truth.lat))
    grams = (truth.flux * area * truth.time.dt.days_in_month).sum(["lat", "lon"]) * 12.011e-3
    yearly = found.yearly[found.yearly.band == "all"]
    np.testing.assert_allclose(yearly.flux, grams.groupby("time.year").sum() / 1e15, rtol=0.004)
    assert found.totals.flux[1:].sum() == pytest.approx(found.totals.flux[0])
    seasons = truth.fco2.weighted(area).mean(["lat", "lon"]).groupby("time.month").mean()
    np.testing.assert_allclose(found.seasonal.query("band == 'all'").fco2, seasons, atol=0.02)
    cell = truth.fco2[:, -1, 3]
    design = np.column_stack([np.arange(120) / 12, np.tile(np.eye(12), (10, 1))])
    slope = np.linalg.lstsq(design, cell.to_numpy())[0][0]
    assert found.maps.fco2_trend[-1, 3].item() == pytest.approx(slope, rel=1e-3)
    assert (found.totals.flux_uncertainty > 0.33 * found.totals.flux.abs()).all()


def test_a_part_year_neither_counts_as_a_year_nor_tilts_the_total(truth):
    found, whole = analyse(truth.isel(time=slice(15))), analyse(truth.isel(time=slice(12)))
    assert set(found.yearly.year) == {2010}
    assert found.totals.flux[0] == pytest.approx(whole.totals.flux[0], rel=0.02)


def test_gaps_in_a_total_are_reported(truth):
    clouded = truth.assign(
        flux=truth.flux.where((truth.lon % 10 < 5) | (truth.time.dt.year < 2015))
    )
    assert "25% of this sea has no value" in analyse(clouded).notes[0]
    assert "no value" not in analyse(truth).notes[0]


def test_a_cell_of_the_map_equals_a_row_of_a_table(model, month):
    cell = predict_map(model, month, resolution=5).sel(lat=-52.5, lon=2.5).compute()
    row = xr.Dataset(month).sel(lat=-52.5, lon=2.5).to_dataframe().reset_index()
    row = row.drop(columns="fco2").join(model.outputs(row))
    expected = AirSeaFlux().fit(row).outputs(row)
    assert cell.fco2.item() == pytest.approx(row.fco2_predicted[0], rel=1e-5)
    assert cell.pco2.item() == pytest.approx(cell.fco2.item() / 0.9961, rel=3e-4)
    for name in ("flux", "flux_uncertainty", "delta_fco2"):
        assert cell[name].item() == pytest.approx(expected[name][0], rel=1e-3)


def test_the_layout_and_units_of_a_grid_change_nothing(model, month):
    other = dict(month)
    other["sst"] = (month["sst"][:, ::-1].astype(float) + 273.15).assign_attrs(units="K")
    other["ice"] = (month["ice"] * 100).assign_attrs(units="%")
    pressure = (month["pressure_hpa"] * 100).assign_attrs(units="Pa")
    other["pressure_hpa"] = pressure.assign_coords(lon=pressure.lon % 360).sortby("lon")
    other["wind"] = np.sqrt(other.pop("wind_squared")).assign_attrs(units="m s-1")
    a, b = (
        predict_map(model, g, region=(-70, -40, 150, -150), resolution=5) for g in (month, other)
    )
    assert a.lon[[0, -1]].values.tolist() == [152.5, 207.5]
    np.testing.assert_allclose(a.flux, b.flux, atol=1e-3)


def test_cells_outside_the_training_range_are_flagged(model, month):
    month["sst"] = month["sst"].where(month["sst"].lon > 0, month["sst"] + 25 * (month["sst"] < 15))
    del month["wind_squared"]
    got = predict_map(model, month, region=(-90, -50, -180, 180), resolution=5).compute()
    assert "flux" not in got
    assert set(np.unique(got.pco2_flag.sel(lon=slice(None, 0)))) == {3, 9}
    assert set(np.unique(got.pco2_flag.sel(lon=slice(0, None)))) == {1, 9}


def test_freezing_water_with_no_ice_given_is_suspect(ocean):
    winter = {name: field[6:7] for name, field in ocean.items() if name != "ice"}
    flags = flux_map(winter).flux_flag.to_numpy()
    np.testing.assert_array_equal(flags == 3, winter["sst"] < -1.5)
    assert (flags == 3).any()


def test_gamma_is_scaled_over_the_open_water_of_the_grids(month):
    scaled = flux_map(month, AirSeaFlux(mean_transfer=16)).compute()
    rows = xr.Dataset(month).to_dataframe().dropna(subset="sst").reset_index()
    plain = AirSeaFlux().fit(rows).outputs(rows)
    weights = np.cos(np.radians(rows.lat)) * (1 - rows.ice)
    factor = 16 / np.average(plain.transfer_velocity, weights=weights)
    assert scaled.flux.sum().item() == pytest.approx(factor * plain.flux.sum(), rel=1e-4)


def test_daily_fields_keep_their_days(month):
    days = pd.date_range("2010-01-10", periods=3)
    month["fco2"] = xr.concat([month["fco2"]] * 3, "time").assign_coords(time=days)
    got = flux_map(month).compute()
    assert got.indexes["time"].equals(days)
    assert analyse(got).monthly.month.unique().tolist() == ["2010-01"]


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("sst", lambda f: (f + 273.15).assign_attrs(units="degC"), "If it is in K"),
        ("pressure_hpa", lambda f: (f * 100).drop_attrs(deep=False), "If it is in Pa"),
        ("ice", lambda f: (f * 0 + 80).assign_attrs(units="1"), "If it is in %"),
        ("mld", lambda f: f.assign_coords(lat=-f.lat), "does not overlap"),
        ("chl", lambda f: f.assign_coords(time=f.time + np.timedelta64(400, "D")), "in time"),
        ("sst", lambda f: f * np.nan, "No cell has"),
        ("mld", None, "needs mld"),
        ("pressure_hpa", None, "needs pressure_hpa"),
    ],
)
def test_bad_grids_give_no_file(model, month, tmp_path, name, change, message):
    field = month.pop(name)
    grids = month | ({name: change(field)} if change else {})
    with pytest.raises(SeatrueError, match=message):
        write_map(predict_map(model, grids, resolution=5), tmp_path / "map.nc")
    assert not list(tmp_path.iterdir())


def test_monthly_mean_winds_and_months_beyond_the_grids_are_refused(model, ocean):
    grids = dict(ocean)
    grids["wind"] = np.sqrt(grids.pop("wind_squared")).assign_attrs(units="m/s")
    with pytest.raises(SeatrueError, match="square of a monthly mean wind"):
        flux_map(grids)
    with pytest.raises(SeatrueError, match="cover 2010-01 to 2019-12, not 2010-01 to 2021-12"):
        predict_map(model, ocean, end="2021")


def test_anomalies_equal_xarrays(ocean):
    sst = ocean["sst"][:36]
    normals = sst[:24].groupby("time.month").mean()
    got = anomaly_map(sst, end="2011").sst_anomaly
    np.testing.assert_allclose(got, sst.groupby("time.month") - normals, atol=1e-4)
    with pytest.raises(SeatrueError, match="at least twice"):
        anomaly_map(sst[:13])


@pytest.fixture(scope="module")
def mapped(cli, folder):
    cli(
        "pco2",
        "map",
        folder / "model",
        folder / "ocean.nc",
        "--resolution",
        5,
        "--out",
        folder / "map.nc",
    )
    return folder / "map.nc"


@pytest.mark.filterwarnings("ignore:The ioos_sos checker")
def test_maps_pass_the_cf_checker(cli, folder, mapped, tmp_path):
    from compliance_checker.runner import CheckSuite, ComplianceChecker

    cli("flux", folder / "ocean.nc", "--out", tmp_path / "flux.nc")
    CheckSuite.load_all_available_checkers()
    for path in (mapped, tmp_path / "flux.nc"):
        log = tmp_path / "log"
        passed, crashed = ComplianceChecker.run_checker(
            str(path), ["cf:1.8"], 0, "strict", output_filename=str(log)
        )
        assert passed and not crashed, log.read_text()


def test_the_analysis_command(cli, mapped, tmp_path):
    paths = {name: tmp_path / file for name, file in [("out", "r.html"), ("yearly", "y.csv")]}
    printed = cli(
        "pco2", "analyse", mapped, "--band", -60, *(f"--{k}={v}" for k, v in paths.items())
    )
    assert "the sea is a sink" in printed
    assert pd.read_csv(paths["yearly"]).band.tolist() == ["all", "80°S to 60°S", "60°S to 35°S"]
    assert paths["out"].read_text().count("<img") == 2


def test_a_cluster_gives_the_same_map_and_fit(cli, folder, mapped, table, quick, tmp_path):
    from distributed import LocalCluster

    arguments = [folder / "model", folder / "ocean.nc", "--resolution", 5, "--no-report"]
    settings = {"n_workers": 1, "processes": False, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", protocol="tcp", **settings) as cluster:
        address = cluster.scheduler_address
        cli("pco2", "map", *arguments, "--scheduler", address, "--out", tmp_path / "map.nc")
        assert cluster.scheduler.n_tasks >= 12
        with parallel.cluster(address):
            fitted = Pco2Network(**quick).fit(table)
    pd.testing.assert_frame_equal(fitted.scores_, Pco2Network(**quick).fit(table).scores_)
    xr.testing.assert_equal(xr.load_dataset(tmp_path / "map.nc"), xr.load_dataset(mapped))


def test_a_flux_from_a_saved_map_keeps_its_flags_and_uncertainty(cli, model, month, tmp_path):
    direct = predict_map(model, month, region=SOUTH, resolution=5).compute()
    direct["pco2_flag"][0, -1] = 3
    direct[["pco2", "pco2_uncertainty", "pco2_flag"]].to_netcdf(tmp_path / "map.nc")
    xr.Dataset(month).drop_vars("fco2").to_netcdf(tmp_path / "rest.nc")
    cli("flux", tmp_path / "map.nc", tmp_path / "rest.nc", "--out", tmp_path / "flux.nc")
    later = xr.load_dataset(tmp_path / "flux.nc")
    assert (later.flux_flag[0, -1] == 3).all()
    assert (later.flux_flag[0, -2] == 1).all()
    np.testing.assert_allclose(later.flux_uncertainty, direct.flux_uncertainty, rtol=0.01)
