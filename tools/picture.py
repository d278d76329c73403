"""Draw the README's picture from the real tow: uv run tools/picture.py"""

import pandas as pd

from rig import ROOT
from scores.bias import SWIMS_INPUTS, SWIMS_TRAINING_ROWS, swims
from seatrue.bias import GamBias
from seatrue.bias.report import POINTS
from seatrue.report import BLUE, GREY, render

table = swims()
model = GamBias("mz32", SWIMS_INPUTS, "time").fit(table[:SWIMS_TRAINING_ROWS])
time = pd.to_datetime(table["time"]).dt.tz_convert(None)


def draw(figure):
    axes = figure.subplots()
    corrected = model.outputs(table)["mz32_corrected"]
    axes.axvspan(time[SWIMS_TRAINING_ROWS], time.iloc[-1], color="#f3ead3", label="held out")
    for label, values, color in (("raw", table["mz32"], GREY), ("corrected", corrected, BLUE)):
        axes.plot(time, 100 * (values / model.level_ - 1), color=color, label=label, **POINTS)
    axes.set(xlabel="UTC", ylabel="oxygen signal, % off its mean", xmargin=0)
    figure.legend(loc="outside upper right", ncols=3, markerscale=4)


(ROOT / "docs" / "tow.png").write_bytes(render(draw, (8, 2.7)))
