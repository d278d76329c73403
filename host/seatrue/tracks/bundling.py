"""A track model as one `kalman` step."""

from dataclasses import asdict
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from seatrue.program import Output, Program, floats
from seatrue.tracks import estimates, scales
from seatrue.tracks.layout import Layout
from seatrue_shared.errors import SeatrueError

if TYPE_CHECKING:
    from seatrue.tracks.model import TrackModel

_EXAMPLE_TRACKS = 3
_EXAMPLE_ROWS = 80
# Surprises span about this much. They are small differences of large readings, so a tolerance
# drawn from their sd of 1 would refuse a sound single-precision board.
_SURPRISE_SPAN = 10.0


def as_program(model: "TrackModel", single: bool) -> Program:
    if model.time_ is None:
        raise SeatrueError("A node needs the time step. Fit this model on a table with times.")
    A, Q, C, R, m0, P0 = model.system_
    loadings, noise = estimates.row_model(model.system_, model.scatter_, model.horizon)
    roots = {"Q": Q, "R": R, "P0": P0, "noise": noise}
    arrays = {"A": A, "C": C, "m0": m0, "loadings": loadings}
    arrays |= {key: np.linalg.cholesky(covariance) for key, covariance in roots.items()}
    widths = model.widths_.at(1), model.widths_.filled, model.widths_.at(model.horizon)
    variables, outputs = [], []
    for scale, width in zip(model.scales_, np.column_stack(widths).tolist(), strict=True):
        variables.append(
            {k: v for k, v in asdict(scale).items() if k != "unit"} | {"widths": width}
        )
        unit = np.exp(scale.center) if scale.form == "log" else 1.0
        error = np.nan_to_num(model.scores_["forecast_rmse"][scale.name], nan=scale.sd)
        for kind in ("forecast", "filled", "ahead")[: 3 if model.horizon else 2]:
            name, sizes = f"{scale.name}_{kind}", (float(unit * scale.sd), float(unit * error))
            outputs.append(Output(name, *sizes, scale.unit, f"{name}_uncertainty"))
        outputs.append(Output(f"{scale.name}_surprise", _SURPRISE_SPAN, 1.0, flagged=False))
    outputs.append(Output("surprise", _SURPRISE_SPAN, 1.0))
    step = {
        "op": "kalman",
        "variables": variables,
        "step_ms": model.step_ms_,
        "max_gap": int(model.max_gap),
        **{key: floats(array, single) for key, array in arrays.items()},
    }
    inputs = [scale.input_spec() for scale in model.scales_]
    note = f"One held-out step in a hundred had a surprise above {model.alarm_:.2g}."
    return Program("tracks", inputs, [step], outputs, model.time_, model.id_, [note])


def example_rows(
    model: "TrackModel", table: pd.DataFrame, layout: Layout, z: np.ndarray
) -> pd.DataFrame:
    """The starts of the fullest segments, at most two rows a step, so as to span many steps."""
    fullness = np.add.reduceat(np.isfinite(z).sum(axis=1), layout.row_edges[:-1])
    early = np.r_[True, True, layout.step[2:] > layout.step[:-2]]
    chosen = []
    for i in np.argsort(-fullness, kind="stable")[:_EXAMPLE_TRACKS]:
        some = slice(*layout.row_edges[i : i + 2])
        chosen.append(layout.rows[some][early[some]][:_EXAMPLE_ROWS])
    rows = table.iloc[np.concatenate(chosen)].reset_index(drop=True)
    values = {scale.name: scales.readings(rows, scale.name) for scale in model.scales_}
    return rows[[name for name in (model.id_, model.time_) if name]].assign(**values)
