"""What a node tells systemd and learns from Linux. Elsewhere these do nothing."""

import os
import socket
from contextlib import suppress
from pathlib import Path


def notify(state: str) -> None:
    """The protocol of sd_notify(3): one datagram, where "@" starts an abstract address."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.setblocking(False)
            channel.sendto(state.encode(), "\0" + address[1:] if address[0] == "@" else address)


def boot_id() -> str:
    """Names this run of the kernel, and so of the monotonic clock."""
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    except OSError:
        return ""
