"""Tables from files as people bring them, and back. See docs/reference/files.md.

sources ► formats, seabird, binary ► layout ► delimited ► cells, marks ► clock, zones ► combine
"""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from seatrue.files import clock, sources, zones
from seatrue.files.combine import combined, join
from seatrue.files.draft import Options
from seatrue.files.summary import summary
from seatrue.files.writing import write_table
from seatrue_shared.errors import SeatrueError
from seatrue_shared.names import unknown

__all__ = ["join", "read", "summary", "write_table"]


def read(
    paths: str | PathLike[str] | Sequence[str | PathLike[str]], **options: Any
) -> pd.DataFrame:
    """One table from one or more files, with its rows in the files' order and `time` in UTC.

    The keywords are the command line's reading options, as `timezone="UTC-5"`. `intact=True` also
    keeps the columns that the time came from, row numbers and garbled cells, for a table that
    goes back to its owner. `attrs["units"]` maps columns to their units, and `attrs["notes"]`
    says what was assumed. What was left out is logged as a warning.
    """
    for name in options.keys() - Options.__annotations__.keys():
        raise SeatrueError(unknown("reading option", name, Options.__annotations__))
    told = Options(**options)
    if told.timezone:
        zones.zone_named(told.timezone)
    paths = [paths] if isinstance(paths, str | PathLike) else paths
    drafts = [draft for path in paths for draft in sources.drafts(Path(path), told)]
    if not drafts:
        raise SeatrueError("Give at least one file to read.")
    for draft in drafts:
        clock.add_time(draft, told)
        for name, cells in draft.garbled.items() if told.intact else ():
            if name in draft.table and name != "time":
                draft.table[name] = cells.astype(object).combine_first(draft.table[name])
    pa.default_memory_pool().release_unused()  # or the cells' text would stay beside the numbers
    return combined(drafts, told)
