"""The compiled forward and backward pass. Only `kalman` imports it, on first use.

The smoother is the modified Bryson-Frazier form, which inverts no state covariance and so takes
singular ones. Covariances depend on what is missing and not on the values, so the tracks of a
batch share one recursion. The backward one is linear in its information matrix N, which is
therefore summed over the batch's tracks, whatever their lengths.

Results are preallocated and all else is a plain loop: array expressions would allocate at each
step and take several times longer to compile. Latents and variables come padded with zeros.
"""

import math

import numpy as np
from numba import njit

from seatrue.tracks.product import INNER, product


@njit(**INNER, fastmath={"contract"})
def _whitener(S: np.ndarray, seen: np.ndarray, out: np.ndarray) -> float:
    """The inverse Cholesky factor of S over the seen variables, with zeros for the others.

    Returns the logarithm of the normal density at zero.
    """
    size = len(S)
    density = 0.0
    for i in range(size):
        for j in range(size):
            out[i, j] = 0.0
        if not seen[i]:
            continue
        pivot = S[i, i]
        for j in range(i):
            if seen[j]:
                entry = 0.0
                for m in range(j + 1):
                    entry += out[j, m] * S[i, m]
                pivot -= entry * entry
                for m in range(j + 1):
                    out[i, m] -= entry * out[j, m]
        out[i, i] = 1.0
        scale = 1 / math.sqrt(pivot)
        for m in range(i + 1):
            out[i, m] *= scale
        density -= 0.5 * math.log(2 * math.pi * pivot)
    return density


@njit(**INNER)
def _add(out: np.ndarray, weight: float, other: np.ndarray) -> None:
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            out[i, j] += weight * other[i, j]


@njit(**INNER)
def _transpose(out: np.ndarray, other: np.ndarray) -> None:
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            out[i, j] = other[j, i]


@njit(**INNER)
def _symmetrise(matrix: np.ndarray) -> None:
    """Rounding would otherwise grow step by step."""
    for i in range(len(matrix)):
        for j in range(i):
            matrix[i, j] = matrix[j, i] = 0.5 * (matrix[i, j] + matrix[j, i])


@njit(cache=True, nogil=True)
def sweep(
    system: tuple[np.ndarray, ...],
    y: np.ndarray,
    seen: np.ndarray,
    rows: np.ndarray,
    batches: np.ndarray,
    slots: np.ndarray,
    means: np.ndarray,
    density: np.ndarray,
    white: np.ndarray,
    states: np.ndarray,
    factors: np.ndarray,
    smoothed: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Filter and smooth every batch. See `kalman.Packed` for the layout.

    Results: `means` (predicted, filtered and smoothed, by row); `white`, each row's whitened
    innovation, and `density`, each step's log density at zero; `smoothed[slots[step]]` gains the
    step's smoothed covariance; `sums` gains those of first and last steps, and the sum of N·A·Pf.
    `states` (P, Pf, A·Pf) and `factors` (whitened C and C·P) are left as the last batch had them.
    """
    A, Q, C, R, m0, P0, At, Ct = system
    p, k = C.shape
    x, xf, xs = means[0], means[1], means[2]
    S, whiten, M = np.empty((p, p)), np.empty((p, p)), np.empty((p, k))
    N, L, T, U = np.empty((k, k)), np.empty((k, k)), np.empty((k, k)), np.empty((k, k))
    widest = rows[1] - rows[0]
    e, r, r_part = np.empty((widest, p)), np.empty((widest, k)), np.empty((widest, k))
    for batch in range(len(batches) - 1):
        start, stop = batches[batch], batches[batch + 1]
        _transpose(states[0, 0], P0)
        for row in range(rows[start], rows[start + 1]):
            for i in range(k):
                x[row, i] = m0[0, i]
        for step in range(start, stop):
            t, low, high = step - start, rows[step], rows[step + 1]
            P, Pf, B = states[t, 0], states[t, 1], states[t, 2]
            G, W, error = factors[t, 0], factors[t, 1], e[: high - low]
            product(M, C, P, M, 1.0, 0.0)
            product(S, M, Ct, R, 1.0, 1.0)
            density[step] = _whitener(S, seen[step], whiten)
            product(G, whiten, C, G, 1.0, 0.0)
            product(W, whiten, M, W, 1.0, 0.0)
            product(Pf, W.T, W, P, -1.0, 1.0)
            product(B, A, Pf, B, 1.0, 0.0)
            now, after, u = x[low:high], xf[low:high], white[low:high]
            product(error, now, Ct, y[low:high], -1.0, 1.0)
            _transpose(S, whiten)
            product(u, error, S, u, 1.0, 0.0)
            product(after, u, W, now, 1.0, 1.0)
            if step + 1 < stop:
                P, then = states[t + 1, 0], x[high : rows[step + 2]]
                product(P, B, At, Q, 1.0, 1.0)
                _symmetrise(P)
                product(then, after, At, then, 1.0, 0.0)

        N.fill(0.0)
        going_on = 0  # how many of the batch's tracks have a next step
        for step in range(stop - 1, start - 1, -1):
            t, low, high = step - start, rows[step], rows[step + 1]
            Pf, B, G, W = states[t, 1], states[t, 2], factors[t, 0], factors[t, 1]
            count = high - low
            if count > going_on:
                r[going_on:count].fill(0.0)
                _add(sums[1], float(count - going_on), Pf)
            going_on, pull, part = count, r[:count], r_part[:count]
            product(xs[low:high], pull, B, xf[low:high], 1.0, 1.0)
            product(T, N, B, T, 1.0, 0.0)
            _add(sums[2], 1.0, T)
            product(U, B.T, T, Pf, -1.0, float(count))
            _add(smoothed[slots[step]], 1.0, U)
            if t == 0:
                _add(sums[0], 1.0, U)
                break
            product(M, W, At, M, 1.0, 0.0)
            product(L, M.T, G, A, -1.0, 1.0)
            product(part, pull, L, part, 1.0, 0.0)
            product(pull, white[low:high], G, part, 1.0, 1.0)
            product(T, N, L, T, 1.0, 0.0)
            product(N, L.T, T, N, 1.0, 0.0)
            product(N, G.T, G, N, float(count), 1.0)
