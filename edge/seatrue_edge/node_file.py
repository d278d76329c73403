"""Opens a node file and builds what it describes. See docs/reference/node-file.md."""

import tomllib
from pathlib import Path
from typing import TYPE_CHECKING, Any

from seatrue_edge.bundles import open_bundle
from seatrue_edge.delivery_settings import read_settings
from seatrue_edge.ports import Port, SerialPort
from seatrue_shared.errors import SeatrueError
from seatrue_shared.pipeline import Pipeline
from seatrue_shared.settings import REQUIRED, Table
from seatrue_shared.wire.topics import check_name

if TYPE_CHECKING:
    from seatrue_edge.valves import Valve
    from seatrue_shared.bundle import Bundle
    from seatrue_shared.pipeline import Sink
    from seatrue_shared.runner import Runner

MAX_BYTES = 1_000_000


class FileTable(Table):
    """A table whose paths are relative to the node file's folder."""

    def __init__(self, content: dict[str, Any], where: str, folder: Path) -> None:
        super().__init__(content, where)
        self.folder = folder

    def child(self, content: dict[str, Any], where: str) -> "FileTable":
        return FileTable(content, where, self.folder)

    def path(self, key: str, default: Any = REQUIRED) -> Any:
        text = self.text(key, default)
        if text is not None and not text.isprintable():
            raise self.error(f"{key} holds a control character. Write / in paths, not \\.")
        return None if text is None else self.folder / Path(text).expanduser()


def read_toml(path: Path) -> FileTable:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise SeatrueError(f"{path} is over {MAX_BYTES:,} bytes long. Is it the node file?")
        content = tomllib.loads(data.decode("utf-8-sig"))
    except OSError as error:
        raise SeatrueError(
            f"Cannot read {path}: {error.strerror}. Check the path, or write a node file with "
            "`seatrue-edge init`."
        ) from error
    except UnicodeDecodeError as error:
        raise SeatrueError(f"{path} is not UTF-8 text. Save it with the encoding UTF-8.") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise SeatrueError(
            f"{path} is not valid TOML: {error}. Text goes in straight quotes, and a path with "
            "backslashes in single ones."
        ) from error
    return FileTable(content, str(path), path.absolute().parent)


def _load(table: Any) -> "tuple[Bundle, Runner]":
    path = table.path("bundle")
    try:
        return open_bundle(path)
    except SeatrueError as error:
        raise table.error(str(error)) from error


class NodeFile:
    """Every setting is checked here, and no port, pin or folder is touched."""

    def __init__(self, path: Path, sink: "Sink") -> None:
        top = read_toml(path)
        self.name: str = top.text("node")
        try:
            check_name(self.name)
        except SeatrueError as error:
            raise top.error(str(error)) from error
        self.data_dir: Path = top.path("data_dir", "data")
        self.delivery = read_settings(top)
        self.raw_quota_mb: float = top.table("raw_log").number("quota_mb", 1000, 0)
        self.pipeline = Pipeline(top, _load, sink)
        self.ports: dict[str, Port] = {}
        self.valves: dict[str, Valve] = {}
        for name, instrument in self.pipeline.instruments.items():
            table = instrument.table
            if table.text("driver", None):
                from seatrue_edge.drivers import DriverPort

                self.ports[name] = DriverPort(instrument)
            else:
                self.ports[name] = SerialPort(name, table)
                self._refuse_shared(name, table)
            if instrument.calibration and not instrument.calibration.state_field:
                from seatrue_edge import valves

                self.valves[name] = valves.Valve(instrument.calibration, self.ports[name])
        top.value("board", None, lambda _: True, "")  # read by `seatrue board` alone
        top.finish()

    def all_ports(self) -> list[Port]:
        """The instruments' ports, and those that valves have to themselves."""
        return list(dict.fromkeys([*self.ports.values(), *(v.port for v in self.valves.values())]))

    def _refuse_shared(self, name: str, table: Table) -> None:
        address = self.ports[name].address
        if "://" not in address and [p.address for p in self.ports.values()].count(address) > 1:
            raise table.error(f"Another instrument has the port {address}. Give each its own.")
