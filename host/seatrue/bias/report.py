"""The report of a bias fit: held-out scores, before and after, and residuals."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from seatrue.report import BLACK, BLUE, GREY, ORANGE, Report, labelled

if TYPE_CHECKING:
    from seatrue.bias.base import BiasModel

_CLEARLY_WORSE = 1.2
POINTS: dict[str, Any] = {"marker": ".", "markersize": 2.5, "linestyle": ""}


def scores(model: "BiasModel") -> pd.DataFrame:
    table = pd.DataFrame({"correction": list(model.scores_), "RMSE": list(model.scores_.values())})
    y = model.fitted_["y"]
    if y.min() > 0:  # a share of the mean says nothing of a signal that crosses zero
        table["% of the mean"] = 100 * table["RMSE"] / y.mean()
    return table


def build(model: "BiasModel") -> Report:
    trained, held_out, given = model.rows_
    against = f"against {model.reference}" if model.reference else "on a constant reference"
    page = Report(
        f"Bias of {model.target_}: {model.METHOD.upper()}",
        f"Fitted {against}, to {trained + held_out:,} of {given:,} rows.",
    )
    if (model.gain_, model.offset_) != (1, 0):
        daily = ", with the baseline refitted daily" if model.calibration_.daily else ""
        offset = f" {'−' if model.offset_ < 0 else '+'} {abs(model.offset_):.6g}"
        page.summary.append(
            f"{labelled('Corrected', model.output_unit_)} = {model.gain_:.6g} × "
            f"({model.target_} − bias){offset if model.offset_ else ''}{daily}."
        )
    own = model.scores_[model.METHOD.upper()]
    for name, error in model.scores_.items():
        if own > _CLEARLY_WORSE * error:
            page.summary.append(
                f'On the held-out rows this did worse than "{name}". Check that the run is long '
                "enough, and that the instrument and its reference were steady throughout."
            )
            break
    plain = " No correction is a straight-line calibration alone." if model.reference else ""
    page.table(
        f"Held-out error on the last {held_out:,} rows",
        scores(model),
        f"Each was fitted, all choices included, to the {trained:,} rows before.{plain}",
        headline=True,
    )
    page.figure("Before and after", lambda figure: _before_and_after(figure, model))
    model.learned_.describe(page)
    page.figure(
        "Held-out residuals",
        lambda figure: _residuals(figure, model),
        "The band is the 90% interval just after the training run. It widens with time.",
    )
    return page


def _times(model: "BiasModel", table: pd.DataFrame) -> Any:
    return pd.to_datetime(table["time_ms"], unit="ms") if model.time else table["time_ms"] / 1000


def _before_and_after(figure: Any, model: "BiasModel") -> None:
    rows, axes = model.fitted_, figure.subplots()
    time, gain, offset = _times(model, rows), model.gain_, model.offset_
    axes.plot(time, gain * rows["raw"] + offset, color=GREY, label="before", **POINTS)
    axes.plot(time, gain * rows["bias_free"] + offset, color=BLUE, label="after", **POINTS)
    if model.reference:
        axes.plot(time, rows["y"], color=ORANGE, label=model.reference, **POINTS)
    axes.set(
        xlabel="UTC" if model.time else "row", ylabel=labelled(model.target_, model.output_unit_)
    )
    figure.legend(loc="outside upper right", ncols=3, markerscale=4)


def _residuals(figure: Any, model: "BiasModel") -> None:
    rows, method = model.held_out_, model.METHOD.upper()
    series, spread = figure.subplots(1, 2, sharey=True, width_ratios=[4, 1])
    series.axhspan(-model.width_, model.width_, color=BLUE, alpha=0.12, linewidth=0)
    series.axhline(0, color=BLACK, linewidth=0.5)
    edges = np.histogram_bin_edges(rows[["linear", method]].dropna(), 40)
    for name, color in (("linear", ORANGE), (method, BLUE)):
        series.plot(_times(model, rows), rows[name], color=color, label=name, **POINTS)
        spread.hist(rows[name].dropna(), edges, orientation="horizontal", color=color, alpha=0.6)
    series.set(xlabel="UTC" if model.time else "row", ylabel="measured − modelled")
    spread.set(xlabel="rows")
    figure.legend(loc="outside upper right", ncols=2, markerscale=4)
