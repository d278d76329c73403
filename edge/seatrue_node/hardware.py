"""All that touches the board. On the unix port, a serial device stands in for a UART."""

import sys
import time

import machine

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

IS_BOARD = hasattr(machine, "UART")
DNS_PORT = 53
_WATCHDOG_MS = 8000  # an RP2040 allows 8,388
_NAP_MS = 5000
_UART_BYTES = 4096  # four seconds at 9600 baud, which outlasts a TLS handshake
_PARITIES = {"N": None, "E": 0, "O": 1}


class Board:
    def __init__(self) -> None:
        self._ticks = time.ticks_ms()
        self._watchdog: Any = None
        self._count_ms = 0
        deep = getattr(machine, "DEEPSLEEP_RESET", None)  # a Pico's deep sleep is its light one
        self.sleeps_deeply = deep is not None
        self.woke = self.sleeps_deeply and machine.reset_cause() == deep

    def now_ms(self) -> int:
        """A count that, unlike the board's ticks, never wraps. Call it every few days at least."""
        ticks = time.ticks_ms()
        self._count_ms += time.ticks_diff(ticks, self._ticks)
        self._ticks = ticks
        return self._count_ms

    def resume_count(self, calendar_ms: int) -> None:
        """Count on as before a deep sleep, when the calendar was this far ahead of the count."""
        self._ticks, self._count_ms = time.ticks_ms(), self.utc_ms() - calendar_ms

    def utc_ms(self) -> int:
        """By the board's own calendar, whose epoch is 2000 on an ESP32."""
        return time.time_ns() // 1_000_000 + (946_684_800_000 if time.gmtime(0)[0] == 2000 else 0)

    def set_utc(self, time_ms: int) -> None:
        """TLS checks a certificate's dates against the calendar."""
        if IS_BOARD:
            t = time.gmtime((time_ms - self.utc_ms() + time.time_ns() // 1_000_000) // 1000)
            machine.RTC().datetime((t[0], t[1], t[2], t[6], t[3], t[4], t[5], 0))

    def feed_watchdog(self) -> None:
        """The first call starts it, for good."""
        if IS_BOARD:
            self._watchdog = self._watchdog or machine.WDT(timeout=_WATCHDOG_MS)
            self._watchdog.feed()

    def pause(self, ms: int) -> None:
        time.sleep_ms(ms)

    def sleep_until(self, wake_ms: int) -> None:
        """Memory is kept. The watchdog may run on, so the board naps and feeds it."""
        while (left_ms := wake_ms - self.now_ms()) > 0:
            self.feed_watchdog()
            (machine.lightsleep if IS_BOARD else time.sleep_ms)(min(left_ms, _NAP_MS))

    def sleep_deeply(self, ms: int) -> None:
        """Memory is lost, and the board starts afresh with `woke` set."""
        machine.deepsleep(max(ms, 1))

    def restart(self) -> None:
        if IS_BOARD:
            machine.reset()
        sys.exit(1)

    def uart(self, settings: "dict[str, Any]") -> "Any":
        if not IS_BOARD:
            return _Device(settings["port"])
        if "id" not in settings:
            raise ValueError("the node file's [board] table gives it no uart")
        return machine.UART(
            settings["id"],
            baudrate=settings["baudrate"],
            bits=settings["bytesize"],
            parity=_PARITIES[settings["parity"]],
            stop=settings["stopbits"],
            tx=machine.Pin(settings["tx"]),
            rx=machine.Pin(settings["rx"]),
            rxbuf=_UART_BYTES,
            timeout=0,
        )

    def voltmeter(self, pin: int) -> "Callable[[], float]":
        adc: Any = machine.ADC(machine.Pin(pin))
        if hasattr(adc, "read_uv"):  # an ESP32, which has its own calibration
            adc.atten(adc.ATTN_11DB)
            return lambda: adc.read_uv() / 1e6
        return lambda: adc.read_u16() * 3.3 / 65535

    def switch(self, pin: int, on: bool) -> None:
        machine.Pin(pin, machine.Pin.OUT, value=on)


class Wifi:
    def __init__(self, ssid: str, password: str) -> None:
        import network

        self._ssid, self._password = ssid, password
        self._station = network.WLAN(network.STA_IF)

    def join(self) -> None:
        """Start to join, which goes on in the background."""
        self._station.active(True)
        self._station.connect(self._ssid, self._password)

    def leave(self) -> None:
        station: Any = self._station
        station.active(False)
        if hasattr(station, "deinit"):  # a Pico's radio has power until then
            station.deinit()

    def name_server(self) -> "tuple[str, int] | None":
        """None until the network is joined."""
        return (self._station.ifconfig()[3], DNS_PORT) if self._station.isconnected() else None


class _Device:
    def __init__(self, path: str) -> None:
        import select

        self._file = open(path, "r+b")  # noqa: SIM115
        self._poller = select.poll()
        self._poller.register(self._file, select.POLLIN)
        self.write, self.deinit = self._file.write, self._file.close

    def any(self) -> int:
        return _UART_BYTES

    def read(self, most: int) -> bytes:
        data, byte = bytearray(), bytearray(1)  # to ask for more would wait for them
        while len(data) < most and any(self._poller.ipoll(0)) and self._file.readinto(byte):
            data.append(byte[0])
        return bytes(data)
