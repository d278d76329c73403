"""What a fit found out, kept in the model file, and the report that shows it."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from seatrue.channels import listed, span
from seatrue.report import BLUE, GREY, ORANGE, Report, labelled, thinned
from seatrue.spectral.merit import channel_noise, figures_of_merit
from seatrue.spectral.methods import score_table
from seatrue.spectral.predictor import Fit
from seatrue.spectral.samples import Samples
from seatrue.storage import stored

if TYPE_CHECKING:
    from seatrue.spectral.calibration import SpectralCalibration

_NO_SKILL = 0.9  # RMSECV over the deviation of the lab values
_SYMBOLS = {"components": "h", "penalty": "λ", "basis_size": "splines", "order": "penalty order"}
_SPLITS = {"third": "every third", "random": "at random", "group": "by group"}


@stored("spectral.findings")
@dataclass
class Findings:
    """Scores, curves and `points` come from the fits that did not see the held-out samples."""

    scores: pd.DataFrame
    merit: pd.DataFrame
    settings: dict[str, str]
    curves: dict[str, dict[str, tuple[np.ndarray, np.ndarray]]]
    points: pd.DataFrame
    mean_spectrum: np.ndarray
    noise: float
    notes: list[str]


def collect(
    model: "SpectralCalibration", samples: Samples, fits: dict[str, Fit], held: np.ndarray
) -> Findings:
    x, y, own = samples.x, samples.y, fits[model.method]
    mean, noise = x.mean(axis=0), channel_noise(samples, model.wavelengths_)
    centred = x[:: 1 + len(x) // 1000] - mean
    merit = {
        name: figures_of_merit(fit.predictor.slope(mean), centred, noise)
        for name, fit in fits.items()
    }
    predicted = own.predictor.predict(x)
    predicted[~held] = y[~held] - own.errors
    points = pd.DataFrame({"measured": y, "predicted": predicted, "held_out": held})
    notes = [f"{len(y):,} samples, {span(model.wavelengths_)}.", *samples.notes]
    if held.any():
        how = _SPLITS.get(str(model.split), "by Kennard-Stone")
        if model.split == "third" and samples.units.max() + 1 < len(y):
            how += " set of rows that stay together"
        notes.append(
            f"The table's models were fitted on {np.sum(~held):,} samples and scored on the other "
            f"{held.sum():,} ({how}). The saved model was then fitted on all."
        )
    strays = model.novelty_.distances(samples.scans).max(axis=1) > 1
    if strays.any():
        notes.append(
            f"Unlike the rest, but fitted: data rows {listed(samples.rows[strays] + 1)}. "
            "Remove any that are spoilt."
        )
    return Findings(
        score_table(fits, x, y, held),
        pd.DataFrame.from_dict(merit, orient="index").rename_axis("method"),
        {name: _in_words(fit.settings) for name, fit in fits.items()},
        {name: fit.curves for name, fit in fits.items()},
        points.sort_values("held_out")[thinned(len(y))].reset_index(drop=True),
        mean,
        noise,
        notes,
    )


def _in_words(settings: dict[str, Any]) -> str:
    if "members" in settings:
        return f"average of {np.count_nonzero(settings['members']['weight'])} models"
    return ", ".join(f"{_SYMBOLS.get(name, name)} {value:.3g}" for name, value in settings.items())


def report(model: "SpectralCalibration") -> Report:
    found, unit = model.findings_, f" {model.unit_}" if model.unit_ else ""
    page = Report(
        f"Spectral calibration of {model.target_}",
        *found.notes,
        f"Saved model: {model.method} ({_in_words(model.settings_)}). Its RMSECV is "
        f"{model.rmsecv_:.3g}{unit}, and its 90% interval ±{model.uncertainty_:.3g}{unit}.",
    )
    if model.rmsecv_ > _NO_SKILL * model.sd_:
        page.summary.append(
            "Warning: on held-out samples, these spectra do hardly better than the mean lab "
            "value. Check that each lab value stands beside its own spectrum."
        )
    scores = found.scores.copy()
    if "r" in scores:  # three digits would show every good calibration as 1
        scores["r"] = scores["r"].map("{:.4f}".format, na_action="ignore")
    page.table(
        "Methods",
        scores.reset_index(),
        "RMSEC is the error on the fitted samples and RMSECV that of cross-validation, which chose "
        "the settings. RMSEP, r, RPD (standard deviation over RMSEP) and bias are on held-out "
        "samples: trust these. PSR-NAS is cross-validated in at most ten folds.",
        headline=True,
    )
    label = labelled(model.target_, model.unit_)
    page.figure("Predicted against measured", partial(_draw_points, found.points, label), height=4)
    if any(found.curves.values()):
        page.figure(
            "RMSECV against λ and h",
            partial(_draw_curves, found.curves),
            "A dot marks each choice. λ is given as a multiple of the chosen one, and each h of "
            "PSR-NAS has its own best λ.",
        )
    page.figure(
        "Coefficients",
        partial(_draw_coefficients, model),
        "How much the saved model's estimate changes with each channel, at the mean spectrum. "
        "Preprocessing is included.",
        height=4,
    )
    page.table(
        "Figures of merit",
        found.merit.reset_index().assign(settings=list(found.settings.values())),
        "Sensitivity is the net analyte signal for one unit of analyte. Selectivity is its share "
        "of the spectra's variation. The detection limit is 3.3 times the noise of a channel "
        f"({found.noise:.2g}) over the sensitivity: it counts instrument noise alone, and RMSEP "
        "is nearer to what real samples allow.",
    )
    if "members" in model.settings_:
        page.table("Members of the saved average", model.settings_["members"])
    return page


def _draw_points(points: pd.DataFrame, label: str, figure: Any) -> None:
    left, right = figure.subplots(1, 2)
    for held, name, color in ((False, "cross-validated", BLUE), (True, "held out", ORANGE)):
        some = points[points["held_out"] == held]
        if len(some):
            style = {"s": 14, "color": color, "alpha": 0.75, "linewidths": 0}
            left.scatter(some["measured"], some["predicted"], label=name, **style)
            right.scatter(some["measured"], some["predicted"] - some["measured"], **style)
    left.axline((points["measured"].mean(),) * 2, slope=1, color=GREY, linewidth=0.8)
    right.axhline(0, color=GREY, linewidth=0.8)
    left.set(xlabel=f"measured {label}", ylabel="predicted")
    right.set(xlabel=f"measured {label}", ylabel="predicted − measured")
    left.legend()


def _draw_curves(curves: dict[str, dict[str, tuple[np.ndarray, np.ndarray]]], figure: Any) -> None:
    panels = dict(zip(("penalty", "components"), figure.subplots(1, 2, sharey=True), strict=True))
    least = []
    for i, (method, its_curves) in enumerate((m, c) for m, c in curves.items() if c):
        for name, (tried, rmsecv) in its_curves.items():
            best = int(rmsecv.argmin())
            tried = tried / tried[best] if name == "penalty" else tried
            panels[name].plot(tried, rmsecv, "-o", markevery=[best], color=f"C{i}", label=method)
            least.append(rmsecv[best])
    panels["penalty"].set(xscale="log", xlim=(1e-4, 1e4), xlabel="λ / chosen λ", ylabel="RMSECV")
    top = min(3 * max(least), panels["penalty"].get_ylim()[1])
    panels["penalty"].set_ylim(max(0, min(least) - 0.1 * (top - min(least))), top)
    panels["components"].set(xlabel="components, h")
    panels["components"].locator_params(axis="x", integer=True)
    for panel in panels.values():
        if panel.lines:
            panel.legend()


def _draw_coefficients(model: "SpectralCalibration", figure: Any) -> None:
    top, bottom = figure.subplots(2, 1, sharex=True, height_ratios=[1, 2])
    order = np.argsort(model.wavelengths_)
    top.plot(model.wavelengths_[order], model.findings_.mean_spectrum[order], color=GREY)
    top.set(ylabel="mean absorbance" if model.absorbance else "mean spectrum")
    bottom.axhline(0, color=GREY, linewidth=0.8)
    bottom.plot(model.wavelengths_[order], model.coef_[order])
    bottom.set(xlabel="wavelength", ylabel="coefficient")
