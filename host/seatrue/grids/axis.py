"""One coordinate of a grid: which of its nodes lie around a value, and with what weight."""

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
        self.size, self.period = len(values), period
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

    def onto(self, centres: np.ndarray, step: float) -> sparse.csr_array:
        """Weights (cells, nodes): the mean over each cell of a finer axis, else interpolation."""
        if self.step and step > 1.5 * self.step:
            count = round(step / self.step)
            offsets = ((np.arange(count) + 0.5) / count - 0.5) * step
        else:
            offsets = np.zeros(1)
        index, weights = self.bracket((centres[:, None] + offsets).ravel())
        cells = np.tile(np.repeat(np.arange(len(centres)), len(offsets)), 2)
        matrix = sparse.csr_array(
            (weights.ravel(), (cells, index.ravel())), shape=(len(centres), self.size)
        )
        matrix.eliminate_zeros()
        return matrix
