"""Totals, seasons and trends of a map, read one time step at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from scipy import stats

from seatrue.grids.netcdf import open_dataset
from seatrue.pco2.bands import band_name, band_of
from seatrue.pco2.cf import slabs
from seatrue.progress import track
from seatrue.report import Report
from seatrue_shared.errors import SeatrueError
from seatrue_shared.flags import SUSPECT
from seatrue_shared.steps.flux import TRANSFER_UNCERTAINTY

EARTH_RADIUS_M = 6_371_000
PGC_A_YEAR = 12.011e-18 * 365.25  # for each mmol a day
MAPPED = ("pco2", "fco2", "delta_fco2", "flux")
_PLANE = ("lat", "lon")
_TREND_YEARS = 3


@dataclass
class Analysis:
    """Each table has a column `band`, of which "all" is the first.

    `flux` is in PgC/yr out of the sea, and `flux_uncertainty` the half-width of its 90% interval.
    `pco2`, `fco2` and `delta_fco2` are area means in µatm. `monthly` has every month, `seasonal`
    the calendar months, and `yearly` the complete years. `totals` is the mean of the seasons, with
    each quantity's `_trend` a year if there are three complete years. `maps` has each quantity's
    mean in each cell, and its `_trend`.
    """

    monthly: pd.DataFrame
    seasonal: pd.DataFrame
    yearly: pd.DataFrame
    totals: pd.DataFrame
    maps: xr.Dataset
    notes: list[str]

    def report(self) -> Report:
        from seatrue.pco2.map_report import map_report

        return map_report(self)


def analyse(source: str | Path | xr.Dataset, edges: Sequence[float] = ()) -> Analysis:
    """Sum up what `predict_map` or `flux_map` gave, in bands of latitude cut at `edges`.

    The default is to cut at 35° and 50° on both sides of the equator.
    """
    data = source if isinstance(source, xr.Dataset) else xr.decode_cf(open_dataset(Path(source)))
    names = [name for name in MAPPED if name in data]
    if "pco2" in names and "fco2" in names:
        names.remove("fco2")
    if "lat_bounds" not in data or not {"pco2_flag", "flux_flag"} & set(data):
        raise SeatrueError("This is not a map from `seatrue pco2 map` or `seatrue flux`. Make one.")
    rows, maps = _sweep(data, names)
    lat, bounds = data.lat.to_numpy(), data.lat_bounds.to_numpy()
    cuts = sorted({e for e in edges or (-50, -35, 35, 50) if lat[0] < e <= lat[-1]})
    bands = {"all": np.full(len(lat), True)}
    for south, north in pairwise([bounds.min(), *cuts, bounds.max()] if cuts else []):
        bands[band_name(south, north)] = (lat >= south) & (lat < north)
    month = pd.DatetimeIndex(data.time.to_numpy()).to_period("M")
    parts = [
        _band_series(rows, inside, band_of(lat), names).groupby(month).mean().assign(band=name)
        for name, inside in bands.items()
    ]
    monthly = pd.concat(parts).rename_axis("month").reset_index()
    monthly = monthly[monthly["area"] > 0]
    dates = monthly["month"].dt
    steps = monthly.assign(year=dates.year, month=dates.month, days=dates.days_in_month)
    seasonal = _mean(steps, ["band", "month"])
    seasonal["days"] = steps.groupby(["band", "month"], sort=False)["days"].mean().to_numpy()
    complete = steps.groupby(["band", "year"])["month"].transform("size") == 12
    yearly = _mean(steps[complete], ["band", "year"])
    totals = _mean(seasonal, ["band"]).merge(_trends(yearly, names), how="left", on="band")
    monthly = monthly.assign(month=monthly["month"].astype(str))[["band", *monthly.columns[:-1]]]
    seasonal = seasonal.drop(columns="days").sort_values("month", kind="stable")
    monthly, seasonal, yearly, totals = map(_with_uncertainty, (monthly, seasonal, yearly, totals))
    notes = [data.attrs[key] for key in ("source", "comment") if key in data.attrs]
    ever = (cell_areas(data) * maps[names[-1]].notnull().to_numpy()).sum() / 1e12
    if (gaps := 1 - totals["area"][0] / ever) > 0.01:
        notes.insert(
            0, f"On average {gaps:.0%} of this sea has no value, and is left out of totals."
        )
    return Analysis(monthly, seasonal, yearly, totals, maps, notes)


def cell_areas(data: xr.Dataset) -> np.ndarray:
    """In m², shaped (lat, lon)."""
    heights = np.diff(np.sin(np.radians(data.lat_bounds.to_numpy())))
    return EARTH_RADIUS_M**2 * heights * np.diff(np.radians(data.lon_bounds.to_numpy())).T


def _sweep(data: xr.Dataset, names: list[str]) -> tuple[dict[str, np.ndarray], xr.Dataset]:
    """Area sums by (time, lat), and maps of mean and trend, in one pass.

    It goes by calendar month and fits one slope with a level for each, so that a part year or a
    seasonal gap tilts neither the mean nor the trend.
    """
    area, lead = cell_areas(data), "flux" if "flux" in names else names[0]
    summed = [*names, *({"flux_shared_uncertainty"} & set(data))]
    keys = [*summed, *(f"{name}_area" for name in summed), "suspect"]
    rows = {key: np.zeros((data.sizes["time"], data.sizes["lat"])) for key in keys}
    times = pd.DatetimeIndex(data.time.to_numpy())
    years = (times - times[0]) / pd.Timedelta(days=365.25)
    pooled = {name: np.zeros((5, *area.shape)) for name in names}
    for month in track(np.unique(times.month), "Adding up", times.month.nunique()):
        steps = np.flatnonzero(times.month == month)
        sums = {name: np.zeros((5, *area.shape)) for name in summed}
        for start, slab in slabs(data[[*summed, f"{lead}_flag"]].isel(time=steps), "Reading"):
            here = steps[start : start + slab.sizes["time"]]
            rows["suspect"][here] = ((slab[f"{lead}_flag"].to_numpy() == SUSPECT) * area).sum(2)
            for name in summed:
                present = slab[name].notnull().to_numpy()
                values = np.where(present, slab[name], 0).astype(float)
                rows[name][here] = (values * area).sum(axis=2)
                rows[f"{name}_area"][here] = (present * area).sum(axis=2)
                for t, n, y in zip(years[here], present, values, strict=True):
                    sums[name] += [n, n * t, n * t**2, y, y * t]
        for name in names:
            n, t, tt, y, ty = sums[name]
            count = np.maximum(n, 1)
            pooled[name] += [n, n > 0, y / count, ty - t * y / count, tt - t * t / count]
    rows["area"] = rows[f"{lead}_area"]
    maps = xr.Dataset(coords={k: (k, data[k].data, {"units": data[k].units}) for k in _PLANE})
    for name, (n, seasons, means, covariance, variance) in pooled.items():
        unit, enough = data[name].units, (n >= _TREND_YEARS * seasons) & (variance > 1)
        maps[name] = (_PLANE, means / np.where(seasons, seasons, np.nan), {"units": unit})
        if enough.any():
            slope = covariance / np.where(enough, variance, np.nan)
            maps[f"{name}_trend"] = (_PLANE, slope, {"units": f"{unit} year-1"})
    return rows, maps


def _band_series(
    rows: dict[str, np.ndarray], inside: np.ndarray, error_band: np.ndarray, names: list[str]
) -> pd.DataFrame:
    sums = pd.DataFrame({key: values[:, inside].sum(axis=1) for key, values in rows.items()})
    series = pd.DataFrame({name: sums[name] / sums[f"{name}_area"] for name in names})
    if "flux" in names:
        # An error in fCO2 is common to the cells of a 10° band, and independent between bands.
        shared = pd.DataFrame(rows["flux_shared_uncertainty"].T[inside])
        squares = shared.groupby(error_band[inside]).sum() ** 2
        series["flux"] = PGC_A_YEAR * sums["flux"]
        series["flux_uncertainty"] = PGC_A_YEAR * squares.sum() ** 0.5
    return series.assign(area=sums["area"] / 1e12, suspect=sums["suspect"] / sums["area"])


def _mean(steps: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Weighted by days. Errors persist, so uncertainty too is averaged, and does not shrink."""
    values = steps.drop(columns=["band", "month", "year", "days"], errors="ignore")
    by = [steps[key] for key in keys]
    total = values.mul(steps["days"], axis=0).groupby(by, sort=False).sum(min_count=1)
    return total.div(steps["days"].groupby(by, sort=False).sum(), axis=0).reset_index()


def _with_uncertainty(table: pd.DataFrame) -> pd.DataFrame:
    """Add the error of the transfer velocity, which is one factor everywhere."""
    if "flux" in table:
        spread = np.hypot(table["flux_uncertainty"], TRANSFER_UNCERTAINTY * table["flux"])
        table = table.assign(flux_uncertainty=spread)
    return table.reset_index(drop=True)


def _trends(yearly: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    rows = [
        {"band": band}
        | {f"{name}_trend": stats.linregress(years["year"], years[name]).slope for name in names}
        for band, years in yearly.groupby("band")
        if len(years) >= _TREND_YEARS
    ]
    return pd.DataFrame(rows) if rows else pd.DataFrame({"band": ["all"]})
