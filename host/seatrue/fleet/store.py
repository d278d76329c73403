"""Reads a store, even while a collector writes it."""

import heapq
import json
import os
import sqlite3
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from seatrue.fleet import decoding, schema
from seatrue.fleet.schema import COLUMNS
from seatrue_edge import database
from seatrue_shared.errors import FormatError, SeatrueError
from seatrue_shared.names import unknown
from seatrue_shared.wire.spans import Spans

if TYPE_CHECKING:
    import pandas as pd

    from seatrue.fleet.frames import Block

_EVER = 2**62
_OVERVIEW_RECORDS = 40_000  # decoded at most, to choose the points from
_OVERVIEW_SCAN = 5000  # blocks; past this many, they are sampled by time and not by place

Names = Iterable[str] | str | None


@dataclass(frozen=True)
class NodeStatus:
    """`missing` counts the records in gaps, and `refused` the collector's refusals by reason."""

    name: str
    online: bool
    contact_ms: int | None
    health: dict[str, Any]
    records: int
    missing: int
    refused: dict[str, int]


@dataclass(frozen=True)
class Source:
    """An instrument of a node. A field is a "number", "integer", "text" or "array"."""

    node: str
    name: str
    records: int
    first_ms: int
    last_ms: int
    fields: dict[str, str]
    sizes: dict[str, int]
    units: dict[str, str]


class Event(NamedTuple):
    node: str
    time_ms: int
    kind: str
    content: dict[str, Any]


def column_name(field: str) -> str:
    return f"{field}_raw" if field.replace("_raw", "") in COLUMNS else field


class Store(schema.OpenStore):
    """One consistent view, as of its opening. Times are milliseconds since 1970 in UTC, and a
    range has its start but not its end."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        if not self.path.is_file():
            raise SeatrueError(f"There is no store {path}. `seatrue collect` makes one.")
        # SQLite needs helper files beside a store, unless it is told that nothing writes there.
        frozen = not os.access(self.path.parent, os.W_OK) and not Path(f"{path}-wal").exists()
        address = f"{self.path.resolve().as_uri()}?{'immutable=1' if frozen else 'mode=rw'}"
        try:
            self._db = sqlite3.connect(address, isolation_level=None, uri=True)
            self._db.executescript("PRAGMA query_only = ON; BEGIN")
            if not database.check_format(self._db, self.path, "store", schema.VERSION):
                raise FormatError(f"{path} is empty. `seatrue collect` makes a store.")
        except sqlite3.Error as error:
            raise schema.explained(error, self.path) from error
        self._boot = lru_cache(1024)(self._read_boot)

    def nodes(self) -> list[NodeStatus]:
        records = dict(self._db.execute("SELECT node, sum(records) FROM sources GROUP BY node"))
        found = []
        for name, contact_ms, text, refused in self._db.execute("SELECT * FROM nodes ORDER BY 1"):
            health, missing = json.loads(text), sum(b - a for _, a, b in self.gaps(name))
            counts = records.get(name, 0), missing, json.loads(refused)
            found.append(NodeStatus(name, _online(health, contact_ms), contact_ms, health, *counts))
        return found

    def gaps(self, node: str) -> list[tuple[str, int, int]]:
        """The (boot, first, end) of each run of records that later ones show to be missing."""
        found = []
        for boot, text in self._db.execute("SELECT name, spans FROM boots WHERE node = ?", (node,)):
            if runs := json.loads(text):
                found += [(boot, *gap) for gap in Spans(runs).lacking(0, runs[-1][1])]
        return found

    def sources(self, nodes: Names = None) -> list[Source]:
        found = []
        for source, node, name, records, longest_ms, fields, sizes in self._sources(nodes):
            first_ms, last_ms = self._db.execute(
                "SELECT (SELECT min(start_ms) FROM blocks WHERE source = :id), max(end_ms) "
                "FROM blocks WHERE source = :id AND start_ms >= "
                "(SELECT max(start_ms) FROM blocks WHERE source = :id) - :longest",
                {"id": source, "longest": longest_ms},
            ).fetchone()
            tables = [
                {
                    column_name(field): value or "number"
                    for field, value in json.loads(fields).items()
                },
                {column_name(field): size for field, size in json.loads(sizes).items()},
                self._units(node, name),
            ]
            found.append(Source(node, name, records, first_ms, last_ms, *tables))
        return found

    def events(
        self, node: str | None = None, kinds: Iterable[str] = ("alarm",), limit: int = 100
    ) -> list[Event]:
        """Newest first. The kinds are "alarm", "summary", "clock" and "about"."""
        query = (
            "SELECT time_ms, content FROM events WHERE node = ? AND kind = ? "
            "ORDER BY time_ms DESC LIMIT ?"
        )
        found = [
            Event(name, time_ms, kind, json.loads(content))
            for kind in kinds
            for name in self._nodes(node)
            for time_ms, content in self._db.execute(query, (name, kind, limit))
        ]
        return heapq.nlargest(limit, found, key=lambda event: event.time_ms)

    def bundles(self, nodes: Names = None) -> dict[str, dict[str, Any]]:
        """The method, provenance, inputs and outputs of each bundle that these nodes have run."""
        blank = {"method": "", "provenance": {}, "inputs": {}, "outputs": {}}
        return {
            name: {key: bundle.get(key) or empty for key, empty in blank.items()}
            for node in self._nodes(nodes)
            for about in self._abouts(node)
            for name, bundle in about.get("bundles", {}).items()
        }

    def frames(
        self,
        nodes: Names = None,
        start_ms: int | None = None,
        end_ms: int | None = None,
        sources: Names = None,
    ) -> "Iterator[pd.DataFrame]":
        """The records in time order, in pieces that all have the same columns.

        Fields follow COLUMNS, as objects: raw values are the text that the instrument printed.
        """
        from seatrue.fleet import frames

        chosen, (low, high) = self._sources(nodes, sources), _bounds(start_ms, end_ms)
        rows = heapq.merge(*[self._index(source, low, high) for source in chosen])
        return frames.in_time_order(map(self._block, rows), _fields(chosen), low, high)

    def table(self, *arguments: Any, **options: Any) -> "pd.DataFrame":
        """All of `frames` as one table, for what fits in memory."""
        import pandas as pd

        parts = list(self.frames(*arguments, **options))
        return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=COLUMNS)

    def overview(
        self,
        node: str,
        source: str,
        start_ms: int | None = None,
        end_ms: int | None = None,
        points: int = 1000,
    ) -> "pd.DataFrame":
        """At most `points` real records from all over the range, the newest among them."""
        from seatrue.fleet import frames

        (chosen,), (low, high) = self._sources(node, source), _bounds(start_ms, end_ms)
        rows = self._index(chosen, low, high, limit=_OVERVIEW_SCAN).fetchall()
        if rows:
            mean_count = sum(row[-1] for row in rows) / len(rows)
            wanted = max(2, min(points, int(_OVERVIEW_RECORDS / mean_count)))
            if len(rows) == _OVERVIEW_SCAN:
                newest = self._index(chosen, low, high, "DESC", 1).fetchone()
                times = frames.spread(rows[0][0], newest[0], wanted)
                seeks = [self._index(chosen, at, high, limit=1).fetchone() for at in times]
                rows = sorted({*seeks, newest})
            else:
                rows = [rows[i] for i in frames.spread(0, len(rows) - 1, wanted)]
        return frames.thinned(map(self._block, rows), _fields([chosen]), low, high, points)

    def _nodes(self, nodes: Names) -> list[str]:
        known = [name for (name,) in self._db.execute("SELECT name FROM nodes ORDER BY name")]
        return _among("node", nodes, known)

    def _sources(self, nodes: Names, sources: Names = None) -> list[Any]:
        query = "SELECT * FROM sources WHERE node = ? AND records ORDER BY name"
        rows = [row for node in self._nodes(nodes) for row in self._db.execute(query, (node,))]
        names = _among("source", sources, [row[2] for row in rows])
        return [row for row in rows if row[2] in names]

    def _abouts(self, node: str) -> list[dict[str, Any]]:
        query = "SELECT content FROM events WHERE node = ? AND kind = 'about' ORDER BY time_ms"
        return [json.loads(text) for (text,) in self._db.execute(query, (node,))]

    def _units(self, node: str, source: str) -> dict[str, str]:
        """A field whose unit has changed gets them all, since neither is true of every record."""
        found: dict[str, dict[str, None]] = {}
        for about in self._abouts(node):
            for field, unit in about.get("units", {}).get(source, {}).items():
                if unit:
                    found.setdefault(column_name(field), {})[unit] = None
        return {field: " or ".join(units) for field, units in found.items()}

    def _index(
        self, source: Any, low: int, high: int, order: str = "ASC", limit: int = -1
    ) -> sqlite3.Cursor:
        return self._db.execute(
            "SELECT start_ms, first, batch, place, count FROM blocks "
            "WHERE source = ? AND start_ms >= ? AND start_ms < ? AND end_ms >= ? "
            f"ORDER BY start_ms {order}, first {order} LIMIT ?",
            (source[0], low - source[4], high, low, limit),
        )

    def _read_boot(self, boot: int) -> tuple[str, str, list[tuple[int, int, int]]]:
        node, name = self._db.execute(
            "SELECT node, name FROM boots WHERE id = ?", (boot,)
        ).fetchone()
        query = "SELECT monotonic_ms, offset_ms, quality FROM clocks WHERE boot = ? ORDER BY 1"
        clocks = self._db.execute(query, (boot,)).fetchall()
        return node, name, [clock for clock in clocks if clock[2]] or clocks

    def _block(self, row: Any) -> "Block":
        start_ms, _, batch, place, _ = row
        query = "SELECT boot, first, data FROM batches WHERE id = ?"
        boot, first, data = self._db.execute(query, (batch,)).fetchone()
        try:
            (group,) = decoding.groups(data, only=place)
        except FormatError as error:
            raise FormatError(f"{self.path} is damaged. {error} Refill a new store.") from error
        return start_ms, first, group, *self._boot(boot)


def _online(health: dict[str, Any], contact_ms: int | None) -> bool:
    """No last will comes from a broker that died, nor to a collector that is not running."""
    period_s = health.get("period_s")
    overdue = period_s and contact_ms and time.time() - contact_ms / 1000 > 2 * period_s + 120
    return bool(health.get("online")) and not overdue


def _among(kind: str, names: Names, known: list[str]) -> list[str]:
    chosen = known if names is None else [names] if isinstance(names, str) else list(names)
    for name in set(chosen) - set(known):
        raise SeatrueError(unknown(kind, name, known))
    return list(dict.fromkeys(chosen))


def _bounds(start_ms: int | None, end_ms: int | None) -> tuple[int, int]:
    low, high = -_EVER if start_ms is None else start_ms, _EVER if end_ms is None else end_ms
    return min(max(int(low), -_EVER), _EVER), min(max(int(high), -_EVER), _EVER)


def _fields(sources: list[Any]) -> dict[str, str]:
    return {field: column_name(field) for source in sources for field in json.loads(source[5])}
