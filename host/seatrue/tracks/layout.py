"""From a table's rows to regular steps: the rules of the `kalman` step, on arrays.

A track is cut into segments at long gaps. A segment's steps are centred on its first row, and a
row belongs to the nearest step, so jitter in the times moves no row and nothing looks ahead.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from itertools import pairwise

import numpy as np
import pandas as pd

from seatrue import columns
from seatrue.files.combine import duration
from seatrue.tracks.kalman import run_edges
from seatrue_shared.errors import SeatrueError

MAX_GAP = 200  # steps
_MOST_STEPS_A_ROW = 20
_MOST_STEPS_A_GAP = 4  # in the median gap. Rows that are closer than that are a burst.
_UNITS_MS = {"d": 86_400_000, "h": 3_600_000, "min": 60_000, "s": 1000, "ms": 1}

Span = str | timedelta


@dataclass(frozen=True)
class Layout:
    """The rows that have an id and a time, in order of both. Steps count on across segments."""

    step_ms: int
    rows: np.ndarray  # positions in the table
    time_ms: np.ndarray  # by row
    step: np.ndarray  # by row
    row_edges: np.ndarray  # where each segment's rows start, and the last one's end
    step_edges: np.ndarray  # the same for steps
    ids: np.ndarray  # by segment

    @classmethod
    def of(
        cls,
        table: pd.DataFrame,
        id: str | None,
        time: str | None,
        step_ms: int | None = None,
        max_gap: int = MAX_GAP,
        season: str | None = None,
    ) -> "Layout":
        """With no `id` the table is one track. With no `time` each row is the next step."""
        if max_gap < 1:
            raise SeatrueError(f"The longest gap is a number of steps from 1 up, not {max_gap}.")
        labels = table[columns.find(table, id)] if id else np.zeros(len(table), dtype=int)
        codes, names = pd.factorize(labels, sort=True)
        if time:
            time_ms = columns.times_ms(table, time)
        else:
            time_ms = pd.Series(codes).groupby(codes).cumcount().to_numpy() * (step_ms or 1)
        rows = np.flatnonzero((codes >= 0) & (time_ms != columns.NO_TIME))
        rows = rows[np.lexsort((time_ms[rows], codes[rows]))]
        if not len(rows):
            raise SeatrueError("No row has both an id and a time. Check --id and --time.")
        cycle = np.zeros(len(rows), dtype=int)
        if season:
            inside, cycle = _season(time_ms[rows], season)
            rows, cycle = rows[inside], cycle[inside]
        codes, time_ms = codes[rows], time_ms[rows]
        same, gaps = (np.diff(codes) == 0) & (np.diff(cycle) == 0), np.diff(time_ms)
        step_ms = step_ms or _usual_step(gaps[same])
        segment = np.cumsum(np.r_[False, ~same | (gaps > max_gap * step_ms)])
        row_edges = run_edges(segment)
        age = (time_ms - time_ms[row_edges[segment]] + step_ms // 2) // step_ms
        step_edges = np.r_[0, np.cumsum(age[row_edges[1:] - 1] + 1)]
        ids = np.asarray(names)[codes[row_edges[:-1]]]
        return cls(step_ms, rows, time_ms, age + step_edges[segment], row_edges, step_edges, ids)

    def refuse_if_sparse(self) -> None:
        cuts = len(self.ids) - len(pd.unique(self.ids))
        if self.step_edges[-1] > _MOST_STEPS_A_ROW * len(self.rows) or cuts > 0.9 * len(self.rows):
            raise SeatrueError(
                f"A step of {span_text(self.step_ms)} is far shorter than the time between most "
                "rows. Give a longer --step."
            )

    def means(self, values: np.ndarray) -> np.ndarray:
        """Each step's mean of the values that its rows have, shaped (steps, variables)."""
        steps = pd.RangeIndex(self.step_edges[-1])
        return pd.DataFrame(values).groupby(self.step).mean().reindex(steps).to_numpy()

    def split(self, by_step: np.ndarray) -> list[np.ndarray]:
        return np.split(by_step, self.step_edges[1:-1])

    def segments(self) -> Iterator[tuple[slice, slice]]:
        """Each segment's rows and steps."""
        for rows, steps in zip(pairwise(self.row_edges), pairwise(self.step_edges), strict=True):
            yield slice(*rows), slice(*steps)

    def step_times_ms(self) -> np.ndarray:
        origins = self.time_ms[self.row_edges[:-1]] - self.step_edges[:-1] * self.step_ms
        steps = np.arange(self.step_edges[-1])
        return np.repeat(origins, np.diff(self.step_edges)) + steps * self.step_ms


def cloud_rule(track: np.ndarray, key: int, limit: float) -> list[tuple[int, np.ndarray]]:
    """The rule of Yan et al. (2019), as pieces of a track, each with the step that it starts at.

    If at most `limit` of variable `key` is missing, every gap is interpolated. Otherwise the
    track is cut wherever that variable is missing. Pieces of one step are dropped.
    """
    if not 0 <= limit <= 1:
        raise SeatrueError(f"The share that may be missing lies from 0 to 1, not {limit}.")
    if np.isnan(track[:, key]).mean() <= limit:
        track = pd.DataFrame(track).interpolate(limit_area="inside").to_numpy()
    present = ~np.isnan(track[:, key])
    runs = pairwise(run_edges(present))
    return [(low, track[low:high]) for low, high in runs if present[low] and high - low > 1]


def span_ms(span: Span | None) -> int | None:
    """A step such as "6h" or "2 days" in milliseconds.

    >>> span_ms("2d")
    172800000
    """
    if span is None:
        return None
    ms = round(duration(span, "The step") / timedelta(milliseconds=1))
    if not ms or re.fullmatch(r"[\d.]+", str(span)):  # 2 could as well be days as seconds
        raise SeatrueError(f"{span!r} is no time step. Write one such as 30min, 6h or 2d.")
    return ms


def span_text(ms: float) -> str:
    """
    >>> span_text(21_600_000)
    '6 h'
    """
    unit = next((unit for unit, size in _UNITS_MS.items() if ms >= size), "ms")
    count = ms / _UNITS_MS[unit]
    return f"{count:,.0f} {unit}" if count >= 100 else f"{count:.3g} {unit}"


def census(drifters: int, segments: int) -> str:
    counts = (drifters, "drifter"), (segments, "segment")
    return " in ".join(f"{count:,} {noun}{'s' * (count != 1)}" for count, noun in counts)


def _usual_step(gaps: np.ndarray) -> int:
    if not (gaps > 0).any():
        raise SeatrueError(
            "No track has rows at two different times, so there are no dynamics to learn. "
            "Check that --id names the drifter and --time its clock."
        )
    gaps = gaps[gaps > 0]
    short, low, median, high = np.quantile(gaps, [0.25, 0.4, 0.5, 0.6], method="lower").tolist()
    # A regular record from which the cloudy rows were dropped keeps its own step.
    if median <= _MOST_STEPS_A_GAP * short and np.mean(gaps % short == 0) > 0.9:
        return int(short)
    # Under jitter the median is a little off, and the rows would slip through the steps.
    low, high = max(low, 0.95 * median), min(high, 1.05 * median)
    rounded = (round(median / unit) * unit for unit in _UNITS_MS.values())
    return next(step for step in rounded if low <= step <= high)


def _season(time_ms: np.ndarray, season: str) -> tuple[np.ndarray, np.ndarray]:
    """Which times lie in months such as "11-3", and the year in which their season began."""
    months = re.fullmatch(r"(0?[1-9]|1[0-2])-(0?[1-9]|1[0-2])", str(season).strip())
    if not months:
        raise SeatrueError(f"{season!r} is not a season. For November to March, write 11-3.")
    first, last = map(int, months.groups())
    since = time_ms.astype("datetime64[ms]").astype("datetime64[M]").astype(int) - (first - 1)
    inside = since % 12 <= (last - first) % 12
    if not inside.any():
        raise SeatrueError(f"No row lies in the months {season}. Choose another season.")
    return inside, since // 12
