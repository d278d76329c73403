"""The whole path on one machine: fit, convert, run the real node, collect, export and report."""

import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd

from seatrue import columns
from seatrue.bias.base import BiasModel
from seatrue.conversion import convert
from seatrue.demo.broker import embedded_broker
from seatrue.demo.instrument import instrument
from seatrue.demo.report import demo_report
from seatrue.export import export
from seatrue.files import read
from seatrue.fleet import Collector
from seatrue_shared.errors import SeatrueError

STORE = "store.db"
_PATIENCE_S = 60  # with no new record
_NODE_FILE = """\
node = "demo"
data_dir = "node-data"

[mqtt]
url = "{broker}"

[[instrument]]
name = "instrument"
port = "{port}"
format = "delimited"
fields = {fields}
time_field = "time"

[[model]]
bundle = "bias.bundle"
"""


@contextmanager
def deployed(
    model: BiasModel,
    rows: pd.DataFrame,
    truth: np.ndarray | None,
    origin: str,
    out: Path,
    say: Callable[[str], None],
) -> Iterator[None]:
    """Pass `rows`, in time order, through a node and write the report. The node then stays up."""
    model.save(out / "bias.model")
    model.report().write(out / "fit.html")
    say(str(convert(model, out / "bias.bundle")))
    names = [spec["name"] for spec in model.program().inputs]
    sent = pd.DataFrame(columns.matrix(rows, names), columns=names)
    sent.insert(0, "time", pd.to_datetime(columns.times_ms(rows, str(model.time)), unit="ms"))

    with (
        embedded_broker() as broker,
        Collector(broker, out / STORE) as collector,
        instrument(sent) as port,
    ):
        fields = json.dumps(list(sent), ensure_ascii=False)
        text = _NODE_FILE.format(broker=broker, port=port, fields=fields)
        (out / "node.toml").write_text(text, encoding="utf-8")
        say(f"A node reads {len(sent):,} rows from {port} and reports to {broker}")
        with _node(out) as node:
            stored, deadline = -1, 0.0
            while not collector.wait_for(len(sent), 0.5):
                if collector.records > stored:
                    stored, deadline = collector.records, time.monotonic() + _PATIENCE_S
                if node.poll() is not None or time.monotonic() > deadline:
                    raise SeatrueError(
                        f"The node delivered {stored} of {len(sent)} records. "
                        f"Its log says why: {out / 'node.log'}"
                    )
            say(f"The collector stored {export(out / STORE, out / 'records.csv'):,} records")
            page = demo_report(model, read(out / "records.csv"), rows, truth, origin)
            page.write(out / "report.html")
            page.print()
            yield


@contextmanager
def _node(out: Path) -> Iterator[subprocess.Popen[bytes]]:
    command = [sys.executable, "-m", "seatrue_edge", "run", str(out / "node.toml")]
    with (
        (out / "node.log").open("wb") as log,
        subprocess.Popen(command, stdout=log, stderr=log) as node,
    ):
        try:
            yield node
        finally:
            node.terminate()
