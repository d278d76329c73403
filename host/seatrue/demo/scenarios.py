"""What the demo fits and what it plays to the node.

Each scenario fits the model, and returns the rows to play, their true values if any are known,
and a sentence on where they came from.
"""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from seatrue import columns
from seatrue.bias import simulate
from seatrue.bias.base import BiasModel
from seatrue.timeline import in_time_order

Scenario = tuple[pd.DataFrame, np.ndarray | None, str]
_FITTED_SHARE = 0.7


def simulated_tow() -> tuple[pd.DataFrame, dict[str, Any]]:
    """The table, and the options of `fit bias` that suit it."""
    options = {"target": "mz32", "inputs": simulate.INPUTS, "valve": "valve", "unit": "µmol/kg"}
    return simulate.example(), {**options, "standards": {"": simulate.STANDARD}}


def tow(model: BiasModel, table: pd.DataFrame) -> Scenario:
    at_sea = table[table["valve"] == 0]
    model.fit(table[table["valve"] == 1])
    origin = (
        "Simulated data. A towed mass spectrometer measured a bag of known seawater for two hours, "
        "to which the model was fitted, and then the oxygen in the sea for one."
    )
    return at_sea, at_sea["oxygen"].to_numpy(), origin


def own(model: BiasModel, table: pd.DataFrame, path: Path) -> Scenario:
    order, time_ms = in_time_order(table, model.time)
    cut = round(_FITTED_SHARE * len(order))
    model.sources_ = [path.name]
    model.fit(table.iloc[order[:cut]])
    rows = table.iloc[order[cut:]]
    if model.reference:
        truth, known = columns.numbers(rows, model.reference), f"the column {model.reference}"
    else:
        constant = model.sees_reference(table.iloc[order], time_ms)[cut:]
        truth = np.where(constant, model.gain_ * model.level_ + model.offset_, np.nan)
        known = "the constant reference, at its mean level in the fit"
    origin = f"The model learnt from the first {cut:,} rows of {path.name}; the node read the rest."
    if np.isnan(truth).all():
        return rows, None, origin
    return rows, truth, f"{origin} The truth is {known}."
