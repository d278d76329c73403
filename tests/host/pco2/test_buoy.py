import numpy as np
import pandas as pd

import seatrue
from rig.node import through_node
from seatrue.pco2 import AirSeaFlux, simulate


def test_a_mooring_with_no_co2_sensor_reports_pco2_and_flux(model, broker, tmp_path):
    time = pd.date_range("2020-01-01", periods=40, freq="9D", tz="UTC")
    place = {"lat": -47.0, "lon": 142.0}
    state = simulate.state(time.as_unit("ms").asi8, *map(np.array, place.values()))
    rows = pd.DataFrame({"time": time, **state}).drop(columns=["xco2", "fco2", "ice"])
    rows.loc[5, "sst"] = 33
    host = rows.join(model.outputs(rows.assign(**place)))
    flux = AirSeaFlux(constants={"xco2": 411}).fit(host)
    host = host.join(flux.outputs(host))
    bundles = [tmp_path / "flux.bundle", tmp_path / "pco2.bundle"]
    for fitted, bundle in zip((flux, model), bundles, strict=True):
        seatrue.convert(fitted, bundle)

    lines = rows.to_csv(header=False, index=False, date_format="%FT%TZ").splitlines()
    settings = {"time_field": "time", "constants": place}
    got = through_node(tmp_path, broker.url, lines, list(rows), bundles, **settings)

    good = host.flux_flag == 1
    assert good.sum() == 39
    assert got.flux_flag.tolist() == host.flux_flag.tolist()
    for name, tolerance in [("fco2_predicted", 0.5), ("flux", 0.15), ("flux_uncertainty", 0.05)]:
        np.testing.assert_allclose(got[name][good], host[name][good], atol=tolerance)
    assert abs((got.fco2_predicted - state["fco2"])[good].mean()) < 3
