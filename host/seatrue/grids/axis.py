"""One coordinate of a grid: which of its nodes lie around a value, and with what weight."""

from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

_SNAP = 1e-3  # of a step: single-precision coordinates miss their nominal values by less
_GAP_STEPS = 3.5  # a hole wider than this is outside the grid, not a place to interpolate


class Axis:
    """Nodes in any order. With a `period`, values wrap round, as longitudes do.

    The first and last node, and those beside a hole, reach `reach` beyond themselves: half a
    step, unless told.
    """

    def __init__(
        self, values: ArrayLike, period: float | None = None, reach: float | None = None
    ) -> None:
        values = np.asarray(values, dtype=float)
        self.period = period
        nodes, index = np.unique(values % period if period else values, return_index=True)
        if period:  # start after the widest gap, wherever the file's own seam lies
            first = (np.diff(nodes, append=nodes[0] + period).argmax() + 1) % len(nodes)
            nodes, index = np.roll(nodes, -first), np.roll(index, -first)
            nodes = nodes[0] + (nodes - nodes[0]) % period
        self.step = float(np.median(np.diff(nodes))) if len(nodes) > 1 else 0.0
        self.reach = self.step / 2 if reach is None else reach
        self.closed = False
        if period and nodes[0] + period - nodes[-1] < 1.5 * self.step:
            self.closed = True
            nodes, index = np.append(nodes, nodes[0] + period), np.append(index, index[0])
        self.nodes, self.index = nodes, index

    def bracket(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Two nodes' positions in the file and their weights, each (2, len(x)). Outside, zeros."""
        nodes = self.nodes
        if self.period:
            start = nodes[0] - (0 if self.closed else self.reach * (1 + _SNAP))
            x = start + (x - start) % self.period
        low = np.clip(np.searchsorted(nodes, x, side="right") - 1, 0, max(len(nodes) - 2, 0))
        high = np.minimum(low + 1, len(nodes) - 1)
        width = nodes[high] - nodes[low]
        share = np.clip((x - nodes[low]) / np.where(width > 0, width, 1), 0, 1)
        hole = width > _GAP_STEPS * self.step
        share = np.where(hole | (np.abs(share - 0.5) > 0.5 - _SNAP), share.round(), share)
        nearest = np.minimum(np.abs(x - nodes[low]), np.abs(x - nodes[high]))
        between = ~hole & (x >= nodes[low]) & (x <= nodes[high])
        inside = between | (nearest <= self.reach * (1 + _SNAP))
        return self.index[np.stack([low, high])], np.where(inside, [1 - share, share], 0.0)

    def onto(self, centres: np.ndarray, step: float) -> tuple[sparse.csr_array, slice]:
        """Weights (cells, nodes) of a span of the file's nodes, which is empty if none is near.

        They give the mean over each cell of a finer axis, and else interpolate.
        """
        return _onto(self, centres.astype(float).tobytes(), step)


@lru_cache(maxsize=512)  # a map asks the same of every month
def _onto(axis: Axis, centres_bytes: bytes, step: float) -> tuple[sparse.csr_array, slice]:
    centres = np.frombuffer(centres_bytes)
    count = round(step / axis.step) if step > 1.5 * axis.step > 0 else 1
    offsets = ((np.arange(count) + 0.5) / count - 0.5) * step
    index, weights = axis.bracket((centres[:, None] + offsets).ravel())
    used = weights > 0
    cells, nodes = np.nonzero(used)[1] // count, index[used]
    span = slice(nodes.min(), nodes.max() + 1) if len(nodes) else slice(0, 0)
    shape = len(centres), span.stop - span.start
    return sparse.csr_array((weights[used], (cells, nodes - span.start)), shape=shape), span
