import json
from array import array

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrue_shared import bundle, container
from seatrue_shared.errors import FormatError


def manifest(**changes):
    """y = 2 × the last second's x."""
    lag = {"op": "lag", "kind": "delay", "input": "x", "output": ".x", "ms": 1000, "gap_ms": 9000}
    weights = {"weights": array("d", [2]), "offsets": array("d", [0])}
    return {
        "method": "test",
        "inputs": [{"name": "x", "hold_ms": 5000}],
        "steps": [lag, {"op": "affine", "inputs": [".x"], "outputs": ["y"], **weights}],
        "outputs": [{"name": "y", "uncertainty": 0.5, "tolerance": 1e-6}],
        "vectors": {
            "time_ms": [0, 1000],
            "inputs": [array("d", [1, 5])],
            "outputs": [array("d", [2, 2])],
        },
        **changes,
    }


DATA = bundle.encode(manifest())
leaves = (
    st.none()
    | st.integers()
    | st.text()
    | st.binary()
    | st.lists(st.floats(allow_nan=False)).map(lambda numbers: array("d", numbers))
)
trees = st.recursive(leaves, lambda inner: st.lists(inner) | st.dictionaries(st.text("ab"), inner))


@given(trees)
def test_any_content_comes_back(content):
    assert container.unpack("model", 1, container.pack("model", 1, {"c": content})) == {
        "c": content
    }


def test_every_cut_and_every_flipped_byte_is_refused():
    for i in range(len(DATA)):
        for damaged in (DATA[:i], DATA[:i] + bytes([DATA[i] ^ 1]) + DATA[i + 1 :]):
            with pytest.raises(FormatError, match=r"damaged|not a seatrue bundle"):
                bundle.Bundle(damaged)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"steps": [{"op": "teleport"}]}, "needs the step 'teleport'"),
        ({"steps": [{"op": "__init__"}]}, "needs the step"),
        ({"steps": [{"op": "affine"}]}, "cannot run"),
        ({"steps": []}, "cannot run"),
        ({"steps": json.loads("[" * 50 + "]" * 50)}, "nested too deeply"),
        ({"steps": {"$array": ["d", 0, 8000]}}, "outside the file"),
        ({"vectors": {**manifest()["vectors"], "time_ms": []}}, "no test vectors"),
        ({"vectors": {**manifest()["vectors"], "time_ms": [0, 20_000]}}, "fails test vector 2"),
    ],
)
def test_a_bundle_that_cannot_be_trusted_is_refused_with_the_reason(changes, message):
    with pytest.raises(FormatError, match=message):
        bundle.Bundle(bundle.encode(manifest(**changes))).start()


def test_a_runner_starts_fresh_and_goes_on_from_a_snapshot():
    first, second = bundle.Bundle(DATA).start(), bundle.Bundle(DATA).start()
    assert first.run(2000, {}) == {"y": None, "y_uncertainty": None, "y_flag": 9}
    first.run(3000, {"x": 7.0})
    first.run(4000, {"x": 8.0})
    second.restore(json.loads(json.dumps(first.snapshot())))
    assert second.run(5000, {"x": None}) == {"y": 16.0, "y_uncertainty": 0.5, "y_flag": 3}
    assert second.run(6000, {"x": 1.0}) == {"y": 16.0, "y_uncertainty": 0.5, "y_flag": 1}
