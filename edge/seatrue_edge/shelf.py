"""The folder in which a Pi keeps deployed bundles, as `seatrue_shared.wire.deployed` needs it."""

import os
from pathlib import Path


def write_durably(path: Path, data: bytes) -> None:
    scratch = path.with_suffix(".new")
    with scratch.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    scratch.replace(path)
    if os.name == "posix":
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


class Shelf:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def names(self) -> list[str]:
        return [path.name for path in self._folder.glob("*")]

    def size(self, name: str) -> int:
        return (self._folder / name).stat().st_size

    def read(self, name: str) -> bytes:
        return (self._folder / name).read_bytes()

    def append(self, name: str, data: bytes) -> None:
        self._folder.mkdir(exist_ok=True)
        with (self._folder / name).open("ab") as file:
            file.write(data)

    def remove(self, name: str) -> None:
        (self._folder / name).unlink()

    def write(self, name: str, data: bytes) -> None:
        write_durably(self._folder / name, data)
