"""A GAM's own part of the report: partial dependence, the penalty curve and ΔBIC."""

from math import ceil
from typing import TYPE_CHECKING, Any

import numpy as np

from seatrue.bias.report import POINTS
from seatrue.report import BLACK, BLUE, GREY, ORANGE, Report

if TYPE_CHECKING:
    from seatrue.bias.gam import GamFit

_PANELS_ACROSS = 3


def _label(name: str) -> str:
    return name.removeprefix(".")


def describe(fit: "GamFit", page: Report) -> None:
    used = [_label(term.name) for term in fit.additive.terms]
    page.summary.append(f"Terms: {', '.join(used) or 'none, since no input explains the signal'}.")
    if dropped := list(fit.terms.loc[~fit.terms["kept"], "term"]):
        page.summary.append(f"Dropped by ΔBIC: {', '.join(dropped)}.")
    if used:
        page.figure(
            "Partial dependence",
            lambda figure: _partial_dependence(figure, fit),
            "Each term's curve, over what the other terms leave unexplained. Correlated inputs "
            "share their effect, so a curve is no proof of a cause.",
            height=2.3 * ceil(len(used) / _PANELS_ACROSS),
        )
    page.figure(
        "Penalty and choice of terms",
        lambda figure: _choices(figure, fit),
        "The dashed line is the penalty in use. ΔBIC is the cost of leaving a term out; grey "
        "terms were dropped.",
        height=max(3.2, 0.25 * len(fit.terms)),
    )


def _partial_dependence(figure: Any, fit: "GamFit") -> None:
    terms = fit.additive.terms
    panels = figure.subplots(ceil(len(terms) / _PANELS_ACROSS), _PANELS_ACROSS, squeeze=False)
    for j, (term, axes) in enumerate(zip(terms, panels.flat, strict=False)):
        x, grid = fit.partial[term.name].to_numpy(), np.linspace(term.low, term.high, 200)
        part = fit.additive.part(j, x)
        axes.plot(x, part - part.mean() + fit.partial[".residual"], color=GREY, alpha=0.4, **POINTS)
        axes.plot(grid, fit.additive.part(j, grid) - part.mean(), color=BLUE, linewidth=2)
        axes.set_xlabel("drift (share of the run)" if term.name == ".drift" else term.name)
    for axes in panels.flat[len(terms) :]:
        axes.remove()


def _choices(figure: Any, fit: "GamFit") -> None:
    curve, bars = figure.subplots(1, 2)
    power = np.log10(fit.curve["penalty"])
    curve.plot(power, fit.curve["blocked"], color=BLUE, label="held-out blocks")
    curve.plot(power, fit.curve["gcv"], color=ORANGE, label="GCV")
    curve.axvline(np.log10(max(fit.penalty, 1e-11)), color=BLACK, linestyle="--", linewidth=0.8)
    curve.set(xlabel="log₁₀ penalty", ylabel="weighted RMSE")
    curve.legend()
    terms = fit.terms.sort_values("ΔBIC")
    colors = np.where(terms["kept"], BLUE, GREY)
    drawn = bars.barh([_label(name) for name in terms["term"]], terms["ΔBIC"], color=colors)
    bars.bar_label(drawn, fmt="{:,.0f}", padding=2)
    bars.margins(x=0.15)
    bars.set_xlabel("ΔBIC")
