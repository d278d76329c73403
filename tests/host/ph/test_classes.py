import numpy as np
import pytest

from seatrue import SeatrueError
from seatrue.ph.classes import find_classes

PH = np.repeat([7.7, 7.8, 7.9, 8.0, 8.1], [3, 20, 50, 40, 12])


def test_a_rare_level_joins_its_neighbour_and_is_named():
    classes = find_classes(PH, 10)
    assert classes.levels.tolist() == [7.8, 7.9, 8.0, 8.1]
    assert np.bincount(classes.of(PH)).tolist() == [23, 50, 40, 12]
    assert "Too rare for 10 folds" in classes.origin
    assert "7.7 (3 rows)" in classes.origin


def test_the_fullest_levels_take_in_the_tails():
    assert np.bincount(find_classes(PH, 10, count=3).of(PH)).tolist() == [23, 50, 52]


def test_a_reading_on_an_edge_is_in_the_class_above():
    classes = find_classes(PH, 10, edges=[8.0, 7.9])
    assert np.bincount(classes.of(PH)).tolist() == [23, 50, 52]
    assert classes.of(classes.levels).tolist() == [0, 1, 2]


def test_finely_resolved_ph_is_cut_into_equal_bands():
    ph = np.random.default_rng(0).normal(8, 0.002, 1000)
    classes = find_classes(ph, 10)
    assert np.bincount(classes.of(ph)).tolist() == [200] * 5
    assert len(set(classes.names)) == 5


@pytest.mark.parametrize(
    ("ph", "options", "message"),
    [
        (np.full(50, 8.0), {}, "pH is 8 in every usable row. That is one class only"),
        (PH, {"edges": [9]}, "one class only, as pH runs from 7.7 to 8.1"),
        (PH, {"edges": [7.75, 8]}, "from pH 0 to 7.75 is too rare: 10 folds need 10 .* has 3"),
        (np.repeat([8, 8.1], [90, 4]), {}, "pH 8.1, the second fullest, is too rare"),
        (PH, {"edges": [15]}, "between pH 0 and 14"),
        (PH, {"edges": [8], "count": 2}, "not both"),
        (PH, {"count": 1}, "2 to 25 classes"),
    ],
)
def test_refusals(ph, options, message):
    with pytest.raises(SeatrueError, match=message):
        find_classes(ph, 10, **options)
