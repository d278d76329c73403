"""Held-out errors by 10° band of latitude: the intervals, and what does not average out."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from seatrue import validation
from seatrue.pco2.drift import piecewise
from seatrue.program import Spec
from seatrue.storage import stored

EDGES = np.arange(-80.0, 90, 10)
_LEAST_ROWS = 100
_LEAST_GROUPS = 3


def band_of(lat: np.ndarray) -> np.ndarray:
    return np.searchsorted(EDGES, lat, side="right")


def band_name(south: float, north: float) -> str:
    def degrees(lat: float) -> str:
        return f"{abs(lat):g}°{'S' if lat < 0 else 'N' if lat else ''}"

    return f"{degrees(south)} to {degrees(north)}"


@stored("pco2.bands")
@dataclass
class Bands:
    """90% half-widths in µatm: `single` for one cell, `shared` for the mean of a whole band.

    A band with few rows takes the figures of all rows together.
    """

    single: np.ndarray
    shared: np.ndarray

    @classmethod
    def fit(cls, lat: np.ndarray, errors: np.ndarray, groups: np.ndarray) -> "Bands":
        """The mean errors of `groups`, such as years, show how far a whole band errs."""
        single = np.full(len(EDGES) + 1, validation.half_width(errors))
        shared = np.full(len(EDGES) + 1, _shared(errors, groups))
        for band, rows in pd.Series(lat).groupby(band_of(lat)).indices.items():
            if len(rows) >= _LEAST_ROWS:
                single[band] = validation.half_width(errors[rows])
                if len(np.unique(groups[rows])) >= _LEAST_GROUPS:
                    shared[band] = _shared(errors[rows], groups[rows])
        return cls(single, shared)

    def step(self, lat: str, output: str) -> Spec:
        return piecewise(lat, output, EDGES, list(self.single), [0.0] * len(self.single))


def _shared(errors: np.ndarray, groups: np.ndarray) -> float:
    return validation.Z_90 * validation.rms(pd.Series(errors).groupby(groups).transform("mean"))


def scores_by_band(
    lat: np.ndarray, observed: np.ndarray, predicted: np.ndarray, split: np.ndarray
) -> pd.DataFrame:
    """RMSE, MAE, bias, R², rows and the intervals' coverage: for all rows, then for each band."""
    errors, half_widths = predicted - observed, np.empty(len(lat))
    for rest, rows in validation.folds(split):
        bands = Bands.fit(lat[rest], errors[rest], split[rest])
        half_widths[rows] = bands.single[band_of(lat[rows])]
    parts = {"all": np.arange(len(lat))}
    for band, rows in pd.Series(lat).groupby(band_of(lat)).indices.items():
        parts[band_name(10 * band - 90, 10 * band - 80)] = rows
    return pd.DataFrame.from_dict(
        {
            name: validation.score(observed[rows], predicted[rows])._asdict()
            | {"coverage": validation.coverage(errors[rows], half_widths[rows])}
            for name, rows in parts.items()
        },
        orient="index",
    )
