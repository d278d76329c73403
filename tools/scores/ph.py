"""pH on two estuary sondes. Every held-out row is predicted by a model fitted without it."""

from tempfile import TemporaryDirectory
from zipfile import ZipFile

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression

from rig import DATA
from scores import Row
from seatrue import read
from seatrue.ph import PhModel
from seatrue.ph.departure import episodes
from seatrue.validation import blocks, coverage, folds, rms

SITES = ("inlet", "creek")
STATIONS = ("fm", "pc", "pi", "ss")
DRIFT_A_DAY = 0.02
ROWS_A_DAY = 96


def load(site):
    return pd.read_csv(DATA / "tables" / f"ph_{site}.csv", parse_dates=["time"])


def blocked(table, **options):
    """Each of ten blocks is a new deployment: its model starts with an empty memory."""
    return pd.concat(
        PhModel(**options).fit(table.iloc[train]).outputs(table.iloc[test])
        for train, test in folds(blocks(len(table), 10))
    )


def linear_rmse(table):
    x, y = table.drop(columns=["time", "ph"]).to_numpy(), table.ph.to_numpy()
    errors = [
        LinearRegression().fit(x[train], y[train]).predict(x[test]) - y[test]
        for train, test in folds(blocks(len(y), 10))
    ]
    return rms(np.concatenate(errors))


def five_classes(table):
    """The table with the tails merged into its five fullest levels."""
    levels = table.ph.value_counts().index[:5]
    return table.assign(ph=table.ph.clip(levels.min(), levels.max()))


def majority_accuracy(table):
    ph = table.ph
    hits = [ph.iloc[test] == ph.iloc[train].mode()[0] for train, test in folds(blocks(len(ph), 10))]
    return 100 * pd.concat(hits).mean()


def drift(table):
    """Fit the first 70%. On the rest: false alarms, and days to flag a drift up and one down."""
    cut = len(table) * 7 // 10
    model, later = PhModel().fit(table[:cut]), table[cut:]
    days = (later.time - later.time.iloc[0]) / pd.Timedelta(days=1)
    healthy = model.outputs(later).ph_departed == 1
    delays = []
    for rate in (DRIFT_A_DAY, -DRIFT_A_DAY):
        departed = model.outputs(later.assign(ph=later.ph + rate * days)).ph_departed == 1
        delays.append(days[departed & ~healthy].min())
    return episodes(healthy.to_numpy()), days.max(), delays


def short_records(table, days):
    """Fit `days` of rows, every three weeks, and score the good rows of as many days after.

    Returns the mean coverage of the 90% interval, and the mean share of rows in a false alarm.
    """
    rows, shares = days * ROWS_A_DAY, []
    for start in range(0, len(table) - 2 * rows, 21 * ROWS_A_DAY):
        later = table[start + rows : start + 2 * rows]
        got = PhModel().fit(table[start : start + rows]).outputs(later)
        good = got[got.ph_predicted_flag == 1]
        if len(good):
            covered = coverage(good.ph_departure, good.ph_predicted_uncertainty)
            shares.append((covered, good.ph_departed.mean()))
    return np.mean(shares, axis=0)


def later_season(station):
    """Fit the first half of a sonde's year, as the reserve publishes it, and score the rest."""
    with ZipFile(DATA / "files" / "nerrs_gtm_2019.zip") as files, TemporaryDirectory() as folder:
        table = read(files.extract(f"gtm{station}wq2019.csv", folder))
    inputs = ["Sal", "Temp", "DO_mgl", "Depth"]
    table = table[["time", "pH", *inputs]]
    earlier, later = table[: len(table) // 2].dropna(), table[len(table) // 2 :].dropna()
    got = PhModel("pH").fit(earlier).outputs(later)
    linear = LinearRegression().fit(earlier[inputs], earlier.pH).predict(later[inputs])
    covered = coverage(got.pH_departure, got.pH_predicted_uncertainty)
    name = f"pH {station}, second half of the year"
    yield Row(f"{name}: linear regression, RMSE", rms(linear - later.pH))
    yield Row(f"{name}: default, RMSE", rms(got.pH_departure))
    yield Row(f"{name}: % within the 90% interval", 100 * covered)
    yield Row(f"{name}: % in an alarm", 100 * got.pH_departed.mean())


def run():
    for station in STATIONS:
        yield from later_season(station)
    ratios = []
    for site in SITES:
        table = load(site)
        got, linear = blocked(table), linear_rmse(table)
        errors = got.ph_predicted - table.ph
        ratios.append(rms(errors) / linear)
        yield Row(f"pH {site}: linear regression, RMSE", linear)
        yield Row(f"pH {site}: default, RMSE", rms(errors), "at most linear regression's")
        instant = blocked(table, memory=False).ph_predicted
        yield Row(f"pH {site}: default without memory, RMSE", rms(instant - table.ph))
        covered = coverage(errors, got.ph_predicted_uncertainty)
        yield Row(f"pH {site}: % within the 90% interval", 100 * covered)
        yield Row(f"pH {site}: % flagged good", 100 * (got.ph_predicted_flag == 1).mean())
        yield Row(f"pH {site}: false alarms, ten blocks", episodes(got.ph_departed.to_numpy() == 1))
        alarms, days, delays = drift(table)
        yield Row(f"pH {site}: false alarms in the last {days:.0f} days", alarms)
        for sign, delay in zip("+-", delays, strict=True):
            yield Row(f"pH {site}: days to flag a drift of {sign}{DRIFT_A_DAY} a day", delay)
        for length in (14, 30):
            covered, alarmed = 100 * short_records(table, length)
            yield Row(f"pH {site}: fitted on {length} days, % within the interval", covered)
            yield Row(f"pH {site}: fitted on {length} days, % in a false alarm", alarmed)
        merged = five_classes(table)
        yield Row(f"pH {site}: majority class, accuracy %", majority_accuracy(merged))
        for method in ("mlr", "softmax", "svm"):
            accuracy = 100 * (blocked(merged, method=method).ph_predicted == merged.ph).mean()
            target = "" if method == "mlr" else "about 10 above the majority class, or more"
            yield Row(f"pH {site}: {method}, accuracy %", accuracy, target)
            study = PhModel(method=method).fit(merged, repeats=10).study_
            shuffled = 100 * np.mean([skill.accuracy for skill in study.shuffled])
            yield Row(f"pH {site}: {method}, shuffled accuracy %", shuffled)
        for name, skill in study.without.items():
            lost = 100 * (study.blocked.accuracy - skill.accuracy)
            yield Row(f"pH {site}: svm, points lost without {name}", lost)
    yield Row("pH: RMSE over linear regression's", np.sqrt(np.prod(ratios)), "at most 0.93")
