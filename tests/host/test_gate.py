import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from seatrue.gate import Gate
from seatrue.streaming import run_manifest

NAN = np.nan
SPEC = {"name": "x", "range": [0, 10], "hold_ms": 2000}


def both_ways(spec, table):
    """Values and flags from the arrays, checked against the runner's."""
    time_ms = 1000 * np.arange(len(table))
    table = table.assign(time=pd.to_datetime(time_ms, unit="ms"))
    values, flags = Gate([spec]).apply(table, time_ms)
    manifest = {"time": "time", "inputs": [spec], "steps": [], "outputs": [{"name": "x"}]}
    streamed = run_manifest(manifest, table)
    np.testing.assert_array_equal(streamed.x, values[:, 0])
    np.testing.assert_array_equal(streamed.x_flag, np.where(np.isnan(values[:, 0]), 9, flags))
    return values[:, 0], list(streamed.x_flag)


def test_dropouts_and_spikes_are_bridged_briefly_and_never_flagged_good():
    values, flags = both_ways(SPEC, pd.DataFrame({"x": [NAN, 5, NAN, 99, NAN, 99, 12, 5]}))
    np.testing.assert_array_equal(values, [NAN, 5, 5, 5, NAN, 99, 12, 5])
    assert flags == [9, 1, 3, 3, 9, 3, 3, 1]


def test_a_nodes_flags_carry_over():
    table = pd.DataFrame({"x": [1, 2, 3, 4, 5], "x_flag": [4, 1, 2, 3, 4]})
    values, flags = both_ways(SPEC, table)
    assert (list(values), flags) == ([1, 2, 3, 4, 4], [4, 1, 1, 3, 3])


@given(
    st.lists(
        st.tuples(st.sampled_from([NAN, -50, -1, 0, 5, 10]), st.sampled_from([1, 2, 3, 4, 9])),
        min_size=1,
    ),
    st.sampled_from(
        [SPEC, {"name": "x"}, {**SPEC, "optional": True}, {"name": "x", "watched": True}]
    ),
)
def test_arrays_and_the_runner_agree(rows, spec):
    table = pd.DataFrame(rows, columns=["x", "x_flag"])
    _, flags = both_ways(spec, table)
    assert spec.get("watched") or not (np.array(flags)[table.x_flag >= 3] == 1).any()


def test_a_spike_does_not_stretch_the_training_range():
    x = np.append(np.linspace(0, 10, 500), 1e6)
    assert Gate.fit(pd.DataFrame({"x": x}), ["x"]).specs[0]["range"] == [-0.5, 10.5]
