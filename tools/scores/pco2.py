"""The flux against published values, and the network on SOCAT south of 35°S."""

import numpy as np
import pandas as pd
import xarray as xr

from rig import DATA
from scores import Row
from seatrue import read, streaming, validation
from seatrue.pco2 import AirSeaFlux, Pco2Network, analyse, flux_map, predict_map

TAKAHASHI_PGC = {"all": -1.3722, "south": -0.8436}
JUNE = {
    "sst": "SST",
    "sss": "SSS",
    "mld": "MLD",
    "chl": "CHL",
    "xco2": "xCO2",
    "pressure_hpa": "Ps",
    "wind_squared": "UV",
}


def check_value_error():
    """The greatest relative error of the flux and the terms that lead to it."""
    table = read(DATA / "tables" / "co2_check_values.csv")
    got = AirSeaFlux().fit(table).outputs(table)[["flux", "fco2_air", "transfer_velocity"]]
    return np.abs(got.to_numpy() / table[["flux_mmol_m2_day", "fco2_air", "k_cm_h"]] - 1).max(
        axis=None
    )


def takahashi_totals():
    """PgC/yr from the climatology's own inputs, put on its grid and summed with our cell areas."""
    table = pd.read_csv(DATA / "files" / "takahashi_2009.csv")
    grid = table.set_index(["MONTH", "LAT", "LON"]).to_xarray()
    grids = {
        "sst": grid.SST,
        "salinity": grid.SAL,
        "pco2": grid.PCO2_SW,
        "pco2_air": grid.PCO2_AIR,
        "wind": grid.WINDSPEED,
        "ice": grid.ICE_PCT,
    }
    settings = AirSeaFlux("wanninkhof1992", gamma=0.26, units={"ice": "%"})
    totals = analyse(flux_map(grids, settings), edges=[-35]).totals["flux"]
    return {"all": totals[0], "south": totals[1]}


def imos_errors():
    """The greatest difference in µatm from the voyage's own air and sea fCO2."""
    table = read(DATA / "files" / "imos_underway_co2.zip")
    columns = {
        "sst": "TEMP",
        "pressure_hpa": "Press_ATM",
        "xco2": "xCO2ATM_PPM_INTERPOLATED",
        "xco2_water": "xCO2EQ_PPM",
        "equilibrator_temp": "TEMP_2",
        "equilibrator_hpa": "Press_Equil",
    }
    got = AirSeaFlux(columns=columns).fit(table).outputs(table)
    air = (got.fco2_air - table.fCO2ATM_UATM_INTERPOLATED).abs()
    assert air.count() > 20_000
    return air.max(), (got.fco2_sea - table.fCO2SW_UATM).abs().max()


def socat():
    return read(DATA / "tables" / "southern_ocean_fco2.csv")


def judged(outputs, observed):
    """Scores, the share within the intervals, and the share flagged good."""
    errors = outputs.fco2_predicted - observed
    return (
        validation.score(observed, outputs.fco2_predicted),
        validation.coverage(errors, outputs.fco2_predicted_uncertainty),
        (outputs.fco2_predicted_flag == 1).mean(),
    )


def by_year(table):
    """Each fold is predicted by a whole default fit, intervals included, that never saw it."""
    fold = table.time.dt.year % 4
    parts = [Pco2Network().fit(table[fold != k]).outputs(table[fold == k]) for k in range(4)]
    return judged(pd.concat(parts).sort_index(), table.fco2)


def to_2014(table, **settings):
    """A model fitted up to 2014, and the later rows."""
    later = table.time.dt.year > 2014
    return Pco2Network(**settings).fit(table[~later]), table[later]


def quantization(model, table, bundle):
    """RMS and mean of bundle minus model, in µatm."""
    from seatrue import convert

    convert(model, bundle)
    added = streaming.run_bundle(bundle, table).fco2_predicted - model.predict(table)
    return validation.rms(added), added.mean()


def june(model) -> xr.Dataset:
    grids = {name: DATA / "grids" / f"{file}_r100_202106.nc" for name, file in JUNE.items()}
    return predict_map(model, grids, region=(-90, -35, -180, 180))


def run():
    from tempfile import TemporaryDirectory

    yield Row("flux check values: greatest error, %", 100 * check_value_error(), "0.2")
    for band, total in takahashi_totals().items():
        published = TAKAHASHI_PGC[band]
        yield Row(f"Takahashi 2009, {band}: PgC/yr", total, f"{published} within 0.5%")
    air, sea = imos_errors()
    yield Row("IMOS air fCO2: greatest error, µatm", air, "0.02")
    yield Row("IMOS sea fCO2: greatest difference, µatm", sea)
    table = socat()
    scores, coverage, good = by_year(table)
    yield Row("fCO2, folds by year: RMSE, µatm", scores.rmse, "22.5")
    yield Row("fCO2, folds by year: bias, µatm", scores.bias)
    yield Row("fCO2, folds by year: share in the 90% interval", coverage, "0.87 to 0.93")
    yield Row("fCO2, folds by year: share flagged good", good)
    model, later = to_2014(table)
    scores, coverage, good = judged(model.outputs(later), later.fco2)
    yield Row("fCO2, 2015-2018 from a fit to 2014: RMSE, µatm", scores.rmse)
    yield Row("fCO2, 2015-2018: bias, µatm", scores.bias)
    yield Row("fCO2, 2015-2018: share in the 90% interval", coverage, "0.87 to 0.93")
    yield Row("fCO2, 2015-2018: share flagged good", good)
    with TemporaryDirectory() as folder:
        rms, bias = quantization(model, later, f"{folder}/pco2.bundle")
    yield Row("quantization: RMS added, µatm", rms, "0.3")
    yield Row("quantization: bias added, µatm", bias, "0.05")
    blocks = Pco2Network(split="block").fit(table)
    yield Row("fCO2, folds by block of the map: RMSE, µatm", blocks.scores_.rmse["all"])
    yield Row("June 2021 south of 35°S: PgC/yr", analyse(june(blocks)).totals["flux"][0])
    paper = Pco2Network(method="paper").fit(table)
    yield Row("fCO2, the paper's network, folds by year: RMSE, µatm", paper.scores_.rmse["all"])
