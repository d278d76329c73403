"""An ensemble of LSTMs (Hochreiter and Schmidhuber 1997) that runs as a causal stream.

    i, f, o = σ(·), g = tanh(·) of [x, h] W + b;  c = clip(f c + i g);  h = o tanh(c)

The cell is held within ±CELL_LIMIT in training, here and on a node. Otherwise a year at a steady
input could take it past any range that integers were calibrated for.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag

from seatrue.networks.graph import Graph, Tensor, sigmoid
from seatrue.networks.scaling import Scaling
from seatrue.program import Spec, floats
from seatrue.storage import stored

CELL_LIMIT = 4.0
_STRETCH = 128  # rows
_SHORTEST_LANE = 16  # stretches
_MOST_LANES = 48
_SETTLED = 1e-10
_COLD_STARTS = 16
_INPUT_COPIES = 4

Layer = tuple[np.ndarray, np.ndarray]


@stored("networks.lstm")
@dataclass
class Lstm:
    """`layers` has members first, gates in the order i, f, o, g, and the output layer last.

    `calibration` is a stretch of scaled training rows.
    """

    layers: list[Layer]
    scaling: Scaling
    gain: float
    calibration: np.ndarray

    def predict(self, x: np.ndarray, fresh: np.ndarray) -> np.ndarray:
        """The members' mean for complete rows in order. Memory is cleared at `fresh` rows.

        A loop over rows would be slow, so lanes start cold along the record and run side by side,
        a stretch at a time. Each runs on into the next lane's rows and redoes them, until it finds
        the state that was already there. A network forgets, so that comes soon.
        """
        length = int(np.clip(len(x), 1, _STRETCH))
        count = -(-len(x) // length)
        rows = np.minimum(np.arange(count * length), len(x) - 1).reshape(count, length).T
        scaled, go_on, stream = self.scaling.apply(x)[rows], ~fresh[rows], _Stream(self)
        starts, result = stream.zeros(count) + np.inf, np.empty(rows.shape)
        at = np.arange(0, count, max(_SHORTEST_LANE, count // _MOST_LANES))
        starts[:, :, at] = 0
        while len(at):
            state = starts[:, :, at]
            result[:, at] = stream.run(scaled[:, at], state, go_on[:, at])
            state, at = state[:, :, at + 1 < count], at[at + 1 < count] + 1
            moved = np.abs(state - starts[:, :, at]).max(axis=(0, 1, 3)) > _SETTLED
            starts[:, :, at] = state
            at = at[moved]
        return self.gain * result.T.ravel()[: len(x)]

    def warm_up(self, tolerance: float, longest: int) -> int:
        """The samples after which a cold start is within `tolerance` (RMS) of a running one."""
        x, stream = self.calibration, _Stream(self)
        longest = min(longest, len(x) // 3)
        firsts = np.linspace(0, len(x) - 2 * longest, _COLD_STARTS).astype(int)
        rows = np.tile(firsts, 2) + np.arange(2 * longest)[:, None]
        go_on = np.ones(rows.shape, dtype=bool)
        go_on[longest, _COLD_STARTS:] = False
        running, cold = np.split(stream.run(x[rows], stream.zeros(len(rows.T)), go_on), 2, axis=1)
        errors = self.gain * np.sqrt(np.mean((cold - running)[longest:] ** 2, axis=1))
        return int(np.flatnonzero(errors > tolerance).max(initial=-1)) + 1

    def step(self, inputs: list[str], output: str, quantize: str = "int16x8") -> Spec:
        """One time step of the whole ensemble as a `tflite` step, with h and c as its state."""
        graph, stream = Graph(quantize), _Stream(self)
        state = stream.zeros(1)
        before = np.empty((len(self.calibration), *state[:, :, 0].shape))
        for t, row in enumerate(self.calibration):
            before[t] = state[:, :, 0]
            stream.advance(row[None], state)
        x = graph.input("inputs", self.scaling.for_graph(self.calibration))
        ends: dict[str, Tensor] = {}
        for n, (w, b) in enumerate(stream.cells):
            copies = 1
            if n == 0:
                w, b = self.scaling.first_layer(w, b)
                # Inputs use little of their range, so their weights are large and would coarsen
                # the grid of all the others. Several copies of the inputs share them out.
                copies, (ours, rest) = _INPUT_COPIES, np.split(w, [-stream.units])
                w = np.vstack([*[ours / copies] * copies, rest])
            h = graph.input(f"h{n}", before[:, n, 0])
            c = graph.input(f"c{n}", before[:, n, 1], CELL_LIMIT)
            both, gates = graph.join([*[x] * copies, h]), 3 * stream.units
            i, f, o = graph.split(graph.dense(both, w[:, :gates], b[:gates], "sigmoid"), 3)
            g = graph.dense(both, w[:, gates:], b[gates:], "tanh")
            c = graph.add(graph.multiply(f, c, CELL_LIMIT), graph.multiply(i, g, 1), CELL_LIMIT)
            x = graph.multiply(o, graph.tanh(c), 1)
            ends |= {f"next_h{n}": x, f"next_c{n}": c}
        return {
            "op": "tflite",
            "model": graph.write({"output": graph.dense(x, *stream.last), **ends}),
            "inputs": inputs,
            **self.scaling.step_keys(),
            "outputs": [output],
            "gain": floats([self.gain]),
            "offset": floats([0]),
            "state": [[i, i] for i in range(1, 1 + len(ends))],
        }


class _Stream:
    """The members as one wide network. Its state is shaped (layers, h and c, lanes, units)."""

    def __init__(self, net: Lstm) -> None:
        *cells, (last, last_bias) = net.layers
        members, units, _ = last.shape
        self.units = members * units
        self.last = (last.reshape(-1, 1) / members, last_bias.mean(axis=0))
        self.cells: list[Layer] = []
        for n, (w, b) in enumerate(cells):
            gates = [
                np.vstack(
                    [
                        block_diag(*gate[:, :-units]) if n else np.hstack([*gate[:, :-units]]),
                        block_diag(*gate[:, -units:]),
                    ]
                )
                for gate in np.split(w.astype(float), 4, axis=2)
            ]
            self.cells.append((np.hstack(gates), b.reshape(members, 4, -1).swapaxes(0, 1).ravel()))

    def zeros(self, lanes: int) -> np.ndarray:
        return np.zeros((len(self.cells), 2, lanes, self.units))

    def advance(self, x: np.ndarray, state: np.ndarray) -> np.ndarray:
        """Change `state` by one row of each lane, and return the top layer's h."""
        n = self.units
        for (w, b), (h, c) in zip(self.cells, state, strict=True):
            z = np.concatenate([x, h], axis=1) @ w + b
            gates = sigmoid(z[:, : 3 * n])
            c *= gates[:, n : 2 * n]
            c += gates[:, :n] * np.tanh(z[:, 3 * n :])
            c.clip(-CELL_LIMIT, CELL_LIMIT, out=c)
            x = np.multiply(gates[:, 2 * n :], np.tanh(c), out=h)
        return x

    def run(self, x: np.ndarray, state: np.ndarray, go_on: np.ndarray) -> np.ndarray:
        """Outputs shaped (time, lanes), from inputs shaped (time, lanes, inputs)."""
        result, (w, b) = np.empty(go_on.shape), self.last
        for t, unbroken in enumerate(np.all(go_on, axis=1)):
            if not unbroken:
                state[:, :, ~go_on[t]] = 0
            result[t] = self.advance(x[t], state) @ w[:, 0]
        return result + b
