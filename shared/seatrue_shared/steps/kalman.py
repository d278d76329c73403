"""A Kalman filter on samples that are averaged to a regular step of `step_ms`.

Each of `variables` has a `name`, a `form` (linear, log or longitude), the `center` and `sd` that
make it a z-score, the training range `low` to `high` in z-scores, the `west` edge of longitudes,
and `widths`: the 90% half-widths, in predicted sds, of a forecast, a filled value and one ahead.
In z-scores, x' = A x + noise and y = C x + noise, with x starting at `m0`. `Q`, `R` and `P0` are
the lower Cholesky factors of the two noises and of the start. `loadings` and `noise` are the C and
R of one sample, followed, if there are twice as many rows, by those of a sample some steps ahead.

For each variable the step leaves `_forecast` (from earlier steps), `_filled` (the reading, else
its mean so far in this step, else an estimate), `_surprise` (reading minus forecast, in sds) and
perhaps `_ahead`. `surprise` is the RMS of the decorrelated surprises, near 1 on a usual sample.

Steps are centred on the first sample. After `max_gap` steps of silence, or if the clock goes back
by more than a step, the filter starts anew. The covariance is kept as a square root and changed
by Gram-Schmidt alone: subtracting covariances would fail in single precision.
"""

from math import exp, log, sqrt

from seatrue_shared.flags import GOOD, SUSPECT
from seatrue_shared.numeric import NAN, dot
from seatrue_shared.steps import Step

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from seatrue_shared.steps import Spec, Values

    Matrix = list[list[float]]

ABSURD = 50  # training sds from the centre: a fill value or a fault, which the state must not take
MEMORY = 10  # steps for which a reading vouches for estimates, or one out of range taints them
AGREEMENT = 3  # a surprise under this shows that the state has got over a reading out of range
LARGEST_EXPONENT = 80  # single precision overflows at 88


def _rows(flat: "Sequence[float]", width: int) -> "list[Any]":
    view = memoryview(flat)  # type: ignore[arg-type]
    return [view[i : i + width] for i in range(0, len(flat), width)]


def _eliminate(rows: "Matrix", count: int) -> "Matrix":
    """Project each of the first rows out of all later ones, and return the coefficients.

    They are the first columns of the Cholesky factor of rows · rowsᵀ, from the diagonal down.
    A row may omit trailing zeros if no earlier row is longer.
    """
    columns = []
    for i in range(count):
        norm = sqrt(dot(rows[i], rows[i]))
        unit = [a / norm for a in rows[i]]
        size, column = len(unit), [norm]
        for row in rows[i + 1 :]:
            head = row[:size]
            c = dot(head, unit)
            row[:size] = [a - c * b for a, b in zip(head, unit)]
            column.append(c)
        columns.append(column)
    return columns


def _substitute(columns: "Matrix", errors: "list[float]") -> "tuple[float, list[float]]":
    """The squared length of the whitened errors, and the shift that they give the other rows."""
    left = errors + [0.0] * (len(columns[0]) - len(errors))
    squares = 0.0
    for i in range(len(errors)):
        white = left[0] / columns[i][0]
        squares += white * white
        left = [a - white * b for a, b in zip(left, columns[i])][1:]
    return squares, [-a for a in left]


def _decode(variable: "Spec", z: float) -> float:
    x = z * variable["sd"] + variable["center"]
    if variable["form"] == "log":
        return exp(min(x, LARGEST_EXPONENT))
    if variable["form"] == "longitude" and not 0 <= x - variable["west"] < 360:
        return (x - variable["west"]) % 360 + variable["west"]
    return x


def _give(values: "Values", variable: "Spec", kind: str, z: float, width: float, ok: bool) -> None:
    name = variable["name"] + kind
    x = values[name] = _decode(variable, z)
    spread = _decode(variable, z + width) - x if variable["form"] == "log" else None
    values[name + "_uncertainty"] = width * variable["sd"] if spread is None else spread
    values[name + "_flag"] = GOOD if ok else SUSPECT


class Kalman(Step):
    STATE = (
        "last_ms",
        "end_ms",  # of the step under way
        "x",  # the state predicted for it
        "root",  # the columns of that prediction's Cholesky factor
        "sums",
        "counts",
        "agreed",  # which variables have borne out their forecast in it
        "ages",  # the steps since each variable was read
        "doubts",  # the steps for which each one's reading out of range may still taint the state
        "longitudes",
    )

    def __init__(self, spec: "Spec") -> None:
        self.variables = spec["variables"]
        self.step_ms, self.max_gap_ms = spec["step_ms"], spec["max_gap"] * spec["step_ms"]
        self.m0, k = spec["m0"], len(spec["m0"])
        self.A, self.Q, self.C, self.P0, self.loadings = (
            _rows(spec[key], k) for key in ("A", "Q", "C", "P0", "loadings")
        )
        self.R = _rows(spec["R"], len(self.C))
        self.noise = _rows(spec["noise"], len(self.loadings))
        self.reading_sd = [sqrt(dot(row, row)) for row in self.noise]
        self._rooted: Matrix | None = None
        self._start(0)
        self.last_ms: int | None = None

    def run(self, values: "Values", time_ms: int) -> int:
        gone_back = time_ms < self.end_ms - 2 * self.step_ms
        if self.last_ms is None or gone_back or time_ms - self.last_ms > self.max_gap_ms:
            self._start(time_ms)
        self.last_ms = time_ms
        while time_ms >= self.end_ms:
            self._end_step()
        z = [self._encode(i, values[v["name"]]) for i, v in enumerate(self.variables)]
        seen = [i for i, a in enumerate(z) if a == a]
        self._factor(seen)
        prior, shifts, surprise = self._prior, {}, NAN
        for i in seen:
            if abs(z[i]) <= ABSURD:
                self.sums[i] += z[i]
                self.counts[i] += 1
                if abs(z[i] - prior[i]) < AGREEMENT * self._prior_sd[i]:
                    self.agreed[i] = 1
                if not self.variables[i]["low"] <= z[i] <= self.variables[i]["high"]:
                    self.doubts[i] = MEMORY + 1
        doubt = any(self.doubts)
        if seen:
            squares, shift = _substitute(self._columns, [z[i] - prior[i] for i in seen])
            shifts, surprise = dict(zip(self._unseen, shift)), sqrt(squares / len(seen))
        values["surprise"], values["surprise_flag"] = surprise, SUSPECT if doubt else GOOD
        for i, variable in enumerate(self.variables):
            name, (forecast, filled, ahead) = variable["name"], variable["widths"]
            count, sd = self.counts[i], self._prior_sd[i]
            recent = not doubt and self.ages[i] < MEMORY
            current = not doubt and (recent or count > 0)
            _give(values, variable, "_forecast", prior[i], forecast * sd, recent)
            values[name + "_surprise"] = (z[i] - prior[i]) / sd
            if i in seen:
                _give(values, variable, "_filled", z[i], filled * self.reading_sd[i], True)
                values[name + "_filled"] = values[name]
            elif count:
                mean = self.sums[i] / count
                _give(values, variable, "_filled", mean, filled * self.reading_sd[i], current)
            else:
                mean = prior[i] + shifts.get(i, 0.0)
                _give(values, variable, "_filled", mean, filled * self._sd[i], current)
            j = i + len(z)
            if j < len(prior):
                mean = prior[j] + shifts.get(j, 0.0)
                _give(values, variable, "_ahead", mean, ahead * self._sd[j], current)
        return GOOD

    def _start(self, time_ms: int) -> None:
        p = len(self.variables)
        self.end_ms = time_ms + self.step_ms - self.step_ms // 2
        self.x = list(self.m0)
        self.root = [list(column) for column in zip(*self.P0)]
        self.sums, self.counts, self.agreed, self.doubts = [0.0] * p, [0] * p, [0] * p, [0] * p
        self.ages = [MEMORY - 1] * p  # nothing is overdue until the first step ends
        self.longitudes = [variable["center"] for variable in self.variables]

    def _encode(self, i: int, x: float) -> float:
        variable = self.variables[i]
        if variable["form"] == "log":
            x = log(x) if x > 0 else NAN
        elif variable["form"] == "longitude":
            if not -360 <= x <= 360:
                return NAN
            x = self.longitudes[i] = x + 360 * round((self.longitudes[i] - x) / 360)
        return (x - variable["center"]) / variable["sd"]

    def _spread(self, row: "Sequence[float]") -> "list[float]":
        row = list(row)
        return [dot(row, column) for column in self.root]

    def _end_step(self) -> None:
        """Take in the step's means and predict the next state, in one factorisation."""
        p, seen = len(self.C), [i for i, count in enumerate(self.counts) if count]
        rows = [self._spread(self.C[i]) + list(self.R[i][: i + 1]) for i in seen]
        for j, row in enumerate(self.A):
            rows.append(self._spread(row) + [0.0] * p + list(self.Q[j][: j + 1]))
        columns = _eliminate(rows, len(rows))
        errors = [self.sums[i] / self.counts[i] - dot(self.C[i], self.x) for i in seen]
        shift = _substitute(columns, errors)[1]
        self.x = [dot(row, self.x) + a for row, a in zip(self.A, shift)]
        self.root = [[0.0] * j + column for j, column in enumerate(columns[len(seen) :])]
        self.ages = [0 if n else min(age + 1, MEMORY) for n, age in zip(self.counts, self.ages)]
        pairs = zip(self.agreed, self.doubts)
        self.doubts = [
            0 if agreed and left <= MEMORY else max(left - 1, 0) for agreed, left in pairs
        ]
        self.sums, self.counts, self.agreed = [0.0] * p, [0] * p, [0] * p
        self.end_ms += self.step_ms

    def _factor(self, seen: "list[int]") -> None:
        """Prepare for samples with these readings. Most samples of a step find it done."""
        if self._rooted is not self.root:
            self._rooted = self.root
            self._seen: list[int] | None = None
            self._prior = [dot(row, self.x) for row in self.loadings]
            self._rows = [self._spread(a) + list(b) for a, b in zip(self.loadings, self.noise)]
            self._prior_sd = [sqrt(dot(row, row)) for row in self._rows]
        if seen != self._seen:
            self._seen = seen
            self._unseen = [i for i in range(len(self._rows)) if i not in seen]
            rows = [self._rows[i][:] for i in seen + self._unseen]
            self._columns = _eliminate(rows, len(seen))
            self._sd = {i: sqrt(dot(row, row)) for i, row in zip(self._unseen, rows[len(seen) :])}


STEP = Kalman
