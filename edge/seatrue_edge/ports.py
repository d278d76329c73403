"""Reads each instrument on a thread of its own, and opens it again whenever it fails.

A thread only stamps what arrives and queues it. Parsing happens on the node's one loop, and a
port that is absent, slow to open or stuck delays no other.
"""

import errno
import os
import select
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import serial

from seatrue_edge.clock import monotonic_ms
from seatrue_shared.errors import SeatrueError
from seatrue_shared.formats.reader import QUIET_MS
from seatrue_shared.pipeline.dialogue import Dialogue
from seatrue_shared.settings import Table

# The kinds of event, each posted as (kind, instrument, monotonic time, payload).
OPENED, DATA, READY, FAILED = range(4)
Post = Callable[[tuple[int, str, int, Any]], None]

_CHUNK_BYTES = 16384
_GATHER_S = 0.02  # a slow line gives a byte or two at a time, and each wake-up costs power
_RETRY_S = 1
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

    def _serve(self, post: Post) -> None:
        """Open, and post what arrives until the node stops."""
        raise NotImplementedError

    def _opened(self, post: Post) -> None:
        self.openings += 1
        self.is_open = True
        post((OPENED, self.name, monotonic_ms(), None))

    def _explain(self, error: Exception) -> str:
        code = getattr(error, "errno", None) or 0
        cause = os.strerror(code) if code in _REMEDIES else str(error).rstrip(".") or repr(error)
        verb = "Lost" if self.is_open else "Cannot open"
        return f"{verb} {self.address}: {cause}. {_REMEDIES.get(code, 'Check the cable and the power.')}"


def line_settings(table: Table) -> dict[str, Any]:
    """Baud rate and framing, under the names that pyserial and pymodbus both use."""
    return {
        "baudrate": table.integer("baud", 9600, 50, 10_000_000),
        "bytesize": table.integer("data_bits", 8, 5, 8),
        "parity": _PARITIES[table.choice("parity", _PARITIES, "none")],
        "stopbits": table.integer("stop_bits", 1, 1, 2),
    }


class SerialPort(Port):
    """`resting` holds commands to send after every opening, and last of all: a valve's safe state."""

    def __init__(self, name: str, table: Table, polled: bool = True) -> None:
        super().__init__(name, table.text("port"))
        self.resting: list[str] = []
        self._dialogue = Dialogue(table, polled)
        self._outbox: deque[str] = deque()
        try:
            self._serial: Any = serial.serial_for_url(
                self.address, do_not_open=True, exclusive=True, **line_settings(table)
            )
        except SeatrueError:
            raise
        except (ValueError, OSError) as error:
            raise table.error(
                f"port: {error}. Give a device such as /dev/ttyUSB0, or socket://HOST:PORT."
            ) from error
        if self.address.startswith("socket://"):
            # pyserial discards what a server sends as it accepts, which is new and starts a line.
            self._serial.reset_input_buffer = lambda: None
        if "://" not in self.address or self.address.startswith("socket://"):
            self._serial.write_timeout = 2

    def send(self, command: str) -> None:
        self._outbox.append(command)

    def _serve(self, post: Post) -> None:
        port, dialogue = self._serial, self._dialogue
        try:
            port.open()
            self._outbox.clear()
            self._opened(post)
            fresh = True
            read = self._reading()
            dialogue.opened(monotonic_ms())
            self._outbox.extend(self.resting)
            while not self._stopping.is_set():
                wait_s = self._talk()
                data = read(2 * QUIET_MS / 1000 if fresh else wait_s)
                if data:
                    post((DATA, self.name, monotonic_ms(), data))
                if fresh:
                    fresh = False
                    post((READY, self.name, monotonic_ms(), None))
                if 0 < len(data) < 64 and data[-1] not in b"\r\n":
                    self._stopping.wait(_GATHER_S)
            if self.resting:
                dialogue.close(self.resting)
                while dialogue.next_ms() is not None:
                    time.sleep(self._talk())
        finally:
            with suppress(Exception):
                port.close()

    def _talk(self) -> float:
        """Write what is due, and return how long to wait for bytes."""
        while self._outbox:
            self._dialogue.send([self._outbox.popleft()])
        if command := self._dialogue.due(monotonic_ms()):
            self._serial.write(command)
        longest_s, next_ms = 0.1 if self.resting else 0.5, self._dialogue.next_ms()
        return (
            longest_s
            if next_ms is None
            else min(max(next_ms - monotonic_ms(), 0) / 1000, longest_s)
        )

    def _reading(self) -> Callable[[float], bytes]:
        """A function that waits up to some seconds for bytes, and takes all that have come."""
        port = self._serial
        try:
            handles = [port.fileno()]
        except OSError:  # a Windows COM port, or a URL that is not a plain socket
            port.timeout = QUIET_MS / 1000
            return lambda _: port.read(port.in_waiting or 1)
        port.timeout = 0
        return lambda wait_s: (
            port.read(_CHUNK_BYTES) if select.select(handles, [], [], wait_s)[0] else b""
        )
