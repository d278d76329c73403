"""Spectra and lab values that come in separate files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from seatrue import columns, files
from seatrue.channels import channel_count
from seatrue_shared.errors import SeatrueError


def read_samples(
    paths: Sequence[Path], target: str, sample: str | None, reading: dict[str, Any]
) -> tuple[pd.DataFrame, str | None]:
    """One table from files of spectra and of lab values, in any order, and its column of ids."""
    tolerance = reading.get("tolerance")
    reading = {key: value for key, value in reading.items() if key not in ("tolerance", "combine")}
    tables = {path: files.read(path, **reading) for path in paths}
    most = max(map(channel_count, tables.values()))
    lab_paths = [path for path, table in tables.items() if channel_count(table) < most / 2]

    def stacked(some: list[Path]) -> pd.DataFrame:
        return tables[some[0]] if len(some) == 1 else files.read(some, combine="stack", **reading)

    spectra = stacked([path for path in tables if path not in lab_paths])
    if not lab_paths:
        return spectra, sample
    lab = stacked(lab_paths)
    key = _key(spectra, lab, sample)
    return join_lab(spectra, lab, target, key, tolerance), sample or key


def _key(spectra: pd.DataFrame, lab: pd.DataFrame, sample: str | None) -> str | None:
    """The column of ids to join on, or None to join by time."""
    shared = [name for name in lab if columns.lookup(spectra, name) is not None]
    if sample and columns.lookup(lab, sample) in shared:
        return sample
    if "time" in shared:
        return None
    if not sample and len(shared) == 1:
        return shared[0]
    raise SeatrueError(
        "The spectra and the lab values need times, or a column of sample ids, in common. They "
        f"share {', '.join(shared) or 'no column'}. Name the ids with --sample."
    )


def join_lab(
    spectra: pd.DataFrame,
    lab: pd.DataFrame,
    target: str,
    sample: str | None = None,
    tolerance: Any = None,
) -> pd.DataFrame:
    """The spectra with the lab's columns beside them, matched on `sample` or else by time.

    By id, every scan of a sample gets the mean of its lab values. By time, a lab row goes to the
    nearest spectrum within `tolerance`, such as "5min". Other spectra get no value.
    """
    target = columns.find(lab, target)
    lab = lab.assign(**{target: columns.numbers(lab, target)})
    if (stale := columns.lookup(spectra, target)) is not None:
        spectra = spectra.drop(columns=stale)
    if sample is None:
        lab = lab.dropna(subset=target)
        return files.join(spectra, lab, tolerance, once=True, suffix="_lab")
    own, other = (_ids(table[columns.find(table, sample)]) for table in (spectra, lab))
    matched = own.isin(other.dropna())
    if not matched.any():
        raise SeatrueError(
            f"No {sample} is in both tables: the spectra have {own.head(3).tolist()} and the lab "
            f"has {other.head(3).tolist()}. Spell the ids alike."
        )
    by_id = lab.groupby(other)
    added = by_id.first().assign(**{target: by_id[target].mean()}).reindex(own)
    added = added[[name for name in added if columns.lookup(spectra, name) is None]]
    joined = pd.concat([spectra, added.set_axis(spectra.index)], axis=1)
    joined[columns.find(spectra, sample)] = own
    unused = other[~other.isin(own)].nunique()
    note = f"Joined on {sample}: {matched.sum():,} of {len(own):,} spectra have a lab row"
    joined.attrs = {
        "units": {target: columns.unit(lab, target)},
        "notes": [
            f"{note}, and {unused:,} lab samples have no spectrum." if unused else f"{note}."
        ],
    }
    return joined


def _ids(column: pd.Series) -> pd.Series:
    """Ids as text. Spreadsheets drop leading zeros, and a gap turns 7 into 7.0."""
    text = column.astype("string").str.strip().str.replace(r"^0*(\d+)(\.0)?$", r"\1", regex=True)
    return text.astype(object).where(text.fillna("") != "", None)
