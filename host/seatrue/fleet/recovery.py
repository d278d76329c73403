"""Imports the spools on a recovered card into a store. The card is only read."""

import mmap
import shutil
import sqlite3
import struct
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from seatrue.fleet.writer import StoreWriter
from seatrue_edge import database, spool
from seatrue_shared.errors import SeatrueError
from seatrue_shared.wire.batch import MAX_BYTES, Header
from seatrue_shared.wire.topics import Refusal

_PAGE = spool.PAGE_BYTES
_TABLE_LEAF = 13


class Recovery(NamedTuple):
    spool: Path
    records: int  # that were new to the store
    known_batches: int
    refused_batches: int
    damaged: bool


def recover(card: str | Path, store: str | Path) -> list[Recovery]:
    """`card` is a spool, or a folder with spools in or below it, damaged ones included."""
    card = Path(card)
    paths = sorted(card.rglob("spool*.sqlite")) if card.is_dir() else [card]
    if not paths or not paths[0].is_file():
        raise SeatrueError(f"There is no spool in {card}. Give the node's data_dir.")
    if not any(map(_is_spool, paths)):
        raise SeatrueError(f"{card} is not a spool, or is damaged beyond use: it holds no batch.")
    with StoreWriter(store) as writer:
        return [_import(path, writer) for path in paths]


def _is_spool(path: Path) -> bool:
    faults: list[Exception] = []
    return any(_batches(path, faults)) or not faults


def _import(path: Path, writer: StoreWriter) -> Recovery:
    records = known = refused = 0
    faults: list[Exception] = []
    for i, data in enumerate(_batches(path, faults)):
        try:
            added = writer.add(data)
            records, known = records + (added or 0), known + (added is None)
        except Refusal as refusal:
            if refusal.reason == "newer":
                raise
            refused += 1
        if i % 500 == 499:  # lets a running collector in
            writer.commit()
    writer.commit()
    return Recovery(path, records, known, refused, bool(faults))


def _batches(path: Path, faults: list[Exception]) -> Iterator[bytes]:
    # Opening the file itself would fold its log into it, or fail on a card mounted read-only.
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, spool.FILE_NAME)
        with suppress(FileNotFoundError):
            shutil.copyfile(f"{path}-wal", f"{copy}-wal")
        shutil.copyfile(path, copy)
        try:
            with closing(sqlite3.connect(copy)) as db:
                if not database.check_format(db, path, "spool", spool.VERSION):
                    raise sqlite3.DatabaseError("no tables")
                if db.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
                    raise sqlite3.DatabaseError("damaged")
                yield from (
                    data
                    for (data,) in db.execute("SELECT CAST(ifnull(data, '') AS BLOB) FROM batches")
                )
                return
        except database.FAULTS as error:
            faults.append(error)
    yield from _salvage(path)


def _salvage(path: Path) -> Iterator[bytes]:
    """Read each page that still looks like a leaf of a table, as sqlite.org/fileformat.html lays
    it out. That needs no header, schema or tree, and a batch's checksum tells what is whole."""
    log = Path(f"{path}-wal").read_bytes() if Path(f"{path}-wal").exists() else b""
    newer = {
        int.from_bytes(log[at : at + 4]): log[at + 24 : at + 24 + _PAGE]
        for at in range(32, len(log), 24 + _PAGE)
        if log[at + 8 : at + 16] == log[16:24]  # the salt of the log's current round
    }
    with path.open("rb") as file:
        size = path.stat().st_size
        image = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if size else b""

        def page(number: int) -> bytes:
            return newer.get(number) or image[(number - 1) * _PAGE : number * _PAGE]

        for number in sorted({*range(2, size // _PAGE + 1), *newer}):
            leaf = page(number)
            cells = int.from_bytes(leaf[3:5]) if leaf[0:1] == bytes([_TABLE_LEAF]) else 0
            for slot in range(min(cells, _PAGE // 2)):
                with suppress(IndexError, Refusal, struct.error):
                    row = _payload(leaf, struct.unpack_from(">H", leaf, 8 + 2 * slot)[0], page)
                    for start in range(row[0], row[0] + 5):  # past the row's header and its count
                        if row[start : start + 2] == b"SB":
                            with suppress(Refusal):
                                Header(row[start:])
                                yield row[start:]


def _payload(leaf: bytes, at: int, page: Callable[[int], bytes]) -> bytes:
    size, at = _varint(leaf, at)
    _, at = _varint(leaf, at)
    most, least = _PAGE - 35, (_PAGE - 12) * 32 // 255 - 23
    if size <= most:
        return leaf[at : at + size]
    local = least + (size - least) % (_PAGE - 4)
    local = local if local <= most else least
    row, link = bytearray(leaf[at : at + local]), leaf[at + local : at + local + 4]
    while len(row) < min(size, 2 * MAX_BYTES) and len(more := page(int.from_bytes(link))) == _PAGE:
        row += more[4:]
        link = more[:4]
    return bytes(row[:size])


def _varint(data: bytes, at: int) -> tuple[int, int]:
    number = 0
    while True:
        number, at = number << 7 | data[at] & 0x7F, at + 1
        if data[at - 1] < 0x80:
            return number, at
