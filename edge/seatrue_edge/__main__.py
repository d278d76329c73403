"""The `seatrue-edge` command. Each subcommand imports what it needs, so that `run` starts fast."""

import argparse
import logging
import os
import signal
import sys
from pathlib import Path

from seatrue_shared import __version__
from seatrue_shared.errors import SeatrueError
from seatrue_shared.formats.catalog import CATALOG

_FORMATS = ", ".join(sorted(CATALOG))


def _run(options: argparse.Namespace) -> None:
    from seatrue_edge.node import Node

    node = Node(options.node_file)
    for name in ("SIGTERM", "SIGINT", "SIGHUP", "SIGBREAK"):
        number = getattr(signal, name, None)
        if number and not (
            name == "SIGHUP" and signal.getsignal(number) == signal.SIG_IGN
        ):  # nohup
            signal.signal(number, lambda *_: node.stop())
    node.run()


def _check(options: argparse.Namespace) -> None:
    from seatrue_edge.check import check

    if not check(options.node_file, options.seconds):
        sys.exit(1)


def _replay(options: argparse.Namespace) -> None:
    from seatrue_edge.replay import write_replay

    write_replay(options.node_file, options.logs, options.bundle, options.out)


def _parse(options: argparse.Namespace) -> None:
    from seatrue_edge.parse import write_parsed

    write_parsed(options.format, options.file, options.set, options.fields)


def _init(options: argparse.Namespace) -> None:
    from seatrue_edge.starter import write_starter

    write_starter(
        options.node_file,
        options.node,
        options.format,
        options.port,
        options.broker,
        options.bundle,
    )
    print(f"Wrote {options.node_file}. Edit it, then run: seatrue-edge check {options.node_file}")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="seatrue-edge",
        description="Read instruments, correct each sample and report over MQTT.",
    )
    parser.add_argument("--version", action="version", version=f"seatrue-edge {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, text: str, node_file: bool = True) -> argparse.ArgumentParser:
        child = commands.add_parser(name, help=text, description=text)
        child.set_defaults(command=globals()["_" + name])
        if node_file:
            child.add_argument("node_file", type=Path, metavar="NODE.toml", help="the node file")
        return child

    add = command("init", "Write a commented node file to start from.").add_argument
    add("--node", default="node-1", metavar="NAME", help="the node's name (%(default)s)")
    add("--format", default="delimited", help=f"the instrument's format: {_FORMATS}")
    add("--port", default="/dev/ttyUSB0", help="its serial port or pyserial URL (%(default)s)")
    add("--broker", default="mqtt://127.0.0.1:1883", metavar="URL", help="the broker (%(default)s)")
    add("--bundle", type=Path, help="a bundle to run; a delimited format gets its inputs as fields")

    add = command(
        "check", "Try the node file, bundles, ports, broker and disk, and say what is wrong."
    ).add_argument
    add(
        "--seconds",
        type=float,
        default=10,
        help="the longest wait for each instrument (%(default)s)",
    )

    command("run", "Log, correct and report until stopped by Ctrl-C or SIGTERM.")

    add = command(
        "replay", "Run the raw log through the node file's pipeline again, to CSV."
    ).add_argument
    add(
        "logs",
        type=Path,
        nargs="*",
        metavar="LOG",
        help="raw log files or folders (the node's own)",
    )
    add(
        "--bundle",
        type=Path,
        action="append",
        default=[],
        help="run this too, in place of any with the same output; repeat it",
    )
    add("--out", type=Path, metavar="TABLE", help="the CSV file to write (standard output)")

    add = command("parse", "Print an instrument's bytes as CSV.", node_file=False).add_argument
    add("format", metavar="FORMAT", help=_FORMATS)
    add("file", metavar="FILE", help="what the instrument sent, or - for standard input")
    add(
        "--fields", metavar="A,B", help="the fields' names; for delimited, a header line serves too"
    )
    add(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="a setting of the format or a field, such as delimiter=';'; repeat it",
    )
    return parser


def main(arguments: list[str] | None = None) -> None:
    options = _parser().parse_args(arguments)
    # Units and names need not fit the locale's encoding, which a redirected output would take.
    sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    stamp = "%(asctime)s " if options.command is _run else ""
    logging.basicConfig(format=stamp + "%(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    # `check` prints each fault itself.
    logging.getLogger("seatrue").setLevel(
        logging.ERROR if options.command is _check else logging.INFO
    )
    try:
        options.command(options)
        sys.stdout.flush()
    except SeatrueError as error:
        sys.exit(f"Error: {error}")
    except BrokenPipeError:  # as with `| head`. Python would complain again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        sys.exit(f"Error: {place}{error.strerror or error}.")
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
