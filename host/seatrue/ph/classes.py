"""pH as classes: the sensor's own levels, or the bands between edges."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from seatrue.storage import stored
from seatrue_shared.errors import SeatrueError

MOST_CLASSES = 25
_BANDS = 5


@stored("ph.classes")
@dataclass
class Classes:
    """`levels` is the pH that stands for each class. A value on an edge is in the class above."""

    levels: np.ndarray
    edges: np.ndarray
    origin: str  # how they were made, for the report

    def of(self, ph: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.edges, ph, side="right")

    @property
    def names(self) -> list[str]:
        """The levels, to as few decimals as tell them apart."""
        tries = ([f"{round(x, digits):g}" for x in self.levels.tolist()] for digits in (2, 3, 4))
        return next((t for t in tries if len(set(t)) == len(t)), list(map(str, self.levels)))


def find_classes(
    ph: np.ndarray, folds: int, count: int | None = None, edges: Sequence[float] | None = None
) -> Classes:
    """Classes that each have a row for every fold: by `edges`, or at most `count` of them."""
    levels, rows = np.unique(ph.round(6), return_counts=True)
    if len(levels) == 1:
        raise SeatrueError(
            f"pH is {levels[0]:g} in every usable row. That is one class only, so there is nothing "
            "to learn. Train on a period in which pH varies, and check for a stuck sensor."
        )
    if edges is not None:
        if count is not None:
            raise SeatrueError("Give the classes' edges or their number, not both.")
        return _between(ph, np.unique(np.asarray(edges, dtype=float)), folds)
    if count is not None and not 2 <= count <= MOST_CLASSES:
        raise SeatrueError(f"Ask for 2 to {MOST_CLASSES} classes, not {count}.")
    if len(levels) > MOST_CLASSES or rows[rows >= folds].sum() < len(ph) / 2:
        return _equal_bands(ph, count or _BANDS, folds)
    return _own_levels(levels, rows, count, folds)


def _own_levels(levels: np.ndarray, rows: np.ndarray, count: int | None, folds: int) -> Classes:
    fullest = np.argsort(-rows, kind="stable")
    if rows[fullest[1]] < folds:
        raise _too_rare(f"pH {levels[fullest[1]]:g}, the second fullest,", rows[fullest[1]], folds)
    kept = levels[np.sort(fullest[rows[fullest] >= folds][:count])]
    origin = f"the {'' if len(kept) == len(levels) else 'fullest of the '}sensor's own levels"
    if rare := [
        f"{x:g} ({n} row{'s' * int(n > 1)})" for x, n in zip(levels, rows, strict=True) if n < folds
    ]:
        origin += (
            f". Too rare for {folds} folds, and joined to the nearest class: {', '.join(rare)}"
        )
    return Classes(kept, (kept[:-1] + kept[1:]) / 2, origin)


def _equal_bands(ph: np.ndarray, count: int, folds: int) -> Classes:
    ordered = np.sort(ph)
    edges: list[float] = []
    below = 0
    for edge in ordered[np.arange(1, count) * len(ph) // count]:
        start = int(np.searchsorted(ordered, edge))
        if min(start - below, len(ph) - start) >= folds:
            edges.append(edge)
            below = start
    if not edges:
        raise SeatrueError(
            f"No band of pH has the {folds} rows that {folds} folds need and leaves as many for "
            "another, so there is one class only. Add rows, or use fewer folds."
        )
    return _banded(ph, np.array(edges), "bands with about equal numbers of rows")


def _between(ph: np.ndarray, edges: np.ndarray, folds: int) -> Classes:
    if not (0 < len(edges) < MOST_CLASSES and np.all((edges > 0) & (edges < 14))):
        raise SeatrueError(
            f"Give 1 to {MOST_CLASSES - 1} edges between pH 0 and 14, not {edges.tolist()}."
        )
    rows = np.bincount(np.searchsorted(edges, ph, side="right"), minlength=len(edges) + 1)
    if rows.max() == len(ph):
        raise SeatrueError(
            f"These edges leave one class only, as pH runs from {ph.min():g} to {ph.max():g}. "
            "Put an edge inside that range."
        )
    if rows.min() < folds:
        low, high = np.r_[0, edges, 14][rows.argmin() :][:2]
        raise _too_rare(f"from pH {low:g} to {high:g}", rows.min(), folds, "Drop an edge")
    return _banded(ph, edges, "the bands between the given edges")


def _banded(ph: np.ndarray, edges: np.ndarray, origin: str) -> Classes:
    """A band's level is its median reading, which lies inside it."""
    labels = np.searchsorted(edges, ph, side="right")
    levels = [np.quantile(ph[labels == i], 0.5, method="lower") for i in range(len(edges) + 1)]
    return Classes(np.array(levels), edges, origin)


def _too_rare(which: str, rows: int, folds: int, remedy: str = "Add rows") -> SeatrueError:
    return SeatrueError(
        f"The class {which} is too rare: {folds} folds need {folds} rows of it, and it has {rows}. "
        f"{remedy}, or use fewer folds."
    )
