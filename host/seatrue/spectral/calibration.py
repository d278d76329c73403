"""The estimator: a calibration from spectra to a lab value, which a node can run."""

from array import array
from collections.abc import Sequence
from math import sqrt
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin

from seatrue import columns
from seatrue.channels import channel_matrix, channel_values, find_channels, span
from seatrue.gate import input_flags
from seatrue.model import Model, output_columns
from seatrue.parallel import one_thread
from seatrue.program import Output, Program, Spec
from seatrue.spectral import findings
from seatrue.spectral.methods import SETTINGS, Recipe, fit_methods
from seatrue.spectral.novelty import Novelty
from seatrue.spectral.predictor import SNV_NAME
from seatrue.spectral.preprocessing import View, to_absorbance
from seatrue.spectral.samples import Samples, gather
from seatrue.spectral.splits import SPLITS, held_out_rows
from seatrue.storage import stored
from seatrue.validation import half_width, rms
from seatrue_shared.errors import SeatrueError
from seatrue_shared.flags import BAD, GOOD, SUSPECT
from seatrue_shared.names import unknown

if TYPE_CHECKING:
    from seatrue.report import Report

_EXAMPLE_ROWS = 24
_LARGE_TABLE = 2_000_000  # values
_AVERAGE_CHOICES = 3  # λ, the kernel's length, and the weights
_LEAST = {"components": 1, "basis_size": 1, "degree": 0, "order": 0, "folds": 2}
_LEAST |= {"derivative": 0, "window": 1, "polynomial": 0}


@stored("spectral.calibration")
class SpectralCalibration(RegressorMixin, Model):
    """Predict a lab value from a spectrum.

    `method` is auto, auto-linear, psr, psr-nas, pls, pcr or ridge. `components` (h), `penalty`
    (λ), `basis_size`, `degree` and `order` are chosen by RMSECV where left as None. That leaves
    out one sample or group at a time, unless `folds` says otherwise.

    Spectra are a table whose columns are named by wavelength, or an array with `wavelengths`.
    They are cut to `wavelength_range`, turned from reflectance into `absorbance`, averaged over
    rows with one `sample` id, scaled by `snv`, and given a Savitzky-Golay `derivative` over
    `window` channels. Without the last two, auto tries five such preprocessings.

    `split` holds out a third, on which every method is scored: third, random, group or
    kennard-stone. None skips that, and is quicker. The model itself is fitted on all samples.

    >>> from seatrue.spectral.simulate import example
    >>> model = SpectralCalibration(target="nitrate", split=None).fit(example())
    >>> list(model.outputs(example(seed=1)))
    ['nitrate_predicted', 'nitrate_predicted_uncertainty', 'nitrate_predicted_flag']
    """

    def __init__(
        self,
        method: str = "auto",
        target: str | None = None,
        *,
        wavelengths: Sequence[float] | None = None,
        wavelength_range: tuple[float, float] | None = None,
        absorbance: bool = False,
        snv: bool = False,
        derivative: int = 0,
        window: int | None = None,
        polynomial: int = 2,
        components: int | None = None,
        penalty: float | None = None,
        basis_size: int | None = None,
        degree: int | None = None,
        order: int | None = None,
        sample: str | None = None,
        group: str | None = None,
        split: str | None = "third",
        folds: int | None = None,
        seed: int = 0,
        field: str = "spectrum",
    ) -> None:
        self.method = method
        self.target = target
        self.wavelengths = wavelengths
        self.wavelength_range = wavelength_range
        self.absorbance = absorbance
        self.snv = snv
        self.derivative = derivative
        self.window = window
        self.polynomial = polynomial
        self.components = components
        self.penalty = penalty
        self.basis_size = basis_size
        self.degree = degree
        self.order = order
        self.sample = sample
        self.group = group
        self.split = split
        self.folds = folds
        self.seed = seed
        self.field = field

    def fit(self, X: Any, y: Any = None, groups: Any = None) -> "SpectralCalibration":
        """Take the lab values from `y`, or from the column `target`."""
        settings = {self.method: self._settings(grouped=groups is not None or bool(self.group))}
        table = self._table(X, self.wavelengths)
        with one_thread(table.size < _LARGE_TABLE):
            return self._fit(self._samples(table, y, groups), settings)

    def _fit(self, samples: Samples, settings: dict[str, Any]) -> "SpectralCalibration":
        x, y, units = samples.x, samples.y, samples.units
        shared = (self.snv, self.derivative, self.window, self.polynomial, self.folds)
        recipe = Recipe(self.wavelengths_, *shared)
        held = np.zeros(len(y), dtype=bool)
        if self.split:
            held = held_out_rows(self.split, x, units, self.seed)
            rest = ~held
            if np.ptp(y[rest]) == 0:
                raise SeatrueError("This split leaves one lab value to fit on. Split another way.")
            compared = fit_methods(list(SETTINGS), recipe, x[rest], y[rest], units[rest], settings)
        fits = fit_methods([self.method], recipe, x, y, units, settings)
        fit = fits[self.method]
        self.predictor_, self.settings_, self.rmsecv_ = fit.predictor, fit.settings, rms(fit.errors)
        self.coef_ = fit.predictor.slope(x.mean(axis=0))
        self.sd_ = float(y.std())

        # A node sees single scans, which scatter more than the averages that were fitted.
        scans, owner = samples.scans, samples.owner
        predict = fit.predictor.predict
        scatter = 0 if scans is x else predict(scans) - predict(x)[owner]
        # Each setting that RMSECV chose flatters its MSE by about 2/n, as in Akaike's criterion.
        chosen = len(SETTINGS[self.method]) - len(settings[self.method])
        chosen = _AVERAGE_CHOICES if "members" in fit.settings else chosen
        self.uncertainty_ = half_width(fit.errors[owner] - scatter) * sqrt(1 + 2 * chosen / len(y))
        snv = all(part.snv for part in fit.predictor.parts)
        split = recipe.split(units)[owner]
        self.novelty_ = Novelty.fit(View(scans, self.wavelengths_, snv), y, split)
        self.findings_ = findings.collect(self, samples, compared if self.split else fits, held)
        return self

    def _settings(self, grouped: bool) -> dict[str, Any]:
        """Check the parameters, and return those that fix a setting of the method."""
        if self.method not in SETTINGS:
            raise SeatrueError(unknown("method", self.method, SETTINGS))
        if self.split is not None and self.split not in SPLITS:
            raise SeatrueError(unknown("split", self.split, SPLITS))
        if self.split == "group" and not grouped:
            raise SeatrueError("The split by group needs groups. Name their column with --group.")
        for name, least in _LEAST.items():
            value = getattr(self, name)
            if value is not None and not (isinstance(value, Integral) and int(value) >= least):
                raise SeatrueError(f"{name} is {value!r}. Give a whole number, {least} or more.")
        if self.penalty is not None and not 0 < self.penalty < np.inf:
            raise SeatrueError(f"penalty is {self.penalty}. Give a number above zero.")
        given = {n: getattr(self, n) for n in SETTINGS["psr-nas"] if getattr(self, n) is not None}
        for name in given.keys() - SETTINGS[self.method]:
            takers = ", ".join(method for method, names in SETTINGS.items() if name in names)
            raise SeatrueError(
                f"The method {self.method} has no setting {name}. Leave it out, or use {takers}."
            )
        return given

    @staticmethod
    def _table(spectra: Any, wavelengths: Any) -> pd.DataFrame:
        """A table as it is, or an array with its columns named by wavelength."""
        table = columns.as_table(spectra)
        unnamed = table is not spectra or isinstance(table.columns, pd.RangeIndex)
        if not unnamed or wavelengths is None:
            return table
        wavelengths = np.asarray(wavelengths, dtype=float)
        if table.shape[1] != len(wavelengths):
            raise SeatrueError(
                f"These spectra have {table.shape[1]:,} channels, and the model takes "
                f"{span(wavelengths)}. Give spectra at those wavelengths."
            )
        return table.set_axis(wavelengths, axis=1)

    def _samples(self, table: pd.DataFrame, y: Any, groups: Any) -> Samples:
        named = [columns.find(table, name) if name else None for name in (self.sample, self.group)]
        ids, in_table = (None if name is None else table[name].to_numpy() for name in named)
        groups = in_table if groups is None else np.asarray(groups)
        self.target_, self.unit_ = str(self.target or getattr(y, "name", None) or "y"), ""
        if y is None:
            if self.target is None:
                raise SeatrueError("No lab values were given. Pass y, or name the target column.")
            named.append(columns.find(table, self.target))
            y, self.unit_ = columns.numbers(table, self.target), columns.unit(table, self.target)
            y = np.where(input_flags(table, self.target) < SUSPECT, y, np.nan)
        y = np.asarray(y, dtype=float).ravel()
        for what, given in (("lab values", y), ("groups", groups)):
            if given is not None and len(given) != len(table):
                raise SeatrueError(f"{len(table)} spectra have {len(given)} {what}. Give one each.")
        channels = find_channels(table, besides=named)
        self.channels_ = np.array(list(channels.values()))
        spectra, y = channel_values(table, list(channels)), np.where(np.isinf(y), np.nan, y)
        limits = self.wavelength_range
        samples = gather(spectra, self.channels_, y, ids, groups, limits, self.absorbance)
        samples.notes[:0] = [n for n in table.attrs.get("notes", ()) if n.startswith("Joined")]
        self.used_, self.n_features_in_ = samples.used, len(channels)
        rows = samples.rows[:: 1 + (len(samples.rows) - 1) // _EXAMPLE_ROWS]
        self.examples_ = pd.DataFrame(spectra[rows][:, self.used_], columns=self.wavelengths_)
        return samples

    @property
    def wavelengths_(self) -> np.ndarray:
        """The channels that the model reads, to which `coef_` belongs."""
        return self.channels_[self.used_]

    @property
    def scores_(self) -> pd.DataFrame:
        """RMSEC, RMSECV, RMSEP, r, RPD and bias, with a row for each method."""
        return self.findings_.scores

    def _wanted(self) -> list[float | None]:
        """The instrument's wavelengths, with None for those that the model does not read."""
        return [float(w) if u else None for w, u in zip(self.channels_, self.used_, strict=True)]

    def _spectra(self, X: Any) -> tuple[pd.DataFrame, np.ndarray]:
        table = self._table(X, self.channels_)
        spectra = channel_matrix(table, self._wanted())
        spectra = spectra if self.used_.all() else spectra[:, self.used_]
        return table, to_absorbance(spectra) if self.absorbance else spectra

    def predict(self, X: Any) -> np.ndarray:
        """A value for each spectrum, or NaN where a channel is empty."""
        spectra = self._spectra(X)[1]
        return self.predictor_.predict(spectra)

    def distances(self, X: Any) -> pd.DataFrame:
        """Each spectrum's leverage and residual, as shares of the limits that flag it."""
        table, spectra = self._spectra(X)
        shares = self.novelty_.distances(spectra)
        return pd.DataFrame(shares, index=table.index, columns=["leverage", "residual"])

    def outputs(self, table: pd.DataFrame) -> pd.DataFrame:
        table, spectra = self._spectra(table)
        with np.errstate(over="ignore", invalid="ignore"):  # absurd numbers end up flagged
            values = self.predictor_.predict(spectra)
            flags = np.where(self.novelty_.familiar(spectra, values), GOOD, SUSPECT)
        flags = np.maximum(flags, np.minimum(input_flags(table, self.field), BAD))
        result = output_columns(f"{self.target_}_predicted", values, self.uncertainty_, flags)
        return pd.DataFrame(result, index=table.index)

    def program(self, target: str = "pi", quantize: str = "int16x8") -> Program:
        if target == "micropython" and self.predictor_.has_kernels:
            raise SeatrueError(
                "The method auto uses kernels, which need more memory and precision than a "
                "MicroPython board has. Fit again with --method auto-linear, its linear form."
            )
        name, source = f"{self.target_}_predicted", self.field
        steps: list[Spec] = []
        if self.absorbance or not self.used_.all():
            source = ".spectrum"
            steps.append({"op": "spectrum", "input": self.field, "output": source})
            steps[0] |= {"absorbance": bool(self.absorbance)}
            steps[0] |= {"channels": array("I", np.flatnonzero(self.used_).tolist())}
        steps += self.predictor_.steps(source, name)
        steps.append(self.novelty_.step(SNV_NAME if self.novelty_.snv else source, name))
        spectrum = {"name": self.field, "size": len(self.used_), "wavelengths": self._wanted()}
        output = Output(name, self.sd_, self.rmsecv_, self.unit_, self.uncertainty_)
        note = f"The node needs a field {self.field!r} with {span(self.channels_)}, in file order."
        return Program(f"spectral {self.method}", [spectrum], steps, [output], notes=[note])

    def report(self) -> "Report":
        return findings.report(self)
