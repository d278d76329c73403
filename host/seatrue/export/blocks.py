"""A store's records as Arrow blocks, all of one schema."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from seatrue.files.marks import NUMBER
from seatrue.files.writing import field
from seatrue.fleet import Source

LEADING = ("time", "node", "source")
_KINDS = ("integer", "number", "text", "array")  # each can hold those before it


@dataclass
class Field:
    """What the chosen instruments, together, report under one name."""

    name: str
    kind: str
    units: set[str]
    size: int = 0

    @property
    def unit(self) -> str:
        return min(self.units, default="")

    @property
    def columns(self) -> list[str]:
        return [f"{self.name}[{i}]" for i in range(self.size)] or [self.name]


def fields_of(sources: Iterable[Source]) -> dict[str, Field]:
    fields: dict[str, Field] = {}
    for source in sources:
        for name, kind in source.fields.items():
            known = fields.setdefault(name, Field(name, kind, set()))
            known.kind = max(known.kind, kind, key=_KINDS.index)
            known.size = max(known.size, source.sizes.get(name, 0))
            known.units |= {source.units.get(name, "")} - {""}
    for name, known in fields.items():
        if name.endswith("_uncertainty") and (of := fields.get(name.removesuffix("_uncertainty"))):
            known.units = known.units or of.units
    return fields


def position_fields(names: Iterable[str]) -> tuple[str, str] | None:
    spelt = {name.lower(): name for name in names}
    pairs = (("latitude", "longitude"), ("lat", "lon"))
    return next(((spelt[a], spelt[b]) for a, b in pairs if a in spelt and b in spelt), None)


def block(frame: pd.DataFrame, fields: dict[str, Field], as_printed: bool) -> pa.RecordBatch:
    """The time and origin of each record, its fields, then what identifies it."""
    columns: list[tuple[pa.Field, pa.Array]] = []

    def add(name: str, array: pa.Array, unit: str = "") -> None:
        columns.append((field(name, array.type, unit), array))

    for name in LEADING:
        add(name, _own(frame[name]))
    for known in fields.values():
        cells = frame[known.name].to_numpy(object)
        parts: Sequence[Sequence[object]] = [cells]
        if known.size:
            rows = [cell if isinstance(cell, list) else [cell] for cell in cells]
            parts = list(
                zip(*(row + [None] * (known.size - len(row)) for row in rows), strict=True)
            )
        for name, part in zip(known.columns, parts, strict=True):
            add(name, typed(part, "text" if as_printed else known.kind), known.unit)
    for name in frame.columns.difference([*LEADING, *fields], sort=False):
        add(name, _own(frame[name]))
    return pa.record_batch([array for _, array in columns], pa.schema([f for f, _ in columns]))


def _own(column: pd.Series) -> pa.Array:
    if column.dtype.kind in "iuM":
        return pa.array(column)
    text = typed(column, "text")
    return pc.if_else(pc.equal(text, ""), None, text)


def typed(cells: Sequence[object], kind: str) -> pa.Array:
    """Raw text and computed numbers as one type. Text that is no number is missing as one."""
    try:
        array = pa.array(cells, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # one instrument prints what another computes
        array = pa.array([None if cell is None else str(cell) for cell in cells], pa.string())
    if isinstance(array, pa.ChunkedArray):
        array = array.combine_chunks()
    if kind == "text":
        return array.cast(pa.string())
    if pa.types.is_string(array.type) or pa.types.is_large_string(array.type):
        array = pc.utf8_trim_whitespace(array)
        array = pc.if_else(pc.match_substring_regex(array, NUMBER), array, None)
    return array.cast(pa.int64() if kind == "integer" else pa.float64(), safe=False)
