"""The MQTT topics, and the JSON on them. See docs/reference/topics.md."""

import json

from seatrue_shared.errors import FormatError, SeatrueError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

HELLO = "seatrue/_collector"  # no node's name starts with an underscore
MAX_JSON_BYTES = 256 * 1024
OFFLINE = b'{"online":false}'
_PLAIN = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."


def is_name(node: str) -> bool:
    """A node's name is a level of its topics and its user name at the broker."""
    return 0 < len(node) <= 64 and node[0] not in "-_." and not node.strip(_PLAIN)


def check_name(node: str) -> str:
    if not is_name(node):
        raise SeatrueError(
            f"{node[:80]!r} cannot name a node. Start with a letter or digit, and use at most 64 "
            "letters (a-z, A-Z), digits, dots, hyphens and underscores."
        )
    return node


def of(node: str, kind: str) -> str:
    return "seatrue/" + node + "/" + kind


def latest(source: str) -> str:
    """The kind of topic for a source's newest values. Its name stays one literal level."""
    return "latest/" + "".join(chr(b) if chr(b) in _PLAIN else f"%{b:02X}" for b in source.encode())


def pack(content: "Any") -> bytes:
    return json.dumps(finite(content), separators=(",", ":")).encode()


def unpack(payload: bytes, most_bytes: int = MAX_JSON_BYTES) -> "dict[str, Any]":
    if len(payload) > most_bytes:
        raise Refusal("oversized", f"A message of this kind holds at most {most_bytes} bytes.")
    try:
        content = finite(json.loads(payload))
    except (ValueError, RuntimeError):
        content = None
    if not isinstance(content, dict):
        raise Refusal("malformed", "The message is not a JSON object.")
    return content


def finite(item: "Any", depth: int = 16) -> "Any":
    """`item` with null for NaN and infinity, which JSON lacks."""
    if not depth:
        raise ValueError("nested too deeply")
    if isinstance(item, float):
        return None if item - item else item
    if isinstance(item, dict):
        return {key: finite(value, depth - 1) for key, value in item.items()}
    if isinstance(item, (list, tuple)):
        return [finite(value, depth - 1) for value in item]
    return item


class Refusal(FormatError):
    """A message is not acted on. It is counted under `reason`, a single word."""

    def __init__(self, reason: str, text: str) -> None:
        super().__init__(text)
        self.reason = reason
