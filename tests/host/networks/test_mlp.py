import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from seatrue import SeatrueError
from seatrue.networks import fit_mlp
from seatrue.networks.rounding import round_layer
from seatrue.validation import rms
from seatrue_edge.tflite import TfliteStep

NAMES = ["current", "temperature", "pressure"]
SETTINGS = {"hidden": (24, 24), "members": 2, "batch": 64, "epochs": 15, "learning_rate": 0.01}


def surface(rows, seed):
    u = np.random.default_rng(seed).uniform(-1, 1, (rows, 3))
    return u * [1e-11, 10, 500] + [5e-11, 15, 600], 400 + 30 * (
        np.sin(3 * u[:, 0]) + u[:, 1] * u[:, 2]
    )


@pytest.fixture(scope="module", params=["relu", "tanh"])
def net(request):
    paper = {"optimizer": "rmsprop", "dropout": (0, 0.02), "epochs": 40}
    extra = paper if request.param == "tanh" else {}
    return fit_mlp(*surface(2000, 0), activation=request.param, **SETTINGS | extra)


def on_device(net, x, quantize):
    step, results = TfliteStep(net.step(NAMES, "y", quantize)), []
    for row in x.tolist():
        values = dict(zip(NAMES, row, strict=True))
        flag = step.run(values, 0)
        results.append((values["y"], flag))
    return np.array(results).T


def test_learns_a_curved_surface_in_any_units(net):
    x, y = surface(3000, 1)
    assert rms(net.predict(x) - y) < 0.15 * y.std()
    assert net.curve[-1] < net.curve[0] / 2
    assert rms(np.subtract(*net.member_predictions(x))) > 0.01


@pytest.mark.parametrize(
    ("quantize", "sd"), [("float32", 1e-5), ("int16x8", 0.005), ("int8", 0.06)]
)
def test_the_runtime_agrees_with_numpy(net, quantize, sd):
    x, y = surface(500, 2)
    got, flags = on_device(net, x, quantize)
    assert rms(got - net.predict(x)) < sd * y.std()
    assert (flags == 1).all()


def test_far_inputs_are_held_alike_and_flagged_and_missing_ones_give_nothing(net):
    x = np.array([[5e-11, 90, 600], [-1, 15, 600], [5e-11, np.nan, 600]])
    got, flags = on_device(net, x, "int16x8")
    np.testing.assert_allclose(got, net.predict(x), atol=1)
    assert flags[:2].tolist() == [3, 3]
    assert np.isnan(got[2])


def test_buffers_are_aligned_and_versions_true(net):
    data = net.step(NAMES, "y")["model"]
    model, start = schema.Model.GetRootAs(data), np.frombuffer(data, np.uint8).ctypes.data
    buffers = [model.Buffers(i).DataAsNumpy() for i in range(1, model.BuffersLength())]
    assert {(buffer.ctypes.data - start) % 16 for buffer in buffers} == {0}
    first = model.OperatorCodes(0)
    assert (first.BuiltinCode(), first.Version()) == (schema.BuiltinOperator.FULLY_CONNECTED, 7)


def test_compensated_rounding_beats_plain_rounding():
    random = np.random.default_rng(0)
    x = 1 + np.tanh(random.normal(size=(2000, 5)) @ random.normal(0, 0.4, (5, 40)))
    weights, bias = random.normal(size=(40, 8)), np.zeros(8)
    whole, scale, corrected = round_layer(x[:1000], weights, bias, np.zeros(8))
    assert (whole == np.rint(whole)).all() and np.abs(whole).max() <= 127
    plain = x[1000:] @ (np.rint(weights / scale) * scale - weights)
    assert rms(x[1000:] @ (whole * scale - weights) + corrected) < rms(plain) / 3


def test_a_seed_repeats_and_weights_count():
    x, y = surface(400, 0)
    y[::2] += 100
    weight = np.arange(400) % 2
    a, b, c = (
        fit_mlp(x, y, **SETTINGS, sample_weight=weight, seed=s).predict(x) for s in (1, 1, 2)
    )
    assert (a == b).all() and (a != c).any()
    assert abs(np.mean(a - y, where=weight == 1)) < 10


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"learning_rate": 1e4}, "diverged.*Lower the learning rate"),
        ({"dropout": 1.0}, "dropout"),
        ({"hidden": (0,)}, "units"),
        ({"activation": "tan"}, "Did you mean 'tanh'"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(SeatrueError, match=message):
        fit_mlp(*surface(200, 0), **SETTINGS | options)
