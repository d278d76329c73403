"""The options of every command that takes a table."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

_OPTIONS = {
    "timezone": click.option(
        "--timezone", metavar="ZONE", help="Zone of times that name none.  [default: UTC]"
    ),
}


def reading_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the reader's options, and pass them as `reading`: keywords for `seatrue.files.read`."""

    @wraps(command)
    def gather(**options: Any) -> None:
        given = {name: options.pop(name) for name in _OPTIONS}
        command(reading={k: v for k, v in given.items() if v not in (None, ())}, **options)

    for option in reversed(_OPTIONS.values()):
        gather = option(gather)
    return gather
