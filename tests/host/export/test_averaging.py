import pandas as pd
import pyarrow as pa
import pytest

from rig.stores import fill, readings, record
from seatrue.export import export
from seatrue.export.averaging import averaged
from seatrue.export.blocks import block, fields_of
from seatrue.fleet import Store


@pytest.mark.parametrize("size", [170, 5000])
def test_means_agree_with_pandas_however_the_rows_come(store, size):
    with Store(store) as opened:
        fields, whole = fields_of(opened.sources("tow")), opened.table("tow")
    blocks = [block(whole[i : i + size], fields, False) for i in range(0, len(whole), size)]
    means = pa.Table.from_batches(averaged(blocks, fields, 300_000)).to_pandas()
    means = means[means["source"] == "ctd"]
    sent = pd.DataFrame([one.values for one in readings(1200)]).astype(float)
    usable = sent["oxygen_corrected"].where(sent["oxygen_corrected_flag"] < 4)
    for name, values in (("temp", sent["temp"]), ("oxygen_corrected", usable)):
        assert means[name].tolist() == pytest.approx(
            values.groupby(sent.index // 300).mean().tolist()
        )
    assert means["oxygen_corrected_flag"].tolist() == [1, 1, 3, 1]
    assert means["oxygen_corrected_uncertainty"].tolist() == [1.25] * 4
    assert means["records_averaged"].tolist() == [300] * 4
    assert means["time"].dt.minute.tolist() == [0, 5, 10, 15]


def test_angles_valve_states_and_intervals_with_nothing_usable(tmp_path):
    names = "valve_state", "lon", "heading", "x", "x_flag"
    sent = [
        (0, "sample", "179", "350", "1", 4),
        (1, "sample", "-177", "20", None, 9),
        (2, "span", "10", "200", "400", 2),
        (60, "sample", None, "0", None, 9),
    ]
    fill(
        tmp_path / "s.db", "a", [record("s", t, dict(zip(names, v, strict=True))) for t, *v in sent]
    )
    export(tmp_path / "s.db", tmp_path / "a.csv", average="1min")
    means = (
        pd.read_csv(tmp_path / "a.csv")[list(names)].astype(object).fillna("").to_numpy().tolist()
    )
    assert means == [
        ["sample", -179, 5, "", 4],
        ["span", 10, 200, 400, 2],
        ["sample", "", 0, "", 9],
    ]
