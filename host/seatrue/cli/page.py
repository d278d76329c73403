"""`seatrue page`."""

import time
from contextlib import suppress
from pathlib import Path

import click

from seatrue.cli import seatrue
from seatrue.cli.options import SOURCE


@seatrue.command()
@click.argument("store", type=SOURCE)
@click.option("--port", type=click.IntRange(0, 65535), default=8765, help="0 takes a free port.")
@click.option(
    "--host", default="127.0.0.1", help="The address to serve on. The page has no password."
)
@click.option("--open", "browse", is_flag=True, help="Open the page in a browser.")
def page(store: Path, port: int, host: str, browse: bool) -> None:
    """Serve a live, read-only page of the fleet: state, alarms, series, calibrations and track."""
    from seatrue.fleet import Store
    from seatrue.page import FleetPage

    with Store(store):
        pass  # a file that is no store is refused here, and not in the browser
    with FleetPage(store, port, host) as served, suppress(KeyboardInterrupt):
        click.echo(f"Serving {served.url} until Ctrl-C")
        if browse:
            click.launch(served.url)
        while True:
            time.sleep(3600)
