import pandas as pd
import pytest

from rig import ROOT
from seatrue import load


@pytest.fixture
def csv(sonde, tmp_path):
    sonde[:1500].to_csv(tmp_path / "sonde.csv", index=False)
    return tmp_path / "sonde.csv"


def test_from_a_file_to_a_bundles_estimates(cli, csv, tmp_path):
    model, bundle = tmp_path / "ph.model", tmp_path / "ph.bundle"
    printed = cli("fit", "ph", csv, "--recipe", ROOT / "models" / "ph.toml", "--out", model)
    assert (
        printed.index("held-out blocks") < printed.index("majority") < printed.index("Optimistic")
    )
    page = (tmp_path / "ph.html").read_text(encoding="utf-8")
    for part in ("Balanced", "Confusion matrix", "Held-out estimates", "without oxygen", "Curves"):
        assert part in page
    cli("convert", model, "--out", bundle)
    for source in (model, bundle):
        cli("predict", source, csv, "--out", f"{source}.csv")
    pd.testing.assert_frame_equal(pd.read_csv(f"{model}.csv"), pd.read_csv(f"{bundle}.csv"))


def test_a_classifiers_options_reach_the_model_and_its_report(cli, csv, tmp_path):
    options = (
        "--input oxygen --input salinity --input chl --method softmax --edge 7.9 --edge 8.0 "
        "--class-weight 7.9=2 --scaling minmax --boxplot chl --folds 4 --repeats 1 "
        "--departure-limit 0.3 --departure-hours 6"
    )
    printed = cli("fit", "ph", csv, *options.split(), "--out", tmp_path / "m")
    assert "Removed by the box-plot filter" in printed
    model = load(tmp_path / "m")
    assert (model.class_weight, model.bands_.edges.tolist()) == ({7.9: 2}, [7.9, 8.0])
    assert str(model.departure_).endswith("0.3 from ph_predicted, on average over 6 h.")
    page = (tmp_path / "m.html").read_text(encoding="utf-8")
    for part in ("min-max scaling, λ =", "spread across folds", "Choice of penalty"):
        assert part in page
