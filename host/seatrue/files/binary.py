"""Formats that a library reads: Excel, Parquet and NetCDF."""

import csv
import io
import math
import re
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from seatrue.files.draft import Draft, Options, distinct, some
from seatrue_shared.names import unknown

MAX_CELLS = 1_000_000_000


def excel_text(data: bytes, draft: Draft, options: Options) -> str:
    """A sheet as comma-separated text, since it has the same titles, units and totals as one."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        if options.sheet and options.sheet not in book.sheet_names:
            raise draft.error(unknown("sheet", options.sheet, book.sheet_names))
        names = [options.sheet] if options.sheet else book.sheet_names
        sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in names)
        sheet = max(sheets, key=lambda one: one.height * one.width)
        rows = sheet.to_python(skip_empty_area=False)
    except CalamineError as error:
        raise draft.error(f"It cannot be read as a workbook ({error}). Save it again.") from error
    if len(names) > 1:
        draft.warn(f"Read {sheet.name!r}, the largest of {some(names)}. --sheet picks another.")
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [
            int(cell)
            if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e16
            else cell
            for cell in row
        ]
        for row in rows
    )
    return text.getvalue()


def parquet(data: bytes, draft: Draft) -> None:
    import pyarrow as pa
    from pyarrow import parquet

    try:
        stored = parquet.read_table(pa.BufferReader(data))
        table = stored.to_pandas()
    except (pa.ArrowException, OSError) as error:
        raise draft.error(f"It cannot be read as Parquet ({error}). Copy it again.") from error
    units = {
        field.name: (field.metadata or {}).get(b"units", b"").decode() for field in stored.schema
    }
    draft.units = table.attrs.get("units", {}) | {
        name: unit for name, unit in units.items() if unit
    }
    keep_index = any(table.index.names) or table.index.dtype.kind == "M"
    table = table.reset_index(drop=not keep_index)
    draft.table, draft.format = table.set_axis(distinct(table.columns), axis=1), "Parquet"


def netcdf(data: bytes, draft: Draft) -> None:
    """One row for each observation, with what is known of its station or track repeated."""
    import netCDF4
    import xarray as xr

    try:
        store = xr.backends.NetCDF4DataStore(netCDF4.Dataset("memory", memory=data))
        with (
            warnings.catch_warnings(action="ignore"),
            xr.open_dataset(store, decode_timedelta=False) as found,
        ):
            dataset = _observations(found, draft).load()
    except (OSError, RuntimeError, OverflowError) as error:
        raise draft.error(f"It cannot be read as NetCDF ({error}). Copy it again.") from error
    names = [str(name) for name in dataset.variables]
    sizes = {dim: dataset.sizes[dim] for dim in _along_rows(dataset.sizes)}
    result: dict[str, Any] = {}
    for name in sorted(names, key=lambda name: name not in dataset.coords):
        variable = dataset.variables[name]
        unit = str(variable.attrs.get("units", ""))
        across = [dim for dim in variable.dims if dim not in sizes]
        if name in across or len(across) > 1:
            continue
        if across:
            count = dataset.sizes[across[0]]
            spectra = variable.set_dims(sizes | {across[0]: count}).values.reshape(-1, count)
            labels = [f"[{i}]" for i in range(count)]
            if across[0] in dataset.coords:
                labels = [f"_{wavelength}" for wavelength in dataset[across[0]].values.astype(str)]
            parts = {name + label: column for label, column in zip(labels, spectra.T, strict=True)}
        else:
            parts = {name: _plain(variable.set_dims(sizes).values.ravel())}
        result |= parts
        draft.units |= dict.fromkeys(parts, unit)
        is_time = variable.attrs.get("standard_name") == "time" or variable.attrs.get("axis") == "T"
        if is_time and not draft.time_from:
            draft.time_from = [name]
    table = pd.DataFrame(result)
    if len(sizes) > 1:  # a grid's land, or the padding after a short track
        full = [name for name in table if name in dataset and dataset[name].ndim >= len(sizes)]
        table = table.dropna(how="all", subset=full or None)
    draft.table, draft.format, draft.zone = table.reset_index(drop=True), "NetCDF", "UTC"


def _along_rows(dims: Iterable[Any]) -> list[Any]:
    """All but the dimensions of a spectrum, whose channels become columns."""
    return [dim for dim in dims if not re.search("(?i)^(wave|lambda|wl)|channel|pixel", dim)]


def _observations(dataset: Any, draft: Draft) -> Any:
    """Undo CF's ragged arrays, and keep the variables that lie along the main dimensions."""
    import xarray as xr

    for name in list(dataset.variables):
        variable = dataset.variables[name]
        # NOAA's drifter files give a rowsize without the attribute that CF asks for.
        along = variable.attrs.get("sample_dimension", "obs" if name == "rowsize" else None)
        if along in dataset.dims:
            counts = np.nan_to_num(variable.values).astype(int)
            if counts.min(initial=0) < 0 or counts.sum() > dataset.sizes[along]:
                raise draft.error(f"The counts in {name!r} do not match its {along!r} dimension.")
            owner, index = variable.dims[0], np.repeat(np.arange(len(counts)), counts)
            dataset = dataset.isel({along: slice(len(index))})
        elif (owner := variable.attrs.get("instance_dimension")) in dataset.dims:
            along, used = variable.dims[0], ~np.isnan(variable.values)
            dataset, index = dataset.isel({along: used}), variable.values[used].astype(int)
        else:
            continue
        dataset = dataset.drop_vars(name).load().isel({owner: xr.Variable(along, index)})
    bounds = {variable.attrs.get("bounds") for variable in dataset.variables.values()}
    shapes = [v for name, v in dataset.data_vars.items() if name not in bounds and v.size]
    if not shapes:
        raise draft.error("It holds no values at its top level.")
    main = max(
        (set(_along_rows(v.dims)) for v in shapes),
        key=lambda dims: math.prod(dataset.sizes[dim] for dim in dims),
    )
    others = [
        name
        for name, variable in dataset.variables.items()
        if not main >= set(_along_rows(variable.dims))
    ]
    if set(others) - bounds:
        draft.warn(f"Left out {some(others)}: not along {some(sorted(main))}.")
    dataset = dataset.drop_vars(others)
    if math.prod(dataset.sizes[dim] for dim in main) * len(dataset.variables) > MAX_CELLS:
        raise draft.error(
            f"As a table it would pass {MAX_CELLS:,} cells. Cut out the part you need."
        )
    return dataset


def _plain(values: np.ndarray) -> Any:
    if values.dtype.kind == "M":
        return pd.DatetimeIndex(values).round("ms")  # days held as floats carry no more
    if values.dtype.kind in "SUO":
        codes, texts = pd.factorize(values)
        texts = [
            (t.decode(errors="replace") if isinstance(t, bytes) else str(t)).strip() for t in texts
        ]
        return pd.array([text or None for text in texts], dtype="str").take(codes, allow_fill=True)
    return values
