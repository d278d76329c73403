import numpy as np
import pandas as pd
import pytest

import seatrue
from seatrue.spectral import SpectralCalibration, join_lab
from seatrue.spectral.simulate import example

TABLE = example(rows=40, channels=24)
SPECTRA, LAB = TABLE.drop(columns="nitrate"), TABLE[["bottle", "nitrate"]]
TIMES = pd.date_range("2024-05-01", periods=40, freq="10min")


@pytest.fixture
def fit(cli, tmp_path):
    def run(tables, *options):
        paths = [tmp_path / f"{i}.csv" for i in range(len(tables))]
        for table, path in zip(tables, paths, strict=True):
            table.to_csv(path, index=False)
        usual = ["--target", "nitrate", "--no-report", "--split", "none", "--out", tmp_path / "m"]
        cli("fit", "spectral", *paths, *usual, *options)
        return seatrue.load(tmp_path / "m")

    return run


def test_options_reach_the_estimator(fit):
    options = "--method psr-nas --from 220 --snv --derivative 1 --window 5 --components 3 --folds 4"
    model = fit([TABLE], *options.split())
    same = {"snv": True, "derivative": 1, "window": 5, "components": 3, "folds": 4, "split": None}
    expected = SpectralCalibration("psr-nas", "nitrate", wavelength_range=(220, 400), **same)
    assert model.predict(TABLE) == pytest.approx(expected.fit(TABLE).predict(TABLE))


@pytest.mark.parametrize(
    ("tables", "options"),
    [
        ([TABLE[:25], TABLE[25:]], []),
        ([SPECTRA, LAB[::-1]], []),
        ([LAB.assign(tray=1), SPECTRA[:9].assign(tray=1), SPECTRA[9:]], ["--sample", "Bottle"]),
        ([SPECTRA.assign(bottle=range(40)), LAB.assign(bottle=[f"{i:03}" for i in range(40)])], []),
        ([LAB.assign(time=TIMES + pd.Timedelta("2min"))[::-1], SPECTRA.assign(time=TIMES)], []),
    ],
    ids=["stacked", "shared id", "named id", "leading zeros", "nearest time"],
)
def test_several_files_give_the_model_of_one(fit, tables, options):
    assert fit(tables, *options).predict(TABLE) == pytest.approx(fit([TABLE]).predict(TABLE))


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ([SPECTRA, LAB.assign(bottle=range(40))], "No bottle is in both tables"),
        ([SPECTRA, LAB.rename(columns={"bottle": "id"})], "share no column"),
        ([SPECTRA.assign(time=TIMES), LAB.assign(time=TIMES + pd.Timedelta("1D"))], "apart"),
    ],
)
def test_files_that_do_not_join_are_refused(fit, tables, message):
    with pytest.raises(seatrue.SeatrueError, match=message):
        fit(tables)


def test_lab_duplicates_are_averaged_and_blank_ids_match_nothing():
    spectra = pd.DataFrame({"id": ["a", "a ", None, "b"]})
    lab = pd.DataFrame({"id": ["a", "a", None, "c"], "y": [1, 2, 7, 8]})
    joined = join_lab(spectra, lab, "y", "id")
    assert joined.y.tolist() == pytest.approx([1.5, 1.5, np.nan, np.nan], nan_ok=True)
    assert "1 lab samples have no spectrum" in joined.attrs["notes"][0]


def test_real_spectra_join_their_lab_sheet(cli, data, tmp_path):
    files = [
        data / "files" / name for name in ("MUX_FP_Overlaps_2020.csv", "MUX20_dataWQ_111522.csv")
    ]
    said = cli("fit", "spectral", *files, "--target", "TFe_mgL", "--out", tmp_path / "m")
    assert "69 samples, 214 channels" in said
    assert "Figures of merit" in (tmp_path / "m.html").read_text(encoding="utf-8")
    cli("predict", tmp_path / "m", files[0], "--out", tmp_path / "out.csv")
    assert pd.read_csv(tmp_path / "out.csv").TFe_mgL_predicted.count() == 84
    assert "as in a time series" in " ".join(said.split())
    options = ["--target", "TFe_mgL", "--group", "time", "--no-report"]  # each row by itself
    cli("fit", "spectral", *files, *options, "--out", tmp_path / "m")
    assert seatrue.load(tmp_path / "m").scores_.RPD["auto"] > 3
