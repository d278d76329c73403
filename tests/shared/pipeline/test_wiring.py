import pytest

from rig.pipeline import DryNode, nmea, started, sum_bundle
from seatrue_shared.errors import SeatrueError

FAST = {"fields": ["signal"]}
SLOW = {"name": "ctd", "fields": [{"name": "temp", "unit": "degC", "valid": [0, 40]}, "salt"]}
FIX = nmea("GPGGA,120000,4830.00,N,00015.00,E,1,08,1.0,2.0,M,,M,,")


def test_a_slow_instrument_feeds_a_fast_ones_model_within_a_limit_on_age():
    model = {
        "bundle": sum_bundle("signal_corrected", "temp", "salt", "signal"),
        "max_age_s": {"temp": 5},
    }
    node = DryNode([SLOW, FAST], [model])
    node.feed(1, 0)
    node.feed("10.0,30", 1, "ctd")
    for second in (2, 6, 6.1, 51.1):
        node.feed(1, second)
    assert node.column("signal_corrected") == [None, 41, 41, 41, None]
    assert node.column("signal_corrected_flag") == [9, 1, 1, 3, 9]
    assert node.column("temp") == [None, "10.0", "10.0", "10.0", None]
    assert node.column("salt_flag") == [9, 1, 1, 1, 1]
    assert node.column("signal_corrected", "ctd") == [None]


def test_another_instruments_bad_flag_reaches_the_output():
    node = DryNode([FAST, SLOW], [{"bundle": sum_bundle("y", "signal", "temp"), "instrument": "a"}])
    node.feed("99,30", 0, "ctd")
    assert node.feed(1)["y_flag"] == 4


def test_a_model_takes_anothers_output_and_uncertainty_in_whatever_order_they_are_listed():
    models = [sum_bundle("z", "y", "y_uncertainty"), sum_bundle("y", "temp", "salt")]
    node = DryNode([SLOW], models)
    assert node.feed("10,30", 0, "ctd")["z"] == 40.5
    assert node.feed("99,30", 1, "ctd")["z_flag"] == 4
    assert node.records[0].bundles == tuple(started(data)[0].id for data in reversed(models))


def test_inputs_are_named_where_two_instruments_have_them():
    other = {"name": "b", "fields": ["signal"]}
    model = {"bundle": sum_bundle("y", "signal", "Other (V)"), "inputs": {"Other (V)": "b.signal"}}
    node = DryNode([FAST, other], [model | {"instrument": "a"}])
    node.feed(5, 0, "b")
    values = node.feed(1)
    assert (values["signal"], values["b.signal"], values["y"]) == ("1", "5", 6)


def test_names_and_units_may_be_spelt_otherwise_and_optional_inputs_left_out():
    inputs = [{"name": "Temp (°C)", "unit": "°C"}, "lat"]
    node = DryNode([SLOW | {"constants": {"lat": 44}}], [sum_bundle("y", *inputs)])
    assert node.feed("10,30", 0, "ctd")["y"] == 54
    node.pipeline.use([started(sum_bundle("y", "temp", {"name": "absent", "optional": True}))])
    assert node.feed("10,30", 1, "ctd")["y_flag"] == 9  # a sum, unlike a real model, needs it


def test_a_gps_gives_every_record_its_position_and_join_adds_other_fields():
    node = DryNode([FAST, {"name": "gps", "format": "nmea"}, SLOW | {"join": ["signal"]}])
    node.feed(FIX, 0, "gps")
    node.feed(nmea("GPHDT,218.26,T"), 0, "gps")
    assert node.feed(7, 1) == {
        "signal": "7",
        "lat": 48.5,
        "lat_flag": 1,
        "lon": 0.25,
        "lon_flag": 1,
    }
    assert node.feed("10,30", 2, "ctd")["signal"] == "7"
    assert node.feed(7, 100)["lat_flag"] == 3
    assert node.pipeline.units()["a"]["lat"] == "degrees_north"


@pytest.mark.parametrize(
    "fields",
    [
        [{"name": "counts", "size": 3, "wavelengths": [498, 500, 502]}],
        ["Wave_498", "500", "502.0 nm"],
    ],
)
def test_a_spectrums_channels_are_picked_by_wavelength(fields):
    spectrum = {"name": "spectrum", "size": 2, "wavelengths": [500, 502]}
    assert DryNode([{"fields": fields}], [sum_bundle("y", spectrum)]).feed("1,2,4")["y"] == 6


@pytest.mark.parametrize(
    ("models", "message"),
    [
        ([sum_bundle("y", "signl")], "no field 'signl'. Did you mean 'signal'"),
        ([sum_bundle("y", {"name": "temp", "unit": "K"})], "fitted in K, and temp is in degC"),
        ([{"bundle": sum_bundle("y", "salt"), "instrument": "a"}], "could be ctd.salt or b.salt"),
        ([{"bundle": sum_bundle("y", "temp"), "inputs": {"tmp": "x"}}], "no input 'tmp'"),
        ([{"bundle": sum_bundle("y", "temp"), "instrument": "cdt"}], "no instrument 'cdt'"),
        ([sum_bundle("y", {"name": "signal", "size": 4})], "needs 4 values, and signal has 1"),
        ([sum_bundle("y", "z"), sum_bundle("z", "y")], "wait for each other"),
        ([sum_bundle("y", "temp")] * 2, "has a column 'y' already"),
    ],
)
def test_a_model_that_does_not_fit_is_explained(models, message):
    with pytest.raises(SeatrueError, match=message):
        DryNode([FAST, SLOW, {"name": "b", "fields": ["salt"]}], models)


def test_no_column_of_the_nodes_hides_a_field():
    with pytest.raises(SeatrueError, match="adds a column 'x_flag'"):
        DryNode([{"fields": [{"name": "x", "valid": [0, 1]}, "x_flag"]}])


def test_a_new_bundle_inherits_its_models_settings_and_a_misfit_changes_nothing():
    node = DryNode([FAST], [{"bundle": sum_bundle("y", "x"), "inputs": {"x": "signal"}}])
    with pytest.raises(SeatrueError, match="no field 'depth'"):
        node.pipeline.use([started(sum_bundle("y", "depth"))])
    assert node.feed(2)["y"] == 2
    node.pipeline.use([started(sum_bundle("y", "x", "signal"))])
    assert node.feed(2)["y"] == 4


def test_a_model_that_raises_costs_no_raw_value_and_one_alarm():
    node = DryNode([FAST], [sum_bundle("y", "signal")])
    node.pipeline.models[0][1].run = lambda *_: 1 / 0
    node.feed(1)
    assert node.feed(2) == {"signal": "2", "y": None, "y_uncertainty": None, "y_flag": 9}
    assert len(node.alarms) == 1


def test_a_departure_raises_an_alarm_as_it_begins():
    node = DryNode([FAST], [sum_bundle("ph_departed", "signal")])
    for departed in (0, 1, 1, 0):
        node.feed(departed)
    assert [alarm[:16] for alarm in node.alarms] == ["ph_departed is 1"]
