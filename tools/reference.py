"""Write docs/reference/commands.md from the commands' own help: uv run tools/reference.py"""

import os
import re
import subprocess

import click

from rig import ROOT, SEATRUE_EDGE
from seatrue.cli import seatrue
from seatrue.cli.bias import model_options
from seatrue.cli.fleet import broker_options
from seatrue.cli.reading import reading_options

PAGE = ROOT / "docs" / "reference" / "commands.md"
WIDTH = 100
SHARED = {"bias": model_options, "broker": broker_options, "reading": reading_options}


def _section(title, text):
    return f"## {title}\n\n```text\n{text.rstrip()}\n```\n"


def _options(params, ctx):
    formatter = ctx.make_formatter()
    options = [param for param in params if isinstance(param, click.Option)]
    formatter.write_dl([record for param in options if (record := param.get_help_record(ctx))])
    return formatter.getvalue()


def _host(command, ctx, shared):
    if isinstance(command, click.Group):
        for name, child in sorted(command.commands.items()):
            yield from _host(child, click.Context(child, ctx, name), shared)
        return
    own, more = command.params, ""
    for title, params in shared.items():
        if (names := {param.name for param in params}) <= {param.name for param in own}:
            own = [param for param in own if param.name not in names]
            more += f"\nAnd the {title} options."
    formatter = ctx.make_formatter()
    command.format_usage(ctx, formatter)
    command.format_help_text(ctx, formatter)
    yield _section(ctx.command_path, f"{formatter.getvalue()}\n{_options(own, ctx)}{more}")


def _edge(*words):
    command, env = [*SEATRUE_EDGE, *words, "--help"], os.environ | {"COLUMNS": str(WIDTH)}
    return subprocess.run(command, env=env, capture_output=True, text=True, check=True).stdout


def page():
    ctx = click.Context(seatrue, info_name="seatrue", terminal_width=WIDTH, show_default=True)
    shared = {title: click.command()(add(lambda: None)).params for title, add in SHARED.items()}
    edge = re.findall(r"^    (\w+)  ", _edge(), re.M)
    return "\n".join(
        [
            "# Commands\n\nEvery command's `--help`. A [recipe](../../models/README.md) can hold "
            "the options of a `fit`.\n",
            *_host(seatrue, ctx, shared),
            *(_section(f"{name.title()} options", _options(shared[name], ctx)) for name in shared),
            *(_section(f"seatrue-edge {name}", _edge(name)) for name in edge),
        ]
    )


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
