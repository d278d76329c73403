"""What a node says in JSON, cut down to the shapes that the store's readers rely on."""

from typing import Any

NUMBER = (int, float)
# A type stands for a value of it, [shape] for a list, and {str: shape} for a table with any keys.
_UNITS = {str: str}
HEALTH = {
    "online": bool,
    **dict.fromkeys(("time", "version", "boot", "clock"), str),
    **dict.fromkeys(("uptime_s", "committed", "backlog", "lost", "bytes_today"), int),
    **dict.fromkeys(("period_s", "spool_mb", "disk_free_mb"), NUMBER),
    "instruments": {str: {"age_s": NUMBER, "records": int, "errors": int, "problem": str}},
    "models": [str],
    "on_trial": [str],
    "refused": {str: int},
}
EVENTS = {
    "alarm": {"alarm": str, "text": str},
    "summary": {"source": str, "backlog": int, "mean": {str: NUMBER}, "suspect": [str]},
    "clock": {"offset_ms": int, "quality": int, "boots": [str]},
    "about": {
        "units": {str: _UNITS},
        "bundles": {str: {"method": str, "provenance": dict, "inputs": _UNITS, "outputs": _UNITS}},
    },
}


def shaped(value: Any, shape: Any) -> Any:
    """`value` without its parts of the wrong type. Keys that the shape lacks stay, as do nulls
    under keys that it names."""
    if isinstance(shape, list):
        items = [shaped(item, shape[0]) for item in value] if isinstance(value, list) else []
        return [item for item in items if item is not None]
    if isinstance(shape, dict):
        table = {}
        for key, item in value.items() if isinstance(value, dict) else ():
            part = shaped(item, shape.get(key, shape.get(str, object)))
            if part is not None or (item is None and str not in shape):
                table[shaped(key, str)] = part
        return table
    if isinstance(value, str) and isinstance(value, shape):
        return value.encode(errors="replace").decode()  # JSON can spell half a character
    if isinstance(value, int) and abs(value) >= 2**62:
        return None
    return value if isinstance(value, shape) else None
