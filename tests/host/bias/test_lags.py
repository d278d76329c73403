import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from seatrue.bias.lags import Lag
from seatrue_shared.steps import build

samples = st.lists(
    st.tuples(
        st.sampled_from([0, 500, 1000, 1000, 3000, 60_000]), st.floats(-9, 9) | st.just(np.nan)
    )
)


@given(samples, st.sampled_from(["delay", "average"]), st.integers(1, 9000))
def test_arrays_and_the_step_agree_through_gaps_repeats_and_dropouts(rows, kind, ms):
    steps_ms, x = np.array(rows).reshape(-1, 2).T
    time_ms = np.cumsum(steps_ms).astype(np.int64)
    lag = Lag("x", kind, ms, 10_000)
    values, settling = lag.apply(x, time_ms)
    step = build(lag.step())
    for i in range(len(x)):
        sample = {"x": x[i]}
        assert step.run(sample, int(time_ms[i])) == (3 if settling[i] else 1)
        np.testing.assert_allclose(sample[lag.name], values[i], atol=1e-9)


def test_a_long_average_equals_the_recursion():
    x = np.random.default_rng(0).normal(size=5000)
    expected = [x[0]]
    for value in x[1:]:
        expected.append(expected[-1] + (1 - np.exp(-0.5)) * (value - expected[-1]))
    values, _ = Lag("x", "average", 2000, 10_000).apply(x, 1000 * np.arange(5000))
    np.testing.assert_allclose(values, expected, atol=1e-10)
