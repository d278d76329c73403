"""A watch on any measured value beside an estimate of it: the `departure` step, and its limit."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from seatrue import columns, conversion
from seatrue.gate import input_flags
from seatrue.model import output_columns
from seatrue.ph.memory import HOUR_MS, fading_sums
from seatrue.program import Output, Program, Spec
from seatrue.storage import stored
from seatrue.timeline import in_time_order, usual_step_ms
from seatrue.validation import half_width, rms
from seatrue_shared.errors import SeatrueError
from seatrue_shared.flags import GOOD, SUSPECT
from seatrue_shared.steps import departure

_WINDOW_MS = 24 * HOUR_MS  # tides and daylight average out
_WINDOWS_IN_RECORD = 20
_DEVIATIONS = 3
_SPIKE = 4  # 90% intervals. One garbled cell must not set the limit.
_FEWEST_ROWS = 20


@stored("ph.departure")
@dataclass
class Departure:
    """Flags `measured` when its difference from `estimate`, averaged over a window, passes `limit`.

    The outputs are `<measured>_departure`, its flag, and `<measured>_departed`.
    """

    measured: str
    estimate: str
    limit: float
    window_ms: int

    @classmethod
    def learn(
        cls,
        measured: str,
        estimate: str,
        time_ms: np.ndarray,
        differences: np.ndarray,
        limit: float | None = None,
        hours: float | None = None,
        least: float = 0.0,
        widening: float = 1.0,
    ) -> "Departure":
        """Settle what is not given from the differences of a healthy period, in time order.

        The limit is three times the RMS of their running mean. A short record shows too little of
        the slow errors, so it is also at least the 90% interval of single differences.
        Later differences may be `widening` times larger. That excess is slow, and no mean hides it.
        """
        for name, value in (("limit", limit), ("window", hours)):
            if value is not None and not 0 < value < np.inf:
                raise SeatrueError(f"The departure {name} must be above 0, not {value}.")
        shortest = departure.SAMPLES_IN_WINDOW * usual_step_ms(time_ms)
        if not shortest:
            raise SeatrueError("All usable rows have the same time. Name another column of times.")
        if hours is None:
            window_ms = min(_WINDOW_MS, int(np.ptp(time_ms)) // _WINDOWS_IN_RECORD)
        else:
            window_ms = round(hours * HOUR_MS)
        window_ms = max(window_ms, shortest)
        if limit is None:
            single = half_width(differences)
            held = np.clip(differences, -_SPIKE * single, _SPIKE * single)
            running = pd.Series(held).ewm(
                halflife=pd.Timedelta(milliseconds=round(window_ms * np.log(2))),
                times=time_ms.astype("datetime64[ms]"),
            )
            slow = np.hypot(rms(running.mean()), np.sqrt(widening**2 - 1) * rms(held))
            limit = max(_DEVIATIONS * slow, widening * single, least)
        if not limit:
            raise SeatrueError(f"{measured!r} equals {estimate!r} in most rows. Give a limit.")
        return cls(measured, estimate, float(limit), window_ms)

    @classmethod
    def fit(
        cls,
        table: pd.DataFrame,
        time: str,
        measured: str,
        estimate: str,
        limit: float | None = None,
        hours: float | None = None,
    ) -> "Departure":
        """Learn from a table in which the pair was healthy, and the estimate was not trained."""
        measured, estimate = columns.find(table, measured), columns.find(table, estimate)
        if measured == estimate:
            raise SeatrueError(f"{measured!r} cannot be its own estimate. Name two columns.")
        order, time_ms = in_time_order(table, time)
        differences = (columns.numbers(table, measured) - columns.numbers(table, estimate))[order]
        flags = np.maximum(input_flags(table, measured), input_flags(table, estimate))[order]
        usable = np.isfinite(differences) & (flags == GOOD)
        if usable.sum() < _FEWEST_ROWS:
            raise SeatrueError(
                f"Only {usable.sum()} rows have a time, {measured!r} and {estimate!r}, all good. "
                f"Give at least {_FEWEST_ROWS}."
            )
        return cls.learn(measured, estimate, time_ms[usable], differences[usable], limit, hours)

    def __str__(self) -> str:
        return (
            f"{self.measured} is flagged when it keeps more than {self.limit:.3g} from "
            f"{self.estimate}, on average over {self.window_ms / HOUR_MS:.3g} h."
        )

    def step(self) -> Spec:
        return {
            "op": "departure",
            "measured": self.measured,
            "estimate": self.estimate,
            "difference": f"{self.measured}_departure",
            "departed": f"{self.measured}_departed",
            "limit": self.limit,
            "window_ms": self.window_ms,
        }

    def output_specs(self, sd: float, unit: str) -> list[Output]:
        step = self.step()
        return [
            Output(step["difference"], sd, self.limit / _DEVIATIONS, unit),
            Output(step["departed"], 1.0, 0.0, flagged=False),
        ]

    def alarms(self, time_ms: np.ndarray, differences: np.ndarray, flags: np.ndarray) -> np.ndarray:
        """Whether the pair has departed, for rows in time order. `flags` are the estimate's."""
        trusted = np.isfinite(differences) & (flags == GOOD)
        if not trusted.any():
            return trusted
        time_ms = time_ms[trusted]
        windows = np.diff(time_ms, prepend=time_ms[0]) / self.window_ms
        decay = np.exp(-np.minimum(windows, 1 / departure.SAMPLES_IN_WINDOW))
        most = departure.HELD_WITHIN * self.limit
        size = np.abs(fading_sums((1 - decay) * np.clip(differences[trusted], -most, most), decay))
        decided = (size > self.limit) | (size <= departure.CLEARED_WITHIN * self.limit)
        latest = np.maximum.accumulate(np.where(decided, np.arange(len(size)), 0))
        return np.r_[False, size[latest] > self.limit][np.cumsum(trusted)]

    def follow(
        self, time_ms: np.ndarray, differences: np.ndarray, flags: np.ndarray
    ) -> dict[str, np.ndarray]:
        """The step's outputs."""
        spec, alarm = self.step(), self.alarms(time_ms, differences, flags)
        flags = np.maximum(flags, np.where(alarm, SUSPECT, GOOD))
        return {
            **output_columns(spec["difference"], differences, None, flags),
            spec["departed"]: np.where(np.isfinite(differences), alarm, np.nan),
        }

    def write_bundle(
        self, table: pd.DataFrame, time: str, out: str | Path, target: str = "pi"
    ) -> conversion.Conversion:
        """Write a bundle of this step alone, with test vectors from `table`."""
        pair = columns.matrix(table, [self.measured, self.estimate])
        unit = columns.unit(table, self.measured)
        program = Program(
            "departure",
            [
                {"name": self.measured, "unit": unit, "watched": True},
                {"name": self.estimate, "unit": columns.unit(table, self.estimate)},
            ],
            [self.step()],
            # Single precision rounds the pair, however small their difference is.
            self.output_specs(max(self.limit, 1e-4 * float(np.nanmax(np.abs(pair)))), unit),
            time=columns.find(table, time),
        )
        order, _ = in_time_order(table, time)
        examples = table.iloc[order[np.isfinite(pair[order]).all(axis=1)][:_FEWEST_ROWS]]
        flags = [name for name in examples if str(name).casefold().endswith("_flag")]
        examples = examples.drop(columns=flags)  # test vectors carry none
        return conversion.write_bundle(program, examples, out, target)


def episodes(alarm: np.ndarray) -> int:
    """How often an alarm starts."""
    return int((np.diff(alarm.astype(int), prepend=0) == 1).sum())
