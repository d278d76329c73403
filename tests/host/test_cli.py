import subprocess
import sys

import pandas as pd
import pytest

import seatrue
from rig import ROOT, SEATRUE
from seatrue import SeatrueError

FIT = ("fit", "bias", "tow.csv", "--target", "mz32", "--input", "pressure", "--no-report")


@pytest.fixture(autouse=True)
def folder(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cli("simulate", "bias", "--out", "tow.csv")


def run(*command):
    return subprocess.run(command, capture_output=True, text=True)


def test_an_error_is_one_line_and_writes_nothing(tmp_path):
    done = run(*SEATRUE, *FIT, "--input", "water_tmep", "--out", "m")
    assert done.returncode == 1
    assert done.stderr == "Error: There is no column 'water_tmep'. Did you mean 'water_temp'?\n"
    assert [path.name for path in tmp_path.iterdir()] == ["tow.csv"]


def test_help_imports_no_heavy_library():
    listed = run(sys.executable, "-X", "importtime", "-m", "seatrue", "--help")
    assert "demo" in listed.stdout
    assert not [name for name in ("numpy", "pandas", "rich") if f"| {name}\n" in listed.stderr]
    assert " numpy\n" not in listed.stderr


def test_a_plain_install_names_the_extra():
    code = "import sys; sys.modules['click'] = None; from seatrue.__main__ import main; main()"
    done = run(sys.executable, "-c", code)
    assert done.returncode == 1
    assert "seatrue[host]" in done.stderr
    assert "Traceback" not in done.stderr


def test_a_recipe_from_a_windows_editor_gives_defaults_that_options_override(cli, tmp_path):
    text = (ROOT / "models" / "bias.toml").read_text(encoding="utf-8")
    (tmp_path / "r.toml").write_text(f'files = ["tow.csv"]\n{text}', "utf-8-sig", newline="\r\n")
    cli(
        "fit",
        "bias",
        "--recipe",
        "r.toml",
        "--knots",
        5,
        "--unit",
        "uM",
        "--out",
        "m",
        "--no-report",
    )
    model = seatrue.load("m")
    assert (model.knots, model.valve, model.output_unit_) == (5, "valve", "uM")
    assert model.gain_ * model.level_ == pytest.approx(210)


@pytest.mark.parametrize(
    ("text", "message"),
    [("knot = 5", "Did you mean 'knots'"), ("knots = [5]", "takes one value"), ("=", "not TOML")],
)
def test_a_bad_recipe_names_its_mistake(cli, tmp_path, text, message):
    (tmp_path / "r.toml").write_text(text)
    with pytest.raises(SeatrueError, match=message):
        cli(*FIT, "--recipe", "r.toml", "--out", "m")


@pytest.mark.parametrize(("out", "message"), [("tow.csv", "already read"), ("no/m", "no folder")])
def test_a_fit_checks_its_destination_first(cli, out, message):
    with pytest.raises(SeatrueError, match=message):
        cli(*FIT, "--out", out)


def test_predict_keeps_every_row_in_its_place_with_a_model_and_its_bundle(cli):
    cli(*FIT, "--valve", "valve", "--out", "m")
    cli("convert", "m", "--out", "b")
    table = pd.read_csv("tow.csv").sample(200, random_state=0).reset_index(drop=True)
    table.loc[3, "time"], table.loc[5, "mz32"] = None, None
    table.to_csv("new.csv", index=False)
    results = []
    for name in "mb":
        assert "2 missing" in cli("predict", name, "new.csv", "--out", "out.csv")
        results.append(pd.read_csv("out.csv"))
        pd.testing.assert_frame_equal(results[-1][table.columns], table)
    pd.testing.assert_frame_equal(*results, rtol=1e-9, atol=1e-24)
