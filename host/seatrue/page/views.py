"""What the page shows, as JSON. No view's cost grows with the number of records."""

import re
import time
from typing import Any

import numpy as np
import pandas as pd

from seatrue.export.blocks import fields_of, position_fields, typed
from seatrue.fleet import Source, Store
from seatrue_shared.errors import SeatrueError
from seatrue_shared.flags import BAD, SUSPECT
from seatrue_shared.names import unknown

POINTS = 800
_EXAMINED = 2400
_FEWEST_BUNCHES = 20
_MOST_CHARTS = 60
_MOST_LISTED = 20
_OUTPUT = re.compile(r"(.+)_(corrected|predicted|filled|forecast)")

Json = dict[str, Any]


def fleet(store: Store) -> Json:
    nodes = [
        {
            "name": status.name,
            "online": status.online,
            "contact": status.contact_ms,
            "records": status.records,
            "missing": status.missing,
            "health": status.health,
            "alarms": [
                {**event.content, "time": event.time_ms}
                for event in store.events(status.name, limit=_MOST_LISTED)
            ],
        }
        for status in store.nodes()
    ]
    return {"now": round(time.time() * 1000), "nodes": nodes}


def node(
    store: Store,
    name: str,
    span: int | None = None,
    start: int | None = None,
    end: int | None = None,
) -> Json:
    """A node's series from `start` to `end`, or over the `span` before its newest record, in ms."""
    names = [status.name for status in store.nodes()]
    if name not in names:
        raise SeatrueError(unknown("node", name, names))
    sources = store.sources([name])
    if span and sources:
        start = max(source.last_ms for source in sources) - span
    view: Json = {
        "instruments": [],
        "calibrations": [],
        "track": None,
        "models": store.bundles([name]),
    }
    for source in sources:
        if source.name.endswith("calibration"):
            view["calibrations"].append(_listed(source, _newest(store, source)))
            continue
        frame = _thinned(store.overview(name, source.name, start, end, _EXAMINED))
        view["instruments"].append(_charted(source, frame))
        if not view["track"] and (position := position_fields(source.fields)):
            view["track"] = _track(frame, *position)
    return view


def _newest(store: Store, source: Source) -> pd.DataFrame:
    """The last records, newest first. An overview skips some until its range is narrow."""
    start = None
    while True:
        frame = store.overview(source.node, source.name, start, points=POINTS).tail(_MOST_LISTED)
        start, before = _times(frame)[0], start
        if start == before:
            return frame[::-1]


def _thinned(frame: pd.DataFrame) -> pd.DataFrame:
    """Evenly spaced records, the newest among them, and flagged ones that those would miss."""
    if len(frame) <= POINTS:
        return frame
    rows = np.linspace(0, len(frame) - 1, POINTS).round().astype(int)
    flags = np.array([_numbers(frame, name) for name in frame if name.endswith("_flag")])
    for flag in (SUSPECT, BAD) if len(flags) else ():
        marked = np.flatnonzero((flags == flag).any(axis=0))
        rows = np.union1d(rows, marked[:: 1 + len(marked) // 100])
    return frame.iloc[rows]


def _numbers(frame: pd.DataFrame, name: str) -> np.ndarray:
    return typed(frame[name].to_numpy(object), "number").to_numpy(zero_copy_only=False)


def _plain(values: np.ndarray) -> list[float | None]:
    """JSON has no NaN."""
    return np.where(np.isfinite(values), values, None).tolist()  # type: ignore[call-overload]


def _times(frame: pd.DataFrame) -> list[int]:
    return pd.DatetimeIndex(frame["time"]).as_unit("ms").asi8.tolist()


def _longest_step(times: list[int]) -> float:
    """The longest interval that a line is drawn across. Anything longer is a gap in the record."""
    if len(times) < 2:
        return 0
    steps = np.sort(np.diff(times))
    # A sample comes in bunches, one for each batch that was opened, with no gap between them.
    bunches = 2 * steps[-_FEWEST_BUNCHES] if len(times) >= POINTS else 0
    return float(max(5 * steps[int(0.9 * len(steps))], (times[-1] - times[0]) / 200, bunches))


def _charted(source: Source, frame: pd.DataFrame) -> Json:
    """A chart for each quantity, models' outputs first, each with the raw series it corrects."""
    fields = fields_of([source])
    numeric = [name for name, known in fields.items() if known.kind in ("number", "integer")]
    beside = {f"{name}_{end}" for name in numeric for end in ("flag", "uncertainty")}
    names = [name for name in numeric if name not in beside]
    large: dict[str, str | None] = {}  # each with the series that is drawn under it
    for name in names:
        output = _OUTPUT.fullmatch(name)
        raw = output[1] if output and output[1] in names else None
        if raw and fields[raw].unit in (fields[name].unit, "") and _comparable(frame, raw, name):
            large[name] = raw
        elif output:
            large |= dict.fromkeys(filter(None, (name, raw)))
    charts = []
    for name in list(large | dict.fromkeys(names))[:_MOST_CHARTS]:
        raw = large.get(name)
        parts = {
            "values": name,
            "raw": raw,
            "flags": f"{name}_flag",
            "uncertainty": f"{name}_uncertainty",
        }
        chart = {
            key: _plain(_numbers(frame, part))
            for key, part in parts.items()
            if part and part in numeric
        }
        charts.append(
            chart
            | {"name": name, "unit": fields[name].unit, "rawName": raw, "large": name in large}
        )
    about = {"name": source.name, "records": source.records, "hidden": len(names) - len(charts)}
    times = _times(frame)
    return about | {"times": times, "longest": _longest_step(times), "charts": charts}


def _comparable(frame: pd.DataFrame, raw: str, name: str) -> bool:
    """Whether one axis suits both. A calibration may turn amperes into µmol/kg with no unit set."""
    sizes = [pd.Series(abs(_numbers(frame, one))).mean() for one in (raw, name)]
    return not max(sizes) > 10 * min(sizes)


def _listed(source: Source, frame: pd.DataFrame) -> Json:
    cells = frame[list(source.fields)].map(
        lambda cell: "" if cell is None else f"{cell:.6g}" if isinstance(cell, float) else str(cell)
    )
    return {
        "name": source.name,
        "columns": list(cells),
        "times": _times(frame),
        "rows": cells.to_numpy().tolist(),
    }


def _track(frame: pd.DataFrame, *position: str) -> Json | None:
    lat, lon = (_numbers(frame, name) for name in position)
    good = (abs(lat) <= 90) & (abs(lon) <= 360)
    for name in position:
        if f"{name}_flag" in frame:
            good &= _numbers(frame, f"{name}_flag") != BAD
    if not good.any():
        return None
    east = np.unwrap(lon[good], period=360)  # a track may cross the date line
    return {"lat": lat[good].tolist(), "lon": east.tolist(), "times": _times(frame[good])}
