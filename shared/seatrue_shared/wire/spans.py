"""A set of integers that come in long runs, such as the records that await confirmation."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence


class Spans:
    """`runs` holds (first, end) pairs, end exclusive, in order, none touching another."""

    def __init__(self, runs: "Iterable[Sequence[int]]" = ()) -> None:
        self.runs = [(first, end) for first, end in runs]

    def add(self, first: int, end: int) -> None:
        if first >= end:
            return
        apart = []
        for run in self.runs:
            if run[1] < first or run[0] > end:
                apart.append(run)
            else:
                first, end = min(first, run[0]), max(end, run[1])
        apart.append((first, end))
        self.runs = sorted(apart)

    def remove(self, first: int, end: int) -> None:
        if first < end:
            parts = [p for a, b in self.runs for p in ((a, min(b, first)), (max(a, end), b))]
            self.runs = [(a, b) for a, b in parts if a < b]

    def lacking(self, first: int, end: int) -> "list[tuple[int, int]]":
        """The parts of this range that are not in the set."""
        parts = []
        for a, b in self.runs:
            if first < a:
                parts.append((first, min(a, end)))
            first = max(first, b)
        parts.append((first, end))
        return [(a, b) for a, b in parts if a < b]

    def overlap(self, first: int, end: int) -> int:
        return sum(max(0, min(b, end) - max(a, first)) for a, b in self.runs)

    def count(self) -> int:
        return sum(end - first for first, end in self.runs)
