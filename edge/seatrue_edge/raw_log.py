"""Every byte that an instrument sent, and all else that a replay needs, logged before parsing.

    file:  "SEATRUER" | version (u16) | events
    event: CRC-32 of the rest (u32) | kind (u8) | name's length (u8) | payload's length (u32)
           | monotonic ms (i64) | instrument's name | payload

Files are numbered in order, since the clock may be wrong. Each event is handed to the kernel at
once, so it outlives the program; the kernel writes it to the card within about half a minute.
"""

import logging
import shutil
import struct
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from seatrue_shared.errors import FormatError

MAGIC = b"SEATRUER"
VERSION = 1
# A run starts; a port opens; bytes; the system's clock; a valve moves; the state to go on from.
STARTED, OPENED, DATA, CLOCK, VALVE, STATE = b"SODCVM"
_START = MAGIC + struct.pack("<H", VERSION)
_HEAD = struct.Struct("<BBIq")
_MOST_PAYLOAD_BYTES = 1 << 20
_MOST_FILE_BYTES = 8_000_000
_RESERVE_BYTES = 100_000_000  # of the disk. The records in the spool matter more.
_RETRY_MS = 10_000

log = logging.getLogger("seatrue")
Event = tuple[int, str, int, bytes]


def log_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*.raw") if path.stem.isdigit())


class RawLog:
    """`context` gives the events that start each file, so that it can be replayed alone."""

    def __init__(
        self,
        folder: Path,
        quota_mb: float,
        context: Callable[[], list[Event]],
        alarm: Callable[[str, str], None],
    ) -> None:
        self._folder, self._context, self._alarm = folder, context, alarm
        self._quota_bytes = int(quota_mb * 1e6)
        self._file_bytes = min(_MOST_FILE_BYTES, self._quota_bytes // 8)
        self._file: BinaryIO | None = None
        self._room = 0
        self._retry_ms = 0

    def write(self, kind: int, name: str, now_ms: int, payload: bytes = b"") -> None:
        """Never raises: a full or failing card must not stop the sampling."""
        if not self._quota_bytes or now_ms < self._retry_ms:
            return
        try:
            events = [(kind, name, now_ms, payload)]
            if self._room <= 0:
                self._next_file()
                events[:0] = [] if kind == STARTED else self._context()
            for event in events:
                self._append(_packed(*event))
        except OSError as error:
            self.close()
            self._retry_ms = now_ms + _RETRY_MS
            self._alarm(
                "raw log",
                f"The raw log in {self._folder} has stopped: {error.strerror}. Free some space.",
            )

    def close(self) -> None:
        if self._file:
            with suppress(OSError):
                self._file.close()
        self._file, self._room = None, 0

    def _append(self, data: bytes) -> None:
        assert self._file
        self._file.write(data)
        self._file.flush()
        self._room -= len(data)

    def _next_file(self) -> None:
        self.close()
        self._folder.mkdir(parents=True, exist_ok=True)
        files = log_files(self._folder)
        number = int(files[-1].stem) + 1 if files else 1
        sizes = [path.stat().st_size for path in files]
        spare = shutil.disk_usage(self._folder).free - _RESERVE_BYTES
        room = min(self._quota_bytes - sum(sizes), spare)
        for path, size in zip(files, sizes, strict=True):
            if room >= self._file_bytes:
                break
            path.unlink()
            room += size
        if room < self._file_bytes:
            raise OSError(0, "the disk is nearly full")
        self._file = (self._folder / f"{number:08}.raw").open("xb")
        self._room = self._file_bytes
        self._append(_START)


def _packed(kind: int, name: str, now_ms: int, payload: bytes) -> bytes:
    label = name.encode()
    body = _HEAD.pack(kind, len(label), len(payload), now_ms) + label + payload
    return zlib.crc32(body).to_bytes(4, "little") + body


def read_events(path: Path, warn: bool = True) -> Iterator[Event]:
    """A file's events, up to where a power cut or a worn card has damaged it."""
    with path.open("rb") as file:
        start = file.read(len(_START))
        if len(start) < len(_START) or not any(start):  # the power failed as it was begun
            return
        if not start.startswith(MAGIC):
            raise FormatError(
                f"{path} is not a raw log. For an instrument's own bytes, use `seatrue-edge parse`."
            )
        if int.from_bytes(start[len(MAGIC) :], "little") > VERSION:
            raise FormatError(f"{path} was written by a newer seatrue. Upgrade seatrue.")
        while len(head := file.read(4 + _HEAD.size)) == 4 + _HEAD.size:
            kind, name_bytes, payload_bytes, now_ms = _HEAD.unpack_from(head, 4)
            rest = file.read(name_bytes + min(payload_bytes, _MOST_PAYLOAD_BYTES))
            if zlib.crc32(head[4:] + rest).to_bytes(4, "little") != head[:4]:
                break
            yield kind, rest[:name_bytes].decode(), now_ms, rest[name_bytes:]
        if head and warn:
            log.warning("%s is cut short or damaged. The rest of it is skipped.", path)
