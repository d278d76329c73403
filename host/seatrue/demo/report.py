"""The demo's report: raw, corrected and true values, as they came out of the store."""

from typing import Any

import numpy as np
import pandas as pd

from seatrue import columns, validation
from seatrue.bias.base import BiasModel
from seatrue.bias.report import POINTS
from seatrue.report import BLACK, BLUE, GREY, RED, Report, labelled, thinned
from seatrue_shared.flags import GOOD


def demo_report(
    model: BiasModel,
    records: pd.DataFrame,
    sent: pd.DataFrame,
    truth: np.ndarray | None,
    origin: str,
) -> Report:
    name = f"{model.target_}_corrected"
    corrected, width, flag = (
        columns.numbers(records, name + suffix) for suffix in ("", "_uncertainty", "_flag")
    )
    raw = model.gain_ * columns.numbers(records, model.target_) + model.offset_
    apart = np.nanmax(np.abs(corrected - model.outputs(sent)[name].to_numpy()))
    page = Report(
        f"{model.target_}, corrected on a node",
        origin,
        f"{len(records):,} records went from a serial port through seatrue-edge and an MQTT broker "
        f"into the store. {np.mean(flag == GOOD):.0%} are flagged good. The node's values are "
        f"within {apart / np.nanstd(raw):.1g} standard deviations of the host's.",
    )
    if truth is not None:
        errors = {"raw": raw - truth, "corrected": corrected - truth}
        table = {
            "value": list(errors),
            labelled("RMSE", model.output_unit_): [validation.rms(e) for e in errors.values()],
            "mean error": [np.nanmean(e) for e in errors.values()],
        }
        page.table("Error against the truth", pd.DataFrame(table), headline=True)
        covered = validation.coverage(errors["corrected"], width)
        page.summary.append(f"The 90% intervals hold the true value in {covered:.0%} of them.")
    shown = thinned(len(records))
    time = records["time"].dt.tz_convert(None).to_numpy()[shown]

    def series(figure: Any) -> None:
        axes = figure.subplots()
        axes.plot(time, raw[shown], color=GREY, label="raw", **POINTS)
        axes.plot(time, corrected[shown], color=BLUE, label="corrected on the node", **POINTS)
        if (flag > GOOD).any():
            doubtful = np.where(flag > GOOD, corrected, np.nan)[shown]
            axes.plot(time, doubtful, color=RED, label="flagged", **POINTS)
        if truth is not None:
            axes.plot(time, truth[shown], color=BLACK, linewidth=0.8, label="true")
        axes.set(xlabel="UTC", ylabel=labelled(name, model.output_unit_))
        figure.legend(loc="outside upper right", ncols=4, markerscale=4)

    def residuals(figure: Any) -> None:
        axes = figure.subplots()
        axes.fill_between(time, -width[shown], width[shown], color=BLUE, alpha=0.15, linewidth=0)
        axes.plot(time, errors["corrected"][shown], color=BLUE, **POINTS)
        axes.set(xlabel="UTC", ylabel="corrected − true")

    page.figure("Raw, corrected and true", series, "Raw values have the same calibration.", 3.8)
    if truth is not None:
        page.figure("What is left", residuals, "The band is the node's own 90% interval.", 2.4)
    return page
