"""PLS, PCR and ridge regression, each tuned by RMSECV."""

import numpy as np

from seatrue.spectral import pls
from seatrue.spectral.predictor import Fit, Predictor
from seatrue.spectral.preprocessing import View
from seatrue.spectral.ridge import PENALTIES, RidgePath, rms_by_column
from seatrue.spectral.splits import fewer_folds
from seatrue_shared.errors import SeatrueError

MOST_COMPONENTS = 20
MOST_REFITS = 200  # past this many folds, PLS and PCR use ten


def component_counts(view: View, split: np.ndarray, components: int | None) -> np.ndarray:
    """The values of h to try: the one given, or all up to 20 that every fold can support."""
    rank = min(len(view.axes.singular), len(split) - np.bincount(split).max() - 1)
    if components is None:
        return np.arange(1, min(rank, MOST_COMPONENTS) + 1)
    if components > rank:
        raise SeatrueError(
            f"{components} components are more than the rank of the spectra, which is {rank} "
            f"once a fold is left out. Use at most {rank}, or leave the choice to RMSECV."
        )
    return np.array([components])


def fit_pls(view: View, y: np.ndarray, split: np.ndarray, components: int | None = None) -> Fit:
    split = fewer_folds(split, MOST_REFITS)
    counts = component_counts(view, split, components)
    errors = pls.pls_held_out(view.x, y, split, counts[-1])[:, counts - 1]
    best = rms_by_column(errors).argmin()
    beta = pls.pls_coefficients(view.x, y - y.mean(), counts[best])
    return _tuned(Predictor.linear(view, beta, y.mean()), "components", counts, errors)


def fit_pcr(view: View, y: np.ndarray, split: np.ndarray, components: int | None = None) -> Fit:
    split = fewer_folds(split, MOST_REFITS)
    counts = component_counts(view, split, components)
    errors = pls.pcr_held_out(view.axes, y - y.mean(), split, counts[-1])[:, counts - 1]
    best = rms_by_column(errors).argmin()
    beta = pls.pcr_coefficients(view.axes, y - y.mean(), counts[best])
    return _tuned(Predictor.linear(view, beta, y.mean()), "components", counts, errors)


def fit_ridge(view: View, y: np.ndarray, split: np.ndarray, penalty: float | None = None) -> Fit:
    path = RidgePath.of(view.axes, y - y.mean())
    penalties = PENALTIES * path.top if penalty is None else np.array([penalty])
    errors = path.held_out(penalties, split)
    beta = path.coefficients(penalties)[:, rms_by_column(errors).argmin()]
    return _tuned(Predictor.linear(view, beta, y.mean()), "penalty", penalties, errors)


def _tuned(predictor: Predictor, name: str, tried: np.ndarray, errors: np.ndarray) -> Fit:
    curve = rms_by_column(errors)
    best = curve.argmin()
    return Fit(predictor, errors[:, best], {name: tried[best].item()}, {name: (tried, curve)})
