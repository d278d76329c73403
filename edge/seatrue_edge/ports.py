"""Reads each instrument on a thread of its own, and opens it again whenever it fails.

A thread only stamps what arrives and queues it. Parsing happens on the node's one loop, and a
port that is absent, slow to open or stuck delays no other.
"""

import errno
import io
import os
import select
import socket
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any

import serial

from seatrue_edge.clock import monotonic_ms
from seatrue_shared.formats.reader import QUIET_MS
from seatrue_shared.pipeline.dialogue import Dialogue
from seatrue_shared.settings import Table

# The kinds of event, each posted as (kind, instrument, monotonic time, payload).
OPENED, DATA, READY, FAILED = range(4)
Post = Callable[[tuple[int, str, int, Any]], None]

_CHUNK_BYTES = 16384
_GATHER_S = 0.02  # a slow line gives a byte or two at a time, and each wake-up costs power
_TRICKLE_BYTES = 64
_LAST_READS = 32  # enough to empty the kernel's buffer as the node stops
_RETRY_S = 1
_WRITE_S = 2
_IDLE_S = 60
_PARITIES = {name.lower(): letter for letter, name in serial.PARITY_NAMES.items()}
_REMEDIES = {
    errno.ENOENT: "Check the cable and the port's name; /dev/serial/by-id/ has names that last.",
    errno.EACCES: "Add this user to the group dialout.",
    errno.EAGAIN: "Another program has it open. Is the node running already?",
}


class Port:
    def __init__(self, name: str, address: str) -> None:
        self.name, self.address = name, address
        self.is_open = False
        self.openings = 0
        self._stopping = threading.Event()

    def start(self, post: Post) -> None:
        threading.Thread(target=self._keep_open, args=(post,), name=self.name, daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()

    def _keep_open(self, post: Post) -> None:
        while not self._stopping.is_set():
            try:
                self._serve(post)
            except Exception as error:  # a user's driver may raise anything
                post((FAILED, self.name, monotonic_ms(), self._explain(error)))
                self.is_open = False
                self._stopping.wait(_RETRY_S)
            self.is_open = False

    def _serve(self, post: Post) -> None:
        """Open, and post what arrives until it is time to stop or to open again."""
        raise NotImplementedError

    def _opened(self, post: Post) -> None:
        self.openings += 1
        self.is_open = True
        post((OPENED, self.name, monotonic_ms(), None))

    def _explain(self, error: Exception) -> str:
        code = getattr(error, "errno", None) or 0
        cause = os.strerror(code) if code in _REMEDIES else str(error).rstrip(".") or repr(error)
        verb = "Lost" if self.is_open else "Cannot open"
        remedy = _REMEDIES.get(code, "Check the cable and the power.")
        return f"{verb} {self.address}: {cause}. {remedy}"


def line_settings(table: Table) -> dict[str, Any]:
    """Baud rate and framing, under the names that pyserial and pymodbus both use."""
    return {
        "baudrate": table.integer("baud", 9600, 50, 10_000_000),
        "bytesize": table.integer("data_bits", 8, 5, 8),
        "parity": _PARITIES[table.choice("parity", _PARITIES, "none")],
        "stopbits": table.integer("stop_bits", 1, 1, 2),
    }


class SerialPort(Port):
    """`resting` holds a valve's safe command, which is sent after each opening and before closing.

    After a silence of twice `gap_s` the port is opened anew, so that the start-up commands reach an
    instrument that has lost power in the meantime.
    """

    def __init__(self, name: str, table: Table, instrument: bool = True) -> None:
        super().__init__(name, table.text("port"))
        self.resting: list[str] = []
        self._dialogue = Dialogue(table, polled=instrument)
        self._gap_ms = table.milliseconds("gap_s", None) if instrument else None
        self._outbox: deque[str] = deque()
        settings = line_settings(table)
        try:
            port: Any = serial.serial_for_url(
                self.address, do_not_open=True, exclusive=True, **settings
            )
        except (ValueError, OSError) as error:
            raise table.error(
                f"port: {error}. Give a device such as /dev/ttyUSB0, or socket://HOST:PORT."
            ) from error
        self._serial = port
        self._is_socket = self.address.lower().startswith("socket://")
        if self._is_socket:
            # pyserial discards what a server sends as it accepts, which is new and starts a line.
            port.reset_input_buffer = lambda: None
        # A Windows COM port, or an rfc2217:// one, has nothing that select could wait on.
        self._selectable = type(port).fileno is not io.RawIOBase.fileno
        port.timeout = 0 if self._selectable else QUIET_MS / 1000
        port.write_timeout = _WRITE_S if self._selectable else None

    def send(self, command: str) -> None:
        self._outbox.append(command)

    def _serve(self, post: Post) -> None:
        with self._serial:
            if self._is_socket:
                _probe_when_idle(self._serial.fileno())
            self._outbox = deque(self.resting)
            self._opened(post)
            self._dialogue.opened(monotonic_ms())
            self._pass_on(2 * QUIET_MS / 1000, post)
            post((READY, self.name, monotonic_ms(), None))
            heard_ms = monotonic_ms()
            while not self._stopping.is_set():
                if self._pass_on(self._talk(), post):
                    heard_ms = monotonic_ms()
                elif self._gap_ms and monotonic_ms() - heard_ms > 2 * self._gap_ms:
                    return
            for _ in range(_LAST_READS):
                if not self._pass_on(0, post):
                    break
            if self.resting:
                self._outbox.clear()
                self._dialogue.close(self.resting)
                while self._dialogue.next_ms() is not None:
                    time.sleep(self._talk())

    def _talk(self) -> float:
        """Write what is due, and return how long to wait for bytes."""
        while self._outbox:
            self._dialogue.send([self._outbox.popleft()])
        if command := self._dialogue.due(monotonic_ms()):
            self._serial.write(command)
        longest_s, next_ms = 0.1 if self.resting else 0.5, self._dialogue.next_ms()
        if next_ms is None:
            return longest_s
        return min(max(next_ms - monotonic_ms(), 0) / 1000, longest_s)

    def _pass_on(self, wait_s: float, post: Post) -> bool:
        """Wait for bytes, and post all that have come in one piece."""
        port, data = self._serial, b""
        if not self._selectable:
            data = port.read(port.in_waiting or 1)
        elif select.select([port], [], [], wait_s)[0]:
            data = port.read(_CHUNK_BYTES)
        if data:
            post((DATA, self.name, monotonic_ms(), data))
            if len(data) < _TRICKLE_BYTES and data[-1] not in b"\r\n":
                time.sleep(_GATHER_S)
        return bool(data)


def _probe_when_idle(handle: int) -> None:
    """A serial server that restarts says nothing to a client that only listens."""
    connection = socket.socket(fileno=handle)
    try:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        if hasattr(socket, "TCP_KEEPIDLE"):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, _IDLE_S)
    finally:
        connection.detach()
