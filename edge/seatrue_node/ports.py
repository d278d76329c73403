"""Reads instruments, on a UART or on ADC pins. A `poll` takes what is there, and returns."""

from seatrue_shared.pipeline.dialogue import Dialogue

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from seatrue_node.hardware import Board
    from seatrue_shared.pipeline.instrument import Instrument

_CHUNK_BYTES = 256  # each sample of a chunk is in memory at once
_READINGS = 16  # a board's ADC is noisy


class SerialPort:
    """As on a Pi, a silence of twice `gap_s` opens it anew, which repeats the start-up commands."""

    def __init__(self, board: "Board", instrument: "Instrument", settings: "Any") -> None:
        self.instrument, self._board, self._settings = instrument, board, settings
        self._dialogue = Dialogue(instrument.table)
        self._gap_ms = instrument.table.milliseconds("gap_s", None)
        self._heard_ms = 0
        self._uart: Any = None

    def poll(self, now_ms: int) -> bool:
        """Whether bytes came. A fault raises OSError or ValueError, and the next call reopens."""
        try:
            if self._uart is None:
                self._uart, self._heard_ms = self._board.uart(self._settings), now_ms
                self.instrument.reader.opened(now_ms)
                self._dialogue.opened(now_ms)
                print(self.instrument.name + ": the port is open")
            if command := self._dialogue.due(now_ms):
                self._uart.write(command)
            waiting = self._uart.any()  # asked for more, a UART waits while a line streams in
            data = waiting and self._uart.read(min(waiting, _CHUNK_BYTES))
        except OSError:
            self.close()
            raise
        if data:
            self._heard_ms = now_ms
            self.instrument.feed(data, now_ms)
        elif self._gap_ms and now_ms - self._heard_ms > 2 * self._gap_ms:
            self.close()
        return bool(data)

    def close(self) -> None:
        uart, self._uart = self._uart, None
        if uart is not None:
            uart.deinit()


class AnalogPort:
    """Gives the volts on each pin as a line, for the fields to scale and check like any other."""

    def __init__(self, board: "Board", instrument: "Instrument", settings: "Any") -> None:
        self.instrument, self._board, self._pins = instrument, board, settings["pins"]
        self._every_ms, self._settle_ms = settings["every_ms"], settings["settle_ms"]
        self.close()

    def poll(self, now_ms: int) -> bool:
        if not self._meters:
            self._meters = [self._board.voltmeter(pin) for pin in self._pins]
            self._due_ms = now_ms + self._settle_ms
        if now_ms < self._due_ms:
            return False
        self._due_ms += ((now_ms - self._due_ms) // self._every_ms + 1) * self._every_ms
        volts = [sum(read() for _ in range(_READINGS)) / _READINGS for read in self._meters]
        self.instrument.feed(("\t".join(f"{v:.5f}" for v in volts) + "\n").encode(), now_ms)
        return True

    def close(self) -> None:
        self._meters: list[Any] = []
        self._due_ms = 0
