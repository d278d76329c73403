"""Modbus RTU through pymodbus. Instruments on one RS-485 line take turns on one connection."""

import logging
import threading
from functools import cache
from typing import Any

from pymodbus.client import ModbusSerialClient

from seatrue_edge.ports import line_settings
from seatrue_shared.formats.fields import Field
from seatrue_shared.settings import Table

_ENCODINGS = ("int16", "uint16", "int32", "uint32", "float32", "float64")
_FLOAT32_DIGITS = 7
logging.getLogger("pymodbus").setLevel(logging.CRITICAL)  # the node reports each fault, once


@cache
def _line(port: str, **settings: Any) -> tuple[ModbusSerialClient, threading.Lock]:
    return ModbusSerialClient(port, timeout=1, retries=1, **settings), threading.Lock()


class Modbus:
    """Each field names its `register`, counted from 0 as on the wire, and its `encoding`."""

    def __init__(self, table: Table, fields: list[Field]) -> None:
        self._client, self._turn = _line(table.text("port"), **line_settings(table))
        self._address = table.integer("address", 1, 1, 247)
        self._word_order = table.choice("word_order", ("big", "little"), "big")
        kind = table.choice("registers", ("holding", "input"), "holding")
        self._request = getattr(self._client, f"read_{kind}_registers")
        self._fields = [
            (
                field.key,
                field.table.integer("register", low=0, high=65535),
                self._client.DATATYPE[field.table.choice("encoding", _ENCODINGS, "uint16").upper()],
            )
            for field in fields
        ]

    def close(self) -> None:
        with self._turn:
            self._client.close()  # the next request opens it again

    def read(self) -> dict[str, Any]:
        values = {}
        for name, register, encoding in self._fields:
            with self._turn:
                reply = self._request(register, count=encoding.value[1], device_id=self._address)
            if reply.isError():
                raise OSError(
                    f"device {self._address} refuses register {register}, "
                    f"with exception code {reply.exception_code}"
                )
            value = self._client.convert_from_registers(reply.registers, encoding, self._word_order)
            values[name] = f"{value:.{_FLOAT32_DIGITS}g}" if encoding.name == "FLOAT32" else value
        return values
