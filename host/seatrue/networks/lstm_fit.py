"""Trains LSTMs on a record as a node will meet it: in order, with the state carried on.

Several streams start evenly spaced along the record, and each update takes the next `window` rows
of every stream, so an epoch passes each row once. The model is y = linear part + network. The
linear part starts at least squares, the network at zero, and then both move.

Each member holds out another block of time. Its streams still pass through that block, without
learning from it, which gives held-out errors in every epoch at no extra cost.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from seatrue import validation
from seatrue.networks.lstm import Layer, Lstm
from seatrue.networks.scaling import Scaling
from seatrue.networks.settings import check_counts, check_rates
from seatrue.progress import track
from seatrue.storage import stored
from seatrue_shared.errors import SeatrueError

_FEWEST_UPDATES = 4  # in an epoch
_EPOCHS = 50
_UPDATES = 1500  # a long record gets fewer epochs, to keep near this many updates in all
_TIE = 0.1  # held-out errors this near are a tie, and the later, steadier epoch wins
_LEAST_GAIN = 0.02  # over the linear part alone: the best of many epochs gains as much by luck
_FEWEST_BLOCKS = 4
_WIDEST = 1024  # units of all members together
_COLD_SHARE = 0.05  # of windows start from a cleared state, as a node does after a gap
_LEAD_IN = 4  # windows of rows without a target that are kept before a row with one
_WHITENING_FLOOR = 0.05  # of an input's variance: weaker directions are mostly noise
_CALIBRATION_ROWS = 3000


@stored("networks.lstm_settings")
@dataclass(frozen=True)
class LstmSettings:
    """`window` is how far gradients reach back, and `batch` the most streams in an update.

    Training stops after `patience` epochs without a better held-out error (by default, half of
    `epochs`), and the best epoch is kept. Dropout acts before the output layer.
    """

    units: int = 16
    layers: int = 1
    dropout: float = 0.0
    window: int = 64
    batch: int = 32
    epochs: int | None = None
    patience: int | None = None
    members: int = 4
    learning_rate: float = 0.03
    weight_decay: float = 0.1

    def sized(self, rows: int) -> "LstmSettings":
        """Checked, with no blanks, and with a window and batch that so many rows can fill."""
        rates = ("dropout", "learning_rate", "weight_decay")
        check_rates(*(getattr(self, name) for name in rates))
        check_counts(**{k: v for k, v in vars(self).items() if k not in rates and v is not None})
        if self.members * self.units > _WIDEST:
            raise SeatrueError(f"Use at most {_WIDEST:,} units in all members together.")
        window = max(1, min(self.window, rows // _FEWEST_UPDATES))
        batch = max(1, min(self.batch, rows // (window * _FEWEST_UPDATES)))
        epochs = self.epochs or int(np.clip(_UPDATES * window * batch // rows, 5, _EPOCHS))
        patience = self.patience or max(epochs // 2, 5)
        return replace(self, window=window, batch=batch, epochs=epochs, patience=patience)


class LstmFit(NamedTuple):
    """y ≈ intercept + [x, direct] · slopes + net(x).

    `curve` has the training and held-out RMSE of each epoch, from epoch 0: the linear part alone.
    `residuals` are the held-out ones of the epoch that was kept.
    """

    net: Lstm
    intercept: float
    slopes: np.ndarray
    curve: np.ndarray
    epoch: int
    residuals: np.ndarray


def fit_lstm(
    x: np.ndarray,
    direct: np.ndarray,
    y: np.ndarray,
    fresh: np.ndarray,
    settings: LstmSettings,
    seed: int = 0,
    spare: int = 0,
) -> LstmFit:
    """Rows are in order, with x complete and y NaN where there is nothing to learn.

    `direct` columns enter the linear part alone. Memory is cleared at `fresh` rows. The last
    `spare` rows take no part in calibrating quantization, so that they can test it.
    """
    wanted = streamed(y, settings)
    settings = settings.sized(int(wanted.sum()))
    fresh = (fresh | ~np.concatenate([[False], wanted[:-1]]))[wanted]
    x, direct, y = x[wanted], direct[wanted], y[wanted]
    known = np.isfinite(y)
    scaling = Scaling.fit(x[known])
    scaled = scaling.apply(x)
    # Correlates rise and fall together, and memory shows in their small differences.
    whiten = _whitening(scaled[known])
    columns = np.hstack([x, direct])[known]
    mean, spread = columns.mean(axis=0), columns.std(axis=0)
    spread[spread == 0] = 1
    to_linear = _whitening((columns - mean) / spread) / spread[:, None]
    linear = np.zeros((len(y), 1 + len(mean)))
    linear[known] = np.column_stack([np.ones(len(columns)), (columns - mean) @ to_linear])

    blocks = max(settings.members, _FEWEST_BLOCKS)
    block = np.full(len(y), -1)
    block[known] = validation.blocks(len(columns), blocks)
    held = block == np.arange(blocks - settings.members, blocks)[:, None]
    starts = np.array([np.linalg.lstsq(linear[rows], y[rows])[0] for rows in known & ~held])
    left = np.where(known, y - starts @ linear.T, 0)
    gain = validation.rms(left[known & ~held]) or 1.0
    record = _Record(scaled @ whiten, linear[:, 1:], left / gain, known & ~held, held, fresh)
    layers, curve, epoch, residuals = _train(record, settings, np.random.default_rng(seed))

    (first, first_bias), *middle, (last, last_bias) = layers
    inputs, units = len(whiten), settings.units
    first = np.concatenate([whiten @ first[:, :inputs], first[:, inputs:]], axis=1)
    layers = [(first.astype(np.float32), first_bias), *middle, (last[:, :units], last_bias)]
    slopes = to_linear @ np.mean(starts[:, 1:] + gain * last[:, units:, 0], axis=0)
    calibration = scaled[: max(len(scaled) - spare, len(scaled) // 2)][-_CALIBRATION_ROWS:]
    net = Lstm(layers, scaling, gain, calibration.astype(np.float16))
    intercept = float(starts[:, 0].mean() - mean @ slopes)
    return LstmFit(net, intercept, slopes, gain * curve, epoch, gain * residuals)


class _Record(NamedTuple):
    x: np.ndarray
    linear: np.ndarray
    y: np.ndarray  # (members, rows), as are the two masks
    learnt: np.ndarray
    held: np.ndarray
    fresh: np.ndarray


def streamed(y: np.ndarray, settings: LstmSettings) -> np.ndarray:
    """The rows that training passes through: those with a target, and those that lead up to one."""
    rows = np.arange(len(y))
    following = np.minimum.accumulate(np.where(np.isfinite(y), rows, np.inf)[::-1])[::-1]
    return following - rows <= _LEAD_IN * settings.sized(len(y)).window


def _whitening(standardized: np.ndarray) -> np.ndarray:
    variances, axes = np.linalg.eigh(standardized.T @ standardized / len(standardized))
    return (axes / np.sqrt(variances + _WHITENING_FLOOR)) @ axes.T


def _train(
    record: _Record, settings: LstmSettings, rng: np.random.Generator
) -> tuple[list[Layer], np.ndarray, int, np.ndarray]:
    """The best epoch's layers, the learning curve, that epoch and its held-out residuals."""
    from seatrue.networks import training

    s, rows = settings, len(record.x)
    epochs, patience = s.epochs or 0, s.patience or 0
    layers = []
    for inputs in [record.x.shape[1], *[s.units] * (s.layers - 1)]:
        w, b = training.glorot(rng, s.members, inputs + s.units, 4 * s.units)
        # Memories of every length up to the window, from the start (Tallec and Ollivier 2018).
        forget = np.log(rng.uniform(1, max(s.window, 2), (s.members, s.units)))
        b[:, : 2 * s.units] = np.hstack([-forget, forget])
        layers.append((w, b))
    width = s.units + record.linear.shape[1]
    layers.append((np.zeros((s.members, width, 1)), np.zeros((s.members, 1))))
    shape = (s.members, s.window, s.batch)
    state = [(np.zeros((s.members, s.batch, s.units), np.float32),) * 2] * s.layers
    carry = (state, np.zeros(shape, np.float32))
    trainer = training.Trainer(training.lstm_loss, layers, s.weight_decay, carry)

    x, linear, y, learnt = (a.astype(np.float32) for a in record[:4])
    member = np.arange(s.members)[:, None, None]
    at = rng.integers(rows, size=member.shape) + np.arange(s.batch) * rows // s.batch
    at = at + np.arange(s.window)[:, None]
    updates, residuals = -(-rows // (s.window * s.batch)), y.copy()

    def scores() -> list[float]:
        return [validation.rms(residuals[mask]) for mask in (record.learnt, record.held)]

    curve, best = [scores()], (trainer.layers, 0, residuals[record.held])
    for epoch in track(range(1, epochs + 1), "Training", epochs):
        for i in range(updates):
            at %= rows
            go_on = ~record.fresh[at]
            go_on[:, 0] &= rng.random((s.members, s.batch)) >= _COLD_SHARE
            mask = training.kept(rng, (*shape, s.units), s.dropout) / np.float32(1 - s.dropout)
            batch = (x[at], linear[at], y[member, at], learnt[member, at], go_on, mask)
            done = (epoch - 1 + i / updates) / epochs
            trainer.update(batch, training.annealed(s.learning_rate, done))
            residuals[member, at] = trainer.carry[1]
            at += s.window
        trainer.end_epoch()
        curve.append(scores())
        errors = [held_out for _, held_out in curve]
        if errors[-1] < min((1 - _LEAST_GAIN) * errors[0], (1 + _TIE) * min(errors)):
            best = (trainer.layers, epoch, residuals[record.held])
        if epoch - np.argmin(errors) >= patience:
            break
    return best[0], np.array(curve), best[1], best[2]
