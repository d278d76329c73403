import numpy as np
import pytest

from seatrue import SeatrueError, columns


def column(read_text, *cells, name="x", **options):
    text = f"n\t{name}\n" + "".join(f"{i}\t{cell}\n" for i, cell in enumerate(cells))
    return [None if value != value else value for value in read_text(text, **options)[name]]


WORDS = ["", "NA", "NAN", "n/a", "MM", "--", "#DIV/0!", "INF"]
NINES = ["-9999", "-999.9", "-99.99", "9999", "999.9999", "-1e34", "9.96921e36"]


@pytest.mark.parametrize("mark", WORDS + NINES)
def test_missing_marks(read_text, mark):
    assert column(read_text, 1.5, mark, 2.5) == [1.5, None, 2.5]


@pytest.mark.parametrize(
    "values", [(-998.0, -999.0, -950.0), (1001.2, 999.9, 999.0), (3, 9999, 7), (-99.9, -99.9)]
)
def test_nines_among_their_like_are_values(read_text, values):
    assert column(read_text, *values) == list(values)


def test_given_marks_replace_the_guessed_ones(read_text):
    cells = column(read_text, 1.5, "-1.00", "err", -9999, missing=["-1", "ERR"])
    assert cells == [1.5, None, None, -9999]


def test_a_garbled_cell_is_missing_and_named(read_text, caplog):
    assert column(read_text, 1.5, "1.2.3x", 2.5, 3) == [1.5, None, 2.5, 3]
    assert "'1.2.3x': line 3" in caplog.text
    assert column(read_text, 1.5, "<0.1", 2.5, 3, intact=True) == [1.5, "<0.1", 2.5, 3]


def test_other_ways_to_write_a_number(read_text):
    assert column(read_text, "(1.5)", "2.5-", "１２", "1.5D+02", " +3 ") == [-1.5, -2.5, 12, 150, 3]


def test_south_and_west_are_negative(read_text):
    table = read_text("lat,lon\n44.5°S,124.25°W\n0.5° N,124.5°W\n")
    assert table.to_numpy().tolist() == [[-44.5, -124.25], [0.5, -124.5]]


def test_a_number_with_both_marks_is_read_beside_points(read_text):
    assert read_text("a;b;c\n1.023,46;5,5;1.25\n").iloc[0].tolist() == [1023.46, 5.5, 1.25]


@pytest.mark.parametrize("mark", [-6999, -7999])
def test_campbells_marks(read_text, mark):
    assert read_text(f"x\n1.5\n{mark}\n2.5\n")["x"].dropna().tolist() == [1.5, 2.5]


def test_one_mistyped_comma_leaves_the_points_alone(read_text):
    table = read_text("lat;x\n60.011;1.125\n60.012;1,25\n60.013;1.375\n")
    assert table.to_numpy().tolist() == [[60.011, 1.125], [60.012, 1.25], [60.013, 1.375]]


def test_a_comma_that_could_be_either_is_asked_about(read_text):
    with pytest.raises(SeatrueError, match=r"Line 2 has '1,234'.*--decimal"):
        column(read_text, "1,234", "2,345")
    assert column(read_text, "1,234", "2,345", decimal=",") == [1.234, 2.345]
    assert column(read_text, "1,234", "2,345", decimal=".") == [1234, 2345]
    assert column(read_text, "1,234", "0,345") == [1.234, 0.345]
    assert column(read_text, "1,234", "1,002,345.5") == [1234, 1002345.5]


@pytest.mark.parametrize(
    "ids", [("007", "012"), ("101", "102", "A7"), ("1E5", "2E3"), ("12345678901234567890", "1")]
)
def test_ids_that_numbers_would_change_stay_text(read_text, ids):
    assert column(read_text, *ids, name="drifter_id") == list(ids)


def test_long_ids_are_exact_and_rounded_ones_are_pointed_out(read_text, caplog):
    assert column(read_text, 300534062034381, "", name="id") == [300534062034381, None]
    assert not caplog.text
    column(read_text, "3.00534E+14", "3.00534E+14", name="id")
    assert "rounded the ids" in caplog.text


def test_columns_are_found_as_users_spell_them(read_text):
    table = read_text("Stamp,O3 (ppb),water_temp,water_temp\n2024-05-13 10:00,1,2,3\n")
    names = ["Stamp", "o3", "O3 （ppb）", "Water Temp ", "water_temp_2"]
    found = ["time", "O3 (ppb)", "O3 (ppb)", "water_temp", "water_temp_2"]
    assert [columns.find(table, name) for name in names] == found
    assert np.array_equal(columns.matrix(table, names[1:]), [[1, 1, 2, 3]])
    with pytest.raises(SeatrueError, match="Did you mean 'Stamp'"):
        columns.find(table, "Stmap")
