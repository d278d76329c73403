import pandas as pd

from seatrue.report import Report


def test_a_users_text_stays_text(capsys):
    name = r"<script>[bold]$\oops$ :smile:"
    page = Report(name, name)
    page.table(name, pd.DataFrame({name: [name], "n": [1234.5]}), name, headline=True)
    page.figure(name, lambda figure: figure.subplots().set(xlabel=name, yscale="log"), name)
    assert "<script>" not in page.html()
    assert page.html().count("&lt;script&gt;") == 10
    page.print()
    assert capsys.readouterr().out.count(name) == 5
