"""Key files. A node's key derives from the fleet's, so a stolen node can command no other."""

import os
import secrets
from pathlib import Path

from seatrue_edge.broker import read_secret
from seatrue_edge.delivery_settings import KEY_VARIABLE
from seatrue_shared.errors import SeatrueError
from seatrue_shared.wire import orders, topics


def node_secret(key_file: str | Path | None, node: str) -> bytes:
    """From the fleet's key or the node's own, in a file or else in the variable SEATRUE_KEY."""
    topics.check_name(node)
    if not key_file and not os.environ.get(KEY_VARIABLE):
        raise SeatrueError(f"No key is given. Give --key, or set {KEY_VARIABLE}.")
    text = read_secret(Path(key_file)) if key_file else os.environ[KEY_VARIABLE]
    try:
        owner, secret = orders.read_key(text)
    except SeatrueError as error:
        raise SeatrueError(f"{key_file or KEY_VARIABLE}: {error}") from None
    if owner not in (orders.FLEET, node):
        raise SeatrueError(
            f"{key_file or KEY_VARIABLE} is the key of {owner}, not of {node}. Give the fleet's."
        )
    return secret if owner == node else orders.hmac(secret, b"node " + node.encode())


def write_key(out: str | Path, node: str | None = None, fleet: str | Path | None = None) -> None:
    """Write a new key for a fleet or, from the `fleet` key, that of one `node`."""
    if fleet and not node:
        raise SeatrueError("The fleet's key is given, but no node. Give --node too.")
    secret = node_secret(fleet, node) if node and fleet else secrets.token_bytes(32)
    owner = topics.check_name(node) if node else orders.FLEET
    try:
        with open(out, "x", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(f"{orders.KEY_FORMAT} {owner} {secret.hex()}\n")
    except FileExistsError:
        raise SeatrueError(
            f"{out} exists, and a node may depend on it. Choose another name."
        ) from None
