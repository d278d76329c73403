"""Checks a node file for a board, and turns it into the files that the firmware reads.

The pipeline's tables go as they are, and the board reads them with the same code as a Pi. The
rest is settled here, which spares the board's memory.
"""

import base64
import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace
from typing import Any, cast

from seatrue.board.memory import memory_note
from seatrue_edge.broker import read_secret
from seatrue_edge.bundles import open_bundle
from seatrue_edge.delivery_settings import Settings, read_settings
from seatrue_edge.node_file import read_toml
from seatrue_edge.ports import line_settings
from seatrue_node.shelf import VERSION
from seatrue_shared.bundle import Bundle
from seatrue_shared.errors import SeatrueError
from seatrue_shared.pipeline import Pipeline
from seatrue_shared.pipeline.dialogue import Dialogue
from seatrue_shared.pipeline.instrument import Instrument
from seatrue_shared.runner import Runner
from seatrue_shared.wire import topics

_HIGHEST_PIN = 63
_SERIAL_CHECKS = ("spike", "rate", "flat_s")
# What MicroPython's `re` refuses or, worse, takes for plain letters. Other escapes are passed over.
_BEYOND_A_BOARD = re.compile(
    r"\\[dDsSwW\W_]|(\\.|\{(?:\d+,?\d*|,\d*)\}|\(\?(?!:|P<).|[*+?]\+(?![^[]*])|\[\^?])"
)
_PEM = re.compile(r"-----BEGIN [A-Z ]*(CERTIFICATE|PRIVATE KEY)-----([^-]*)-----END")


@dataclass
class Contents:
    """`files` maps a path on the board to its bytes. `lacking` lists what the node file must
    still say before it suits a board, and not just the unix port."""

    files: dict[str, bytes] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    lacking: list[str] = field(default_factory=list)
    formats: frozenset[str] = frozenset()


def read_node_file(path: Path) -> Contents:
    top, contents = read_toml(path), Contents()
    board: Any = top.table("board")
    node = topics.check_name(top.text("node"))
    top.text("data_dir", None)  # these two are a Pi's
    top.table("raw_log").number("quota_mb", None)
    delivery = read_settings(top)
    unused_sink = SimpleNamespace(alarm=None, set_clock=None)
    pipeline = Pipeline(top, lambda table: _load(table, contents), cast(Any, unused_sink))
    instruments = list(pipeline.instruments.values())
    contents.formats = frozenset(each.table.text("format") for each in instruments)
    key = delivery.key(node)
    settings = {
        "version": VERSION,
        "node": node,
        "instrument": top.content["instrument"],
        "model": [
            table.content | {"bundle": bundle.id}
            for table, (bundle, _) in zip(top.tables("model"), pipeline.models, strict=True)
        ],
        "columns": {source: list(units) for source, units in pipeline.units().items()},
        "ports": _ports(instruments, board.table("uart"), contents),
        "mqtt": _mqtt(delivery, top.table("mqtt"), board, contents),
        "rates": [delivery.daily_bytes, delivery.latest_s, delivery.health_s, delivery.summary_s],
        "commit_ms": round(1000 * delivery.commit_s),
        "quota_bytes": round(1e6 * delivery.quota_mb),
        "key": key and key.hex(),
        "sleep": _sleep(board.table("sleep"), instruments) if "sleep" in board else None,
    }
    top.finish()
    text = json.dumps(settings, ensure_ascii=False)
    # JSON has no infinity, which a limit may be. This number overflows to it.
    text = re.sub(r'("(?:\\.|[^"\\])*")|Infinity', lambda found: found[1] or "1e999", text)
    contents.files["node.json"] = text.encode()
    return contents


def _load(table: Any, contents: Contents) -> tuple[Bundle, Runner]:
    path = table.path("bundle")
    try:
        bundle, runner = open_bundle(path)
        data = contents.files[f"bundles/{bundle.id}.bundle"] = path.read_bytes()
        contents.notes.append(f"{path.name}: {memory_note(bundle, len(data))}")
    except SeatrueError as error:
        raise table.error(str(error)) from error
    return bundle, runner


def _ports(instruments: list[Instrument], uarts: Any, contents: Contents) -> list[Any]:
    ports = []
    for instrument in instruments:
        name, table, calibration = instrument.name, instrument.table, instrument.calibration
        if calibration and not calibration.state_field:
            raise calibration.table.error(
                "A board moves no valve. Use a Pi or, if the instrument cycles by itself, give "
                "state_field."
            )
        if "driver" in table:
            ports.append((name, _analog(instrument)))
            continue
        Dialogue(table)
        if table.text("format") == "regex":
            _check_pattern(table)
        port = line_settings(table) | {"port": table.text("port", None)}
        if port["parity"] not in "NEO":
            raise table.error("A board's parity is none, even or odd.")
        if name in uarts or not port["port"]:
            pins = uarts.table(name)
            port |= {key: pins.integer(key, low=0, high=_HIGHEST_PIN) for key in ("id", "tx", "rx")}
            if any(other.get("id") == port["id"] for _, other in ports):
                raise pins.error("Another instrument has this UART. Give each its own id.")
        else:
            contents.lacking.append(f"uart.{name} = {{id = 1, tx = 4, rx = 5}}")
        ports.append((name, port))
    return ports


def _check_pattern(table: Any) -> None:
    if beyond := next(filter(None, _BEYOND_A_BOARD.findall(table.text("pattern"))), None):
        raise table.error(
            f"A board's regular expressions have no {beyond}. Write the pattern with groups, "
            r"[...], \d, \s, \w, ., *, +, ?, |, ^ and $ alone: \d\d for \d{2}, and \s for a tab."
        )


def _analog(instrument: Instrument) -> dict[str, Any]:
    table = instrument.table
    if table.text("driver") != "adc":
        raise table.error('A board\'s only driver is "adc". For the others, use a Pi.')
    pins = table.numbers("pins")
    if not all(pin in range(_HIGHEST_PIN + 1) for pin in pins):
        raise table.error("pins must be GPIO numbers, like [26, 27].")
    if len(pins) != instrument.reader.parser.most_cells:
        raise table.error("Give one pin for each field.")
    return {
        "pins": [int(pin) for pin in pins],
        "every_ms": table.milliseconds("every_s", 1, 0.01),
        "settle_ms": table.milliseconds("settle_s", 0),
    }


def _mqtt(delivery: Settings, table: Any, board: Any, contents: Contents) -> dict[str, Any] | None:
    wifi, password_file = board.text("wifi", None), board.path("wifi_password_file", None)
    if "wifi_password" in board:
        raise board.error("Keep the password in a wifi_password_file.")
    name, _, port = board.text("ntp", "pool.ntp.org" if wifi else "").partition(":")
    if port and not (port.isdecimal() and int(port) < 65536):
        raise board.error('ntp must be like "pool.ntp.org" or "192.168.1.2:123", or "" for none.')
    broker = delivery.broker
    if broker is None:
        contents.notes.append("No [mqtt] table: records stay on the flash until there is one.")
        return None
    if ":" in broker.host:
        raise table.error("A board needs the broker's name or IPv4 address.")
    if not wifi:
        contents.lacking.append('wifi = "NAME" and wifi_password_file = "FILE"')
    elif broker.host == "localhost" or broker.host.startswith("127."):
        raise table.error(f"To a board, {broker.host} is itself. Give the broker's own address.")
    if broker.tls_context() and "ca_file" not in table:
        raise table.error("A board trusts no authority of its own. Give the broker's as ca_file.")
    identity = []
    if certificate := table.path("cert_file", None):
        key_file = table.path("cert_key_file", None) or certificate
        identity = _stow("node", _der(certificate, "CERTIFICATE")[:1], contents)
        identity += _stow("key", _der(key_file, "PRIVATE KEY"), contents)
    authorities = _der(table.path("ca_file"), "CERTIFICATE") if broker.tls else []
    return {
        "host": broker.host,
        "port": broker.port,
        "username": broker.username,
        "password": broker.password(),
        "authorities": _stow("authority", authorities, contents),
        "identity": identity,
        "daily_bytes": delivery.daily_bytes,
        "wifi": wifi and [wifi, read_secret(password_file) if password_file else ""],
        "ntp": name and [name, int(port or 123)],
    }


def _der(path: Path, kind: str) -> list[bytes]:
    """Not every board reads PEM."""
    found = _PEM.findall(path.read_text(errors="replace"))
    blocks = [base64.b64decode(text) for label, text in found if label == kind]
    if not 0 < len(blocks) <= 3:
        raise SeatrueError(
            f"{path} must hold one to three of {kind}, as a board has little memory."
        )
    return blocks


def _stow(name: str, blocks: list[bytes], contents: Contents) -> list[str]:
    files = {f"certificates/{name}-{i}.der": block for i, block in enumerate(blocks)}
    contents.files |= files
    return list(files)


def _sleep(table: Any, instruments: list[Instrument]) -> dict[str, Any]:
    deep = table.flag("deep", False)
    tested = [
        f for each in instruments for f in each.fields if any(c in f.table for c in _SERIAL_CHECKS)
    ]
    if deep and tested:
        raise table.error(
            f"The checks of {tested[0].name} compare samples, which a deep sleep forgets. Leave "
            f"out deep, or {', '.join(_SERIAL_CHECKS)}."
        )
    return {
        "every_ms": table.milliseconds("every_s", low=0.1),
        "samples": table.integer("samples", 1, 1),
        "awake_ms": table.milliseconds("awake_s", 30, 0.1),
        "report_ms": table.milliseconds("report_s", 0),
        "power_pin": table.integer("power_pin", None, 0, _HIGHEST_PIN),
        "deep": deep,
    }
