"""A connection to the broker that keeps itself up. Node, collector and `deploy` all use it.

Everything goes at QoS 0 on a clean session: a broker's acknowledgement is not delivery, so the
protocol has confirmations of its own, and nothing is left to pile up in a client's queue.
"""

import logging
import queue
import secrets
import socket
import ssl
import threading
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Self

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion

from seatrue_edge.broker import Broker
from seatrue_edge.delivery_settings import Settings
from seatrue_shared.errors import SeatrueError
from seatrue_shared.wire import batch, topics

log = logging.getLogger("seatrue")
CONNECTED = ""  # the topic of the message that opens each connection
_CONNECT_S = 30
_LINES_AN_HOUR = 30


class Message(NamedTuple):
    topic: str
    payload: bytes = b""
    retained: bool = False


class Link:
    """Runs on its own thread, which does no more than queue what arrives for `receive`.

    `pause_s` bounds the wait between attempts, which grows with the length of the outage.
    None is made while `held` is set.
    """

    def __init__(
        self,
        broker: Broker,
        subscriptions: Sequence[str],
        client_id: str | None = None,
        will_topic: str | None = None,
        keepalive_s: int = 60,
        pause_s: tuple[float, float] = (0.25, 30),
        most_bytes: int = batch.MAX_BYTES,
    ) -> None:
        self.problem = self._refusal = ""
        self._strict = self.held = False
        self._broker, self._subscriptions = broker, subscriptions
        self._client_id = client_id or f"seatrue-{secrets.token_hex(6)}"
        self._will_topic, self._keepalive_s = will_topic, keepalive_s
        self._pause_s, self._most_bytes = pause_s, most_bytes
        self._password, self._tls = broker.password(), broker.tls_context()
        self._client: Client | None = None  # while it is subscribed
        self._inbox: queue.Queue[Message | None] = queue.Queue(256)
        self._logged_s: deque[float] = deque(maxlen=_LINES_AN_HOUR)
        self._tried, self._closing = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="link", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def __enter__(self) -> Self:
        """Connect, or raise SeatrueError with the reason why the first attempt failed."""
        self._strict = True
        self.start()
        if not self._tried.wait(2 * _CONNECT_S) or self.problem:
            self.close()
            raise SeatrueError(self.problem or f"{self._broker.url} does not answer.")
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def up(self) -> bool:
        return self._client is not None

    @property
    def clogged(self) -> bool:
        """Whether earlier messages still wait for the network to take them."""
        client = self._client
        return client is not None and client.want_write()

    def publish(self, topic: str, payload: bytes, retain: bool = False) -> None:
        """Never waits. While the link is down the message is dropped."""
        if client := self._client:
            client.publish(topic, payload, retain=retain)

    def receive(self, timeout_s: float) -> Message | None:
        """A payload past `most_bytes` is cut one byte later, which is enough to refuse it."""
        try:
            return self._inbox.get(timeout=max(timeout_s, 0))
        except queue.Empty:
            return None

    def wake(self) -> None:
        """Make `receive` return now."""
        with suppress(queue.Full):
            self._inbox.put_nowait(None)

    def close(self) -> None:
        self._closing.set()
        if client := self._client:
            client.disconnect()  # behind all that was published
            self._thread.join(2)

    def _run(self) -> None:
        last_up = time.monotonic()
        while not self._closing.is_set():
            if self.held:
                self._closing.wait(1)
                continue
            self._refusal = ""
            try:
                self._converse()
                problem = self._refusal or "the connection closed"
            except Exception as error:  # whatever a broker sends, the link comes back
                problem = _explained(error)
            if self._client:
                last_up, self._client = time.monotonic(), None
            elif not self._refusal and problem == "the connection closed":
                problem += ". Check mqtt:// against mqtts://, the port, and any client certificate"
            problem = f"No link to {self._broker.url}: {problem}."
            if problem != self.problem and not self._closing.is_set():
                self.problem = problem
                if self._tried.is_set() or not self._strict:  # else `__enter__` raises it
                    self._log(logging.WARNING, problem)
            self._tried.set()
            least, most = self._pause_s
            self._closing.wait(min(max(least, (time.monotonic() - last_up) / 8), most))

    def _log(self, level: int, text: str) -> None:
        """A link that keeps cutting must not wear the card with its log."""
        now = time.monotonic()
        if len(self._logged_s) < _LINES_AN_HOUR or now - self._logged_s[0] > 3600:
            self._logged_s.append(now)
            log.log(level, "%s", text)

    def _converse(self) -> None:
        client = Client(CallbackAPIVersion.VERSION2, self._client_id, reconnect_on_failure=False)
        client.connect_timeout = _CONNECT_S
        client.on_connect, client.on_subscribe = self._on_connect, self._on_subscribe
        client.on_message = self._on_message
        # With this callback set, paho leaves all writing to `loop`, and so to this thread.
        client.on_socket_register_write = lambda *_: None
        if self._broker.username:
            client.username_pw_set(self._broker.username, self._password)
        if self._tls:
            client.tls_set_context(self._tls)
        if self._will_topic:
            client.will_set(self._will_topic, topics.OFFLINE, retain=True)
        client.connect(self._broker.host, self._broker.port, self._keepalive_s)
        connection: Any = client.socket()
        with connection:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while not client.loop(1) and not self._refusal:
                if self._closing.is_set() and not client.want_write():
                    client.disconnect()

    def _on_connect(self, client: Client, _: Any, flags: Any, reason: Any, properties: Any) -> None:
        if reason.is_failure:
            self._refusal = f"the broker says '{reason}'. Check the user name and the password"
        else:
            client.subscribe([(topic, 0) for topic in self._subscriptions])

    def _on_subscribe(
        self, client: Client, _: Any, mid: int, reasons: Any, properties: Any
    ) -> None:
        if any(reason.is_failure for reason in reasons):
            self._refusal = "the broker refuses a subscription. Check its ACL"
            return
        self._log(logging.INFO, f"Connected to {self._broker.url}")
        self._client, self.problem = client, ""
        self._put(Message(CONNECTED))
        self._tried.set()

    def _on_message(self, client: Client, _: Any, message: MQTTMessage) -> None:
        payload = bytes(message.payload[: self._most_bytes + 1])
        self._put(Message(message.topic, payload, message.retain))

    def _put(self, message: Message) -> None:
        """Waiting here stops the reading, which holds the broker back."""
        while not self._closing.is_set():
            with suppress(queue.Full):
                return self._inbox.put(message, timeout=0.2)


def _explained(error: Exception) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return (
            f"its certificate is not trusted ({error.verify_message}). Check the CA file, the "
            "host name in the URL and this machine's date"
        )
    if isinstance(error, ssl.SSLError):
        return f"TLS failed ({error.reason}). Check the port, and any client certificate"
    if isinstance(error, OSError):
        return f"{error.strerror or error}. Check that the broker runs, and its address"
    return repr(error)


def try_broker(node: str, settings: Settings) -> str:
    """Connect once as this node would, but without its client id or its last will."""
    if settings.broker is None:
        return "No [mqtt] table: this node logs to its card alone."
    with Link(settings.broker, [topics.of(node, "in/confirm")]):
        return f"Connected to {settings.broker.url}."
