"""Moves a calibration valve, by GPIO pins, a serial command or both.

The safe state lets the sample through: no pin active, and `sample_command` sent.
"""

from typing import Any

from seatrue_edge.ports import Port, SerialPort
from seatrue_shared.errors import SeatrueError
from seatrue_shared.pipeline.calibration import SAMPLE, Calibration
from seatrue_shared.pipeline.schedule import Schedule


class Valve:
    """`port` is the instrument's, unless the valve has one of its own."""

    def __init__(self, calibration: Calibration, instrument_port: Port) -> None:
        table = calibration.table
        self.calibration = calibration
        self.schedule = Schedule(calibration)
        self._active_high = table.flag("active_high", True)
        self._pins: dict[str, list[int]] = {SAMPLE: []}
        self._commands: dict[str, str | None] = {SAMPLE: table.text("sample_command", None)}
        for name, standard in calibration.standards.items():
            self._pins[name] = standard.numbers("pins", [])
            self._commands[name] = standard.text("command", None)
            if not self._pins[name] and self._commands[name] is None:
                raise standard.error('Say how to select it: pins = [17], or command = "...".')
        self.port = instrument_port
        if table.text("port", None):
            self.port = SerialPort(instrument_port.name + "-valve", table, instrument=False)
        if any(command is not None for command in self._commands.values()):
            if not isinstance(self.port, SerialPort):
                raise table.error("The valve's commands need a serial port. Give it as port.")
            self.port.resting = [table.text("sample_command")]
        self._outputs: dict[int, Any] = {}

    def open(self) -> None:
        """Claim the pins, inactive."""
        pins = sorted({pin for pins in self._pins.values() for pin in pins})
        if not pins:
            return
        try:
            from gpiozero import DigitalOutputDevice

            for pin in pins:
                self._outputs[pin] = DigitalOutputDevice(pin, active_high=self._active_high)
        except Exception as error:  # each of gpiozero's pin libraries has errors of its own
            self.close()
            raise SeatrueError(
                f"Cannot drive the valve's pins {pins}: {error}. They need the extra gpio, lgpio "
                "and a user in the group gpio: see docs/guides/raspberry-pi.md."
            ) from error

    def move(self, state: str) -> None:
        if state != SAMPLE and self._pins[state] and not self._outputs:
            self.open()
        wanted = self._pins[state]
        for pin, output in self._outputs.items():  # break before make, so no two bottles mix
            if pin not in wanted:
                output.off()
        for pin in wanted:
            self._outputs[pin].on()
        if (command := self._commands[state]) is not None and isinstance(self.port, SerialPort):
            self.port.send(command)

    def close(self) -> None:
        for output in self._outputs.values():
            output.off()
            output.close()
        self._outputs = {}
