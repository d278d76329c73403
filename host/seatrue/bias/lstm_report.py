"""The LSTM's own sections of a bias report: the learning curve, the settings and the search."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import pandas as pd

from seatrue.report import BLACK, BLUE, GREY, Report

if TYPE_CHECKING:
    from seatrue.bias.lstm import LearnedLstm


def describe(fit: "LearnedLstm", page: Report) -> None:
    if fit.epoch:
        page.summary.append(
            f"Kept epoch {fit.epoch} of {len(fit.curve) - 1}, "
            f"{'with' if fit.drift else 'without'} drift. The first {fit.warm_up} samples after a "
            "start or a long gap are flagged suspect."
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
