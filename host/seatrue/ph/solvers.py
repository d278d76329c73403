"""Softmax regression and linear SVMs by Newton's method.

With a handful of inputs a Newton step costs one pass over the rows, and a fit that starts from
that of another fold needs two or three. That makes the hundreds of fits behind a report cheap.
`z` is shaped (1 + inputs, rows), its first row ones. The intercept is not penalised.
"""

from collections.abc import Callable

import numpy as np

from seatrue_shared.steps.classes import pairs

_JITTER = 1e-10  # keeps the intercept finite where a fold lacks a class
_TOLERANCE = 1e-10
_MOST_STEPS = 100
_CHUNK_ROWS = 2048

# The mean loss at a point, and a function that gives its gradient and Hessian there.
Loss = Callable[[np.ndarray], tuple[float, Callable[[], tuple[np.ndarray, np.ndarray]]]]


def _minimise(loss: Loss, start: np.ndarray, penalty: float) -> np.ndarray:
    """The minimum of loss + penalty / 2 · |slopes|², halving any step that gains too little."""
    ridge = np.full(start.shape, penalty)
    ridge[..., 0] = _JITTER
    ridge, theta = ridge.ravel(), start.ravel()
    value, derivatives = loss(theta)
    for _ in range(_MOST_STEPS):
        gradient, hessian = derivatives()
        gradient = gradient + ridge * theta
        step = np.linalg.solve(hessian + np.diag(ridge), gradient)
        gain = gradient @ step
        before = value + ridge @ theta**2 / 2
        while gain > _TOLERANCE:
            value, derivatives = loss(theta - step)
            if value + ridge @ (theta - step) ** 2 / 2 <= before - gain / 100:
                break
            step, gain = step / 2, gain / 2
        else:
            break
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

    def loss(theta: np.ndarray) -> tuple[float, Callable[[], tuple[np.ndarray, np.ndarray]]]:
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
    planes = np.zeros_like(start)
    for i, (low, high) in enumerate(pairs(len(weights))):
        if total := sum(weights[c] * members[c].shape[1] for c in (low, high)):
            sides = [
                (members[c], sign, weights[c] / total) for c, sign in ((low, -1.0), (high, 1.0))
            ]
            planes[i] = _minimise(_squared_hinge(sides), start[i], 1 / (cost * total))
    return planes


def _squared_hinge(sides: list[tuple[np.ndarray, float, float]]) -> Loss:
    def loss(w: np.ndarray) -> tuple[float, Callable[[], tuple[np.ndarray, np.ndarray]]]:
        slacks = [np.maximum(1 - (sign * w) @ z, 0) for z, sign, _ in sides]

        def derivatives() -> tuple[np.ndarray, np.ndarray]:
            gradient, hessian = np.zeros(len(w)), np.zeros((len(w), len(w)))
            for (z, sign, weight), slack in zip(sides, slacks, strict=True):
                gradient -= 2 * weight * sign * (z @ slack)
                hessian += 2 * weight * ((z * (slack > 0)) @ z.T)
            return gradient, hessian

        return sum(side[2] * (s @ s) for side, s in zip(sides, slacks, strict=True)), derivatives

    return loss
