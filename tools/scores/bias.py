"""Bias correction on a towed mass spectrometer and on three co-locations."""

import numpy as np
import pandas as pd

from rig import DATA
from scores import Row
from seatrue.bias import GamBias
from seatrue.validation import coverage, rms

SWIMS_INPUTS = ["pressure", "water_temp", "board_temp", "sample_temp", "mz5", "mz18"]
SWIMS_TRAINING_ROWS = 1953
_PLAIN = {"drift": "off", "memory": False, "robust": False, "select": False}
BASELINES = {
    "Linear": {**_PLAIN, "forms": dict.fromkeys(SWIMS_INPUTS, "linear")},
    "Plain GAM (GCV, no drift)": {**_PLAIN, "penalty": "gcv"},
}
COLOCATIONS = {"o3": "o3", "pm25": "pm25", "winkler": "oxygen_volts"}


def swims():
    return pd.read_csv(DATA / "tables" / "swims.csv")


def swims_score(model, table):
    """Error as % of the training mean, coverage, and the shares with a value and flagged good."""
    name = f"{model.target_}_corrected"
    level = table[model.target_][:SWIMS_TRAINING_ROWS].mean()
    later = model.outputs(table)[SWIMS_TRAINING_ROWS:]
    errors = later[name] - level
    return {
        "error": 100 * rms(errors) / level,
        "coverage": coverage(errors, later[f"{name}_uncertainty"]),
        "present": errors.notna().mean(),
        "good": (later[f"{name}_flag"] == 1).mean(),
    }


def colocation_score(name):
    """RMSE on the last 30% over that of linear regression on all columns, and coverage."""
    table, target = pd.read_csv(DATA / "tables" / f"colocation_{name}.csv"), COLOCATIONS[name]
    cut = int(0.7 * len(table))
    x = table.drop(columns=["time", "reference"])
    model = GamBias(target, list(x.columns.drop(target)), "time", reference="reference")
    later = model.fit(table[:cut]).outputs(table[cut:].drop(columns="reference"))
    errors = later[f"{target}_corrected"] - table["reference"][cut:]
    x = x.assign(one=1.0).to_numpy()
    linear = x[cut:] @ np.linalg.lstsq(x[:cut], table["reference"][:cut])[0]
    ratio = rms(errors) / rms(linear - table["reference"][cut:])
    return ratio, coverage(errors, later[f"{target}_corrected_uncertainty"])


def run():
    table = swims()
    for target in ("mz32", "mz28", "mz40", "mz44"):
        model = GamBias(target, SWIMS_INPUTS, "time").fit(table[:SWIMS_TRAINING_ROWS])
        score = swims_score(model, table)
        yield Row(f"GAM, {target}: error, %", score["error"], "0.32" if target == "mz32" else "")
        yield Row(f"GAM, {target}: coverage of the 90% interval", score["coverage"])
        later, level = (
            table[target][SWIMS_TRAINING_ROWS:],
            table[target][:SWIMS_TRAINING_ROWS].mean(),
        )
        yield Row(f"No correction, {target}: error, %", 100 * rms(later - level) / level)
        for name, options in BASELINES.items():
            model = GamBias(target, SWIMS_INPUTS, "time", **options)
            score = swims_score(model.fit(table[:SWIMS_TRAINING_ROWS]), table)
            yield Row(f"{name}, {target}: error, %", score["error"])
    for name in COLOCATIONS:
        ratio, covered = colocation_score(name)
        yield Row(f"GAM, {name} co-location: RMSE over linear regression's", ratio, "1.1")
        yield Row(f"GAM, {name} co-location: coverage of the 90% interval", covered)
