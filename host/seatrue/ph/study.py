"""Shuffled folds for comparison with published scores, and what each input is worth."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pandas as pd

from seatrue import parallel
from seatrue.ph.findings import Skill
from seatrue.ph.linear import Linear
from seatrue.ph.smooth import Smooth
from seatrue.progress import track
from seatrue.storage import stored
from seatrue.validation import blocks, rms
from seatrue_shared.errors import SeatrueError

MOST_ROWS = 5000  # neighbouring rows are nearly copies, and the study makes hundreds of fits
MOST_REPEATS = 100
ACCURACY_LOSS = 0.01
RMSE_LOSS = 0.03
_FEWEST_ERRORS = 20


@stored("ph.study")
@dataclass
class Study:
    """Skills on one sample of `rows` rows: `shuffled` by repeat, and the others on blocked folds.

    `without` and `alone` are by input. `smallest` is the fewest inputs found to lose almost
    nothing, and `reduced` is their skill.
    """

    rows: int
    shuffled: list[Skill]
    blocked: Skill
    without: dict[str, Skill]
    alone: dict[str, Skill]
    smallest: list[str]
    reduced: Skill

    def table(self) -> pd.DataFrame:
        skills = [
            ("all inputs", self.blocked),
            *((f"without {name}", skill) for name, skill in self.without.items()),
            *((f"{name} alone", skill) for name, skill in self.alone.items()),
            (f"smallest set: {', '.join(self.smallest)}", self.reduced),
        ]
        return skill_table("Inputs", skills)


def skill_table(heading: str, skills: list[tuple[str, Skill]]) -> pd.DataFrame:
    rows = [(name, s.rmse, 100 * s.accuracy, 100 * s.balanced_accuracy) for name, s in skills]
    return pd.DataFrame(rows, columns=[heading, "RMSE", "Accuracy %", "Balanced %"])


def widening(
    method: Linear | Smooth, inputs: list[int], held_out: np.ndarray, stretches: int, seed: int
) -> float:
    """How much larger the errors are on a few long `stretches` than on the usual blocks.

    A short block has training rows from days before and after it, which share its season and
    its electrode's offset. New data has none. Rows out of range are suspect, and do not count.
    """
    if stretches >= len(method.rows.held_out):
        return 1.0
    split = blocks(len(held_out), max(2, stretches))
    rows = replace(method.rows, split=split).sample(MOST_ROWS, seed)
    errors, x = method.on(rows).held_out(inputs) - rows.ph, rows.x[:, inputs]
    for train, test in zip(rows.training, rows.held_out, strict=False):
        inside = (x[test] >= x[train].min(axis=0)) & (x[test] <= x[train].max(axis=0))
        errors[test[~inside.all(axis=1)]] = np.nan
    if np.isfinite(errors).sum() < _FEWEST_ERRORS or not (usual := rms(held_out - method.rows.ph)):
        return 1.0
    return max(1.0, rms(errors) / usual)


def run(method: Linear | Smooth, inputs: list[str], repeats: int, seed: int) -> Study:
    """Study a method whose penalty is settled."""
    if not 1 <= repeats <= MOST_REPEATS:
        raise SeatrueError(f"Repeat the shuffled folds 0 to {MOST_REPEATS} times, not {repeats}.")
    rows = method.rows.sample(MOST_ROWS, seed)
    method, everything = method.on(rows), tuple(range(len(inputs)))

    def shuffled(repeat: int) -> Skill:
        mixed = method.on(rows.shuffled(np.random.default_rng([seed, repeat])))
        return Skill.of(rows, mixed.held_out(list(everything)))

    @cache
    def skill(keep: tuple[int, ...]) -> Skill:
        return Skill.of(rows, method.held_out(list(keep)))

    def loss(keep: tuple[int, ...]) -> float:
        """What these inputs lose beside all, as a share of what may be lost."""
        rmse = (skill(keep).rmse / (skill(everything).rmse or 1e-12) - 1) / RMSE_LOSS
        accuracy = (skill(everything).accuracy - skill(keep).accuracy) / ACCURACY_LOSS
        return rmse if isinstance(method, Smooth) else max(rmse, accuracy)

    def fewer(keep: tuple[int, ...]) -> list[tuple[int, ...]]:
        return [keep[:i] + keep[i + 1 :] for i in range(len(keep))] if len(keep) > 1 else []

    smallest = everything
    for _ in track(everything[1:], "Dropping inputs", len(inputs) - 1):
        best = min(fewer(smallest), key=loss)
        if loss(best) > 1:
            break
        smallest = best
    single = min(((j,) for j in everything), key=loss)
    smallest = single if loss(single) <= 1 else smallest
    return Study(
        len(rows.ph),
        parallel.each(shuffled, range(repeats), "Shuffled folds"),
        skill(everything),
        dict(zip(inputs, map(skill, fewer(everything)), strict=False)),
        {name: skill((j,)) for j, name in enumerate(inputs)},
        [inputs[j] for j in smallest],
        skill(smallest),
    )
