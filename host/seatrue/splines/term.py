"""One input's part of an additive model: a line, a parabola or a natural cubic spline.

A term works on u, the input scaled so that its training range is 0 to 1, which keeps ion currents
near 1e-11 well conditioned. Its coefficients are its values at all knots but the first, where it
is zero. Past the range it goes on straight for `reach` spans, and then holds its value. The slope
at an end rests on few rows, so it serves only as far as values are still flagged good. Further
out it is kept between zero and the slope from end to end.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.interpolate import CubicSpline

from seatrue.gate import RANGE_MARGIN
from seatrue.program import Spec, floats
from seatrue.storage import stored
from seatrue_shared.errors import SeatrueError
from seatrue_shared.names import unknown

FORMS = ("linear", "quadratic", "spline")
MAX_KNOTS = 200
_QUANTILE_ROWS = 20_000
_CACHE_ROWS = 16_384


@lru_cache(maxsize=256)
def _basis_functions(knots: tuple[float, ...], form: str) -> CubicSpline:
    ends = "not-a-knot" if form == "quadratic" else "natural"  # through three knots, a parabola
    return CubicSpline(knots, np.eye(len(knots))[:, 1:], bc_type=ends)


@stored("splines.term")
@dataclass
class Term:
    name: str
    form: str
    low: float
    high: float
    reach: float
    knots: np.ndarray  # in u

    @classmethod
    def fit(
        cls,
        name: str,
        x: np.ndarray,
        span: tuple[float, float],
        form: str = "spline",
        knots: int = 10,
        reach: float = 0.0,
    ) -> "Term":
        """Freeze the knots at quantiles of x within `span`, dropping those that crowd."""
        if form not in FORMS:
            raise SeatrueError(unknown("form", form, FORMS))
        if not (isinstance(knots, int | np.integer) and 2 <= knots <= MAX_KNOTS):
            raise SeatrueError(f"A spline takes 2 to {MAX_KNOTS} knots, not {knots}.")
        low, high = span
        places = np.linspace(0, 1, 3 if form == "quadratic" else 2)
        if form == "spline":
            u = (x[:: 1 + len(x) // _QUANTILE_ROWS] - low) / (high - low)
            kept, closest = [0.0], 0.1 / knots
            for place in np.nanquantile(u, np.linspace(0, 1, knots)[1:-1]):
                if kept[-1] + closest <= place <= 1 - closest:
                    kept.append(place)
            places = np.array([*kept, 1.0])
        return cls(name, form, low, high, reach, places)

    @property
    def size(self) -> int:
        return len(self.knots) - 1

    def scaled(self, x: np.ndarray) -> np.ndarray:
        return np.clip((x - self.low) / (self.high - self.low), -self.reach, 1 + self.reach)

    def _curves(self) -> CubicSpline:
        return _basis_functions(tuple(self.knots.tolist()), self.form)

    def pieces(self, coefficients: np.ndarray) -> np.ndarray:
        """Each of the len(breaks) + 1 pieces as a cubic in u − origin, with powers rising."""
        curves = self._curves()
        ends, slopes = (curves([0, 1], order) @ coefficients for order in (0, 1))
        left, right = ends + RANGE_MARGIN * slopes * [-1, 1]
        gentle = np.clip(slopes, min(ends[1], 0), max(ends[1], 0))
        before = [[left, gentle[0], 0, 0], [left, slopes[0], 0, 0]]
        after = [[ends[1], slopes[1], 0, 0], [right, gentle[1], 0, 0]]
        return np.vstack([before, (curves.c[::-1] @ coefficients).T, after])

    @property
    def breaks(self) -> np.ndarray:
        return np.concatenate([[-RANGE_MARGIN], self.knots, [1 + RANGE_MARGIN]])

    @property
    def origins(self) -> np.ndarray:
        return np.concatenate([[-RANGE_MARGIN], self.breaks])

    def basis(self, x: np.ndarray) -> np.ndarray:
        """The basis at x, held within the training range, shaped (size, rows).

        It is a cubic plus a multiple of (u − knot)₊³ for each knot: one product for all rows.
        """
        u = np.clip((x - self.low) / (self.high - self.low), 0, 1)
        if self.size == 1:
            return u[None]
        powers = np.empty((self.size + 2, len(u)))
        powers[0], powers[1] = u, u * u
        past = np.maximum(u - self.knots[:-1, None], 0, out=powers[2:])
        past *= past * past
        cubes, squares, slopes, _ = self._curves().c
        return np.vstack([slopes[0], squares[0], cubes[0], np.diff(cubes, axis=0)]).T @ powers

    def penalty(self) -> np.ndarray:
        """S, such that cᵀSc is the integral of the squared second derivative over the range."""
        bends, widths = self._curves()(self.knots, 2), np.diff(self.knots)[:, None]
        left, right = bends[:-1], bends[1:]  # the second derivative is straight between knots
        cross = left.T @ (widths * right)
        return (left.T @ (widths * left) + right.T @ (widths * right) + (cross + cross.T) / 2) / 3

    def value(self, x: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        table, result = np.vstack([self.origins, self.pieces(coefficients).T]), np.empty(len(x))
        for start in range(0, len(x), _CACHE_ROWS):
            u = self.scaled(x[start : start + _CACHE_ROWS])
            piece = (u >= self.breaks[:, None]).sum(axis=0, dtype=np.uint8)  # beats a search
            origin, a, b, c, d = table.take(piece, axis=1)
            t = u - origin
            result[start : start + _CACHE_ROWS] = a + t * (b + t * (c + t * d))
        return result

    def spec(self, coefficients: np.ndarray) -> Spec:
        """This term in a `spline` step."""
        span = self.high - self.low
        frame = np.column_stack([self.low + span * self.origins, np.full(self.size + 4, 1 / span)])
        return {
            "input": self.name,
            "limits": [self.low - self.reach * span, self.high + self.reach * span],
            "knots": floats(self.low + span * self.breaks),
            "pieces": floats(np.hstack([frame, self.pieces(coefficients)])),
        }
