"""Numbers that stand for no value, such as -9999."""

import re
from collections.abc import Sequence

import numpy as np

from seatrue.files.draft import Draft, some

NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
# Columns whose cells name things, even where they look like numbers.
LABEL = re.compile(
    r"(?i)(.*[ _.])?(id|station|site|code|serial|expocode|version|name|sample|float|drifter"
    r"|cruise|valve|state|group|boot|bundles)"
)
# Campbell's loggers write -6999 or -7999.
_NINES = re.compile(r"-9{3,}(\.[09]+)?|-?9{3,}\.9+|9{4,}\.0|-99(\.[09]+)?|-[67]999\.0")


def blank_marks(draft: Draft, marks: Sequence[str | float], guess: bool) -> None:
    """Make missing the numbers that stand for no value: those given, and lone runs of nines."""
    given = [float(mark) for mark in marks if re.match(NUMBER, str(mark))]
    guessed: dict[float, list[str]] = {}
    for name, column in draft.table.items():
        if not isinstance(column.dtype, np.dtype) or column.dtype.kind not in "if":
            continue
        values = column.to_numpy()
        found = _sentinels(values) if guess and not re.search(r"(?i)(\b|_)id$", name) else []
        for mark in found:
            guessed.setdefault(mark, []).append(name)
        if given or found:
            marked = np.isin(values, np.array(given + found, np.result_type(values, "f")))
            if marked.any():
                draft.table[name] = np.where(marked, np.nan, values)
    for mark, names in guessed.items():
        draft.warn(f"Took {mark:.10g} for a missing value in {some(names)}. --missing overrides.")


def _sentinels(values: np.ndarray) -> list[float]:
    """Extremes such as -9999 that lie far from the column's other values."""
    found = []
    for extreme in (np.fmin, np.fmax):
        rest = values
        while len(rest):
            mark = float(str(extreme.reduce(rest)))  # by way of text, a float32 keeps its nines
            if not (_NINES.fullmatch(repr(mark)) or 1e30 <= abs(mark) < 1e39):
                break
            rest = rest[(rest != mark) & ~np.isnan(rest)]
            # 9999 may be a true count, and a column that is all -99.9 a true longitude.
            if 0 < mark < 1e30 and mark % 1 == 0 and not (rest % 1).any():
                break
            if not len(rest) and -999 < mark < 0:
                break
            if len(rest) and extreme.reduce(rest) / mark > (0.5 if abs(mark) > 100 else 0.1):
                break
            found.append(mark)
    return list(dict.fromkeys(found))
