"""`output` is oxygen's solubility in µmol/kg at `temperature` (°C) and practical `salinity`.

Garcia and Gordon (1992), with the fit to Benson and Krause's data. Only surface water is near
equilibrium with the air: where the optional `pressure` exceeds `surface` dbar, it is missing.
"""

from math import exp, log

from seatrue_shared.flags import GOOD
from seatrue_shared.numeric import NAN
from seatrue_shared.steps import Step

TYPE_CHECKING = False
if TYPE_CHECKING:
    from seatrue_shared.steps import Spec, Values

TEMPERATURES = (-3.0, 45.0)
SALINITIES = (0.0, 50.0)


def solubility(temperature: float, salinity: float) -> float:
    celsius_1968 = 1.00024 * temperature
    y = log((298.15 - celsius_1968) / (273.15 + celsius_1968))
    fresh = 5.80871 + y * (3.20291 + y * (4.17887 + y * (5.10006 + y * (-0.0986643 + y * 3.80369))))
    salt = -7.01577e-3 + y * (-7.70028e-3 + y * (-1.13864e-2 - y * 9.51519e-3))
    return exp(fresh + salinity * (salt - 2.75915e-7 * salinity))


class Oxygen(Step):
    def __init__(self, spec: "Spec") -> None:
        self.spec = spec

    def run(self, values: "Values", time_ms: int) -> int:
        spec = self.spec
        temperature, salinity = values[spec["temperature"]], values[spec["salinity"]]
        valid = (
            TEMPERATURES[0] <= temperature <= TEMPERATURES[1]
            and SALINITIES[0] <= salinity <= SALINITIES[1]
            and (not spec.get("pressure") or values[spec["pressure"]] <= spec["surface"])
        )
        values[spec["output"]] = solubility(temperature, salinity) if valid else NAN
        return GOOD


STEP = Oxygen
