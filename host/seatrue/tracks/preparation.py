"""Tracks as a regular table, with velocities and gridded fields along them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from seatrue import columns
from seatrue.inputs import named_or_numeric
from seatrue.report import Report
from seatrue.tracks import layout as layouts
from seatrue.tracks import scales
from seatrue.tracks.dynamics import variance_inflation
from seatrue.tracks.layout import MAX_GAP, Layout, Span
from seatrue_shared.errors import SeatrueError

_EARTH_RADIUS_M = 6_371_009.0
_LAT, _LON = ("lat", "latitude"), ("lon", "longitude", "long", "lng")


def prepare(
    table: pd.DataFrame,
    inputs: Sequence[str] | None = None,
    id: str = "id",
    time: str = "time",
    lat: str | None = None,
    lon: str | None = None,
    west_positive: bool = False,
    step: Span | None = None,
    grids: Mapping[str, Any] | None = None,
    log: Sequence[str] = (),
    max_gap: int = MAX_GAP,
    season: str | None = None,
    cloud_rule: str | None = None,
    max_missing: float = 0.4,
) -> pd.DataFrame:
    """One row for each step of each track. The options are those of `seatrue tracks prepare`.

    The columns are the id, `segment`, the time, `lat`, `lon` (east-positive), the means of
    `inputs` (by default every numeric column), `east_velocity`, `north_velocity` and `speed`
    since the step before, the fields of `grids`, and `log_<name>` for each of `log`.
    """
    id, time = columns.find(table, id), columns.find(table, time)
    layout = Layout.of(table, id, time, layouts.span_ms(step), max_gap, season)
    layout.refuse_if_sparse()
    place = position_columns(table, lat, lon)
    if None in place:
        raise SeatrueError("No columns are named lat and lon. Name them with --lat and --lon.")
    names = [
        name
        for name in named_or_numeric(table, inputs, [id, time])
        if name not in (*place, "segment", "lat", "lon")
    ]
    means = layout.means(_matrix(table, names, layout))
    result = _motion(table, layout, place, west_positive)
    result = result.assign(**dict(zip(names, means.T, strict=True)))  # measured speeds win
    units = dict.fromkeys(result, "m s-1") | {"lat": "degrees_north", "lon": "degrees_east"}
    units |= {name: columns.unit(table, name) for name in names}
    result.attrs["units"] = units
    if grids:
        from seatrue.grids import colocate

        if taken := set(grids) & {*result, id, time}:
            raise SeatrueError(f"A column is already named {taken.pop()!r}. Rename that grid.")
        result = colocate(result, grids, time=".time", log=[name for name in log if name in grids])
        units = result.attrs["units"]
    result = result.drop(columns=".time")
    for name in (columns.find(result, name) for name in log):
        scales.refuse_if_not_positive(name, result[name].to_numpy())
        result[f"log_{name}"] = scales.logarithm(result[name].to_numpy())

    pieces = [(0, track) for track in layout.split(result.to_numpy())]
    origins = layout.step_edges[:-1].tolist()
    if cloud_rule:
        key = result.columns.get_loc(columns.find(result, cloud_rule))
        cuts = [layouts.cloud_rule(track, key, max_missing) for _, track in pieces]
        origins = [origin for origin, cut in zip(origins, cuts, strict=True) for _ in cut]
        pieces = [piece for cut in cuts for piece in cut]
        if not pieces:
            raise SeatrueError(f"No two steps in a row have {cloud_rule!r}. Give a longer --step.")
    steps = [o + low + np.arange(len(t)) for o, (low, t) in zip(origins, pieces, strict=True)]
    at = np.concatenate(steps)
    ids = np.repeat(layout.ids, np.diff(layout.step_edges))[at]
    piece = pd.Series(np.repeat(np.arange(len(steps)), [len(some) for some in steps]))
    keys = {
        id: ids,
        "segment": piece - piece.groupby(ids).transform("min") + 1,
        time: pd.to_datetime(layout.step_times_ms()[at], unit="ms", utc=True),
    }
    values = pd.DataFrame(np.concatenate([track for _, track in pieces]), columns=result.columns)
    prepared = pd.DataFrame(keys).join(values.assign(lon=scales.wrapped(values["lon"], -180)))
    prepared.attrs["units"] = {name: units[name] for name in prepared if units.get(name)}
    return prepared


def summary(prepared: pd.DataFrame) -> Report:
    """What `prepare` made: each variable's missing share, range and variance inflation factor."""
    values = prepared.iloc[:, 3:]
    modelled = values.drop(columns=[name for name in values if f"log_{name}" in values])
    drifters, segments = (len(prepared.iloc[:, :keys].drop_duplicates()) for keys in (1, 2))
    report = Report("Prepared tracks", f"{layouts.census(drifters, segments)}.")
    table = {
        "Variable": values.columns.to_series(),
        "Missing %": (100 * values.isna().mean()).round().astype(int),
        "Least": values.min(),
        "Greatest": values.max(),
        "VIF": variance_inflation(modelled.loc[:, modelled.std() > 0]),
    }
    report.table("Variables", pd.DataFrame(table, index=values.columns), headline=True)
    return report


def position_columns(table: pd.DataFrame, lat: str | None, lon: str | None) -> list[str | None]:
    return [
        columns.find(table, given)
        if given
        else next(filter(None, (columns.lookup(table, name) for name in usual)), None)
        for given, usual in ((lat, _LAT), (lon, _LON))
    ]


def east_longitude(table: pd.DataFrame, name: str, west_positive: bool) -> np.ndarray:
    """A reader that knows the file has already turned it, and says so in the unit."""
    turn = west_positive and columns.unit(table, name) != "degrees_east"
    return scales.readings(table, name) * (-1 if turn else 1)


def _matrix(table: pd.DataFrame, names: Sequence[str], layout: Layout) -> np.ndarray:
    values = np.empty((len(layout.rows), len(names)))
    for j, name in enumerate(names):
        values[:, j] = scales.readings(table, name)[layout.rows]
    return values


def _motion(
    table: pd.DataFrame, layout: Layout, place: Sequence[Any], west_positive: bool
) -> pd.DataFrame:
    """Each step's mean position, when that was, and the velocity since the position before.

    The difference looks back only, so that a forecast cannot read the future from it.
    """
    lat = scales.readings(table, place[0])[layout.rows]
    lon = east_longitude(table, place[1], west_positive)[layout.rows]
    if (wild := (np.abs(lat) > 90) | (np.abs(lon) > 360)).mean() > 0.5:
        raise SeatrueError(
            f"{place[0]!r} and {place[1]!r} hold {lat[wild][0]:g} and {lon[wild][0]:g}, which is "
            "no position in degrees. Check --lat and --lon."
        )
    fixes = np.column_stack([lat, scales.unwrapped(lon, 0, layout), layout.time_ms])
    fixes[wild | np.isnan(lat + lon)] = np.nan
    now = pd.DataFrame(layout.means(fixes), columns=["lat", "lon", "ms"])
    segment = np.repeat(np.arange(len(layout.ids)), np.diff(layout.step_edges))
    change = now - now.groupby(segment).ffill().groupby(segment).shift()
    rate = np.radians(_EARTH_RADIUS_M) / (change["ms"] / 1000)
    north = change["lat"] * rate
    east = change["lon"] * rate * np.cos(np.radians(now["lat"] - change["lat"] / 2))
    motion = {"east_velocity": east, "north_velocity": north, "speed": np.hypot(east, north)}
    motion[".time"] = pd.to_datetime(now["ms"].round(), unit="ms", utc=True)
    return now[["lat", "lon"]].assign(**motion)
