"""Between the user's units and the model's: logarithms, unwrapped longitude and z-scores."""

import re
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from seatrue import columns
from seatrue.gate import RANGE_MARGIN, Gate, input_flags, trusted_range
from seatrue.program import Spec
from seatrue.storage import stored
from seatrue.tracks.layout import Layout
from seatrue_shared.errors import SeatrueError
from seatrue_shared.flags import BAD
from seatrue_shared.steps.kalman import LARGEST_EXPONENT

_MOST_NOT_POSITIVE = 0.05


@stored("tracks.scale")
@dataclass(frozen=True)
class Scale:
    """`form` is linear, log or longitude. `low` and `high` bound the training range, as z-scores.

    A longitude is given back within 360° east of `west`.
    """

    name: str
    unit: str
    form: str
    center: float
    sd: float
    low: float
    high: float
    west: float

    @classmethod
    def fit(cls, table: pd.DataFrame, name: str, layout: Layout, form: str) -> "Scale":
        raw = readings(table, name)[layout.rows]
        if form == "log":
            refuse_if_not_positive(name, raw)
        center = mean_longitude(raw) if form == "longitude" else 0.0
        values = _straighten(raw, form, center, layout)
        low, high = trusted_range(name, values)
        usual = values[(values >= low) & (values <= high)]
        center = center if form == "longitude" else float(usual.mean())
        sd, margin = float(np.sqrt(np.mean((usual - center) ** 2))), RANGE_MARGIN * (high - low)
        limits = (low - margin - center) / sd, (high + margin - center) / sd
        return cls(name, columns.unit(table, name), form, center, sd, *limits, western_edge(raw))

    def encode(self, raw: np.ndarray, layout: Layout) -> np.ndarray:
        return (_straighten(raw, self.form, self.center, layout) - self.center) / self.sd

    def decode(self, z: np.ndarray) -> np.ndarray:
        x = z * self.sd + self.center
        if self.form == "log":
            return np.exp(np.minimum(x, LARGEST_EXPONENT))
        return wrapped(x, self.west) if self.form == "longitude" else x

    def half_width(self, z: np.ndarray, width: np.ndarray) -> np.ndarray:
        """A half-width in the user's units. Of a logarithm's two sides, it takes the longer."""
        if self.form == "log":
            return self.decode(z + width) - self.decode(z)
        return width * self.sd

    def reach(self, error: np.ndarray) -> np.ndarray:
        """The least width at which `half_width` covers an error of truth minus estimate."""
        if self.form == "log":
            return np.log1p(np.abs(np.expm1(error * self.sd))) / self.sd
        return np.abs(error)

    def input_spec(self) -> Spec:
        limits = [-180.0, 360.0]
        if self.form != "longitude":
            limits = self.decode(np.array([self.low, self.high])).tolist()
        return {"name": self.name, "unit": self.unit, "range": limits, "optional": True}


def encode(
    scales: Collection[Scale], table: pd.DataFrame, layout: Layout
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The readings, their z-scores and each row's flag, for the rows of the layout."""
    for scale in scales:
        columns.find(table, scale.name)
    raw, flags = Gate([scale.input_spec() for scale in scales]).apply(table)
    raw = raw[layout.rows]
    z = np.column_stack([scale.encode(x, layout) for scale, x in zip(scales, raw.T, strict=True)])
    return raw, z, flags[layout.rows]


def readings(table: pd.DataFrame, name: str) -> np.ndarray:
    return np.where(input_flags(table, name) < BAD, columns.numbers(table, name), np.nan)


def is_longitude(table: pd.DataFrame, name: str) -> bool:
    """Going by its unit, or by its name and values."""
    if columns.unit(table, name) in ("degrees_east", "degree_east"):
        return True
    named = re.search(r"^long$|(?<![a-z])(lon|lng|longitude)(?![a-z])", name.casefold())
    return bool(named) and (np.abs(readings(table, name)) > 360).mean() < 0.1


def mean_longitude(lon: np.ndarray) -> float:
    return float(np.angle(np.nansum(np.exp(1j * np.radians(lon))), deg=True))


def western_edge(lon: np.ndarray) -> float:
    return 0.0 if ((lon > 180) & (lon <= 360)).any() else -180.0


def wrapped(lon: np.ndarray, west: float) -> np.ndarray:
    return lon - 360 * np.floor((lon - west) / 360)  # unlike %, this leaves most values exact


def unwrapped(lon: np.ndarray, center: float, layout: Layout) -> np.ndarray:
    """Longitudes that run on across the dateline, each segment starting nearest to `center`."""
    lon = np.where(np.abs(lon) <= 360, lon, np.nan)
    for rows, _ in layout.segments():
        part = lon[rows]
        known = ~np.isnan(part)
        part[known] = np.unwrap(np.r_[center, part[known]], period=360)[1:]
    return lon


def refuse_if_not_positive(name: str, values: np.ndarray) -> None:
    if (count := (values <= 0).sum()) > _MOST_NOT_POSITIVE * np.isfinite(values).sum():
        raise SeatrueError(
            f"{name!r} has {count:,} values of zero or less, which have no logarithm. "
            "Leave it out of --log."
        )


def logarithm(values: np.ndarray) -> np.ndarray:
    return np.log(np.where(values > 0, values, np.nan))


def _straighten(raw: np.ndarray, form: str, center: float, layout: Layout) -> np.ndarray:
    if form == "longitude":
        return unwrapped(raw, center, layout)
    return logarithm(raw) if form == "log" else raw
