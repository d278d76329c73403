"""Surface pCO2 from a neural network, and the air-sea CO2 flux.

Names are imported on first use: a flux table needs neither dask nor xarray.
"""

from importlib import import_module
from typing import Any

from seatrue.pco2.flux import AirSeaFlux
from seatrue.pco2.model import Pco2Network

_HOMES = {
    "air_grid": "fields",
    "analyse": "analysis",
    "anomaly_map": "maps",
    "flux_map": "maps",
    "predict_map": "maps",
    "prepare": "preparation",
    "write_map": "cf",
}
__all__ = ["AirSeaFlux", "Pco2Network", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
