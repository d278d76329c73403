"""The report of a track model. It leads with skill that a smoother cannot flatter."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from seatrue.report import BLACK, BLUE, GREY, ORANGE, RED, Report, labelled
from seatrue.tracks.findings import Shown
from seatrue.tracks.layout import census, span_text
from seatrue.tracks.scales import Scale, mean_longitude, wrapped
from seatrue.tracks.skill import HIDDEN_SHARE, geometric_mean
from seatrue_shared.steps.kalman import ABSURD

if TYPE_CHECKING:
    from seatrue.tracks.model import TrackModel

_VISIBLE_PERIOD = 20  # decay times. A slower oscillation dies before it can be seen to turn.


def build(model: "TrackModel") -> Report:
    found, scores = model.findings_, model.scores_
    report = Report("Dynamics along tracks", *_summary(model))
    table = {
        "Variable": [_label(scale) for scale in model.scales_],
        "Missing %": np.round(100 * found.missing).astype(int),
        "Forecast RMSE": scores["forecast_rmse"],
        "÷ last": scores["forecast_ratio"].round(2),
        "Gap RMSE": scores["gap_rmse"],
        "÷ line": scores["gap_ratio"].round(2),
        "R²": scores["r2"].round(3),
        "VIF": list(model.vif_.values()),
    }
    report.table(
        "Held-out skill",
        pd.DataFrame(table),
        f"Forecasts are one step ahead, against the last reading. For gaps, {HIDDEN_SHARE:.0%} of "
        "the values were hidden and filled, against a straight line in time. Ratios under 1 are "
        "better than those baselines. R² is the measure of Yan et al. (2019): it scores a smoother "
        "on values that it has seen, so even white noise scores high. A variance inflation factor "
        "(VIF) above 10 means that the other variables say nearly the same.",
        headline=True,
    )
    report.figure(
        "Likelihood",
        partial(_likelihood, model),
        "Bars are the standard error of the difference from the best size. The smallest size "
        "that is within one of them, or negligibly worse, is chosen. The last fit starts from "
        "that of one fold.",
    )
    report.figure(
        "Forecasts further ahead",
        partial(_leads, model),
        "Held-out RMSE over that of persistence. Grey lines are the variables, and blue is their "
        "geometric mean.",
        height=2.6,
    )
    for shown in found.shown:
        report.figure(
            f"Held-out track {shown.id}",
            partial(_track, model, shown),
            "The smoother, with its 90% interval, saw the black values and not the red ones. "
            "The forecast saw all earlier values.",
            height=0.6 + 1.5 * -(-len(model.scales_) // 2),
        )
    if "lat" in found.places:
        report.figure(
            "Where the forecasts err",
            partial(_map, model),
            "Held-out steps. The error is forecast minus observed. Surprise takes in all variables "
            "and is near 1 where they behave as usual.",
            height=3.8,
        )
    report.figure(
        "Time scales, and the variables that take part",
        partial(_modes, model),
        "Each row is a mode of the dynamics, with the time in which it decays by a factor e and "
        "any period. Each column divides a variable's variance, in percent. A variable that is "
        "mostly noise takes no part. Sharing a mode is association and shows no cause. Modes "
        "with like time scales can trade shares, and those longer than a track are uncertain.",
        height=1.4 + 0.25 * len(model.modes_),
    )
    return report


def _summary(model: "TrackModel") -> list[str]:
    found, scores = model.findings_, model.scores_
    held = f"{found.held_out:,} {'blocks of time' if found.by_blocks else 'drifters'}"
    lines = [
        f"{census(found.drifters, found.segments)}, {found.steps:,} steps of "
        f"{_span(model, 1)}. {model.latents_} latents for {len(scores)} variables, with "
        f"{model.noise} noise.",
        f"With {held} held out in turn, the forecast error is "
        f"{geometric_mean(scores['forecast_ratio']):.2f} of persistence, and the error in gaps "
        f"{geometric_mean(scores['gap_ratio']):.2f} of linear interpolation.",
        f"One held-out step in a hundred has a surprise above {model.alarm_:.2g}.",
    ]
    if found.rows_left_out:
        reason = "have no id or time" + (", or lie outside the season" if model.season else "")
        lines.append(f"Left out: {found.rows_left_out:,} rows that {reason}.")
    if found.absurd_values:
        lines.append(f"Left out: {found.absurd_values:,} values over {ABSURD} sd from the mean.")
    if not model.converged_:
        lines.append("The likelihood was still rising at the end. Give more --iterations.")
    return lines


def _span(model: "TrackModel", steps: float) -> str:
    return span_text(steps * model.step_ms_) if model.time_ else f"{steps:.3g} rows"


def _label(scale: Scale) -> str:
    if scale.form == "log":
        return f"ln {scale.name}"
    unit = "°" if scale.unit.startswith(("degrees_n", "degrees_e")) else scale.unit
    return labelled(scale.name, unit)


def _likelihood(model: "TrackModel", figure: Any) -> None:
    left, right = figure.subplots(1, 2)
    left.plot(model.history_, ".-")
    left.set(xlabel="EM iteration", ylabel="Log-likelihood, all tracks")
    left.locator_params(axis="x", integer=True)
    sizes, scores, errors = model.sizes_.to_numpy().T
    right.errorbar(sizes, scores, errors, fmt=".-", capsize=3)
    right.plot(model.latents_, scores[sizes == model.latents_], "o", color=ORANGE, zorder=3)
    right.set(xlabel="Latents", ylabel="Log-likelihood, held out", xticks=sizes)


def _leads(model: "TrackModel", figure: Any) -> None:
    axes, leads, ratios = figure.subplots(), model.widths_.leads, model.findings_.by_lead
    axes.axhline(1, color=BLACK, lw=0.8)
    axes.plot(leads, ratios, color=GREY, lw=0.7)
    axes.plot(leads, [geometric_mean(pd.Series(row)) for row in ratios], "o-", color=BLUE, lw=2)
    axes.set(xlabel=f"Steps of {_span(model, 1)} ahead", ylabel="÷ persistence", xticks=leads)


def _track(model: "TrackModel", shown: Shown, figure: Any) -> None:
    count = len(model.scales_)
    time = shown.time_ms.astype("datetime64[ms]") if model.time_ else shown.time_ms
    first = None
    for i, scale in enumerate(model.scales_):
        axes = figure.add_subplot(-(-count // 2), min(count, 2), i + 1, sharex=first)
        first = first or axes
        width = model.widths_.filled[i] * shown.filled_sd[:, i]
        filled, hidden = shown.filled[:, i], shown.hidden[:, i]
        series = [
            filled - width,
            filled + width,
            filled,
            shown.forecast[:, i],
            shown.observed[:, i],
        ]
        values = np.array(series) * scale.sd + scale.center
        low, high, filled, forecast, observed = np.exp(values) if scale.form == "log" else values
        axes.fill_between(time, low, high, color=BLUE, alpha=0.2, lw=0)
        axes.plot(time, filled, color=BLUE, label="smoothed")
        axes.plot(time, forecast, color=ORANGE, lw=0.8, label="forecast")
        axes.plot(time[~hidden], observed[~hidden], ".", color=BLACK, ms=3, label="observed")
        axes.plot(time[hidden], observed[hidden], ".", color=RED, ms=5, label="hidden")
        axes.set_title(_label(scale).removeprefix("ln "), loc="left", fontsize=9, pad=2)
        axes.tick_params(labelbottom=i >= count - 2)
        axes.xaxis.get_offset_text().set_visible(i >= count - 2)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper right", ncols=4)


def _map(model: "TrackModel", figure: Any) -> None:
    places = model.findings_.places
    if "lon" in places:
        x = wrapped(places["lon"].to_numpy(), mean_longitude(places["lon"].to_numpy()) - 180)
    else:
        x = places["time_ms"].to_numpy().astype("datetime64[ms]")
    reach = places["error"].abs().quantile(0.95)
    panels = [
        ("error", f"Error of {_label(model.scales_[0])}", "coolwarm", -reach, reach),
        ("surprise", "Surprise", "viridis", 0, model.alarm_),
    ]
    for axes, (name, label, colours, low, high) in zip(
        figure.subplots(1, 2, sharey=True), panels, strict=True
    ):
        order = np.argsort(places[name].abs().to_numpy())  # the largest on top
        y, values = places["lat"].to_numpy()[order], places[name].to_numpy()[order]
        dots = axes.scatter(x[order], y, 6, values, cmap=colours, vmin=low, vmax=high, lw=0)
        figure.colorbar(dots, ax=axes, label=label, location="top", aspect=35)
        axes.yaxis.set_major_formatter(lambda lat, _: f"{abs(lat):g}°{'NS'[int(lat < 0)]}")
        if "lon" in places:
            axes.xaxis.set_major_formatter(_longitude_text)
            axes.locator_params(axis="x", nbins=6)


def _longitude_text(lon: float, _: int) -> str:
    east = (lon + 180) % 360 - 180
    return f"{abs(east):g}°{'EW'[int(east < 0)]}"


def _modes(model: "TrackModel", figure: Any) -> None:
    shares = 100 * np.vstack([model.shares_, 1 - model.shares_.sum()])
    labels = [
        ("no decay" if decay > model.findings_.steps else _span(model, decay))
        + (f", period {_span(model, period)}" if period < _VISIBLE_PERIOD * decay else "")
        for decay, period in model.modes_.to_numpy()
    ]
    axes = figure.subplots()
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=100, aspect="auto")
    axes.set_yticks(range(len(shares)), [*labels, "noise"])
    axes.set_xticks(range(shares.shape[1]), model.shares_.columns, rotation=30, ha="right")
    for (row, column), share in np.ndenumerate(shares):
        if share >= 1:
            colour = "white" if share > 60 else BLACK
            axes.text(column, row, f"{share:.0f}", ha="center", va="center", color=colour)
