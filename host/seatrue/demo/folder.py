"""The demo's folder. A second demo starts afresh in it, and touches nothing of anyone else's."""

import shutil
from pathlib import Path

from seatrue_shared.errors import SeatrueError

_MARK = ".seatrue-demo"
_MADE = (
    *("bias.model", "bias.bundle", "fit.html", "node.toml", "node.log", "node-data"),
    *("store.db", "store.db-wal", "store.db-shm", "records.csv", "report.html"),
)


def clear(out: Path, keep: Path | None) -> None:
    found = [out / name for name in _MADE if (out / name).exists()]
    foreign = [
        path for path in found if not (out / _MARK).exists() or (keep and path.samefile(keep))
    ]
    if foreign:
        raise SeatrueError(f"The demo would replace {foreign[0]}. Choose another --out.")
    for path in found:
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    out.mkdir(parents=True, exist_ok=True)
    (out / _MARK).touch()
