"""Cuts an instrument's bytes into lines, and lines into samples.

Invariants: CR, LF or both end a line; how the bytes were cut into reads changes nothing; the
buffer is bounded; nothing that arrives raises an exception.

A line may have lost its start, which turns 21.8054 into 1.8054, when it is the first since the
port opened or follows noise. Silence after opening proves little, as a cable can be plugged in
mid-line. Unless its format is anchored, such a line must start like its neighbour: with the same
sign, as many digits, and the same character after them.
"""

import re

from seatrue_shared.errors import FormatError
from seatrue_shared.formats.fields import JUNK, shown

TYPE_CHECKING = False
if TYPE_CHECKING:
    from seatrue_shared.formats.fields import Sample
    from seatrue_shared.formats.parser import Parser

QUIET_MS = 50  # bytes that come sooner after opening may be the rest of a line under way
_NEIGHBOUR_WAIT_MS = 5000
_LEAST_LIMIT_BYTES = 1024
_BYTES_PER_CELL = 32
_NOISE_BYTES = 100  # with no line end. Instruments print less than this as they power up.
_JUNK_BYTE = JUNK.encode()
_find_junk = re.compile(b"[^\t -~]").search
_BAUD_HINT = "Check the baud rate, the parity and the wiring."


def _text(line: bytes) -> str:
    return bytes(b if 32 <= b < 127 or b == 9 else 127 for b in line).decode()


def _without_signs(line: bytes) -> bytes:
    """Units hold these. Other bytes past ASCII are far more likely to be noise."""
    for sign in ("°", "µ", "μ", "²", "³"):
        line = line.replace(sign.encode(), b" ")
    return line


def _opening(text: str) -> "tuple[str, int, str]":
    text = text.lstrip()
    unsigned = text.lstrip("+-")
    rest = unsigned.lstrip("0123456789")
    return text[: len(text) - len(unsigned)], len(unsigned) - len(rest), rest[:1]


def _starts_alike(text: str, neighbour: str, cut: bool) -> bool:
    """Joining late can only shorten a start. Noise can also add a sign or a digit to it."""
    ours, theirs = _opening(text), _opening(neighbour)
    no_shorter = ours[0] >= theirs[0] and ours[1] >= theirs[1] and ours[2] == theirs[2]
    return ours == theirs if cut else no_shorter


class Reader:
    """`errors` counts the lines that failed in whole or part, `streak` those lost in a row.

    Until `opened` is called, the bytes are taken to start at a record's start, as in a file.
    """

    def __init__(self, parser: "Parser") -> None:
        self.parser = parser
        self.errors = 0
        self.streak = 0
        self.problem = ""
        self.pending = b""
        self._limit = max(_LEAST_LIMIT_BYTES, _BYTES_PER_CELL * parser.most_cells)
        self._complained = False
        self._first = False
        self._opened_ms: int | None = None
        self._quiet = True
        self._neighbour = ""
        self._doubtful: tuple[Sample, str, bool] | None = None

    def opened(self, now_ms: int) -> None:
        self.pending, self._first, self._opened_ms = b"", True, now_ms

    def feed(self, data: bytes, now_ms: int) -> "list[Sample]":
        if self._opened_ms is not None:
            self._quiet, self._opened_ms = now_ms - self._opened_ms >= QUIET_MS, None
        lines = (self.pending + data).replace(b"\r", b"\n").split(b"\n")
        self.pending = lines.pop()
        samples: list[Sample] = []
        for line in lines:
            if line:
                self._take(line, now_ms, samples)
            self._first = self._complained = False
        if len(self.pending) > _NOISE_BYTES:
            self._watch_pending()
        return samples

    def expire(self, now_ms: "int | None" = None) -> "list[Sample]":
        """Give up waiting for a line's neighbour if it is late, or at once with no time given."""
        samples: list[Sample] = []
        if self._doubtful and (
            now_ms is None or now_ms - self._doubtful[0].monotonic_ms > _NEIGHBOUR_WAIT_MS
        ):
            self._settle("", samples)
        return samples

    def _bounded(self, line: bytes) -> bytes:
        return _JUNK_BYTE + line[-self._limit :] if len(line) > self._limit else line

    def _watch_pending(self) -> None:
        if not self._complained and (
            len(self.pending) > self._limit or _text(self.pending[:_NOISE_BYTES]).count(JUNK) > 20
        ):
            self._complained = True
            self.streak += len(self.pending)
            self._fail(f"Bytes arrive with no line end. {_BAUD_HINT}")
        self.pending = self._bounded(self.pending)

    def _fail(self, problem: str) -> None:
        self.errors += 1
        self.problem = problem

    def _take(self, line: bytes, now_ms: int, samples: "list[Sample]") -> None:
        line = self._bounded(line)
        noisy = bool(_find_junk(line) and _find_junk(_without_signs(line)))
        text = _text(line) if noisy else line.decode()
        try:
            sample, text, cut = (
                self._behind_noise(text) if noisy else (self.parser.parse(text), text, False)
            )
        except FormatError as error:
            if not self._first:
                self.streak += 1
                hint = _BAUD_HINT if noisy else "Check the format and the fields."
                self._fail(f"Cannot read {shown(text)}: {error}. {hint}")
            return
        if sample is None:
            return
        sample.monotonic_ms = now_ms
        doubtful = (self._first or cut) and not self.parser.anchored(sample)
        if self._first and (sample.fault or (doubtful and not self._quiet)):
            return
        if self._doubtful:
            self._settle(text, samples)
        if doubtful:
            self._doubtful = (sample, text, cut)
            if self._neighbour:
                self._settle(self._neighbour, samples)
        else:
            self._neighbour = text
            self._accept(sample, samples)

    def _behind_noise(self, text: str) -> "tuple[Sample | None, str, bool]":
        """The record that follows the last junk or, failing that, the line's undamaged fields."""
        tail = text[text.rfind(JUNK) + 1 :]
        try:
            if tail.strip():
                return self.parser.parse(tail), tail, True
        except FormatError:
            pass
        return self.parser.parse(text), text, False

    def _settle(self, neighbour: str, samples: "list[Sample]") -> None:
        assert self._doubtful
        sample, text, cut = self._doubtful
        self._doubtful = None
        if _starts_alike(text, neighbour, cut) if neighbour else not cut:
            self._accept(sample, samples)
        elif cut:
            try:
                damaged = self.parser.parse(JUNK + text)
            except FormatError:
                return self._fail(f"Noise hides the start of {shown(text)}.")
            if damaged:
                damaged.monotonic_ms = sample.monotonic_ms
                self._accept(damaged, samples)

    def _accept(self, sample: "Sample", samples: "list[Sample]") -> None:
        self.streak = 0
        if sample.fault:
            self._fail(f"{sample.fault}. It is recorded as missing.")
        samples.append(sample)
