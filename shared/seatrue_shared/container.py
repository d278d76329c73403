"""The file layout of models and bundles: JSON, arrays and a checksum. Never code.

    magic (8) | version (u16) | JSON length (u32) | JSON | arrays | SHA-256 of all before (32)

Numbers are little-endian, as on every supported processor. In the JSON, an `array.array` or
`bytes` stands as {"$array": [type, offset, length in bytes]}. The JSON is strict: NaN and
infinity appear only inside arrays.
"""

import hashlib
import json
import struct
from array import array

from seatrue_shared.errors import FormatError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MAGIC = {"bundle": b"SEATRUEB", "model": b"SEATRUEM"}
_HEADER = "<8sHI"
_HEADER_BYTES = 14
_DIGEST_BYTES = 32
_MAX_DEPTH = 32
_ARRAY_TYPES = ("b", "B", "h", "H", "i", "I", "q", "f", "d")


def kind_of(data: bytes) -> "str | None":
    """Tell a model from a bundle by its first bytes."""
    for kind, magic in MAGIC.items():
        if data[:8] == magic:
            return kind
    return None


def pack(kind: str, version: int, content: "dict[str, Any]") -> bytes:
    """Serialise nested dicts, lists, scalars, arrays and bytes. Only the host writes."""
    blobs = bytearray()

    def stow(item: "array[Any] | bytes") -> "dict[str, Any]":
        raw = bytes(item)
        place = [item.typecode if isinstance(item, array) else "bytes", len(blobs), len(raw)]
        blobs.extend(raw)
        return {"$array": place}

    text = json.dumps(content, default=stow, separators=(",", ":"), allow_nan=False).encode()
    body = struct.pack(_HEADER, MAGIC[kind], version, len(text)) + text + blobs
    return body + hashlib.sha256(body).digest()


def unpack(kind: str, newest_version: int, data: bytes) -> "dict[str, Any]":
    """Return the content that `pack` was given, or raise FormatError."""
    found = kind_of(data)
    if found != kind:
        remedy = {"model": " Make a bundle of it with `seatrue convert`."}.get(found or "", "")
        what = f"a {found}, not a {kind}" if found else f"not a seatrue {kind}"
        raise FormatError(f"This is {what}.{remedy}")
    body = memoryview(data)[:-_DIGEST_BYTES]
    if len(body) < _HEADER_BYTES or hashlib.sha256(body).digest() != data[-_DIGEST_BYTES:]:
        raise FormatError(f"This {kind} is damaged or cut short. Copy it again, or make it anew.")
    _, version, text_bytes = struct.unpack_from(_HEADER, data)
    if version > newest_version:
        raise FormatError(
            f"This {kind} has format version {version}, and this seatrue reads up to "
            f"{newest_version}. Upgrade seatrue."
        )
    end = _HEADER_BYTES + text_bytes
    try:
        content = _restore(json.loads(data[_HEADER_BYTES:end]), body[end:], _MAX_DEPTH)
        if not isinstance(content, dict):
            raise ValueError("no table at the top")
    except (ValueError, TypeError, RuntimeError) as error:
        raise FormatError(f"This {kind} is malformed ({error}). Make it anew.")
    return content


def _restore(item: "Any", blobs: memoryview, depth: int) -> "Any":
    """Replace array references by arrays, in place to spare a microcontroller's heap."""
    if not depth:
        raise ValueError("nested too deeply")
    if isinstance(item, list):
        for i, entry in enumerate(item):
            item[i] = _restore(entry, blobs, depth - 1)
    elif isinstance(item, dict):
        if "$array" in item:
            code, offset, size = item["$array"]
            if not 0 <= offset <= offset + size <= len(blobs):
                raise ValueError("an array lies outside the file")
            if code != "bytes" and code not in _ARRAY_TYPES:
                raise ValueError("unknown array type")
            raw = bytes(blobs[offset : offset + size])
            return raw if code == "bytes" else array(code, raw)
        for key in item:
            item[key] = _restore(item[key], blobs, depth - 1)
    return item
