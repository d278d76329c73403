"""When to send an instrument what: wake-up, start-up commands, polls and a valve's commands."""

from seatrue_shared.formats.reader import QUIET_MS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from seatrue_shared.settings import Table


class Dialogue:
    """Commands go out one at a time, `command_wait_s` apart, each run of them after `wake`."""

    def __init__(self, table: "Table", polled: bool = True) -> None:
        self._end = table.text("command_end", "\r\n")
        self._wake = table.texts("wake", [])
        self._startup = table.texts("startup", [])
        self._poll = table.texts("poll", []) if polled else []
        self._every_ms = table.milliseconds("every_s", 1, 0.01)
        self._wait_ms = table.milliseconds("command_wait_s", 0.5)
        if polled and "every_s" in table and not self._poll:
            raise table.error('every_s needs a command to send, such as poll = "TS".')
        self._queue: list[str] = []
        self._free_ms = self._poll_ms = 0

    def opened(self, now_ms: int) -> None:
        self._queue = self._wake + self._startup if self._startup or not self._poll else []
        # A reply that follows a silence is known to start at its start.
        self._free_ms = self._poll_ms = now_ms + 2 * QUIET_MS

    def send(self, commands: "list[str]") -> None:
        self._queue += commands if self._queue else self._wake + commands

    def close(self, commands: "list[str]") -> None:
        """Send these, and nothing more."""
        self._queue, self._poll = self._wake + commands, []

    def due(self, now_ms: int) -> bytes:
        """What to write now, if anything."""
        if self._poll and not self._queue and now_ms >= self._poll_ms:
            self.send(self._poll)
            self._poll_ms += ((now_ms - self._poll_ms) // self._every_ms + 1) * self._every_ms
        if not self._queue or now_ms < self._free_ms:
            return b""
        command = self._queue.pop(0)
        if self._queue or command not in self._poll:
            self._free_ms = now_ms + self._wait_ms
        return (command if command[-1:] in ("\r", "\n") else command + self._end).encode()

    def next_ms(self) -> "int | None":
        """When `due` will next have something."""
        return self._free_ms if self._queue else self._poll_ms if self._poll else None
