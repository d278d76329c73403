"""The shore's side of the link: collect what nodes report, read it, and send them models.

Names are imported on first use, so that a collector runs without pandas.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from seatrue.fleet.collector import Collector
    from seatrue.fleet.dispatch import command, deploy, rollback
    from seatrue.fleet.keys import write_key
    from seatrue.fleet.recovery import recover
    from seatrue.fleet.store import Event, NodeStatus, Source, Store
    from seatrue.fleet.writer import StoreWriter
    from seatrue_edge.broker import Broker

_HOMES = {
    "seatrue.fleet.collector": ("Collector",),
    "seatrue.fleet.dispatch": ("command", "deploy", "rollback"),
    "seatrue.fleet.keys": ("write_key",),
    "seatrue.fleet.recovery": ("recover",),
    "seatrue.fleet.store": ("Event", "NodeStatus", "Source", "Store"),
    "seatrue.fleet.writer": ("StoreWriter",),
    "seatrue_edge.broker": ("Broker",),
}
__all__ = [
    "Broker", "Collector", "Event", "NodeStatus", "Source", "Store", "StoreWriter",
    "command", "deploy", "recover", "rollback", "write_key",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(home), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
