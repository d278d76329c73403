"""Stands in for an ESP32's `machine` under the unix port, and prints what a board would do.

UART n reads the file or FIFO "uart<n>". ADC pin n gives the volts in the file "adc<n>". A deep
sleep ends the process with DEEP_SLEEP, and leaves a file by which the next one knows.
"""

import os
import sys
import time

import ffi

PWRON_RESET, DEEPSLEEP_RESET = 1, 4
DEEP_SLEEP, RESET = 40, 41
_NONBLOCKING = 0o4000
_libc = ffi.open(None)
_open, _read = _libc.func("i", "open", "si"), _libc.func("l", "read", "ipl")
_close = _libc.func("i", "close", "i")


def reset_cause():
    try:
        os.remove("asleep")
        return DEEPSLEEP_RESET
    except OSError:
        return PWRON_RESET


def reset():
    sys.exit(RESET)


def lightsleep(ms):
    time.sleep_ms(ms)


def deepsleep(ms):
    open("asleep", "w").close()
    time.sleep_ms(ms)
    sys.exit(DEEP_SLEEP)


class Pin:
    OUT = 1

    def __init__(self, number, mode=None, value=None):
        self.number = number
        if mode:
            print("pin", number, "on" if value else "off")


class UART:
    def __init__(self, number, baudrate, bits, parity, stop, tx, rx, rxbuf, timeout):
        self._file = _open(f"uart{number}", _NONBLOCKING)
        if self._file < 0:
            raise ValueError("bad pin")
        print("uart", number, baudrate, bits, parity, stop, tx.number, rx.number)

    def any(self):
        return 4096

    def read(self, most):
        data = bytearray(most)
        count = _read(self._file, data, most)
        return bytes(data[:count]) if count > 0 else None

    def write(self, data):
        print("wrote", data)

    def deinit(self):
        _close(self._file)


class ADC:
    def __init__(self, pin):
        self._path = f"adc{pin.number}"

    def read_u16(self):
        with open(self._path) as file:
            return round(float(file.read()) / 3.3 * 65535)


class WDT:
    def __init__(self, timeout):
        self._timeout, self._fed = timeout, time.ticks_ms()
        print("watchdog started")

    def feed(self):
        if time.ticks_diff(time.ticks_ms(), self._fed) > self._timeout:
            print("watchdog starved")
            reset()
        self._fed = time.ticks_ms()


class RTC:
    def datetime(self, parts):
        print("calendar", parts)
