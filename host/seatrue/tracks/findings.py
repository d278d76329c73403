"""What a model keeps of its fit for the report: counts, and a thinned set of held-out results."""

from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from seatrue.report import thinned
from seatrue.storage import stored
from seatrue.tracks import estimates, kalman, scales
from seatrue.tracks.layout import Layout
from seatrue.tracks.preparation import east_longitude, position_columns
from seatrue.tracks.selection import Piece
from seatrue.tracks.skill import HeldOut

if TYPE_CHECKING:
    from seatrue.tracks.model import TrackModel

_SHOWN_TRACKS = 2
_SHOWN_STEPS = 120


@stored("tracks.shown")
class Shown(NamedTuple):
    """Part of a held-out track. Each array is (steps, variables), in z-scores."""

    id: str
    time_ms: np.ndarray
    observed: np.ndarray
    hidden: np.ndarray
    filled: np.ndarray
    filled_sd: np.ndarray
    forecast: np.ndarray


@stored("tracks.findings")
class Findings(NamedTuple):
    drifters: int
    segments: int
    steps: int
    rows_left_out: int
    absurd_values: int
    held_out: int  # drifters or, if `by_blocks`, blocks of time
    by_blocks: bool
    missing: np.ndarray  # the share of steps, by variable
    by_lead: np.ndarray
    shown: list[Shown]
    places: pd.DataFrame  # time_ms, surprise, the first input's error, and lat and lon if known


def gather(
    model: "TrackModel",
    table: pd.DataFrame,
    layout: Layout,
    z: np.ndarray,
    means: np.ndarray,
    pieces: list[Piece],
    held: HeldOut,
) -> Findings:
    steps = np.concatenate([np.arange(piece.steps.start, piece.steps.stop) for piece in pieces])
    time_ms = layout.step_times_ms()[steps]
    ids = np.repeat(layout.ids, np.diff(layout.step_edges))[steps]
    edges = kalman.run_edges(held.track)
    parts = held.y, held.hidden, *held.filled, held.forecasts[1].mean
    spans = [slice(a, min(b, a + _SHOWN_STEPS)) for a, b in pairwise(edges)]
    spans.sort(key=lambda span: -np.isfinite(held.y[span]).sum())
    shown = [
        Shown(str(ids[span.start]), time_ms[span], *(part[span] for part in parts))
        for span in spans[:_SHOWN_TRACKS]
    ]

    error = (held.forecasts[1].mean - held.y)[:, 0] * model.scales_[0].sd
    places = pd.DataFrame({"time_ms": time_ms, "surprise": held.surprise[:, 0], "error": error})
    lat, lon = position_columns(table, model.lat, model.lon)
    if lat:
        north = scales.readings(table, lat)[layout.rows]
        places["lat"] = layout.means(np.where(np.abs(north) <= 90, north, np.nan))[steps, 0]
    if lon:
        east = east_longitude(table, lon, model.west_positive)[layout.rows]
        places["lon"] = layout.means(scales.unwrapped(east, 0, layout))[steps, 0]
    places = places.dropna(subset="surprise")
    return Findings(
        drifters=len(pd.unique(layout.ids)),
        segments=len(layout.ids),
        steps=len(means),
        rows_left_out=len(table) - len(layout.rows),
        absurd_values=int(np.isfinite(z).sum() - np.isfinite(estimates.believable(z)).sum()),
        held_out=len({piece.drifter for piece in pieces}),
        by_blocks=len({piece.drifter for piece in pieces}) > len(pd.unique(ids)),
        missing=np.isnan(means).mean(axis=0),
        by_lead=held.by_lead(),
        shown=shown,
        places=places[thinned(len(places))].reset_index(drop=True),
    )
