"""The [mqtt], [spool] and [updates] tables of a node file. See docs/reference/delivery.md."""

import os
from pathlib import Path
from typing import Any, NamedTuple

from seatrue_edge.broker import PASSWORD_VARIABLE, Broker, read_secret
from seatrue_shared.errors import SeatrueError
from seatrue_shared.wire import orders

KEY_VARIABLE = "SEATRUE_KEY"


class Settings(NamedTuple):
    broker: Broker | None = None
    daily_bytes: int | None = None
    latest_s: float = 1
    health_s: float = 10
    summary_s: float = 600
    commit_s: float = 10
    quota_mb: float = 2000
    key_file: Path | None = None

    def key(self, node: str) -> bytes | None:
        """The secret that orders to this node are signed with."""
        text = read_secret(self.key_file) if self.key_file else os.environ.get(KEY_VARIABLE)
        if not text and not self.key_file:
            return None
        try:
            return orders.node_key(text or "", node)
        except SeatrueError as error:
            raise SeatrueError(f"{self.key_file or KEY_VARIABLE}: {error}") from None


def read_settings(top: Any) -> Settings:
    """`top` is the node file's top table. Secrets are read later, by what needs them."""
    mqtt, spool, usual = top.table("mqtt"), top.table("spool"), Settings()
    if "password" in mqtt:
        raise mqtt.error(f"Keep the password in a password_file, or in {PASSWORD_VARIABLE}.")
    if "key" in top.table("updates"):
        raise top.table("updates").error(f"Keep the key in a key_file, or in {KEY_VARIABLE}.")
    return Settings(
        broker=_broker(mqtt, top.text("node")) if "mqtt" in top else None,
        daily_bytes=mqtt.integer("daily_bytes", None, 2000),
        latest_s=mqtt.number("latest_s", usual.latest_s, 0),
        health_s=mqtt.number("health_s", usual.health_s, 0.1),
        summary_s=mqtt.number("summary_s", usual.summary_s, 0.1),
        commit_s=spool.number("commit_s", usual.commit_s, 0.01, 3600),
        quota_mb=spool.number("quota_mb", usual.quota_mb, 0.1),
        key_file=top.table("updates").path("key_file", None),
    )


def _broker(mqtt: Any, node: str) -> Broker:
    files = {
        key: mqtt.path(key, None)
        for key in ("password_file", "ca_file", "cert_file", "cert_key_file")
    }
    url, username = mqtt.text("url"), mqtt.text("username", None)
    if (files["password_file"] or os.environ.get(PASSWORD_VARIABLE)) and "@" not in url:
        username = username or node
    trusted = mqtt.flag("trusted_network", False)
    try:
        return Broker(url, username, trusted_network=trusted, **files)
    except SeatrueError as error:
        raise mqtt.error(str(error)) from None
