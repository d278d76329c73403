"""Which rows are held out together: a year, a cruise, or a block of the map."""

import numpy as np

from seatrue import validation
from seatrue.pco2.features import years_of
from seatrue_shared.errors import SeatrueError
from seatrue_shared.names import unknown

SPLITS = ("auto", "year", "cruise", "block", "time")
_BLOCKS_ACROSS = (6, 18)  # of the data's extent, in latitude and longitude


def split_rows(
    how: str,
    folds: int,
    time_ms: np.ndarray,
    lat: np.ndarray,
    lon: np.ndarray,
    cruises: np.ndarray | None,
) -> tuple[str, np.ndarray]:
    """The way taken, and each row's fold.

    "auto" goes by cruise if there are cruises, by year if there are as many years as folds, and
    else by stretches of time, or by block if all rows are from one month.
    """
    if how not in SPLITS:
        raise SeatrueError(unknown("split", how, SPLITS))
    if not 2 <= folds <= 50:
        raise SeatrueError(f"Use 2 to 50 folds, not {folds}.")
    years = years_of(time_ms)
    if how == "auto":
        months = len(np.unique(time_ms.astype("M8[ms]").astype("M8[M]")))
        by_time = "year" if len(np.unique(years)) >= folds else "time" if months > 1 else "block"
        how = by_time if cruises is None else "cruise"
    if how == "year":
        groups = years
    elif how == "time":
        edges = np.quantile(time_ms, np.arange(1, folds) / folds)
        groups = np.searchsorted(edges, time_ms, side="right")
    elif how == "block":
        east = min(lon % 360, (lon + 180) % 360, key=np.ptp)
        row, column = (
            np.minimum((x - x.min()) / (np.ptp(x) or 1) * count, count - 1).astype(int)
            for x, count in zip((lat, east), _BLOCKS_ACROSS, strict=True)
        )
        groups = row * _BLOCKS_ACROSS[1] + column
    elif cruises is None:
        raise SeatrueError("To hold out cruises, name their column with --group.")
    else:
        groups = cruises
    return how, validation.by_group(groups, folds)
