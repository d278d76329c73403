"""The names and units under which people bring each quantity, and the checks on its values.

A stated unit is converted. With none, values are taken to be in the usual one, and a column or
field that is impossible as a whole is refused. Single impossible values become missing.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from seatrue import columns
from seatrue_shared.errors import SeatrueError
from seatrue_shared.names import unknown
from seatrue_shared.steps.flux import LIMITS

Units = dict[str, tuple[float, float]]  # spellings, the first for messages: (scale, offset)
SAME = (1.0, 0.0)
_TEMPERATURE: Units = {
    "°C": SAME,
    "K|kelvins?|deg(rees?)?k(elvin)?": (1.0, -273.15),
    "°F|(deg(rees?)?)?f(ahrenheit)?": (5 / 9, -160 / 9),
}
_PRESSURE: Units = {
    "hPa": SAME,
    "Pa|pascals?": (0.01, 0.0),
    "kPa": (10.0, 0.0),
    "atm": (1013.25, 0.0),
    "bar": (1000.0, 0.0),
    "mmHg|torr": (1.333224, 0.0),
    "inHg": (33.86389, 0.0),
}
_FRACTION: Units = {"ppm": SAME, "mol/mol|molmol-1": (1e6, 0.0), "ppb": (1e-3, 0.0)}
_PARTIAL: Units = {"µatm": SAME, "Pa|pascals?": (1 / 0.101325, 0.0), "atm": (1e6, 0.0)}
_WIND: Units = {
    "m/s|ms-1|m/sec|met(er|re)s?(/|per)s(ec(ond)?)?|met(er|re)s?second-1": SAME,
    "knots|knot|kn|kts?": (1852 / 3600, 0.0),
    "km/h|kmh-1|kph": (1 / 3.6, 0.0),
    "mph": (0.44704, 0.0),
    "cm/s|cms-1": (0.01, 0.0),
}


class Quantity(NamedTuple):
    """The median of any real record lies within `typical`, if that is narrower than its limits."""

    units: Units
    aliases: tuple[str, ...] = ()
    typical: tuple[float, float] | None = None

    @property
    def unit(self) -> str:
        return next(iter(self.units)).partition("|")[0]


_SEA = (70, 20_000)
QUANTITIES = {
    "sst": Quantity(
        _TEMPERATURE, ("sea_surface_temperature", "analysed_sst", "water_temp", "wtmp", "tos")
    ),
    "salinity": Quantity({"": SAME}, ("sss", "sal", "psal", "sea_surface_salinity", "sos")),
    # A field of surface pressure is low over mountains and ice sheets.
    "pressure_hpa": Quantity(_PRESSURE, ("pressure", "slp", "msl", "ps", "pppp"), (500, 1100)),
    "xco2": Quantity(_FRACTION, ("xco2_air",)),
    "fco2_air": Quantity(_PARTIAL),
    "pco2_air": Quantity(_PARTIAL),
    "fco2": Quantity(_PARTIAL, ("fco2rec", "fco2_sw", "fco2_corrected", "fco2_predicted"), _SEA),
    "pco2": Quantity(_PARTIAL, ("pco2_sw", "spco2", "pco2_corrected", "pco2_predicted"), _SEA),
    "xco2_water": Quantity(_FRACTION, (), _SEA),
    "xco2_water_wet": Quantity(_FRACTION, (), _SEA),
    "fco2_uncertainty": Quantity(_PARTIAL, ("pco2_uncertainty",)),
    "equilibrator_temp": Quantity(_TEMPERATURE),
    "equilibrator_hpa": Quantity(_PRESSURE),
    "wind_squared": Quantity({r"m2/s2|m2s-2|\(m/s\)2": SAME}, (), (0, 1600)),
    "wind": Quantity(_WIND, ("wind_speed", "windspeed", "wspd", "si10"), (0, 35)),
    "ice": Quantity(
        {"fraction": SAME, "%|percent(age)?": (0.01, 0.0)},
        ("ice_fraction", "sea_ice_fraction", "siconc", "icec", "ice_pct", "ice_percent"),
    ),
}
PLACES = {"lat": ("lat", "latitude"), "lon": ("lon", "longitude", "long")}
_CHECKED_VALUES = 5000


def quantity_of(name: str) -> str | None:
    """The quantity that a column or field of this name holds, if it is a known one."""
    plain = re.split(r"\s*[(\[]", name.strip().casefold())[0]
    return next((key for key, q in QUANTITIES.items() if plain in (key, *q.aliases)), None)


def column_of(table: pd.DataFrame, quantity: str) -> str | None:
    names = PLACES.get(quantity) or (quantity, *QUANTITIES[quantity].aliases)
    return next(filter(None, (columns.lookup(table, name) for name in names)), None)


def require_column(table: pd.DataFrame, quantity: str) -> str:
    if column := column_of(table, quantity):
        return column
    raise SeatrueError(unknown("column", quantity, table.columns))


def position(table: pd.DataFrame, lat: str, lon: str) -> tuple[np.ndarray, np.ndarray]:
    """Latitudes and longitudes, with NaN for those that are on no map."""
    y, x = columns.numbers(table, lat), columns.numbers(table, lon)
    wild = (np.abs(y) > 90) | (np.abs(x) > 360)
    if wild.sum() > len(table) / 4:
        raise SeatrueError(
            f"{lat} {y[wild][0]:g}, {lon} {x[wild][0]:g} is no place on Earth. Give decimal "
            "degrees, and check that the two are not swapped."
        )
    return np.where(wild, np.nan, y), np.where(wild, np.nan, x)


def conversion(quantity: str, unit: str, label: str) -> tuple[float, float]:
    """The scale and offset that take values in `unit` to the quantity's usual one."""
    units = QUANTITIES[quantity].units
    plain = re.sub(r"[\s_^*.]", "", unit).replace("²", "2").replace("º", "°")
    for spellings, change in units.items():
        if re.fullmatch(spellings, plain, re.IGNORECASE):
            return change
    if unit and quantity.startswith("wind"):  # in any other, a wrong unit gives impossible values
        raise SeatrueError(
            f"{label} is in {unit!r}, which is no unit of {quantity}. Use {_listed(units)}. "
            "A speed is `wind`, and the mean of its square is `wind_squared`."
        )
    return SAME


def standard(
    quantity: str, values: np.ndarray, unit: str, label: str, vouched: bool = False
) -> np.ndarray:
    """Values in the quantity's usual unit. The user has `vouched` for `unit`, or a file has."""
    scale, offset = conversion(quantity, unit, label)
    converted = values * scale + offset
    low, high = LIMITS[quantity]
    if not _plausible(quantity, converted):
        usual, remedy = QUANTITIES[quantity], "Check that it is the right one, and its unit."
        fitting = [k for k, (a, b) in usual.units.items() if _plausible(quantity, values * a + b)]
        if guess := _listed(fitting[:1]):
            remedy = (
                f"If it is in {guess}, convert it or state that in the file. For a flux or a map, "
                f"--unit {quantity}={guess} does too."
            )
        found = f"{np.nanmin(values):g} to {np.nanmax(values):g} {unit}".strip()
        possible = f"{low} to {round(high)} {usual.unit}".strip()
        raise SeatrueError(f"{label} runs from {found}, but {quantity} is {possible}. {remedy}")
    if quantity == "ice" and scale != 1 and not vouched and 0.3 < np.nanmax(values, initial=0) <= 1:
        raise SeatrueError(
            f"{label} is labelled {unit!r} but never passes 1, as a fraction would not. Say which "
            "it is, with --unit ice=fraction or --unit ice=%."
        )
    return np.where((converted >= low) & (converted <= high), converted, np.nan)


def in_usual_units(table: pd.DataFrame, names: Iterable[str]) -> pd.DataFrame:
    """A copy in which those of the named columns that are known quantities are standard."""
    result, units = table.copy(deep=False), dict(table.attrs.get("units", {}))
    for name in names:
        if (quantity := quantity_of(name)) and (column := columns.lookup(table, name)):
            values, unit = columns.numbers(table, column), columns.unit(table, column)
            result[column] = standard(quantity, values, unit, f"Column {column!r}")
            units[column] = QUANTITIES[quantity].unit
    result.attrs["units"] = units
    return result


def _plausible(quantity: str, values: np.ndarray) -> bool:
    if quantity == "ice":  # mostly zero, so its median says nothing
        return not ((values > 1.05) & (values <= 100)).any()
    present = values[np.isfinite(values)]
    low, high = QUANTITIES[quantity].typical or LIMITS[quantity]
    every = 1 + len(present) // _CHECKED_VALUES
    return not len(present) or low <= np.median(present[::every]) <= high


def _listed(spellings: Iterable[str]) -> str:
    return " or ".join(spelling.partition("|")[0] for spelling in spellings)
