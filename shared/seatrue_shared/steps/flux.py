"""The air-sea CO2 flux, with the terms that lead to it. The host runs `exchange` on arrays.

`inputs` maps each quantity of LIMITS to [name, scale, offset], which bring a value to the unit of
`seatrue_shared.seawater`; `constants` gives others outright. `gamma` and `schmidt_year` set the
transfer velocity, `wind_height` is in m, `cool_skin` is the skin's cooling in K, and `sst_offset`
is added to SST to give the water beneath the skin. An impossible value counts as missing.
Missing ice counts as none, which is suspect in water cold enough to carry any.
"""

from seatrue_shared import seawater
from seatrue_shared.flags import GOOD, SUSPECT
from seatrue_shared.numeric import NAN
from seatrue_shared.steps import Step

TYPE_CHECKING = False
if TYPE_CHECKING:
    from seatrue_shared.steps import Spec, Values

TRANSFER_UNCERTAINTY = 0.33  # at 90%: a standard deviation of 20% (Wanninkhof 2014)
MEASURED_UNCERTAINTY = 3.3  # µatm at 90%: a standard deviation of 2 µatm
ICE_FREE = 1.0  # °C

_TEMPERATURE, _PRESSURE, _AIR, _SEA = (-3, 40), (850, 1100), (150, 2000), (1, 50000)
LIMITS = {
    "sst": _TEMPERATURE,
    "salinity": (0, 50),
    "pressure_hpa": _PRESSURE,
    "xco2": _AIR,
    "fco2_air": _AIR,
    "pco2_air": _AIR,
    "fco2": _SEA,
    "pco2": _SEA,
    "xco2_water": _SEA,
    "xco2_water_wet": _SEA,
    "fco2_uncertainty": (0, 50000),
    "equilibrator_temp": _TEMPERATURE,
    "equilibrator_hpa": (850, 2500),  # a membrane sensor's head may be under a few m of water
    "wind_squared": (0, 4900),
    "wind": (0, 70),
    "ice": (0, 1.0001),
}


def sea_fco2(q: "Values", sst: float) -> float:
    """fCO2 at the sea's temperature, from whichever form was measured."""
    measured_at = q.get("equilibrator_temp", sst)
    pressure = q.get("equilibrator_hpa", q.get("pressure_hpa", seawater.ATMOSPHERE_HPA))
    if "fco2" in q:
        fco2 = q["fco2"]
    else:
        if "pco2" in q:
            pco2 = q["pco2"]
        elif "xco2_water" in q:
            pco2 = seawater.partial_pressure(q["xco2_water"], measured_at, q["salinity"], pressure)
        else:
            pco2 = q["xco2_water_wet"] * pressure / seawater.ATMOSPHERE_HPA
        fco2 = pco2 * seawater.fugacity_factor(measured_at, pressure)
    return seawater.at_sea_temperature(fco2, measured_at, sst) if "equilibrator_temp" in q else fco2


def exchange(q: "Values", spec: "Spec") -> "Values":
    """`sensitivity` is the flux for each µatm of ΔfCO2."""
    sst, salinity = q["sst"] + spec["sst_offset"], q["salinity"]
    skin, pressure = sst - spec["cool_skin"], q.get("pressure_hpa", seawater.ATMOSPHERE_HPA)
    if "fco2_air" in q:
        air = q["fco2_air"]
    elif "pco2_air" in q:
        air = q["pco2_air"] * seawater.fugacity_factor(skin, pressure)
    else:
        air = seawater.partial_pressure(q["xco2"], skin, salinity, pressure)
        air = air * seawater.fugacity_factor(skin, pressure)
    sea, k0 = sea_fco2(q, sst), seawater.solubility(sst, salinity)
    drive = delta = sea - air
    if spec["cool_skin"]:
        drive = sea - air * seawater.solubility(skin, salinity) / k0
    squared = q["wind_squared"] if "wind_squared" in q else q["wind"] ** 2
    squared = squared * seawater.wind_at_10_m(1.0, spec["wind_height"]) ** 2
    velocity = seawater.transfer_velocity(squared, sst, spec["gamma"], spec["schmidt_year"])
    sensitivity = seawater.flux(velocity, k0, 1.0, q.get("ice", 0.0))
    error = q.get("fco2_uncertainty", MEASURED_UNCERTAINTY)
    return {
        "flux": sensitivity * drive,
        "flux_uncertainty": abs(sensitivity)
        * ((TRANSFER_UNCERTAINTY * drive) ** 2 + error**2) ** 0.5,
        "fco2_sea": sea,
        "fco2_air": air,
        "delta_fco2": delta,
        "transfer_velocity": velocity,
        "sensitivity": sensitivity,
    }


class Flux(Step):
    def __init__(self, spec: "Spec") -> None:
        self.spec = spec

    def run(self, values: "Values", time_ms: int) -> int:
        q = dict(self.spec["constants"])
        for quantity, (name, scale, offset) in self.spec["inputs"].items():
            x = values[name] * scale + offset
            low, high = LIMITS[quantity]
            q[quantity] = x if low <= x <= high else NAN
        flag = GOOD
        if "ice" in q and q["ice"] != q["ice"]:
            q["ice"], flag = 0.0, SUSPECT if q["sst"] < ICE_FREE else GOOD
        values.update(exchange(q, self.spec))
        return flag


STEP = Flux
