"""A file's text, held as UTF-8 so that a large table reaches Arrow without being copied."""

import codecs
import re
from itertools import islice
from mmap import mmap

from charset_normalizer import from_bytes

Data = bytes | mmap

_ENCODINGS = ["utf_8", "utf_32", "utf_16", "cp1252", "latin_1"]
_BLOCK = 1 << 18


class Text:
    """Its pieces come as `str`, with every kind of line end made a line feed."""

    def __init__(self, data: Data | str) -> None:
        self.data = data.encode() if isinstance(data, str) else data

    @classmethod
    def decoded(cls, data: Data, encoding: str | None) -> "Text":
        if not encoding:
            blocks = (data[i : i + _BLOCK] for i in range(0, len(data), _BLOCK))
            telling = b"".join(block for block in blocks if not block.isascii())
            fits = from_bytes(
                telling, cp_isolation=_ENCODINGS, threshold=100, preemptive_behaviour=False
            )
            # The library ranks by language, of which a table of numbers has too little.
            encoding = min((fit.encoding for fit in fits), key=_ENCODINGS.index)
            if encoding == "utf_8" and data.find(b"\0") < 0 and data[-1:] != b"\x1a":
                return cls(data)
        # A logger that loses power leaves NULs, and DOS ends a file with Ctrl-Z.
        return cls(codecs.decode(data[:], encoding).replace("\0", "").removesuffix("\x1a"))

    def piece(self, start: int = 0, end: int | None = None) -> str:
        """The text between two byte offsets."""
        text = self.data[start:end].decode("utf-8-sig", "ignore")
        return re.sub("\r\r?\n|\r", "\n", text) if "\r" in text else text

    def ending(self, size: int) -> str:
        """The last `size` bytes before any empty rows, of which a spreadsheet may add a million."""
        end = len(self.data)
        while end and not (last := self.data[max(0, end - _BLOCK) : end].rstrip(b'\r\n\t ,;|"')):
            end = max(0, end - _BLOCK)
        if end:
            end = self.data.find(b"\n", max(0, end - _BLOCK) + len(last)) + 1 or len(self.data)
        return self.piece(max(0, end - size), end)

    def lines(self, count: int, within: int = 2_000_000) -> list[str]:
        return self.piece(0, within).split("\n", count)[:count]

    def offset(self, line: int) -> int:
        """Where a line starts, counted from 0."""
        if not line:
            return len(codecs.BOM_UTF8) if self.data[:3] == codecs.BOM_UTF8 else 0
        end = next(islice(re.finditer(b"\r\r?\n|\r|\n", self.data), line - 1, None), None)
        return end.end() if end else len(self.data)
