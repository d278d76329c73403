import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import seatrue
from scores import spectral as scores
from seatrue import SeatrueError
from seatrue.channels import find_channels
from seatrue.spectral import SpectralCalibration
from seatrue.spectral.simulate import example
from seatrue.spectral.splits import SPLITS, held_out_rows, inseparable
from seatrue.validation import rms

TABLE, NEW = example(0, rows=60, channels=48), example(1, rows=300, channels=48)
CHANNELS = list(TABLE.columns[2:])
X, Y = TABLE[CHANNELS].to_numpy(), TABLE.nitrate.to_numpy()


def quick(table=TABLE, method="auto-linear", **options):
    return SpectralCalibration(method, "nitrate", **{"split": None} | options).fit(table)


@pytest.fixture(scope="module")
def model():
    return SpectralCalibration(target="nitrate").fit(TABLE)


def test_the_default_beats_pls_on_real_spectra(data):
    cases = scores.measure("auto")
    assert len(cases) == 18
    assert scores.geometric_mean(cases.ratio) <= 0.66
    assert cases.ratio.max() <= 1.35
    assert 0.87 < cases.coverage.mean() < 0.94
    assert cases.good.mean() > 0.98


def test_scores_are_of_fits_that_never_saw_every_third_row(model):
    held = np.arange(60) % 3 == 2
    assert list(model.scores_.index) == [
        "auto",
        "auto-linear",
        "psr",
        "psr-nas",
        "pls",
        "pcr",
        "ridge",
    ]
    for method, row in model.scores_.iterrows():
        alone = quick(TABLE[~held], method)
        predicted = alone.predict(TABLE)
        errors = predicted - Y
        r, rmsep = np.corrcoef(predicted[held], Y[held])[0, 1], rms(errors[held])
        expected = [rms(errors[~held]), alone.rmsecv_, rmsep, r, Y[held].std(ddof=1) / rmsep]
        assert row.tolist() == pytest.approx([*expected, errors[held].mean()])
    assert model.predict(NEW) == pytest.approx(quick(method="auto").predict(NEW))


def test_a_saved_model_predicts_and_reports_alike(model, tmp_path):
    model.save(tmp_path / "m")
    loaded = seatrue.load(tmp_path / "m")
    pd.testing.assert_frame_equal(loaded.outputs(NEW), model.outputs(NEW))
    page = loaded.report().html()
    assert page.count("<img") == 3
    for word in ("RMSECV against λ and h", "psr-nas", "RPD", "selectivity", "detection limit"):
        assert word in page


def test_unlike_spectra_are_suspect_and_keep_their_value(model):
    assert (model.outputs(NEW).nitrate_predicted_flag == 1).mean() > 0.97
    x = np.tile(X.mean(axis=0), (5, 1))
    x[1, 20:24] += 0.003  # a band that no sample had
    x[2] += 10 * np.std(X[:, -1]) * 250 / model.wavelengths_  # more of the usual particles
    x[3] = 0
    x[4, 7] = np.nan
    value, _, flag = model.outputs(x).to_numpy().T
    assert flag.tolist() == [1, 3, 3, 3, 9]
    assert np.isfinite(value).tolist() == [True] * 4 + [False]
    beyond = model.distances(x) > 1
    assert beyond[1:3].to_numpy().tolist() == [[False, True], [True, False]]


def test_a_spoilt_calibration_spectrum_is_named_and_does_not_set_the_limits():
    table = TABLE.copy()
    table.loc[11, CHANNELS] += np.sin(np.linspace(0, 6, 48))
    fitted = quick(table)
    assert "but fitted: data rows 12." in " ".join(fitted.report().summary)
    assert fitted.outputs(table).nitrate_predicted_flag[11] == 3


@pytest.mark.parametrize("spike", [2, 9999, 1e200])
def test_a_spike_in_a_calibration_spectrum_does_not_reach_the_fit(spike):
    table = TABLE.copy()
    table.loc[[3, 4], CHANNELS[20]] = spike
    fitted = quick(table)
    assert "far from all others: data rows 4, 5." in " ".join(fitted.report().summary)
    assert fitted.predict(NEW) == pytest.approx(quick(TABLE.drop(index=[3, 4])).predict(NEW))


@given(
    st.sampled_from(["{}", "Wave_{}", "{} nm", "X{}", "Abs ({}nm)", " {}NM ", "{} cm-1"]),
    st.lists(st.integers(1900, 25000), min_size=4, max_size=9, unique=True),
    st.sampled_from(".,"),
)
def test_channels_are_found_by_name(pattern, tenths, mark):
    names = [pattern.format(f"{t / 10:g}".replace(".", mark)) for t in tenths]
    table = pd.DataFrame(columns=["NO3", "NO2", *names, "mz5", "mz18", "mz32", "time"])
    assert find_channels(table) == dict(zip(names, np.array(tenths) / 10, strict=True))


def test_channels_match_by_wavelength_whatever_their_names_and_order(model):
    renamed = NEW[CHANNELS[::-1]].rename(columns=lambda name: f"Wave_{float(name):.2f}")
    assert model.predict(renamed.assign(Wave_900=1.0)) == pytest.approx(model.predict(NEW))
    backwards = quick(TABLE[["nitrate", *CHANNELS[::-1]]], "auto")
    assert backwards.predict(NEW) == pytest.approx(model.predict(NEW), abs=0.02)


@pytest.mark.parametrize("method", ["auto", "psr-nas", "pls"])
def test_units_do_not_matter(method):
    plain = SpectralCalibration(method, split=None).fit(X, Y).predict(X)
    tiny = SpectralCalibration(method, split=None).fit(X * 1e-11, Y * 1e9).predict(X * 1e-11)
    assert tiny / 1e9 == pytest.approx(plain, abs=1e-3)


def test_it_works_with_scikit_learn():
    pipeline = make_pipeline(StandardScaler(), SpectralCalibration("pls", split=None))
    search = GridSearchCV(pipeline, {"spectralcalibration__components": [1, 5]}, cv=3).fit(X, Y)
    assert search.best_params_ == {"spectralcalibration__components": 5}
    assert search.score(NEW[CHANNELS].to_numpy(), NEW.nitrate) > 0.99


@pytest.fixture(scope="module")
def scans():
    """Four noisy scans of each sample, shuffled."""
    table = TABLE.loc[TABLE.index.repeat(4)].sample(frac=1, random_state=0)
    table[CHANNELS] += np.random.default_rng(0).normal(0, 2e-3, (240, 48))
    return table


def test_replicates_are_averaged_but_single_scans_are_trusted(scans):
    fitted = quick(scans, sample="bottle")
    means = scans.groupby("bottle", sort=False).mean()
    assert fitted.predict(NEW) == pytest.approx(quick(means).predict(NEW))
    assert fitted.findings_.noise == pytest.approx(2e-3, rel=0.05)
    single = NEW[CHANNELS] + np.random.default_rng(1).normal(0, 2e-3, (300, 48))
    value, width, flag = fitted.outputs(single).to_numpy().T
    assert np.mean(flag == 1) > 0.97
    assert np.mean(abs(value - NEW.nitrate) <= width) > 0.85


def test_undeclared_replicates_stay_in_one_fold(scans):
    assert quick(scans).rmsecv_ == pytest.approx(quick(scans, group="bottle").rmsecv_)
    assert "replicates" not in " ".join(quick(NEW.round({"nitrate": 0})).report().summary)


def test_replicates_of_some_samples_or_with_their_own_lab_values_stay_in_one_fold(scans):
    some = scans[(scans.index < 15) | ~scans.index.duplicated()]
    own = TABLE.loc[scans.index].assign(nitrate=scans.nitrate + np.arange(240) / 1e4)
    own[CHANNELS] += np.random.default_rng(0).normal(0, 1e-5, (240, 48))
    for table in (some, own):
        assert quick(table).rmsecv_ == pytest.approx(quick(table, group="bottle").rmsecv_)


def test_a_time_series_is_held_out_in_blocks_but_a_sorted_table_is_not():
    """The lab value wanders independently of the spectra, so any skill is a leak."""
    ratios = []
    for walks in np.random.default_rng(0).normal(size=(6, 150, 49)).cumsum(axis=1):
        x, y = walks[:, 1:], walks[:, 0]
        fitted = SpectralCalibration("ridge", split=None).fit(x, y)
        leaky = SpectralCalibration("ridge", split=None).fit(x, y, groups=np.arange(150))
        ratios.append(fitted.rmsecv_ / leaky.rmsecv_)
        assert "as in a time series" in " ".join(fitted.report().summary)
    assert np.mean(ratios) > 2
    standards = np.outer(np.arange(60), X[0])
    fitted = SpectralCalibration("ridge", split=None).fit(standards, np.arange(60))
    assert "time series" not in " ".join(fitted.report().summary)


@pytest.mark.parametrize("typed", [-999, 250])
def test_a_mistyped_lab_value_does_not_reach_the_fit(typed):
    row = abs(Y - 25).argmin()
    fitted = quick(TABLE.assign(nitrate=TABLE.nitrate.mask(TABLE.index == row, typed)))
    assert f"a spectrum that is not: data rows {row + 1}." in " ".join(fitted.report().summary)
    assert fitted.predict(NEW) == pytest.approx(quick(TABLE.drop(index=row)).predict(NEW))


def test_a_rich_sample_is_kept():
    rich = TABLE.assign(nitrate=np.exp(Y / 6))
    rich.loc[Y.argmax(), "nitrate"] *= 3
    assert quick(rich).report().summary[0].startswith("60 samples")


def test_strong_standards_are_kept_but_a_row_of_fill_values_is_not():
    rng = np.random.default_rng(0)
    y = np.r_[rng.uniform(0, 1, 37), 40, 80, 555]
    x = np.outer(y, np.hanning(48)) + rng.normal(0, 0.01, (40, 48))
    x[-1] = -555
    fitted = SpectralCalibration("ridge", split=None).fit(x, y)
    assert "far from all others: data rows 40." in " ".join(fitted.report().summary)
    assert fitted.predict(60 * np.hanning(48)[None]) == pytest.approx(60, abs=0.05)


def test_lab_values_beside_the_wrong_spectra_draw_a_warning(model):
    assert "hardly better" in quick(TABLE.assign(nitrate=np.roll(Y, 1))).report().summary[-1]
    assert "hardly better" not in model.report().summary[-1]


@pytest.mark.parametrize("kind", SPLITS)
def test_splits_hold_out_a_third_and_part_no_group_or_copy(kind):
    x, groups = np.vstack([X, X[:1]]), np.append(np.arange(60) // 2, 99)
    held = held_out_rows(kind, x, inseparable(x, groups), seed=0)
    assert held[:60].sum() == 20
    assert held[0] == held[60]
    assert (held[:60:2] == held[1::2]).all()


def test_empty_cells_cost_a_row_and_dead_channels_cost_none():
    table = TABLE.astype({CHANNELS[5]: object})
    table.loc[3, "nitrate"], table.loc[4, CHANNELS[5]], table[CHANNELS[-1]] = np.nan, "?", np.nan
    table["nitrate_flag"] = np.where(table.index == 5, 4, 1)
    fitted, clean = quick(table), quick(TABLE.drop(index=[3, 4, 5], columns=CHANNELS[-1]))
    assert fitted.predict(NEW) == pytest.approx(clean.predict(NEW))
    assert "being often empty: 305." in " ".join(fitted.report().summary)


@pytest.mark.parametrize("channels", [3, 6, 48])
def test_the_smallest_table_fits_with_every_method(channels):
    fitted = quick(example(rows=8, channels=channels), "psr-nas", split="third")
    assert np.isfinite(fitted.scores_.RMSEP).all()


def test_spectra_of_rank_two_without_noise_fit_exactly():
    x = np.column_stack([Y, X[:, 0]]) @ X[:2]
    fitted = SpectralCalibration().fit(x[:45], Y[:45])
    assert fitted.scores_.RMSEP.max() < 1e-3
    assert fitted.predict(x[45:]) == pytest.approx(Y[45:], abs=1e-3)
    with pytest.raises(SeatrueError, match="rank of the spectra, which is 2"):
        SpectralCalibration("pls", components=3).fit(x, Y)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (NEW[CHANNELS].rename(columns=lambda nm: float(nm) + 0.5), "at other wavelengths"),
        (example(channels=96), "needs 48 channels from 210 to 305, and the table has 96"),
        (NEW.drop(columns=CHANNELS[-2:]), "Channels are missing: 302.979, 305"),
        (NEW.assign(**{"305": np.nan}), "missing in every row: 305"),
        (X[:, 1:], "have 47 channels, and the model takes 48"),
        (NEW[["bottle"]], "No spectrum is among the columns 'bottle'"),
    ],
)
def test_other_spectra_are_refused(model, table, message):
    with pytest.raises(SeatrueError, match=message):
        model.predict(table)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (TABLE[:5], {}, "Too few samples: 5 different spectra"),
        (TABLE.loc[[0, 1, 2] * 9], {}, "Too few samples: 3 different"),
        (TABLE.assign(nitrate=np.nan), {}, "lack of a sound lab value: 60"),
        (TABLE.assign(nitrate=2), {}, "Every lab value is 2"),
        (TABLE[:20], {"method": "pls", "components": 19}, "rank of the spectra, which is 18"),
        (TABLE, {"method": "pcr", "components": 49}, "which is 48"),
        (TABLE, {"method": "psr-nas", "components": 70}, "70 components are more than the rank"),
        (TABLE, {"method": "pls", "components": 0}, "whole number, 1 or more"),
        (TABLE, {"components": 3}, "no setting components. Leave it out, or use psr-nas, pls"),
        (TABLE, {"method": "psr", "basis_size": 49}, "at most 48"),
        (TABLE, {"method": "ridge", "penalty": -1}, "above zero"),
        (TABLE, {"method": "psrnas"}, "Did you mean 'psr-nas'"),
        (TABLE, {"derivative": 1, "window": 8}, "Make it odd"),
        (TABLE, {"wavelength_range": (400, 700)}, "holds 0 of the table's 48 channels"),
        (TABLE, {"split": "group"}, "needs groups"),
        (TABLE.assign(g=[1, 2] * 30), {"group": "g", "split": "group"}, "form 2 groups"),
        (TABLE.assign(g=1), {"group": "g"}, "leaving out the largest group"),
        (TABLE.assign(**{c: -TABLE[c] for c in CHANNELS}), {"absorbance": True}, "not positive"),
        (TABLE.assign(**dict.fromkeys(CHANNELS, Y)), {"snv": True}, "all alike"),
        (TABLE.assign(**{"305.0": 1}), {}, "share a name or a wavelength"),
        (TABLE.join(TABLE[CHANNELS].add_prefix("dark ")), {}, "two sets of channels"),
    ],
)
def test_bad_calibrations_are_refused(table, options, message):
    with pytest.raises(SeatrueError, match=message):
        quick(table, **options)
