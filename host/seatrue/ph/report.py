"""The report of a pH model. Blocked scores come first."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from seatrue.ph.findings import Findings, Skill
from seatrue.ph.memory import HOUR_MS
from seatrue.ph.study import ACCURACY_LOSS, RMSE_LOSS, Study, skill_table
from seatrue.report import BLACK, BLUE, GREY, RED, SKY, Report

if TYPE_CHECKING:
    from seatrue.ph.model import PhModel

_METHODS = {
    "auto": "smooth additive model",
    "mlr": "linear regression, nearest class",
    "softmax": "softmax regression",
    "svm": "one-against-one linear SVM",
}


def build(model: "PhModel") -> Report:
    found, names = model.findings_, model.bands_.names
    report = Report(f"{model.target_} from {', '.join(model.gate_.names)}", *_summary(model))
    skills = [
        (_METHODS[model.method], found.skill),
        ("baseline: linear regression", found.linear),
        ("baseline: always the majority class", found.majority),
    ]
    report.table(
        f"Scores on {model.folds} held-out blocks of time",
        skill_table("Method", skills),
        "Each block is predicted by a fit to the others. Balanced accuracy is the mean over "
        "classes. The majority class is that of the training blocks.",
        headline=True,
    )
    if model.study_:
        _add_shuffled(report, model.study_, model.folds)
    report.figure(
        "Held-out estimates",
        partial(_draw_series, found, model.departure_.limit if model.departure_ else None),
        "Steps in the difference often mark a calibration or a change of sonde.",
        height=5,
    )
    classes = {
        "Class": names,
        "From pH": [f"{edge:.5g}" for edge in (0, *model.bands_.edges)],
        "Rows": found.skill.confusion.sum(axis=1),
        "Accuracy %": 100 * found.skill.per_class,
    }
    report.table(
        "Accuracy in each class, on held-out blocks",
        pd.DataFrame(classes),
        headline=model.method != "auto",
    )
    report.figure(
        "Confusion matrix",
        partial(_draw_confusion, found.skill, names),
        "Held-out rows, shaded by their share of the measured class.",
        height=min(8, 2 + 0.32 * len(names)),
    )
    if len(found.removed):
        note = "These rows were scored, but not trained on. Check that they are not a real bloom."
        report.table("Removed by the box-plot filter", found.removed, note, headline=True)
    if model.study_:
        allowed = f"{RMSE_LOSS:.0%} in RMSE"
        if model.method != "auto":
            allowed += f" and {100 * ACCURACY_LOSS:g} point of accuracy"
        note = (
            f"Held-out blocks of {model.study_.rows:,} rows. The smallest set comes from dropping "
            f"the least useful input in turn, while that costs at most {allowed} in all."
        )
        report.table("What each input is worth", model.study_.table(), note)
    _add_spread(report, model)
    return report


def _summary(model: "PhModel") -> list[str]:
    found = model.findings_
    method = _METHODS[model.method]
    if spans := model.memory_.spans_ms:
        hours = " and ".join(f"{span // HOUR_MS} h" for span in spans)
        method += f" of the inputs and their means over {hours}"
    if model.method != "auto":
        method += f", {'z-score' if model.scaling_ == 'zscore' else 'min-max'} scaling"
        if model.strength_:
            method += f", {'C' if model.method == 'svm' else 'λ'} = {model.strength_:g}"
    lines = [
        f"Method: {method}.",
        f"Rows: {found.scores.rows:,} of {found.rows_given:,} are complete and in good order.",
        f"Classes: {model.bands_.origin}.",
        f"The 90% interval, ±{found.half_width:.2g}, covers {found.coverage:.0%} of held-out rows.",
    ]
    if model.widening_ > 1.05:
        lines.append(
            f"It is widened {model.widening_:.2g} times, as errors were larger on longer stretches."
        )
    if model.departure_:
        lines.append(
            f"Departure: {model.departure_} Alarms in this record: {found.alarms}, in "
            f"{found.alarm_share:.1%} of rows."
        )
    if model.study_:
        lines.append(f"Almost as good with only: {', '.join(model.study_.smallest)}.")
        if len(model.study_.smallest) == len(model.gate_.names):
            lines[-1] = "No input can be dropped without loss."
    if found.scores.r2 <= 0:
        lines.append("Warning: on held-out blocks, these inputs do no better than the mean pH.")
    return lines


def _add_shuffled(report: Report, study: Study, folds: int) -> None:
    repeats = skill_table("", [("", skill) for skill in study.shuffled]).iloc[:, 1:]
    table = repeats.agg(["mean", "std"]).dropna()
    table.insert(0, "Over repeats", ["mean", "standard deviation"][: len(table)])
    report.table(
        f"Optimistic scores, on {len(study.shuffled)} × {folds} shuffled stratified folds",
        table,
        f"On {study.rows:,} rows. A shuffled row has its neighbours in time among the training "
        "rows, so new data will not score this well. Use these only to compare with papers.",
        headline=True,
    )


def _add_spread(report: Report, model: "PhModel") -> None:
    spread, inputs = model.findings_.spread, model.gate_.names
    if model.method == "auto":
        report.figure(
            "Curves, and their spread across folds",
            partial(_draw_curves, spread, inputs),
            "Each input's effect on pH in the model of the present sample alone. Grey curves each "
            "leave out one block. Beyond its ends a curve holds its value.",
            height=2.4 * -(-len(inputs) // 3),
        )
        return
    cells = spread.assign(text=[f"{m:.3g}±{s:.2g}" for m, s in spread[["mean", "sd"]].to_numpy()])
    table = pd.DataFrame(cells.text.to_numpy().reshape(-1, 1 + len(inputs)))
    table.columns = ["intercept", *inputs]
    table.insert(0, "Score", spread.score.unique(), allow_duplicates=True)
    note = "Mean ± standard deviation over the blocked folds, for scaled inputs."
    report.table("Coefficients, and their spread across folds", table, note)
    if model.search_ is not None:
        svm = model.method == "svm"
        losses = {
            "C" if svm else "λ": model.search_.strength,
            "Errors %" if svm else "Log loss": model.search_.loss * (100 if svm else 1),
        }
        note = "On the same blocks as the scores above, which this choice flatters slightly."
        report.table("Choice of penalty", pd.DataFrame(losses), note)


def _draw_series(found: Findings, limit: float | None, figure: Any) -> None:
    series = found.series
    # Lines stop at gaps in the record.
    steps = series["at"].diff()
    gaps = series[steps > 20 * steps.median()][["at"]]
    series = pd.concat([gaps, series]).sort_index(kind="stable")
    at, ph, width = series["at"].to_numpy(), series.predicted, series.half_width
    top, bottom = figure.subplots(2, sharex=True, height_ratios=[3, 2])
    top.fill_between(at, ph - width, ph + width, color=SKY, alpha=0.4, lw=0, label="90% interval")
    top.plot(at, ph, color=BLUE, lw=0.5, label="estimate")
    top.plot(at, series.measured, ".", color=BLACK, ms=1.2, label="measured")
    top.set_ylabel("pH")
    difference, alarm = series.measured - ph, series.alarm.eq(True)
    bottom.plot(at, difference, ".", color=GREY, ms=1.2)
    bottom.set_ylabel("measured − estimate")
    if limit:
        for side, label in ((-1, "limit of the running mean"), (1, None)):
            bottom.axhline(side * limit, color=RED, lw=0.8, ls="--", label=label)
    else:
        bottom.set_xlabel("row")
    if alarm.any():
        bottom.plot(at[alarm], difference[alarm], ".", color=RED, ms=2, label="departed")
    figure.legend(loc="outside upper center", ncols=5, markerscale=4)


def _draw_confusion(skill: Skill, names: list[str], figure: Any) -> None:
    axes = figure.subplots()
    shares = skill.confusion / skill.confusion.sum(axis=1, keepdims=True)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for i, j in zip(*np.nonzero(skill.confusion), strict=True):
        color = "white" if shares[i, j] > 0.55 else BLACK
        axes.text(j, i, skill.confusion[i, j], ha="center", va="center", color=color, size=8)
    axes.set_xticks(range(len(names)), names)
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel="predicted class", ylabel="measured class")


def _draw_curves(spread: pd.DataFrame, inputs: list[str], figure: Any) -> None:
    grid = figure.subplots(-(-len(inputs) // 3), 3, sharey=True, squeeze=False)
    for axes, name in zip(grid.flat, inputs, strict=False):
        x, *folds, final = spread[spread.input == name].drop(columns="input").to_numpy().T
        axes.plot(x, np.transpose(folds), color=GREY, lw=0.5)
        axes.plot(x, final, color=BLUE, lw=1.8)
        axes.set_xlabel(name)
    for axes in grid[:, 0]:
        axes.set_ylabel("effect on pH")
    for axes in grid.flat[len(inputs) :]:
        axes.set_visible(False)
