import csv

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrue import SeatrueError, read
from seatrue.files import write_table


def cells(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


@given(st.lists(st.floats(allow_infinity=False), min_size=1, max_size=20))
def test_floats_are_exact(tmp_path, values):
    write_table(pd.DataFrame({"x": values}), tmp_path / "a.csv")
    written = [float(cell) for (cell,) in cells(tmp_path / "a.csv")[1:]]
    assert np.array_equal(written, values, equal_nan=True)


@given(st.lists(st.text('ab,"\n\r é=+-@1.(', max_size=6), min_size=1, max_size=6))
def test_text_survives_and_never_starts_a_formula(tmp_path, texts):
    write_table(pd.DataFrame({"n": 1, "text": texts}), tmp_path / "a.csv")
    written = [cell for _, cell in cells(tmp_path / "a.csv")[1:]]
    assert [cell.removeprefix("'") for cell in written] == texts
    for cell in written:
        assert not cell.lstrip().startswith(("=", "@"))
        assert not (cell.startswith(("+", "-")) and set(cell) & set("ab(@="))


def test_formulas_are_guarded_in_names_too_and_read_back(tmp_path):
    texts = ["=SUM(A1)", "+A1", "-2+3", "@x", "-e1", "plain", "-1.5e-3"]
    write_table(pd.DataFrame({"=1+1": texts, "x": -1.5}), tmp_path / "a.csv")
    guarded = [first.startswith("'") for first, _ in cells(tmp_path / "a.csv")]
    assert guarded == [True] * 6 + [False] * 2
    assert read(tmp_path / "a.csv")["=1+1"].tolist() == texts


@pytest.mark.parametrize("suffix", [".csv", ".TSV", ".parquet", ".nc"])
def test_round_trip(tmp_path, suffix):
    table = pd.DataFrame(
        {
            "time": pd.to_datetime(["2024-05-13T10:00:00.25Z", None]).as_unit("us"),
            "id": [300534062034380, np.nan],
            "site": [None, "Å, b"],
            "x": [0.1 + 0.2, 1e-300],
        }
    )
    table.attrs["units"] = {"x": "µmol/kg"}
    write_table(table, path := tmp_path / f"a{suffix}")
    again = read(path)
    pd.testing.assert_frame_equal(again, table, check_exact=True)
    if suffix == ".csv":
        assert cells(path)[1][:2] == ["2024-05-13T10:00:00.250Z", "300534062034380"]
    elif suffix != ".TSV":
        assert again.attrs["units"] == {"x": "µmol/kg"}


def test_a_format_that_is_not_written(tmp_path):
    with pytest.raises(SeatrueError, match=r"writes no \.xlsx"):
        write_table(pd.DataFrame({"x": [1]}), tmp_path / "a.xlsx")
    assert not list(tmp_path.iterdir())
