"""What the network sees: the terms of a `transform` step, chosen here and applied to arrays."""

import re
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd
from scipy.stats import skew

from seatrue import columns, inputs
from seatrue.gate import RANGE_MARGIN, trusted_range
from seatrue.pco2.quantities import quantity_of
from seatrue.program import Spec

Values = dict[str, np.ndarray]
YEAR_MS = 31_556_952_000
TIME = ".time"  # the key of the times, among the values
AIR = ".xco2"  # and that of air xCO2, with its gaps filled
SCREEN = 0.1  # the least absolute correlation with the target that the paper accepts
_OFTEN_MISSING = 0.05
_FEWEST_PRESENT = 0.02
_SENSOR_DBAR = 50  # a lower `pressure` is the depth of the sensor, and not the weather
_WIDEST_GAP = 0.15  # of a turn: 54° of longitude, or nearly two months
_ARC_MARGIN = {True: 1 / 24, False: 1 / 180}  # half a month; 2°
# Other forms of the target, the calendar, and what describes a measurement and not the sea.
_NO_PREDICTOR = re.compile(
    r".*co2.*|flux.*|samples|id|index|unnamed.*|record|row|cruise|station|doi|version"
    r"|(dec(imal)?[_ ]?)?y(ea)?r|mon(th)?|day|hh|mm|ss|hour|minute|second|date|time(stamp)?"
    r"|(.*[_ ])?(flag|qc|uncertainty|std|count|id|quality_control)",
    re.IGNORECASE,
)


def candidates(table: pd.DataFrame, taken: Collection[str | None]) -> list[str]:
    """The numeric columns that could be predictors. The rows are in time order."""
    names = inputs.named_or_numeric(table, None, taken)
    return [name for name in names if _describes_the_sea(str(name), table[name])]


def _describes_the_sea(name: str, column: pd.Series) -> bool:
    present, quantity = column.dropna(), quantity_of(name)
    if len(present) <= _FEWEST_PRESENT * len(column) or present.min() == present.max():
        return False
    if quantity == "pressure_hpa":
        return bool(present.median() > _SENSOR_DBAR)
    # A counter or a clock, whatever its name, would put all later rows out of range.
    counts = quantity is None and present.is_monotonic_increasing
    return not (counts or _NO_PREDICTOR.fullmatch(columns.split_unit(name.strip())[0]))


def screened(correlations: pd.Series, names: Sequence[str], forced: Collection[str]) -> list[str]:
    """The paper's choice of inputs. SST stays whatever its correlation, for its chemistry."""
    return [
        name
        for name in names
        if abs(correlations[name]) > SCREEN or name in forced or quantity_of(name) == "sst"
    ]


def value_term(name: str, values: np.ndarray, required: bool, logs: bool) -> Spec:
    """Skewed inputs enter as logarithms. Those that clouds and darkness hide are `marked`."""
    term: Spec = {"input": name}
    present = values[np.isfinite(values)]
    trusted_range(name, present)  # refuses an empty or constant input
    if logs and present.min() >= 0 and (present > 0).mean() > 0.99:
        floor = float(present[present > 0].min())
        logged = np.log(np.maximum(present, floor))
        if np.ptp(logged) and skew(present) > max(1, 2 * abs(skew(logged))):
            term["floor"], present = floor / 10, np.log(np.maximum(present, floor / 10))
    low, high = trusted_range(name, present)
    term["range"] = [low - RANGE_MARGIN * (high - low), high + RANGE_MARGIN * (high - low)]
    if not required:
        term["fill"] = float(np.median(present))
        if "chl" in name.casefold() or len(present) < (1 - _OFTEN_MISSING) * len(values):
            term["marked"] = True
    return term


def angle_term(
    name: str | None, period: float, harmonics: Sequence[int], seen: np.ndarray | None = None
) -> Spec:
    """If the angles `seen` leave a wide gap, as one basin or one season does, it is suspect."""
    term: Spec = {"period": period, "harmonics": list(harmonics)}
    if name:
        term["input"] = name
    if seen is not None and (covered := arc(seen / period)):
        margin = _ARC_MARGIN[name is None]
        term["arc"] = [covered[0] - margin, covered[1] + 2 * margin]
    return term


def arc(turns: np.ndarray) -> tuple[float, float] | None:
    """The start and length of the shortest arc that holds these angles, unless they go round."""
    turns = np.unique(turns % 1)
    gaps = np.diff(turns, append=turns[0] + 1)
    if gaps.max() <= _WIDEST_GAP:
        return None
    return float(turns[(gaps.argmax() + 1) % len(turns)]), float(1 - gaps.max())


def region(lat: np.ndarray, lon: np.ndarray) -> tuple[float, float, float, float]:
    """South, north, west and east of these positions."""
    start, length = arc(lon / 360) or (0.5, 1.0)
    west, pad = (360 * start + 180) % 360 - 180, 1e-3 * (length < 1)
    south, north = np.clip([lat.min() - 1e-3, lat.max() + 1e-3], -90, 90).tolist()
    return south, north, west - pad, 180 - (180 - west - 360 * length - pad) % 360


def width(terms: Sequence[Spec]) -> int:
    return sum(2 * len(t["harmonics"]) if "period" in t else 1 + ("marked" in t) for t in terms)


def transform(terms: Sequence[Spec], values: Values) -> tuple[np.ndarray, np.ndarray]:
    """The features, shaped (rows, features), and which rows are suspect."""
    features: list[np.ndarray] = []
    suspect = np.zeros(len(values[TIME]), dtype=bool)
    for term in terms:
        x = values[term.get("input", TIME)]
        if "period" in term:
            turns = x / term["period"]
            turns -= np.floor(turns)
            if "arc" in term:
                suspect |= (turns - term["arc"][0]) % 1 > term["arc"][1]
            angle = (2 * np.pi * turns).astype(np.float32)  # several times faster than double
            features += [f(k * angle) for k in term["harmonics"] for f in (np.sin, np.cos)]
            continue
        missing = np.isnan(x)
        if "floor" in term:
            x = np.log(np.maximum(x, term["floor"]))
        x = np.where(missing, term.get("fill", np.nan), x)
        if "range" in term:
            suspect |= (x < term["range"][0]) | (x > term["range"][1])
        features += [x, missing] if term.get("marked") else [x]
    return np.array(features, dtype=np.float32).T, suspect


def with_gaps(terms: Sequence[Spec], values: Values, seed: int) -> Values:
    """Hide a tenth of each marked input that is seldom missing, so that its absence is learnt."""
    rng, values = np.random.default_rng(seed), dict(values)
    for name in (term["input"] for term in terms if term.get("marked")):
        if np.isnan(values[name]).mean() < _OFTEN_MISSING:
            values[name] = np.where(rng.random(len(values[name])) < 0.1, np.nan, values[name])
    return values


def times(table: pd.DataFrame, name: str) -> np.ndarray:
    """Milliseconds since 1970 as floats, with NaN where there is no time."""
    time_ms = columns.times_ms(table, name)
    return np.where(time_ms == columns.NO_TIME, np.nan, time_ms)


def years_of(time_ms: np.ndarray) -> np.ndarray:
    return time_ms.astype(np.int64).astype("M8[ms]").astype("M8[Y]").astype(int) + 1970
