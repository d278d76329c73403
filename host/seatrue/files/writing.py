"""Tables as files. Floats read back exactly, times are ISO 8601 UTC, and formulas stay text."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from seatrue.atomic import replacing
from seatrue_shared.errors import SeatrueError

_SUFFIXES = {".parquet": "parquet", ".pq": "parquet", ".nc": "netcdf", ".tsv": "tsv", ".tab": "tsv"}
# What a spreadsheet would run. A number with a sign, or a mere dash, it shows as it is.
_FORMULA = r"(?s)^[\t\r]|^\s*[=@]|^\s*[-+](.*[^\d.eE+\-\s]|[^\d.]*[eE]|.*[\d.]\s*[-+])"
_CELLS_AT_ONCE = 2_000_000


def format_of(path: str | Path) -> str:
    """csv, tsv, parquet or netcdf, by the suffix."""
    suffix = Path(path).suffix.lower()
    if suffix in (".xlsx", ".xls", ".ods", ".json", ".zip", ".gz", ".mat"):
        raise SeatrueError(f"seatrue writes no {suffix} files. Use .csv, .tsv, .parquet or .nc.")
    return _SUFFIXES.get(suffix, "csv")


def write_table(table: pd.DataFrame, path: str | Path) -> None:
    """Write the whole table or nothing, in the format that the suffix names."""
    kind = format_of(path)
    units = table.attrs.get("units", {})
    names = [str(name) for name in table.columns]
    arrays = [_array(column) for _, column in table.items()]
    fields = [
        field(name, a.type, units.get(name, "")) for name, a in zip(names, arrays, strict=True)
    ]
    whole = pa.table(arrays, schema=pa.schema(fields))
    with replacing(path) as scratch:
        if kind == "netcdf":
            _netcdf(table, scratch)
        else:
            rows = 1 + _CELLS_AT_ONCE // max(1, len(names))
            write_blocks(whole.schema, whole.to_batches(rows), scratch, kind)


def field(name: str, kind: pa.DataType, unit: str) -> pa.Field:
    return pa.field(name, kind, metadata={"units": unit} if unit else None)


def write_blocks(
    schema: pa.Schema, blocks: Iterable[pa.RecordBatch], path: Path, kind: str
) -> None:
    """Stream blocks of rows to a csv, tsv or parquet file."""
    if kind == "parquet":
        from pyarrow import parquet

        with parquet.ParquetWriter(path, schema, compression="zstd") as writer:
            for block in blocks:
                writer.write(block)
        return
    separator = "\t" if kind == "tsv" else ","
    with path.open("wb") as file:
        _write_lines([pa.array([name]) for name in schema.names], separator, file)
        for block in blocks:
            _write_lines(block.columns, separator, file)


def _array(column: pd.Series) -> pa.Array:
    if column.dtype.kind == "M":
        times = pd.DatetimeIndex(column)
        unit = next((u for u in ("s", "ms") if times.as_unit(u).equals(times)), "us")
        return pa.array(times.as_unit(unit)).cast(pa.timestamp(unit, "UTC"))
    if column.dtype == object or isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype("str")
    array = pa.array(column, from_pandas=True)
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


def _write_lines(arrays: Sequence[pa.Array], separator: str, file: IO[bytes]) -> None:
    cells = [
        _cells(array, separator).fill_null("" if len(arrays) > 1 else "NaN") for array in arrays
    ]
    cells[-1] = pc.binary_join_element_wise(cells[-1], "\n", "")
    lines = pc.binary_join_element_wise(*cells, separator)
    if len(lines):
        file.write(lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()])


def _cells(array: pa.Array, separator: str) -> pa.Array:
    if pa.types.is_timestamp(array.type):
        plain = array.cast(pa.timestamp(array.type.unit)).cast(pa.string())
        return pc.binary_join_element_wise(pc.binary_replace_slice(plain, 10, 11, "T"), "Z", "")
    if pa.types.is_floating(array.type):
        values = array.to_numpy(zero_copy_only=False)
        # Arrow would print an id of 15 digits with an exponent.
        if 1e10 <= np.fmax.reduce(abs(values), initial=0) < 2**53 and not (values % 1 > 0).any():
            array = array.cast(pa.int64())
    text = array.cast(pa.string())
    if pa.types.is_floating(array.type) or pa.types.is_integer(array.type):
        return text
    special = rf'["\r\n{separator}]'
    if not pc.any(pc.match_substring_regex(text, f"{_FORMULA}|{special}")).as_py():
        return text
    guarded = pc.binary_join_element_wise("'", text, "")
    text = pc.if_else(pc.match_substring_regex(text, _FORMULA), guarded, text)
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(text, special), quoted, text)


def _netcdf(table: pd.DataFrame, path: Path) -> None:
    import xarray as xr

    units = table.attrs.get("units", {})
    dataset = xr.Dataset()
    for name, column in table.items():
        if column.dtype.kind == "M":
            values = pd.to_datetime(column, utc=True).dt.tz_convert(None).to_numpy()
        elif column.dtype.kind in "iufb":
            values = column.to_numpy(float if column.hasnans else None)
        else:
            values = column.astype("str").fillna("").to_numpy(object)
        described = {"long_name": str(name)} | ({"units": units[name]} if units.get(name) else {})
        legal = str(name).replace("/", "_")
        dataset[legal if legal[0].isalnum() else f"_{legal}"] = ("row", values, described)
    dataset.to_netcdf(path, engine="netcdf4")
