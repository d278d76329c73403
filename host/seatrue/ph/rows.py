"""The rows that a method learns from, and those of them that each fold may train on."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from seatrue.ph.classes import Classes
from seatrue_shared.errors import SeatrueError

_WHISKER = 1.5


def fences(x: np.ndarray) -> tuple[float, float]:
    """The ends of a box plot's whiskers."""
    low, high = np.quantile(x, [0.25, 0.75])
    return low - _WHISKER * (high - low), high + _WHISKER * (high - low)


@dataclass
class Rows:
    """Complete rows in time order.

    `x` has a column for each input, followed by the inputs' fading means if there are any, which
    are ready as far as `share` says. `filtered` lists the inputs under the box-plot filter. Each
    row stands for `stride` rows of the record.
    """

    x: np.ndarray
    share: np.ndarray
    ph: np.ndarray
    split: np.ndarray
    classes: Classes
    filtered: list[int]
    stride: float = 1.0

    @cached_property
    def labels(self) -> np.ndarray:
        return self.classes.of(self.ph)

    @cached_property
    def training(self) -> np.ndarray:
        """A mask of training rows for each fold, and a last one for the final fit.

        The filter sees only training rows, and removes no row from the scoring.
        """
        masks = self.split != np.arange(self.split.max() + 2)[:, None]
        for mask in masks if self.filtered else ():
            for j, (low, high) in [(j, fences(self.x[mask, j])) for j in self.filtered]:
                mask &= (self.x[:, j] >= low) & (self.x[:, j] <= high)
        if masks.sum(axis=1).min() < 2:
            raise SeatrueError("The box-plot filter leaves no rows. Filter fewer inputs.")
        return masks

    @cached_property
    def held_out(self) -> list[np.ndarray]:
        return [np.flatnonzero(self.split == fold) for fold in range(self.split.max() + 1)]

    def sample(self, most: int, seed: int) -> "Rows":
        """At most `most` rows, drawn at random: even steps could keep time with the tide."""
        if len(self.ph) <= most:
            return self
        at = np.sort(np.random.default_rng(seed).choice(len(self.ph), most, replace=False))
        parts = {name: getattr(self, name)[at] for name in ("x", "share", "ph", "split")}
        return replace(self, **parts, stride=self.stride * len(self.ph) / most)

    def shuffled(self, rng: np.random.Generator) -> "Rows":
        """The same rows in stratified folds: each class is shuffled, then dealt out in turn."""
        split = np.empty_like(self.split)
        order = np.lexsort((rng.random(len(split)), self.labels))
        split[order] = np.arange(len(split)) % (self.split.max() + 1)
        return replace(self, split=split)
