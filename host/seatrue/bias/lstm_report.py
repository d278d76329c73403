"""The LSTM's own sections of a bias report, and its comparison with the GAM."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from seatrue import validation
from seatrue.bias import report
from seatrue.bias.selection import clear_gain
from seatrue.report import BLACK, BLUE, GREY, ORANGE, Report
from seatrue_shared.errors import SeatrueError

if TYPE_CHECKING:
    from seatrue.bias.base import BiasModel
    from seatrue.bias.lstm import LearnedLstm

_BLOCKS = 6
_MARGIN = 0.05


def describe(fit: "LearnedLstm", page: Report) -> None:
    if fit.epoch:
        page.summary.append(
            f"Kept epoch {fit.epoch} of {len(fit.curve) - 1}, "
            f"{'with' if fit.drift else 'without'} drift. Warm-up after a start or a long gap: "
            f"{fit.warm_up} samples, flagged suspect."
        )
    else:
        page.summary.append(
            "The network never beat its linear part on held-out blocks, so only that part is "
            "kept. The GAM will do as well on a smaller node."
        )
    page.figure(
        "Learning curve",
        lambda figure: _curve(figure, fit),
        "Each member of the ensemble holds out another block of time. Epoch 0 is the linear part "
        "alone.",
    )
    settings = {name.replace("_", " "): [value] for name, value in asdict(fit.settings).items()}
    page.table(
        "Settings", pd.DataFrame(settings), "A short run cuts the window and the batch to fit."
    )
    if fit.candidates is not None:
        page.table(
            "Search, best first",
            fit.candidates,
            "RMSE on held-out blocks of the earlier rows. It is blank where training diverged.",
            headline=True,
        )


def _curve(figure: Any, fit: "LearnedLstm") -> None:
    axes = figure.subplots()
    axes.plot(fit.curve[:, 0], color=GREY, label="training")
    axes.plot(fit.curve[:, 1], color=BLUE, label="held out")
    axes.axvline(fit.epoch, color=BLACK, linewidth=0.8, linestyle=":", label="kept")
    axes.set(xlabel="epoch", ylabel="RMSE", ylim=(0, None))
    axes.xaxis.get_major_locator().set_params(integer=True)
    figure.legend(loc="outside upper right", ncols=3)


def comparison(gam: "BiasModel", lstm: "BiasModel") -> Report:
    """A fitted `GamBias` and `LstmBias` side by side, on the rows that both held out."""
    baselines = ["time_ms", "no correction", "linear"]
    if (gam.METHOD, lstm.METHOD) != ("gam", "lstm") or not gam.held_out_[baselines].equals(
        lstm.held_out_[baselines]
    ):
        raise SeatrueError("Give a GAM and an LSTM, fitted to the same rows, target and inputs.")
    rows = gam.held_out_.assign(LSTM=lstm.held_out_["LSTM"])
    squares = (rows[["GAM", "LSTM"]] ** 2).groupby(validation.blocks(len(rows), _BLOCKS)).mean()
    if clear_gain(squares["GAM"].to_numpy(), squares["LSTM"].to_numpy(), _MARGIN, sigmas=2):
        verdict = "The LSTM is clearly better across the held-out rows."
    else:
        verdict = "The LSTM is not clearly better. Use the GAM, which needs a smaller node."
    page = Report(f"Bias of {gam.target_}: GAM and LSTM", verdict)
    trained, held_out, _ = gam.rows_
    page.table(
        f"Held-out error on the last {held_out:,} rows",
        pd.concat([report.scores(gam), report.scores(lstm).tail(1)]),
        f"Each was fitted, all choices included, to the {trained:,} rows before.",
        headline=True,
    )
    page.figure("Held-out residuals", lambda figure: _residuals(figure, rows, bool(gam.time)))
    return page


def _residuals(figure: Any, rows: pd.DataFrame, timed: bool) -> None:
    axes = figure.subplots()
    time = pd.to_datetime(rows["time_ms"], unit="ms") if timed else np.arange(len(rows))
    axes.axhline(0, color=BLACK, linewidth=0.5)
    for name, color in (("GAM", ORANGE), ("LSTM", BLUE)):
        axes.plot(time, rows[name], color=color, label=name, **report.POINTS)
    axes.set(xlabel="UTC" if timed else "held-out row", ylabel="measured − modelled")
    figure.legend(loc="outside upper right", ncols=2, markerscale=4)
