"""The two things that change with the years, kept out of the network so that they extrapolate.

The sea follows the air: fCO2 = xCO2 + network + offset. The offset is the slow lag or lead of the
whole region. Nothing says that it will go on as it did, so after the last year it is held.
"""

from dataclasses import dataclass

import numpy as np

from seatrue.pco2.features import YEAR_MS
from seatrue.program import Spec, affine, floats
from seatrue.storage import stored
from seatrue_shared.steps.flux import LIMITS

_STIFFNESS = 3.0  # the variance of a year's mean residual, over that of the offset's yearly step
_AIR_YEARS = 8  # the rise has quickened, so only recent years say what comes next
_AIR_RISE = 2.4  # ppm a year, for a record too short to show its own
_AIR_TRUSTED_YEARS = 5
_AIR_1970 = 400 - _AIR_RISE * 45.5  # a line through 400 ppm in mid-2015


@stored("pco2.offset")
@dataclass
class Offset:
    """µatm at each of `years` (since 1970), and linear between them."""

    years: np.ndarray
    levels: np.ndarray

    @classmethod
    def fit(cls, time_ms: np.ndarray, residuals: np.ndarray) -> "Offset":
        """Smooth the yearly means as a random walk with drift.

        A year's errors go together, so its weight levels off however many rows it has.
        """
        year = (time_ms // YEAR_MS).astype(int)
        first, counts = year.min(), np.bincount(year - year.min())
        means = np.bincount(year - first, residuals) / np.maximum(counts, 1)
        weights = counts / (counts + np.median(counts[counts > 0]) / 2)
        steps = np.diff(np.eye(len(counts)), axis=0)
        penalty = steps.T @ (np.eye(len(steps)) - 1 / len(counts)) @ steps
        levels = np.linalg.solve(np.diag(weights) + _STIFFNESS * penalty, weights * means)
        offset = cls(first + 0.5 + np.arange(len(counts)), levels)
        offset.levels += np.mean(residuals - offset(time_ms))
        return offset

    def __call__(self, time_ms: np.ndarray) -> np.ndarray:
        return np.interp(time_ms / YEAR_MS, self.years, self.levels)

    def step(self, years: str, output: str) -> Spec:
        slopes = [0, *np.diff(self.levels), 0]
        return piecewise(years, output, self.years, [self.levels[0], *self.levels], slopes)


@stored("pco2.air")
@dataclass
class AirTrend:
    """Air xCO2 for rows that have none: linear in time and latitude, with a seasonal wave.

    It is suspect outside the `trusted` years.
    """

    weights: np.ndarray  # of years since 1970, latitude, and the sine and cosine of the season
    offset: float
    trusted: list[float]

    @classmethod
    def fit(cls, time_ms: np.ndarray, lat: np.ndarray, xco2: np.ndarray) -> "AirTrend":
        """With no `xco2` at all, a nominal line. The offset takes up its error."""
        known, prior = np.isfinite(xco2), np.array([_AIR_RISE, 0, 0, 0])
        if not known.any():
            return cls(prior, _AIR_1970, _trusted_years(time_ms))
        rows = known & (time_ms >= time_ms[known].max() - _AIR_YEARS * YEAR_MS)
        x = _air_features(time_ms[rows], lat[rows])
        centred, y = x - x.mean(axis=0), xco2[rows] - x @ prior
        gram = centred.T @ centred / len(y) + 0.02 * np.eye(4)
        weights = prior + np.linalg.solve(gram, centred.T @ y / len(y))
        offset = float(np.mean(xco2[rows] - x @ weights))
        return cls(weights, offset, _trusted_years(time_ms[rows]))

    def fill(
        self, xco2: np.ndarray, time_ms: np.ndarray, lat: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """`xco2` with no gaps, and which rows are suspect."""
        xco2, gaps = xco2.copy(), np.isnan(xco2)
        xco2[gaps] = _air_features(time_ms[gaps], lat[gaps]) @ self.weights + self.offset
        years = time_ms / YEAR_MS
        return xco2, gaps & ((years < self.trusted[0]) | (years > self.trusted[1]))

    def steps(self, years: str, lat: str, xco2: str | None, output: str) -> list[Spec]:
        """As `fill`."""
        season = {"period": YEAR_MS, "harmonics": [1]}
        trend = [
            {"op": "transform", "terms": [season], "outputs": [".sin", ".cos"]},
            affine([years, lat, ".sin", ".cos"], ".air", self.weights, self.offset),
        ]
        if xco2 is None:
            terms = [{"input": ".air"}, {"input": years, "range": self.trusted}]
            return [*trend, {"op": "transform", "terms": terms, "outputs": [output, years]}]
        filled: Spec = {"input": xco2, "fill": ".air", "fill_while": [years, *self.trusted]}
        filled["range"] = list(LIMITS["xco2"])
        return [*trend, {"op": "transform", "terms": [filled], "outputs": [output]}]


def _trusted_years(time_ms: np.ndarray) -> list[float]:
    first, last = float(time_ms.min() / YEAR_MS), float(time_ms.max() / YEAR_MS)
    return [first - _AIR_TRUSTED_YEARS, last + _AIR_TRUSTED_YEARS]


def _air_features(time_ms: np.ndarray, lat: np.ndarray) -> np.ndarray:
    years = time_ms / YEAR_MS
    return np.column_stack([years, lat, np.sin(2 * np.pi * years), np.cos(2 * np.pi * years)])


def piecewise(
    name: str, output: str, knots: np.ndarray, levels: list[float], slopes: list[float]
) -> Spec:
    """A spline step of straight pieces: one before the first knot, and one from each knot on."""
    origins = [knots[0], *knots]
    pieces = [(x, 1, a, b, 0, 0) for x, a, b in zip(origins, levels, slopes, strict=True)]
    term = {"input": name, "limits": [-1e9, 1e9], "knots": floats(knots), "pieces": floats(pieces)}
    return {"op": "spline", "output": output, "offset": 0.0, "terms": [term]}
