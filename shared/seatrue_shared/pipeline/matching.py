"""Whether a field fits a model's input: by name, by unit and, for a spectrum, by wavelength."""

from seatrue_shared.errors import SeatrueError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from seatrue_shared.formats.fields import Field
    from seatrue_shared.steps import Spec

_STEPS_PER_NM = 20  # wavelengths a step apart are one channel, written to other precisions
_SPELLINGS = (
    ("degrees", "deg"), ("degree", "deg"), ("°", "deg"), ("celsius", "c"), ("µ", "u"), ("μ", "u"),
    ("decibars", "dbar"), ("decibar", "dbar"), ("percent", "%"), ("hpa", "mbar"),
    ("counts", "count"), ("_", ""), (" ", ""), (".", ""),
)  # fmt: skip
_SAME_UNITS = {
    "c": "degc",
    "db": "dbar",
    "um": "umol/l",
    "sm-1": "s/m",
    "ms-1": "m/s",
    "1e-3": "psu",
    "ppt": "psu",
    "umol/mol": "ppm",
}


def plain_name(name: str) -> str:
    """A model fitted on a column `O3 (ppb)` takes the field `o3`."""
    return name.split("(")[0].split("[")[0].strip().lower().replace(" ", "_")


def _plain_unit(text: str) -> str:
    text = text.lower()
    for spelling, plain in _SPELLINGS:
        text = text.replace(spelling, plain)
    return _SAME_UNITS.get(text, text)


def fit(spec: "Spec", column: str, unit: str, field: "Field | None") -> "list[Any] | None":
    """Check a column's unit and length against an input's. Return the channels to pick, if any."""
    if unit and spec.get("unit") and _plain_unit(unit) != _plain_unit(spec["unit"]):
        raise SeatrueError(
            f"It was fitted in {spec['unit']}, and {column} is in {unit}. Give that field a scale "
            "and the model's unit, or the unit alone if only the spelling differs."
        )
    if field and field.wavelengths and "wavelengths" in spec:
        return _pick(spec["wavelengths"], list(enumerate(field.wavelengths)), column)
    size, wanted = field.size if field else 0, spec.get("size", 0)
    if size != wanted:
        raise SeatrueError(
            f"It needs {wanted or 1} values, and {column} has {size or 1}. Set the field's size, "
            "or list its wavelengths."
        )
    return None


def channel_fields(spec: "Spec", names: "list[str]", instrument: str) -> "list[Any] | None":
    """A spectrum's channels among fields named like `500`, `Wave_500` or `500.0 nm`, if any are."""
    channels = []
    for name in names:
        digits = name.lower().strip("abcdefghijklmnopqrstuvwxyz_ ()")
        if digits.replace(".", "", 1).isdigit():
            channels.append((name, float(digits)))
    if "wavelengths" not in spec or 2 * len(channels) < len(names):
        return None
    return _pick(spec["wavelengths"], channels, instrument)


def _pick(wanted: "list[Any]", channels: "list[tuple[Any, float]]", owner: str) -> "list[Any]":
    """The key of the channel at each wanted wavelength. None marks one that the model ignores."""
    keys = {round(nm * _STEPS_PER_NM): key for key, nm in channels}
    picked = []
    for nm in wanted:
        steps = [] if nm is None else [round(nm * _STEPS_PER_NM) + off for off in (0, -1, 1)]
        near = [keys[step] for step in steps if step in keys]
        if steps and not near:
            raise SeatrueError(f"It needs a channel at {nm:g} nm, which {owner} lacks.")
        picked.append(near[0] if near else None)
    return picked
