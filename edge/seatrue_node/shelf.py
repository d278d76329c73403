"""A folder on the flash. Its file system, littlefs, makes a change durable as the file closes."""

import json
import os

from seatrue_shared.errors import FormatError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

VERSION = 1


class Shelf:
    def __init__(self, path: str) -> None:
        self._folder = path + "/"
        try:
            os.mkdir(path)
        except OSError:  # it is there already, or the first use will say what is wrong
            pass

    def names(self) -> "list[str]":
        return sorted(os.listdir(self._folder))

    def size(self, name: str) -> int:
        return os.stat(self._folder + name)[6]

    def free_bytes(self) -> int:
        figures = os.statvfs(self._folder)
        return figures[1] * figures[4]

    def open(self, name: str, mode: str = "rb") -> "Any":
        return open(self._folder + name, mode)

    def read(self, name: str) -> bytes:
        with self.open(name) as file:
            return file.read(self.size(name))  # with no size, the buffer would grow by copying

    def append(self, name: str, data: bytes) -> None:
        with self.open(name, "ab") as file:
            file.write(data)

    def write(self, name: str, data: bytes) -> None:
        with self.open("scratch", "wb") as file:
            file.write(data)
        os.rename(self._folder + "scratch", self._folder + name)

    def remove(self, name: str) -> None:
        os.remove(self._folder + name)

    def save(self, name: str, content: "dict[str, Any]") -> None:
        self.write(name, json.dumps(dict(content, version=VERSION)).encode())

    def load(self, name: str) -> "dict[str, Any]":
        """What `save` was given, or nothing if the file is absent or damaged."""
        try:
            content = json.loads(self.read(name))
            if content["version"] <= VERSION:
                return content
        except (OSError, LookupError, TypeError, ValueError):
            return {}
        raise FormatError(f"{self._folder}{name} is from a newer seatrue. Upgrade the board.")
