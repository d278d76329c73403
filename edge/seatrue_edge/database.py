"""Opens the SQLite files of seatrue: the spool and the store."""

import sqlite3
from pathlib import Path

from seatrue_shared.errors import FormatError

APPLICATION_IDS = {"spool": 0x53545350, "store": 0x53545354}  # "STSP" and "STST"


def is_damage(error: sqlite3.Error) -> bool:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def check_format(db: sqlite3.Connection, path: Path, kind: str, version: int) -> bool:
    """Whether the file is in use (True) or empty (False). Anything else is refused."""
    if not db.execute("SELECT 1 FROM sqlite_master").fetchone():
        return False
    if db.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_IDS[kind]:
        raise FormatError(f"{path} is a database, but not a seatrue {kind}. Check the path.")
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
