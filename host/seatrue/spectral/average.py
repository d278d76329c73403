"""The default method: a weighted average of ridge and kernel ridge over several preprocessings.

No one preprocessing suits every instrument, and picking the best by cross-validation chases
noise. So each member is tuned by itself, and weighted by (least MSE / its MSE)³.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from seatrue.spectral.classic import fit_ridge
from seatrue.spectral.predictor import Expansion, Fit, Part, Predictor, matern
from seatrue.spectral.preprocessing import View
from seatrue.spectral.ridge import PENALTIES, RidgePath, rms_by_column
from seatrue.validation import rms

LEAST_WEIGHT = 0.01  # lighter members would cost a node time, and change nothing
MOST_CENTERS = 800
_KERNEL_AXES = 32  # later components hold noise, and each costs a node a pass over the spectrum
_SEARCH_ROWS = 300
_DISTANCES = np.geomspace(0.12, 4, 7)  # r between two typical spectra
_KERNEL_PENALTIES = PENALTIES[6::2]


def members(views: Iterable[View], y: np.ndarray, split: np.ndarray, kernels: bool) -> list[Fit]:
    fits = []
    kinds = {"ridge": fit_ridge, "kernel ridge": fit_kernel} if kernels else {"ridge": fit_ridge}
    for view in views:
        if not len(view.axes.singular):  # as under SNV, when spectra differ in scale alone
            continue
        for kind, method in kinds.items():
            fit = method(view, y, split)
            fits.append(replace(fit, settings={"model": kind, "preprocessing": view.name}))
    return fits


def average(fits: list[Fit]) -> Fit:
    """One predictor from the members. Its settings hold their table, as "members"."""
    errors = np.column_stack([fit.errors for fit in fits])
    rmsecv = np.maximum(rms_by_column(errors), np.finfo(float).tiny)
    weights = (rmsecv.min() / rmsecv) ** 6
    weights[weights < LEAST_WEIGHT * weights.sum()] = 0
    weights /= weights.sum()
    parts: dict[bool, Part] = {}
    for weight, fit in zip(weights, fits, strict=True):
        if weight:
            (part,) = fit.predictor.parts
            total = parts.setdefault(part.snv, Part(part.snv, part.center, 0 * part.center))
            total.coefficients += weight * part.coefficients
            total.expansions += [replace(e, weights=weight * e.weights) for e in part.expansions]
    offset = float(weights @ [fit.predictor.offset for fit in fits])
    table = pd.DataFrame([fit.settings for fit in fits]).assign(RMSECV=rmsecv, weight=weights)
    return Fit(Predictor(offset, list(parts.values())), errors @ weights, {"members": table})


def fit_kernel(view: View, y: np.ndarray, split: np.ndarray) -> Fit:
    """Kernel ridge on the leading principal components, with its length and λ by RMSECV."""
    scores = view.axes.scores[:, :_KERNEL_AXES]
    typical = np.sqrt(2 * np.sum(scores**2) / len(y))
    order = np.random.default_rng(0).permutation(len(y))
    rows = order[:_SEARCH_ROWS]
    distances, folds = cdist(scores[rows], scores[rows]), pd.factorize(split[rows])[0]
    scale = min(
        _DISTANCES / typical,
        key=lambda scale: rms(kernel_ridge(matern(scale * distances), y[rows], folds)[2]),
    )
    scores = (scale * scores).astype(np.float32)
    chosen = order[:MOST_CENTERS] if len(y) > MOST_CENTERS else slice(None)
    weights, offset, errors = kernel_ridge(matern(cdist(scores, scores[chosen])), y, split, chosen)
    projection = view.folded(scale * view.axes.right[:, :_KERNEL_AXES]).astype(np.float32)
    expansion = Expansion(projection, scores[chosen], weights)
    part = Part(view.snv, view.center, 0 * view.center, [expansion])
    return Fit(Predictor(offset, [part]), errors, {})


def kernel_ridge(
    kernel: np.ndarray, y: np.ndarray, split: np.ndarray, centers: np.ndarray | slice = slice(None)
) -> tuple[np.ndarray, float, np.ndarray]:
    """Weights, offset and held-out errors at the best λ. `kernel` is rows by `centers`.

    With fewer centers than rows this is Nyström's approximation, in which every row still counts.
    """
    means = kernel.mean(axis=0)
    if len(means) == len(y):
        power, left = _eigen(kernel - means - means[:, None] + means.mean())
        back = left - left.mean(axis=0)
    else:
        power, vectors = _eigen(kernel[centers])
        whiten = vectors / np.sqrt(power)
        features = (kernel - means) @ whiten
        power, vectors = _eigen(features.T @ features)
        left, back = features @ (vectors / np.sqrt(power)), whiten @ vectors * np.sqrt(power)
    path = RidgePath(left, power, back, y - y.mean())
    penalties = _KERNEL_PENALTIES * path.top
    errors = path.held_out(penalties, split)
    best = rms_by_column(errors).argmin()
    weights = path.coefficients(penalties)[:, best]
    return weights, float(y.mean() - means @ weights), errors[:, best]


def _eigen(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    power, vectors = np.linalg.eigh(gram)
    real = power > 1e-12 * power[-1]
    return power[real], vectors[:, real]
