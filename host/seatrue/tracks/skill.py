"""Scores on held-out drifters, against the baselines that cost nothing."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from seatrue import validation
from seatrue.storage import stored
from seatrue.tracks import estimates, kalman
from seatrue.tracks.estimates import Estimate
from seatrue.tracks.kalman import System
from seatrue.tracks.scales import Scale

HIDDEN_SHARE = 0.2
_LEADS = (1, 2, 4, 8, 16)
_FEWEST_ERRORS = 20
_EXACT = 1e-9  # a baseline this good is exact but for rounding, and no ratio to it means anything


@stored("tracks.widths")
class Widths(NamedTuple):
    """90% half-widths in predicted sds, for each variable. Normal errors would give 1.64."""

    leads: np.ndarray
    forecast: np.ndarray  # (leads, variables)
    filled: np.ndarray

    def at(self, lead: int) -> np.ndarray:
        return np.array([np.interp(lead, self.leads, column) for column in self.forecast.T])


class HeldOut:
    """Every held-out step, end to end, in z-scores."""

    def __init__(
        self, systems: Sequence[System], tracks: Sequence[np.ndarray], horizon: int, seed: int
    ) -> None:
        self.leads = sorted({*_LEADS, horizon or 1})
        self.y = np.concatenate(tracks)
        self.track = np.repeat(np.arange(len(tracks)), [len(track) for track in tracks])
        self.hidden = np.random.default_rng(seed).random(self.y.shape) < HIDDEN_SHARE
        self.masked = np.where(self.hidden, np.nan, self.y)
        masked = np.split(self.masked, kalman.run_edges(self.track)[1:-1])
        parts = zip(*map(self._estimate, systems, tracks, masked), strict=True)
        self.rebuilt, self.surprise, gaps, *ahead = (np.concatenate(p, axis=-2) for p in parts)
        self.filled = Estimate(*gaps)
        self.forecasts = {
            lead: Estimate(*(self._shifted(part, lead) for part in issued))
            for lead, issued in zip(self.leads, ahead, strict=True)
        }

    def _estimate(self, system: System, track: np.ndarray, masked: np.ndarray) -> list[np.ndarray]:
        none = np.zeros(track.shape[1])
        states = kalman.smooth(system, track)
        now = estimates.causal(system.C, system.R, states, track, np.arange(len(track)))
        gaps = estimates.smoothed(system, none, kalman.smooth(system, masked), masked)
        ahead = [np.array(estimates.lead(system, none, *states.filtered, n)) for n in self.leads]
        return [states.smoothed.mean @ system.C.T, now.surprise[:, None], np.array(gaps), *ahead]

    def _shifted(self, values: np.ndarray, steps: int) -> np.ndarray:
        return pd.DataFrame(values).groupby(self.track).shift(steps).to_numpy()

    def forecast_errors(self, lead: int) -> tuple[np.ndarray, np.ndarray]:
        """Ours, and those of repeating the last reading."""
        last = pd.DataFrame(self.y).groupby(self.track).ffill().to_numpy()
        return self.y - self.forecasts[lead].mean, self.y - self._shifted(last, lead)

    def gap_errors(self) -> tuple[np.ndarray, np.ndarray]:
        """Ours on the hidden values, and those of a straight line between their neighbours."""
        steps = np.where(np.isnan(self.masked), np.nan, np.arange(len(self.y))[:, None])
        both = pd.DataFrame(np.hstack([self.masked, steps])).groupby(self.track)
        (y0, t0), (y1, t1) = (
            np.hsplit(side.to_numpy(), 2) for side in (both.ffill(), both.bfill())
        )
        line = y0 + (y1 - y0) * (np.arange(len(y0))[:, None] - t0) / np.maximum(t1 - t0, 1)
        truth = np.where(self.hidden, self.y, np.nan)
        return truth - self.filled.mean, truth - line

    def widths(self, scales: Sequence[Scale]) -> Widths:
        def needed(errors: np.ndarray, sd: np.ndarray) -> list[float]:
            sizes = (scale.reach(errors[:, i]) / sd[:, i] for i, scale in enumerate(scales))
            return [
                validation.half_width(size)
                if np.isfinite(size).sum() >= _FEWEST_ERRORS
                else validation.Z_90
                for size in sizes
            ]

        forecast = [needed(self.y - mean, sd) for mean, sd in self.forecasts.values()]
        filled = needed(self.gap_errors()[0], self.filled.sd)
        return Widths(np.array(self.leads), np.array(forecast), np.array(filled))

    def scores(self, scales: Sequence[Scale]) -> pd.DataFrame:
        """By variable. RMSE is in its own unit, or in that of its natural logarithm."""
        sd = np.array([scale.sd for scale in scales])
        forecast_rmse, forecast_ratio = _compared(*self.forecast_errors(1))
        gap_rmse, gap_ratio = _compared(*self.gap_errors())
        pairs = zip(self.y.T, self.rebuilt.T, strict=True)
        scores = {
            "forecast_rmse": forecast_rmse * sd,
            "forecast_ratio": forecast_ratio,
            "gap_rmse": gap_rmse * sd,
            "gap_ratio": gap_ratio,
            "r2": [validation.score(*pair).r2 for pair in pairs],
        }
        return pd.DataFrame(scores, index=[scale.name for scale in scales])

    def by_lead(self) -> np.ndarray:
        """RMSE over that of persistence, shaped (leads, variables)."""
        return np.array([_compared(*self.forecast_errors(lead))[1] for lead in self.leads])


def geometric_mean(ratios: pd.Series) -> float:
    return float(np.exp(np.log(ratios[ratios > 0]).mean()))


def _compared(ours: np.ndarray, theirs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Our RMSE, and its ratio to theirs, where both have an answer."""
    both = np.isfinite(ours) & np.isfinite(theirs)
    our, their = (
        np.array([validation.rms(column) for column in np.where(both, errors, np.nan).T])
        for errors in (ours, theirs)
    )
    return our, our / np.where(their > _EXACT, their, np.nan)
