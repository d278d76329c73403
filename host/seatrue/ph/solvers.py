"""Softmax regression and linear SVMs by Newton's method.

With a handful of inputs a Newton step costs one pass over the rows, and a fit that starts from
that of another fold needs two or three. That makes the hundreds of fits behind a report cheap.
`z` is shaped (1 + inputs, rows), its first row ones. The intercept is not penalised.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg.lapack import dgesv

from seatrue_shared.steps.classes import pairs

_JITTER = 1e-10  # keeps the intercept finite where a fold lacks a class
_TOLERANCE = 1e-4  # of the loss. The step that gains less is still taken, and leaves far less.
_MOST_STEPS = 100
_CHUNK_ROWS = 2048

# The mean loss at a point, and a function that gives its gradient and Hessian there.
Local = tuple[float, Callable[[], tuple[np.ndarray, np.ndarray]]]
Loss = Callable[[np.ndarray], Local]


def _minimise(loss: Loss, start: np.ndarray, penalty: float) -> np.ndarray:
    """The minimum of loss + penalty / 2 · |slopes|², halving any step that gains too little."""
    is_slope = np.arange(start.size) % start.shape[-1] > 0
    ridge, theta = np.where(is_slope, penalty, _JITTER), start.ravel()
    diagonal = np.diag(ridge)
    value, derivatives = loss(theta)
    for _ in range(_MOST_STEPS):
        gradient, hessian = derivatives()
        gradient = gradient + ridge * theta
        step = dgesv(hessian + diagonal, gradient)[2]  # numpy's wrapper costs more than the solve
        gain = gradient @ step
        before = value + ridge @ theta**2 / 2
        if gain < _TOLERANCE * before + _JITTER:
            return (theta - step).reshape(start.shape)
        for _ in range(_MOST_STEPS):
            value, derivatives = loss(theta - step)
            if value + ridge @ (theta - step) ** 2 / 2 <= before - gain / 100:
                break
            step, gain = step / 2, gain / 2
        theta = theta - step
    return theta.reshape(start.shape)


def log_softmax(scores: np.ndarray) -> np.ndarray:
    """Log probabilities of scores shaped (classes, rows)."""
    scores = scores - scores.max(axis=0)
    return scores - np.log(np.exp(scores).sum(axis=0))


def softmax(
    z: np.ndarray, labels: np.ndarray, weights: np.ndarray, penalty: float, start: np.ndarray
) -> np.ndarray:
    """A row for each class, minimising mean cross-entropy + λ / 2 · |θ|². `weights` is by class."""
    count, width = start.shape
    own = labels, np.arange(len(labels))
    share = weights[labels] / weights[labels].sum()

    def loss(theta: np.ndarray) -> Local:
        logs = log_softmax(theta.reshape(start.shape) @ z)

        def derivatives() -> tuple[np.ndarray, np.ndarray]:
            p, rooted = np.exp(logs), z * np.sqrt(share)
            hessian = np.zeros((count * width, count * width))
            diagonal = np.zeros((count * width, width))
            for first in range(0, len(labels), _CHUNK_ROWS):
                at = slice(first, first + _CHUNK_ROWS)
                spread = (p[:, None, at] * rooted[:, at]).reshape(count * width, -1)
                hessian -= spread @ spread.T
                diagonal += spread @ rooted[:, at].T
            for first in range(0, count * width, width):
                at = slice(first, first + width)
                hessian[at, at] += diagonal[at]
            p[own] -= 1
            return ((p * share) @ z.T).ravel(), hessian

        return -logs[own] @ share, derivatives

    return _minimise(loss, start, penalty)


def one_against_one(
    z: np.ndarray, labels: np.ndarray, weights: np.ndarray, cost: float, start: np.ndarray
) -> np.ndarray:
    """A row for each pair of classes, minimising |w|² / 2 + C · Σ weight · (hinge loss)²."""
    members = [z.compress(labels == i, axis=1) for i in range(len(weights))]
    planes, rows = np.zeros_like(start), np.bincount(labels, minlength=len(weights))
    for i, (low, high) in enumerate(pairs(len(weights))):
        if total := weights[low] * rows[low] + weights[high] * rows[high]:
            # With the lower class negated, every row wants a score of 1 or more.
            signed = np.concatenate([-members[low], members[high]], axis=1)
            roots = np.sqrt(weights[[low, high]] / total).repeat(rows[[low, high]])
            signed *= roots
            planes[i] = _minimise(_squared_hinge(signed, roots), start[i], 1 / (cost * total))
    return planes


def _squared_hinge(z: np.ndarray, margins: np.ndarray) -> Loss:
    def loss(w: np.ndarray) -> Local:
        slack = np.maximum(margins - w @ z, 0)

        def derivatives() -> tuple[np.ndarray, np.ndarray]:
            return -2 * (z @ slack), 2 * ((z * np.sign(slack)) @ z.T)

        return slack @ slack, derivatives

    return loss
