"""What `fit pco2` prints and draws."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from seatrue.pco2.charts import Chart
from seatrue.report import BLUE, GREY, ORANGE, Report

if TYPE_CHECKING:
    from seatrue.pco2.model import Pco2Network

_HELD_OUT = {
    "year": "years",
    "cruise": "cruises",
    "block": "blocks of the map",
    "time": "stretches of time",
}
_HEADINGS = {"rmse": "RMSE", "mae": "MAE", "bias": "Bias", "r2": "R²", "rows": "Rows"}


def fit_report(model: "Pco2Network") -> Report:
    scores, settings = model.scores_, model.settings_
    layers = " × ".join(map(str, settings["hidden"]))
    names = [*model.inputs_, *([f"air {model.xco2_}"] if model.xco2_ else [])]
    report = Report(
        f"Surface {model.target_}: {model.method} network",
        f"RMSE {scores.rmse['all']:.1f} µatm and bias {scores.bias['all']:+.1f} µatm on held-out "
        f"{_HELD_OUT[model.split_]}, in {model.folds_} folds.",
        f"Inputs: {', '.join(names)}, position and date. "
        f"{settings['members']} of {layers} units, {settings['epochs']} epochs.",
    )
    if not model.xco2_:
        report.summary.append(
            f"The table has no xco2, so the air is taken to rise by {model.air_.weights[0]:g} ppm "
            "a year. `seatrue pco2 prepare --air` adds the measured air."
        )
    table = scores.rename(columns=_HEADINGS).drop(columns="coverage").round(2)
    table["In interval, %"] = 100 * scores["coverage"]
    report.table(
        "Held-out scores, µatm",
        table.rename_axis("Latitude").reset_index(),
        "Bias is predicted minus observed. Each fold's 90% intervals come from the other folds.",
        headline=True,
    )
    if len(model.trials_) > 1:
        note = "The best was kept. The same folds chose and scored it, which flatters it a little."
        report.table("Settings tried", model.trials_.round(2).astype(str), note, headline=True)
    report.figure("Held-out predictions", partial(_scatter, model), height=3.8)
    chart = Chart.around(model.held_out_["lat"].to_numpy(), model.held_out_["lon"].to_numpy())
    report.figure(
        "Where the observations are, and their errors",
        partial(_errors, model.held_out_, chart),
        "Between the tracks, nothing tests the network but a split by block.",
        height=5,
    )
    report.figure(
        "Correlations",
        partial(_correlations, model.correlations_),
        "The paper's method keeps SST, and inputs with |ρ| above 0.1 against the target.",
        height=2.5 + 0.25 * len(model.correlations_),
    )
    return report


def _scatter(model: "Pco2Network", figure: Any) -> None:
    left, right = figure.subplots(1, 2, width_ratios=[2, 3])
    rows = model.held_out_
    left.scatter(rows.observed, rows.observed + rows.error, s=4, alpha=0.3, color=BLUE, lw=0)
    left.axline((rows.observed.mean(),) * 2, slope=1, color=GREY)
    left.set(xlabel="Observed, µatm", ylabel="Predicted, µatm")
    right.bar(model.years_.index, model.years_["mean"], color=BLUE, label="Mean held-out error")
    offset = model.fitted_.offset
    if len(offset.years) > 1:
        level = offset.levels - offset.levels.mean()
        right.plot(offset.years + 1969.5, level, color=ORANGE, label="Fitted lead over the air")
    right.axhline(0, color=GREY, lw=0.6)
    right.set(ylabel="µatm", xlim=(model.years_.index[0] - 1.2, model.years_.index[-1] + 1.2))
    right.locator_params(axis="x", integer=True)
    right.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2)


def _errors(rows: pd.DataFrame, chart: Chart, figure: Any) -> None:
    axes, limit = chart.axes(figure, 111), np.quantile(rows.error.abs(), 0.95)
    x, y = chart.place(rows.lat.to_numpy(), rows.lon.to_numpy())
    axes.set_facecolor("#dddddd")
    dots = axes.scatter(x, y, c=rows.error, s=9, lw=0, cmap="RdBu_r", vmin=-limit, vmax=limit)
    figure.colorbar(dots, label="Predicted − observed, µatm", extend="both", panchor=False)


def _correlations(matrix: pd.DataFrame, figure: Any) -> None:
    matrix = matrix.dropna(how="all").dropna(how="all", axis=1)  # a constant has no correlation
    axes, places = figure.subplots(), range(len(matrix))
    figure.colorbar(
        axes.imshow(matrix, cmap="RdBu_r", vmin=-1, vmax=1), label="Pearson's ρ", panchor=False
    )
    axes.set_xticks(places, matrix.columns, rotation=30, ha="right")
    axes.set_yticks(places, matrix.columns)
    for (row, column), rho in np.ndenumerate(matrix.to_numpy()):
        colour = "white" if abs(rho) > 0.6 else "black"
        axes.text(column, row, f"{rho:.2f}", ha="center", va="center", color=colour, size=8)
