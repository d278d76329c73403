"""Default options on BGC-Argo floats, with every fifth sorted id held out."""

import numpy as np
import pandas as pd

from rig import DATA
from scores import Row
from seatrue import validation
from seatrue.tracks import TrackModel


def floats(offset=0):
    table = pd.read_csv(DATA / "tables" / "argo_floats.csv", parse_dates=["time"])
    held = table["id"].isin(np.unique(table["id"])[offset::5])
    return table[~held], table[held]


def ratio(truth, ours, theirs):
    """Our RMSE over theirs where both answer, as a geometric mean over the variables."""
    errors = [(estimate - truth).where(theirs.notna()) for estimate in (ours, theirs)]
    mine, other = (np.sqrt((error**2).mean()) for error in errors)
    return float(np.exp(np.log(mine / other).mean()))


def argo(offset=0):
    """The baselines are computed here, apart from the model's own scoring."""
    train, test = floats(offset)
    model = TrackModel().fit(train)
    names = list(test.columns[2:])
    truth = test[names]
    hidden = np.random.default_rng(0).random(truth.shape) < 0.2
    masked = test.assign(**truth.mask(hidden))
    seen, gappy = model.outputs(test), model.outputs(masked)

    def pick(outputs, suffix):
        return outputs[[name + suffix for name in names]].set_axis(names, axis=1)

    def line(track):
        by_time = track.set_index("time")[names].interpolate("time", limit_area="inside")
        return by_time.set_axis(track.index)

    forecast, filled, lost = pick(seen, "_forecast"), pick(gappy, "_filled"), truth.where(hidden)
    last = truth.groupby(test["id"]).ffill().groupby(test["id"]).shift()
    lines = pd.concat([line(track) for _, track in masked.groupby("id")])
    flags = pick(seen, "_forecast_flag").where(truth.notna()).stack().dropna()
    return {
        "forecast": ratio(truth, forecast, last),
        "forecast from the row before": ratio(truth, forecast, truth.groupby(test["id"]).shift()),
        "gaps": ratio(lost, filled, lines),
        "forecast coverage": validation.coverage(
            forecast - truth, pick(seen, "_forecast_uncertainty")
        ),
        "gap coverage": validation.coverage(filled - lost, pick(gappy, "_filled_uncertainty")),
        "forecasts of present values flagged good": float((flags == 1).mean()),
        "latents": model.latents_,
    }


def run():
    targets = {"forecast": "at most 0.90", "gaps": "at most 0.80"}
    for name, value in argo().items():
        yield Row(f"Argo floats: {name}", value, targets.get(name, ""))
