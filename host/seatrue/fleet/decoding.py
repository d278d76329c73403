"""Decodes a batch, which may come from anyone.

Any bytes give either the records that were encoded or a Refusal, within fixed time and memory.
"""

import json
import struct
import zlib
from itertools import accumulate, islice
from typing import Any, NamedTuple

from seatrue_shared.record import CLOCK_GPS, Record
from seatrue_shared.wire import batch
from seatrue_shared.wire.topics import Refusal

EARLIEST_MS = -62_135_596_800_000  # the years 1 to 9999
LATEST_MS = 253_402_300_799_999
_SCALARS = {str, int, bool, type(None)}


class Group(NamedTuple):
    """The records of a batch that share source, clock, bundles and fields, as columns."""

    source: str
    clock: int
    bundles: tuple[str, ...]
    rows: list[int]  # each record's place in the batch
    time_ms: list[int]
    monotonic_ms: list[int]
    values: dict[str, list[Any]]


def groups(data: bytes, only: int | None = None) -> list[Group]:
    """All the groups of a batch, or the one at the place `only`."""
    header = batch.Header(data)
    try:
        text, _, floats = _inflated(header, data).partition(b"\0")
        table, reader = json.loads(text), _Reader(floats)
        if only is not None:
            return [reader.group(*table[only])]
        found = [reader.group(*entry) for entry in table]
        rows = sorted(row for group in found for row in group.rows)
        _require(rows == list(range(header.end - header.first)), "rows are missing or repeated")
        return found
    except Refusal:
        raise
    except (ValueError, TypeError, LookupError, RecursionError, struct.error, zlib.error) as error:
        raise Refusal("malformed", f"The batch is malformed ({error}).") from error


def records(data: bytes) -> list[Record]:
    """The records of a batch, in the order of their sequence numbers."""
    found = {}
    for group in groups(data):
        for i, row in enumerate(group.rows):
            values = {name: column[i] for name, column in group.values.items()}
            times = group.time_ms[i], group.monotonic_ms[i]
            found[row] = Record(group.source, *times, group.clock, values, group.bundles)
    return [found[row] for row in sorted(found)]


def _inflated(header: batch.Header, data: bytes) -> bytes:
    body = data[header.body_start : -4]
    if not header.deflated:
        return body
    stream = zlib.decompressobj(-zlib.MAX_WBITS)
    body = stream.decompress(body, batch.MAX_BYTES + 1)
    if len(body) > batch.MAX_BYTES:
        raise Refusal("oversized", f"The batch expands past {batch.MAX_BYTES} bytes.")
    _require(stream.eof, "the body is cut short")
    return body


def _require(holds: object, fault: str) -> None:
    if not holds:
        raise ValueError(fault)


def _within(items: list[Any], low: int, high: int) -> list[int]:
    _require(set(map(type, items)) <= {int}, "not an integer")
    _require(not items or low <= min(items) <= max(items) <= high, "a number is out of range")
    return items


class _Reader:
    def __init__(self, floats: bytes) -> None:
        self.floats = floats
        self.allowance = batch.MAX_VALUES

    def group(
        self, source: Any, clock: Any, bundles: Any, names: Any, count: Any, specs: Any
    ) -> Group:
        "".join([source, *bundles, *names]).encode()  # each must be text that can be stored
        _within([clock], 0, CLOCK_GPS)
        _within([count], 1, 0xFFFF)
        rows, time_ms, offsets, *columns = [self.column(spec, count) for spec in specs]
        _within(time_ms, EARLIEST_MS, LATEST_MS)
        _within(offsets, -batch.BIG, batch.BIG)
        monotonic_ms = [time - offset for time, offset in zip(time_ms, offsets, strict=True)]
        values = dict(zip(names, columns, strict=True))
        return Group(
            source,
            clock,
            tuple(bundles),
            _within(rows, 0, count + 0xFFFF),
            time_ms,
            monotonic_ms,
            values,
        )

    def column(self, spec: Any, count: int, depth: int = 8) -> list[Any]:
        self.allowance -= count
        if self.allowance < 0:
            raise Refusal("oversized", f"The batch expands past {batch.MAX_VALUES} values.")
        _require(depth, "columns are nested too deeply")
        items = self._items(spec, count, depth - 1)
        _require(len(items) == count, "a column has the wrong length")
        return items

    def _items(self, spec: Any, count: int, depth: int) -> list[Any]:
        match spec:
            case ["=", item] if type(item) in _SCALARS:
                _require(len(str(item)) <= batch.MAX_REPEATED_TEXT, "a repeated text is too long")
                return [item] * count
            case ["+", first, steps]:
                steps = [first, *(steps if isinstance(steps, list) else [steps] * (count - 1))]
                return list(accumulate(_within(steps, -2 * batch.BIG, 2 * batch.BIG)))
            case [".", int(places), numbers] if 0 <= places < batch.MAX_DIGITS:
                numbers = _within(self.column(numbers, count, depth), -batch.BIG, batch.BIG)
                return batch.printed(numbers, places)
            case ["f" | "d" as code, int(offset)] if 0 <= offset <= len(self.floats):
                return list(struct.unpack_from(f"<{count}{code}", self.floats, offset))
            case ["j", list(items)] if set(map(type, items)) <= _SCALARS:
                return items
            case ["[", sizes, flat]:
                sizes = _within(self.column(sizes, count, depth), 0, batch.MAX_VALUES)
                elements = iter(self.column(flat, sum(sizes), depth))
                return [list(islice(elements, size)) for size in sizes]
            case ["?", choice, list(parts)] if len(parts) <= 16:
                choice = _within(self.column(choice, count, depth), 0, len(parts) - 1)
                sources = [
                    iter(self.column(p, choice.count(i), depth)) for i, p in enumerate(parts)
                ]
                return [next(sources[i]) for i in choice]
        raise ValueError("unknown kind of column")
