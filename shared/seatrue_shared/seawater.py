"""CO2 in seawater and air.

Temperature is in °C, salinity practical, pressure in hPa, xCO2 in ppm, pCO2 and fCO2 in µatm.
The formulas use arithmetic operators alone, with e^(a ln h) written as h^a, so the same code
takes floats on a microcontroller and numpy, pandas or xarray objects on the host.
"""

from math import e, log

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Number = Any  # a float, or an array of them

KELVIN = 273.15
ATMOSPHERE_HPA = 1013.25
COOL_SKIN = 0.17  # K below the water beneath (Donlon et al. 2002)
_GAS_CONSTANT = 82.05736  # cm³ atm mol⁻¹ K⁻¹
_ROUGHNESS_M = 1.52e-4  # gives a drag coefficient of 0.0013 at 10 m

# Each relation's Γ for a Schmidt number of 660, and the year of the Schmidt fit that goes with it.
TRANSFER = {
    "wanninkhof2014": (0.251, 2014),
    "wanninkhof1992": (0.31, 1992),
    "ho2006": (0.266 * (600 / 660) ** 0.5, 2014),
}


def vapour_pressure(temperature: "Number", salinity: "Number") -> "Number":
    """Of water over seawater, in atm (Weiss and Price 1980)."""
    h = (temperature + KELVIN) / 100
    return e ** (24.4543 - 67.4509 / h - 0.000544 * salinity) * h**-4.8489


def partial_pressure(
    xco2: "Number", temperature: "Number", salinity: "Number", pressure: "Number"
) -> "Number":
    """pCO2 in air saturated with water, from the mole fraction in dry air."""
    return xco2 * (pressure / ATMOSPHERE_HPA - vapour_pressure(temperature, salinity))


def mole_fraction(
    pco2: "Number", temperature: "Number", salinity: "Number", pressure: "Number"
) -> "Number":
    """The inverse of `partial_pressure`."""
    return pco2 / partial_pressure(1.0, temperature, salinity, pressure)


def fugacity_factor(temperature: "Number", pressure: "Number" = ATMOSPHERE_HPA) -> "Number":
    """fCO2 / pCO2 (Weiss 1974)."""
    t = temperature + KELVIN
    virial = -1636.75 + t * (12.0408 + t * (-3.27957e-2 + t * 3.16528e-5))
    cross = 57.7 - 0.118 * t
    return e ** ((virial + 2 * cross) * pressure / (ATMOSPHERE_HPA * _GAS_CONSTANT * t))


def at_sea_temperature(fco2: "Number", measured_at: "Number", temperature: "Number") -> "Number":
    """Undo the warming on the way to an equilibrator: 4.23% a degree (Takahashi et al. 1993)."""
    return fco2 * e ** (0.0423 * (temperature - measured_at))


def solubility(temperature: "Number", salinity: "Number") -> "Number":
    """K0 in mol L⁻¹ atm⁻¹ (Weiss 1974)."""
    h = (temperature + KELVIN) / 100
    salt = salinity * (0.027766 + h * (-0.025888 + h * 0.0050578))
    return e ** (-58.0931 + 90.5069 / h + salt) * h**22.2940


def solubility_per_kg(temperature: "Number", salinity: "Number") -> "Number":
    """K0 in mol kg⁻¹ atm⁻¹ (Weiss 1974)."""
    h = (temperature + KELVIN) / 100
    salt = salinity * (0.023517 + h * (-0.023656 + h * 0.0047036))
    return e ** (-60.2409 + 93.4517 / h + salt) * h**23.3585


def schmidt_number(temperature: "Number", year: int = 2014) -> "Number":
    """Of CO2 in seawater, by Wanninkhof's fit of 2014 or of 1992."""
    t = temperature
    if year == 1992:
        return 2073.1 + t * (-125.62 + t * (3.6276 - t * 0.043219))
    return 2116.8 + t * (-136.25 + t * (4.7353 + t * (-0.092307 + t * 0.0007555)))


def transfer_velocity(
    wind_squared: "Number", temperature: "Number", gamma: float = 0.251, year: int = 2014
) -> "Number":
    """k = Γ ⟨U²⟩ (660 / Sc)^½ in cm/h, from the mean square of the wind at 10 m."""
    return gamma * wind_squared * (660 / schmidt_number(temperature, year)) ** 0.5


def wind_at_10_m(wind: "Number", height_m: float) -> "Number":
    """By the logarithmic profile of a neutral boundary layer."""
    return wind * (log(10 / _ROUGHNESS_M) / log(height_m / _ROUGHNESS_M))


def flux(velocity: "Number", k0: "Number", delta_fco2: "Number", ice: "Number" = 0.0) -> "Number":
    """In mmol m⁻² d⁻¹, positive out of the sea, from k in cm/h and K0 per litre."""
    return 0.24 * velocity * k0 * delta_fco2 * (1 - ice)
