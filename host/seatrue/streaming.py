"""Runs a bundle over a table, row by row, with the code that a node runs."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from seatrue import columns, units
from seatrue.channels import channel_matrix
from seatrue.gate import input_flags
from seatrue.program import Spec
from seatrue.progress import track
from seatrue_edge.bundles import EXTRA_STEPS, open_bundle
from seatrue_shared.flags import GOOD, MISSING
from seatrue_shared.runner import Runner

_CHUNK_ROWS = 4096


def run_bundle(path: str | Path, table: pd.DataFrame) -> pd.DataFrame:
    """The bundle's outputs for each row, on the table's own index."""
    manifest = open_bundle(Path(path))[0].manifest
    units.check(manifest["inputs"], table)
    return run_manifest(manifest, table)


def input_values(spec: Spec, table: pd.DataFrame) -> np.ndarray:
    if "wavelengths" in spec:
        return channel_matrix(table, spec["wavelengths"])
    if spec.get("optional") and columns.lookup(table, spec["name"]) is None:
        return np.full(len(table), np.nan)
    return columns.numbers(table, spec["name"])


def series(manifest: Spec, table: pd.DataFrame) -> tuple[np.ndarray, list[np.ndarray]]:
    """Each row's time, and the rows of each separate series in time order."""
    time_ms = np.zeros(len(table), dtype=np.int64)
    if manifest.get("time"):
        time_ms = columns.times_ms(table, manifest["time"])
    order = np.argsort(time_ms, kind="stable")
    order = order[time_ms[order] != columns.NO_TIME]
    if not manifest.get("group"):
        return time_ms, [order]
    groups = table[columns.find(table, manifest["group"])].to_numpy()[order]
    return time_ms, [order[rows] for rows in pd.Series(groups).groupby(groups).indices.values()]


def run_manifest(manifest: Spec, table: pd.DataFrame) -> pd.DataFrame:
    values = {spec["name"]: input_values(spec, table) for spec in manifest["inputs"]}
    flags = {name: input_flags(table, name) for name in values}
    flags = {name: given for name, given in flags.items() if (given != GOOD).any()}
    time_ms, parts = series(manifest, table)
    names = Runner(manifest, EXTRA_STEPS).columns
    result = np.full((len(table), len(names)), np.nan)
    chunks = [
        (rows[i : i + _CHUNK_ROWS], i) for rows in parts for i in range(0, len(rows), _CHUNK_ROWS)
    ]
    for rows, start in track(chunks, "Running the bundle", len(chunks)):
        if start == 0:
            run = Runner(manifest, EXTRA_STEPS).run
        samples = zip(
            time_ms[rows].tolist(), _dicts(values, rows), _dicts(flags, rows), strict=True
        )
        result[rows] = np.array([list(run(*sample).values()) for sample in samples], dtype=float)
    frame = pd.DataFrame(result, index=table.index, columns=names)
    for name in frame.columns[frame.columns.str.endswith("_flag")]:
        frame[name] = frame[name].fillna(MISSING).astype(np.int8)
    return frame


def _dicts(arrays: dict[str, np.ndarray], rows: np.ndarray) -> Iterator[dict[str, Any]]:
    lists = [array[rows].tolist() for array in arrays.values()]
    for row in zip(*lists, strict=True) if lists else [()] * len(rows):
        yield dict(zip(arrays, row, strict=True))
