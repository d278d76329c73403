import numpy as np
import pytest
from sklearn import metrics

from seatrue import SeatrueError, validation


def test_blocks_are_contiguous_and_groups_stay_whole():
    assert list(validation.blocks(7, 3)) == [0, 0, 0, 1, 1, 2, 2]
    assert list(validation.by_group(["c", "a", "b", "a", "c"], 2)) == [0, 0, 1, 0, 0]
    with pytest.raises(SeatrueError, match="3 rows cannot make 5 folds"):
        validation.blocks(3, 5)
    with pytest.raises(SeatrueError, match="one group"):
        validation.by_group([1, 1], 2)


def test_scores_equal_scikit_learns_on_the_rows_that_are_present():
    observed, predicted = np.random.default_rng(0).normal(size=(2, 50))
    score = validation.score(np.append(observed, np.nan), np.append(predicted, 1))
    assert score.rows == 50
    assert score.rmse == pytest.approx(metrics.root_mean_squared_error(observed, predicted))
    assert score.mae == pytest.approx(metrics.mean_absolute_error(observed, predicted))
    assert score.r2 == pytest.approx(metrics.r2_score(observed, predicted))
    assert score.bias == pytest.approx(predicted.mean() - observed.mean())


def test_an_interval_covers_nine_in_ten_new_residuals():
    seen, new = np.random.default_rng(0).standard_t(3, size=(2, 5000))
    assert validation.coverage(new, validation.half_width(seen)) == pytest.approx(0.9, abs=0.015)
