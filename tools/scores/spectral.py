"""Every spectral method on 18 cases: six targets, every third row held out at three offsets."""

from dataclasses import asdict
from unittest.mock import patch

import numpy as np
import pandas as pd

from rig import DATA
from scores import Row
from seatrue.spectral import SpectralCalibration
from seatrue.spectral.methods import SETTINGS
from seatrue.spectral.pls import pls_coefficients, pls_held_out
from seatrue.spectral.ridge import rms_by_column
from seatrue.validation import rms
from seatrue_shared.runner import Runner

TARGETS = [
    ("leaf", "water"),
    ("biscuit", "fat"),
    ("biscuit", "water"),
    ("meat", "fat"),
    ("reservoir_iron", "iron"),
    ("reservoir_manganese", "manganese"),
]


def cases():
    for name, target in TARGETS:
        table = pd.read_csv(DATA / "tables" / f"spectra_{name}.csv")
        for offset in range(3):
            held = np.arange(len(table)) % 3 == offset
            yield name, target, table[~held], table[held]


def baseline(target, train, test):
    """The RMSEP of PLS, with 1 to 20 components by plain leave-one-out."""
    x, new = (t.filter(regex=r"^\d").to_numpy() for t in (train, test))
    y = train[target].to_numpy()
    count = 1 + rms_by_column(pls_held_out(x, y, np.arange(len(y)), 20)).argmin()
    beta = pls_coefficients(x - x.mean(axis=0), y - y.mean(), count)
    return rms((new - x.mean(axis=0)) @ beta + y.mean() - test[target])


def measure(method):
    """A row a case: RMSEP over that of PLS, the interval's coverage, and the share flagged good."""
    rows = []
    for name, target, train, test in cases():
        model = SpectralCalibration(method, target, split=None).fit(train)
        value, width, flag = model.outputs(test).to_numpy().T
        errors = value - test[target].to_numpy()
        ratio = rms(errors) / baseline(target, train, test)
        rows.append((f"{name} {target}", ratio, np.mean(abs(errors) <= width), np.mean(flag == 1)))
    return pd.DataFrame(rows, columns=["case", "ratio", "coverage", "good"])


def single_precision_error(target, train, test):
    """The linear form's worst error on a board, in deviations of the target.

    Python's floats yield to numpy's float32, so with such a spectrum every operation rounds.
    """
    model = SpectralCalibration("auto-linear", target, split=None).fit(train)
    runner = Runner(asdict(model.program("micropython")))
    spectra = test.filter(regex=r"^\d").to_numpy(np.float32)
    with patch("seatrue_shared.steps.affine.gather", lambda v, n: np.hstack([v[k] for k in n])):
        results = pd.DataFrame([runner.run(0, {"spectrum": spectrum}) for spectrum in spectra])
    assert results[f"{target}_predicted"].dtype == np.float32
    return (results.to_numpy() - model.outputs(test)).abs().max(axis=None) / model.sd_


def geometric_mean(ratios):
    return float(np.exp(np.log(ratios).mean()))


def run():
    worst = max(single_precision_error(*case[1:]) for case in cases())
    yield Row("spectral auto-linear: worst error in single precision, sd", worst, "≤ 0.001")
    for method in SETTINGS:
        table, default = measure(method), method == "auto"
        name = f"spectral {method}"
        yield Row(f"{name}: RMSEP over PLS", geometric_mean(table.ratio), "≤ 0.66" * default)
        yield Row(f"{name}: worst case", table.ratio.max(), "≤ 1.35" * default)
        yield Row(f"{name}: coverage of the 90% interval", table.coverage.mean())
        yield Row(f"{name}: held-out spectra flagged good", table.good.mean())
        for case, ratios in table.groupby("case", sort=False).ratio if default else ():
            yield Row(f"{name}: {case}", geometric_mean(ratios))
