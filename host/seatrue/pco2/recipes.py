"""The two named networks, and the training of one on a set of rows."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from seatrue.gate import trusted_range
from seatrue.networks import Mlp, fit_mlp
from seatrue.pco2.drift import Offset
from seatrue.storage import stored

_LEAST_UPDATES = 1500  # a small table needs more passes
_MOST_EPOCHS = 400
_BATCH = 256


class Recipe(NamedTuple):
    """`network` holds keywords of `fit_mlp`. Harmonics are of the turn, the globe and the year."""

    network: dict[str, Any]
    lon_harmonics: tuple[int, ...]
    lat_harmonics: tuple[int, ...]
    season_harmonics: tuple[int, ...]


RECIPES = {
    # Waves down to 45° of longitude let a small network draw fronts and shelves. Shorter ones
    # fit the ship tracks better, and the water between them worse.
    "ensemble": Recipe(
        {
            "hidden": (64, 64),
            "members": 5,
            "epochs": 25,
            "learning_rate": 6e-3,
            "weight_decay": 0.3,
            "dropout": 0.1,
        },
        lon_harmonics=(1, 2, 4, 8),
        lat_harmonics=(8, 16),
        season_harmonics=(1, 2),
    ),
    "paper": Recipe(
        {
            "hidden": (64,) * 6,
            "members": 1,
            "epochs": 60,
            "learning_rate": 1e-3,
            "weight_decay": 0.0,
            "dropout": (0, 0.5) * 3,
            "optimizer": "rmsprop",
            "activation": "tanh",
            "scaling": "minmax",
            "anneal": False,
        },
        lon_harmonics=(1,),
        lat_harmonics=(1,),
        season_harmonics=(),
    ),
}
SEARCH = {"hidden": [(32, 32), (64, 64), (128, 128)], "weight_decay": [0.1, 0.3, 1.0]}


def enough_epochs(epochs: int, rows: int) -> int:
    return max(epochs, min(_MOST_EPOCHS, _LEAST_UPDATES // -(-rows // _BATCH)))


@stored("pco2.fitted")
@dataclass
class Fitted:
    network: Mlp
    offset: Offset

    @classmethod
    def train(
        cls, x: np.ndarray, y: np.ndarray, time_ms: np.ndarray, drifts: bool, **settings: Any
    ) -> "Fitted":
        """Ships went to other places in other years, so the offset is taken from residuals."""
        y = np.clip(y, *trusted_range("the target", y))  # one glitch would outweigh the rest
        if not drifts:
            return cls(fit_mlp(x, y, batch=_BATCH, **settings), Offset(np.zeros(1), np.zeros(1)))
        brief: dict[str, Any] = settings | {"members": 1, "epochs": -(-settings["epochs"] // 3)}
        first = Offset.fit(time_ms, y - fit_mlp(x, y, batch=_BATCH, **brief).predict(x))
        network = fit_mlp(x, y - first(time_ms), batch=_BATCH, **settings)
        return cls(network, Offset.fit(time_ms, y - network.predict(x)))

    def predict(self, x: np.ndarray, time_ms: np.ndarray) -> np.ndarray:
        return self.network.predict(x) + self.offset(time_ms)
