"""The columns of a table that hold a spectrum: those named by a wavelength.

`500`, `Wave_500`, `X500.0` and `500,0 nm` all name the channel at 500. The channels of one
spectrum share the words around their numbers, which sets them apart from `NO3` or `mz32`.
A node's export numbers them instead, as `spectrum[0]`, in the order that the model knows.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from seatrue import columns
from seatrue_shared.errors import SeatrueError

FEWEST_CHANNELS = 3
_NAME = re.compile(r"(\D*?)(\d+(?:[.,]\d+)?(?:e[+-]\d+)?)(\D*(?:-1|\^-1)?\W*|\W*1/cm\W*)")
_SAME_CHANNEL = 0.03  # of the spacing: names may be rounded, but the grid may not shift


def _families(names: Sequence[Any]) -> list[dict[Any, float]]:
    """Columns and their wavelengths, for each pattern of name, the largest family first."""
    families: dict[tuple[str, ...], dict[Any, float]] = defaultdict(dict)
    for name in names:
        if match := _NAME.fullmatch(str(name).casefold()):
            words = tuple(match[i].strip(" _.") for i in (1, 3))
            families[words][name] = float(match[2].replace(",", "."))
    large = (family for family in families.values() if len(family) >= FEWEST_CHANNELS)
    return sorted(large, key=len, reverse=True)


def channel_count(table: pd.DataFrame) -> int:
    return max(map(len, _families(table.columns)), default=0)


def find_channels(table: pd.DataFrame, besides: Sequence[Any] = ()) -> dict[Any, float]:
    """The spectrum's columns, in the table's order, each with its wavelength."""
    families = _families([name for name in table.columns if name not in besides])
    if not families:
        raise SeatrueError(
            f"No spectrum is among the columns {listed(table.columns)}. "
            "Give one spectrum a row, and name each channel by its wavelength, such as 500, "
            "Wave_500 or 500.0 nm."
        )
    channels = families[0]
    if len(families) > 1 and len(families[1]) == len(channels):
        first, second = (next(iter(family)) for family in families[:2])
        raise SeatrueError(
            f"The table holds two sets of channels, from {first!r} and from {second!r}. "
            "Keep only the one to use."
        )
    if len(set(channels.values())) < len(channels) or table.columns.has_duplicates:
        raise SeatrueError("Two columns share a name or a wavelength. Remove or rename one.")
    return channels


def channel_values(table: pd.DataFrame, names: Sequence[Any]) -> np.ndarray:
    """`columns.matrix` for thousands of columns: those that are numbers are taken in one go."""
    block = table[list(names)].copy(deep=False)
    for name, kind in block.dtypes.items():
        if kind.kind not in "fiu":
            block[name] = columns.numbers(table, name)
    values = np.array(block.to_numpy(dtype=float, na_value=np.nan), order="C")
    values[np.isinf(values)] = np.nan
    return values


def channel_matrix(table: pd.DataFrame, wavelengths: Sequence[float | None]) -> np.ndarray:
    """The spectra at these wavelengths, shaped (rows, wavelengths). None marks an unused one."""
    every = np.array(wavelengths, dtype=float)
    used = ~np.isnan(every)
    wanted, channels = every[used], find_channels(table)
    if len(channels) == len(every) and str(next(iter(channels))).endswith("[0]"):
        return channel_values(table, list(channels))
    names = sorted(channels, key=channels.__getitem__)
    present = np.array([channels[name] for name in names])
    nearest = np.searchsorted((present[1:] + present[:-1]) / 2, wanted)
    lacking = np.abs(present[nearest] - wanted) > _SAME_CHANNEL * np.diff(np.sort(wanted)).min()
    if lacking.any():
        needs = f"The model needs {span(wanted)}, and the table has {span(present)}."
        if lacking.mean() < 0.5 and len(present) < len(wanted) + lacking.sum():
            raise SeatrueError(
                f"Channels are missing: {listed(wanted[lacking])}. {needs} Add them, "
                "or fit again on a wavelength range that leaves them out."
            )
        raise SeatrueError(
            f"These spectra are at other wavelengths than the calibration's. {needs} It lacks "
            f"{listed(wanted[lacking])}. Resample them, or calibrate this instrument."
        )
    values = channel_values(table, [names[i] for i in nearest])
    empty = np.isnan(values).all(axis=0)
    if len(table) > 1 and empty.any() and not empty.all():
        raise SeatrueError(
            f"Channels are missing in every row: {listed(wanted[empty])}. Fill them, "
            "or fit again on a wavelength range that leaves them out."
        )
    if used.all():
        return values
    padded = np.full((len(table), len(every)), np.nan)
    padded[:, used] = values
    return padded


def span(wavelengths: np.ndarray) -> str:
    return f"{len(wavelengths):,} channels from {wavelengths.min():g} to {wavelengths.max():g}"


def listed(items: Any, most: int = 6) -> str:
    """The first few wavelengths, rows or names, for a message."""
    texts = [f"{item:g}" if isinstance(item, Real) else repr(item) for item in items[:most]]
    return ", ".join(texts) + (f" and {len(items) - most:,} more" if len(items) > most else "")
