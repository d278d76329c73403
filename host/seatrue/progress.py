"""Progress of long work, on standard error. The Python API is silent outside `shown()`."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from rich.console import Console
from rich.markup import escape
from rich.progress import Progress

T = TypeVar("T")
_display: ContextVar[Progress | None] = ContextVar("progress", default=None)


@contextmanager
def shown() -> Iterator[None]:
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as display:
        token = _display.set(display)
        try:
            yield
        finally:
            _display.reset(token)


def track(items: Iterable[T], what: str, total: int | None = None) -> Iterator[T]:
    display = _display.get()
    if display is None or display.disable:
        yield from items
        return
    task = display.add_task(escape(what), total=total)
    try:
        yield from display.track(items, total=total, task_id=task)
    finally:
        display.remove_task(task)
