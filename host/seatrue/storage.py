"""Model files: a fitted estimator's attributes as JSON and arrays, with no pickle.

Only classes marked `@stored` come out of a file, and none of their code runs while loading. A
stored name and its attributes are part of the format. To change either after a release, raise
VERSION and migrate here; tests/stored holds files from each release that must still open.
"""

import math
from collections.abc import Callable
from datetime import date
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import pandas as pd

from seatrue.atomic import replacing
from seatrue_shared import container
from seatrue_shared.errors import FormatError

if TYPE_CHECKING:
    from seatrue.model import Model

VERSION = 1
C = TypeVar("C", bound=type)
_HOMES = ("bias", "gate", "networks", "pco2", "ph", "spectral", "splines", "tracks", "validation")
_CLASSES: dict[str, type] = {}
_NAMES: dict[type, str] = {}


def stored(name: str) -> Callable[[C], C]:
    """Let a class into model files as `home.thing`. Importing `seatrue.<home>` must define it."""

    def register(cls: C) -> C:
        _CLASSES[name], _NAMES[cls] = cls, name
        return cls

    return register


def save(model: "Model", path: str | Path) -> None:
    data = container.pack("model", VERSION, {"model": _encode(model)})
    with replacing(path) as scratch:
        scratch.write_bytes(data)


def load(path: str | Path) -> "Model":
    """The fitted estimator that `save` or `seatrue fit` wrote."""
    try:
        with Path(path).open("rb") as file:
            start = file.read(8)
            data = start + file.read() if container.kind_of(start) == "model" else start
        return _decode(container.unpack("model", VERSION, data)["model"])
    except FormatError as error:
        raise FormatError(f"{path}: {error}") from error
    except (LookupError, TypeError, ValueError) as error:
        raise FormatError(f"{path}: This model is malformed ({error!r}). Fit it anew.") from error


def _encode(item: Any) -> Any:
    """JSON scalars stand for themselves. All else is a list that starts with a tag."""
    if type(item) in _NAMES:
        fields = item._asdict() if hasattr(item, "_asdict") else vars(item)
        return ["object", _NAMES[type(item)], {k: _encode(v) for k, v in fields.items()}]
    match item:
        case date() | np.datetime64():
            return ["time", pd.Timestamp(item).isoformat()]
        case np.generic():
            return _encode(item.item())
        case float() if not math.isfinite(item):
            return ["float", repr(item)]
        case None | int() | float() | str():
            return item
        case bytes():
            return ["bytes", item]
        case list() | tuple() | range():
            return ["list" if isinstance(item, list) else "tuple", [_encode(v) for v in item]]
        case dict():
            return ["dict", [[_encode(k), _encode(v)] for k, v in item.items()]]
        case np.ndarray() if item.dtype.kind in "biufcMmU":
            return ["array", item.dtype.str, item.shape, item.tobytes()]
        case np.ndarray():
            return ["objects", [None if pd.isna(v) else _encode(v) for v in item.tolist()]]
        case pd.Series() | pd.Index() if isinstance(item.dtype, pd.DatetimeTZDtype):
            return ["times", _encode(pd.DatetimeIndex(item).tz_convert(None).to_numpy())]
        case pd.Series() | pd.Index():
            return _encode(item.to_numpy())
        case pd.DataFrame():
            index = None if isinstance(item.index, pd.RangeIndex) else _encode(item.index)
            return ["table", _encode(dict(item.items())), index, item.index.name]
    raise TypeError(f"A model file cannot hold a {type(item).__name__}.")


def _decode(item: Any) -> Any:
    match item:
        case ["object", name, fields]:
            if (home := name.partition(".")[0]) in _HOMES:
                import_module(f"seatrue.{home}")
            if name not in _CLASSES:
                raise FormatError(f"This model needs {name!r}, which is unknown. Upgrade seatrue.")
            cls, fields = _CLASSES[name], {k: _decode(v) for k, v in fields.items()}
            if issubclass(cls, tuple):
                return cls(**fields)
            instance: Any = object.__new__(cls)
            vars(instance).update(fields)
            return instance
        case ["float", text]:
            return float(text)
        case ["bytes", data]:
            return data
        case ["list", items]:
            return [_decode(v) for v in items]
        case ["tuple", items]:
            return tuple(_decode(v) for v in items)
        case ["dict", pairs]:
            return {_decode(k): _decode(v) for k, v in pairs}
        case ["array", dtype, shape, data]:
            return np.frombuffer(data, dtype).reshape(shape).copy()
        case ["objects", items]:
            return np.array([_decode(v) for v in items], dtype=object)
        case ["time", text]:
            return pd.Timestamp(text)
        case ["times", values]:
            return pd.DatetimeIndex(_decode(values), tz="UTC")
        case ["table", values, index, index_name]:
            return pd.DataFrame(_decode(values), index=_decode(index)).rename_axis(index_name)
        case list() | dict():
            raise ValueError("unknown entry")
    return item
