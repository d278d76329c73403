"""Keeps a node's batches on its card, within a quota, and which of them await confirmation.

Invariants: a batch goes only to make room, confirmed ones first and the oldest first; each record
that goes unconfirmed is counted in `lost`; no fault of the card raises once the spool is open.
While the card takes nothing, batches wait in memory and are sent from there. A full disk
must not stop the spool from reusing its own room, so each transaction fits the reserved log, and
the log can always be folded into the file.
"""

import json
import secrets
import shutil
import sqlite3
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from operator import index
from pathlib import Path

from seatrue_edge import database
from seatrue_shared.errors import SeatrueError
from seatrue_shared.wire.batch import Header
from seatrue_shared.wire.budget import Budget
from seatrue_shared.wire.outbox import Outbox
from seatrue_shared.wire.spans import Spans
from seatrue_shared.wire.topics import Refusal

VERSION = 1
FILE_NAME = "spool.sqlite"
PAGE_BYTES = 1024  # a commit writes three or four pages, however little it holds
_LOG_PAGES = 250
MEMORY_BYTES = 8_000_000
_SPARE_DISK_BYTES = 32_000_000  # below this much free, confirmed batches make room
_FULL_DISK_BYTES = 2_000_000  # and below this, the file stops growing
_BALLAST_BYTES = 1_000_000
_TRANSACTION_BYTES = 64_000
_MOST_RUNS = 400  # a year of days on a paid link that never catches up
_SCHEMA = """
CREATE TABLE batches (position INTEGER PRIMARY KEY, count INTEGER NOT NULL, data BLOB NOT NULL);
CREATE TABLE boots (position INTEGER PRIMARY KEY, boot TEXT NOT NULL, system TEXT NOT NULL);
CREATE TABLE state (id INTEGER PRIMARY KEY, json TEXT NOT NULL)
"""
# Unlike a REPLACE, an update to the same length writes only the pages that differ.
_SAVE_STATE = "INSERT INTO state VALUES (1, ?) ON CONFLICT (id) DO UPDATE SET json = excluded.json"


class Spool:
    """`boot` is new at each opening, and random, so that no card or clock can make it collide.

    `system` names the operating system's own boot. `same_clock` lists the boots that shared it,
    and so the monotonic clock.
    """

    def __init__(
        self,
        folder: Path,
        node: str,
        quota_bytes: float,
        alarm: Callable[[str, str], None],
        system: str = "",
    ) -> None:
        self.path = folder / FILE_NAME
        self._ballast = folder / "spool.ballast"  # room to give back if the disk fills suddenly
        self.boot = secrets.token_hex(6)
        self._node, self._quota_bytes, self._alarm, self._system = node, quota_bytes, alarm, system
        self._unsaved: deque[tuple[int, int, bytes]] = deque()
        self._unsaved_bytes = 0
        self._laid_out = True
        try:
            folder.mkdir(parents=True, exist_ok=True)
            try:
                self._open()
                self._load()
            except database.FAULTS as error:
                if not database.is_damage(error, self.path):
                    raise
                self._set_aside()
                self._load()
        except (OSError, sqlite3.Error) as error:
            if getattr(error, "sqlite_errorcode", 0) == sqlite3.SQLITE_BUSY:
                raise SeatrueError(
                    f"Another node is running in {folder}. Stop it, or use another data_dir."
                ) from error
            raise SeatrueError(
                f"Cannot keep a spool in {folder}: {getattr(error, 'strerror', error)}. Check "
                "data_dir, its permissions and the free space."
            ) from error

    def append(self, count: int, data: bytes) -> None:
        """Take the next batch. It is durable after the next `commit` that returns True."""
        self._unsaved.append((self.outbox.end, count, data))
        self._unsaved_bytes += len(data)
        self.outbox.committed(count)

    def commit(self) -> bool:
        try:
            self._write()
        except (OSError, *database.FAULTS) as error:
            self._failed(error)
            self._trim_memory()
            return False
        self.committed = self.outbox.end - self._start
        return True

    def read(self, position: int) -> tuple[int, int, bytes] | None:
        """The newest sound batch that starts at or before `position`, as (first, end, bytes)."""
        for first, count, data in reversed(self._unsaved):
            if first <= position:
                return first, first + count, data
        query = (
            "SELECT position, CAST(data AS BLOB) FROM batches WHERE position <= ? ORDER BY 1 DESC"
        )
        try:
            for first, data in self._db.execute(query, (position,)):
                with suppress(Refusal, TypeError):
                    header = Header(data)
                    if self.outbox.position(header.boot, header.first) == first <= position:
                        return first, first + header.end - header.first, data
                self._lose(first, position + 1, "A batch on the card is damaged. Replace the card.")
        except database.FAULTS as error:
            if not self._failed(error):
                raise OSError(error) from error  # it may read next time, so it must stay pending
        return None

    def oldest(self) -> int:
        with suppress(*database.FAULTS):
            found = self._db.execute("SELECT min(position) FROM batches").fetchone()[0]
            if found is not None:
                return int(found)
        return self._unsaved[0][0] if self._unsaved else self.outbox.end

    def free_bytes(self) -> int:
        try:
            return shutil.disk_usage(self.path.parent).free
        except OSError:
            return 0

    def close(self) -> None:
        self._db.close()

    def _open(self) -> None:
        self._db = sqlite3.connect(self.path, timeout=0, check_same_thread=False)
        # This keeps a second node out, and spares the card a shared-memory file.
        self._db.execute("PRAGMA locking_mode = EXCLUSIVE")
        self._db.execute(f"PRAGMA page_size = {PAGE_BYTES}")
        self._db.execute("PRAGMA cache_size = -256")
        self._db.execute("PRAGMA secure_delete = OFF")  # some builds would overwrite what goes
        database.prepare(self._db, self.path, "spool", VERSION, _SCHEMA)
        database.reserve_log(self._db, self.path, _LOG_PAGES)
        with suppress(OSError, sqlite3.Error):
            self._shift_ballast(self.free_bytes())
        self._laid_out, self._boot_saved, self._saved_state = True, False, ""
        self.used_bytes = self._used_bytes()

    def _load(self) -> None:
        row = self._db.execute("SELECT json FROM state").fetchone()
        boots = self._db.execute("SELECT boot, position, system FROM boots ORDER BY 2").fetchall()
        (last,) = self._db.execute(
            "SELECT position + count FROM batches ORDER BY position DESC LIMIT 1"
        ).fetchone() or (0,)
        last = index(last)
        try:
            state = json.loads(row[0])
            node, end = state["node"], max(index(state["end"]), last)
            pending = Spans((index(a), min(index(b), end)) for a, b in state["pending"])
            self.lost, self.budget = (
                index(state["lost"]),
                Budget(None, *map(index, state["budget"])),
            )
        except (LookupError, TypeError, ValueError):  # new, or garbled: send all there is
            node, end, pending = self._node, last, Spans([(0, last)] if last else [])
            self.lost, self.budget = 0, Budget(None)
        if node != self._node:
            self._db.close()
            raise SeatrueError(
                f"{self.path} holds the records of the node {node!r}. Name this node so again, "
                "or give it another data_dir."
            )
        self.same_clock = [boot for boot, _, system in boots if system and system == self._system]
        starts = [(str(row[0]), index(row[1])) for row in boots] + [(self.boot, end)]
        self.outbox = Outbox(starts, end, pending, most_runs=_MOST_RUNS)
        self._start, self.committed = end, 0

    def _write(self) -> None:
        if self._unsaved:
            self._make_room()
        state = self._state()
        while self._unsaved or state != self._saved_state:
            count = size = 0
            with self._db:
                if not self._boot_saved:
                    row = (self._start, self.boot, self._system)
                    self._db.execute("INSERT OR REPLACE INTO boots VALUES (?, ?, ?)", row)
                while count < len(self._unsaved) and size < _TRANSACTION_BYTES:
                    entry = self._unsaved[count]
                    self._db.execute("INSERT OR REPLACE INTO batches VALUES (?, ?, ?)", entry)
                    count, size = count + 1, size + len(entry[2])
                self._db.execute(_SAVE_STATE, (state,))
            for _ in range(count):
                self._unsaved_bytes -= len(self._unsaved.popleft()[2])
            self._boot_saved, self._saved_state = True, state
            self.used_bytes = self._used_bytes()

    def _state(self) -> str:
        state = {"node": self._node, "end": self.outbox.end, "pending": self.outbox.pending.runs}
        return json.dumps(state | {"lost": self.lost, "budget": self.budget.state()})

    def _pages(self, kind: str) -> int:
        return int(self._db.execute(f"PRAGMA {kind}_count").fetchone()[0]) * PAGE_BYTES

    def _used_bytes(self) -> int:
        return self._pages("page") - self._pages("freelist")

    def _make_room(self) -> None:
        free = self.free_bytes()
        full = free < _FULL_DISK_BYTES
        self._db.execute(f"PRAGMA max_page_count = {1 if full else 2**30}")  # never below its size
        self._shift_ballast(free)
        # Freeing a little extra keeps most commits free of deletions.
        needed = self._unsaved_bytes + 2 * PAGE_BYTES
        extra = min(self._quota_bytes / 100, 1_000_000)
        over = self.used_bytes + needed - self._quota_bytes
        short = needed - self._pages("freelist") if free < _SPARE_DISK_BYTES else 0
        if max(over, short) <= 0:
            return
        pending, end = self.outbox.pending, self.outbox.end
        self._evict(pending.lacking(0, end), max(over, short) + extra)
        # A long backlog takes a full disk as its quota. A short one waits in memory for room.
        long = self._used_bytes() > 4 * MEMORY_BYTES
        quota_bytes = self._pages("page") if full and long else self._quota_bytes
        if (over := self._used_bytes() + needed - min(quota_bytes, self._quota_bytes)) > 0:
            self._evict([(0, end)], over + extra)
        oldest, boots = self.oldest(), self.outbox.boots
        while len(boots) > 1 and boots[1][1] <= oldest:
            del boots[0]
        with self._db:
            self._db.execute("DELETE FROM boots WHERE position < ?", (boots[0][1],))

    def _shift_ballast(self, free: int) -> None:
        size = self._ballast.stat().st_size if self._ballast.exists() else 0
        if size and free < _FULL_DISK_BYTES:
            self._ballast.unlink()
            self._db.execute("PRAGMA wal_checkpoint")
            database.reserve_log(self._db, self.path, _LOG_PAGES)
        elif size < _BALLAST_BYTES and free > _FULL_DISK_BYTES + 2 * _BALLAST_BYTES:
            with suppress(OSError):
                self._ballast.write_bytes(bytes(_BALLAST_BYTES))

    def _evict(self, ranges: list[tuple[int, int]], size: float) -> None:
        """Delete the oldest batches that lie wholly in these ranges, to free `size` bytes."""
        target = self._used_bytes() - size
        for first, end in ranges:
            while self._used_bytes() > target:
                rows = self._db.execute(
                    "SELECT position, count, length(data) FROM batches "
                    "WHERE position >= ? AND position < ? ORDER BY position",
                    (first, end),
                )
                stop, left = first, min(self._used_bytes() - target, _TRANSACTION_BYTES)
                for position, count, length in rows:
                    if left <= 0 or position + count > end:
                        break
                    stop, left = position + count, left - length
                rows.close()
                if stop == first:
                    break
                with self._db:
                    self._db.execute(
                        "DELETE FROM batches WHERE position >= ? AND position < ?", (first, stop)
                    )
                    self._lose(first, stop, _QUOTA_FULL)
                    self._db.execute(_SAVE_STATE, (self._state(),))
                first = stop

    def _trim_memory(self) -> None:
        if self._unsaved_bytes <= MEMORY_BYTES:
            return
        pending = self.outbox.pending
        for entry in sorted(self._unsaved, key=lambda e: pending.overlap(e[0], e[0] + e[1]) > 0):
            self._unsaved.remove(entry)
            self._unsaved_bytes -= len(entry[2])
            self._lose(entry[0], entry[0] + entry[1], _MEMORY_FULL)
            if self._unsaved_bytes <= 0.9 * MEMORY_BYTES:
                return

    def _lose(self, first: int, end: int, why: str) -> None:
        if count := self.outbox.pending.overlap(first, end):
            self.outbox.pending.remove(first, end)
            self.lost += count
            self._alarm("loss", why)

    def _failed(self, error: Exception) -> bool:
        """Raise the alarm, and return whether the spool is damaged."""
        if damaged := database.is_damage(error, self.path):
            kept = self._unsaved[0][0] if self._unsaved else self.outbox.end
            self._lose(0, kept, "Records that were not yet delivered are in a damaged spool.")
            with suppress(OSError, sqlite3.Error):
                self._set_aside()
                return True
        self._alarm("disk", f"The spool fails ({error}). New records wait in memory.")
        return damaged

    def _set_aside(self) -> None:
        aside = self.path.with_name(
            f"spool-damaged-{time.strftime('%Y%m%d')}-{secrets.token_hex(3)}.sqlite"
        )
        if (
            not self._laid_out
        ):  # the last attempt at a new spool failed, so there is nothing to keep
            self._db.close()
            return self._open()
        # Closing would fold the log into the damaged file, and delete it.
        with suppress(OSError):
            shutil.copyfile(f"{self.path}-wal", f"{aside}-wal")
        self._db.close()
        self.path.rename(aside)
        self._laid_out = False
        Path(f"{self.path}-wal").unlink(missing_ok=True)
        self._alarm(
            "spool",
            f"The spool was damaged, and is set aside as {aside.name}. Logging goes on. "
            "`seatrue recover` reads what is left in it.",
        )
        self._open()


_QUOTA_FULL = (
    "The spool is full, so its oldest undelivered records are dropped. Raise quota_mb, or make "
    "room on the disk."
)
_MEMORY_FULL = "The card takes nothing and memory is full, so undelivered records are dropped."
