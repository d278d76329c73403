"""Finds a field and its coordinates in NetCDF files, however they are named and laid out."""

import glob
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Literal

import netCDF4
import numpy as np
import pandas as pd
import xarray as xr

from seatrue.grids.grid import Grid, mid_month_ms
from seatrue_shared.errors import SeatrueError
from seatrue_shared.names import unknown

Source = str | Path | xr.DataArray | Grid
_NAMES = {
    "lat": r"y?_?lat(itude)?s?\d*|degrees?[ _]?n(orth)?",
    "lon": r"x?_?lon(g|gitude)?s?\d*|degrees?[ _]?e(ast)?",
    "time": r"(valid_|m)?time\d*|t|tmnth|months?|date|\w+ since .*",
    "depth": r"depth\w*|z|z?lev(el)?|pres(sure)?|altitude|height",
}
_COMPANIONS = r".*_(unc|uncertainty|err|error|std|flag|qc|count|bnds|bounds)|(.*_)?mask"


def split_source(source: str | Path) -> tuple[list[Path], str | None]:
    """The files and the variable of "PATH[:VARIABLE]". PATH may hold wildcards."""
    pattern, variable = str(source), None
    if not Path(pattern).exists() and (parts := re.fullmatch(r"(..+):([^/\\:]+)", pattern)):
        pattern, variable = parts.groups()
    path = Path(pattern).expanduser()
    paths = [path] if path.is_file() else [Path(found) for found in sorted(glob.glob(str(path)))]
    if not paths:
        raise SeatrueError(f"There is no file {pattern}. Check the path.")
    return paths, variable


def open_grid(source: Source) -> Grid:
    """A field from "PATH[:VARIABLE]" or a DataArray. Files that match a wildcard join in time.

    The variable need not be named if the file has only one, errors and masks aside.
    """
    if isinstance(source, Grid):
        return source
    if isinstance(source, xr.DataArray):
        name = str(source.name or "field")
        return _grid(source.to_dataset(name=name), name, f"The grid {name}")
    return join_files(*split_source(source))


def join_files(paths: list[Path], variable: str | None) -> Grid:
    parts = [_grid(open_dataset(path), variable, str(path), len(paths) > 1) for path in paths]
    first = parts[0]
    first.paths = paths
    if len(parts) == 1:
        return first
    for path, part in zip(paths, parts, strict=True):
        same = np.array_equal(part.lat, first.lat) and np.array_equal(part.lon, first.lon)
        if not same or (part.name, part.unit) != (first.name, first.unit):
            raise SeatrueError(
                f"{path} and {paths[0]} differ in cells, variable or unit. Match one product only."
            )
    first.layers = [layer for part in parts for layer in part.layers]
    first.time_ms = np.concatenate([np.asarray(part.time_ms) for part in parts])
    _refuse_repeats(first.time_ms, f"The series from {paths[0]}")
    return first


def grids_in(paths: Iterable[Path], wanted: Callable[[str], object]) -> dict[str, Grid]:
    """The wanted fields of these files, by name. One that several files hold joins in time."""
    homes = defaultdict(list)
    for path in paths:
        for name in filter(wanted, fields(open_dataset(path))):
            homes[name].append(path)
    return {name: join_files(files, name) for name, files in homes.items()}


def open_dataset(path: Path) -> xr.Dataset:
    try:
        file = xr.backends.CachingFileManager(_open_netcdf, str(path.resolve()), mode="r")
        store = xr.backends.NetCDF4DataStore(file, mode="r")
        return xr.open_dataset(store, decode_times=False, decode_timedelta=False, cache=False)
    except (OSError, ValueError) as error:
        raise SeatrueError(f"{path} is not NetCDF, or is cut short. Fetch it again.") from error


def _open_netcdf(path: str, mode: Literal["r"]) -> Any:
    """The library would keep tens of MB of each variable, though no time step is read twice."""
    file = netCDF4.Dataset(path, mode)
    for variable in file.variables.values():
        chunks = variable.chunking()
        if variable.ndim > 2 and isinstance(chunks, list) and chunks[0] == 1:
            two_steps = 2 * 8 * variable.shape[-1] * variable.shape[-2]
            variable.set_var_chunk_cache(size=min(two_steps, variable.get_var_chunk_cache()[0]))
    return file


def fields(dataset: xr.Dataset) -> list[str]:
    """The variables that lie on latitude and longitude."""
    lat, lon = _coordinate(dataset, "lat"), _coordinate(dataset, "lon")
    if lat is None or lon is None or lat.dims == lon.dims:
        return []
    return [str(k) for k, v in dataset.data_vars.items() if {*lat.dims, *lon.dims} <= set(v.dims)]


def _coordinate(dataset: xr.Dataset, kind: str) -> xr.DataArray | None:
    found = [
        dataset[name]
        for name, variable in dataset.variables.items()
        if (variable.ndim == 1 or (variable.ndim == 0 and kind == "time"))
        and any(
            re.fullmatch(_NAMES[kind], str(label).strip(), re.IGNORECASE)
            for label in (name, variable.attrs.get("standard_name"), variable.attrs.get("units"))
        )
    ]
    return max(found, key=lambda variable: variable.name in dataset.dims, default=None)


def _grid(dataset: xr.Dataset, name: str | None, where: str, dated: bool = False) -> Grid:
    names = fields(dataset)
    if not names:
        raise SeatrueError(
            f"{where} has no field on latitude and longitude axes. If its grid is curvilinear or "
            "projected, regrid it first."
        )
    if name is None:
        main = [n for n in names if not re.fullmatch(_COMPANIONS, n, re.IGNORECASE)] or names
        if len(main) > 1:
            raise SeatrueError(f"{where} holds {', '.join(main)}. Name one, as {where}:{main[0]}.")
        name = main[0]
    if name not in names:
        raise SeatrueError(f"{where}: {unknown('field', name, names)}")
    field = dataset[name]
    own = dataset.drop_dims(set(dataset.dims) - set(field.dims))
    lat, lon, time, depth = (_coordinate(own, kind) for kind in _NAMES)
    if lat is None or lon is None or not (np.abs(lat) <= 90.001).all() or lon.isnull().any():
        raise SeatrueError(f"{where} has impossible latitudes or longitudes. Give them in degrees.")
    dims = [*(() if time is None else time.dims), *lat.dims, *lon.dims]
    for dim in set(field.dims) - set(dims):
        vertical = depth is not None and depth.dims == (dim,)
        if field.sizes[dim] > 1 and not vertical:
            raise SeatrueError(f"{where}: {name} also varies along {dim}. Select one {dim} first.")
        field = field.isel({dim: np.abs(np.asarray(depth)).argmin() if vertical else 0})
    field = field.transpose(*dims)
    if not field.size:
        raise SeatrueError(f"{where}: {name} is empty. Fetch it again.")
    time_ms, climatology = None, False
    if time is not None:
        if time.dtype.kind in "iuf" and (bounds := time.attrs.get("bounds")) in dataset:
            # Some products date a mean by the end of its period, which is in the next month.
            time = time.copy(data=dataset[bounds].to_numpy().mean(axis=-1))
        time_ms, climatology = _times(time, where)
        _refuse_repeats(time_ms, where)
    elif dated:
        time_ms = _coverage(dataset, where)
    layers = [(field, i) for i in range(1 if time_ms is None else len(time_ms))]
    unit = str(field.attrs.get("units", ""))
    y, x = lat.to_numpy().astype(float), lon.to_numpy().astype(float)
    return Grid(name, unit, y, x, layers, time_ms, climatology)


def _times(time: xr.DataArray, where: str) -> tuple[np.ndarray, bool]:
    """Each step in ms since 1970, and whether the steps are a monthly climatology."""
    values, units = np.atleast_1d(time.to_numpy()), str(time.attrs.get("units", ""))
    numbered = values.dtype.kind in "iuf" and " since " not in units
    if len(values) == 12 and ("climatology" in time.attrs or numbered):
        return mid_month_ms(np.arange(12).astype("M8[M]")), True
    try:
        if origin := re.match(r"months since (\d+)-(\d+)", units):
            first = (int(origin[1]) - 1970) * 12 + int(origin[2]) - 1
            return mid_month_ms((first + values // 1).astype(np.int64).astype("M8[M]")), False
        dates = xr.decode_cf(xr.Dataset({"t": ("n", values, time.attrs)}))["t"]
        if dates.dtype.kind != "M":  # a model's calendar: keep the month and the day
            days = [f"{d.year:04}-{d.month:02}" for d in dates.to_numpy()]
            offsets = [((d.day - 1) * 24 + d.hour) * 3_600_000 for d in dates.to_numpy()]
            return np.array(days, "M8[ms]").astype(np.int64) + offsets, False
        if dates.isnull().any():
            raise ValueError("a time is missing")
        return dates.to_numpy().astype("M8[ms]").astype(np.int64), False
    except (AttributeError, OverflowError, ValueError) as error:
        raise SeatrueError(
            f"{where} has times that cannot be read, in {units!r}. Give them CF units, such as "
            "'days since 2000-01-01'."
        ) from error


def _coverage(dataset: xr.Dataset, where: str) -> np.ndarray:
    """The middle of the period that a file with no time axis states in its attributes."""
    ends = [dataset.attrs.get(f"time_coverage_{end}") for end in ("start", "end")]
    times = pd.to_datetime(ends, utc=True, format="ISO8601", errors="coerce")
    if times.hasnans:
        raise SeatrueError(f"{where} has no time, so it cannot join other files. Name one file.")
    return np.array([times.as_unit("ms").asi8.sum() // 2])


def _refuse_repeats(time_ms: np.ndarray, where: str) -> None:
    times, counts = np.unique(time_ms, return_counts=True)
    if counts.max() > 1:
        repeated = times[counts.argmax()].astype("M8[ms]").astype("M8[m]")
        raise SeatrueError(f"{where} holds {repeated} twice. Leave one out.")
