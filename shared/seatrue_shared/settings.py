"""Reads a node's settings, from TOML or JSON, with messages that say where the mistake is.

A getter with no default requires its key. Once everything has been read, `finish` refuses the
keys that nothing asked for, in this table and in those taken from it.
"""

from seatrue_shared.errors import SeatrueError
from seatrue_shared.names import nearest, unknown
from seatrue_shared.numeric import INF

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

REQUIRED: "Any" = object()


def _is_text(x: object) -> bool:
    return isinstance(x, str)


def _is_number(x: object) -> bool:
    return isinstance(x, (int, float)) and not isinstance(x, bool) and x == x


def _is_table(x: object) -> bool:
    return isinstance(x, dict)


def _list_of(test: "Callable[[Any], bool]") -> "Callable[[Any], bool]":
    return lambda x: isinstance(x, (list, tuple)) and all(map(test, x))


def _span(low: float, high: float) -> str:
    if high < INF:
        return f" from {low} to {high}"
    return f" of at least {low}" if low > -INF else ""


class Table:
    """`where` starts every message: the file, then the tables that lead here."""

    def __init__(self, content: "dict[str, Any]", where: str) -> None:
        self.content = content
        self.where = where
        self._defaults: dict[str, Any] = {}
        self._asked: list[str] = []
        self._children: dict[str, list[Table]] = {}

    def __contains__(self, key: str) -> bool:
        return key in self.content or key in self._defaults

    def child(self, content: "dict[str, Any]", where: str) -> "Table":
        return Table(content, where)

    def error(self, message: str) -> SeatrueError:
        return SeatrueError(f"{self.where}: {message}")

    def inherit(self, defaults: "dict[str, Any]") -> None:
        """Let these values stand for the keys that the user left out."""
        self._defaults.update(defaults)

    def value(self, key: str, default: "Any", test: "Callable[[Any], bool]", wanted: str) -> "Any":
        """The value of `key`, which must pass `test`. `wanted` says in words what does."""
        if key not in self._asked:
            self._asked.append(key)
        if key in self:
            found = self.content.get(key, self._defaults.get(key))
            if not test(found):
                raise self.error(f"{key} must be {wanted}, not {repr(found)[:60]}.")
            return found
        if default is REQUIRED:
            typed = nearest(key, [other for other in self.content if other not in self._asked])
            remedy = f"Is {typed!r} a misspelling of it?" if typed else f"Give it as {wanted}."
            raise self.error(f"{key} is missing. {remedy}")
        return default

    def text(self, key: str, default: "Any" = REQUIRED) -> "Any":
        return self.value(key, default, _is_text, "text in quotes")

    def choice(self, key: str, known: "Iterable[str]", default: "Any" = REQUIRED) -> "Any":
        known = sorted(known)
        found = self.value(key, default, _is_text, "one of " + ", ".join(known))
        if key in self and found not in known:
            raise self.error(unknown(key, found, known))
        return found

    def flag(self, key: str, default: "Any" = REQUIRED) -> "Any":
        return self.value(key, default, lambda x: isinstance(x, bool), "true or false")

    def number(
        self, key: str, default: "Any" = REQUIRED, low: float = -INF, high: float = INF
    ) -> "Any":
        def fits(x: "Any") -> bool:
            return _is_number(x) and low <= x <= high and abs(x) < INF

        return self.value(key, default, fits, "a number" + _span(low, high))

    def integer(
        self, key: str, default: "Any" = REQUIRED, low: float = -INF, high: float = INF
    ) -> "Any":
        def fits(x: "Any") -> bool:
            return _is_number(x) and isinstance(x, int) and low <= x <= high

        return self.value(key, default, fits, "a whole number" + _span(low, high))

    def milliseconds(self, key: str, default: "Any" = REQUIRED, low: float = 0) -> "Any":
        """A key and default in seconds, as whole milliseconds."""
        seconds = self.number(key, default, low)
        return None if seconds is None else round(seconds * 1000)

    def texts(self, key: str, default: "Any" = REQUIRED) -> "Any":
        """A list of texts. One text alone counts as a list of one."""
        test = _list_of(_is_text)
        found = self.value(key, default, lambda x: _is_text(x) or test(x), 'a list like ["a", "b"]')
        return [found] if _is_text(found) else found

    def numbers(self, key: str, default: "Any" = REQUIRED) -> "Any":
        return self.value(key, default, _list_of(_is_number), "a list of numbers")

    def pair(self, key: str, default: "Any" = REQUIRED) -> "Any":
        def fits(x: "Any") -> bool:
            return _list_of(_is_number)(x) and len(x) == 2 and x[0] <= x[1]

        return self.value(key, default, fits, "two numbers like [0, 40], the smaller first")

    def table(self, key: str) -> "Table":
        """The table under `key`, empty if there is none."""
        content = self.value(key, {}, _is_table, "a table, with single brackets or braces")
        if key not in self._children:
            self._children[key] = [self.child(content, f"{self.where}, {key}")]
        return self._children[key][0]

    def tables(self, key: str) -> "list[Table]":
        """The repeated tables under `key`, each known by its `name` or its number."""
        contents = self.value(key, (), _list_of(_is_table), "tables with double brackets, [[...]]")
        if key not in self._children:
            self._children[key] = [
                self.child(content, f"{self.where}, {key} {content.get('name', i + 1)!r}")
                for i, content in enumerate(contents)
            ]
        return self._children[key]

    def finish(self) -> None:
        for key in self.content:
            if key not in self._asked:
                raise self.error(unknown("setting", key, self._asked))
        for children in self._children.values():
            for child in children:
                child.finish()
