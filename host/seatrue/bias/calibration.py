"""From the bias-free signal to physical units: y = gain · (s − bias) + offset.

That is eq. 3 to 5 of Loose, Short and Toler (2020). Standards give the slope. A reference sensor,
or oxygen's solubility, gives the baseline, and the slope too where there is no standard.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from seatrue import validation
from seatrue.gate import Gate, lone_wild
from seatrue.program import Spec
from seatrue.storage import stored
from seatrue_shared.errors import SeatrueError
from seatrue_shared.flags import GOOD
from seatrue_shared.steps.baseline import DAY_MS
from seatrue_shared.steps.oxygen import SALINITIES, TEMPERATURES

SURFACE_DBAR = 10.0
_FEWEST_DAILY_PAIRS = 3
_FEWEST_PAIRS = 10


@stored("bias.calibration")
@dataclass
class Calibration:
    """How to reach physical units. All is optional.

    standards: the known value of the constant reference, or of each state of the valve.
    zero: the bias-free signal at zero concentration, used where one point must fix the slope.
    sensor: a column of true values, from a reference sensor or bottles; it may be sparse.
    solubility: columns of temperature, salinity and, if the sensor dives, pressure. Water above
        10 dbar is taken to be saturated with oxygen, in µmol/kg.
    daily: refit the baseline each day, from the day before's sensor or solubility.
    """

    standards: float | Mapping[Any, float] | None = None
    zero: float = 0.0
    sensor: str | None = None
    solubility: Sequence[str] = ()
    daily: bool = False
    unit: str = ""

    @property
    def column_names(self) -> list[str]:
        return [self.sensor] if self.sensor else list(self.solubility)

    def check(self) -> None:
        known = self.standards
        values = list(known.values()) if isinstance(known, Mapping) else [known or 0]
        if not values or not np.isfinite([self.zero, *values]).all():
            raise SeatrueError("Give each standard, and the zero, as a finite number.")
        if self.sensor and self.solubility:
            raise SeatrueError("Calibrate to a sensor or to oxygen solubility, not to both.")
        if len(self.solubility) not in (0, 2, 3):
            raise SeatrueError("Solubility takes columns of temperature, salinity and pressure.")
        if self.daily and not self.column_names:
            raise SeatrueError("A daily baseline needs a reference: a sensor, or solubility.")

    def truth(self, values: Mapping[str, np.ndarray]) -> np.ndarray:
        """The reference at each row, NaN where there is none."""
        if self.sensor:
            return values[self.sensor]
        import gsw

        temperature, salinity, *pressure = (values[name] for name in self.solubility)
        valid = (temperature >= TEMPERATURES[0]) & (temperature <= TEMPERATURES[1])
        valid &= (salinity >= SALINITIES[0]) & (salinity <= SALINITIES[1])
        if pressure:
            valid &= pressure[0] <= SURFACE_DBAR
        return gsw.O2sol_SP_pt(salinity, np.where(valid, temperature, np.nan))

    def daily_limit(self, table: pd.DataFrame, signal: np.ndarray) -> float:
        """A difference greater than any true value is a wild reading, not a baseline."""
        return float(np.nanmax(np.abs(self._trusted(table, signal)))) if self.daily else 0.0

    def _trusted(self, table: pd.DataFrame, signal: np.ndarray) -> np.ndarray:
        """`truth`, but for flagged values, and rows in which it or the signal spikes."""
        x, flags = Gate([{"name": name} for name in self.column_names]).apply(table)
        x[flags != GOOD] = np.nan
        truth = self.truth(dict(zip(self.column_names, x.T, strict=True)))
        return np.where(lone_wild(truth, signal), np.nan, truth)

    def line(
        self, points: list[tuple[float, float]], table: pd.DataFrame, signal: np.ndarray
    ) -> tuple[float, float, float]:
        """Gain, offset, and the half-width of the calibration's own 90% interval.

        `points` are the standards' (signal, value). `table` and `signal` are the rows at sea.
        """
        gain = offset = width = 0.0
        if points:
            x, y = np.array(points).T
            gain, offset = self._through(x, y, anchored=len(points) == 1)
            if len(points) > 2:
                spread = np.sqrt(np.sum((gain * x + offset - y) ** 2) / (len(points) - 2))
                width = validation.Z_90 * float(spread)
        if not self.column_names:
            return gain, offset, width
        truth = self._trusted(table, signal)
        both = np.isfinite(truth + signal)
        x, y = signal[both], truth[both]
        if len(x) < _FEWEST_PAIRS:
            raise SeatrueError(
                f"Only {len(x)} rows have both the signal and {self.column_names}"
                f"{'' if self.sensor else ' of surface seawater, in °C and dbar'}, and calibration "
                f"needs {_FEWEST_PAIRS}. Give rows from the sea as well as the calibration run."
            )

        def fit(rows: Any) -> tuple[float, float]:
            if points:
                return gain, float(np.mean(y[rows] - gain * x[rows]))
            # Solubility varies too little along a tow to fix both slope and baseline.
            return self._through(x[rows], y[rows], anchored=not self.sensor)

        residuals = np.empty(len(x))
        for train, test in validation.folds(validation.blocks(len(x), 5)):
            residuals[test] = np.polyval(fit(train), x[test]) - y[test]
        return *fit(slice(None)), max(width, validation.half_width(residuals))

    def _through(self, x: np.ndarray, y: np.ndarray, anchored: bool) -> tuple[float, float]:
        """The least-squares line, through (zero, 0) if anchored."""
        x0, y0 = (self.zero, 0.0) if anchored else (x.mean(), y.mean())
        slope = np.sum((x - x0) * (y - y0))
        if not slope or not np.ptp(np.append(y, y0)):
            raise SeatrueError(
                "The calibration values fix no slope. Give a standard that is not zero, or a "
                "reference that varies."
            )
        gain = float(slope / np.sum((x - x0) ** 2))
        return gain, float(y0 - gain * x0)

    def daily_steps(self, name: str, renewed: str, limit: float) -> list[Spec]:
        reference, steps = self.sensor or ".solubility", []
        if not self.sensor:
            roles = dict(
                zip(("temperature", "salinity", "pressure"), self.solubility, strict=False)
            )
            steps.append({"op": "oxygen", "output": reference, "surface": SURFACE_DBAR, **roles})
        names = {"input": name, "reference": reference, "output": name, "renewed": renewed}
        return [*steps, {"op": "baseline", "fewest": _FEWEST_DAILY_PAIRS, "limit": limit, **names}]


def daily_offsets(difference: np.ndarray, time_ms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The `baseline` step on arrays: each row's offset, and the age of that in ms."""
    day = time_ms // DAY_MS
    days = pd.Series(difference).groupby(day).agg(["mean", "count"])
    days = days[days["count"] >= _FEWEST_DAILY_PAIRS]
    earlier = np.searchsorted(days.index, day)
    renewed_ms = np.append(-np.inf, (days.index + 1) * DAY_MS)[earlier]
    return np.append(0.0, days["mean"])[earlier], time_ms - renewed_ms
