"""Calibration cycles on a simulated CO2 sensor whose zero and gain drift for a week."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from rig.pipeline import DryNode
from scores import Row
from seatrue_shared.pipeline.schedule import Schedule

STEP_S, DAY_S = 30, 86_400
GASES = {"zero": 0, "span": 500}


class Week(NamedTuple):
    """`daily_error` is the RMS in ppm of each day, as `cycled` and as calibrated just `once`."""

    daily_error: pd.DataFrame
    cycles: int
    coverage: float
    good: float


def drifting_week(seed=0):
    """The zero creeps 2 ppm a day and the gain 0.5%, with noise of 0.3 ppm and a 40 s lag."""
    calibration = {"field": "co2", "every_s": DAY_S / 4, "flush_s": 300, "measure_s": 300}
    calibration["standard"] = [{"name": name, "value": value} for name, value in GASES.items()]
    node = DryNode([{"fields": ["co2"], "calibration": calibration}])
    follower = node.pipeline.instruments["a"].calibration
    schedule, random = Schedule(follower), np.random.default_rng(seed)
    seconds = np.arange(0, 7 * DAY_S, STEP_S)
    truth = 400 + 30 * np.sin(2 * np.pi * seconds / 44_700)
    in_cell = truth[0]
    for second, sea in zip(seconds.tolist(), truth, strict=True):
        in_cell += (GASES.get(schedule.state, sea) - in_cell) * (1 - np.exp(-STEP_S / 40))
        days = second / DAY_S
        node.feed(
            f"{in_cell * (1.03 + 0.005 * days) + 5 + 2 * days + random.normal(0, 0.3):.2f}", second
        )
        if state := schedule.due(1000 * second):
            follower.switch(state, 1000 * second)
    table = pd.DataFrame([r.values for r in node.records if r.source == "a"]).assign(truth=truth)
    table = table[table["co2_calibrated"].notna()]
    zeros, spans = (node.column("co2_" + name, "a-calibration") for name in ("zero", "span"))
    once = (table["co2"].astype(float) - zeros[0]) * spans[0]
    errors = pd.DataFrame({"cycled": table["co2_calibrated"], "once": once}).sub(
        table["truth"], axis=0
    )
    return Week(
        (errors**2).groupby(table.index * STEP_S // DAY_S).mean() ** 0.5,
        len(zeros),
        (errors["cycled"].abs() <= table["co2_calibrated_uncertainty"]).mean(),
        (table["co2_calibrated_flag"] == 1).mean(),
    )


def run():
    week = drifting_week()
    for day in (1, 4, 7):
        for how, error in week.daily_error.iloc[day - 1].items():
            yield Row(f"simulated drifting CO2 sensor, {how}: RMS error on day {day}, ppm", error)
    yield Row("simulated drifting CO2 sensor: share within the 90% interval", week.coverage)
