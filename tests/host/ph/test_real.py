"""Accuracy on the estuary sondes, by the protocol of tools/scores/ph.py."""

import numpy as np
import pytest

from scores import ph
from seatrue.ph.departure import episodes
from seatrue.validation import coverage, rms


@pytest.fixture(scope="module")
def tables(data):
    return [ph.load(site) for site in ph.SITES]


def test_the_default_beats_linear_regression(tables):
    ratios = []
    for table in tables:
        got = ph.blocked(table)
        errors = got.ph_predicted - table.ph
        assert errors.notna().all()
        assert 0.85 < coverage(errors, got.ph_predicted_uncertainty) < 0.95
        assert episodes(got.ph_departed.to_numpy() == 1) <= 1
        ratios.append(rms(errors) / ph.linear_rmse(table))
    assert max(ratios) <= 1
    assert np.sqrt(np.prod(ratios)) <= 0.93


@pytest.mark.parametrize("method", ["softmax", "svm"])
def test_classifiers_are_about_ten_points_above_the_majority(tables, method):
    for table in map(ph.five_classes, tables):
        accuracy = 100 * (ph.blocked(table, method=method).ph_predicted == table.ph).mean()
        assert round(accuracy - ph.majority_accuracy(table)) >= 10


def test_a_drift_is_flagged_and_the_untouched_series_is_not(tables):
    for table in tables:
        false_alarms, _, delays = ph.drift(table)
        assert false_alarms == 0
        assert all(delay < 21 for delay in delays)


def test_a_months_record_gives_a_fair_interval_and_few_false_alarms(tables):
    covered, alarmed = np.mean([ph.short_records(table, 30) for table in tables], axis=0)
    assert covered > 0.8
    assert alarmed < 0.1
