"""The methods by name, and their comparison on held-out samples."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from seatrue import parallel
from seatrue.spectral.average import PREPROCESSINGS, average, members
from seatrue.spectral.classic import fit_pcr, fit_pls, fit_ridge
from seatrue.spectral.predictor import Fit
from seatrue.spectral.preprocessing import View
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

    def views(self, x: np.ndarray, several: bool) -> Iterator[View]:
        """The preprocessing asked for or, if `several` and there is none, the average's five."""
        choices = [(self.snv, self.derivative, self.window)]
        if several and not self.snv and not self.derivative:
            choices = [(snv, d, self.window if d else None) for snv, d in PREPROCESSINGS]
        for i, choice in enumerate(choices):
            view = View(x, self.wavelengths, *choice, self.polynomial)
            if view.varies:
                yield view
            elif i == 0:
                raise SeatrueError(
                    f"The spectra ({view.name}) are all alike, so nothing can be learnt from "
                    "them. Check the channels, or leave out the preprocessing."
                )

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
    split, fits = recipe.split(units), {}
    if single := [name for name in names if name in _SINGLE]:
        (view,) = recipe.views(x, several=False)

        def tune(name: str) -> Fit:
            return _SINGLE[name](view, y, split, **settings.get(name, {}))

        fits.update(zip(single, parallel.each(tune, single, "Tuning methods"), strict=True))
    if len(single) < len(names):
        every = members(recipe.views(x, several=True), y, split, kernels="auto" in names)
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
                row["RMSEP"] = rms(errors[held])
                row["r"] = np.corrcoef(y[held], predicted[held])[0, 1] if held.sum() > 1 else np.nan
                row["RPD"] = pd.Series(y[held]).std() / np.float64(row["RMSEP"])
                row["bias"] = errors[held].mean()
        rows.append(row)
    return pd.DataFrame(rows).set_index("method")
