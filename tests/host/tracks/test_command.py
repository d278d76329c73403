import pandas as pd
import pytest

from seatrue import load

INPUTS = ["--input", "sst", "--input", "east", "--input", "north"]
COLUMNS = ["--names", "buoy,when,y,x,sst,east,north,dy,dx,experiment,wmo,drogue"]
PLACE = ["--id", "buoy", "--time", "when", "--lat", "y", "--lon", "x", "--west-positive"]


@pytest.fixture(scope="module")
def arctic(data):
    files = [data / "files" / f"gdp_arctic_{year}.csv" for year in (2003, 2004)]
    return [*files, *COLUMNS, "--missing", "999.9999"]


def test_the_arctic_files_fit_and_predict_as_they_are(cli, arctic, tmp_path):
    model = tmp_path / "arctic.model"
    printed = cli("fit", "tracks", *arctic, *PLACE, *INPUTS, "--step", "1d", "--out", model)
    assert "28 drifters in 30 segments" in printed  # tracks go on across the two files
    assert load(model).findings_.places["lon"].median() < -15
    page = model.with_suffix(".html").read_text(encoding="utf-8")
    assert page.count("<img") == 6
    assert "Where the forecasts err" in page

    cli("predict", model, *arctic, "--out", tmp_path / "rows.parquet")
    rows = pd.read_parquet(tmp_path / "rows.parquet")
    assert len(rows) == 16_404
    assert rows["sst_filled"].between(-2, 16).all()
    drifter = rows.groupby("buoy")
    guessed = (drifter["sst"].transform("count") == 0) & (drifter.cumcount() > 3)
    assert set(rows["sst_filled_flag"][guessed]) == {3}  # these have no thermometer


def test_the_arctic_files_prepare_as_they_are(cli, arctic, tmp_path):
    printed = cli("tracks", "prepare", *arctic, *PLACE, *INPUTS, "--out", tmp_path / "out.parquet")
    assert "VIF" in printed
    table = pd.read_parquet(tmp_path / "out.parquet")
    assert table["lon"][0] == pytest.approx(-5.473)
    assert table["east_velocity"].corr(table["east"]) > 0.8


def test_forecast_writes_rows_past_each_track(cli, bloom_model, unseen, tmp_path):
    model, table, out = (tmp_path / name for name in ("m.model", "in.csv", "out.csv"))
    bloom_model.save(model)
    unseen.to_csv(table, index=False)
    cli("tracks", "forecast", model, table, "--steps", 2, "--out", out)
    future, expected = pd.read_csv(out), bloom_model.forecast(unseen, 2)
    pd.testing.assert_frame_equal(
        future.drop(columns="time"), expected.drop(columns="time"), check_dtype=False
    )
