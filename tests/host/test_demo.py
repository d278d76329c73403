import re
from pathlib import Path

import pandas as pd
import pytest

from seatrue import SeatrueError
from seatrue.bias.simulate import example, tow
from seatrue.validation import rms


def test_the_demo_recovers_the_simulated_truth_through_a_real_node(cli, tmp_path):
    recipe = Path(__file__).parents[2] / "models" / "bias.toml"
    printed = cli("demo", "--out", tmp_path, "--recipe", recipe)
    records, truth = pd.read_csv(tmp_path / "records.csv"), example().query("valve == 0")
    assert list(pd.to_datetime(records.time)) == list(truth.time)
    assert rms(records.mz32_corrected - truth.oxygen.to_numpy()) < 0.5
    assert re.search(r"raw +[\d.]+", printed)
    assert "Simulated data" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_second_demo_takes_a_users_own_file(cli, tmp_path):
    names = {"mz32": 'MASS( 32 ) "a"', "pressure": "Druck [°]"}
    tow(2000, 0).rename(columns=names).to_csv(tmp_path / "own.csv", index=False)
    (tmp_path / ".seatrue-demo").touch()
    (tmp_path / "store.db").write_text("left by the first")
    options = ("--target", names["mz32"], "--input", names["pressure"], "--input", "board_temp")
    printed = cli("demo", "--out", tmp_path, "--data", tmp_path / "own.csv", *options)
    assert "stored 600 records" in printed
    raw, corrected = re.search(r"\nraw +(\S+).*\ncorrected +(\S+)", printed).groups()
    assert float(corrected) < float(raw) / 3


def test_the_demo_leaves_a_users_files_alone(cli, tmp_path):
    (tmp_path / "store.db").write_text("a year of data")
    with pytest.raises(SeatrueError, match=r"would replace .*store\.db"):
        cli("demo", "--out", tmp_path)
    assert (tmp_path / "store.db").read_text() == "a year of data"
