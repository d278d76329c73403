"""Sensors on a Pi's own buses, through the files of the kernel's IIO, hwmon and w1 drivers.

The kernel's own conventions are applied, so that values come in its documented units: an IIO
`_raw` file becomes (raw + offset) × scale, and thousandths of a degree stay thousandths.
"""

import glob
import re
from pathlib import Path
from typing import Any

from seatrue_shared.formats.fields import Field


def _only_match(pattern: str) -> Path:
    """Devices are numbered in the order in which they turn up, so a path may hold a wildcard."""
    matches = glob.glob(pattern)
    if len(matches) != 1:
        raise OSError(f"{len(matches) or 'no'} files match {pattern}, and one must")
    return Path(matches[0])


def _iio_setting(raw: Path, name: str, default: float) -> float:
    """A channel's own scale or offset or, failing that, the one shared by its type."""
    channel = raw.name.removesuffix("_raw")
    kind = "_".join(re.sub(r"\d", "", channel).split("_")[:2])
    for path in (raw.with_name(f"{channel}_{name}"), raw.with_name(f"{kind}_{name}")):
        if path.exists():
            return float(path.read_text())
    return default


def _read(path: Path) -> str | float:
    text = path.read_text().strip()
    if path.name == "w1_slave":
        checked, _, reading = text.partition("\n")
        if not checked.endswith("YES"):
            raise OSError(f"{path} has a wrong checksum")
        text = reading.rpartition("t=")[2]
    elif path.name.startswith("in_") and path.name.endswith("_raw"):
        return (float(text) + _iio_setting(path, "offset", 0)) * _iio_setting(path, "scale", 1)
    if path.name in ("w1_slave", "temperature") and text == "85000":
        raise OSError(f"{path} gives 85 °C, which a DS18B20 does when it has lost power")
    return text


class KernelFiles:
    """Each field names its `file`. One that fails is missing; if all do, the node says why."""

    def __init__(self, table: Any, fields: list[Field]) -> None:
        self._patterns = {field.key: str(field.table.path("file")) for field in fields}  # type: ignore[attr-defined]

    def close(self) -> None:
        """Each file is closed as soon as it has been read."""

    def read(self) -> dict[str, Any]:
        values, failures = {}, []
        for name, pattern in self._patterns.items():
            try:
                values[name] = _read(_only_match(pattern))
            except (OSError, ValueError) as error:
                failures.append(error)
        if not values:
            raise failures[0]
        return values
