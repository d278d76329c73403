"""An ensemble of multilayer perceptrons with one output."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from seatrue.networks.graph import Graph
from seatrue.networks.scaling import Scaling
from seatrue.networks.settings import check_counts, check_rates
from seatrue.program import Spec, floats
from seatrue.progress import track
from seatrue.storage import stored
from seatrue_shared.errors import SeatrueError
from seatrue_shared.names import unknown

_ACTIVATIONS = {"relu": lambda x: np.maximum(x, 0, out=x), "tanh": lambda x: np.tanh(x, out=x)}
_SCALINGS = ("standard", "minmax")
_CHUNK_ROWS = 2048
_CALIBRATION_ROWS = 3000


@stored("networks.mlp")
@dataclass
class Mlp:
    """`curve` is the training RMSE in each epoch. `calibration` holds scaled training rows."""

    layers: list[tuple[np.ndarray, np.ndarray]]  # (members, inputs, units) and (members, units)
    activation: str
    scaling: Scaling
    offset: float
    gain: float
    curve: np.ndarray
    calibration: np.ndarray

    def predict(self, x: np.ndarray) -> np.ndarray:
        """The members' mean for each row, or NaN where an input is."""
        return self.member_predictions(x).mean(axis=0)

    def member_predictions(self, x: np.ndarray) -> np.ndarray:
        """Shaped (members, rows)."""
        result = np.empty((len(self.layers[0][0]), len(x)))
        for start in range(0, len(x), _CHUNK_ROWS):
            rows = slice(start, start + _CHUNK_ROWS)
            scaled = self.scaling.apply(x[rows])
            for member, out in enumerate(result):
                h = scaled
                for w, b in self.layers[:-1]:
                    h = _ACTIVATIONS[self.activation](h @ w[member] + b[member])
                w, b = self.layers[-1]
                out[rows] = h @ w[member, :, 0] + b[member]
        return self.offset + self.gain * result

    def step(self, inputs: list[str], output: str, quantize: str = "int16x8") -> Spec:
        """The whole ensemble as one `tflite` step."""
        graph = Graph(quantize)
        x = graph.input("inputs", self.scaling.for_graph(self.calibration))
        *hidden, (last, last_bias) = self.layers
        tops = []
        for member in range(len(last)):
            h = x
            for w, b in hidden:
                layer = (w[member], b[member])
                if h is x:
                    layer = self.scaling.first_layer(*layer)
                h = graph.dense(h, *layer, self.activation)
            tops.append(h)
        y = graph.dense(graph.join(tops), last.reshape(-1, 1) / len(last), last_bias.mean(axis=0))
        return {
            "op": "tflite",
            "model": graph.write({"output": y}),
            "inputs": inputs,
            **self.scaling.step_keys(),
            "outputs": [output],
            "gain": floats([self.gain]),
            "offset": floats([self.offset]),
        }


def fit_mlp(
    x: np.ndarray,
    y: np.ndarray,
    *,
    hidden: Sequence[int] = (64, 64),
    activation: str = "relu",
    dropout: float | Sequence[float] = 0.0,
    members: int = 1,
    epochs: int = 60,
    batch: int = 256,
    learning_rate: float = 3e-3,
    weight_decay: float = 0.0,
    optimizer: str = "adam",
    anneal: bool = True,
    scaling: str = "standard",
    sample_weight: np.ndarray | None = None,
    seed: int = 0,
) -> Mlp:
    """Least squares. The members differ in their first weights and their shuffling.

    `dropout` is one rate, or one for each hidden layer. `optimizer` is "adam" or "rmsprop", and
    weight decay is decoupled from it. `anneal` lowers the learning rate along a cosine.
    """
    check_counts(layers=len(hidden), members=members, epochs=epochs, batch=batch)
    rates = np.broadcast_to(dropout, len(hidden)).tolist()
    for units, rate in zip(hidden, rates, strict=True):
        check_counts(units=units)
        check_rates(rate, learning_rate, weight_decay)
    if activation not in _ACTIVATIONS:
        raise SeatrueError(unknown("activation", activation, _ACTIVATIONS))
    if scaling not in _SCALINGS:
        raise SeatrueError(unknown("scaling", scaling, _SCALINGS))
    x, y = np.asarray(x, dtype=float), np.asarray(y, dtype=float)
    if not (len(y) and np.isfinite(x).all() and np.isfinite(y).all()):
        raise SeatrueError("A network trains on complete rows. Drop or fill the missing values.")
    from seatrue.networks import training

    rng = np.random.default_rng(seed)
    scales = Scaling.fit(x, minmax=scaling == "minmax")
    offset, gain = float(y.mean()), float(y.std()) or 1.0
    weight = np.ones(len(y)) if sample_weight is None else sample_weight / np.mean(sample_weight)
    data = [a.astype(np.float32) for a in (scales.apply(x), (y - offset) / gain, weight)]
    first = [training.glorot(rng, members, *io) for io in pairwise([x.shape[1], *hidden, 1])]
    trainer = training.Trainer(training.MLP_LOSSES[activation], first, weight_decay, (), optimizer)
    updates, curve = -(-len(y) // batch), []
    for epoch in track(range(epochs), "Training", epochs):
        # The last batch is filled from the start, so that all have one shape.
        order = [np.resize(rng.permutation(len(y)), (updates, batch)) for _ in range(members)]
        for i, rows in enumerate(np.stack(order, axis=1)):
            masks = {
                n: (training.kept(rng, (*rows.shape, hidden[n]), p), np.full(members, 1 / (1 - p)))
                for n, p in enumerate(rates)
                if p
            }
            done = (epoch + i / updates) / epochs if anneal else 0
            trainer.update(
                (*(a.take(rows, axis=0) for a in data), masks),
                training.annealed(learning_rate, done),
            )
        curve.append(gain * np.sqrt(trainer.end_epoch().mean()))
    sample = [*rng.permutation(len(y))[:_CALIBRATION_ROWS], *x.argmin(axis=0), *x.argmax(axis=0)]
    calibration = data[0][sample].astype(np.float16)
    return Mlp(trainer.layers, activation, scales, offset, gain, np.array(curve), calibration)
