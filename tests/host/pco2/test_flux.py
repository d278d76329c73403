import json

import numpy as np
import pandas as pd
import pytest

import seatrue
from scores import pco2 as scores
from seatrue import SeatrueError
from seatrue.pco2 import AirSeaFlux
from seatrue_shared import seawater


@pytest.fixture
def buoy():
    return pd.DataFrame(
        {
            "sst": [8.0, -1.0, 20.0],
            "salinity": 35.0,
            "pressure_hpa": 1000.0,
            "xco2": 400.0,
            "fco2": [350.0, 420.0, 370.0],
            "wind": [10.0, 7.0, 4.0],
            "ice": [0.0, 0.5, 0.0],
        }
    )


def flux(table, **settings):
    return AirSeaFlux(**settings).fit(table).predict(table)


def test_published_values(data):
    assert scores.check_value_error() < 0.002
    assert scores.takahashi_totals() == pytest.approx(scores.TAKAHASHI_PGC, rel=0.005)
    air, sea = scores.imos_errors()
    assert air < 0.02
    assert sea < 3


@pytest.mark.parametrize(
    ("name", "scale", "offset", "unit", "guess"),
    [
        ("sst", 1, 273.15, "kelvin", "K"),
        ("pressure_hpa", 100, 0, "Pa", "Pa"),
        ("pressure_hpa", 1 / 1013.25, 0, "atm", "atm"),
        ("ice", 100, 0, "percent", "%"),
        ("xco2", 1e-6, 0, "mol mol-1", "mol/mol"),
        ("fco2", 0.101325, 0, "Pa", "Pa"),
    ],
)
def test_another_unit_is_converted_if_stated_and_else_refused(
    buoy, name, scale, offset, unit, guess
):
    other = buoy.assign(**{name: buoy[name] * scale + offset})
    with pytest.raises(SeatrueError, match=f"'{name}' runs from .* If it is in {guess},"):
        flux(other)
    np.testing.assert_allclose(flux(other, units={name: unit}), flux(buoy))
    other.attrs["units"] = {name: unit}
    np.testing.assert_allclose(flux(other), flux(buoy))


@pytest.mark.parametrize(
    ("units", "message"),
    [
        ({"sst": "K"}, "If it is in °C"),
        ({"ice": "%"}, "never passes 1"),
        ({"wind": "m2 s-2"}, "no unit of wind"),
    ],
)
def test_a_wrong_label_is_refused(buoy, units, message):
    buoy.attrs["units"] = units
    with pytest.raises(SeatrueError, match=message):
        flux(buoy)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"gamma": 0.3, "mean_transfer": 16}, "not both"),
        ({"gamma": 25.1}, "gamma from"),
        ({"columns": {"sal": "sst"}}, "no quantity 'sal'"),
        ({"constants": {"pressure_hpa": 101325}}, "If it is in Pa"),
        ({"transfer": "w14"}, "no transfer relation"),
    ],
)
def test_bad_settings(buoy, settings, message):
    with pytest.raises(SeatrueError, match=message):
        flux(buoy, **settings)


def test_one_atmosphere_is_never_assumed(buoy):
    with pytest.raises(SeatrueError, match="needs pressure_hpa"):
        flux(buoy.drop(columns="pressure_hpa"))
    given = flux(buoy.drop(columns="pressure_hpa"), constants={"pressure_hpa": 1000})
    np.testing.assert_allclose(given, flux(buoy))


def test_one_impossible_or_doubtful_value_marks_its_own_row(buoy):
    buoy["sst"], buoy["ice"] = [281.0, -1.0, 20.0], np.nan
    assert AirSeaFlux().fit(buoy).outputs(buoy).flux_flag.tolist() == [9, 3, 1]


def test_each_form_of_sea_co2_gives_the_same_flux(buoy):
    rest, warm = buoy.drop(columns="fco2"), buoy.sst + 0.6
    pco2 = buoy.fco2 / seawater.fugacity_factor(buoy.sst, 1000)
    np.testing.assert_allclose(flux(rest.assign(pco2=pco2)), flux(buoy))
    pco2 = buoy.fco2 * np.exp(0.0423 * 0.6) / seawater.fugacity_factor(warm, 1010)
    rest = rest.assign(equilibrator_temp=warm, equilibrator_hpa=1010)
    dry = seawater.mole_fraction(pco2, warm, 35, 1010)
    np.testing.assert_allclose(flux(rest.assign(xco2_water=dry)), flux(buoy))
    np.testing.assert_allclose(flux(rest.assign(xco2_water_wet=pco2 * 1013.25 / 1010)), flux(buoy))
    np.testing.assert_allclose(flux(rest.assign(fco2=buoy.fco2)), flux(buoy))  # not cooled twice


def test_transfer_velocity_options(buoy):
    np.testing.assert_allclose(flux(buoy, gamma=0.502), 2 * flux(buoy))
    np.testing.assert_allclose(flux(buoy, wind_height=4) / flux(buoy), 1.188, atol=1e-3)
    scaled = AirSeaFlux(mean_transfer=16).fit(buoy).outputs(buoy)
    assert scaled.transfer_velocity.mean() == pytest.approx(16)


def test_a_cool_skin_draws_down_about_two_microatmospheres(buoy):
    plain = AirSeaFlux().fit(buoy).outputs(buoy)
    cooled = flux(buoy, cool_skin=True)
    shift = (cooled - plain.flux) / (plain.flux / plain.delta_fco2)
    assert shift.between(-3, -1.9).all()
    seen_from_above = buoy.assign(sst=buoy.sst - 0.17)
    np.testing.assert_allclose(flux(seen_from_above, cool_skin=True, skin_sst=True), cooled)


def test_an_estimate_brings_its_uncertainty(buoy):
    estimated = buoy.rename(columns={"fco2": "fco2_predicted"})
    estimated = estimated.assign(fco2_predicted_uncertainty=40.0, fco2_predicted_flag=[1, 3, 1])
    got = AirSeaFlux().fit(estimated).outputs(estimated)
    expected = got.flux.abs() * np.hypot(0.33, 40 / got.delta_fco2)
    np.testing.assert_allclose(got.flux_uncertainty, expected)
    assert got.flux_flag.tolist() == [1, 3, 1]


def test_the_command_samples_grids_at_the_rows(cli, folder, tmp_path, buoy):
    rows = buoy.drop(columns="wind").assign(time="2015-03-16T12:00Z", lat=-52.5, lon=2.5)
    rows.to_csv(tmp_path / "in.csv", index=False)
    wind = f"wind_squared={folder}/ocean.nc:wind_squared"
    cli("flux", tmp_path / "in.csv", "--grid", wind, "--out", tmp_path / "out.csv")
    got = pd.read_csv(tmp_path / "out.csv")
    assert got.wind_squared.between(115, 125).all()
    np.testing.assert_allclose(got.flux, flux(buoy.assign(wind=got.wind_squared**0.5)))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--grid", "seaice={nc}:ice"], "no quantity or input 'seaice'"),
        (["--column", "sst=temp"], "no variable 'temp'"),
        (["--save", "{nc}.model"], "made from a table"),
    ],
)
def test_mistakes_with_grids_are_named(cli, folder, tmp_path, arguments, message):
    arguments = [argument.format(nc=folder / "ocean.nc") for argument in arguments]
    with pytest.raises(SeatrueError, match=message):
        cli("flux", folder / "ocean.nc", *arguments, "--out", tmp_path / "flux.nc")


@pytest.mark.micropython
def test_a_board_gives_the_hosts_flux(cli, micropython, tmp_path, buoy):
    rows = pd.concat([buoy, buoy.assign(ice=np.nan), buoy.assign(fco2=[-5, np.nan, 400])])
    rows = rows.drop(columns="xco2").rename(columns={"wind": "gill"})
    rows.to_csv(tmp_path / "in.csv", index=False)
    options = [
        "--column",
        "wind=gill",
        "--unit",
        "wind=knots",
        "--constant",
        "xco2=420",
        "--cool-skin",
    ]
    model, bundle, out = (tmp_path / name for name in ("model", "bundle", "out.csv"))
    cli("flux", tmp_path / "in.csv", *options, "--out", out, "--save", model)
    seatrue.convert(seatrue.load(model), bundle)
    script = f"""
import json
from seatrue_shared.bundle import Bundle
runner = Bundle(open({str(bundle)!r}, "rb").read()).start()
print(json.dumps([runner.run(0, row) for row in json.loads({rows.to_json(orient="records")!r})]))
"""
    board = pd.DataFrame(json.loads(micropython("-c", script)))
    np.testing.assert_allclose(board, pd.read_csv(out)[board.columns], rtol=1e-6)
    assert set(board.flux_flag) == {1, 3, 9}


def test_an_estimate_takes_its_own_uncertainty_and_not_the_measurements(table):
    rows = table[:20].assign(fco2_predicted=380.0, fco2_predicted_uncertainty=30.0)
    flux = AirSeaFlux(columns={"fco2": "fco2_predicted"})
    beside = rows.assign(fco2_uncertainty=2.0)
    pd.testing.assert_frame_equal(flux.fit(beside).outputs(beside), flux.fit(rows).outputs(rows))


def test_earlier_fluxes_stay_however_often_it_is_run(cli, table, tmp_path):
    table[:20].assign(flux=1.0, flux_before=2.0).to_csv(tmp_path / "in.csv", index=False)
    cli("flux", tmp_path / "in.csv", "--out", tmp_path / "out.csv")
    got = pd.read_csv(tmp_path / "out.csv")
    assert (got.flux_before_before[0], got.flux_before[0]) == (1, 2)
