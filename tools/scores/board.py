"""Each kind of model that a board runs, in single precision against the host's double.

With SEATRUE_MICROPYTHON naming a single-precision build of the unix port, that is scored too.
"""

import json
import os
import subprocess
import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd

from rig import DATA, ROOT, single
from scores import Row
from scores.bias import SWIMS_INPUTS, SWIMS_TRAINING_ROWS, swims
from seatrue import streaming
from seatrue.conversion import convert
from seatrue_shared.bundle import Bundle

_SCRIPT = """
import json, struct, sys
from seatrue_shared.bundle import Bundle
bundle = Bundle(open(sys.argv[1], "rb").read())
runner = bundle.start()
for line in sys.stdin:
    result = runner.run(*json.loads(line))
    values = [result[spec["name"]] for spec in bundle.outputs]
    print(json.dumps([x if x is None else struct.pack("d", x).hex() for x in values]))
"""


def _and_a_year_on(table):
    table = table.assign(time=pd.to_datetime(table["time"], utc=True))
    later = table.assign(time=table["time"] + pd.Timedelta(days=366))
    return pd.concat([table, later], ignore_index=True)


def _gam():
    from seatrue.bias import GamBias

    lags = {"delays": {"water_temp": 20}, "averages": {"pressure": 60}}
    model = GamBias("mz32", SWIMS_INPUTS, "time", drift="on", select=False, memory=False, **lags)
    return model.fit(swims()[:SWIMS_TRAINING_ROWS]), _and_a_year_on(swims()[-600:])


def _spectral(name, target, method, **options):
    from seatrue.spectral import SpectralCalibration

    table = pd.read_csv(DATA / "tables" / f"spectra_{name}.csv")
    return SpectralCalibration(method, target, split=None, **options).fit(table), table[:60]


def _ph(method):
    from seatrue.ph import PhModel

    table = pd.read_csv(DATA / "tables" / "ph_inlet.csv")
    model = PhModel("ph", ["salinity", "temp", "oxygen", "depth"], "time", method, folds=3)
    return model.fit(table[:3000]), _and_a_year_on(table[3000:3400])


def _flux():
    from seatrue.pco2 import AirSeaFlux, simulate

    table = simulate.example()
    return AirSeaFlux().fit(table), table[:400]


def _kalman():
    """Simulated drifters, strung together and repeated until they have drifted for a year."""
    from seatrue.tracks import TrackModel, simulate

    table = simulate.example()
    model = TrackModel(["chl", "sst", "u", "v"], log=["chl"], latents=3, horizon=3).fit(table)
    step = pd.Timedelta(milliseconds=model.step_ms_)
    times = pd.date_range("2026-01-01", "2027-01-02", freq=step, tz="UTC")
    rows = table.iloc[np.arange(len(times)) % len(table)].reset_index(drop=True)
    return model, rows.assign(id=table["id"].iloc[0], time=times)


CASES = {
    "GAM with drift and lags": _gam,
    "linear spectral, meat": partial(_spectral, "meat", "fat", "auto-linear"),
    "PLS after SNV, biscuit": partial(_spectral, "biscuit", "fat", "pls", snv=True),
    **{f"pH, {method}": partial(_ph, method) for method in ("auto", "mlr", "softmax", "svm")},
    "flux": _flux,
    "Kalman filter": _kalman,
}


@cache
def case(name):
    """The bundle for the default target, samples for it, and the host's outputs for those."""
    model, table = CASES[name]()
    with tempfile.TemporaryDirectory() as folder:
        convert(model, path := Path(folder, "model.bundle"))
        data = path.read_bytes()
    manifest = Bundle(data).manifest
    time_ms, (rows,) = streaming.series(manifest, table)
    inputs = {spec["name"]: streaming.input_values(spec, table) for spec in manifest["inputs"]}
    samples = [(int(time_ms[i]), {k: v[i].tolist() for k, v in inputs.items()}) for i in rows]
    return data, samples, model.causal_outputs(table).iloc[rows]


def worst_sd(name, run=single.run_bundle):
    """The largest difference of any output on any row, in that output's standard deviations."""
    data, samples, expected = case(name)
    got = pd.DataFrame(run(data, samples), index=expected.index, dtype=float)
    worst = 0.0
    for spec in Bundle(data).outputs:
        ours, theirs = got[spec["name"]], expected[spec["name"]]
        if theirs.isna().all() or not ours.isna().equals(theirs.isna()):
            return np.inf
        worst = max(worst, (ours - theirs).abs().max() / spec["sd"])
    return worst


def run_under(binary, data, samples):
    from seatrue_shared.wire.topics import finite

    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(data)
        printed = subprocess.run(
            [binary, "-c", _SCRIPT, file.name],
            input="".join(json.dumps(finite(sample)) + "\n" for sample in samples),
            env={"MICROPYPATH": str(ROOT / "shared")},
            stdout=subprocess.PIPE,
            text=True,
            check=True,
        ).stdout
    names = [spec["name"] for spec in Bundle(data).outputs]
    rows = (
        [x and np.frombuffer(bytes.fromhex(x))[0] for x in json.loads(line)]
        for line in printed.splitlines()
    )
    return [dict(zip(names, row, strict=True)) for row in rows]


def run():
    binary = os.environ.get("SEATRUE_MICROPYTHON")
    for name in CASES:
        yield Row(f"Single precision, {name}: largest error, sd", worst_sd(name), "0.001")
        if binary:
            yield Row(
                "  under that MicroPython", worst_sd(name, partial(run_under, binary)), "0.001"
            )
