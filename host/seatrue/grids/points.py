"""Adds gridded fields to a table of points."""

from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd

from seatrue import columns
from seatrue.grids.grid import Grid
from seatrue.grids.netcdf import Source, open_grid
from seatrue_shared.errors import SeatrueError


def colocate(
    table: pd.DataFrame,
    grids: Mapping[str, Source],
    time: str = "time",
    lat: str = "lat",
    lon: str = "lon",
    log: Collection[str] = (),
) -> pd.DataFrame:
    """`table` with a column for each grid. Those named in `log` are interpolated in the log."""
    y, x = columns.numbers(table, lat), columns.numbers(table, lon)
    result, units = table.copy(), dict(table.attrs.get("units", {}))
    for name, source in grids.items():
        if name in table.columns:
            raise SeatrueError(f"The table already has a column {name!r}. Name the grid otherwise.")
        grid = open_grid(source)
        time_ms = None if grid.time_ms is None else columns.times_ms(table, time)
        require_overlap(name, grid, time_ms, y, x)
        result[name], units[name] = grid.sample(time_ms, y, x, log=name in log), grid.unit
    result.attrs["units"] = units
    return result


def require_overlap(
    name: str, grid: Grid, time_ms: np.ndarray | None, lat: np.ndarray, lon: np.ndarray
) -> None:
    if not np.all(grid.covers(time_ms, lat, lon), axis=0).any():
        raise no_overlap(name, grid, time_ms, lat, lon)


def no_overlap(
    name: str, grid: Grid, time_ms: np.ndarray | None, lat: np.ndarray, lon: np.ndarray
) -> SeatrueError:
    y, x = pd.Series(lat), pd.Series(lon)
    wanted = f"latitude {y.min():g} to {y.max():g}, longitude {x.min():g} to {x.max():g}"
    if time_ms is not None:
        days = pd.Series(time_ms.astype("M8[ms]"))
        wanted += f", {str(days.min())[:10]} to {str(days.max())[:10]}"
    return SeatrueError(
        f"The grid {name} ({grid.extent()}) does not overlap the data ({wanted}). Give a grid of "
        "that place and time, and check that longitude is positive to the east."
    )
