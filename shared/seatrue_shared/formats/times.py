"""Instruments' dates and times as integer milliseconds since 1970, UTC.

MicroPython has neither `datetime` nor `strptime`, and its floats cannot hold such a number.
A text that is no real time raises ValueError.
"""

DAY_MS = 86_400_000
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_DAYS_BEFORE = (0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365)
_WIDTHS = {"Y": 4, "y": 2, "m": 2, "d": 2, "j": 3, "H": 2, "M": 2, "S": 2, "s": 10, "b": 3}
_UNIT_MS = {"j": DAY_MS, "H": 3_600_000, "M": 60_000, "S": 1000, "s": 1000}
ISO = "iso"
DIRECTIVES = " ".join("%" + letter for letter in sorted(_WIDTHS))


def _whole(text: str) -> int:
    if not text.isdigit():
        raise ValueError(text)
    return int(text)


def _fraction_ms(digits: str, unit_ms: int) -> int:
    return (_whole(digits[:12]) * unit_ms * 2 // 10 ** len(digits[:12]) + 1) // 2


def _date_ms(year: int, month: int, day: int) -> int:
    """With month 0, `day` is the day of the year."""
    leap = year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)
    if not (1900 <= year <= 2200 and 0 <= month <= 12):
        raise ValueError("date")
    before = _DAYS_BEFORE[month - 1] + (leap and month > 2) if month else 0
    through = _DAYS_BEFORE[month or 12] + (leap and month != 1)
    if not 1 <= day <= through - before:
        raise ValueError("day")
    past = year - 1
    return (past * 365 + past // 4 - past // 100 + past // 400 - 719_163 + before + day) * DAY_MS


def _clock_ms(hour: int, minute: int, second: int) -> int:
    if hour > 23 or minute > 59 or second > 60:
        raise ValueError("time of day")
    return (hour * 3600 + minute * 60 + second) * 1000


class IsoTime:
    """2024-05-01T12:00:00, with a space for the T, fewer parts, a fraction or a zone."""

    starts_with_year = True

    def __init__(self) -> None:
        self._minute, self._minute_ms = "-", 0  # most records share it with the one before

    def __call__(self, text: str) -> int:
        minute, rest = text[:16], text[16:]
        if minute != self._minute:
            full = minute + "T00:00" if len(minute) == 10 else minute
            marks = full[4:5] + full[7:8] + full[10:11] + full[13:14]
            if len(full) != 16 or marks not in ("--T:", "-- :") or full[5:7] == "00":
                raise ValueError(text)
            total = _date_ms(_whole(full[:4]), _whole(full[5:7]), _whole(full[8:10]))
            self._minute_ms = total + _clock_ms(_whole(full[11:13]), _whole(full[14:]), 0)
            self._minute = minute
        total = self._minute_ms
        if rest[-1:] == "Z":
            rest = rest[:-1]
        elif (sign := max(rest.find("+"), rest.find("-"))) >= 0:
            zone = rest[sign + 1 :].replace(":", "")
            if len(zone) not in (2, 4):
                raise ValueError(text)
            east = _clock_ms(_whole(zone[:2]), _whole(zone[2:] or "0"), 0)
            total += east if rest[sign] == "-" else -east
            rest = rest[:sign].rstrip()
        if rest:
            if rest[0] != ":" or len(rest) < 3 or rest[3:4] not in ".":
                raise ValueError(text)
            total += _clock_ms(0, 0, _whole(rest[1:3]))
            if len(rest) > 3:
                total += _fraction_ms(rest[4:], 1000)
        return total


class PatternTime:
    """A pattern in the manner of `strptime`, whose last number may have a decimal fraction."""

    def __init__(self, pattern: str) -> None:
        pieces = pattern.split("%")
        self._lead = pieces[0].strip()
        self._parts = [(piece[:1], piece[1:].strip()) for piece in pieces[1:]]
        letters = {letter for letter, _ in self._parts}
        dated = letters & {"Y", "y"} and (
            "j" in letters or ("d" in letters and letters & {"m", "b"})
        )
        if letters - set(_WIDTHS) or not (dated or "s" in letters):
            raise ValueError(pattern)
        self.starts_with_year = pattern.startswith("%Y")

    def __call__(self, text: str) -> int:
        got: dict[str, int] = {}
        rest = _after(text, self._lead)
        fraction_ms = 0
        for letter, literal in self._parts:
            width = _WIDTHS[letter]
            if letter == "b":
                got["m"] = _MONTHS.index(rest[:width].lower()) + 1
            else:
                width = _digits(rest[:width])
                got[letter] = _whole(rest[:width])
            rest = rest[width:]
            if letter == self._parts[-1][0] and letter in _UNIT_MS and rest[:1] == ".":
                width = 1 + _digits(rest[1:])
                fraction_ms, rest = _fraction_ms(rest[1:width], _UNIT_MS[letter]), rest[width:]
            rest = _after(rest, literal)
        if rest or got.get("m") == 0:
            raise ValueError(text)
        if "s" in got:
            return got["s"] * 1000 + fraction_ms
        year = got["Y"] if "Y" in got else got["y"] + (2000 if got["y"] < 69 else 1900)
        date = _date_ms(year, 0, got["j"]) if "j" in got else _date_ms(year, got["m"], got["d"])
        return date + _clock_ms(got.get("H", 0), got.get("M", 0), got.get("S", 0)) + fraction_ms


def _digits(text: str) -> int:
    return len(text) - len(text.lstrip("0123456789"))


def _after(text: str, literal: str) -> str:
    text = text.lstrip()
    if not text.startswith(literal):
        raise ValueError(text)
    return text[len(literal) :].lstrip()
