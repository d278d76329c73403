"""Rounds a layer's weights to eight bits so that its outputs, not its weights, change least.

Inputs are correlated. So the weights are rounded one input at a time, and those not yet rounded
are moved to cancel each error: optimal brain quantization, in the Cholesky form of Frantar,
Ashkboos, Hoefler and Alistarh 2023 (GPTQ). The bias then takes up the mean error that is left.
"""

import numpy as np

_LARGEST = 127
_DAMPING = 1e-3  # of the inputs' mean variance: new rows stray from the calibration rows' subspace


def round_layer(
    x: np.ndarray, weights: np.ndarray, bias: np.ndarray, least_scale: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Whole-number weights (inputs, units), a scale for each unit, and the corrected bias."""
    scale = np.maximum(np.abs(weights).max(axis=0) / _LARGEST, least_scale)
    mean = x.mean(axis=0)
    covariance = (x - mean).T @ (x - mean) / len(x)
    variance = np.diag(covariance)
    covariance = covariance + (_DAMPING * variance.mean() + 1e-12) * np.eye(len(mean))
    order = np.argsort(-variance, kind="stable")  # the last has no help, so let it matter least
    factor = np.linalg.cholesky(np.linalg.inv(covariance[np.ix_(order, order)])).T
    left = weights[order] / scale
    whole = np.empty_like(left)
    for i, row in enumerate(order):
        whole[row] = np.clip(np.rint(left[i]), -_LARGEST, _LARGEST)
        left[i:] -= np.outer(factor[i, i:] / factor[i, i], left[i] - whole[row])
    return whole, scale, bias + mean @ (weights - whole * scale)
