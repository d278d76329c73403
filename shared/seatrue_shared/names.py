"""The message for a name that is not among the known ones."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

_MOST_LISTED = 30
_LONGEST_COMPARED = 80
_LEAST_LIKENESS = 0.6


def unknown(kind: str, name: object, known: "Iterable[object]") -> str:
    """Suggest the nearest known name or, failing that, list them.

    >>> unknown("column", "presure", ["time", "pressure"])
    "There is no column 'presure'. Did you mean 'pressure'?"
    """
    names = [str(entry) for entry in known]
    start = f"There is no {kind} {str(name)!r}."
    if not names:
        return start
    if found := nearest(str(name), names):
        return f"{start} Did you mean {found!r}?"
    listed = ", ".join(names[:_MOST_LISTED])
    return f"{start} Choose from: {listed}{', …' if len(names) > _MOST_LISTED else '.'}"


def nearest(name: str, known: "Iterable[str]") -> "str | None":
    best, found = _LEAST_LIKENESS, None
    for entry in known:
        likeness = _likeness(name.lower()[:_LONGEST_COMPARED], entry.lower()[:_LONGEST_COMPARED])
        if likeness > best:
            best, found = likeness, entry
    return found


def _likeness(a: str, b: str) -> float:
    """The share of letters that lie on a longest common subsequence. MicroPython has no difflib."""
    row = [0] * (len(b) + 1)
    for letter in a:
        above, row = row, [0]
        for i, other in enumerate(b):
            row.append(above[i] + 1 if letter == other else max(above[i + 1], row[i]))
    return 2 * row[-1] / (len(a) + len(b) or 1)
