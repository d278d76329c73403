"""Training beside Keras, and the memory of a long map."""

import os
import subprocess
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from benchmarks import Row
from rig import SEATRUE
from seatrue.networks import fit_mlp
from seatrue.pco2 import Pco2Network, simulate, write_map
from seatrue.pco2.recipes import RECIPES

ROWS, FEATURES, EPOCHS = 40_000, 22, 25  # the size of SOCAT south of 35°S, and the default fit
NETWORK = RECIPES["ensemble"].network | {"members": 1, "epochs": EPOCHS}


def problem():
    x = np.random.default_rng(0).normal(size=(ROWS, FEATURES)).astype(np.float32)
    y = np.sin(x[:, 0]) + x[:, 1] * x[:, 2]
    return x, y / y.std()


def ours():
    import seatrue.networks.training  # noqa: F401  Neither side is timed on its imports.

    x, y = problem()
    start = time.perf_counter()
    network = fit_mlp(x, y, **NETWORK)
    return time.perf_counter() - start, np.std(network.predict(x) - y)


def theirs():
    import keras

    x, y = problem()
    start = time.perf_counter()
    layers = [keras.Input((FEATURES,))]
    for units in NETWORK["hidden"]:
        layers += [keras.layers.Dense(units, "relu"), keras.layers.Dropout(NETWORK["dropout"])]
    network = keras.Sequential([*layers, keras.layers.Dense(1)])
    rate = keras.optimizers.schedules.CosineDecay(NETWORK["learning_rate"], EPOCHS * ROWS // 256)
    optimizer = keras.optimizers.AdamW(rate, weight_decay=NETWORK["weight_decay"])
    optimizer.exclude_from_weight_decay(var_names=["bias"])
    network.compile(optimizer, "mse")
    network.fit(x, y, batch_size=256, epochs=EPOCHS, verbose=0)
    return time.perf_counter() - start, np.std(np.ravel(network(x)) - y)


def alone(work):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(work).result()


def write_inputs(folder):
    """Grids of 5°, which the map interpolates: 210 years of them at 1° would take 2 GB."""
    write_map(simulate.ocean(1998, 2207, resolution=5), folder / "ocean.nc")
    inputs = ["sst", "salinity", "mld", "chl"]
    small = Pco2Network(inputs=inputs, members=1, hidden=(16,), epochs=5, folds=2)
    small.fit(simulate.example()).save(folder / "model")


def mapped(folder, last_year):
    """Peak MB and seconds of the command."""
    region = ["--region", "-90", "-35", "-180", "180", "--end", str(last_year)]
    command = ["pco2", "map", "model", "ocean.nc", *region, "--no-report", "--out", "map.nc"]
    start = time.perf_counter()
    child = subprocess.Popen([*SEATRUE, *command], cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0
    return usage.ru_maxrss / 1024, time.perf_counter() - start


def run():
    (our_s, our_error), (their_s, their_error) = alone(ours), alone(theirs)
    yield Row(
        "pco2 training against Keras",
        their_s / our_s,
        2,
        f"{our_s:.1f} s and {their_s:.1f} s for {EPOCHS} epochs of {ROWS:,} rows, compiling "
        f"included; RMSE {our_error:.3f} and {their_error:.3f}",
    )
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            pool.submit(write_inputs, folder).result()  # a child's peak starts at its parent's size
        (short_mb, short_s), (long_mb, long_s) = mapped(folder, 2018), mapped(folder, 2207)
    yield Row(
        "pco2 map of 21 years within 1 GB",
        1000 / short_mb,
        1,
        f"{short_mb:.0f} MB and {short_s:.0f} s for 1° cells south of 35°S, with flux, from "
        "simulated 5° grids and a small network",
    )
    yield Row(
        "pco2 map of 210 years within 1.2 times that memory",
        1.2 * short_mb / long_mb,
        1,
        f"{long_mb:.0f} MB and {long_s:.0f} s",
    )
