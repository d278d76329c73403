"""The compiled forward and backward pass. Only `kalman` imports it, on first use.

The smoother is the modified Bryson-Frazier form, which inverts no state covariance and so takes
singular ones. Covariances depend on what is missing and not on the values, so the tracks of a
batch share one recursion. The backward one is linear in its information matrix N, which is
therefore summed over the batch's tracks, whatever their lengths.

Every product goes to BLAS with its result preallocated, and all else is a plain loop: array
expressions would allocate at each step and take several times longer to compile.
"""

import math

import numpy as np
from numba import njit


@njit(cache=True, error_model="numpy", fastmath={"reassoc", "contract"})
def _whitener(S: np.ndarray, R: np.ndarray, seen: np.ndarray, out: np.ndarray) -> float:
    """The inverse Cholesky factor of S + R over the seen variables, with zeros for the others.

    Returns the logarithm of the normal density at zero.
    """
    size = len(S)
    density = 0.0
    for i in range(size):
        for j in range(size):
            out[i, j] = 0.0
        if not seen[i]:
            continue
        pivot = S[i, i] + R[i, i]
        for j in range(i):
            if seen[j]:
                entry = 0.0
                for m in range(j + 1):
                    entry += out[j, m] * (S[i, m] + R[i, m])
                pivot -= entry * entry
                for m in range(j + 1):
                    out[i, m] -= entry * out[j, m]
        out[i, i] = 1.0
        scale = 1 / math.sqrt(pivot)
        for m in range(i + 1):
            out[i, m] *= scale
        density -= 0.5 * math.log(2 * math.pi * pivot)
    return density


@njit(cache=True)
def _combine(out: np.ndarray, a: float, first: np.ndarray, b: float, second: np.ndarray) -> None:
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            out[i, j] = a * first[i, j] + b * second[i, j]


@njit(cache=True)
def _symmetric_sum(out: np.ndarray, first: np.ndarray, b: float, second: np.ndarray) -> None:
    """first + b * second, made exactly symmetric: rounding would otherwise grow step by step."""
    for i in range(len(out)):
        for j in range(i + 1):
            out[i, j] = out[j, i] = first[i, j] + 0.5 * b * (second[i, j] + second[j, i])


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
    A, Q, C, R, m0, P0 = system
    p, k = C.shape
    At, Ct = A.T.copy(), C.T.copy()
    x, xf, xs = means[0], means[1], means[2]
    S, whiten, M = np.empty((p, p)), np.empty((p, p)), np.empty((p, k))
    N, L, T, U = np.empty((k, k)), np.empty((k, k)), np.empty((k, k)), np.empty((k, k))
    widest = rows[1] - rows[0]
    e, r, r_part = np.empty((widest, p)), np.empty((widest, k)), np.empty((widest, k))
    for batch in range(len(batches) - 1):
        start, stop = batches[batch], batches[batch + 1]
        _symmetric_sum(states[0, 0], P0, 0.0, P0)
        for row in range(rows[start], rows[start + 1]):
            for i in range(k):
                x[row, i] = m0[0, i]
        for step in range(start, stop):
            t, low, high = step - start, rows[step], rows[step + 1]
            P, Pf, B = states[t, 0], states[t, 1], states[t, 2]
            G, W, error = factors[t, 0], factors[t, 1], e[: high - low]
            np.dot(C, P, M)
            np.dot(M, Ct, S)
            density[step] = _whitener(S, R, seen[step], whiten)
            np.dot(whiten, C, G)
            np.dot(whiten, M, W)
            np.dot(W.T, W, T)
            _symmetric_sum(Pf, P, -1.0, T)
            now, after, u = x[low:high], xf[low:high], white[low:high]
            np.dot(now, Ct, error)
            _combine(error, 1.0, y[low:high], -1.0, error)
            np.dot(error, whiten.T, u)
            np.dot(u, W, after)
            _combine(after, 1.0, after, 1.0, now)
            np.dot(A, Pf, B)
            if step + 1 < stop:
                np.dot(B, At, T)
                _symmetric_sum(states[t + 1, 0], Q, 1.0, T)
                np.dot(after[: rows[step + 2] - high], At, x[high : rows[step + 2]])

        N.fill(0.0)
        going_on = 0  # how many of the batch's tracks have a next step
        for step in range(stop - 1, start - 1, -1):
            t, low, high = step - start, rows[step], rows[step + 1]
            Pf, B, G, W = states[t, 1], states[t, 2], factors[t, 0], factors[t, 1]
            count = high - low
            for row in range(going_on, count):
                for i in range(k):
                    r[row, i] = 0.0
            pull, part, best = r[:count], r_part[:count], xs[low:high]
            np.dot(pull, B, best)
            _combine(best, 1.0, best, 1.0, xf[low:high])
            np.dot(N, B, T)
            _combine(sums[2], 1.0, sums[2], 1.0, T)
            np.dot(B.T, T, U)
            _combine(U, float(count), Pf, -1.0, U)
            total = smoothed[slots[step]]
            _combine(total, 1.0, total, 1.0, U)
            if count > going_on:
                _combine(sums[1], 1.0, sums[1], float(count - going_on), Pf)
            going_on = count
            if t == 0:
                _combine(sums[0], 1.0, sums[0], 1.0, U)
                break
            np.dot(W, At, M)
            np.dot(M.T, G, L)
            _combine(L, 1.0, A, -1.0, L)
            np.dot(pull, L, part)
            np.dot(white[low:high], G, pull)
            _combine(pull, 1.0, pull, 1.0, part)
            np.dot(N, L, T)
            np.dot(L.T, T, U)
            np.dot(G.T, G, T)
            _symmetric_sum(N, U, float(count), T)
