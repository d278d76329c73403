"""The columns that a track model adds to a table, with the flags that the `kalman` step gives."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from seatrue.model import output_columns
from seatrue.progress import track as progress
from seatrue.tracks import estimates, kalman, scales
from seatrue.tracks.estimates import Estimate
from seatrue.tracks.layout import Layout
from seatrue_shared.flags import GOOD, MISSING, SUSPECT
from seatrue_shared.steps.kalman import MEMORY

if TYPE_CHECKING:
    from seatrue.tracks.model import TrackModel


def rows(model: "TrackModel", table: pd.DataFrame, smoothing: bool) -> pd.DataFrame:
    layout = model.layout(table)
    raw, z, flags = scales.encode(model.scales_, table, layout)
    means = layout.means(estimates.believable(z))
    loadings, noise = estimates.row_model(model.system_, model.scatter_, model.horizon)
    parts = []
    for some, steps in progress(layout.segments(), "Filtering", len(layout.ids)):
        states, step = kalman.smooth(model.system_, means[steps]), layout.step[some] - steps.start
        part = estimates.causal(loadings, noise, states, z[some], step)
        filled = np.array(part.filled)
        if smoothing:
            whole = estimates.smoothed(model.system_, model.scatter_, states, means[steps])
            filled = np.array(whole)[:, step]
        parts.append((part.forecast, filled, part.ahead, part.surprise[:, None]))
    forecast, filled, ahead, surprise = (np.concatenate(p, -2) for p in zip(*parts, strict=True))

    recent, current, doubt = _trust(model, z, layout, backwards=False)
    fill_ok = current & ~doubt
    if smoothing:
        _, coming, doubt_coming = _trust(model, z, layout, backwards=True)
        fill_ok = (current | coming) & ~(doubt | doubt_coming)
    read = ~np.isnan(z)
    filled = (
        np.where(read, z, filled[0]),
        np.where(read, np.sqrt(noise.diagonal()[: z.shape[1]]), filled[1]),
    )
    kinds = {
        "forecast": (forecast, model.widths_.at(1), recent & ~doubt),
        "filled": (filled, model.widths_.filled, read | fill_ok),
    }
    if model.horizon:
        kinds["ahead"] = (ahead, model.widths_.at(model.horizon), current & ~doubt)
    result = {}
    for i, scale in enumerate(model.scales_):
        for kind, (estimate, widths, ok) in kinds.items():
            result |= _columns(model, i, kind, Estimate(*estimate), widths, _flags(flags, ok[:, i]))
        np.copyto(result[f"{scale.name}_filled"], raw[:, i], where=read[:, i])
        result[f"{scale.name}_surprise"] = (z[:, i] - forecast[0][:, i]) / forecast[1][:, i]
    result |= output_columns("surprise", surprise[:, 0], None, _flags(flags, ~doubt[:, 0]))
    frame = pd.DataFrame(result, index=layout.rows).reindex(range(len(table)))
    marks = frame.columns[frame.columns.str.endswith("_flag")]
    frame[marks] = frame[marks].fillna(MISSING).astype(np.int8)
    return frame.set_axis(table.index)


def future(model: "TrackModel", table: pd.DataFrame, steps: int) -> pd.DataFrame:
    """The steps after the end of each track."""
    layout = model.layout(table)
    _, z, _ = scales.encode(model.scales_, table, layout)
    tracks = layout.split(layout.means(estimates.believable(z)))
    last = kalman.run_edges(pd.factorize(layout.ids)[0])[1:] - 1
    ends = [
        [part[-1].copy() for part in kalman.smooth(model.system_, tracks[i]).filtered] for i in last
    ]
    mean, covariance = map(np.array, zip(*ends, strict=True))
    _, current, doubt = _trust(model, z, layout, backwards=False)
    ok = (current & ~doubt)[layout.row_edges[last + 1] - 1]
    end_ms = layout.step_times_ms()[layout.step_edges[last + 1] - 1]
    frames = []
    for lead in range(1, steps + 1):
        estimate = estimates.lead(model.system_, model.scatter_, mean, covariance, lead)
        time = pd.to_datetime(end_ms + lead * layout.step_ms, unit="ms", utc=True)
        result = {model.id_: layout.ids[last], model.time_: time, "lead": np.full(len(last), lead)}
        result.pop(None, None)
        for i in range(len(model.scales_)):
            flags = _flags(GOOD, ok[:, i])
            result |= _columns(model, i, "forecast", estimate, model.widths_.at(lead), flags)
        frames.append(pd.DataFrame(result))
    return pd.concat(frames).sort_index(kind="stable").reset_index(drop=True)


def _columns(
    model: "TrackModel",
    i: int,
    kind: str,
    estimate: Estimate,
    widths: np.ndarray,
    flags: np.ndarray,
) -> dict[str, np.ndarray]:
    scale, mean = model.scales_[i], estimate.mean[:, i]
    spread = scale.half_width(mean, widths[i] * estimate.sd[:, i])
    return output_columns(f"{scale.name}_{kind}", scale.decode(mean), spread, flags)


def _flags(given: np.ndarray | int, ok: np.ndarray) -> np.ndarray:
    return np.maximum(given, np.where(ok, GOOD, SUSPECT))


def _trust(
    model: "TrackModel", z: np.ndarray, layout: Layout, backwards: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """By row: which variables were read in the steps just before, which then or in this step so
    far, and whether a reading out of range went into the state as lately."""
    z = estimates.believable(z)
    low, high = np.array([(scale.low, scale.high) for scale in model.scales_]).T
    events = np.column_stack([~np.isnan(z), ((z < low) | (z > high)).any(axis=1)])
    segment = np.repeat(np.arange(len(layout.ids)), np.diff(layout.row_edges))
    step = layout.step + 2 * MEMORY * segment  # so that no segment remembers another
    way = slice(None, None, -1 if backwards else 1)
    step, events = (-step if backwards else step)[way], events[way]
    latest = np.maximum.accumulate(np.where(events, step[:, None], step[0] - 2 * MEMORY))
    edges = kalman.run_edges(step)
    before = np.vstack([latest[:1] * 0 + step[0] - 2 * MEMORY, latest])[edges[:-1]]
    before = np.repeat(before, np.diff(edges), axis=0)
    lately, earlier = (step[:, None] - steps <= MEMORY for steps in (latest, before))
    # At the start of a segment nothing is stale yet, and the intervals are wide.
    young = (layout.step - layout.step_edges[segment] < MEMORY)[:, None] & (not backwards)
    return earlier[way, :-1] | young, lately[way, :-1] | young, lately[way, -1:]
