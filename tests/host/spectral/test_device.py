import json

import numpy as np
import pandas as pd
import pytest

import seatrue
from rig.node import through_node
from scores.spectral import cases, single_precision_error
from seatrue.spectral import SpectralCalibration
from seatrue.spectral.simulate import example

TABLE = example(rows=60, channels=48)
CHANNELS = list(TABLE.columns[2:])
NEW = example(1, rows=12, channels=48)[CHANNELS].copy()
NEW.iloc[1, 20:24] += 0.05
NEW.iloc[2] *= 5
NEW.iloc[3] = 0.7
NEW.iloc[4, 9] = np.nan
NEW.iloc[5, 0] = np.nan  # which does not matter where that channel is not read
NEW.iloc[6, 30] = -1

ON_BOARD = """
import json, sys
from seatrue_shared.bundle import Bundle
runner = Bundle(open(sys.argv[1], "rb").read()).start()
for line in open(sys.argv[2]):
    print(json.dumps(runner.run(0, {"spectrum": [float(x) for x in line.split()]})))
"""


def fitted(method, **options):
    return SpectralCalibration(method, "nitrate", split=None, **options).fit(TABLE)


def assert_alike(got, model, tolerance=1e-8):
    expected = model.outputs(NEW)
    assert set(expected.nitrate_predicted_flag) == {1, 3, 9}
    got = got[expected.columns].to_numpy(dtype=float)
    np.testing.assert_allclose(got, expected, rtol=0, atol=tolerance * model.sd_)


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("auto", {}),
        ("auto", {"snv": True, "wavelength_range": (215, 300)}),
        ("auto-linear", {"absorbance": True}),
        ("psr-nas", {"derivative": 2}),
        ("pcr", {"snv": True, "window": 5}),
    ],
)
def test_a_bundle_gives_the_models_outputs(method, options, tmp_path):
    model = fitted(method, **options)
    seatrue.convert(model, tmp_path / "b")
    assert_alike(seatrue.run_bundle(tmp_path / "b", NEW), model)


def test_a_derivative_costs_the_node_nothing():
    steps = fitted("pls", derivative=2).program().steps
    assert [step["op"] for step in steps] == ["affine", "affine", "novelty"]


def test_micropython_is_pointed_to_the_linear_form():
    with pytest.raises(seatrue.SeatrueError, match="--method auto-linear"):
        fitted("auto").program("micropython")


@pytest.mark.micropython
@pytest.mark.parametrize("options", [{"wavelength_range": (215, 300)}, {"absorbance": True}])
def test_the_linear_form_runs_on_micropython(micropython, options, tmp_path):
    model = fitted("auto-linear", **options)
    seatrue.convert(model, tmp_path / "b", target="micropython")
    np.savetxt(tmp_path / "x", NEW)
    printed = micropython("-c", ON_BOARD, tmp_path / "b", tmp_path / "x")
    assert_alike(pd.DataFrame(map(json.loads, printed.splitlines())), model)


def test_the_linear_form_survives_single_precision(data):
    for _, target, train, test in list(cases())[::3]:
        assert 0 < single_precision_error(target, train, test) < 1e-3


def test_a_spectrum_over_a_pty_gives_the_hosts_value(broker, tmp_path):
    model = fitted("auto", wavelength_range=(212, 400))
    seatrue.convert(model, tmp_path / "b")
    lines = NEW.to_csv(header=False, index=False).splitlines()
    fields = [{"name": "spectrum", "size": 48}]
    exported = through_node(tmp_path, broker.url, lines, fields, [tmp_path / "b"])
    assert_alike(exported, model, 1e-5)
    assert_alike(model.outputs(exported), model)
