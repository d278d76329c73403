"""Merges blocks of records into tables in time order, holding few at once."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from seatrue.fleet.decoding import EARLIEST_MS, LATEST_MS, Group
from seatrue.fleet.schema import COLUMNS
from seatrue_shared.record import CLOCK_INSTRUMENT, CLOCK_UNSET
from seatrue_shared.wire.plain import CLOCKS

# Its start; its batch's first sequence number; its records; node; boot; and the boot's clock steps
# as (monotonic time, offset, whether true), which are all true if any is.
Block = tuple[int, int, Group, str, str, list[tuple[int, int, int]]]
Columns = dict[Any, np.ndarray]
_FRAME_VALUES = 400_000
_NO_TIME = np.iinfo(np.int64).min
_LABELS = ("node", "source", "boot", "clock", "bundles")


def spread(first: int, last: int, most: int) -> list[int]:
    """At most this many integers, evenly from `first` to `last`, and always `last`."""
    return sorted(set(np.linspace(last, first, most).round().astype(np.int64).tolist()))


def in_time_order(
    blocks: Iterable[Block], fields: dict[str, str], low: int, high: int
) -> Iterator[pd.DataFrame]:
    """`blocks` come in the order of their starts, so no later one has a row before the next."""
    waiting = _columns([], fields)
    gathered: list[Block] = []
    values = 0
    for block in blocks:
        if values >= _FRAME_VALUES:
            rows = _sorted(waiting, _columns(gathered, fields), low, high)
            ready = np.searchsorted(rows["time"], block[0], side="right")
            waiting, gathered, values = _taken(rows, np.arange(ready, len(rows["time"]))), [], 0
            if ready:
                yield _frame(_taken(rows, slice(ready)), fields)
        gathered.append(block)
        group = block[2]
        width = sum(len(c[0]) for c in group.values.values() if isinstance(c[0], list))
        values += len(group.rows) * (4 + len(fields) + width)
    rows = _sorted(waiting, _columns(gathered, fields), low, high)
    if len(rows["time"]):
        yield _frame(rows, fields)


def thinned(
    blocks: Iterable[Block], fields: dict[str, str], low: int, high: int, points: int
) -> pd.DataFrame:
    rows = _sorted(_columns([], fields), _columns(list(blocks), fields), low, high)
    count = len(rows["time"])
    return _frame(_taken(rows, spread(0, count - 1, points) if count else slice(0)), fields)


def _columns(blocks: list[Block], fields: dict[str, str]) -> Columns:
    """A field's key is a 1-tuple, which keeps it apart from the other columns."""
    numbers: dict[str, list[int]] = {
        "time": [],
        "sequence": [],
        "monotonic_ms": [],
        "node_time": [],
    }
    values: dict[str, list[Any]] = {field: [] for field in fields}
    labels, counts, total = [], [], 0
    for _, first, group, node, boot, steps in blocks:
        times = node_times = group.time_ms
        clock = CLOCKS[group.clock]
        if group.clock == CLOCK_UNSET and steps and steps[0][2]:
            times = node_times = [time + steps[0][1] for time in group.monotonic_ms]
            clock = "retimed"
        elif group.clock == CLOCK_INSTRUMENT:
            node_times = _node_times(group.monotonic_ms, steps)
        numbers["time"] += times
        numbers["node_time"] += node_times
        numbers["monotonic_ms"] += group.monotonic_ms
        numbers["sequence"] += [first + row for row in group.rows]
        for field, items in group.values.items():
            values[field] += [None] * (total - len(values[field])) + items
        labels.append((node, group.source, boot, clock, " ".join(group.bundles)))
        counts.append(len(times))
        total += len(times)
    columns: Columns = {name: np.array(items, np.int64) for name, items in numbers.items()}
    columns["time"] = columns["time"].clip(EARLIEST_MS, LATEST_MS)  # a clock step can be anything
    for i, name in enumerate(_LABELS):
        columns[name] = np.array([row[i] for row in labels], object).repeat(np.array(counts, int))
    for field, items in values.items():
        columns[field,] = np.fromiter(items + [None] * (total - len(items)), object, total)
    return columns


def _node_times(monotonic_ms: list[int], steps: list[tuple[int, int, int]]) -> list[int]:
    if not steps:
        return [_NO_TIME] * len(monotonic_ms)
    return [t + steps[max(bisect_right(steps, (t + 1,)) - 1, 0)][1] for t in monotonic_ms]


def _sorted(earlier: Columns, later: Columns, low: int, high: int) -> Columns:
    rows = {name: np.concatenate([earlier[name], later[name]]) for name in later}
    order = np.lexsort((rows["sequence"], rows["time"]))
    first, end = np.searchsorted(rows["time"][order], [low, high])
    return _taken(rows, order[first:end])


def _taken(rows: Columns, which: Any) -> Columns:
    return {name: column[which] for name, column in rows.items()}


def _frame(rows: Columns, fields: dict[str, str]) -> pd.DataFrame:
    table: dict[str, Any] = {name: rows[name] for name in COLUMNS}
    for name in ("time", "node_time"):
        table[name] = pd.DatetimeIndex(rows[name].view("datetime64[ms]"), tz="UTC")
    for field, name in fields.items():
        table[name] = pd.Series(rows[field,], dtype=object, copy=False)
    return pd.DataFrame(table, copy=False)
