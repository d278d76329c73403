"""The one trainer: AdamW or RMSProp on several networks at once. Importing this module imports JAX.

Every array has the members along its first axis. Shuffling and dropout masks come from numpy:
XLA then compiles one small update, whatever the number of rows, and a seed means the same on
every machine.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from seatrue.networks.lstm import CELL_LIMIT
from seatrue.networks.settings import Diverged
from seatrue_shared.errors import SeatrueError
from seatrue_shared.names import unknown

Layers = list[tuple[Any, Any]]  # weights (members, inputs, units) and biases (members, units)
Shapes = tuple[tuple[int, ...], ...]  # each layer's inputs and units
# One member's layers, what it carries between batches, and a batch give its loss and new carry.
Loss = Callable[[Layers, Any, Any], tuple[Any, Any]]

_OPTIMIZERS = {"adam": optax.scale_by_adam(), "rmsprop": optax.scale_by_rms(eps=1e-7)}
_HUBER = 2.0  # errors past this many standard deviations count linearly
_DIVERGED = 100.0  # a mean square, for a target scaled to unit variance


class Trainer:
    """Keeps each member's weights as one vector, since XLA compiles a kernel for every array."""

    def __init__(
        self,
        loss: Loss,
        layers: Layers,
        weight_decay: float,
        carry: Any = (),
        optimizer: str = "adam",
    ) -> None:
        if optimizer not in _OPTIMIZERS:
            raise SeatrueError(unknown("optimizer", optimizer, _OPTIMIZERS))
        self.carry = carry
        self._shapes = tuple(w.shape[1:] for w, _ in layers)
        self._update = _compiled(loss, optimizer, self._shapes)
        parts = [a.reshape(len(a), -1).astype(np.float32) for layer in layers for a in layer]
        self._weights = np.hstack(parts)
        decays = np.array([weight_decay, 0] * len(layers), np.float32)  # biases do not decay
        self._decay = jax.device_put(np.repeat(decays, [part.shape[1] for part in parts]))
        # The moments start at zero. Made by JAX, they would cost a compilation of their own.
        moments = jax.eval_shape(_OPTIMIZERS[optimizer].init, self._weights)
        self._moments = jax.tree.map(lambda a: np.zeros(a.shape, a.dtype), moments)
        self._losses: list[np.ndarray] = []

    def update(self, batch: Any, rate: float) -> None:
        self._weights, self._moments, self.carry, loss = self._update(
            self._weights, self._moments, self.carry, batch, rate, self._decay
        )
        self._losses.append(np.asarray(loss))  # waiting here keeps batches from piling up

    def end_epoch(self) -> np.ndarray:
        """Each member's mean loss since the last call."""
        losses, self._losses = np.mean(self._losses, axis=0), []
        if not ((losses < _DIVERGED).all() and np.isfinite(np.asarray(self._weights)).all()):
            raise Diverged(
                "Training diverged: the network's error grew far past the spread of the target. "
                "Lower the learning rate."
            )
        return losses

    @property
    def layers(self) -> Layers:
        return _layers(np.array(self._weights), self._shapes, np.split)


def _layers(weights: Any, shapes: Shapes, split: Any) -> Layers:
    ends = np.cumsum([(inputs * units, units) for inputs, units in shapes])
    parts = iter(split(weights, ends[:-1], axis=-1))
    return [(next(parts).reshape(*weights.shape[:-1], *shape), next(parts)) for shape in shapes]


@cache
def _compiled(loss: Loss, optimizer: str, shapes: Shapes) -> Any:
    def member_loss(weights: Any, carry: Any, batch: Any) -> Any:
        return loss(_layers(weights, shapes, jnp.split), carry, batch)

    def update(weights: Any, moments: Any, carry: Any, batch: Any, rate: Any, decay: Any) -> Any:
        members = jax.vmap(jax.value_and_grad(member_loss, has_aux=True))
        (value, carry), gradient = members(weights, carry, batch)
        direction, moments = _OPTIMIZERS[optimizer].update(gradient, moments)
        return weights - rate * (direction + decay * weights), moments, carry, value

    return jax.jit(update, compiler_options=_quick_compilation())


@cache
def _quick_compilation() -> dict[str, Any]:
    """Compiling takes longer than training these networks. XLA's older emitters halve that."""
    options: dict[str, Any] = {
        "xla_cpu_use_fusion_emitters": False,
        "xla_backend_optimization_level": 1,
    }
    try:
        jax.jit(lambda x: x).lower(0.0).compile(options)
    except jax.errors.JaxRuntimeError:  # XLA does not promise to keep its options
        return {}
    return options


def _mlp_loss(activation: Any, layers: Layers, carry: Any, batch: Any) -> tuple[Any, Any]:
    x, y, weight, masks = batch
    for i, (w, b) in enumerate(layers[:-1]):
        x = activation(x @ w + b)
        if i in masks:
            mask, gain = masks[i]
            x = x * mask * gain
    w, b = layers[-1]
    return jnp.mean(weight * ((x @ w + b)[:, 0] - y) ** 2), carry


MLP_LOSSES = {"relu": partial(_mlp_loss, jax.nn.relu), "tanh": partial(_mlp_loss, jnp.tanh)}


def lstm_loss(layers: Layers, carry: Any, batch: Any) -> tuple[Any, Any]:
    """Huber's loss over one window, in arrays shaped (time, streams, ...).

    The carry is each layer's h and c, and the window's residuals without dropout. The output
    layer takes the top h and then the linear part's columns.
    """
    x, linear, y, weight, go_on, mask = batch
    ends = []
    for (w, b), start in zip(layers[:-1], carry[0], strict=True):
        inputs = x.shape[-1]
        end, x = jax.lax.scan(partial(_cell, w[inputs:]), start, (x @ w[:inputs] + b, go_on))
        ends.append(end)
    w, b = layers[-1]
    units = x.shape[-1]
    left = y - linear @ w[units:, 0] - b
    losses = 2 * optax.huber_loss((x * mask) @ w[:units, 0], left, delta=_HUBER)
    return jnp.mean(weight * losses), (ends, left - x @ w[:units, 0])


def _cell(recurrent: Any, state: Any, row: Any) -> tuple[Any, Any]:
    driven, go_on = row
    h, c = (part * go_on[:, None] for part in state)
    i, f, o, g = jnp.split(driven + h @ recurrent, 4, axis=1)
    c = jnp.clip(jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * jnp.tanh(g), -CELL_LIMIT, CELL_LIMIT)
    h = jax.nn.sigmoid(o) * jnp.tanh(c)
    return (h, c), h


def glorot(rng: np.random.Generator, members: int, inputs: int, units: int) -> tuple[Any, Any]:
    """A new layer, drawn as in Glorot and Bengio 2010."""
    bound = np.sqrt(6 / (inputs + units))
    return rng.uniform(-bound, bound, (members, inputs, units)), np.zeros((members, units))


def kept(rng: np.random.Generator, shape: tuple[int, ...], dropout: float) -> np.ndarray:
    """A dropout mask."""
    size = int(np.prod(shape))
    noise = rng.bit_generator.random_raw(size // 4 + 1).view(np.uint16)[:size]
    return noise.reshape(shape) >= int(dropout * 65536)


def annealed(rate: float, done: float) -> float:
    """The cosine schedule, when the share `done` of training has passed."""
    return float(rate * (1 + np.cos(np.pi * done)) / 2)
