"""`seatrue-edge init`: a commented node file to start from."""

import json
import os
from pathlib import Path
from textwrap import fill

from seatrue_edge.broker import Broker
from seatrue_edge.bundles import open_bundle
from seatrue_shared.errors import SeatrueError
from seatrue_shared.formats import reader_for
from seatrue_shared.settings import Table
from seatrue_shared.wire.topics import check_name

_TEMPLATE = """\
# Every setting is described in docs/reference/node-file.md. Paths start from this file's folder.
node = {node}
data_dir = "data"

[mqtt]
url = {broker}

[[instrument]]
name = {name}
port = {port}  # a name under /dev/serial/by-id/ survives replugging
baud = {baud}
format = {format}
{layout}
# gap_s = 60  # raise an alarm, and flag the next record, after this long a silence
# startup = ["COMMAND"]  # sent each time that the port opens
# poll = "COMMAND"  # for an instrument that speaks only when asked
# every_s = 10

# Quality checks, a table for each field. Of two thresholds, the first is suspect, the second bad.
# [instrument.field.{field}]
# valid = [-5, 45]
# spike = [0.5, 2]
# flat_s = [600, 3600]

{off}[[model]]
{off}bundle = {bundle}  # from `seatrue convert`; inputs are matched to fields by name
"""


def _quoted(text: object) -> str:
    return json.dumps(text, ensure_ascii=False)


def _inputs(bundle_path: Path) -> list[dict[str, object] | str]:
    inputs = open_bundle(bundle_path)[0].inputs
    return [{"name": s["name"], "size": s["size"]} if s.get("size") else s["name"] for s in inputs]


def write_starter(
    path: Path, node: str, format_name: str, port: str, broker: str, bundle: Path | None
) -> None:
    if path.exists():
        raise SeatrueError(f"{path} exists already. Name another file, or remove that one.")
    Broker(broker)
    fields = _inputs(bundle) if bundle else ["temperature", "salinity"]
    check_name(node)
    table = Table({"format": format_name}, "init")
    listed = ", ".join(
        _quoted(f) if isinstance(f, str) else f"{{name = {_quoted(f['name'])}, size = {f['size']}}}"
        for f in fields
    )
    layout = f'fields = [{listed}]  # in the order printed; "" skips a cell\n'
    if format_name == "delimited":
        table.content["fields"] = fields
        layout += (
            '# delimiter = ";"\n# time_field = "time"  # an ISO 8601 field that times the records'
        )
    elif format_name == "regex":
        table.content |= {"fields": fields, "pattern": " +".join([r"(\S+)"] * len(fields))}
        layout += f"pattern = '{table.content['pattern']}'  # a group for each field"
    known = [f for f in reader_for(table).parser.fields.values() if f.kind in ("auto", "number")]
    if "fields" not in table.content:
        layout = fill(
            ", ".join(field.name for field in known),
            100,
            initial_indent="# Fields: ",
            subsequent_indent="# ",
        )
    text = _TEMPLATE.format(
        node=_quoted(node),
        broker=_quoted(broker),
        name=_quoted("sensor" if "fields" in table.content else format_name),
        port=_quoted(port),
        baud=table.integer("baud", 9600),
        format=_quoted(format_name),
        layout=layout,
        field=_quoted(known[0].name),
        off="" if bundle else "# ",
        bundle=_quoted(
            Path(os.path.relpath(bundle, path.parent)).as_posix() if bundle else "model.bundle"
        ),
    )
    path.write_text(text, encoding="utf-8")
