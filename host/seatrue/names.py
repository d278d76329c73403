"""The message for a name that is not among the known ones."""

from collections.abc import Iterable
from difflib import get_close_matches

_MOST_LISTED = 30


def unknown(kind: str, name: object, known: Iterable[object]) -> str:
    """Suggest the nearest known name or, failing that, list them.

    >>> unknown("column", "presure", ["time", "pressure"])
    "There is no column 'presure'. Did you mean 'pressure'?"
    """
    names = {str(entry).casefold(): str(entry) for entry in known}
    start = f"There is no {kind} {str(name)!r}."
    if nearest := get_close_matches(str(name).casefold(), names, n=1):
        return f"{start} Did you mean {names[nearest[0]]!r}?"
    listed = ", ".join(list(names.values())[:_MOST_LISTED])
    return f"{start} Choose from: {listed}{', …' if len(names) > _MOST_LISTED else '.'}"
