"""Opens the SQLite files of seatrue: the spool and the store."""

import mmap
import os
import sqlite3
from contextlib import suppress
from pathlib import Path

from seatrue_shared.errors import FormatError

APPLICATION_IDS = {"spool": 0x53545350, "store": 0x53545354}  # "STSP" and "STST"
# What reading a garbled file can raise: SQLite keeps no checksums, and quotes the garble.
FAULTS = (sqlite3.Error, UnicodeError, TypeError)
_OF_THE_SURROUNDINGS = ("BUSY", "CANTOPEN", "FULL", "IOERR", "LOCKED", "NOMEM", "PERM")


def is_damage(error: Exception, path: Path) -> bool:
    """Whether the fault is in the file itself, so that trying again would not help."""
    name = getattr(error, "sqlite_errorname", "_").split("_")[1]
    if name == "READONLY":  # which a garbled header also says
        return os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)
    return isinstance(error, FAULTS) and name not in _OF_THE_SURROUNDINGS


def check_format(db: sqlite3.Connection, path: Path, kind: str, version: int) -> bool:
    """Whether the file is in use (True) or empty (False). Anything else is refused."""
    if not db.execute("SELECT 1 FROM sqlite_master").fetchone():
        return False
    if db.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_IDS[kind]:
        raise sqlite3.DatabaseError(f"not a seatrue {kind}")
    found = db.execute("PRAGMA user_version").fetchone()[0]
    if found > version:
        raise FormatError(
            f"{path} has format version {found}, and this seatrue reads up to {version}. "
            "Upgrade seatrue."
        )
    return True


def prepare(db: sqlite3.Connection, path: Path, kind: str, version: int, schema: str) -> None:
    """Make each commit durable, and lay out the tables if the file is new."""
    in_use = check_format(db, path, kind, version)
    db.execute("PRAGMA journal_mode = WAL")
    db.execute("PRAGMA synchronous = FULL")
    if not in_use:
        db.executescript(
            f"BEGIN; {schema}; PRAGMA application_id = {APPLICATION_IDS[kind]}; "
            f"PRAGMA user_version = {version}; COMMIT"
        )


def reserve_log(db: sqlite3.Connection, path: Path, pages: int) -> None:
    """Give the write-ahead log its full size now, in zeros, which SQLite takes for its end.

    A commit then writes no metadata, and finds room in the log when the disk is full, if it
    changes no more than `pages`.
    """
    db.execute(f"PRAGMA wal_autocheckpoint = {pages}")
    frame_bytes = db.execute("PRAGMA page_size").fetchone()[0] + 24
    # Page by page: Linux caches a larger write as one piece, all of which each commit would dirty.
    with suppress(OSError), open(f"{path}-wal", "ab", buffering=0) as log:
        for _ in range(log.tell(), 2 * pages * frame_bytes, mmap.PAGESIZE):
            log.write(bytes(mmap.PAGESIZE))
