from functools import partial

import numpy as np
import pytest

from rig import single
from scores.board import CASES, case, run_in_firmware, worst_sd
from seatrue_shared.bundle import Bundle


@pytest.mark.parametrize("name", CASES)
def test_each_model_stays_within_a_thousandth_of_an_sd(data, name):
    assert 0 < worst_sd(name) < 1e-3


@pytest.mark.micropython
@pytest.mark.parametrize("name", ["linear spectral, meat", "pH, auto", "flux", "Kalman filter"])
def test_each_kind_of_model_goes_through_the_firmware_to_the_store(data, name):
    assert worst_sd(name, partial(run_in_firmware, 320), 40) < 1e-9


def test_the_gam_has_ion_currents_drift_lags_and_a_year(data):
    bundle, samples, _ = case("GAM with drift and lags")
    steps = Bundle(bundle).manifest["steps"]
    assert {"elapsed", "delay", "average"} <= {step.get("kind", step["op"]) for step in steps}
    assert 1e-11 < samples[0][1]["mz32"] < 1e-10
    assert samples[-1][0] - samples[0][0] > 365 * 86_400_000


def test_the_rig_rounds_as_float32_does():
    made = single.execute(
        "from math import exp\n"
        "total = 1e8\ntotal += 1\n"
        "found = [total, 1 / 3 * 0.1, sum([1e8, 1.0, -1e8]), 1e-11**4, exp(0.5), 2**40 + 1,\n"
        "    1_700_000_001_000 / 1000 - 1_700_000_000]"
    )
    f = np.float32
    assert made.found[:4] == [1e8, f(1) / f(3) * f(0.1), 0, f(float(f(1e-11)) ** 4)]
    assert made.found[4:6] == [float(f(np.exp(0.5))), 2**40 + 1]
    assert made.found[6] != 1
