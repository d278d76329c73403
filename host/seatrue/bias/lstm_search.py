"""The paper's search over an LSTM's settings, on blocks of time in place of shuffled folds."""

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from itertools import product
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from seatrue import parallel, validation
from seatrue.networks import LstmFit, LstmSettings
from seatrue.networks.settings import Diverged
from seatrue_shared.errors import SeatrueError
from seatrue_shared.names import unknown

if TYPE_CHECKING:
    from seatrue.bias.lstm import LstmBias

PAPER_GRID = {"batch": (20, 80), "epochs": (10, 30, 50), "dropout": (0.1, 0.4, 0.8)}
SEARCHES = ("grid", "random")
_MOST_CANDIDATES = 1000


def search_settings(
    options: "LstmBias", given: LstmSettings, fit: Callable[[LstmSettings], LstmFit], rows: int
) -> tuple[LstmSettings, pd.DataFrame]:
    """The best settings, and each candidate's error. A candidate trains one network a fold."""
    grid: dict[str, list[Any]] = {
        k.replace("-", "_"): list(v) for k, v in (options.grid or PAPER_GRID).items()
    }
    open_to_search = [name for name in asdict(given) if name != "members"]
    for name, values in grid.items():
        if name not in open_to_search:
            raise SeatrueError(unknown("setting to search", name, open_to_search))
        if not values:
            raise SeatrueError(f"Give at least one value of {name} to try.")
    if options.search not in (None, *SEARCHES):
        raise SeatrueError(unknown("search", options.search, SEARCHES))
    if not 4 <= options.folds <= 20 or options.trials < 1:
        raise SeatrueError("A search takes 4 to 20 folds and at least one trial.")
    if prod(map(len, grid.values())) > _MOST_CANDIDATES:
        raise SeatrueError(f"That grid has over {_MOST_CANDIDATES:,} points. Give fewer values.")
    points = (dict(zip(grid, values, strict=True)) for values in product(*grid.values()))
    # On a short run, several batches or windows come to the same thing.
    candidates = list(dict.fromkeys(replace(given, **point).sized(rows) for point in points))
    if options.search == "random":
        drawn = np.random.default_rng(options.seed).permutation(len(candidates))[: options.trials]
        candidates = [candidates[i] for i in sorted(drawn)]
    folded = [replace(candidate, members=options.folds) for candidate in candidates]
    table = pd.DataFrame(map(asdict, candidates))[list(grid)]
    table["RMSE"] = parallel.each(partial(_error, fit), folded, "Searching")
    table = table.sort_values("RMSE", kind="stable")
    return candidates[table.index[0]], table.reset_index(drop=True)


def _error(fit: Callable[[LstmSettings], LstmFit], settings: LstmSettings) -> float:
    try:
        return validation.rms(fit(settings).residuals)
    except Diverged:
        return np.nan
