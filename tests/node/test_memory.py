from array import array

import pytest

from rig.board import built
from rig.fleet import gain_bundle
from scores.board import CASES, case
from seatrue.board import memory_note
from seatrue.board.memory import heap_bytes
from seatrue_shared.bundle import Bundle
from seatrue_shared.errors import SeatrueError

MEASURE = """
import gc, micropython, sys
sys.path.insert(0, sys.argv[2])
from seatrue_shared.bundle import Bundle
import seatrue_shared.pipeline
def used():
    gc.collect()
    print(gc.mem_alloc(), end=" ")
    micropython.qstr_info()
def load():
    with open(sys.argv[1], "rb") as file:
        return Bundle(file.read())
def start():
    runner = bundle.start()
    for sample in bundle.vectors():
        runner.run(*sample)
    return runner
used()
bundle = load()
runner = start()
used()
"""


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    instrument = {"name": "a", "port": "none", "format": "nmea"}
    return built(tmp_path_factory.mktemp("memory"), [instrument]) / "lib"


@pytest.mark.micropython
@pytest.mark.parametrize("name", CASES)
def test_the_estimate_is_near_what_micropython_takes(data, name, micropython, compiled, tmp_path):
    (path := tmp_path / "model.bundle").write_bytes(case(name)[0])
    lines = micropython("-c", MEASURE, path, compiled).splitlines()
    # Less the table of names, which belongs to the firmware and grows by leaps.
    before, after = (int(line.split()[0]) - int(line.split("=")[-1]) for line in lines)
    measured = after - before
    assert 0.75 < heap_bytes(Bundle(path.read_bytes()), word_bytes=8) / measured < 1.3


@pytest.mark.parametrize("op", ["tflite", "kernel"])
def test_a_step_that_a_board_lacks_is_refused_with_what_it_can_run(op):
    bundle = Bundle(gain_bundle(2))
    bundle.manifest["steps"].append({"op": op})
    with pytest.raises(SeatrueError, match=f"{op} step.*--method gam.*auto-linear"):
        memory_note(bundle, 1000)


def test_the_note_names_the_boards_that_fit_and_none_may():
    def note(numbers):
        bundle = Bundle(gain_bundle(2))
        bundle.manifest["steps"][0]["weights"] = array("d", bytes(8 * numbers))
        return memory_note(bundle, 8 * numbers)

    assert "a Pico W" in note(100)
    wide = Bundle(gain_bundle(2))
    wide.inputs[0]["size"] = 600
    assert "a Pico 2 W" in memory_note(wide, 1000)
    assert "a Pico 2 W" in note(5000)
    with pytest.raises(SeatrueError, match=r"about 2,4\d\d kB.*fewer inputs.*use a Pi"):
        note(100_000)
