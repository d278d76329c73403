import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrue import SeatrueError, read
from seatrue.files import join

SECONDS = st.lists(st.integers(0, 100), min_size=1, max_size=12, unique=True)


def series(seconds, **values):
    return pd.DataFrame({"time": pd.to_datetime(seconds, unit="s", utc=True), **values})


@pytest.fixture
def saved(tmp_path):
    def save(**tables):
        for name, table in tables.items():
            table.to_csv(tmp_path / f"{name}.csv", index=False)
        return [tmp_path / f"{name}.csv" for name in tables]

    return save


@given(SECONDS, SECONDS, st.integers(0, 20))
def test_join_agrees_with_a_search_of_all_pairs(own, other, reach):
    other = [*other, own[0]]
    result = join(series(own, own=own), series(other, other=other), reach)
    apart = abs(np.subtract.outer(own, other)).min(axis=1)
    assert result["own"].tolist() == own
    expected = np.where(apart <= reach, apart, np.nan)
    assert np.array_equal(abs(result["other"] - own), expected, equal_nan=True)


def test_once_gives_a_lab_value_to_one_row():
    result = join(series([0, 10, 20]), series([12], lab=[7.0]), "1min", once=True)
    assert result["lab"].notna().tolist() == [False, True, False]


def test_a_sensor_and_its_reference(saved):
    sensor = series([0, 60, 120, 180], o2=[1, 2, 3, 4], temp=5)
    paths = saved(sensor=sensor, winkler=series([70, 900], O2=[2.5, 9]))
    table = read(paths)
    assert list(table) == ["time", "o2", "temp", "O2_winkler"]
    assert table["O2_winkler"].fillna(0).tolist() == [0, 2.5, 0, 0]
    assert "within 30 s: 1 of 4 rows" in table.attrs["notes"][-1]
    with pytest.raises(SeatrueError, match=r"nearest are 10 s apart.*--tolerance"):
        read(paths, tolerance="5s")
    with pytest.raises(SeatrueError, match="no length of time"):
        read(paths, tolerance="soon")


def test_alike_files_stack_and_stacks_join(saved):
    may, june = series([0, 60], a=1, b=2), series([120, 180], B=4, A=3, c=5)
    table = read(saved(may=may, lab=series([180], lab=9), june=june))
    assert table["a"].tolist() == [1, 1, 3, 3]
    assert table["lab"].fillna(0).tolist() == [0, 0, 0, 9]


def test_same_columns_join_when_asked(saved):
    paths = saved(one=series([0, 60], temp=1), two=series([0, 60], temp=2))
    assert read(paths).shape == (4, 2)
    for options in ({"combine": "join"}, {"tolerance": "1s"}):
        assert read(paths, **options)["temp_two"].tolist() == [2, 2]


def test_files_that_do_not_go_together(saved, tmp_path):
    with pytest.raises(SeatrueError, match=r"two\.csv: It has no times"):
        read(saved(one=series([0], a=1), two=pd.DataFrame({"b": [1]})))
    for name, unit in (("c", "degC"), ("f", "degF")):
        (tmp_path / name).write_text(f"time,temp\nUTC,{unit}\n2024-05-13,1\n")
    with pytest.raises(SeatrueError, match="'temp' is in degF, but in degC"):
        read([tmp_path / "c", tmp_path / "f"])
