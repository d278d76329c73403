"""Sends orders to nodes: a bundle in resumable pieces, a rollback, or a command.

A conversation with one node is a generator that yields an order and is sent the reply, or None
if none came in time. One loop holds the conversations with all nodes at once.
"""

import hashlib
import secrets
import time
from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from seatrue.fleet.keys import node_secret
from seatrue_edge.broker import Broker
from seatrue_edge.bundles import open_bundle
from seatrue_edge.link import CONNECTED, Link, Message
from seatrue_shared.errors import SeatrueError
from seatrue_shared.wire import orders, topics

Content = dict[str, Any]
Talk = Generator[tuple[Content, bytes], Content | None, str]
Asking = Generator[tuple[Content, bytes], Content | None, Content]
Nodes = Iterable[str] | str
_FIRST_PIECE_BYTES = 4096
_LEAST_PIECE_BYTES = 256
_PATIENCE_S = 2
_MOST_PATIENCE_S = 45
_MOST_INSTALLS = 2


class Outcome(NamedTuple):
    node: str
    ok: bool
    text: str


def deploy(
    bundle: str | Path,
    nodes: Nodes,
    broker: str | Broker,
    key: str | Path | None = None,
    timeout_s: float = 60,
    on_piece: Callable[[str, int, int], None] = lambda node, sent, size: None,
) -> list[Outcome]:
    """Have each node run `bundle`. One that is silent for `timeout_s` is given up, and goes on
    from where it stopped the next time. `key` is the key file of the fleet, or of the one node."""
    name = open_bundle(Path(bundle))[0].id
    data = Path(bundle).read_bytes()
    digest = hashlib.sha256(data).hexdigest()

    def talk(node: str) -> Talk:
        state, piece_bytes = (yield from _ask(digest)), _FIRST_PIECE_BYTES
        if name in state["bundles"]:
            return f"already runs {name}"
        boots: set[str] = set()  # in which the node was told to install
        while name not in state["bundles"]:
            if len(boots - {state["ticket"][0]}) >= _MOST_INSTALLS:
                raise SeatrueError("The node restarts whenever it loads this bundle. See its log.")
            offset = state["staged"]
            on_piece(node, offset, len(data))
            order: Content = {"do": "install", "digest": digest}
            piece = data[offset : offset + min(piece_bytes, state["piece_bytes"])]
            if piece:
                order |= {"do": "piece", "offset": offset, "size": len(data)}
            else:
                boots.add(state["ticket"][0])
            state = yield from _act(order, state, piece)
            if "text" in state and not piece:
                return str(state["text"])
            # A link that drops often still carries small pieces.
            piece_bytes = max(
                2 * len(piece) if state["prompt"] else len(piece) // 2, _LEAST_PIECE_BYTES
            )
        return f"runs {name}"

    return _converse(talk, nodes, broker, key, timeout_s)


def rollback(
    nodes: Nodes,
    broker: str | Broker,
    key: str | Path | None = None,
    timeout_s: float = 60,
    bundle_id: str | None = None,
) -> list[Outcome]:
    """Have each node go back to what it ran before its last deployment, or before `bundle_id`."""
    order = {"do": "rollback", "bundle": bundle_id}
    return _converse(lambda _: _once(order), nodes, broker, key, timeout_s)


def command(
    words: Iterable[str] | str,
    nodes: Nodes,
    broker: str | Broker,
    key: str | Path | None = None,
    timeout_s: float = 60,
) -> list[Outcome]:
    """Have each node do a command, such as "calibrate", exactly once."""
    order = {"do": "command", "words": words.split() if isinstance(words, str) else list(words)}
    return _converse(lambda _: _once(order), nodes, broker, key, timeout_s)


def _ask(digest: str = "") -> Asking:
    while True:
        if reply := (yield {"do": "ask", "digest": digest}, b""):
            return reply


def _act(order: Content, state: Content, data: bytes = b"") -> Asking:
    """The node's state after the order, with "text" if the order is known to have been done."""
    # One id for all repeats: whichever arrives first uses up the ticket.
    order = order | {"ticket": state["ticket"], "id": state["next_id"]}
    reply = yield order, data
    after = reply or (yield from _ask(order.get("digest", "")))
    after["prompt"] = reply is not None
    if after["ticket"] == state["ticket"]:
        after["next_id"] = state["next_id"]
    if after["last"].get("id") == order["id"]:
        if not after["last"]["ok"]:
            raise SeatrueError(after["last"]["text"])
        after["text"] = after["last"]["text"]
    return after


def _once(order: Content) -> Talk:
    before = state = yield from _ask()
    while state["ticket"] == before["ticket"]:
        state = yield from _act(order, state)
    if "text" not in state:
        raise SeatrueError(
            "The node restarted, or took another order, before it answered. See `seatrue status` "
            "for whether this one was done."
        )
    return str(state["text"])


@dataclass
class _Line:
    """The conversation with one node."""

    node: str
    secret: bytes
    talk: Talk
    heard_s: float
    tag: str = ""
    asking: bytes = b""  # the order in flight, if it is one that is safe to repeat
    sent_s: float = 0
    patience_s: float = _PATIENCE_S
    outcome: Outcome | None = None

    def advance(self, link: Link, reply: Content | None) -> None:
        try:
            order, data = self.talk.send(reply)
        except StopIteration as done:
            self.outcome = Outcome(self.node, True, done.value)
        except SeatrueError as error:
            self.outcome = Outcome(self.node, False, str(error))
        else:
            # The nonce ties a reply to this very order.
            order = order | {"node": self.node, "nonce": secrets.token_hex(8)}
            message = orders.seal(orders.ORDER, self.secret, order, data)
            self.tag, self.sent_s = orders.tag(message), time.monotonic()
            self.asking = message if order["do"] == "ask" else b""
            link.publish(topics.of(self.node, "in/order"), message)

    def nudge(self, link: Link) -> None:
        """The node has just reported. One that sleeps listens for only a few seconds."""
        if self.asking:
            link.publish(topics.of(self.node, "in/order"), self.asking)

    def hear(self, link: Link, message: bytes) -> None:
        try:
            reply, _ = orders.unseal(orders.REPLY, message)
        except topics.Refusal:
            return
        signed = orders.authentic(self.secret, message)
        if reply.get("to") != self.tag or not (signed or "refused" in reply):
            return
        now = time.monotonic()
        self.heard_s = now
        self.patience_s = min(max(_PATIENCE_S, 4 * (now - self.sent_s)), _MOST_PATIENCE_S)
        if "refused" not in reply:
            self.advance(link, reply | {"next_id": secrets.token_hex(8)})
        elif reply["refused"] == "replayed":
            self.advance(link, None)
        else:
            self.outcome = Outcome(self.node, False, str(reply.get("text")))


def _converse(
    talk: Callable[[str], Talk],
    nodes: Nodes,
    broker: str | Broker,
    key: str | Path | None,
    timeout_s: float,
) -> list[Outcome]:
    names = [nodes] if isinstance(nodes, str) else list(nodes)
    if not names:
        raise SeatrueError("No node is named. Give --node.")
    lines = {
        node: _Line(node, node_secret(key, node), talk(node), time.monotonic()) for node in names
    }
    heard = [topics.of(node, kind) for node in lines for kind in ("reply", "health")]
    with Link(Broker(broker) if isinstance(broker, str) else broker, heard) as link:
        while waiting := [line for line in lines.values() if not line.outcome]:
            message = link.receive(0.1) or Message("none")
            node, _, kind = message.topic.removeprefix("seatrue/").partition("/")
            if (line := lines.get(node)) and not line.outcome and not message.retained:
                line.hear(link, message.payload) if kind == "reply" else line.nudge(link)
            now = time.monotonic()
            for line in waiting:
                if line.outcome:
                    continue
                if now - line.heard_s > timeout_s:
                    text = link.problem or _SILENT.format(timeout_s)
                    line.outcome = Outcome(line.node, False, text)
                elif message.topic == CONNECTED:
                    line.advance(link, None)
                elif now - line.sent_s > line.patience_s:
                    line.patience_s = min(1.5 * line.patience_s, _MOST_PATIENCE_S)
                    line.advance(link, None)
    return [line.outcome for line in lines.values() if line.outcome]


_SILENT = (
    "No answer for {:g} s. Check the node's name, and that `seatrue status` shows it online. "
    "On a paid link, the day's bytes may be spent. A bundle goes on from where it stopped when "
    "you deploy it again."
)
