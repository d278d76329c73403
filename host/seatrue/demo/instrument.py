"""A stand-in instrument: it prints a table's rows to whoever opens its `socket://` port."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import pandas as pd


@contextmanager
def instrument(rows: pd.DataFrame) -> Iterator[str]:
    """Yield the port's pyserial URL. Rows go out as fast as the node takes them."""
    stamps = rows["time"].dt.strftime("%Y-%m-%dT%H:%M:%S.%f").str[:-3] + "Z"
    text = rows.assign(time=stamps).to_csv(header=False, index=False, lineterminator="\r\n")
    done = threading.Event()

    def serve(server: socket.socket) -> None:
        with suppress(OSError), server.accept()[0] as line:  # the demo reports a node that left
            line.sendall(
                b"\r\n" + text.encode()
            )  # a node drops a line that it may have joined midway
            done.wait()

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=serve, args=[server], daemon=True).start()
        try:
            yield f"socket://127.0.0.1:{server.getsockname()[1]}"
        finally:
            done.set()
