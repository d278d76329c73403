"""What the blocked folds showed, small enough to keep in a model file."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.preprocessing import minmax_scale

from seatrue import validation
from seatrue.ph.departure import Departure, episodes
from seatrue.ph.rows import Rows, fences
from seatrue.report import thinned
from seatrue.storage import stored
from seatrue_shared.flags import GOOD


@stored("ph.skill")
@dataclass
class Skill:
    """`confusion` counts rows by measured class (down) and predicted class (across)."""

    rmse: float
    confusion: np.ndarray

    @classmethod
    def of(cls, rows: Rows, predicted: np.ndarray) -> "Skill":
        count = len(rows.classes.levels)
        cells = np.bincount(rows.labels * count + rows.classes.of(predicted), minlength=count**2)
        return cls(validation.rms(predicted - rows.ph), cells.reshape(count, count))

    @property
    def accuracy(self) -> float:
        return float(np.trace(self.confusion) / self.confusion.sum())

    @property
    def per_class(self) -> np.ndarray:
        """The share of each class's rows that were put in it."""
        rows = self.confusion.sum(axis=1)
        return np.diag(self.confusion) / np.where(rows, rows, np.nan)

    @property
    def balanced_accuracy(self) -> float:
        return float(np.nanmean(self.per_class))


@stored("ph.findings")
@dataclass
class Findings:
    """`skill` is the model's, `linear` that of plain regression and `majority` that of always
    naming the training fold's largest class. `spread` holds each fold's coefficients or curves."""

    scores: validation.Scores
    sd: float
    rows_given: int
    skill: Skill
    linear: Skill
    majority: Skill
    coverage: float
    half_width: float
    alarms: int
    alarm_share: float
    spread: pd.DataFrame
    removed: pd.DataFrame
    series: pd.DataFrame


def _majority(rows: Rows) -> np.ndarray:
    count, folds = len(rows.classes.levels), len(rows.held_out)
    inside = np.bincount(rows.split * count + rows.labels, minlength=folds * count)
    inside = inside.reshape(folds, count)
    return rows.classes.levels[(inside.sum(axis=0) - inside).argmax(axis=1)][rows.split]


def _regression(rows: Rows, inputs: int) -> np.ndarray:
    """Each row's pH by least squares on the other folds, from the sums over all less its own."""
    x = rows.x[:, :inputs]
    z = np.column_stack([np.ones(len(x)), minmax_scale(x), rows.ph])
    total, predicted = z.T @ z, np.empty(len(x))
    for train, test in zip(rows.training, rows.held_out, strict=False):
        left_out = z[~train]
        sums = (total - left_out.T @ left_out)[:-1]
        predicted[test] = z[test, :-1] @ np.linalg.lstsq(sums[:, :-1], sums[:, -1], 1e-12)[0]
    return predicted


def _removed(rows: Rows, inputs: list[str]) -> pd.DataFrame:
    """What the box-plot filter kept from the final fit."""
    table = []
    for j in rows.filtered:
        x = rows.x[:, j]
        low, high = fences(x)
        count = int(((x < low) | (x > high)).sum())
        table.append((inputs[j], low, high, count, 100 * count / len(x), x.min(), x.max()))
    header = ["Input", "Kept from", "Kept to", "Rows removed", "%", "Least", "Greatest"]
    return pd.DataFrame(table, columns=header)


def gather(
    rows: Rows,
    inputs: list[str],
    time_ms: np.ndarray,
    held_out: np.ndarray,
    widths: ArrayLike,
    spread: pd.DataFrame,
    departure: Departure | None,
    rows_given: int,
) -> Findings:
    alarm = np.zeros(len(held_out), dtype=bool)
    if departure:
        alarm = departure.alarms(time_ms, rows.ph - held_out, np.full(len(alarm), GOOD))
    series = {
        "at": time_ms.astype("datetime64[ms]") if departure else np.arange(len(alarm)),
        "measured": rows.ph.astype(np.float32),
        "predicted": held_out.astype(np.float32),
        "half_width": np.broadcast_to(widths, len(alarm)).astype(np.float32),
        "alarm": alarm,
    }
    return Findings(
        validation.score(rows.ph, held_out),
        float(rows.ph.std()),
        rows_given,
        Skill.of(rows, held_out),
        Skill.of(rows, _regression(rows, len(inputs))),
        Skill.of(rows, _majority(rows)),
        validation.coverage(held_out - rows.ph, widths),
        float(np.median(np.asarray(widths))),
        episodes(alarm),
        float(alarm.mean()),
        spread,
        _removed(rows, inputs),
        pd.DataFrame({name: values[thinned(len(alarm))] for name, values in series.items()}),
    )
