import pandas as pd

import seatrue
from rig.node import through_node
from scores.bias import SWIMS_INPUTS, SWIMS_TRAINING_ROWS
from seatrue.bias import GamBias


def test_the_real_tow_goes_through_a_pty_and_mosquitto_into_the_store(data, broker, tmp_path):
    path = data / "tables" / "swims.csv"
    table = seatrue.read(path)
    model = GamBias("mz32", SWIMS_INPUTS, "time").fit(table[:SWIMS_TRAINING_ROWS])
    seatrue.convert(model, tmp_path / "b")
    header, *lines = path.read_text().splitlines()
    fields = header.split(",")
    stored = through_node(tmp_path, broker.url, lines, fields, [tmp_path / "b"], time_field="time")

    printed = pd.read_csv(tmp_path / "store.csv", dtype=str, keep_default_na=False)
    assert list(printed[["time_raw", *fields[1:]]].agg(",".join, axis=1)) == lines
    host = model.outputs(table)
    tolerance = 1e-4 * table["mz32"].std()
    pd.testing.assert_frame_equal(
        stored[list(host)], host, check_dtype=False, rtol=0, atol=tolerance
    )
