"""Keeps the board on its network, on time and connected to the broker, without ever waiting."""

import gc

from seatrue_node import lookup
from seatrue_node.mqtt import Client
from seatrue_shared.wire import topics
from seatrue_shared.wire.messenger import subscriptions

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Generator
    from typing import Any

    from seatrue_node.hardware import Wifi

_MOST_INBOUND_BYTES = 4096
_JOIN_MS = 30_000
_TIME_EVERY_MS = 3_600_000  # a crystal may drift by 0.1 s in that time
_TIME_RETRY_MS = 60_000


class Link:
    """Each errand is a generator, which yields where it would otherwise wait.

    `client` is there while the broker has accepted the node. `on_time` gets UTC minus monotonic.
    """

    def __init__(
        self,
        node: str,
        settings: "dict[str, Any]",
        wifi: "Wifi | None",
        on_connect: "Callable[[], None]",
        on_message: "Callable[[str, bytes], None]",
        on_time: "Callable[[int], None]",
    ) -> None:
        self.client: Client | None = None
        self.problem = ""
        self._node, self._settings, self._wifi = node, settings, wifi
        self._on_connect, self._on_message, self._on_time = on_connect, on_message, on_time
        self._now_ms = self._time_due_ms = 0
        self._errands: list[Generator[None, None, None]] = []
        self._tls: Any = None

    def poll(self, now_ms: int) -> None:
        self._now_ms = now_ms
        if not self._errands:
            self._errands = [self._keep_connected()]
            if self._settings["ntp"]:
                self._errands.insert(0, self._keep_time())
        for errand in self._errands:
            next(errand)

    def close(self) -> None:
        """Turn the radio off, until the next `poll`."""
        for errand in self._errands:
            errand.close()
        self._errands = []
        if self._wifi:
            self._wifi.leave()

    def _until(self, time_ms: int) -> "Generator[None, None, None]":
        while self._now_ms < time_ms:
            yield

    def _join(self) -> "Generator[None, None, None]":
        wifi, deadline_ms = self._wifi, self._now_ms + _JOIN_MS
        if wifi and not wifi.name_server():
            wifi.leave()  # an ESP32 refuses to start a second attempt during the first
            wifi.join()
            while not wifi.name_server():
                if self._now_ms > deadline_ms:
                    raise OSError("cannot join the WiFi. Check its name and password")
                yield

    def _resolve(self, host: str) -> "Generator[None, None, str]":
        if lookup.is_numeric(host) or not self._wifi:  # the unix port has a resolver of its own
            return host
        server = self._wifi.name_server()
        if not server:
            raise OSError("the WiFi is lost")
        question = lookup.NameQuestion(server, host, self._now_ms)
        try:
            while not (found := question.host(self._now_ms)):
                yield
            return found
        finally:
            question.close()

    def _keep_time(self) -> "Generator[None, None, None]":
        name, port = self._settings["ntp"]
        while True:
            yield from self._until(self._time_due_ms)
            while self._wifi and not self._wifi.name_server():
                yield
            self._time_due_ms = self._now_ms + _TIME_RETRY_MS
            try:
                host = yield from self._resolve(name)
                question = lookup.TimeQuestion((host, port), self._now_ms)
                try:
                    while (offset_ms := question.offset_ms(self._now_ms)) is None:
                        yield
                finally:
                    question.close()
                self._time_due_ms = self._now_ms + _TIME_EVERY_MS
                self._on_time(offset_ms)
            except OSError as error:
                print(f"No time from {name}: {error}.")

    def _keep_connected(self) -> "Generator[None, None, None]":
        settings, last_up_ms = self._settings, self._now_ms
        least_ms, most_ms = (60_000, 900_000) if settings["daily_bytes"] else (250, 30_000)
        while True:
            try:
                yield from self._join()
                yield from self._converse((yield from self._resolve(settings["host"])))
            except (OSError, ValueError, MemoryError) as error:  # mbedTLS raises all three
                if not self.problem:
                    last_up_ms = self._now_ms
                problem = f"No link to {settings['host']}: {str(error).strip() or repr(error)}."
                if problem != self.problem:
                    print(problem)
                self.problem = problem
            pause_ms = min(max(least_ms, (self._now_ms - last_up_ms) // 8), most_ms)
            yield from self._until(self._now_ms + pause_ms)

    def _converse(self, host: str) -> "Generator[None, None, None]":
        settings, node = self._settings, self._node
        client = Client(
            lookup.address(host, settings["port"]),
            self._secure if settings["authorities"] else None,
            self._on_message,
            _MOST_INBOUND_BYTES,
            self._now_ms,
        )
        try:
            client.log_in(
                "seatrue-node-" + node,
                settings["username"],
                settings["password"],
                (topics.of(node, "health"), topics.OFFLINE),
                1200 if settings["daily_bytes"] else 60,
                subscriptions(node),
            )
            while True:
                client.poll(self._now_ms)
                if client.up and not self.client:
                    self.client, self.problem = client, ""
                    print("Connected to", settings["host"])
                    self._on_connect()
                yield
        finally:
            self.client = None
            client.close()

    def _secure(self, socket: "Any") -> "Any":
        """The broker must show a certificate for its name, from one of the authorities."""
        import tls

        def read(path: str) -> bytes:
            with open(path, "rb") as file:
                return file.read()

        settings = self._settings
        if not self._tls:
            context: Any = tls.SSLContext(tls.PROTOCOL_TLS_CLIENT)
            context.verify_mode = tls.CERT_REQUIRED
            for path in settings["authorities"]:
                context.load_verify_locations(read(path))
            if settings["identity"]:
                context.load_cert_chain(*map(read, settings["identity"]))
            self._tls = context
        gc.collect()  # which frees the last connection's buffers
        return self._tls.wrap_socket(
            socket, server_hostname=settings["host"], do_handshake_on_connect=False
        )
