import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from cf_units import Unit
from compliance_checker.runner import CheckSuite, ComplianceChecker

from rig.stores import BUNDLE, fill, record
from seatrue import read
from seatrue.export import export
from seatrue.export.vocabulary import udunits

CHOICES = {
    "trajectory": {"nodes": ["tow"]},
    "timeSeries": {"nodes": ["buoy"], "position": (-40.5, 170)},
    "averaged, of two nodes": {"average": "5min"},
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("choice", CHOICES)
def test_the_compliance_checker_passes(store, tmp_path, choice):
    export(store, path := tmp_path / "a.nc", **CHOICES[choice])
    CheckSuite.load_all_available_checkers()
    report = tmp_path / "report.txt"
    passed, crashed = ComplianceChecker.run_checker(
        str(path), ["cf:1.8"], 0, "strict", output_filename=str(report)
    )
    assert passed, report.read_text()
    assert not crashed


def test_a_trajectory_has_flags_uncertainty_provenance_and_a_fix_for_each_record(store, tmp_path):
    export(store, tmp_path / "a.nc", nodes=["tow"])
    with xr.open_dataset(tmp_path / "a.nc") as dataset:
        assert dataset.featureType == "trajectory"
        assert dataset.time_coverage_end == "2024-05-01T00:19:59.000Z"
        assert json.loads(dataset.seatrue_models)[BUNDLE.id]["method"] == "gam"
        output = dataset["oxygen_corrected"]
        assert output.ancillary_variables == "oxygen_corrected_flag oxygen_corrected_uncertainty"
        assert (output.units, BUNDLE.id in output.source) == ("umol/kg", True)
        assert np.isfinite(dataset["latitude"]).all()
        assert dataset.geospatial_lat_min == -40


def test_it_reads_back_as_the_csv_does(store, tmp_path):
    for name in ("a.csv", "a.nc"):
        export(store, tmp_path / name)
    text, typed = read(tmp_path / "a.csv"), read(tmp_path / "a.nc")
    typed = typed.rename(columns={"node_name": "node", "cmd": "=cmd"})
    shared = text.columns.drop(["lat", "lon"])
    pd.testing.assert_frame_equal(text[shared], typed[shared], check_dtype=False)
    assert typed["latitude"].isna().equals(typed["node"] == "buoy")


def test_a_stale_or_bad_fix_is_not_carried(tmp_path):
    fixes = [
        record("gps", t, {"lat": lat, "lon": "5", "lat_flag": f})
        for t, lat, f in ((0, "1", 1), (5, "80", 4))
    ]
    fill(tmp_path / "s.db", "a", [*fixes, *(record("ctd", t, {"x": "1"}) for t in (10, 700))])
    export(tmp_path / "s.db", tmp_path / "a.nc")
    assert read(tmp_path / "a.nc")["latitude"].fillna(0).tolist() == [1, 1, 1, 0]


def test_metadata_from_a_windows_editor(cli, store, tmp_path):
    text = 'title = "Bøye"\r\n[variables.level]\r\nunits = "m"\r\n'
    (tmp_path / "m.toml").write_bytes(text.encode("utf-8-sig"))
    where = "--node", "buoy", "--position", -40.5, -70
    cli("export", store, *where, "--metadata", tmp_path / "m.toml", "--out", tmp_path / "a.nc")
    with xr.open_dataset(tmp_path / "a.nc") as dataset:
        assert (dataset.title, dataset.featureType) == ("Bøye", "timeSeries")
        assert (dataset["level"].units, dataset["level"].original_units) == ("m", "furlongs")
        assert dataset["longitude"].item() == -70


@pytest.mark.parametrize(
    ("spelt", "meant"),
    [
        ("°C", "celsius"), ("deg C", "celsius"), ("µM", "mmol m-3"), ("mS/cm", "0.1 S m-1"),
        ("mg/m³", "1e-6 kg m-3"), ("db", "1e4 Pa"), ("µatm", "0.101325 Pa"), ("%", "0.01"),
        ("ppm", "1e-6"), ("mmol m⁻² d⁻¹", "mmol/m2/day"), ("kn", "1852 m/h"),
    ],
)  # fmt: skip
def test_units_mean_the_same_to_udunits(spelt, meant):
    assert Unit(udunits(spelt)).convert(3.0, Unit(meant)) == pytest.approx(3)
