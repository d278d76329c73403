"""`seatrue collect`, `status`, `recover`, `key`, `deploy`, `rollback` and `command`."""

import sys
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from seatrue.cli import seatrue
from seatrue.cli.options import DESTINATION, SOURCE, protect

if TYPE_CHECKING:
    from seatrue.fleet.dispatch import Outcome
    from seatrue_edge.broker import Broker

Command = Callable[..., None]
_CREDENTIALS = (
    "username", "password_file", "ca_file", "cert_file", "cert_key_file", "trusted_network",
)  # fmt: skip


def broker_options(command: Command) -> Command:
    """Give the command one `broker`."""

    @click.option(
        "--broker",
        required=True,
        metavar="URL",
        envvar="SEATRUE_BROKER",
        show_envvar=True,
        help="mqtt://HOST:PORT, or mqtts://HOST:PORT for TLS.",
    )
    @click.option("--username", help="The user at the broker.")
    @click.option(
        "--password-file", type=SOURCE, help="Holds the password. Or set SEATRUE_MQTT_PASSWORD."
    )
    @click.option("--ca-file", type=SOURCE, help="Trust this authority in place of the system's.")
    @click.option("--cert-file", type=SOURCE, help="A client certificate.")
    @click.option("--cert-key-file", type=SOURCE, help="The key of the client certificate.")
    @click.option(
        "--trusted-network", is_flag=True, help="Allow a password without TLS, as inside a VPN."
    )
    @wraps(command)
    def with_broker(broker: str, **options: Any) -> None:
        from seatrue_edge.broker import Broker

        credentials = {name: options.pop(name) for name in _CREDENTIALS}
        command(broker=Broker(broker, **credentials), **options)

    return with_broker


def order_options(send: "Callable[..., list[Outcome]]") -> Command:
    """Add what every order needs, print each node's answer, and fail if any node did."""

    @click.option(
        "--node", "nodes", metavar="NAME", required=True, multiple=True, help="A node. Repeat it."
    )
    @click.option("--key", type=SOURCE, help="The fleet's key file. Or set SEATRUE_KEY.")
    @click.option(
        "--timeout",
        "timeout_s",
        type=click.FloatRange(0, min_open=True),
        default=60,
        metavar="SECONDS",
        help="Give a node up once it has been silent this long.",
    )
    @broker_options
    @wraps(send)
    def with_outcomes(**options: Any) -> None:
        from seatrue.fleet.status import printable

        outcomes = send(**options)
        for node, ok, text in outcomes:
            click.echo(f"{node}: {'' if ok else 'FAILED. '}{printable(text)}", err=not ok)
        if not all(outcome.ok for outcome in outcomes):
            sys.exit(1)

    return with_outcomes


@seatrue.command()
@click.option("--store", required=True, type=DESTINATION, help="The store, made if absent.")
@broker_options
def collect(broker: "Broker", store: Path) -> None:
    """Store what the nodes report, until stopped.

    Each record is confirmed to its node once it is on disk. The nodes send again whatever they
    still hold and the store lacks, so a new store fills by itself.
    """
    import logging
    import signal
    from contextlib import suppress

    from seatrue.fleet import Collector

    protect([], store)
    logging.basicConfig(format="%(asctime)s %(message)s", level=logging.INFO)
    stops: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM):
        with suppress(ValueError):  # off the main thread
            signal.signal(number, lambda number, _: stops.append(number))
    with Collector(broker, store, patient=True) as collector:
        before = collector.records
        click.echo(f"Collecting into {store}, which holds {before:,} records. Stop with Ctrl-C.")
        while not stops:
            collector.wait_for(float("inf"), 0.2)
    click.echo(f"Stored {collector.records - before:,} new records.")


@seatrue.command()
@click.argument("store", type=SOURCE)
@click.option("--json", "as_json", is_flag=True, help="Print all that is known, as JSON.")
def status(store: Path, as_json: bool) -> None:
    """Show each node's state, backlog, models and troubles, as a store knows them."""
    import json
    import time
    from dataclasses import asdict

    from rich.console import Console

    from seatrue.fleet import Store
    from seatrue.fleet.status import summary

    with Store(store) as opened:
        if as_json:
            nodes = [asdict(node) | {"gaps": opened.gaps(node.name)} for node in opened.nodes()]
            click.echo(json.dumps(nodes, indent=2))
        else:
            console = Console(width=None if sys.stdout.isatty() else 200)
            console.print(summary(opened, int(time.time() * 1000)))


@seatrue.command()
@click.argument("card", type=click.Path(exists=True, path_type=Path))
@click.option("--store", required=True, type=DESTINATION, help="The store, made if absent.")
def recover(card: Path, store: Path) -> None:
    """Import a recovered card into a store, without duplicates.

    CARD is a node's data_dir, or one spool file. It may be damaged, and is left as it is.
    """
    from seatrue import fleet

    protect([card], store)
    for found in fleet.recover(card, store):
        line = f"{found.spool}: {found.records:,} new records"
        line += f", {found.known_batches:,} batches already stored" if found.known_batches else ""
        line += f", {found.refused_batches:,} batches unreadable" if found.refused_batches else ""
        click.echo(
            line + (". It is damaged: all that is whole was read." if found.damaged else ".")
        )


@seatrue.command()
@click.option("--node", help="Write this node's key, and not a fleet's.")
@click.option("--fleet", type=SOURCE, help="The fleet's key, to derive the node's from.")
@click.option("--out", required=True, type=DESTINATION, help="The key file to write.")
def key(node: str | None, fleet: Path | None, out: Path) -> None:
    """Make the keys that sign updates and commands.

    Make one for the fleet and keep it ashore. Then derive one for each node, and name it as
    key_file under [updates] in the node file.
    """
    from seatrue.fleet import write_key

    write_key(out, node, fleet)
    click.echo(f"Wrote {out}. " + (f"Copy it to {node}." if node else "Keep it ashore."))


@seatrue.command()
@click.argument("bundle", type=SOURCE)
@order_options
def deploy(bundle: Path, **options: Any) -> "list[Outcome]":
    """Send a bundle to nodes, in place of the model that gives the same outputs.

    A node checks it, switches between two samples, and goes back by itself if the model fails.
    A transfer that was cut goes on from where it stopped.
    """
    from rich.console import Console
    from rich.progress import Progress

    from seatrue import fleet

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bars:
        tasks = {node: bars.add_task(node, total=None) for node in options["nodes"]}

        def show(node: str, sent: int, size: int) -> None:
            bars.update(tasks[node], completed=sent, total=size)

        return fleet.deploy(bundle, on_piece=show, **options)


@seatrue.command()
@click.option("--bundle", "bundle_id", metavar="ID", help="Undo this deployment, not the last.")
@order_options
def rollback(**options: Any) -> "list[Outcome]":
    """Have nodes go back to the model that they ran before the last deployment."""
    from seatrue import fleet

    return fleet.rollback(**options)


@seatrue.command("command")
@click.argument("words", nargs=-1, required=True)
@order_options
def send_command(words: tuple[str, ...], **options: Any) -> "list[Outcome]":
    """Have nodes do a command once, such as `calibrate`."""
    from seatrue import fleet

    return fleet.command(words, **options)
