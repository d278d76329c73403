"""Maps of pCO2 and flux from grids. Each is a lazy dataset: `write_map` computes and saves it."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr

from seatrue import units
from seatrue.grids import Source, open_grid
from seatrue.grids.grid import mid_month_ms, months_of
from seatrue.model import output_columns
from seatrue.pco2.bands import band_of
from seatrue.pco2.cf import VARIABLES, lazy_dataset
from seatrue.pco2.fields import Cells, Fields, key_of
from seatrue.pco2.flux import SEA_FLAG, SEA_FORMS, AirSeaFlux, choose, described, evaluate
from seatrue.pco2.model import Pco2Network
from seatrue.pco2.quantities import QUANTITIES
from seatrue.program import Spec
from seatrue_shared import seawater
from seatrue_shared.errors import SeatrueError
from seatrue_shared.flags import GOOD, SUSPECT
from seatrue_shared.steps.flux import MEASURED_UNCERTAINTY

_LOWEST_MEAN_HPA = (
    960  # a month's mean at sea is never lower: this cell's pressure is partly land's
)
_FREEZING = -1.5  # °C: as a month's mean, it means ice
_NOMINAL_YEAR = np.arange("2001-01", "2002-01", dtype="M8[M]")
_PCO2 = ("pco2", "pco2_uncertainty", "pco2_flag")


def predict_map(
    model: Pco2Network,
    grids: Mapping[str, Source],
    flux: AirSeaFlux | None = None,
    region: Sequence[float] | None = None,
    resolution: float = 1.0,
    start: str | None = None,
    end: str | None = None,
) -> xr.Dataset:
    """Monthly pCO2 from a grid for each of the model's inputs, and with wind the flux too.

    `region` is (south, north, west, east), by default that of the training rows. `start` and
    `end` are months such as "2021-06", by default the first and last that all grids share.
    `flux` holds the settings of the flux, and `units` and `constants` for any quantity.
    """
    flux = flux or AirSeaFlux()
    fields, spec = Fields(grids, flux.units), flux.settings()
    cells = Cells.within(*(region or model.region_), resolution)  # type: ignore[call-arg]
    given = {q for q in QUANTITIES if q in fields or q in spec["constants"]} - set(SEA_FORMS)
    needed = model.predictors_
    for name in needed:
        if name not in fields and key_of(name) not in given:
            air = ", or --air FILE" if name == model.xco2_ else ""
            raise SeatrueError(f"The model needs {name}. Give it with --grid {name}=FILE{air}.")
    for fitted in model.gate_.specs:
        name, unit = fitted["name"], fitted["unit"]
        if name in fields and units.clash(fields.unit(name), unit):
            raise SeatrueError(
                f"The grid {name} is in {fields.unit(name)}, and the model was fitted in {unit}. "
                "Convert the grid, or fit anew."
            )
    quantities = []
    if "wind_squared" in given or "wind" in given:
        quantities = _flux_quantities({*given, "fco2"} - {"fco2_uncertainty"}, fields, flux)
        quantities.remove("fco2")
    elif "sst" in given:
        quantities = ["sst"]
    used = [name for name in (*needed, *quantities) if key_of(name) not in spec["constants"]]
    time_ms = mid_month_ms(_months(fields, used, start, end))
    fields.require_overlap(used, time_ms, cells)
    with_flux = len(quantities) > 1
    if with_flux:
        _scale_gamma(spec, flux.mean_transfer, fields, quantities, time_ms, monthly=True)
    names = [name for name in VARIABLES if with_flux or name in _PCO2]
    attrs = {
        "title": "Surface pCO2 from a neural network",
        "source": f"Network fitted to {', '.join(model.sources_) or 'observations'}, with a "
        f"held-out RMSE of {model.scores_.rmse['all']:.1f} uatm.",
    } | ({"comment": _comment(spec, quantities)} if with_flux else {})
    block = partial(_predicted_block, model, fields, spec, quantities)
    return lazy_dataset(block, {n: VARIABLES[n] for n in names}, time_ms, cells, True, attrs)


def flux_map(grids: Mapping[str, Source], flux: AirSeaFlux | None = None) -> xr.Dataset:
    """The flux on the cells and time steps of the grid of sea CO2. Other grids are brought to it.

    Climatologies alone are dated in 2001, and fields with no time at all in its January.
    """
    flux = flux or AirSeaFlux()
    fields, spec = Fields(grids, flux.units), flux.settings()
    given = {q for q in QUANTITIES if q in fields or q in spec["constants"]}
    quantities = _flux_quantities(given, fields, flux)
    used = [q for q in quantities if q not in spec["constants"]]
    if not used:
        raise SeatrueError("All quantities are constants, so there is nothing to map. Give a grid.")
    lead = fields.grid(quantities[2] if quantities[2] in used else used[0])
    cells, monthly = Cells.of(lead), lead.monthly or lead.time_ms is None
    if not monthly:
        time_ms = np.sort(np.asarray(lead.time_ms))
    elif (months := fields.common_months(used)) is not None:
        time_ms = mid_month_ms(months)
    else:
        seasonal = any(fields.grid(q).climatology for q in used)
        time_ms = mid_month_ms(_NOMINAL_YEAR[: 12 if seasonal else 1])
    fields.require_overlap(used, time_ms, cells)
    _scale_gamma(spec, flux.mean_transfer, fields, quantities, time_ms, monthly)
    variables = {n: VARIABLES[n] for n in VARIABLES if n.startswith("flux")}
    variables |= {n: VARIABLES[n] for n in VARIABLES if "fco2" in n}
    attrs = {"title": "Air-sea CO2 flux", "comment": _comment(spec, quantities)}
    block = partial(_measured_block, fields, spec, quantities, monthly)
    return lazy_dataset(block, variables, time_ms, cells, monthly, attrs)


def anomaly_map(source: Source, start: str | None = None, end: str | None = None) -> xr.Dataset:
    """Each month's mean, less the mean of that calendar month from `start` to `end`."""
    grid = open_grid(source)
    if grid.months is None:
        raise SeatrueError(f"{grid.name} is not dated, so it has no anomaly. Give a time series.")
    cells, base = Cells.of(grid), _between(grid.months, start, end)
    if np.bincount(base.astype(int) % 12, minlength=12)[grid.months.astype(int) % 12].min() < 2:
        raise SeatrueError("An anomaly needs each calendar month at least twice. Give more years.")
    total, count = np.zeros((2, 12, len(cells.lat), len(cells.lon)), dtype=np.float32)
    for month, time_ms in zip(base, mid_month_ms(base), strict=True):
        values = grid.cells(time_ms, cells.lat, cells.lon, cells.size)
        total[month.astype(int) % 12] += np.nan_to_num(values)
        count[month.astype(int) % 12] += np.isfinite(values)
    normals, name = total / np.where(count, count, np.nan), f"{grid.name}_anomaly"

    def block(time_ms: int, strip: Cells) -> dict[str, np.ndarray]:
        month = months_of(np.array(time_ms))
        normal = normals[month.astype(int) % 12, np.searchsorted(cells.lat, strip.lat)]
        return {name: (grid.cells(time_ms, strip.lat, strip.lon, strip.size) - normal).ravel()}

    title = f"{grid.name} less its monthly mean from {base[0]} to {base[-1]}"
    variables = {name: {"long_name": title, "units": grid.unit or "1"}}
    return lazy_dataset(block, variables, mid_month_ms(grid.months), cells, True, {"title": title})


def _flux_quantities(given: set[str], fields: Fields, flux: AirSeaFlux) -> list[str]:
    quantities = choose(given, flux.constants or ())
    if not {"wind", "wind_squared"} & set(flux.constants or ()):
        fields.refuse_mean_wind(flux)
    return quantities


def _comment(spec: Spec, quantities: list[str]) -> str:
    ice = "" if "ice" in quantities else ", with no ice"
    return f"Flux from {', '.join(quantities)}{ice}. {described(spec)}"


def _months(fields: Fields, names: list[str], start: str | None, end: str | None) -> np.ndarray:
    months = fields.common_months(names)
    if months is not None:
        return _between(months, start, end)
    if not (start and end):
        raise SeatrueError("None of the grids is dated. Give the months with --start and --end.")
    return _between(np.arange(_month(start, 0), _month(end, 11) + 1), start, end)


def _month(text: str, in_year: int) -> np.datetime64:
    try:
        date = np.datetime64(text)
    except ValueError as error:
        raise SeatrueError(f"{text!r} is not a month. Write it as 2021-06, or 2021.") from error
    return date.astype("M8[M]") + np.timedelta64(in_year if date.dtype == "M8[Y]" else 0, "M")


def _between(months: np.ndarray, start: str | None, end: str | None) -> np.ndarray:
    if not len(months):
        raise SeatrueError(f"There are no months from {start} to {end}. Start before the end.")
    first = _month(start, 0) if start else months[0]
    last = _month(end, 11) if end else months[-1]
    chosen = months[(months >= first) & (months <= last)]
    if not len(chosen) or first < months[0] or last > months[-1]:
        raise SeatrueError(
            f"The grids cover {months[0]} to {months[-1]}, not {first} to {last}. Choose months "
            "within that."
        )
    return chosen


def _gather(
    fields: Fields, spec: Spec, names: Sequence[str], monthly: bool, time_ms: int, cells: Cells
) -> dict[str, np.ndarray]:
    """Each quantity or predictor in the cells, flat, by its key."""
    values, count = {}, len(cells.lat) * len(cells.lon)
    for key in dict.fromkeys(map(key_of, names)):
        if key in spec["constants"]:
            values[key] = np.full(count, spec["constants"][key])
        elif monthly:
            values[key] = fields.month(key, time_ms, cells)
        else:
            values[key] = fields.at(key, np.full(count, time_ms), *cells.points())
    return values


def _scale_gamma(
    spec: Spec,
    mean: float | None,
    fields: Fields,
    quantities: list[str],
    time_ms: np.ndarray,
    monthly: bool,
) -> None:
    """Make k average `mean` over all the open water of the grids, not only the region mapped."""
    if mean is None:
        return
    names = [q for q in quantities if q in ("sst", "wind_squared", "wind", "ice")]
    cells = Cells.of(fields.grid(next((q for q in names if q in fields), quantities[2])))
    area, total, weight = np.cos(np.radians(cells.points()[0])), 0.0, 0.0
    others = {"fco2": 400.0, "fco2_air": 400.0, "salinity": 35.0}  # none of these enters k
    for step in time_ms:
        values = _gather(fields, spec, names, monthly, step, cells)
        velocity = evaluate(values | others, spec)[0]["transfer_velocity"]
        water = area * (1 - np.nan_to_num(values.get("ice", 0.0))) * np.isfinite(velocity)
        total, weight = total + np.nansum(velocity * water), weight + water.sum()
    if not total:
        raise SeatrueError("No cell has both wind and SST, so Γ cannot be scaled. Check the grids.")
    spec["gamma"] *= float(mean * weight / total)


def _flux_fields(
    values: dict[str, np.ndarray],
    spec: Spec,
    monthly: bool,
    flags: np.ndarray,
    shared: np.ndarray | float,
) -> dict[str, np.ndarray]:
    terms, doubts = evaluate(values, spec)
    if monthly and "pressure_hpa" in values:
        doubts = np.maximum(doubts, SUSPECT * (values["pressure_hpa"] < _LOWEST_MEAN_HPA))
    if monthly and "ice" not in values:
        doubts = np.maximum(doubts, SUSPECT * (values["sst"] < _FREEZING))
    spread = values.get("fco2_uncertainty", MEASURED_UNCERTAINTY)
    flux, delta = terms["flux"], terms["delta_fco2"]
    return output_columns("flux", flux, terms["flux_uncertainty"], np.maximum(flags, doubts)) | {
        "flux_shared_uncertainty": np.where(np.isnan(flux), np.nan, terms["sensitivity"] * shared),
        "fco2": np.where(np.isnan(values["sst"]), np.nan, terms["fco2_sea"]),
        "delta_fco2": delta,
        "delta_fco2_uncertainty": np.where(np.isnan(delta), np.nan, spread),
    }


def _measured_block(
    fields: Fields, spec: Spec, quantities: list[str], monthly: bool, time_ms: int, cells: Cells
) -> dict[str, np.ndarray]:
    values = _gather(fields, spec, quantities, monthly, time_ms, cells)
    # Nothing says how the errors of a given field go together, so all of each is taken as shared.
    shared = values.get("fco2_uncertainty", MEASURED_UNCERTAINTY)
    flags = _gather(fields, spec, [SEA_FLAG] * (SEA_FLAG in fields), monthly, time_ms, cells)
    doubted = flags.get(SEA_FLAG, GOOD) >= SUSPECT
    return _flux_fields(values, spec, monthly, np.where(doubted, SUSPECT, GOOD), shared)


def _predicted_block(
    model: Pco2Network,
    fields: Fields,
    spec: Spec,
    quantities: list[str],
    time_ms: int,
    cells: Cells,
) -> dict[str, np.ndarray]:
    names = model.predictors_
    values = _gather(fields, spec, [*names, *quantities], True, time_ms, cells)
    lat, lon = cells.points()
    table = pd.DataFrame({name: values[key_of(name)] for name in names})
    sea = table[model.required_ or model.inputs_].notna().to_numpy().reshape(len(lat), -1).any(1)
    place = {model.time_: np.datetime64(time_ms, "ms"), model.lat_: lat, model.lon_: lon}
    estimate, spread, flags = results = np.repeat([[np.nan], [np.nan], [9]], len(lat), axis=1)
    results[:, sea] = model.estimate(table.assign(**place)[sea]).to_numpy().T
    # Without SST, the factor at 15 °C is within 0.1% of that at any other temperature.
    factor = seawater.fugacity_factor(values.get("sst", 15.0))
    fco2 = estimate * factor if "pco2" in model.target_.casefold() else estimate
    result = output_columns("pco2", fco2 / factor, spread, flags)
    if len(quantities) > 1:
        values = {q: values[q] for q in quantities} | {"fco2": fco2, "fco2_uncertainty": spread}
        result |= _flux_fields(values, spec, True, flags, model.bands_.shared[band_of(lat)])
    return result
