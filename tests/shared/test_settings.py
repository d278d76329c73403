import pytest

from seatrue_shared.errors import SeatrueError
from seatrue_shared.settings import Table


@pytest.mark.parametrize(
    ("content", "read", "message"),
    [
        ({"prot": "x"}, lambda t: t.text("port"), "port is missing. Is 'prot' a misspelling"),
        ({"baud": "9600"}, lambda t: t.integer("baud"), "whole number, not '9600'"),
        ({"baud": True}, lambda t: t.integer("baud"), "whole number, not True"),
        ({"gap_s": -1}, lambda t: t.milliseconds("gap_s"), "a number of at least 0, not -1"),
        ({"x": float("nan")}, lambda t: t.number("x"), "a number, not nan"),
        ({"valid": [4, 0]}, lambda t: t.pair("valid"), "the smaller first"),
        ({"model": {}}, lambda t: t.tables("model"), "double brackets"),
        ({"mqtt": [{}]}, lambda t: t.table("mqtt"), "single brackets"),
    ],
)
def test_a_wrong_value_is_named(content, read, message):
    with pytest.raises(SeatrueError, match="^node.toml: .*" + message):
        read(Table(content, "node.toml"))


def test_a_key_that_nothing_asked_for_is_refused_wherever_it_is():
    top = Table({"instrument": [{"name": "ctd", "buad": 1}]}, "node.toml")
    (table,) = top.tables("instrument")
    table.inherit({"baud": 4800})
    assert (table.text("name"), table.integer("baud", 9600)) == ("ctd", 4800)
    with pytest.raises(SeatrueError, match=r"instrument 'ctd': .* 'buad'\. Did you mean 'baud'"):
        top.finish()
