"""A store's records as CSV, Parquet or CF NetCDF. Memory does not grow with the store."""

import json
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from seatrue import progress
from seatrue.atomic import replacing
from seatrue.export.averaging import averaged
from seatrue.export.blocks import block, fields_of
from seatrue.files.combine import duration
from seatrue.files.writing import format_of, write_blocks
from seatrue.fleet import Source, Store
from seatrue_shared.errors import SeatrueError
from seatrue_shared.names import unknown


def export(
    store: str | Path,
    out: str | Path,
    nodes: Sequence[str] = (),
    sources: Sequence[str] = (),
    start: Any = None,
    end: Any = None,
    average: Any = None,
    position: tuple[float, float] | None = None,
    metadata: dict[str, Any] | None = None,
) -> int:
    """Write one row for each record, in time order, and return the number of rows.

    The format follows the suffix of `out`. Records from `start` up to, but not including, `end`
    are taken; times with no zone are UTC. `average` is an interval such as "10min". `position`
    (latitude, longitude) and `metadata` (attributes) describe a NetCDF file.
    """
    kind = format_of(out)
    start_ms, end_ms = _ms(start), _ms(end)
    step_ms = 0 if average is None else round(duration(average, "--average").total_seconds() * 1000)
    if average is not None and step_ms < 1:
        raise SeatrueError("--average takes an interval of at least 1ms.")
    if (position or metadata) and kind != "netcdf":
        raise SeatrueError("--position and --metadata describe NetCDF. Give --out a .nc name.")
    if position and not (abs(position[0]) <= 90 and -180 <= position[1] <= 360):
        raise SeatrueError(f"{position} is no position. Give latitude, then longitude, in degrees.")
    _check(metadata or {})

    with Store(store) as opened, replacing(out) as scratch:
        chosen = _chosen(opened.sources(), nodes, sources)
        nodes = sorted({source.node for source in chosen})
        if position and len(nodes) > 1:
            raise SeatrueError(
                f"One position cannot serve {len(nodes)} nodes. Pick one with --node."
            )
        fields = fields_of(chosen)
        for known in fields.values():
            if len(known.units) > 1 and kind in ("parquet", "netcdf"):
                raise SeatrueError(
                    f"{known.name!r} is in {' and '.join(sorted(known.units))}, and a column has "
                    "one unit. Export the instruments apart, with --node or --source."
                )
        frames = opened.frames(nodes, start_ms, end_ms, sorted({one.name for one in chosen}))
        as_printed = kind in ("csv", "tsv") and not step_ms
        blocks: Iterator[pa.RecordBatch] = (
            block(f, fields, as_printed) for f in progress.track(frames, "Exporting") if len(f)
        )
        blocks = averaged(blocks, fields, step_ms) if step_ms else blocks
        if (first := next(blocks, None)) is None:
            ends = min(one.first_ms for one in chosen), max(one.last_ms for one in chosen)
            since, until = (f"{pd.Timestamp(ms, unit='ms'):%Y-%m-%dT%H:%M:%SZ}" for ms in ends)
            raise SeatrueError(f"No record is in that range. They run from {since} to {until}.")
        rows = 0

        def counted() -> Iterator[pa.RecordBatch]:
            nonlocal rows
            for one in chain([first], blocks):
                rows += len(one)
                yield one

        bundles = opened.bundles(nodes)
        provenance = json.dumps(bundles)
        if kind == "netcdf":
            from seatrue.export.netcdf import Writer

            with closing(Writer(scratch, fields, nodes, position, step_ms)) as writer:
                for one in counted():
                    writer.write(one)
                writer.describe(provenance, bundles, metadata or {})
        else:
            write_blocks(
                first.schema.with_metadata({"seatrue_models": provenance}), counted(), scratch, kind
            )
    return rows


def _ms(given: Any) -> int | None:
    if given is None:
        return None
    time = pd.to_datetime(given, utc=True, format="ISO8601", errors="coerce")
    if pd.isna(time):
        raise SeatrueError(
            f"{given!r} is no time. Give one such as 2024-05-01 or 2024-05-01T12:30Z."
        )
    return int(time.as_unit("ms").asm8.astype("int64"))


def _chosen(known: list[Source], nodes: Sequence[str], sources: Sequence[str]) -> list[Source]:
    if not known:
        raise SeatrueError("The store holds no records yet. See `seatrue status` for its nodes.")
    for what, key, given in (("node", "node", nodes), ("source", "name", sources)):
        wanted = {given} if isinstance(given, str) else set(given)
        names = {getattr(source, key) for source in known}
        for name in sorted(wanted - names):
            raise SeatrueError(unknown(what, name, sorted(names)))
        known = [source for source in known if not wanted or getattr(source, key) in wanted]
    return known


def _check(metadata: dict[str, Any]) -> None:
    variables = metadata.get("variables", {})
    tables = [{k: v for k, v in metadata.items() if k != "variables"}]
    tables += variables.values() if isinstance(variables, dict) else [variables]
    for table in tables:
        for key, value in table.items() if isinstance(table, dict) else [("variables", None)]:
            if type(value) not in (str, int, float) or not (key.isidentifier() and key[0] != "_"):
                raise SeatrueError(
                    f"In the metadata, {key!r} cannot be an attribute. Give a plain name with a "
                    "number or a text in quotes, at the top or under [variables.NAME]."
                )
