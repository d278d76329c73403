"""`seatrue board`."""

from pathlib import Path

import click

from seatrue.cli import seatrue
from seatrue.cli.options import SOURCE


@seatrue.command()
@click.argument("node_file", type=SOURCE)
@click.option(
    "--out",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder to build. It will hold the node's passwords and key.",
)
@click.option("--copy", is_flag=True, help="Copy it to the board on USB, and restart that.")
@click.option("--device", metavar="PORT", help="Copy it to the board on this serial port.")
def board(node_file: Path, out: Path, copy: bool, device: str | None) -> None:
    """Build the firmware, settings and bundles for a MicroPython board, and copy them to it.

    NODE_FILE is a Pi's, with a [board] table for the pins, the WiFi and sleep. Records that the
    board holds stay there.
    """
    from seatrue.board import build

    device = device or ("auto" if copy else None)
    if device:
        click.echo("Building and copying, which can take a minute.")
    notes = build(node_file, out, device)
    click.echo("\n".join([f"Wrote {out}", *notes]))
    if device:
        click.echo("The board has it, and restarts. Watch it with: mpremote resume repl")
