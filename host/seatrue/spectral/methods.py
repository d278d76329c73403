"""The methods by name, and their comparison on held-out samples."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from seatrue import parallel
from seatrue.progress import track
from seatrue.spectral.average import average, members
from seatrue.spectral.classic import fit_pcr, fit_pls, fit_ridge
from seatrue.spectral.predictor import Fit
from seatrue.spectral.preprocessing import Filtered, View
from seatrue.spectral.psr import fit_psr
from seatrue.validation import rms
from seatrue_shared.errors import SeatrueError

_SPLINE = ("basis_size", "degree", "order", "penalty")
SETTINGS = {
    "auto": (),
    "auto-linear": (),
    "psr": _SPLINE,
    "psr-nas": (*_SPLINE, "components"),
    "pls": ("components",),
    "pcr": ("components",),
    "ridge": ("penalty",),
}
_SINGLE: dict[str, Any] = {
    "psr": fit_psr,
    "psr-nas": partial(fit_psr, net=True),
    "pls": fit_pls,
    "pcr": fit_pcr,
    "ridge": fit_ridge,
}


@dataclass(frozen=True)
class Recipe:
    """The preprocessing and the folds, which all methods share."""

    wavelengths: np.ndarray
    snv: bool
    derivative: int
    window: int | None
    polynomial: int
    folds: int | None

    def view(self, x: np.ndarray) -> View:
        """The spectra under the preprocessing that was asked for."""
        view = View(x, self.wavelengths, self.snv)
        if self.derivative or self.window:
            view = Filtered(view, self.derivative, self.window, self.polynomial)
        if not len(view.axes.singular):
            raise SeatrueError(
                f"The spectra ({view.name}) are all alike, so nothing can be learnt from them. "
                "Check the channels, or leave out the preprocessing."
            )
        return view

    def variants(self, view: View, x: np.ndarray) -> Iterator[View]:
        """For the average: `view` alone if it was chosen, and otherwise four more with it."""
        yield view
        if not (self.snv or self.derivative):
            raw = View(x, self.wavelengths) if self.window else view
            yield Filtered(raw, 1, self.window, self.polynomial)
            yield Filtered(raw, 2, self.window, max(2, self.polynomial))
            yield (scaled := View(x, self.wavelengths, snv=True))
            yield Filtered(scaled, 1, self.window, self.polynomial)

    def split(self, units: np.ndarray) -> np.ndarray:
        """A fold for each row: one for every unit, unless fewer were asked for."""
        split = pd.factorize(units)[0] % (self.folds or len(units))
        if len(split) - np.bincount(split).max() < 3:
            raise SeatrueError(
                "Too few samples: leaving out the largest group or fold leaves under 3 to fit on. "
                "Add samples, group by another column, or use more folds."
            )
        return split


def fit_methods(
    names: list[str],
    recipe: Recipe,
    x: np.ndarray,
    y: np.ndarray,
    units: np.ndarray,
    settings: dict[str, dict[str, Any]],
) -> dict[str, Fit]:
    """Tune each method. `settings` holds, by method, what is not left to RMSECV."""
    split, view = recipe.split(units), recipe.view(x)

    def tune(name: str) -> Fit:
        return _SINGLE[name](view, y, split, **settings.get(name, {}))

    single = [name for name in names if name in _SINGLE]
    fits = dict(zip(single, parallel.each(tune, single, "Tuning methods"), strict=True))
    if len(single) < len(names):
        views = track(recipe.variants(view, x), "Tuning the average", 5)
        every = members(views, y, split, kernels="auto" in names)
        fits["auto"] = average(every)
        fits["auto-linear"] = average([fit for fit in every if not fit.predictor.has_kernels])
    return {name: fits[name] for name in names}


def score_table(
    fits: dict[str, Fit], x: np.ndarray, y: np.ndarray, held: np.ndarray
) -> pd.DataFrame:
    """A row a method, each fitted without the rows `held`. r, RPD and bias are on those rows."""
    rows = []
    for name, fit in fits.items():
        predicted = fit.predictor.predict(x)
        errors = predicted - y
        row = {"method": name, "RMSEC": rms(errors[~held]), "RMSECV": rms(fit.errors)}
        if held.any():
            with np.errstate(all="ignore"):  # the held-out lab values may all be equal
                row["RMSEP"] = rmsep = rms(errors[held])
                row["r"] = np.corrcoef(y[held], predicted[held])[0, 1] if held.sum() > 1 else np.nan
                row["RPD"] = np.divide(pd.Series(y[held]).std(), rmsep)
                row["bias"] = errors[held].mean()
        rows.append(row)
    return pd.DataFrame(rows).set_index("method")
