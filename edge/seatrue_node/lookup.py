"""Asks for an address and for the time, over UDP.

MicroPython's own `getaddrinfo` and `ntptime` wait for their answers, for longer than a watchdog
allows where the uplink is down.
"""

import os
import socket
import struct

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

_PATIENCE_MS = 5000
_NTP_TO_UNIX_S = 2_208_988_800
_IPV4 = b"\0\1\0\1"  # type A, class IN


def address(host: str, port: int) -> "Any":
    """A numeric host as this port's sockets take it, which needs no question."""
    return socket.getaddrinfo(host, port, socket.AF_INET)[0][-1]


def is_numeric(host: str) -> bool:
    return not host.strip("0123456789.")


class Question:
    """`answer` gives None until the reply comes, and raises OSError once it is overdue."""

    def __init__(self, server: "tuple[str, int]", data: bytes, now_ms: int) -> None:
        self.asked_ms, self._host = now_ms, server[0]
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        try:
            self._socket.setblocking(False)
            self._socket.connect(address(*server))
            self._socket.send(data)
        except OSError:
            self.close()
            raise

    def answer(self, now_ms: int) -> "bytes | None":
        try:
            return self._socket.recv(512)
        except OSError:
            if now_ms - self.asked_ms > _PATIENCE_MS:
                raise OSError(self._host + " does not answer")
            return None

    def close(self) -> None:
        self._socket.close()


class NameQuestion(Question):
    """RFC 1035."""

    def __init__(self, server: "tuple[str, int]", name: str, now_ms: int) -> None:
        labels = b"".join(bytes([len(part)]) + part.encode() for part in name.strip(".").split("."))
        self._name = name
        self._query = os.urandom(2) + b"\1\0\0\1" + bytes(6) + labels + b"\0" + _IPV4
        super().__init__(server, self._query, now_ms)

    def host(self, now_ms: int) -> "str | None":
        reply = self.answer(now_ms)
        if not reply or reply[:2] != self._query[:2]:
            return None
        try:
            for kind, data in _records(reply, len(self._query)):
                if kind == _IPV4 and len(data) == 4:
                    return ".".join(map(str, data))
        except IndexError:
            pass
        raise OSError(f"{self._name} has no IPv4 address. Check the name")


def _records(reply: bytes, at: int) -> "Iterator[tuple[bytes, bytes]]":
    for _ in range(reply[7]):
        while 0 < reply[at] < 0xC0:  # labels, which end in a zero or in a pointer
            at += 1 + reply[at]
        at += 2 if reply[at] else 1
        end = at + 10 + (reply[at + 8] << 8 | reply[at + 9])
        yield reply[at : at + 4], reply[at + 10 : end]
        at = end


class TimeQuestion(Question):
    """RFC 4330. The reply must echo the random number that stands in for our time."""

    def __init__(self, server: "tuple[str, int]", now_ms: int) -> None:
        self._nonce = os.urandom(8)
        super().__init__(server, b"\x23" + bytes(39) + self._nonce, now_ms)

    def offset_ms(self, now_ms: int) -> "int | None":
        """UTC minus the monotonic time."""
        reply = self.answer(now_ms)
        if not reply or len(reply) < 48 or reply[24:32] != self._nonce:
            return None
        if reply[0] >> 6 == 3 or not 0 < reply[1] < 16:
            raise OSError("the time server is not synchronised")
        seconds, fraction = struct.unpack_from(">II", reply, 40)
        seconds = (seconds - _NTP_TO_UNIX_S) % (1 << 32)  # NTP's count wraps in 2036
        return 1000 * seconds + (1000 * fraction >> 32) - (self.asked_ms + now_ms) // 2
