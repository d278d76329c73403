import numpy as np
import pandas as pd
import pytest
import xarray as xr

from seatrue import SeatrueError, read
from seatrue.pco2 import air_grid, prepare


@pytest.fixture
def underway():
    return pd.DataFrame(
        {
            "time": [
                "2015-03-01",
                "2015-03-31T23:59",
                "2015-03-09",
                "2015-04-01",
                "2015-04-02",
                "",
            ],
            "latitude": [-50.2, -50.9, -50.5, -50.5, -50.5, -50.5],
            "longitude": [180.1, -179.2, 180.9, 179.9, 179.9, 179.9],
            "fCO2rec": [350, 360, 400, 370, -1e34, 380],
            "ship": ["a", "a", "b", "b", "b", "b"],
        }
    )


def test_rows_are_binned_by_month_and_cell_across_the_dateline(underway):
    got = prepare(underway)
    assert got.time.dt.strftime("%F").tolist() == ["2015-03-15", "2015-04-15"]
    assert got[["lat", "lon", "fco2", "samples"]].to_numpy().tolist() == [
        [-50.5, -179.5, 370, 3],
        [-50.5, 179.5, 370, 1],
    ]
    assert prepare(underway, group="ship").fco2.tolist() == [355, 400, 370]


def test_the_command_adds_each_grids_monthly_mean(cli, folder, underway, tmp_path):
    underway.to_csv(tmp_path / "in.csv", index=False)
    grid, out = f"sst={folder}/ocean.nc:sst", tmp_path / "out.csv"
    cli("pco2", "prepare", tmp_path / "in.csv", "--grid", grid, "--resolution", 5, "--out", out)
    sst = xr.load_dataset(folder / "ocean.nc").sst.sel(lat=-52.5)
    np.testing.assert_allclose(pd.read_csv(out).sst, [sst[2, 0], sst[3, -1]], rtol=1e-6)


def test_a_recipes_grids_are_found_from_its_folder(cli, folder, underway, tmp_path):
    underway.to_csv(tmp_path / "in.csv", index=False)
    (tmp_path / "sea.nc").symlink_to(folder / "ocean.nc")
    recipe, out = tmp_path / "grids.toml", tmp_path / "out.csv"
    recipe.write_text(f"grid = ['sst=se*.nc:sst', 'sss={folder}/ocean.nc:salinity']")
    cli("pco2", "prepare", tmp_path / "in.csv", "--recipe", recipe, "--out", out)
    assert pd.read_csv(out)[["sst", "sss"]].notna().all(axis=None)


def test_a_grid_of_other_years_is_refused(underway, ocean):
    with pytest.raises(SeatrueError, match="does not overlap"):
        prepare(underway, {"sst": ocean["sst"][:12]})


def test_noaas_air_agrees_with_that_of_the_socat_table(data):
    table = read(data / "tables" / "southern_ocean_fco2.csv")
    table = table[table.time.dt.year.isin([2000, 2016])]
    air = air_grid(data / "files" / "noaa_mbl_xco2.txt")
    got = prepare(table.rename(columns={"xco2": "given"}), {"xco2": air}, inputs=["given"])
    assert len(got) == len(table)
    assert (got.xco2 - got.given).abs().quantile(0.99) < 0.7
    assert got.xco2.notna().all()


def test_a_real_voyage_is_binned(data):
    voyage = read(data / "files" / "imos_underway_co2.zip")
    got = prepare(voyage, target="fCO2SW_UATM", inputs=["TEMP"])
    assert got.samples.sum() == voyage.fCO2SW_UATM.count()
    assert np.average(got.fco2, weights=got.samples) == pytest.approx(voyage.fCO2SW_UATM.mean())


def test_a_socat_file_is_binned_by_cruise_without_its_doubtful_rows(cli, tmp_path):
    header = "Expocode|yr|mon|day|hh|mm|ss|longitude [dec.deg.E]|latitude [dec.deg.N]|sal"
    header += "|SST [deg.C]|fCO2rec [uatm]|fCO2rec_flag"
    rows = [
        f"09AR20150301|2015|03|02|10|{minute}|00.|200.3|-50.2|34.1|8.5|{fco2}|{flag}"
        for minute, fco2, flag in [(10, 350, 2), (11, 360, 2), (12, 700, 4)]
    ]
    text = "\n".join(["SOCAT data report created: 2024-06-01", "", header, *rows, ""])
    (tmp_path / "socat.tsv").write_text(text.replace("|", "\t"))
    options = ["--group", "Expocode", "--input", "SST", "--out", tmp_path / "cells.csv"]
    cli("pco2", "prepare", tmp_path / "socat.tsv", *options)
    got = read(tmp_path / "cells.csv").drop(columns="time")
    assert got.to_numpy().tolist() == [[-50.5, -159.5, "09AR20150301", 355, 8.5, 2]]
