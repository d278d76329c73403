"""Lazy CF datasets, made a block at a time, and their writing in flat memory."""

from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

import dask
import dask.array as da
import netCDF4
import numpy as np
import xarray as xr

from seatrue.atomic import replacing
from seatrue.grids.grid import DAY_MS, months_of
from seatrue.pco2.fields import Cells
from seatrue.pco2.flux import FLUX_UNIT
from seatrue.progress import track
from seatrue_shared import __version__
from seatrue_shared.errors import SeatrueError

Block = Callable[[int, Cells], Mapping[str, np.ndarray]]  # time in ms and cells give flat arrays
_BLOCK_CELLS = 100_000
_SLAB_CELLS = 500_000  # computed together, then written
_FLAG = {
    "flag_values": np.array([1, 3, 4, 9], dtype=np.int8),
    "flag_meanings": "good suspect bad missing",
}


def _named(long_name: str, units: str, standard_name: str = "", **more: str) -> dict[str, str]:
    standard = {"standard_name": standard_name} if standard_name else {}
    return {"long_name": long_name, "units": units, **standard, **more}


VARIABLES: dict[str, dict[str, Any]] = {
    "pco2": _named(
        "partial pressure of CO2 in surface seawater",
        "uatm",
        "surface_partial_pressure_of_carbon_dioxide_in_sea_water",
        ancillary_variables="pco2_uncertainty pco2_flag",
    ),
    "pco2_uncertainty": _named("half-width of the 90% interval of pco2", "uatm"),
    "pco2_flag": {"long_name": "quality of pco2; suspect outside the training range", **_FLAG},
    "fco2": _named(
        "fugacity of CO2 in surface seawater", "uatm", "fugacity_of_carbon_dioxide_in_sea_water"
    ),
    "delta_fco2": _named("fCO2 of the sea minus that of the air", "uatm"),
    "delta_fco2_uncertainty": _named("half-width of the 90% interval of delta_fco2", "uatm"),
    "flux": _named(
        "flux of CO2 out of the sea",
        FLUX_UNIT,
        "surface_upward_mole_flux_of_carbon_dioxide",
        ancillary_variables="flux_uncertainty flux_flag",
    ),
    "flux_uncertainty": _named("half-width of the 90% interval of flux", FLUX_UNIT),
    "flux_shared_uncertainty": _named(
        "half-width of the 90% interval of flux from the error in fCO2 that all cells of a "
        "10 degree band share",
        FLUX_UNIT,
    ),
    "flux_flag": {"long_name": "quality of flux", **_FLAG},
}


def lazy_dataset(
    block: Block,
    variables: Mapping[str, dict[str, Any]],
    time_ms: np.ndarray,
    cells: Cells,
    monthly: bool,
    attrs: Mapping[str, Any],
) -> xr.Dataset:
    """The `variables` on (time, lat, lon). Dask calls `block` for a step and a strip of rows."""
    names = list(variables)

    def compute(job: Block, times: np.ndarray, lat: np.ndarray) -> np.ndarray:
        results = job(int(times[0]), Cells(lat, cells.lon, cells.size))
        stack = np.array([results[name] for name in names], dtype=np.float32)
        return stack.reshape(len(names), 1, len(lat), len(cells.lon))

    rows = max(1, _BLOCK_CELLS // len(cells.lon))
    stacked = da.blockwise(
        compute,
        "vtyx",
        *(dask.delayed(block, name=f"block-{uuid4()}", traverse=False), None),
        *(da.from_array(time_ms, chunks=1), "t"),
        *(da.from_array(cells.lat, chunks=rows), "y"),
        new_axes={"v": len(names), "x": len(cells.lon)},
        meta=np.empty((0,) * 4, np.float32),
        name=f"seatrue-{uuid4()}",
    )
    data: dict[str, Any] = {}
    for i, (name, described) in enumerate(variables.items()):
        # Indexing `stacked` would spell out a task for every block, and grow with the period.
        kind = "i1" if "flag_values" in described else "f4"
        pick, meta = partial(_pick, i, kind), np.empty((0,) * 3, kind)
        field = da.blockwise(pick, "tyx", stacked, "vtyx", meta=meta)
        data[name] = (("time", "lat", "lon"), field, described)
    axes = {
        "time": (time_ms.astype("M8[ms]"), {"standard_name": "time", "axis": "T"}),
        "lat": (cells.lat, _named("latitude", "degrees_north", "latitude", axis="Y")),
        "lon": (cells.lon, _named("longitude", "degrees_east", "longitude", axis="X")),
    }
    bounds = {
        "lat": np.clip(_bounds(cells.lat, cells.size[0]), -90, 90),
        "lon": _bounds(cells.lon, cells.size[1]),
    }
    if monthly:
        bounds["time"] = (months_of(time_ms)[:, None] + [0, 1]).astype("M8[ms]")
    for name, edges in bounds.items():
        data[f"{name}_bounds"] = ((name, "edge"), edges)
        axes[name][1]["bounds"] = f"{name}_bounds"
    made = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ} seatrue {__version__}"
    coords = {name: (name, *axis) for name, axis in axes.items()}
    return xr.Dataset(data, coords, {"Conventions": "CF-1.8", "history": made, **attrs})


def _pick(index: int, kind: str, stacks: list[np.ndarray]) -> np.ndarray:
    return stacks[0][index].astype(kind)


def _bounds(centres: np.ndarray, step: float) -> np.ndarray:
    inner = (centres[1:] + centres[:-1]) / 2
    edges = np.concatenate([[centres[0] - step / 2], inner, [centres[-1] + step / 2]])
    return np.column_stack([edges[:-1], edges[1:]])


def slabs(dataset: xr.Dataset, what: str) -> Iterator[tuple[int, xr.Dataset]]:
    """A few time steps at once, in memory, each with the position of its first."""
    size = max(1, _SLAB_CELLS // (dataset.sizes["lat"] * dataset.sizes["lon"]))
    starts = range(0, dataset.sizes["time"], size)
    for start in track(starts, what, len(starts)):
        yield start, dataset.isel(time=slice(start, start + size)).compute()


def write_map(dataset: xr.Dataset, path: str | Path) -> None:
    """Compute a map and save it as NetCDF, in memory that does not grow with its period.

    Only this process writes: a cluster's workers need to see the grids, but not the output.
    """
    names = [str(name) for name, field in dataset.data_vars.items() if field.ndim == 3]
    frame = dataset.drop_vars(names)
    for name in {"time", "time_bounds"} & set(frame.variables):
        days = frame[name].to_numpy().astype("M8[ms]").astype(np.int64) / DAY_MS
        frame[name] = (frame[name].dims, days, frame[name].attrs)
    frame["time"].attrs.update(units="days since 1970-01-01", calendar="standard")
    with replacing(path) as scratch:
        frame.to_netcdf(scratch, encoding={name: {"_FillValue": None} for name in frame.variables})
        with netCDF4.Dataset(scratch, "a") as file:
            for name in names:
                field = dataset[name]
                file.createVariable(
                    name,
                    field.dtype,
                    ("time", "lat", "lon"),
                    compression="zlib",
                    complevel=1,
                    chunksizes=(1, *field.shape[1:]),
                    chunk_cache=1,  # whole chunks are written once, and need no cache
                    fill_value=np.float32("nan") if field.dtype.kind == "f" else None,
                ).setncatts(field.attrs)
            found = False
            for start, slab in slabs(dataset[names], "Mapping"):
                found = found or bool(slab[names[0]].notnull().any())
                for name in names:
                    file[name][start : start + slab.sizes["time"]] = slab[name].to_numpy()
        if not found:
            raise SeatrueError(
                f"No cell has all the inputs for {names[0]}. Check that the region is at sea, and "
                "that the grids have values there."
            )
