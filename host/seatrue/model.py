"""What every fitted model can do, whatever its method."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from seatrue import storage
from seatrue.program import Program
from seatrue_shared.errors import SeatrueError
from seatrue_shared.flags import MISSING

if TYPE_CHECKING:
    from seatrue.report import Report


class NotFitted(SeatrueError, NotFittedError):
    """Also an AttributeError, so that `hasattr` still works."""


class Model(BaseEstimator, ABC):
    """A scikit-learn estimator that can also be saved, explained and converted.

    `fit` leaves `examples_`: some hundreds of consecutive rows, with the columns that `outputs`
    reads. Conversion replays them, so a network keeps them out of its training.
    """

    examples_: pd.DataFrame
    sources_: Sequence[str] = ()

    def _need_fit(self) -> None:
        if "examples_" not in vars(self):
            raise NotFitted(f"This {type(self).__name__} is not fitted. Call fit first.")

    if not TYPE_CHECKING:  # or the checker would accept any attribute

        def __getattr__(self, name: str) -> object:
            """Whatever asks for a fit's results before a fit gets one clear error."""
            if name.endswith("_") and not name.startswith("_"):
                self._need_fit()
            return object.__getattribute__(self, name)

    @abstractmethod
    def outputs(self, table: pd.DataFrame) -> pd.DataFrame:
        """Every output with its uncertainty and flag, on the table's own index."""

    @abstractmethod
    def program(self, target: str = "pi", quantize: str = "int16x8") -> Program:
        """The model as steps, or SeatrueError with a pointer to what `target` can run."""

    @abstractmethod
    def report(self) -> "Report":
        """Held-out scores and plots."""

    def causal_outputs(self, table: pd.DataFrame) -> pd.DataFrame:
        """What a node should give. It differs from `outputs` only where those look ahead."""
        return self.outputs(table)

    def save(self, path: str | Path) -> None:
        self._need_fit()
        storage.save(self, path)


def output_columns(
    name: str, values: np.ndarray, uncertainty: ArrayLike | None, flags: ArrayLike
) -> dict[str, np.ndarray]:
    """An output's columns as a node gives them: a missing value has flag 9 and no interval."""
    present = np.isfinite(values)
    result = {name: np.where(present, values, np.nan)}
    if uncertainty is not None:
        result[f"{name}_uncertainty"] = np.where(present, uncertainty, np.nan)
    result[f"{name}_flag"] = np.where(present, flags, MISSING).astype(np.int8)
    return result
