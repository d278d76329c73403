"""The GAM beside pyGAM: fitting with penalty selection, and one sample on a device."""

import resource
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import seatrue
from benchmarks import Row, seconds
from seatrue.bias import GamBias
from seatrue.validation import rms
from seatrue_edge.bundles import open_bundle

ROWS = 500_000
PEER_ROWS = 200_000  # all would take minutes. Scaling up flatters pyGAM, which grows faster.
INPUTS = [f"x{j}" for j in range(6)]


def correlates(rows):
    """Six slow cycles with noise, and a signal that bends with each."""
    random = np.random.default_rng(0)
    phase = np.arange(rows)[:, None] / random.uniform(60, 400, 6)
    x = np.sin(phase) + random.normal(0, 0.2, (rows, 6))
    bias = np.sin(2 * x[:, 0]) + x[:, 1] ** 2 + np.tanh(3 * x[:, 2]) + 0.3 * x[:, 3:].sum(axis=1)
    table = pd.DataFrame(x, columns=INPUTS).assign(signal=bias + random.normal(0, 0.1, rows))
    return table.assign(time=pd.date_range("2024", periods=rows, freq="s", tz="UTC"))


def run():
    table = correlates(ROWS + 10_000)
    train, test = table[:ROWS], table[ROWS:]
    model = GamBias("signal", INPUTS, "time")
    ours = seconds(lambda: model.fit(train), 5)
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024

    from pygam import LinearGAM

    peer, x, y = LinearGAM(), train[INPUTS].to_numpy(), train["signal"].to_numpy()
    theirs = seconds(lambda: peer.gridsearch(x[:PEER_ROWS], y[:PEER_ROWS], progress=False), 1)
    errors = [rms(p - test["signal"]) for p in (model.predict(test), peer.predict(test[INPUTS]))]
    yield Row(
        "GAM fit, 500,000 rows, against pyGAM's grid search",
        theirs * ROWS / PEER_ROWS / ours,
        200,
        f"{ours:.2f} s; pyGAM {theirs:.1f} s on {PEER_ROWS:,} rows, scaled up; "
        f"held-out RMSE {errors[0]:.4f} and {errors[1]:.4f}",
    )
    yield Row("GAM fit, 500,000 rows, within 1 GB", 1024 / peak_mb, 1, f"{peak_mb:.0f} MB")

    with tempfile.TemporaryDirectory() as folder:
        seatrue.convert(model, Path(folder, "gam.bundle"))
        _, runner = open_bundle(Path(folder, "gam.bundle"))
    samples = test[[*INPUTS, "signal"]].to_dict("records")
    ours = seconds(lambda: [runner.run(1000 * i, s) for i, s in enumerate(samples)]) / len(samples)
    theirs = seconds(lambda: [peer.predict(row[None]) for row in x[:100]]) / 100
    detail = f"{ours * 1e6:.1f} µs, flags and intervals included; pyGAM {theirs * 1e6:.0f} µs"
    yield Row("GAM step on a device, against pyGAM's predict", theirs / ours, 100, detail)
