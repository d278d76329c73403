import numpy as np
import pytest
from scipy.interpolate import make_smoothing_spline

from seatrue import validation
from seatrue.splines import Grams, Term
from seatrue_shared.steps import build


@pytest.fixture(scope="module")
def problem():
    random = np.random.default_rng(0)
    x = random.uniform(size=(300, 2))
    y = np.sin(6 * x[:, 0]) + x[:, 1] + random.normal(0, 0.1, 300)
    terms = [Term.fit(name, x[:, j], (0, 1), reach=0.5) for j, name in enumerate("ab")]
    return terms, x, y


def test_with_a_knot_at_every_row_it_is_scipys_smoothing_spline():
    x = np.linspace(0, 1, 30)
    y = np.cos(7 * x) + np.random.default_rng(0).normal(0, 0.2, 30)
    grams = Grams([Term.fit("x", x, (0, 1), knots=30)], x[:, None], y, np.zeros(30, dtype=int))
    fitted = grams.model(grams.solve(1e-5)[0]).predict(x[:, None])
    np.testing.assert_allclose(fitted, make_smoothing_spline(x, y, lam=30e-5)(x), atol=1e-6)


def test_errors_from_the_gram_matrices_equal_those_of_refitting(problem):
    terms, x, y = problem
    split = validation.blocks(300, 5)
    expected = []
    for train, test in validation.folds(split):
        grams = Grams(terms, x[train], y[train], 0 * train)
        model = grams.model(grams.solve(1e-4, ridge=0.1)[0])
        expected.append(np.mean((model.predict(x[test]) - y[test]) ** 2))
    np.testing.assert_allclose(Grams(terms, x, y, split).cross_validate(1e-4, ridge=0.1), expected)


def test_effective_freedom_runs_from_lines_to_all_coefficients(problem):
    grams = Grams(*problem, np.zeros(300, dtype=int))
    assert grams.fit_quality(1e4)[1] == pytest.approx(3, abs=1e-3)
    assert grams.fit_quality(0)[1] == pytest.approx(19, abs=1e-3)


def test_past_the_range_a_curve_is_never_steeper_than_its_trend_and_then_holds(problem):
    grams = Grams(*problem, np.zeros(300, dtype=int))
    model = grams.model(grams.solve(1e-6)[0])
    places = np.array([0, 1.05, 1.5, 99])
    wave, line = model.part(0, places), model.part(1, places)
    assert (
        wave[1] == pytest.approx(wave[2]) == wave[3]
    )  # it rises at its end, but falls from end to end
    assert 0.3 < line[2] - line[1] <= 0.5 * (line[1] - line[0]) + 1e-12
    assert line[2] == line[3]


def test_the_step_equals_the_model_inside_and_outside_the_range(problem):
    grams = Grams(*problem, np.zeros(300, dtype=int))
    model = grams.model(grams.solve(1e-6)[0])
    step = build(model.step("y"))
    x = np.vstack([np.random.default_rng(1).uniform(-1, 2, (200, 2)), [[0, 1], [np.nan, 0]]])
    for row, expected in zip(x, model.predict(x), strict=True):
        values = dict(zip("ab", row, strict=True))
        step.run(values, 0)
        np.testing.assert_allclose(values["y"], expected, atol=1e-12)
