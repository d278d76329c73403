"""The LSTM on a towed mass spectrometer, and what quantization adds to it."""

import tempfile
from pathlib import Path

import pandas as pd

import seatrue
from scores import Row
from scores.bias import SWIMS_INPUTS, SWIMS_TRAINING_ROWS, swims, swims_score
from seatrue.bias import LstmBias
from seatrue.conversion import write_bundle
from seatrue.validation import rms


def fitted(target="mz32"):
    return LstmBias(target, SWIMS_INPUTS, "time").fit(swims()[:SWIMS_TRAINING_ROWS])


def added_error(model, table, quantize="int16x8"):
    """Bundle minus model for each row, in standard deviations of the target."""
    name = f"{model.target_}_corrected"
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "lstm.bundle")
        write_bundle(model.program("pi", quantize), model.examples_, path)
        return (seatrue.run_bundle(path, table)[name] - model.outputs(table)[name]) / model.sd_


def repeated(table, rows):
    """The table over and over, with no gap in time that would clear a network's memory."""
    long = pd.concat([table] * (rows // len(table) + 1), ignore_index=True)[:rows]
    return long.assign(time=pd.date_range("2030", periods=rows, freq="3s", tz="UTC"))


def run():
    table = swims()
    for target in ("mz28", "mz40", "mz44", "mz32"):
        model = fitted(target)
        score = swims_score(model, table)
        yield Row(f"LSTM, {target}: error, %", score["error"], "0.37" if target == "mz32" else "")
        yield Row(f"LSTM, {target}: coverage of the 90% interval", score["coverage"])
    for quantize in ("int16x8", "int8", "float32"):
        added = rms(added_error(model, table, quantize)[SWIMS_TRAINING_ROWS:])
        yield Row(f"LSTM, {quantize} adds, sd", added, "0.005" if quantize == "int16x8" else "")
    added = added_error(model, repeated(table, 100_000))
    yield Row("LSTM, int16x8 adds in steps 1 to 10,000, sd", rms(added[:10_000]))
    yield Row("LSTM, int16x8 adds in steps 90,001 to 100,000, sd", rms(added[-10_000:]), "0.005")
