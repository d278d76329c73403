"""The report on a map: totals, maps, seasons, years and trends."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from seatrue.pco2.analysis import MAPPED, Analysis
from seatrue.pco2.charts import Chart
from seatrue.report import BLACK, Report

_NAMES = {"pco2": "pCO2", "fco2": "fCO2", "delta_fco2": "ΔfCO2", "flux": "Flux"}


def map_report(analysis: Analysis) -> Report:
    months, whole = analysis.monthly["month"], analysis.totals.iloc[0]
    names = [name for name in MAPPED if name in analysis.maps]
    period = months.min() if months.nunique() == 1 else f"{months.min()} to {months.max()}"
    report = Report(f"Surface CO2, {period}")
    if "flux" in names:
        rate = "" if analysis.seasonal["month"].nunique() == 12 else ", at the rate of these months"
        verdict = f"the sea is a {'sink' if whole['flux'] < 0 else 'source'}"
        if abs(whole["flux"]) <= whole["flux_uncertainty"]:
            verdict = "the sea could be a sink or a source"
        report.summary.append(
            f"The flux is {whole['flux']:+.3g} ± {whole['flux_uncertainty']:.2g} PgC/yr{rate}: "
            f"{verdict}."
        )
    if whole["suspect"] >= 0.005:
        report.summary.append(
            f"{whole['suspect']:.0%} of the area is flagged suspect: an input is missing, doubtful "
            "or outside the training range, or the sea is freezing and no ice was given. It counts "
            "in the totals."
        )
    report.summary += analysis.notes
    headings = {"band": "Latitude", "area": "Area, 10⁶ km²"}
    headings |= {n: f"{_NAMES[n]}, {'PgC/yr' if n == 'flux' else 'µatm'}" for n in names}
    headings |= {"flux_uncertainty": "± (90%)"}
    report.table(
        "Means and totals",
        _headed(analysis.totals, headings),
        "The area is that of the cells with a value, each counted whole. The interval joins 20% "
        "(one standard deviation) in the transfer velocity with the error in fCO2 that the cells "
        "of each 10° band share.",
        headline=True,
    )
    if f"{names[0]}_trend" in analysis.totals:
        trends = {"band": "Latitude"} | {f"{name}_trend": headings[name] for name in names}
        report.table("Change in each year", _headed(analysis.totals, trends), headline=True)
    chart = Chart.around(analysis.maps.lat.to_numpy(), analysis.maps.lon.to_numpy())
    height = 3.7 if chart.pole else 3.0 * len(names)
    draw = partial(_maps, analysis.maps, chart, names)
    report.figure("Mean", partial(draw, ""), "Grey is land, or sea with no value.", height)
    if f"{names[0]}_trend" in analysis.maps:
        note = "Least squares in each cell, with the seasonal cycle taken out."
        report.figure("Trend", partial(draw, "_trend"), note, height)
    labels = {name: headings[name] for name in names}
    if analysis.seasonal["month"].nunique() > 1:
        report.figure("Seasonal cycle", partial(_series, analysis.seasonal, "month", labels))
    if analysis.yearly["year"].nunique() > 1:
        report.figure("Yearly means", partial(_series, analysis.yearly, "year", labels))
    return report


def _headed(table: pd.DataFrame, headings: dict[str, str]) -> pd.DataFrame:
    return table[[name for name in headings if name in table]].rename(columns=headings)


def _maps(maps: xr.Dataset, chart: Chart, names: list[str], suffix: str, figure: Any) -> None:
    shape = (1, len(names)) if chart.pole else (len(names), 1)
    for i, name in enumerate(names, 1):
        values, axes = maps[name + suffix].to_numpy(), chart.axes(figure, *shape, i)
        present = values[np.isfinite(values)]
        low, high = np.quantile(present, [0.01, 0.99]) if len(present) else (0, 1)
        style = {"cmap": "viridis", "vmin": low, "vmax": high}
        if name in ("delta_fco2", "flux"):
            style = {"cmap": "RdBu_r", "vmin": -max(-low, high), "vmax": max(-low, high)}
        unit = ("mmol m⁻² d⁻¹" if name == "flux" else "µatm") + (" a year" if suffix else "")
        figure.colorbar(
            chart.field(axes, maps.lat.to_numpy(), maps.lon.to_numpy(), values, **style),
            label=f"{_NAMES[name]}, {unit}",
            location="bottom" if chart.pole else "right",
            extend="both",
            shrink=0.85,
            panchor=False,
        )


def _series(table: pd.DataFrame, along: str, labels: dict[str, str], figure: Any) -> None:
    panels = figure.subplots(1, len(labels), squeeze=False)[0]
    for axes, (name, label) in zip(panels, labels.items(), strict=True):
        for band, rows in table.groupby("band", sort=False):
            axes.plot(rows[along], rows[name], label=band, color=BLACK if band == "all" else None)
            if band == "all" and name == "flux":
                edges = (rows[name] + sign * rows["flux_uncertainty"] for sign in (-1, 1))
                axes.fill_between(rows[along], *edges, color=BLACK, alpha=0.1, lw=0)
        axes.set(xlabel=along.capitalize(), ylabel=label)
        axes.locator_params(axis="x", integer=True, nbins=12 if along == "month" else 5)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=6)
