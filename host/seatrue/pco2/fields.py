"""A set of named grids, read in the usual units onto common cells."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial, reduce
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from seatrue import columns
from seatrue.files import read
from seatrue.grids import Grid, Source, open_grid
from seatrue.grids.points import no_overlap
from seatrue.pco2.flux import AirSeaFlux
from seatrue.pco2.quantities import QUANTITIES, quantity_of, require_column, standard
from seatrue_shared.errors import SeatrueError

_MOST_CELLS = 30_000_000  # the globe at 0.05°


@dataclass(frozen=True)
class Cells:
    """Ascending centres, and a cell's height and width, in degrees."""

    lat: np.ndarray
    lon: np.ndarray
    size: tuple[float, float]

    @classmethod
    def within(cls, south: float, north: float, west: float, east: float, step: float) -> "Cells":
        """Cells whose edges are multiples of `step`. They may cross the dateline."""
        if not -90 <= south < north <= 90 or west == east or max(abs(west), abs(east)) > 360:
            raise SeatrueError(
                "Give the region as SOUTH NORTH WEST EAST, such as -90 -35 -180 180."
            )
        span = (east - west) % 360 or 360
        if not 0 < step <= 30 or (north - south) * span > _MOST_CELLS * step**2:
            raise SeatrueError(f"Cells of {step:g}° are too large or too many. Try 1 or 0.25.")
        lat, lon = (
            step * (np.arange(np.floor(low / step + 1e-6), np.ceil(high / step - 1e-6)) + 0.5)
            for low, high in ((south, north), (west, west + span))
        )
        return cls(lat[np.abs(lat) < 90], lon[: int(360 / step + 1e-6)], (step, step))

    @classmethod
    def of(cls, grid: Grid) -> "Cells":
        lon = grid.x.nodes[:-1] if grid.x.closed else grid.x.nodes
        if grid.x.closed or np.isclose(np.ptp(lon), np.ptp(grid.lon)):
            lon = np.sort(grid.lon)[: len(lon)]  # the file's own convention has no seam here
        return cls(grid.y.nodes, lon, (grid.y.step, grid.x.step))

    def points(self) -> tuple[np.ndarray, np.ndarray]:
        return np.repeat(self.lat, len(self.lon)), np.tile(self.lon, len(self.lat))


def air_grid(source: str | Path | pd.DataFrame) -> Grid:
    """Air xCO2 by time and latitude, from NOAA's marine boundary layer file or a like table."""
    table = source if isinstance(source, pd.DataFrame) else read(source)
    name = require_column(table, "xco2")
    rows = pd.DataFrame(
        {
            "time": columns.times_ms(table, "time").astype("M8[ms]"),
            "lat": columns.numbers(table, require_column(table, "lat")),
            "xco2": columns.numbers(table, name),
        }
    )
    wide = rows.pivot_table("xco2", "time", "lat").dropna()
    if wide.empty:
        raise SeatrueError("The air table must give xco2 at the same latitudes for each time.")
    lat = np.arange(-90.0, 91)
    sines = np.sin(np.radians(lat)), np.sin(np.radians(wide.columns.to_numpy()))
    zonal = np.array([np.interp(*sines, row) for row in wide.to_numpy()])
    coords = {"time": wide.index.to_numpy(), "lat": lat, "lon": [0.0, 180.0]}
    attrs = {"units": columns.unit(table, name)}
    return open_grid(xr.DataArray(np.dstack([zonal] * 2), coords, name="xco2", attrs=attrs))


def key_of(name: str) -> str:
    """`sss` and `salinity` are one field, as are `chl` and `CHL (mg/m3)`."""
    return quantity_of(name) or columns.split_unit(name.strip())[0].casefold()


class Fields:
    """`units` overrides what the files state. Wind speed also serves as `wind_squared`."""

    def __init__(self, grids: Mapping[str, Source], units: Mapping[str, str] | None = None) -> None:
        self.grids = {key_of(name): open_grid(source) for name, source in grids.items()}
        self.units = {key_of(name): unit for name, unit in (units or {}).items()}
        if len(self.grids) < len(grids):
            raise SeatrueError(f"Two of {', '.join(grids)} are one quantity. Choose with --grid.")

    def __contains__(self, name: str) -> bool:
        return self._source(name) in self.grids

    def grid(self, name: str) -> Grid:
        return self.grids[self._source(name)]

    def unit(self, name: str) -> str:
        key = key_of(name)
        return QUANTITIES[key].unit if key in QUANTITIES else self.grid(name).unit

    def common_months(self, names: Iterable[str]) -> np.ndarray | None:
        """The months that all these grids have, or None if none of them is dated."""
        used = {key: self.grids[key].months for key in map(self._source, names)}
        dated = {key: months for key, months in used.items() if months is not None}
        if not dated:
            return None
        months = reduce(np.intersect1d, dated.values())
        if not len(months):
            extents = "; ".join(f"{key} {own[0]} to {own[-1]}" for key, own in dated.items())
            raise SeatrueError(f"The grids do not overlap in time ({extents}). Use one period.")
        return months

    def require_overlap(self, names: Iterable[str], time_ms: np.ndarray, cells: Cells) -> None:
        """All the grids must meet, at some cell and time."""
        lat, lon = cells.lat, cells.lon
        for key in map(self._source, names):
            grid = self.grids[key]
            axes = time_ms, lat, lon
            _, rows, cols = inside = grid.covers(*axes)
            if not all(along.any() for along in inside):
                raise no_overlap(key, grid, *axes)
            if key != "ice":  # often polar only
                lat, lon = lat[rows], lon[cols]

    def refuse_mean_wind(self, flux: AirSeaFlux) -> None:
        """Unless Γ was chosen for them, monthly means of the speed give too small a flux."""
        if "wind" not in self.grids or "wind_squared" in self.grids:
            return
        wind = self.grids["wind"]
        if wind.monthly and len(wind.layers) > 1 and not (flux.gamma or flux.mean_transfer):
            raise SeatrueError(
                "The square of a monthly mean wind is about a fifth below the mean square that "
                "the flux needs. Give wind_squared or daily winds, or a Γ for this product with "
                "--gamma or --mean-transfer."
            )

    def month(self, name: str, time_ms: int, cells: Cells) -> np.ndarray:
        """The month's mean in each cell, flat."""
        change = partial(self._standard, name)
        return self.grid(name).cells(time_ms, cells.lat, cells.lon, cells.size, change).ravel()

    def at(self, name: str, time_ms: np.ndarray, lat: np.ndarray, lon: np.ndarray) -> np.ndarray:
        return self._standard(name, self.grid(name).sample(time_ms, lat, lon))

    def _source(self, name: str) -> str:
        key = key_of(name)
        return "wind" if key == "wind_squared" and key not in self.grids else key

    def _standard(self, name: str, values: np.ndarray) -> np.ndarray:
        key = self._source(name)
        if key not in QUANTITIES:
            return values
        unit = self.units.get(key, self.grids[key].unit)
        values = standard(key, values, unit, f"The grid {key}", key in self.units)
        return values if key == key_of(name) else values**2
