import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrue_shared import seawater

WATER = st.floats(-2, 35), st.floats(5, 40), st.floats(950, 1050)


def test_each_term_matches_the_check_values(data):
    t = pd.read_csv(data / "tables" / "co2_check_values.csv")
    terms = {
        "fugacity_factor": seawater.fugacity_factor(t.sst, t.pressure_hpa),
        "k0_per_kg": seawater.solubility_per_kg(t.sst, t.salinity),
        "k0_per_litre": seawater.solubility(t.sst, t.salinity),
        "vapour_atm": seawater.vapour_pressure(t.sst, t.salinity),
        "pco2_air": seawater.partial_pressure(t.xco2, t.sst, t.salinity, t.pressure_hpa),
        "schmidt_1992": seawater.schmidt_number(t.sst, 1992),
        "schmidt_2014": seawater.schmidt_number(t.sst),
        "k_cm_h": seawater.transfer_velocity(t.wind_squared, t.sst),
        "flux_mmol_m2_day": seawater.flux(t.k_cm_h, t.k0_per_litre, t.fco2 - t.fco2_air),
    }
    for name, values in terms.items():
        np.testing.assert_allclose(values, t[name], rtol=1e-6, err_msg=name)


def test_conversions_match_pyco2sys():
    import PyCO2SYS

    sst, salinity, pressure = (
        np.random.default_rng(0).uniform([-2, 5, 950], [35, 40, 1050], (50, 3)).T
    )
    oracle = PyCO2SYS.sys(
        400,
        None,
        9,
        None,
        temperature=sst,
        salinity=salinity,
        pressure_atmosphere=pressure / 1013.25,
    )
    pco2 = seawater.partial_pressure(400, sst, salinity, pressure)
    np.testing.assert_allclose(pco2, oracle["pCO2"], rtol=1e-6)
    fco2 = pco2 * seawater.fugacity_factor(sst, pressure)
    np.testing.assert_allclose(fco2, oracle["fCO2"], rtol=1e-6)


@given(*WATER)
def test_mole_fraction_undoes_partial_pressure(sst, salinity, pressure):
    pco2 = seawater.partial_pressure(410, sst, salinity, pressure)
    assert seawater.mole_fraction(pco2, sst, salinity, pressure) == pytest.approx(410)


@given(*WATER)
def test_single_precision_is_enough(sst, salinity, pressure):
    single = [np.float32(x) for x in (sst, salinity, pressure)]
    for formula, count in [(seawater.solubility, 2), (seawater.vapour_pressure, 2)]:
        got = formula(*single[:count])
        assert got.dtype == np.float32
        assert got == pytest.approx(formula(sst, salinity), rel=3e-5)


def test_ho_2006_is_stated_for_a_schmidt_number_of_600():
    k = seawater.transfer_velocity(100, 10, *seawater.TRANSFER["ho2006"])
    assert k == pytest.approx(26.6 * (600 / seawater.schmidt_number(10)) ** 0.5)


def test_wind_height_agrees_with_a_drag_coefficient_of_0_0013():
    # Wanninkhof's form of the neutral profile, with von Kármán's constant of 0.4.
    expected = 8 / (1 + 0.0013**0.5 / 0.4 * np.log(4 / 10))
    assert seawater.wind_at_10_m(8, 4) == pytest.approx(expected, rel=1e-4)
