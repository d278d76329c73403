"""Instruments that are asked for values and print no lines: kernel files, Modbus, a user's own.

A driver's answer becomes a line, which is logged, parsed, checked and replayed like any other.
"""

from collections.abc import Callable, Mapping
from contextlib import closing
from pkgutil import resolve_name
from typing import Any, Protocol

from seatrue_edge.clock import monotonic_ms
from seatrue_edge.ports import DATA, READY, Port, Post
from seatrue_shared.formats.fields import Field
from seatrue_shared.names import unknown
from seatrue_shared.pipeline.instrument import Instrument
from seatrue_shared.settings import Table

ENTRY_POINTS = "seatrue.drivers"
_BUILT_IN = {
    "files": "seatrue_edge.kernel_files:KernelFiles",
    "modbus": "seatrue_edge.modbus:Modbus",
}
_DELIMITER = "\t"


class Driver(Protocol):
    """Made as `Driver(table, fields)`: it takes its settings then, and touches no hardware yet."""

    def read(self) -> Mapping[str, Any]:
        """Values by field name. What it raises is reported, and it is tried again."""

    def close(self) -> None:
        """Called after each failure, and as the node stops."""


def _find(table: Table) -> Callable[[Table, list[Field]], Driver]:
    name = table.text("driver")
    target = _BUILT_IN.get(name, name)
    if ":" not in target:
        from importlib.metadata import entry_points

        installed = {point.name: point.value for point in entry_points(group=ENTRY_POINTS)}
        if name not in installed:
            raise table.error(unknown("driver", name, [*_BUILT_IN, *installed]))
        target = installed[name]
    try:
        return resolve_name(target)
    except (ImportError, AttributeError, ValueError) as error:
        extra = 'In the folder that holds seatrue, run: pip install ".[modbus]"'
        remedy = extra if name == "modbus" else "Install it."
        raise table.error(f"Cannot load the driver {name}: {error}. {remedy}") from error


class DriverPort(Port):
    def __init__(self, instrument: Instrument) -> None:
        table, self._fields = instrument.table, instrument.fields
        self._driver = _find(table)(table, self._fields)
        self._every_ms = table.milliseconds("every_s", 1, 0.01)
        super().__init__(
            instrument.name, table.content.get("port") or f"the driver {table.text('driver')}"
        )

    def _serve(self, post: Post) -> None:
        with closing(self._driver) as driver:
            due_ms, answer = monotonic_ms(), driver.read()
            self._opened(post)
            post((READY, self.name, monotonic_ms(), None))
            while True:
                now_ms = monotonic_ms()
                post((DATA, self.name, now_ms, self._line(answer)))
                due_ms += ((now_ms - due_ms) // self._every_ms + 1) * self._every_ms
                if self._stopping.wait((due_ms - now_ms) / 1000):
                    return
                answer = driver.read()

    def _line(self, answer: Mapping[str, Any]) -> bytes:
        cells: list[Any] = []
        for field in self._fields:
            value = answer.get(field.key)
            cells += [value] * field.cells if value is None or not field.size else list(value)
        texts = ("" if cell is None else " ".join(str(cell).split()) for cell in cells)
        return f"\n{_DELIMITER.join(texts)}\n".encode()
