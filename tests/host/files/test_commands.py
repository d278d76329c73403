import pandas as pd
import pytest

from seatrue import SeatrueError
from seatrue.bias.simulate import example


def test_read_says_what_it_found_and_writes_time_in_order(cli, tmp_path):
    rows = [
        f"13/05/2024,{clock},{x}\n"
        for clock, x in [("12:50", 4), ("10:20", ""), ("10:10", 2), ("10:00", 1)]
    ]
    (tmp_path / "a.csv").write_text("Date,Time,O3 (ppb)\n" + "".join(rows))
    said = " ".join(cli("read", tmp_path / "a.csv", "--out", tmp_path / "b.csv").split())
    for fact in (
        "4 rows, 2 columns",
        "day first. It names no zone, so UTC is assumed",
        "Span: 2024-05-13T10:00:00Z to 2024-05-13T12:50:00Z",
        "Step: 10 min",
        "1, the longest 2.5 h from 2024-05-13T10:20:00Z",
        "O3 (ppb) ppb 25.0% 1 to 4",
    ):
        assert fact in said
    assert (tmp_path / "b.csv").read_text().startswith("time,O3 (ppb)\n2024-05-13T10:00:00Z,1\n")
    with pytest.raises(SeatrueError, match="already read"):
        cli("read", tmp_path / "a.csv", "--out", tmp_path / "a.csv")


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_a_recipe_in_notepads_other_encodings(cli, tmp_path, encoding):
    (tmp_path / "a.csv").write_text("1,2\n3,4\n")
    recipe = tmp_path / "a.toml"
    recipe.write_bytes('files = "a.csv"\r\nnames = "°C,µM"\r\n'.encode(encoding))
    cli("read", "--recipe", recipe, "--out", tmp_path / "b.csv")
    assert list(pd.read_csv(tmp_path / "b.csv")) == ["°C", "µM"]
    recipe.write_bytes(r'files = "C:\data\a.csv"'.encode(encoding))
    with pytest.raises(SeatrueError, match="single quotes"):
        cli("read", "--recipe", recipe)


def test_fit_and_predict_take_a_spreadsheets_copy_and_a_notepad_recipe(cli, tmp_path):
    tow = example().head(600)
    target, first = "mz32", "pressure"
    clean = tow[["time", first, target]].rename(columns={first: "<b>p</b> (dbar)"})
    clean.to_csv(tmp_path / "clean.csv", index=False)
    local = pd.to_datetime(clean["time"]).dt.tz_convert("Etc/GMT-2")
    saved = clean.drop(columns="time").assign(
        Dato=local.dt.strftime("%d.%m.%Y"), Tid=local.dt.strftime("%H:%M:%S")
    )
    saved.to_csv(tmp_path / "saved.csv", sep=";", decimal=",", index=False, encoding="utf-16")
    recipe = (
        f'target = "{target}"\r\ninput = ["<b>p</b>"]\r\ntime = "Tid"\r\ntimezone = "UTC+2"\r\n'
    )
    (tmp_path / "r.toml").write_bytes(recipe.encode("utf-8-sig"))
    model = tmp_path / "m"
    cli("fit", "bias", tmp_path / "saved.csv", "--recipe", tmp_path / "r.toml", "--out", model)
    assert "<b>p" not in (tmp_path / "m.html").read_text(encoding="utf-8")
    cli("predict", model, tmp_path / "clean.csv", "--out", tmp_path / "a.csv")
    cli(
        "predict", model, tmp_path / "saved.csv", "--timezone", "UTC+2", "--out", tmp_path / "b.csv"
    )
    a, b = (pd.read_csv(tmp_path / name) for name in ("a.csv", "b.csv"))
    pd.testing.assert_frame_equal(a, b[a.columns])
    assert b["Tid"].tolist() == saved["Tid"].tolist()
