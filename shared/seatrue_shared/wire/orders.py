"""Authenticated orders to a node, and its replies.

    "SO" or "SR" | version | HMAC-SHA256 of all else (32) | JSON length (u16) | JSON | data

Invariants: a node acts only on an order that names it, is signed with its key and carries its
current ticket. The ticket changes with each order and each boot, so no order works twice, and
neither side needs a clock or a stored counter. A node with no key acts on none.
"""

import hashlib
import struct
from binascii import hexlify, unhexlify

from seatrue_shared.errors import SeatrueError
from seatrue_shared.wire import topics
from seatrue_shared.wire.topics import Refusal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Protocol

    class Device(Protocol):
        """What orders act on. A method that cannot do its work raises SeatrueError."""

        piece_bytes: int  # the most that this device takes in one message
        most_bytes: int  # of a bundle

        def bundle_ids(self) -> list[str]: ...
        def staged(self, digest: str) -> int:
            """How many bytes of this bundle have come so far."""

        def stage(self, digest: str, piece: bytes) -> None:
            """Append a piece, and forget the pieces of any other bundle."""

        def unstage(self, digest: str) -> bytes:
            """All the pieces, which are then forgotten."""

        def install(self, data: bytes) -> str: ...
        def rollback(self, bundle_id: str | None) -> str: ...
        def command(self, name: str, arguments: list[str]) -> str: ...


ORDER, REPLY = b"SO", b"SR"
VERSION = 1
MAX_JSON_BYTES = 4096
KEY_FORMAT = "seatrue-key-1"
FLEET = "*"  # in a key file, in place of a node's name
_JSON_START = 37


def hmac(key: bytes, message: bytes) -> bytes:
    """RFC 2104 with SHA-256, for keys of at most 64 bytes. MicroPython has no hmac module."""
    key += bytes(64 - len(key))
    inner = hashlib.sha256(bytes(b ^ 0x36 for b in key))
    inner.update(message)
    return hashlib.sha256(bytes(b ^ 0x5C for b in key) + inner.digest()).digest()


def read_key(text: str) -> "tuple[str, bytes]":
    """The owner (a node's name, or FLEET) and the secret of a key file."""
    try:
        form, owner, secret = text.split()
        if form == KEY_FORMAT and len(secret) == 64:
            return owner, unhexlify(secret)
    except ValueError:
        pass
    raise SeatrueError("This is not a key that this seatrue reads. Make one with `seatrue key`.")


def node_key(text: str, node: str) -> bytes:
    """The secret of a key file that belongs on this node."""
    owner, secret = read_key(text)
    if owner != node:
        whose = (
            "the fleet's key, which must stay ashore" if owner == FLEET else "another node's key"
        )
        raise SeatrueError(
            f"This is {whose}. Make this node's with: "
            f"seatrue key --fleet FLEET_KEY --node {node} --out {node}.key"
        )
    return secret


def seal(kind: bytes, key: "bytes | None", content: "dict[str, Any]", data: bytes = b"") -> bytes:
    text = topics.pack(content)
    head, rest = kind + bytes([VERSION]), struct.pack("<H", len(text)) + text + data
    return head + (hmac(key, head + rest) if key else bytes(32)) + rest


def unseal(kind: bytes, message: bytes) -> "tuple[dict[str, Any], bytes]":
    """The content and data of a message. Trust neither unless it is `authentic`."""
    if len(message) < _JSON_START or message[:2] != kind:
        raise Refusal("malformed", "This is not a seatrue order.")
    if message[2] > VERSION:
        raise Refusal("newer", "The message is from a newer seatrue. Upgrade seatrue.")
    end = _JSON_START + struct.unpack_from("<H", message, 35)[0]
    return topics.unpack(message[_JSON_START:end], MAX_JSON_BYTES), message[end:]


def authentic(key: bytes, message: bytes) -> bool:
    difference = 0
    for a, b in zip(hmac(key, message[:3] + message[35:]), message[3:35]):
        difference |= a ^ b  # takes the same time wherever they differ
    return len(message) >= _JSON_START and not difference


def tag(message: bytes) -> str:
    """Names an order in the reply to it."""
    return hexlify(message[3:11]).decode()


class Orders:
    """The node's side. `refused` counts by reason."""

    def __init__(self, node: str, boot: str, key: "bytes | None", device: "Device") -> None:
        self._node, self._boot, self._key, self._device = node, boot, key, device
        self._done = 0
        self._last: dict[str, Any] = {}
        self.refused: dict[str, int] = {}

    def handle(self, message: bytes) -> bytes:
        """Act on a message if it is due, and return the reply."""
        key = None  # a stranger gets nothing signed
        try:
            if len(message) > _JSON_START + MAX_JSON_BYTES + self._device.piece_bytes:
                raise Refusal("oversized", "The order is larger than this node takes.")
            order, data = unseal(ORDER, message)
            self._check_sender(order, message)
            key = self._key
            reply = self._answer(order, data)
        except Refusal as refusal:
            self.refused[refusal.reason] = self.refused.get(refusal.reason, 0) + 1
            reply = {"refused": refusal.reason, "text": str(refusal)}
        reply["to"] = tag(message)
        return seal(REPLY, key, reply)

    def _check_sender(self, order: "dict[str, Any]", message: bytes) -> None:
        if order.get("node") != self._node:
            raise Refusal("misaddressed", "The order names another node.")
        if not self._key:
            raise Refusal("keyless", "The node has no key. Set key_file under [updates] on it.")
        if not authentic(self._key, message):
            raise Refusal("forged", "The order is not signed with this node's key. Check --key.")

    def _answer(self, order: "dict[str, Any]", data: bytes) -> "dict[str, Any]":
        device, digest = self._device, order.get("digest", "")
        if not isinstance(digest, str) or digest.strip("0123456789abcdef") or len(digest) > 64:
            raise Refusal("malformed", "The order's digest is not hexadecimal.")
        if order.get("do") != "ask":  # which changes nothing, and is how a ticket is had
            if order.get("ticket") != [self._boot, self._done]:
                raise Refusal("replayed", "The order is old, or another came before it.")
            self._done += 1
            try:
                ok, text = True, self._act(order, digest, data)
            except (SeatrueError, OSError) as error:
                ok, text = False, str(error)
                self.refused["failed"] = self.refused.get("failed", 0) + 1
            self._last = {"id": order.get("id"), "ok": ok, "text": text[:500]}
        return {
            "ticket": [self._boot, self._done],
            "last": self._last,
            "staged": device.staged(digest) if digest else 0,
            "piece_bytes": device.piece_bytes,
            "bundles": device.bundle_ids(),
        }

    def _act(self, order: "dict[str, Any]", digest: str, data: bytes) -> str:
        device, action = self._device, order.get("do")
        size, words = order.get("size"), order.get("words")
        if action == "piece" and digest and isinstance(size, int):
            if size > device.most_bytes:
                raise SeatrueError(
                    f"This node takes a bundle of at most {device.most_bytes} bytes."
                )
            if order.get("offset") != device.staged(digest) or order["offset"] + len(data) > size:
                raise SeatrueError("The piece does not follow the last one. Deploy again.")
            device.stage(digest, data)
            return ""
        if action == "install" and digest:
            whole = device.unstage(digest)
            if hexlify(hashlib.sha256(whole).digest()).decode() != digest:
                raise SeatrueError("The pieces do not add up to the bundle's hash. Deploy again.")
            return device.install(whole)
        if action == "rollback":
            return device.rollback(order.get("bundle"))
        if action == "command" and isinstance(words, list) and words:
            return device.command(str(words[0]), [str(word) for word in words[1:]])
        raise SeatrueError("This node does not know that order. Upgrade seatrue on it.")
