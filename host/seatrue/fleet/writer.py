"""Writes batches and reports into a store. No record enters twice, whatever the order of arrival.

Nothing is remembered between transactions, so several writers may share a store.
"""

import hashlib
import json
import sqlite3
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from seatrue.fleet import decoding, reports, schema
from seatrue_edge import database
from seatrue_shared.record import CLOCK_UNSET
from seatrue_shared.wire import topics
from seatrue_shared.wire.batch import Header
from seatrue_shared.wire.spans import Spans
from seatrue_shared.wire.topics import Refusal

MAX_SOURCES = 256  # of a node
MAX_FIELDS = 10_000  # of a source
_KINDS = ("", "integer", "number", "text", "array")  # each can hold those before it


@dataclass
class _Source:
    id: int
    records: int
    longest_ms: int
    fields: dict[str, str]
    sizes: dict[str, int]


class StoreWriter(schema.OpenStore):
    """Makes the store if there is none. What is added lasts only after `commit`."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        try:
            self._db = sqlite3.connect(
                path, timeout=30, isolation_level=None, check_same_thread=False
            )
            database.prepare(self._db, self.path, "store", schema.VERSION, schema.SCHEMA)
        except sqlite3.Error as error:
            raise schema.explained(error, self.path) from error
        self._db.execute("PRAGMA journal_size_limit = 64000000")  # once a long export has ended
        self._forget()

    def records(self) -> int:
        return int(self._db.execute("SELECT total(records) FROM sources").fetchone()[0])

    def add(self, data: bytes) -> int | None:
        """Return the number of data records, or None if the store has this batch already."""
        header = Header(data)
        self._begin(header.node)
        boot, spans = self._boot(header.node, header.boot)
        if spans.overlap(header.first, header.end):
            query = "SELECT data FROM batches WHERE boot = ? AND first = ?"
            if self._db.execute(query, (boot, header.first)).fetchone() != (data,):
                raise Refusal("forged", "The store has other records under these numbers.")
            return None
        groups = decoding.groups(data)
        sources = self._sources_of(header.node, groups)
        insert = "INSERT INTO batches (boot, first, data) VALUES (?, ?, ?)"
        batch = self._db.execute(insert, (boot, header.first, data)).lastrowid
        spans.add(header.first, header.end)
        added = 0
        for place, group in enumerate(groups):
            if group.source.startswith("_"):
                self._add_events(header.node, boot, group)
            else:
                first = header.first + group.rows[0]
                self._add_block(sources[group.source], group, (first, batch, place, boot))
                added += len(group.rows)
        return added

    def lacking(self, node: str, boot: str, first: int, end: int) -> list[tuple[int, int]]:
        """The parts of a range of sequence numbers that are not committed."""
        query = "SELECT spans FROM boots WHERE node = ? AND name = ?"
        row = self._db.execute(query, (node, reports.shaped(boot, str))).fetchone()
        return Spans(json.loads(row[0]) if row else ()).lacking(first, end)

    def heard(self, node: str, time_ms: int) -> None:
        self._begin(node)
        self._contacts[node] = max(time_ms, self._contacts.get(node, 0))

    def refused(self, node: str, reason: str) -> None:
        self._begin(node)
        counts = Counter(self._read_json(node, "refused")) + Counter([reason])
        self._db.execute("UPDATE nodes SET refused = ? WHERE name = ?", (json.dumps(counts), node))

    def health(self, node: str, content: dict[str, Any]) -> None:
        """A last will, or a short report over a paid link, leaves the other keys as they were."""
        self._begin(node)
        before = {} if "boot" in content else self._read_json(node, "health")
        before = {key: value for key, value in before.items() if key in reports.HEALTH}
        text = json.dumps(before | reports.shaped(content, reports.HEALTH))
        self._db.execute("UPDATE nodes SET health = ? WHERE name = ?", (text, node))

    def event(
        self,
        node: str,
        kind: str,
        time_ms: int,
        content: dict[str, Any],
        origin: tuple[int, int] | None = None,
    ) -> dict[str, Any]:
        """An event comes twice: at once and maybe cut short, then whole in a batch, with its
        boot and monotonic time as `origin`. Its stamp is the same both times."""
        self._begin(node)
        content = reports.shaped(content, reports.EVENTS[kind])
        content.pop("time", None)
        text = json.dumps(content)
        stamp = hashlib.sha256(text.encode()).hexdigest()[:24]
        if kind == "alarm":
            content = {key: content.get(key) or "" for key in ("alarm", "text")}
            text, stamp = json.dumps(content), content["alarm"][:20] + content["text"][:20]
        self._db.execute(
            f"INSERT OR {'REPLACE' if origin else 'IGNORE'} INTO events VALUES (?,?,?,?,?,?,?)",
            (node, kind, stamp if kind == "about" else f"{time_ms} {stamp}", time_ms, text)
            + (origin or (None, None)),
        )
        return content

    def commit(self) -> None:
        if not self._db.in_transaction:
            return
        for boot in self._to_retime:
            self._retime(boot)
        self._db.executemany(
            "UPDATE boots SET spans = ? WHERE id = ?",
            [(json.dumps(spans.runs), boot) for boot, spans in self._boots.values()],
        )
        self._db.executemany(
            "UPDATE sources SET records = ?, longest_ms = max(longest_ms, ?), fields = ?, "
            "sizes = ? WHERE id = ?",
            [
                (s.records, s.longest_ms, json.dumps(s.fields), json.dumps(s.sizes), s.id)
                for s in self._sources.values()
            ],
        )
        self._db.executemany(
            "UPDATE nodes SET contact_ms = max(ifnull(contact_ms, 0), ?) WHERE name = ?",
            [(time_ms, node) for node, time_ms in self._contacts.items()],
        )
        self._db.commit()
        self._forget()

    def rollback(self) -> None:
        self._forget()
        self._db.rollback()

    def _forget(self) -> None:
        self._nodes: set[str] = set()
        self._boots: dict[tuple[str, str], tuple[int, Spans]] = {}
        self._sources: dict[tuple[str, str], _Source] = {}
        self._contacts: dict[str, int] = {}
        self._to_retime: set[int] = set()

    def _begin(self, node: str) -> None:
        if node not in self._nodes:
            if not topics.is_name(node):
                raise Refusal("malformed", f"{node!r} cannot name a node.")
            if not self._db.in_transaction:
                self._db.execute("BEGIN IMMEDIATE")
            self._db.execute("INSERT OR IGNORE INTO nodes (name) VALUES (?)", (node,))
            self._nodes.add(node)

    def _read_json(self, node: str, column: str) -> Any:
        query = f"SELECT {column} FROM nodes WHERE name = ?"
        return json.loads(self._db.execute(query, (node,)).fetchone()[0])

    def _row(self, table: str, columns: str, key: tuple[str, str]) -> Any:
        self._db.execute(f"INSERT OR IGNORE INTO {table} (node, name) VALUES (?, ?)", key)
        query = f"SELECT {columns} FROM {table} WHERE node = ? AND name = ?"
        return self._db.execute(query, key).fetchone()

    def _boot(self, node: str, name: str) -> tuple[int, Spans]:
        if (node, name) not in self._boots:
            boot, spans = self._row("boots", "id, spans", (node, name))
            self._boots[node, name] = boot, Spans(json.loads(spans))
        return self._boots[node, name]

    def _sources_of(self, node: str, groups: list[decoding.Group]) -> dict[str, _Source]:
        fields: dict[str, set[str]] = {}
        for group in groups:
            if not group.source.startswith("_"):
                fields.setdefault(group.source, set()).update(group.values)
        if new := [name for name in fields if (node, name) not in self._sources]:
            known = self._db.execute("SELECT name FROM sources WHERE node = ?", (node,))
            if len({name for (name,) in known}.union(new)) > MAX_SOURCES:
                raise Refusal("oversized", f"A node has at most {MAX_SOURCES} sources.")
        for name in new:
            row = self._row("sources", "id, records, longest_ms, fields, sizes", (node, name))
            self._sources[node, name] = _Source(row[0], row[1], row[2], *map(json.loads, row[3:]))
        found = {name: self._sources[node, name] for name in fields}
        if any(len(fields[name].union(found[name].fields)) > MAX_FIELDS for name in fields):
            raise Refusal("oversized", f"A source has at most {MAX_FIELDS} fields.")
        return found

    def _add_block(self, source: _Source, group: decoding.Group, ids: tuple[Any, ...]) -> None:
        first, batch, place, boot = ids
        start_ms, end_ms = min(group.time_ms), max(group.time_ms)
        unset: tuple[Any, Any] = (None, None)
        if group.clock == CLOCK_UNSET:
            unset = min(group.monotonic_ms), max(group.monotonic_ms)
            source.longest_ms = max(source.longest_ms, unset[1] - unset[0])
            if clock := self._db.execute(schema.FIRST_TRUE_CLOCK, (boot,)).fetchone():
                start_ms, end_ms = unset[0] + clock[0], unset[1] + clock[0]
        self._db.execute(
            "INSERT INTO blocks VALUES (?,?,?,?,?,?,?,?,?,?)",
            (source.id, start_ms, first, end_ms, len(group.rows), batch, place, boot, *unset),
        )
        source.records += len(group.rows)
        source.longest_ms = max(source.longest_ms, end_ms - start_ms)
        for name, column in group.values.items():
            kind = _kind(column)
            source.fields[name] = max(kind, source.fields.get(name, ""), key=_KINDS.index)
            if kind == "array":
                size = max(len(item) for item in column if isinstance(item, list))
                source.sizes[name] = max(size, source.sizes.get(name, 0))

    def _add_events(self, node: str, boot: int, group: decoding.Group) -> None:
        kind = group.source[1:]
        texts = group.values.get("json", ()) if kind in reports.EVENTS else ()
        for text, time_ms, monotonic_ms in zip(
            texts, group.time_ms, group.monotonic_ms, strict=False
        ):
            try:
                content = topics.unpack(str(text).encode(errors="replace"))
            except Refusal as refusal:  # which must not cost the records beside it
                self.refused(node, refusal.reason)
                continue
            content = self.event(node, kind, time_ms, content, (boot, monotonic_ms))
            self._retime_events(boot, monotonic_ms)
            if kind == "clock":
                for name in content.get("boots", ())[-200:]:
                    row = (monotonic_ms, bool(content.get("quality")), time_ms - monotonic_ms)
                    other = self._boot(node, name)[0]
                    self._db.execute("INSERT OR IGNORE INTO clocks VALUES (?,?,?,?)", (other, *row))
                    self._to_retime.add(other)

    def _retime_events(self, boot: int, since_ms: int = -(2**62)) -> Any:
        clock = self._db.execute(schema.FIRST_TRUE_CLOCK, (boot,)).fetchone()
        if clock:
            self._db.execute(
                "UPDATE events SET time_ms = monotonic_ms + ? "
                "WHERE kind != 'clock' AND boot = ? AND monotonic_ms >= ? AND monotonic_ms < ?",
                (clock[0], boot, since_ms, clock[1]),
            )
        return clock

    def _retime(self, boot: int) -> None:
        """Move what a boot logged before it knew the time to where its first true time puts it."""
        if clock := self._retime_events(boot):
            self._db.execute(
                "UPDATE blocks SET start_ms = unset_start_ms + :offset, "
                "end_ms = unset_end_ms + :offset WHERE boot = :boot AND unset_start_ms IS NOT NULL "
                "AND start_ms != unset_start_ms + :offset",
                {"offset": clock[0], "boot": boot},
            )


def _kind(column: list[Any]) -> str:
    types = set(map(type, column)) - {type(None)}
    if list in types:
        return "array"
    if str in types:
        with suppress(ValueError, OverflowError):
            for item in set(column) - {None}:
                float(item)
            return "number"
        return "text"
    return "number" if float in types else "integer" if types else ""
