"""Air-sea CO2 flux from a table, as a model that a node can run too."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from seatrue import columns
from seatrue.gate import Gate
from seatrue.model import Model, output_columns
from seatrue.pco2.quantities import QUANTITIES, column_of, conversion, standard
from seatrue.program import Output, Program, Spec
from seatrue.report import Report
from seatrue.storage import stored
from seatrue_shared import seawater
from seatrue_shared.errors import SeatrueError
from seatrue_shared.flags import GOOD, SUSPECT
from seatrue_shared.names import unknown
from seatrue_shared.steps.flux import ICE_FREE, exchange

FLUX_UNIT = "mmol m-2 d-1"
SEA_FORMS = ("fco2", "pco2", "xco2_water", "xco2_water_wet")
SEA_FLAG = "pco2_flag"  # of a map from the network
_NEEDS = (("sst",), ("salinity",), SEA_FORMS, ("xco2", "fco2_air", "pco2_air"))
_OPTIONAL = ("ice", "fco2_uncertainty")
_TERMS = {"fco2_sea": "µatm", "fco2_air": "µatm", "delta_fco2": "µatm", "transfer_velocity": "cm/h"}
_EXAMPLE_ROWS = 200


def choose(available: Collection[str], named: Collection[str] = ()) -> list[str]:
    """The quantities that the flux will come from. Those that the user `named` go first."""

    def one_of(*forms: str) -> str:
        found = [q for q in forms if q in named] or [q for q in forms if q in available]
        if not found:
            raise SeatrueError(
                f"The flux needs {' or '.join(forms)}. Give it with --column {forms[0]}=NAME, "
                f"--grid {forms[0]}=FILE or --constant {forms[0]}=VALUE."
            )
        return found[0]

    chosen = [one_of(*forms) for forms in (*_NEEDS, ("wind_squared", "wind"))]
    raw = chosen[2].startswith("xco2")
    if "xco2" in chosen or (raw and "equilibrator_hpa" not in available):
        chosen.append(one_of("pressure_hpa"))
    elif "pressure_hpa" in available:
        chosen.append("pressure_hpa")
    # A column of fCO2 or pCO2 is already at the sea's temperature, unless the user says not.
    chosen += [
        q for q in ("equilibrator_temp", "equilibrator_hpa") if q in (available if raw else named)
    ]
    return chosen + [q for q in _OPTIONAL if q in available]


def evaluate(values: Mapping[str, Any], spec: Spec) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """The flux step on arrays in the usual units: its results, and a flag for each."""
    values, flags = dict(values), np.array(GOOD)
    if "ice" in values:
        flags = np.where(np.isnan(values["ice"]) & (values["sst"] < ICE_FREE), SUSPECT, GOOD)
        values["ice"] = np.nan_to_num(values["ice"])
    return exchange(values, spec), flags


@stored("pco2.flux")
class AirSeaFlux(Model):
    """F = 0.24 k K0 ΔfCO2 (1 − ice), in mmol m⁻² d⁻¹ and positive out of the sea.

    `transfer` names the relation for k. `gamma` replaces its Γ, and `mean_transfer` (cm/h) scales
    Γ so that k has that mean over the data. `cool_skin` takes the air side at a skin 0.17 K below
    the bulk water, and `skin_sst` says that the SST given is the skin's. `columns`, `constants`
    and `units` are by quantity, for those not found by name. `fit` only settles these.
    """

    def __init__(
        self,
        transfer: str = "wanninkhof2014",
        gamma: float | None = None,
        mean_transfer: float | None = None,
        wind_height: float = 10.0,
        cool_skin: bool = False,
        skin_sst: bool = False,
        columns: dict[str, str] | None = None,
        constants: dict[str, float] | None = None,
        units: dict[str, str] | None = None,
    ) -> None:
        self.transfer = transfer
        self.gamma = gamma
        self.mean_transfer = mean_transfer
        self.wind_height = wind_height
        self.cool_skin = cool_skin
        self.skin_sst = skin_sst
        self.columns = columns
        self.constants = constants
        self.units = units

    def settings(self) -> Spec:
        """The flux step's keys, all but its inputs, before any scaling to a mean."""
        if self.transfer not in seawater.TRANSFER:
            raise SeatrueError(unknown("transfer relation", self.transfer, seawater.TRANSFER))
        if self.gamma is not None and self.mean_transfer is not None:
            raise SeatrueError("Give Γ or a mean transfer velocity to scale it to, not both.")
        for name, value, low, high, unit in [
            ("gamma", self.gamma, 0.05, 1, "cm/h for each m²/s²"),
            ("mean transfer velocity", self.mean_transfer, 1, 100, "cm/h"),
            ("wind height", self.wind_height, 0.3, 100, "m"),
        ]:
            if value is not None and not low <= value <= high:
                raise SeatrueError(f"Give a {name} from {low} to {high} {unit}, not {value:g}.")
        for quantity in (*(self.columns or ()), *(self.constants or ()), *(self.units or ())):
            if quantity not in QUANTITIES:
                raise SeatrueError(unknown("quantity", quantity, QUANTITIES))
        constants = {}
        for quantity, value in (self.constants or {}).items():
            unit, label = (self.units or {}).get(quantity, ""), f"The constant {quantity}"
            constants[quantity] = standard(quantity, np.array([value]), unit, label, True).item()
            if np.isnan(constants[quantity]):
                raise SeatrueError(f"{value:g} is impossible for {quantity}. Check its unit.")
        gamma, year = seawater.TRANSFER[self.transfer]
        return {
            "op": "flux",
            "gamma": self.gamma or gamma,
            "schmidt_year": year,
            "wind_height": self.wind_height,
            "cool_skin": seawater.COOL_SKIN * self.cool_skin,
            "sst_offset": seawater.COOL_SKIN * self.skin_sst,
            "constants": constants,
        }

    def fit(self, X: pd.DataFrame, y: None = None) -> "AirSeaFlux":
        spec = self.settings()
        named = {q: columns.find(X, name) for q, name in (self.columns or {}).items()}
        found = {q: name for q in QUANTITIES if (name := column_of(X, q))} | named
        given = {*named, *spec["constants"]}
        sea = found.get(choose({*found, *given}, given)[2])
        if sea and (spread := columns.lookup(X, f"{sea}_uncertainty")):
            found |= {"fco2_uncertainty": spread} | named
        chosen = choose({*found, *given}, given)
        spec["constants"] = {q: x for q, x in spec["constants"].items() if q in chosen}
        self.columns_ = {q: found[q] for q in chosen if q not in spec["constants"]}
        self.units_ = {
            q: (self.units or {}).get(q) or columns.unit(X, name)
            for q, name in self.columns_.items()
        }
        spec["inputs"] = {
            q: [name, *conversion(q, self.units_[q], f"Column {name!r}")]
            for q, name in self.columns_.items()
        }
        self.spec_ = spec
        terms, _ = self._evaluate(X)
        whole = np.flatnonzero(np.isfinite(terms["flux"]))
        if not len(whole):
            raise SeatrueError(
                f"No row has possible values for all of {', '.join(self.columns_.values())}. "
                "Check the columns and their units."
            )
        if self.mean_transfer:
            spec["gamma"] *= self.mean_transfer / float(terms["transfer_velocity"][whole].mean())
        rows = whole[:: 1 + len(whole) // _EXAMPLE_ROWS]
        self.examples_ = pd.DataFrame(
            {name: columns.numbers(X, name)[rows] for name in self.columns_.values()}
        )
        return self

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        return self._evaluate(X)[0]["flux"]

    def outputs(self, table: pd.DataFrame) -> pd.DataFrame:
        terms, flags = self._evaluate(table)
        result = output_columns("flux", terms["flux"], terms["flux_uncertainty"], flags)
        return pd.DataFrame(result | {name: terms[name] for name in self._terms()}, table.index)

    def program(self, target: str = "pi", quantize: str = "int16x8") -> Program:
        got = self.outputs(self.examples_)
        sd = got.std(ddof=0) + 1e-3 * got.abs().mean()
        outputs = [Output("flux", sd["flux"], 0.0, FLUX_UNIT, "flux_uncertainty")]
        outputs += [Output(n, sd[n], 0.0, _TERMS[n], flagged=False) for n in self._terms()]
        return Program("flux", self._gate().specs, [self.spec_], outputs)

    def report(self) -> Report:
        sources = [
            f"{q} = {name!r}" + (f" in {self.units_[q]}" if self.units_[q] else "")
            for q, name in self.columns_.items()
        ]
        sources += [f"{q} = {value:g}" for q, value in self.spec_["constants"].items()]
        return Report("Air-sea CO2 flux", f"From {', '.join(sources)}.", described(self.spec_))

    def _terms(self) -> list[str]:
        """Those worth a column: not what the table already gives."""
        same = {"fco2_air": "fco2_air"}
        if "equilibrator_temp" not in self.columns_:
            same["fco2_sea"] = "fco2"
        return [name for name in _TERMS if same.get(name) not in self.columns_]

    def _gate(self) -> Gate:
        return Gate(
            [
                {"name": name, "unit": self.units_[q] or QUANTITIES[q].unit}
                | ({"optional": True} if q in _OPTIONAL else {})
                for q, name in self.columns_.items()
            ]
        )

    def _evaluate(self, table: pd.DataFrame) -> tuple[dict[str, np.ndarray], np.ndarray]:
        raw, flags = self._gate().apply(table)
        values = {q: np.full(len(table), x) for q, x in self.spec_["constants"].items()}
        for x, (q, name) in zip(raw.T, self.columns_.items(), strict=True):
            vouched = q in (self.units or ())
            stated = "" if vouched or not columns.lookup(table, name) else columns.unit(table, name)
            values[q] = standard(q, x, stated or self.units_[q], f"Column {name!r}", vouched)
        terms, doubts = evaluate(values, self.spec_)
        return terms, np.maximum(flags, doubts)


def described(spec: Spec) -> str:
    return (
        f"k = {spec['gamma']:.4g} <U^2> (660/Sc)^0.5 with the Schmidt number of Wanninkhof "
        f"{spec['schmidt_year']}, wind at {spec['wind_height']:g} m, and "
        f"{'a' if spec['cool_skin'] else 'no'} cool skin."
    )
