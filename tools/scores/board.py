"""Each kind of model that a board runs, in single precision, and through the built firmware.

With SEATRUE_MICROPYTHON naming a single-precision build of the unix port, that is scored too.
"""

import json
import os
import re
import subprocess
import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd

from rig import DATA, ROOT, single
from rig.board import RunningBoard, built
from rig.broker import Mosquitto
from rig.node import wait_until
from scores import Row
from scores.bias import SWIMS_INPUTS, SWIMS_TRAINING_ROWS, swims
from seatrue import streaming
from seatrue.conversion import convert
from seatrue.fleet import Collector, Store
from seatrue_shared.bundle import Bundle
from seatrue_shared.wire.plain import iso_time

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


def worst_sd(name, run=single.run_bundle, most_rows=None):
    """The largest difference of any output on any row, in that output's standard deviations."""
    data, samples, expected = case(name)
    samples, expected = samples[:most_rows], expected[:most_rows]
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


def run_in_firmware(heap_kb, data, samples):
    """From a UART through mosquitto to the store. Raises MemoryError if the heap is too small."""
    bundle = Bundle(data)
    fields = ["time", *({k: s[k] for k in ("name", "size") if k in s} for s in bundle.inputs)]
    instrument = {"name": "s", "format": "delimited", "fields": fields, "time_field": "time"}
    pins = {"uart": {"s": {"id": 1, "tx": 4, "rx": 5}}}
    lines = [
        ",".join([iso_time(time_ms), *map(str, np.hstack(list(values.values())))])
        for time_ms, values in samples
    ]
    with tempfile.TemporaryDirectory() as scratch, Mosquitto(folder := Path(scratch)) as broker:
        (folder / "model.bundle").write_bytes(data)
        flash = built(folder, [instrument], ["model.bundle"], broker.url, board=pins)
        (flash / "uart1").write_text("\n".join(["", *lines, ""]))
        with (
            Collector(broker.url, folder / "store.db") as collector,
            RunningBoard(flash, simulated=True, heap_kb=heap_kb) as board,
        ):

            def starved():
                return re.search("MemoryError|too large", board.log())

            wait_until(lambda: starved() or collector.wait_for(len(lines), 0.1), board.log)
            board.kill()
        if starved():
            raise MemoryError(board.log())
        with Store(folder / "store.db") as store:
            table = store.table(sources=["s"])
    return table[[spec["name"] for spec in bundle.outputs]].to_dict("records")


def least_heap_kb(name):
    """The first of three sizes in a row that do, since how a heap fragments is partly luck."""
    streak = 0
    for heap_kb in range(200, 1024, 8):
        try:
            right = worst_sd(name, partial(run_in_firmware, heap_kb), 200) < 1e-3
        except MemoryError:
            right = False
        if (streak := right * (streak + 1)) == 3:
            return heap_kb - 16
    return np.inf


def run():
    binary = os.environ.get("SEATRUE_MICROPYTHON")
    for name in CASES:
        yield Row(f"Single precision, {name}: largest error, sd", worst_sd(name), "0.001")
        yield Row("  least heap in the firmware, kB", least_heap_kb(name))
        if binary:
            yield Row(
                "  under that MicroPython", worst_sd(name, partial(run_under, binary)), "0.001"
            )
