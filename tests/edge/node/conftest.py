import threading
from contextlib import ExitStack, contextmanager

import pytest

from rig.node import PATIENCE_S, Pty
from seatrue_edge.__main__ import main
from seatrue_edge.node import Node


class WatchedNode(Node):
    """Also keeps what it hands to its delivery."""

    def __init__(self, *arguments):
        self.records, self.alarms = [], []
        super().__init__(*arguments)

    def add(self, record):
        self.records.append(record)
        super().add(record)

    def alarm(self, kind, text):
        self.alarms.append(text)
        super().alarm(kind, text)

    def column(self, name, source="a"):
        return [record.values.get(name) for record in self.records if record.source == source]

    def is_open(self):
        return all(port.is_open for port in self.file.all_ports())


@pytest.fixture
def running():
    """Run a node file on a thread of this process, which costs less than a process of its own."""

    @contextmanager
    def run(*arguments):
        node = WatchedNode(*arguments)
        thread = threading.Thread(target=node.run, daemon=True)
        thread.start()
        try:
            yield node
        finally:
            node.stop()
            thread.join(PATIENCE_S)

    return run


@pytest.fixture
def ptys(tmp_path):
    with ExitStack() as stack:
        yield lambda name: stack.enter_context(Pty(tmp_path / f"tty-{name}"))


@pytest.fixture
def pty(ptys):
    return ptys("a")


@pytest.fixture
def edge(capsys):
    """Run `seatrue-edge` in this process. Returns its exit status or message, and its output."""

    def run(*arguments):
        try:
            main(list(map(str, arguments)))
        except SystemExit as end:
            return end.code, capsys.readouterr().out
        return 0, capsys.readouterr().out

    return run
