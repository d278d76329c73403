"""Observations joined to grids: as monthly cells to train on, or row by row for the flux."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from sklearn.base import clone

from seatrue import columns
from seatrue.gate import input_flags
from seatrue.grids import Source
from seatrue.grids.grid import mid_month_ms, months_of
from seatrue.grids.points import require_overlap
from seatrue.pco2.fields import Cells, Fields
from seatrue.pco2.flux import AirSeaFlux
from seatrue.pco2.quantities import (
    QUANTITIES,
    column_of,
    in_usual_units,
    position,
    require_column,
    standard,
)
from seatrue.progress import track
from seatrue_shared.errors import SeatrueError
from seatrue_shared.flags import SUSPECT


def prepare(
    observations: pd.DataFrame,
    grids: Mapping[str, Source] | None = None,
    target: str | None = None,
    inputs: Sequence[str] = (),
    group: str | None = None,
    resolution: float = 1.0,
    units: Mapping[str, str] | None = None,
) -> pd.DataFrame:
    """One row for each month and cell, and each cruise if `group` names their column.

    It has `time` (the 15th), `lat`, `lon`, the mean of `target` (as `fco2`, or `pco2` if its name
    says so) and of each of `inputs`, the number of `samples`, and each grid's mean in that cell.
    """
    table = _binned(observations, target, inputs, group, resolution)
    fields = Fields(grids or {}, units)
    time_ms, lat, lon = columns.times_ms(table, "time"), table.lat.to_numpy(), table.lon.to_numpy()
    months = pd.Series(time_ms).groupby(time_ms).indices
    for name in grids or ():
        _add(table, name, fields, time_ms, lat, lon)
        values = np.empty(len(table))
        for step, rows in track(months.items(), f"Sampling {name}", len(months)):
            (y, row), (x, column) = (np.unique(a[rows], return_inverse=True) for a in (lat, lon))
            cells = Cells(y, x, (resolution, resolution))
            values[rows] = fields.month(name, step, cells)[row * len(x) + column]
        table[name] = values
    return table


def with_grids(
    table: pd.DataFrame, grids: Mapping[str, Source], flux: AirSeaFlux
) -> tuple[pd.DataFrame, AirSeaFlux]:
    """`table` with each grid at its rows' own times and places, and `flux` set to use them."""
    fields, table = Fields(grids, flux.units), table.copy()
    fields.refuse_mean_wind(flux)
    lat, lon = position(table, require_column(table, "lat"), require_column(table, "lon"))
    time_ms = columns.times_ms(table, "time")
    for name in fields.grids:
        _add(table, name, fields, time_ms, lat, lon)
        table[name] = fields.at(name, time_ms, lat, lon)
    return table, clone(flux).set_params(
        columns={name: name for name in fields.grids} | (flux.columns or {}),
        units={q: unit for q, unit in (flux.units or {}).items() if q not in fields.grids},
    )


def _add(table: pd.DataFrame, name: str, fields: Fields, *points: np.ndarray) -> None:
    """Make room for a grid's column."""
    if columns.lookup(table, name):
        raise SeatrueError(f"The table already has a column {name!r}. Drop it, or the grid.")
    require_overlap(name, fields.grid(name), *points)
    table.attrs.setdefault("units", {})[name] = fields.unit(name)


def _binned(
    observations: pd.DataFrame,
    target: str | None,
    inputs: Sequence[str],
    group: str | None,
    step: float,
) -> pd.DataFrame:
    if not 0 < step <= 30:
        raise SeatrueError(f"Cells cannot be {step:g}° wide. Try 1 or 0.25.")
    target = target or column_of(observations, "fco2") or column_of(observations, "pco2")
    if target is None:
        raise SeatrueError("There is no column fco2 or pco2. Name it with --target.")
    name = "pco2" if "pco2" in target.casefold() else "fco2"
    measured, unit = columns.numbers(observations, target), columns.unit(observations, target)
    table = in_usual_units(observations, inputs)
    lat, lon = position(table, require_column(table, "lat"), require_column(table, "lon"))
    time_ms = columns.times_ms(table, "time")
    keys = {
        "time": mid_month_ms(months_of(time_ms)),
        "lat": step * (np.floor(np.minimum(lat, 90 - step / 2) / step + 1e-9) + 0.5),
        "lon": step * (np.floor(((lon + 180) % 360 - 180) / step + 1e-9) + 0.5),
    } | ({group: table[columns.find(table, group)].fillna("").astype(str).array} if group else {})
    values = {name: standard(name, measured, unit, f"Column {target!r}")}
    values |= {
        n: np.where(input_flags(table, n) < SUSPECT, columns.numbers(table, n), np.nan)
        for n in inputs
    }
    usable = np.isfinite(values[name] + lat + lon) & (time_ms != columns.NO_TIME)
    usable &= input_flags(table, target) < SUSPECT
    if not usable.any():
        raise SeatrueError(f"No row has {target}, a time and a position. Check the columns.")
    cells = pd.DataFrame(keys | values)[usable].groupby(list(keys))
    result = cells.mean().assign(samples=cells.size()).reset_index().round({"lat": 6, "lon": 6})
    result["time"] = pd.to_datetime(result["time"], unit="ms", utc=True)
    result.attrs["units"] = {n: columns.unit(table, n) for n in inputs} | {
        name: QUANTITIES[name].unit
    }
    return result
