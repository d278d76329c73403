"""The columns that a track model adds to a table, with the flags that the `kalman` step gives."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from seatrue.model import output_columns
from seatrue.progress import track as progress
from seatrue.timeline import restored
from seatrue.tracks import estimates, kalman, scales
from seatrue.tracks.estimates import Estimate
from seatrue.tracks.layout import Layout
from seatrue.tracks.scales import Scale
from seatrue_shared.flags import GOOD, SUSPECT
from seatrue_shared.steps.kalman import AGREEMENT, MEMORY

if TYPE_CHECKING:
    from seatrue.tracks.model import TrackModel


class _Trust(NamedTuple):
    """Each is shaped (rows, variables)."""

    recent: np.ndarray  # the variable was read in the steps just before
    current: np.ndarray  # then, or in this step so far
    doubt: np.ndarray  # the state may be tainted by a reading out of range, of any variable


def rows(model: "TrackModel", table: pd.DataFrame, smoothing: bool) -> pd.DataFrame:
    layout = model.layout(table)
    raw, z, given = scales.encode(model.scales_, table, layout)
    means = layout.means(estimates.believable(z))
    loadings, noise = estimates.row_model(model.system_, model.scatter_, model.horizon)
    parts = []
    for some, steps in progress(layout.segments(), "Filtering", len(layout.ids)):
        states, step = kalman.smooth(model.system_, means[steps]), layout.step[some] - steps.start
        part = estimates.causal(loadings, noise, states, z[some], step)
        if smoothing:
            whole = estimates.smoothed(model.system_, model.scatter_, states, means[steps])
            part = part._replace(filled=Estimate(whole.mean[step], whole.sd[step]))
        parts.append((*part[:3], part.surprise[:, None]))
    *joined, surprise = (np.concatenate(part, axis=-2) for part in zip(*parts, strict=True))
    forecast, filled, ahead = (Estimate(*pair) for pair in joined)
    read, surprises = ~np.isnan(z), (z - forecast.mean) / forecast.sd

    recent, current, doubt = _trust(model, layout, z, surprises, backwards=False)
    fill_ok = current & ~doubt
    if smoothing:
        coming = _trust(model, layout, z, surprises, backwards=True)
        fill_ok = (current | coming.current) & ~(doubt | coming.doubt)
    kinds = {
        "forecast": (forecast, model.widths_.at(1), recent & ~doubt),
        "filled": (estimates.preferring(z, noise, filled), model.widths_.filled, read | fill_ok),
    }
    if model.horizon:
        kinds["ahead"] = (ahead, model.widths_.at(model.horizon), current & ~doubt)
    result: dict[str, np.ndarray] = {}
    for i, scale in enumerate(model.scales_):
        for kind, ((mean, sd), widths, ok) in kinds.items():
            flags = _flags(given, ok[:, i])
            result |= _columns(scale, kind, mean[:, i], widths[i] * sd[:, i], flags)
        np.copyto(result[f"{scale.name}_filled"], raw[:, i], where=read[:, i])
        result[f"{scale.name}_surprise"] = surprises[:, i]
    result |= output_columns("surprise", surprise[:, 0], None, _flags(given, ~doubt[:, 0]))
    return restored(result, layout.rows, table.index)


def future(model: "TrackModel", table: pd.DataFrame, steps: int) -> pd.DataFrame:
    """The steps after the end of each track."""
    layout, system = model.layout(table), model.system_
    z = scales.encode(model.scales_, table, layout)[1]
    means, segments = layout.means(estimates.believable(z)), list(layout.segments())
    last = kalman.run_edges(pd.factorize(layout.ids)[0])[1:] - 1
    ends, surprises = [], np.full_like(z, np.nan)
    for some, span in (segments[i] for i in last):
        states = kalman.smooth(system, means[span])
        ends.append([part[-1].copy() for part in states.filtered])
        step = layout.step[some] - span.start
        forecast = estimates.lead(system, model.scatter_, *states.predicted, 0)
        surprises[some] = (z[some] - forecast.mean[step]) / forecast.sd[step]
    mean, covariance = map(np.array, zip(*ends, strict=True))
    trust = _trust(model, layout, z, surprises, backwards=False)
    flags = _flags(GOOD, trust.current & ~trust.doubt)[layout.row_edges[last + 1] - 1]
    end_ms = layout.step_times_ms()[layout.step_edges[last + 1] - 1]
    frames = []
    for lead in range(1, steps + 1):
        later = estimates.lead(system, model.scatter_, mean, covariance, lead)
        widths = model.widths_.at(lead) * later.sd
        time = pd.to_datetime(end_ms + lead * layout.step_ms, unit="ms", utc=True)
        keys = (model.id_, layout.ids[last]), (model.time_, time), ("lead", lead)
        result: dict[str, Any] = {name: values for name, values in keys if name}
        for i, scale in enumerate(model.scales_):
            result |= _columns(scale, "forecast", later.mean[:, i], widths[:, i], flags[:, i])
        frames.append(pd.DataFrame(result))
    return pd.concat(frames).sort_index(kind="stable").reset_index(drop=True)


def _columns(
    scale: Scale, kind: str, z: np.ndarray, width: np.ndarray, flags: np.ndarray
) -> dict[str, np.ndarray]:
    name = f"{scale.name}_{kind}"
    return output_columns(name, scale.decode(z), scale.half_width(z, width), flags)


def _flags(given: np.ndarray | int, ok: np.ndarray) -> np.ndarray:
    return np.maximum(given, np.where(ok, GOOD, SUSPECT))


def _trust(
    model: "TrackModel", layout: Layout, z: np.ndarray, surprises: np.ndarray, backwards: bool
) -> _Trust:
    z = estimates.believable(z)
    low, high = np.array([(scale.low, scale.high) for scale in model.scales_]).T
    segment = np.repeat(np.arange(len(layout.ids)), np.diff(layout.row_edges))
    step = layout.step + 2 * MEMORY * segment  # so that no segment remembers another
    way = slice(None, None, -1 if backwards else 1)
    step = (-step if backwards else step)[way, None]
    never, edges = step[0, 0] - 2 * MEMORY, kalman.run_edges(step[:, 0])

    def latest(events: np.ndarray) -> np.ndarray:
        return np.maximum.accumulate(np.where(events[way], step, never))

    def before_this_step(steps: np.ndarray) -> np.ndarray:
        return np.repeat(np.insert(steps, 0, never, axis=0)[edges[:-1]], np.diff(edges), axis=0)

    read, strayed = latest(~np.isnan(z)), latest((z < low) | (z > high))
    agreed = before_this_step(latest((np.abs(surprises) < AGREEMENT) & ~np.isnan(z)))
    doubt = ((step - strayed <= MEMORY) & (agreed <= strayed)).any(axis=1, keepdims=True)
    # In a segment's first step nothing is overdue yet, and the intervals are wide.
    young = (layout.step == layout.step_edges[segment])[:, None] & (not backwards)
    recent, current = ((step - s <= MEMORY)[way] | young for s in (before_this_step(read), read))
    return _Trust(recent, current, np.broadcast_to(doubt[way], z.shape))
