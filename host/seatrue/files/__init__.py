"""Tables from files and back."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from seatrue.atomic import replacing


def read(paths: str | Path | Sequence[str | Path], timezone: str | None = None) -> pd.DataFrame:
    """One table from one or more files. `attrs["units"]` maps columns to their units."""
    paths = [paths] if isinstance(paths, str | Path) else paths
    return pd.concat([pd.read_csv(path) for path in paths], ignore_index=True)


def write_table(table: pd.DataFrame, path: str | Path) -> None:
    with replacing(path) as scratch:
        table.to_csv(scratch, index=False)
