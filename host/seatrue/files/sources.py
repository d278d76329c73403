"""From a path to drafts: unpacks archives, and gives each file to the reader of its format."""

import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from fnmatch import fnmatch
from mmap import ACCESS_READ, mmap
from pathlib import Path, PurePosixPath
from typing import IO

from seatrue.files import binary, formats, marks
from seatrue.files.draft import Draft, Options
from seatrue.files.text import Data, Text
from seatrue_shared.errors import SeatrueError
from seatrue_shared.names import unknown

MAX_BYTES = 4 << 30
_TABLE = re.compile(r"(?i).*\.(csv|tsv|tab|dat|cnv|asc|nc|parquet|xlsx?|ods)")

Fetch = Callable[[str], bytes | None]


def drafts(path: Path, options: Options) -> Iterator[Draft]:
    def beside(name: str) -> bytes | None:
        return path.with_name(name).read_bytes() if path.with_name(name).is_file() else None

    try:
        _limit(path.name, size := path.stat().st_size)
        with path.open("rb") as file:
            data: Data = (
                mmap(file.fileno(), 0, access=ACCESS_READ) if size > 1 << 22 else file.read()
            )
        if data[:16].startswith(b"\x1f\x8b"):
            data = _expanded(path.name, gzip.GzipFile(fileobj=io.BytesIO(data)))
        if data[:16].startswith(b"PK\x03\x04"):
            yield from _archive(path.name, data, options)
        else:
            yield _draft(path.name, data, options, beside)
    except OSError as error:
        raise SeatrueError(f"Cannot read {path}: {error.strerror or error}.") from error
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
        raise SeatrueError(f"Cannot unpack {path} ({error}). Copy it again.") from error


def _limit(name: str, size: int) -> None:
    if size > MAX_BYTES:
        raise SeatrueError(f"{name} holds over {MAX_BYTES >> 30} GB. Split it into smaller files.")


def _expanded(name: str, file: IO[bytes] | gzip.GzipFile) -> bytes:
    size = 0
    while block := file.read(1 << 24):  # measured before it is kept
        _limit(name, size := size + len(block))
    file.seek(0)
    return file.read()


def _archive(name: str, data: Data, options: Options) -> Iterator[Draft]:
    archive = zipfile.ZipFile(io.BytesIO(data))
    _limit(name, sum(entry.file_size for entry in archive.infolist()))
    if any(entry.flag_bits & 1 for entry in archive.infolist()):
        raise SeatrueError(f"{name} needs a password. Unpack it first.")
    # macOS adds a hidden twin of each file.
    paths = [path for path in archive.namelist() if not re.search(r"/$|(^|/)\.", path)]
    members = {PurePosixPath(path).name: path for path in paths}
    if {"xl/workbook.xml", "xl/workbook.bin", "content.xml"} & set(paths):
        yield _draft(name, data, options, lambda _: None)
        return
    chosen = [] if options.member else [p for p in paths if _TABLE.fullmatch(p)] or paths
    for pattern in options.member:
        matches = [
            p for p in paths if fnmatch(p, pattern) or fnmatch(PurePosixPath(p).name, pattern)
        ]
        if not matches:
            raise SeatrueError(f"{name}: {unknown('member', pattern, paths)}")
        chosen += matches
    if not options.member and len(chosen) != 1:
        raise SeatrueError(
            f"{name} holds {', '.join(chosen[:30]) or 'nothing'}. Pick with --member."
        )
    for member in dict.fromkeys(chosen):
        yield _draft(
            PurePosixPath(member).name,
            archive.read(member),
            options,
            lambda other: archive.read(members[other]) if other in members else None,
        )


def _draft(name: str, data: Data, options: Options, beside: Fetch) -> Draft:
    draft = Draft(name)
    if data[:16].startswith((b"CDF\x01", b"CDF\x02", b"CDF\x05", b"\x89HDF")):
        binary.netcdf(data[:], draft)
        marks.blank_marks(draft, options.missing, guess=not options.missing)
    elif data[:16].startswith(b"PAR1"):
        binary.parquet(data[:], draft)
        marks.blank_marks(draft, options.missing, guess=not options.missing)
    elif data[:16].startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        text = Text(binary.excel_text(data[:], draft, options))
        formats.read_text(text, draft, replace(options, separator=","), lambda _: None)
        draft.format = "Excel" if draft.format.startswith("text") else f"{draft.format}, in Excel"
    elif data[:16].startswith(b"SQLite format"):
        raise draft.error("It is a database. If it is a store, make a table with `seatrue export`.")
    else:
        text = _text(data, draft, options)
        formats.read_text(
            text, draft, options, lambda other: _text(beside(other) or b"", draft, options).piece()
        )
    if draft.table.empty:
        raise draft.error("It holds no rows of data. Save or export it again.")
    return draft


def _text(data: Data, draft: Draft, options: Options) -> Text:
    try:
        text = Text.decoded(data, options.encoding)
    except (LookupError, UnicodeError) as error:
        raise draft.error(
            f"It cannot be read with --encoding {options.encoding}: {error}."
        ) from error
    start = text.piece(0, 4000)
    if sum(letter < " " and letter not in "\t\n\x1b" for letter in start) > len(start) / 50:
        raise draft.error("It is no table that seatrue knows. Export it as CSV, Excel or NetCDF.")
    if start.lstrip().startswith(("{", "[{", "<?xml", "<!DOCTYPE", "<!doctype", "<html")):
        raise draft.error("It holds JSON, XML or a web page, not a table. Export it as CSV.")
    return text
