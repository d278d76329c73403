"""A simulated Southern Ocean with a known pCO2, for examples and tests.

The sea lags the air by a further `LAG` each year, so its fCO2 rises by `AIR_RISE` − `LAG` but for
the weather.
"""

import numpy as np
import pandas as pd
import xarray as xr

from seatrue.grids.grid import mid_month_ms
from seatrue.pco2.cf import lazy_dataset
from seatrue.pco2.features import YEAR_MS
from seatrue.pco2.fields import Cells

AIR_RISE = 2.2  # ppm a year
LAG = 0.6  # µatm a year
NOISE = 6.0  # µatm
_UNITS = {
    "sst": "degC",
    "salinity": "1e-3",
    "mld": "m",
    "chl": "mg m-3",
    "xco2": "ppm",
    "pressure_hpa": "hPa",
    "wind_squared": "m2 s-2",
    "ice": "1",
    "fco2": "uatm",
}


def state(time_ms: np.ndarray, lat: np.ndarray, lon: np.ndarray) -> dict[str, np.ndarray]:
    """Every field, with the true `fco2`. Chlorophyll is missing in the polar night."""
    years, east, north = time_ms / YEAR_MS - 40, np.radians(lon), (lat + 70) / 35
    summer = np.cos(2 * np.pi * (years - 0.08))
    weather = np.sin(3 * east + 7.3 * years) * np.cos(9 * north + 4.1 * years)
    sst = np.maximum(19 * north - 2 + (1 + north) * summer + np.sin(2 * east) + weather, -1.8)
    bloom = 0.5 * summer + 0.5 * np.cos(east + 1) + 0.4 * np.sin(5 * east - 5.7 * years)
    mld = np.exp(4.2 - 0.6 * summer + 0.3 * np.sin(4 * east + 3.1 * years))
    xco2 = 388 + AIR_RISE * years - 0.5 * summer
    departure = -18 - 1.6 * sst - 16 * bloom + 6 * np.log(mld / 60) - LAG * years
    fields = {
        "sst": sst,
        "salinity": 33.9 + 1.2 * north**2 + 0.1 * weather,
        "mld": mld,
        "chl": np.where(lat < -68 - 10 * summer, np.nan, 0.25 * np.exp(bloom)),
        "xco2": xco2,
        "pressure_hpa": 1000 + 17 * np.sin(np.radians(5 * (lat + 50))) + 2 * weather,
        "wind_squared": 70 + 60 * np.exp(-(((lat + 52) / 10) ** 2)) - 15 * summer,
        "ice": np.clip(-sst / 2, 0, 1),
        "fco2": xco2 + departure + 22 * np.exp(-(((lat + 57) / 6) ** 2)),
    }
    land = lat < -73 + 4 * np.sin(east) + 2 * np.cos(3 * east)
    return {name: np.where(land, np.nan, values) for name, values in fields.items()}


def example(seed: int = 0, rows: int = 3000) -> pd.DataFrame:
    """Scattered observations from 2010 to 2019, with all that the flux needs."""
    rng = np.random.default_rng(seed)
    start, end = np.array(["2010", "2020"], "M8[s]").astype(np.int64)
    time_ms = 1000 * np.sort(rng.integers(start, end, rows))
    lat, lon = rng.uniform(-79, -35, rows), rng.uniform(-180, 180, rows)
    table = pd.DataFrame({"lat": lat, "lon": lon, **state(time_ms, lat, lon)})
    table["fco2"] += rng.normal(0, NOISE, rows)
    table = table.round(3)
    table.insert(0, "time", pd.to_datetime(time_ms, unit="ms", utc=True))
    return table.dropna(subset="sst").reset_index(drop=True)


def ocean(first: int = 2010, last: int = 2019, resolution: float = 2.5) -> xr.Dataset:
    """The monthly fields south of 35°S, as a lazy dataset."""
    months = np.arange(f"{first}-01", f"{last + 1}-01", dtype="M8[M]")
    return lazy_dataset(
        lambda time_ms, cells: state(np.array(time_ms), *cells.points()),
        {name: {"long_name": f"simulated {name}", "units": unit} for name, unit in _UNITS.items()},
        mid_month_ms(months),
        Cells.within(-90, -35, -180, 180, resolution),
        monthly=True,
        attrs={"title": "A simulated Southern Ocean"},
    )
