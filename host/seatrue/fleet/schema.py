"""The tables of a store. See docs/reference/wire.md.

Batches are kept as they came. A block is one group of a batch, indexed by source and time.
"""

import sqlite3
from pathlib import Path
from typing import Self

from seatrue_edge.database import is_damage
from seatrue_shared.errors import FormatError, SeatrueError

VERSION = 1
# What a table of records has before their fields.
COLUMNS = (
    "time", "node", "source", "boot", "sequence", "monotonic_ms", "node_time", "clock", "bundles",
)  # fmt: skip
SCHEMA = """
CREATE TABLE nodes (
    name TEXT PRIMARY KEY, contact_ms INTEGER,
    health TEXT NOT NULL DEFAULT '{}', refused TEXT NOT NULL DEFAULT '{}');
CREATE TABLE boots (
    id INTEGER PRIMARY KEY, node TEXT NOT NULL, name TEXT NOT NULL,
    spans TEXT NOT NULL DEFAULT '[]', UNIQUE (node, name));
CREATE TABLE batches (
    id INTEGER PRIMARY KEY, boot INTEGER NOT NULL, first INTEGER NOT NULL, data BLOB NOT NULL,
    UNIQUE (boot, first));
CREATE TABLE sources (
    id INTEGER PRIMARY KEY, node TEXT NOT NULL, name TEXT NOT NULL,
    records INTEGER NOT NULL DEFAULT 0, longest_ms INTEGER NOT NULL DEFAULT 0,
    fields TEXT NOT NULL DEFAULT '{}', sizes TEXT NOT NULL DEFAULT '{}', UNIQUE (node, name));
CREATE TABLE blocks (
    source INTEGER NOT NULL, start_ms INTEGER NOT NULL, first INTEGER NOT NULL,
    end_ms INTEGER NOT NULL, count INTEGER NOT NULL, batch INTEGER NOT NULL, place INTEGER NOT NULL,
    boot INTEGER NOT NULL, unset_start_ms INTEGER, unset_end_ms INTEGER);
CREATE INDEX blocks_by_time ON blocks (source, start_ms, first);
CREATE INDEX blocks_to_retime ON blocks (boot) WHERE unset_start_ms IS NOT NULL;
CREATE TABLE clocks (
    boot INTEGER NOT NULL, monotonic_ms INTEGER NOT NULL, quality INTEGER NOT NULL,
    offset_ms INTEGER NOT NULL, PRIMARY KEY (boot, monotonic_ms, quality)) WITHOUT ROWID;
CREATE TABLE events (
    node TEXT NOT NULL, kind TEXT NOT NULL, stamp TEXT NOT NULL, time_ms INTEGER NOT NULL,
    content TEXT NOT NULL, boot INTEGER, monotonic_ms INTEGER, UNIQUE (node, kind, stamp));
CREATE INDEX events_by_time ON events (node, kind, time_ms);
CREATE INDEX events_to_retime ON events (boot, monotonic_ms)
"""
FIRST_TRUE_CLOCK = """
SELECT offset_ms, monotonic_ms FROM clocks WHERE boot = ? AND quality ORDER BY monotonic_ms LIMIT 1
"""


def explained(error: sqlite3.Error, path: Path) -> SeatrueError:
    if is_damage(error, path):
        return FormatError(
            f"{path} is damaged, or is not a seatrue store. Check the path. A collector with a new "
            "store gets back all that the nodes still hold."
        )
    if getattr(error, "sqlite_errorcode", 0) == sqlite3.SQLITE_BUSY:
        return SeatrueError(f"Another program has locked {path}. Check the path, or stop it.")
    return SeatrueError(
        f"Cannot use {path}: {error}. Check its folder, its permissions and the free space."
    )


class OpenStore:
    """Leaving a `with` block closes the store, and explains any fault of SQLite within it."""

    path: Path
    _db: sqlite3.Connection

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: object, trace: object) -> None:
        self.close()
        if isinstance(error, sqlite3.Error):
            raise explained(error, self.path) from error

    def close(self) -> None:
        self._db.close()
