"""The LSTM beside Keras on the towed mass spectrometer, and the memory of a node."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

import seatrue
from benchmarks import Row, seconds
from rig import SEATRUE
from rig.broker import Mosquitto
from rig.node import PATIENCE_S, Pty, RunningNode, write_node_file
from scores.bias import SWIMS_INPUTS, SWIMS_TRAINING_ROWS, swims, swims_score
from scores.lstm import fitted
from seatrue.bias import GamBias
from seatrue.fleet import Collector
from seatrue.validation import rms
from seatrue_edge.bundles import open_bundle

PAPER = "--units 50 --window 100 --batch 80 --epochs 20 --dropout 0.4 --members 1"


def process_seconds(command, repeats):
    return seconds(lambda: subprocess.run(command, check=True, capture_output=True), repeats)


def node_megabytes(folder, url, bundle, table):
    """The node's peak resident memory once every row has been corrected and collected."""
    folder.mkdir()
    lines = table.to_csv(index=False, header=False).splitlines()
    with Pty(folder / "tty") as pty, Collector(url, folder / "store.db") as collector:
        port = {"name": "swims", "port": pty.path, "format": "delimited", "time_field": "time"}
        node_file = write_node_file(folder, [port | {"fields": list(table)}], [bundle], url)
        with RunningNode(node_file) as node:
            node.wait_open()
            pty.send(lines)
            assert collector.wait_for(len(lines), PATIENCE_S), node.log()
            status = Path(f"/proc/{node.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024


def against_keras(folder, table, bundle):
    source, ours_out, theirs_out = (folder / n for n in ("run.csv", "lstm.model", "lstm.keras"))
    training = table[:SWIMS_TRAINING_ROWS]
    training.to_csv(source, index=False)
    options = f"--method lstm --target mz32 --input {' --input '.join(SWIMS_INPUTS)} {PAPER}"
    command = [*SEATRUE, "fit", "bias", source, *options.split(), "--no-report", "--out", ours_out]
    ours = process_seconds(command, 2)
    script = Path(__file__).parents[1] / "rig" / "keras_lstm.py"
    theirs = process_seconds([sys.executable, script, source, theirs_out, "mz32", *SWIMS_INPUTS], 1)

    import tensorflow as tf

    from rig.keras_lstm import keras, scaled, windows

    peer, names = keras.saving.load_model(theirs_out), [*SWIMS_INPUTS, "mz32"]
    x, low, high = scaled(table[names], training[names])
    later = windows(x[SWIMS_INPUTS])[SWIMS_TRAINING_ROWS - len(table) :]
    estimate = low["mz32"] + (high - low)["mz32"] * peer.predict(later, verbose=0)[:, 0]
    their_error = (
        100 * rms(table["mz32"][SWIMS_TRAINING_ROWS:] - estimate) / training["mz32"].mean()
    )
    our_error = swims_score(seatrue.load(ours_out), table)["error"]
    detail = f"{ours:.1f} s, one network and no report page; Keras {theirs:.1f} s"
    yield Row(
        "LSTM fit, the paper's recipe, whole process, against Keras", theirs / ours, 3, detail
    )
    detail = f"{our_error:.2f}% of the mean; Keras {their_error:.2f}%"
    yield Row(
        "LSTM held-out error on that recipe, against Keras", their_error / our_error, 1, detail
    )

    _, runner = open_bundle(bundle)
    times = pd.DatetimeIndex(table["time"]).as_unit("ms").asi8.tolist()
    samples = list(zip(times, table[names].to_dict("records"), strict=True))
    ours = seconds(lambda: [runner.run(*sample) for sample in samples], 5) / len(samples)
    call = tf.function(peer)  # the quick way to call it
    theirs = seconds(lambda: [call(window[None]).numpy() for window in later[:100]]) / 100
    detail = (
        f"{ours * 1e6:.1f} µs, scaling and flags included; Keras, compiled, {theirs * 1e6:.0f} µs"
    )
    yield Row("LSTM step on a device, against calling Keras", theirs / ours, 50, detail)


def run():
    table = swims()
    gam = GamBias("mz32", SWIMS_INPUTS, "time").fit(table[:SWIMS_TRAINING_ROWS])
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for kind, model, limit in (("GAM", gam, 35), ("LSTM", fitted(), 65)):
            bundle = folder / f"{kind}.bundle"
            seatrue.convert(model, bundle)
            with Mosquitto(folder) as broker:
                peak = node_megabytes(folder / kind, broker.url, bundle, table)
            detail = f"{peak:.1f} MB at its peak"
            yield Row(f"A node with the {kind}, within {limit} MB", limit / peak, 1, detail)
        yield from against_keras(folder, table, bundle)
