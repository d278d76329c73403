"""A live, read-only page of the fleet. It needs nothing from outside this machine."""

import ipaddress
import json
import socket
import threading
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from pathlib import Path
from typing import Any, Self
from urllib.parse import parse_qsl, urlsplit

from seatrue.fleet import Store
from seatrue.page import views
from seatrue_shared.errors import SeatrueError

_ASSETS = {
    "/": ("index.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/page.js": ("page.js", "text/javascript"),
    "/charts.js": ("charts.js", "text/javascript"),
}
_POLICY = "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'"


class FleetPage:
    """Serves the page of a store from a thread while it is entered. Port 0 takes a free one.

    >>> with FleetPage("fleet.db") as page:  # doctest: +SKIP
    ...     webbrowser.open(page.url)
    """

    def __init__(self, store: str | Path, port: int = 0, host: str = "127.0.0.1") -> None:
        self.store, self.port, self.host = Path(store), port, host

    @property
    def url(self) -> str:
        return f"http://{f'[{self.host}]' if ':' in self.host else self.host}:{self.port}/"

    def __enter__(self) -> Self:
        try:
            self._server = _Server(self)
        except OSError as error:
            raise SeatrueError(
                f"Cannot serve {self.url}: {error.strerror}. Give another --port or --host."
            ) from error
        self.port = self._server.server_address[1]
        self._thread = threading.Thread(target=self._server.serve_forever, args=(0.1,), daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()
        self._thread.join()


class _Server(ThreadingHTTPServer):
    def __init__(self, page: FleetPage) -> None:
        self.store = page.store
        self.address_family = socket.AF_INET6 if ":" in page.host else socket.AF_INET
        super().__init__((page.host, page.port), _Handler)


def _is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 30

    def do_GET(self) -> None:
        try:
            address = urlsplit(self.path)
            asked_for = urlsplit(f"//{self.headers.get('Host', '')}").hostname
            # A site in the user's browser can point a name of its own at 127.0.0.1.
            if _is_loopback(str(self.server.server_address[0])) and not _is_loopback(asked_for):
                self._json({"error": "Open this page as localhost."}, HTTPStatus.FORBIDDEN)
            elif address.path in _ASSETS:
                name, kind = _ASSETS[address.path]
                self._send((files(__name__) / name).read_bytes(), kind, HTTPStatus.OK)
            elif address.path in ("/fleet.json", "/node.json"):
                self._view(address.path, dict(parse_qsl(address.query)))
            else:
                self._json({"error": "There is no such page."}, HTTPStatus.NOT_FOUND)
        except (ValueError, OverflowError) as error:
            self._json({"error": str(error)}, HTTPStatus.BAD_REQUEST)

    def _view(self, path: str, query: dict[str, str]) -> None:
        with Store(self.server.store) as store:
            if path == "/fleet.json":
                content = views.fleet(store) | {"store": self.server.store.name}
            else:
                window = {key: int(query[key]) for key in ("span", "start", "end") if key in query}
                content = views.node(store, query.get("name", ""), **window)
        self._json(content, HTTPStatus.OK)

    def _json(self, content: dict[str, Any], status: HTTPStatus) -> None:
        self._send(json.dumps(content, separators=(",", ":")).encode(), "application/json", status)

    def _send(self, body: bytes, kind: str, status: HTTPStatus) -> None:
        with suppress(ConnectionError):  # the tab was closed
            self.send_response(status)
            self.send_header("Content-Type", f"{kind}; charset=utf-8")
            self.send_header("Content-Length", str(len(body)))
            self.send_header("Content-Security-Policy", _POLICY)
            self.send_header("X-Content-Type-Options", "nosniff")
            self.send_header("Cache-Control", "no-store")
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_: Any) -> None:
        """Say nothing: the page asks every two seconds."""
