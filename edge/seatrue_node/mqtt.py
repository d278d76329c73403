"""An MQTT 3.1.1 client that never waits: each `poll` does what the socket allows, and returns.

Messages go at QoS 0 on a clean session, since the collector confirms each batch itself. The one
packet id in use is therefore that of the subscription, and there is none to overflow.
What arrives is bounded, and what is published is bounded by the caller, who heeds `clogged`.
"""

import errno
import select
import socket
import struct

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_CONNECT, _CONNACK, _PUBLISH, _SUBSCRIBE, _SUBACK = 0x10, 0x20, 0x30, 0x82, 0x90
_PINGREQ, _DISCONNECT = b"\xc0\0", b"\xe0\0"
_CLEAN_SESSION, _RETAINED_WILL, _PASSWORD, _USERNAME = 0x02, 0x24, 0x40, 0x80
_CONNECT_MS = 30_000
_READ_BYTES = 512
_READS = 16  # in one poll, so that a flood cannot put off sampling


def _text(data: bytes) -> bytes:
    return struct.pack(">H", len(data)) + data


def _head(kind: int, size: int) -> bytes:
    head = bytearray([kind])
    while size > 127:
        head.append(size & 127 | 128)
        size >>= 7
    head.append(size)
    return bytes(head)


class Client:
    """One connection, to an `address` that is resolved already. Any fault raises OSError.

    `secure` wraps the socket in TLS. `on_message` gets a payload cut just past `most_bytes`.
    """

    def __init__(
        self,
        address: "Any",
        secure: "Callable[[Any], Any] | None",
        on_message: "Callable[[str, bytes], None]",
        most_bytes: int,
        now_ms: int,
    ) -> None:
        self.up = False
        self._secure, self._on_message, self._most_bytes = secure, on_message, most_bytes
        self._heard_ms = self._said_ms = now_ms
        self._keepalive_ms, self._pinged = 0, False
        self._out: list[Any] = []
        self._in, self._skip, self._buffer = b"", 0, bytearray(_READ_BYTES)
        self._socket = socket.socket()
        self._stream: Any = None
        self._poller = select.poll()
        try:
            self._socket.setblocking(False)
            self._poller.register(self._socket, select.POLLOUT)
            self._socket.connect(address)
        except OSError as error:
            if error.errno != errno.EINPROGRESS:
                self.close()
                raise

    def log_in(
        self,
        client_id: str,
        username: "str | None",
        password: "str | None",
        will: "tuple[str, bytes]",
        keepalive_s: int,
        subscriptions: "list[str]",
    ) -> None:
        """The client is `up` once the broker has accepted all this."""
        flags = _CLEAN_SESSION | _RETAINED_WILL
        parts = [client_id.encode(), will[0].encode(), will[1]]
        for flag, text in ((_USERNAME, username), (_PASSWORD, username and password)):
            if text:
                flags |= flag
                parts.append(text.encode())
        body = b"\0\4MQTT\4" + struct.pack(">BH", flags, keepalive_s) + b"".join(map(_text, parts))
        filters = b"\0\1" + b"".join(_text(topic.encode()) + b"\0" for topic in subscriptions)
        self._out.append(_head(_CONNECT, len(body)) + body)
        self._subscription = _head(_SUBSCRIBE, len(filters)) + filters
        self._keepalive_ms = 1000 * keepalive_s

    @property
    def clogged(self) -> bool:
        return bool(self._out)

    def publish(self, topic: str, payload: bytes, retain: bool = False) -> None:
        name = _text(topic.encode())
        self._out.append(_head(_PUBLISH | retain, len(name) + len(payload)) + name + payload)

    def disconnect(self) -> None:
        """Behind all that was published. The broker then drops the last will."""
        self._out.append(_DISCONNECT)

    def poll(self, now_ms: int) -> None:
        silent_ms = now_ms - self._heard_ms
        if silent_ms > (3 * self._keepalive_ms // 2 if self.up else _CONNECT_MS):
            raise OSError("the broker does not answer")
        if self._stream is None:
            events = self._poller.poll(0)
            if not events:
                return
            if events[0][1] & (select.POLLERR | select.POLLHUP):
                raise OSError("nothing answers there. Check that the broker runs, and its address")
            self._stream = self._secure(self._socket) if self._secure else self._socket
        idle_ms = max(silent_ms, now_ms - self._said_ms)
        if self.up and not self._pinged and idle_ms > 3 * self._keepalive_ms // 4:
            self._pinged = True
            self._out.append(_PINGREQ)
        self._read(now_ms)
        self.flush(now_ms)

    def flush(self, now_ms: int) -> None:
        out = self._out
        while out and (sent := self._stream.write(out[0])):
            self._said_ms = now_ms
            if sent < len(out[0]):
                out[0] = memoryview(out[0])[sent:]
            else:
                out.pop(0)

    def close(self) -> None:
        (self._stream or self._socket).close()

    def _read(self, now_ms: int) -> None:
        for _ in range(_READS):
            count = self._stream.readinto(self._buffer)
            if count is None:
                return
            if not count:
                raise OSError("the connection closed. Check the URL, and any client certificate")
            self._heard_ms, self._pinged = now_ms, False
            self._in += self._buffer[self._skip : count]
            self._skip = max(self._skip - count, 0)
            while self._take_packet():
                pass

    def _take_packet(self) -> bool:
        data, size = self._in, 0
        for start in range(2, 6):
            if start > len(data):
                return False
            size |= (data[start - 1] & 127) << 7 * (start - 2)
            if data[start - 1] < 128:
                break
        else:
            raise OSError("what answers is no MQTT broker")
        kept = min(size, self._most_bytes + 256)  # with room for the topic
        if len(data) < start + kept:
            return False
        self._in, self._skip = data[start + size :], max(start + size - len(data), 0)
        self._handle(data[0], data[start : start + kept])
        return True

    def _handle(self, kind: int, body: bytes) -> None:
        if kind == _CONNACK and not self.up:
            if body[1:] != b"\0":
                raise OSError("the broker refuses this node. Check the user name and the password")
            self._out.append(self._subscription)
        elif kind == _SUBACK:
            if b"\x80" in body[2:]:
                raise OSError("the broker refuses a subscription. Check its ACL")
            self.up = True
        elif kind & 0xFE == _PUBLISH:
            end = 2 + int.from_bytes(body[:2], "big")
            if end <= len(body) and max(body[2:end] or b"\xff") < 128:
                self._on_message(body[2:end].decode(), body[end:])
