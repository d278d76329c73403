"""One input's part of an additive model: a line, a parabola or a natural cubic spline.

A term works on u, the input scaled so that its training range is 0 to 1, which keeps ion currents
near 1e-11 well conditioned. Its coefficients are its values at all knots but the first, where it
is zero. Past the range it goes on straight for `reach` spans, and then holds its value.
"""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import CubicSpline

from seatrue.names import unknown
from seatrue.program import Spec, floats
from seatrue.storage import stored
from seatrue_shared.errors import SeatrueError

FORMS = ("linear", "quadratic", "spline")
MAX_KNOTS = 200
_QUANTILE_ROWS = 20_000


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
        if not 2 <= knots <= MAX_KNOTS:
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
        """The basis functions. Not-a-knot through three points is a parabola."""
        ends = "not-a-knot" if self.form == "quadratic" else "natural"
        return CubicSpline(self.knots, np.eye(len(self.knots))[:, 1:], bc_type=ends)

    def pieces(self) -> np.ndarray:
        """For each of the len(knots) + 1 pieces, the basis as a cubic in u − origin.

        Shaped (pieces, 4, size), with powers rising. `origins` gives where each piece starts.
        """
        curves = self._curves()
        tails = np.zeros((2, 4, self.size))
        tails[:, 0], tails[:, 1] = curves([0, 1]), curves([0, 1], 1)
        return np.concatenate([tails[:1], curves.c[::-1].transpose(1, 0, 2), tails[1:]])

    @property
    def origins(self) -> np.ndarray:
        return np.concatenate([[0.0], self.knots])

    def basis(self, x: np.ndarray) -> np.ndarray:
        """The basis at x, shaped (rows, size)."""
        u = self.scaled(x)
        if self.size == 1:
            return u[:, None]
        inside = np.clip(u, 0, 1)
        curves = self._curves()
        result = curves(inside)
        if self.reach and len(past := np.flatnonzero(u != inside)):
            result[past] += curves(inside[past], 1) * (u - inside)[past, None]
        return result

    def penalty(self) -> np.ndarray:
        """S, such that cᵀSc is the integral of the squared second derivative over the range."""
        bends, widths = self._curves()(self.knots, 2), np.diff(self.knots)[:, None]
        left, right = bends[:-1], bends[1:]  # the second derivative is straight between knots
        cross = left.T @ (widths * right)
        return (left.T @ (widths * left) + right.T @ (widths * right) + (cross + cross.T) / 2) / 3

    def value(self, x: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        u = self.scaled(x)
        piece = np.searchsorted(self.knots, u, side="right")
        a, b, c, d = (self.pieces() @ coefficients).T[:, piece]
        t = u - self.origins[piece]
        return a + t * (b + t * (c + t * d))

    def spec(self, coefficients: np.ndarray) -> Spec:
        """This term in a `spline` step."""
        span = self.high - self.low
        frame = np.column_stack([self.low + span * self.origins, np.full(self.size + 2, 1 / span)])
        return {
            "input": self.name,
            "limits": [self.low - self.reach * span, self.high + self.reach * span],
            "knots": floats(self.low + span * self.knots),
            "pieces": floats(np.hstack([frame, self.pieces() @ coefficients])),
        }
