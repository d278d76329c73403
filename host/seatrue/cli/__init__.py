"""The command tree.

Each module in this package adds its commands to `seatrue` or `fit` when imported. It imports
numpy and the like only inside a command, which keeps `--help` quick.
"""

import pkgutil
from importlib import import_module

import click

from seatrue_shared import __version__


@click.group(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(__version__)
def seatrue() -> None:
    """Fit sensor models, convert them for a node, and collect what the nodes report."""


@seatrue.group()
def fit() -> None:
    """Fit a model, score it on held-out rows, and write a report."""


for _module in pkgutil.iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")
