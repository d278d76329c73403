"""Write docs/reference/commands.md from the commands' own help: uv run tools/reference.py"""

import os
import re
import subprocess

import click

from rig import ROOT, SEATRUE_EDGE
from seatrue.cli import seatrue
from seatrue.cli.reading import reading_options

PAGE = ROOT / "docs" / "reference" / "commands.md"
WIDTH = 100


def _section(title, text):
    return f"## {title}\n\n```text\n{text.rstrip()}\n```\n"


def _options(params, ctx):
    formatter = ctx.make_formatter()
    formatter.write_dl([record for param in params if (record := param.get_help_record(ctx))])
    return formatter.getvalue()


def _host(command, ctx, shared):
    if isinstance(command, click.Group):
        for name, child in sorted(command.commands.items()):
            yield from _host(child, click.Context(child, ctx, name), shared)
        return
    reads = shared <= {param.name for param in command.params}
    own = [param for param in command.params if not (reads and param.name in shared)]
    formatter = ctx.make_formatter()
    command.format_usage(ctx, formatter)
    command.format_help_text(ctx, formatter)
    more = "\nAnd the reading options." if reads else ""
    yield _section(ctx.command_path, f"{formatter.getvalue()}\n{_options(own, ctx)}{more}")


def _edge(*words):
    command, env = [*SEATRUE_EDGE, *words, "--help"], os.environ | {"COLUMNS": str(WIDTH)}
    return subprocess.run(command, env=env, capture_output=True, text=True, check=True).stdout


def page():
    ctx = click.Context(seatrue, info_name="seatrue", terminal_width=WIDTH, show_default=True)
    reading = click.command()(reading_options(lambda: None)).params
    edge = re.findall(r"^    (\w+)  ", _edge(), re.M)
    return "\n".join(
        [
            "# Commands\n\nEvery command's `--help`. A [recipe](../../models/README.md) can hold "
            "the options of a `fit`.\n",
            *_host(seatrue, ctx, {param.name for param in reading}),
            _section("Reading options", _options(reading, ctx)),
            *(_section(f"seatrue-edge {name}", _edge(name)) for name in edge),
        ]
    )


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
