"""Encodes records as a batch: the unit that a node commits, sends and has confirmed.

    "SB" | version | deflated | boot (6) | first (u64) | count (u16) | name length | node name |
    body | CRC-32 of all before

A batch is lossless and stands alone. Its records have the sequence numbers first, first + 1, ...
The body holds them column by column, as JSON followed by the bytes of the floats, with numbers
and printed decimals as differences. `seatrue.fleet.decoding` reverses it.
"""

import json
import struct
from array import array
from binascii import crc32, hexlify, unhexlify

from seatrue_shared.wire.topics import Refusal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

    from seatrue_shared.record import Record

VERSION = 1
MAX_BYTES = 1024 * 1024  # of a batch, and of its body once inflated
MAX_VALUES = 500_000  # with each element of an array, and the columns that describe others
MAX_REPEATED_TEXT = 256
MAX_DIGITS = 18
BIG = 10**MAX_DIGITS
_HEADER = "<2sBB6sQHB"
_HEADER_BYTES = 21


def encode(
    node: str,
    boot: str,
    first: int,
    records: "Sequence[Record]",
    deflate: "Callable[[bytes], bytes] | None" = None,
) -> bytes:
    """`boot` is 12 hex digits. `deflate` gives a raw DEFLATE stream, where the device can."""
    groups: dict[Any, list[int]] = {}
    for row, record in enumerate(records):
        key = (record.source, record.clock, record.bundles, tuple(record.values))
        groups.setdefault(key, []).append(row)
    writer, table = _Writer(), []
    for key, rows in groups.items():
        members = [records[row] for row in rows]
        columns: list[Sequence[Any]] = [
            rows,
            [record.time_ms for record in members],
            [record.time_ms - record.monotonic_ms for record in members],
        ]
        columns.extend(zip(*[record.values.values() for record in members]))
        table.append(list(key) + [len(rows), [writer.column(column) for column in columns]])
    body = json.dumps(table, separators=(",", ":")).encode() + b"\0" + writer.floats
    if len(body) > MAX_BYTES - 1024 or writer.values > MAX_VALUES or len(records) > 0xFFFF:
        raise Refusal("oversized", "These records are too large for one batch.")
    name = node.encode()
    fields = (b"SB", VERSION, 1 if deflate else 0, unhexlify(boot), first, len(records), len(name))
    data = struct.pack(_HEADER, *fields) + name + (deflate(body) if deflate else body)
    return data + struct.pack("<I", crc32(data))


class Header:
    """What a batch is, read without opening its body. Raises Refusal unless it is whole."""

    def __init__(self, data: bytes) -> None:
        if len(data) > MAX_BYTES:
            raise Refusal("oversized", f"A batch holds at most {MAX_BYTES} bytes.")
        if len(data) < _HEADER_BYTES + 4 or data[:2] != b"SB":
            raise Refusal("malformed", "This is not a seatrue batch.")
        if struct.pack("<I", crc32(memoryview(data)[:-4])) != data[-4:]:
            raise Refusal("altered", "The batch fails its checksum.")
        _, version, self.deflated, boot, first, count, size = struct.unpack_from(_HEADER, data)
        if version > VERSION:
            raise Refusal(
                "newer",
                f"The batch has format version {version}, and this seatrue reads up to {VERSION}. "
                "Upgrade seatrue.",
            )
        self.body_start = _HEADER_BYTES + size
        name = data[_HEADER_BYTES : self.body_start]
        if not count or not name or max(name) > 127 or first >= BIG:
            raise Refusal("malformed", "The batch has an impossible header.")
        self.node = name.decode()
        self.boot = hexlify(boot).decode()
        self.first: int = first
        self.end: int = first + count


def printed(numbers: "Sequence[int]", places: int) -> "list[str]":
    """Each number over 10**places, as an instrument prints it, with no float on the way."""
    if not places:
        return [str(n) for n in numbers]
    form, scale = "%d.%0" + str(places) + "d", 10**places
    return [form % divmod(n, scale) if n >= 0 else "-" + form % divmod(-n, scale) for n in numbers]


class _Writer:
    def __init__(self) -> None:
        self.floats = bytearray()
        self.values = 0

    def column(self, items: "Sequence[Any]") -> "list[Any]":
        self.values += len(items)
        kinds = list(set(map(type, items)))
        if len(kinds) > 1:
            choice = [kinds.index(type(item)) for item in items]
            parts = [self.column([item for item in items if type(item) is k]) for k in kinds]
            return ["?", self.column(choice), parts]
        if not items:
            return ["j", []]
        first = items[0]
        if isinstance(first, float):
            single = array("f", items)
            exact = single[0] == first and list(single) == list(items)
            offset = len(self.floats)
            self.floats += bytes(single if exact else array("d", items))
            return ["f" if exact else "d", offset]
        if isinstance(first, (list, tuple)):
            flat = [element for item in items for element in item]
            return ["[", self.column([len(item) for item in items]), self.column(flat)]
        if kinds[0] is int and not -BIG < min(items) <= max(items) < BIG:
            return ["j", items]
        if items.count(first) == len(items) and len(str(first)) <= MAX_REPEATED_TEXT:
            return ["=", first]
        if kinds[0] is int:
            steps = [b - a for a, b in zip(items, items[1:])]
            return ["+", first, steps[0] if steps.count(steps[0]) == len(steps) else steps]
        return (kinds[0] is str and self._decimals(items)) or ["j", items]

    def _decimals(self, texts: "Sequence[str]") -> "list[Any] | None":
        if max(map(len, texts)) > MAX_DIGITS:
            return None
        try:
            numbers = [int(text.replace(".", "")) for text in texts]
        except ValueError:
            return None
        point = texts[0].find(".")
        places = 0 if point < 0 else len(texts[0]) - point - 1
        if printed(numbers, places) != list(texts):
            return None
        return [".", places, self.column(numbers)]
