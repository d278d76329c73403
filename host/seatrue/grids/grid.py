"""A field on latitude and longitude, read one time step and one window at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from seatrue.columns import NO_TIME
from seatrue.grids.axis import Axis
from seatrue_shared.errors import SeatrueError

DAY_MS = 86_400_000
_UNWRITTEN = 1e30  # NetCDF fills what was never written with 9.97e36, and need not declare it


def months_of(time_ms: np.ndarray) -> np.ndarray:
    return time_ms.astype("M8[ms]").astype("M8[M]")


def mid_month_ms(months: np.ndarray) -> np.ndarray:
    """The 15th, on which monthly products are commonly dated."""
    return months.astype("M8[ms]").astype(np.int64) + 14 * DAY_MS


def _month_clock(time_ms: np.ndarray) -> np.ndarray:
    """Months since January 1970, whole at the middle of each month."""
    months = months_of(time_ms)
    edges = (months, months + np.timedelta64(1, "M"))
    start, end = (edge.astype("M8[ms]").astype(np.int64) for edge in edges)
    return months.astype(np.int64) + (time_ms - start) / (end - start) - 0.5


@dataclass
class Grid:
    """`layers` has one (variable, index) for each time step; a variable is (time, lat, lon).

    A static field has no `time_ms`. The twelve layers of a `climatology` serve every year.
    """

    name: str
    unit: str
    lat: np.ndarray
    lon: np.ndarray
    layers: Sequence[tuple[xr.DataArray, int]] = field(repr=False)
    time_ms: np.ndarray | None = None
    climatology: bool = False
    paths: Sequence[Path] = ()

    def __post_init__(self) -> None:
        self.y, self.x = Axis(self.lat), Axis(self.lon, period=360)

    @cached_property
    def _layer_months(self) -> np.ndarray:
        return months_of(np.asarray(self.time_ms))

    @property
    def months(self) -> np.ndarray | None:
        """The calendar months that the field is for, or None if it serves any."""
        if self.time_ms is None or self.climatology:
            return None
        return np.unique(self._layer_months)

    @property
    def monthly(self) -> bool:
        """Whether each layer stands for a calendar month, whichever day it is dated."""
        if self.time_ms is None:
            return False
        months = self._layer_months
        if len(months) == 1:
            return (self.time_ms[0] - mid_month_ms(months)[0]) // DAY_MS in (-14, 0, 1)
        return bool(np.diff(np.sort(self.time_ms)).min() >= 27 * DAY_MS) and bool(
            np.median(np.diff(np.sort(months)).astype(int)) == 1
        )

    def extent(self) -> str:
        west, east = (self.x.nodes[[0, -1]] + 180) % 360 - 180
        across = "all longitudes" if self.x.closed else f"longitude {west:g} to {east:g}"
        place = f"latitude {self.lat.min():g} to {self.lat.max():g}, {across}"
        if self.time_ms is None or self.climatology:
            return place
        dates = self.time_ms.astype("M8[ms]").astype("M8[M]" if self.monthly else "M8[D]")
        return f"{place}, {dates.min()} to {dates.max()}"

    def covers(self, time_ms: ArrayLike | None, lat: ArrayLike, lon: ArrayLike) -> list[np.ndarray]:
        """Which times, latitudes and longitudes lie within the grid, cloud and land included."""
        return [weights.sum(axis=0) > 0 for _, weights in self._brackets(time_ms, lat, lon)]

    def sample(
        self, time_ms: ArrayLike | None, lat: ArrayLike, lon: ArrayLike, log: bool = False
    ) -> np.ndarray:
        """The field at points: linear in time, latitude and longitude, and NaN outside.

        Corners under cloud or on land are left out, and the others' weights scaled to one.
        With `log`, the logarithm is interpolated, as suits chlorophyll.
        """
        (steps, in_time), (rows, in_y), (cols, in_x) = self._brackets(time_ms, lat, lon)
        total, weight = np.zeros((2, rows.shape[1]))
        side, point = np.nonzero(in_time * (in_y.any(axis=0) & in_x.any(axis=0)))
        order = np.argsort(steps[side, point], kind="stable")
        used, starts = np.unique(steps[side, point][order], return_index=True)
        for step, part in zip(used, np.split(order, starts[1:]), strict=False):
            at = point[part]
            y, x = rows[:, None, at], cols[None, :, at]
            box = slice(y.min(), y.max() + 1), slice(x.min(), x.max() + 1)
            corners = self._window(step, *box)[y - y.min(), x - x.min()]
            if log:
                corners = np.log(np.where(corners > 0, corners, np.nan))
            share = in_y[:, None, at] * in_x[None, :, at] * in_time[side[part], at]
            total[at] += np.nansum(share * corners, axis=(0, 1))
            weight[at] += (share * np.isfinite(corners)).sum(axis=(0, 1))
        values = total / np.where(weight > 0, weight, np.nan)
        return np.exp(values) if log else values

    def cells(
        self,
        time_ms: int,
        lat: np.ndarray,
        lon: np.ndarray,
        size: tuple[float, float],
        change: Callable[[np.ndarray], np.ndarray] | None = None,
    ) -> np.ndarray:
        """The mean for the month of `time_ms`, in cells of `size` degrees centred on `lat` × `lon`.

        A finer field is averaged and a coarser one interpolated, both over valid values alone.
        `change` is applied first: the mean of a square is not the square of the mean.
        """
        if self.time_ms is None:
            steps = np.arange(1)
        else:
            apart = (self._layer_months - months_of(np.array(time_ms))).astype(int)
            steps = np.flatnonzero((apart % 12 if self.climatology else apart) == 0)
        (down, rows), (across, cols) = self.y.onto(lat, size[0]), self.x.onto(lon, size[1])
        if not (down.nnz and across.nnz):
            return np.full((len(lat), len(lon)), np.nan)
        total, count = np.zeros((2, down.shape[1], across.shape[1]))
        for step in steps:
            values = self._window(int(step), rows, cols)
            values = change(values) if change else values
            valid = np.isfinite(values)
            np.add(total, values, out=total, where=valid)
            count += valid
        total, count = ((across @ (down @ sums).T).T for sums in (total, count))
        return total / np.where(count > 0, count, np.nan)

    def _window(self, step: int, rows: slice, cols: slice) -> np.ndarray:
        variable, index = self.layers[step]
        key = (index, rows, cols) if variable.ndim == 3 else (rows, cols)
        values = variable.variable[key].to_numpy().astype(float)
        values[np.abs(values) > _UNWRITTEN] = np.nan
        return values

    def _brackets(
        self, time_ms: ArrayLike | None, lat: ArrayLike, lon: ArrayLike
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        lat, lon = np.asarray(lat, dtype=float), np.asarray(lon, dtype=float)
        space = [self.y.bracket(lat), self.x.bracket(lon)]
        if self.time_ms is None:
            return [(np.zeros((1, len(lat)), dtype=int), np.ones((1, len(lat)))), *space]
        if time_ms is None:
            raise SeatrueError(f"The grid {self.name} changes with time. Give each point's time.")
        time_ms = np.asarray(time_ms, dtype=np.int64)
        known = time_ms != NO_TIME
        if self.monthly:
            months = self._layer_months.astype(np.int64)
            axis = Axis(months, period=12 if self.climatology else None, reach=0.5)
            clock = _month_clock(np.where(known, time_ms, 0))
        else:
            axis = Axis(self.time_ms, reach=DAY_MS if len(self.time_ms) == 1 else None)
            clock = time_ms.astype(float)
        return [axis.bracket(np.where(known, clock, np.nan)), *space]
