import pandas as pd

from rig.captures import capture
from rig.pipeline import DryNode, nmea
from seatrue_shared.record import CLOCK_GPS, CLOCK_INSTRUMENT, CLOCK_NTP, CLOCK_UNSET

NOON_MS = 1_714_564_800_000
SLOW_MS = NOON_MS - 14 * 86_400_000


def with_gps():
    node = DryNode([{"fields": ["x"]}, {"name": "gps", "format": "nmea"}])
    node.pipeline.clock.from_system(SLOW_MS, False)
    return node


def fix(node, second, time="1200{:02}", status="A"):
    node.feed(
        nmea(f"GPRMC,{time.format(second)},{status},4830.0,N,00015.0,E,0,0,010524,,"), second, "gps"
    )


def test_gps_sets_a_clock_that_is_two_weeks_slow_but_not_before_it_has_a_fix():
    node = with_gps()
    node.feed(nmea("GPZDA,000000,06,01,1980,,"), 0, "gps")
    fix(node, 0, status="V")
    node.feed(1, 1)
    fix(node, 2)
    node.pipeline.clock.from_system(SLOW_MS, False)
    node.feed(1, 3)
    assert node.clocks == [(SLOW_MS, CLOCK_UNSET), (NOON_MS, CLOCK_GPS)]
    assert [(r.time_ms, r.monotonic_ms, r.clock) for r in node.records if r.source == "a"] == [
        (SLOW_MS + 1000, 1000, CLOCK_UNSET),
        (NOON_MS + 3000, 3000, CLOCK_GPS),
    ]


def test_one_wild_fix_does_not_move_the_clock_and_two_that_agree_do():
    node = with_gps()
    fix(node, 0)
    fix(node, 1, "1300{:02}")
    fix(node, 2)
    fix(node, 3, "1201{:02}")
    assert node.clocks[1:] == [(NOON_MS, CLOCK_GPS)]
    fix(node, 4, "1201{:02}")
    assert node.clocks[2:] == [(NOON_MS + 60_000, CLOCK_GPS)]


def test_ntp_outranks_gps_for_as_long_as_it_lasts():
    node = with_gps()
    node.pipeline.clock.from_system(NOON_MS + 900, True)
    for second in range(4):
        node.pipeline.clock.from_system(NOON_MS + 901, second < 2)
        fix(node, second)
    assert node.clocks[1:] == [(NOON_MS + 900, CLOCK_NTP), (NOON_MS, CLOCK_GPS)]


def test_both_times_are_kept_when_an_instruments_clock_steps_backwards(data):
    by_own = {"format": "prooceanus", "time_field": "instrument_time"}
    node = DryNode([by_own, {"name": "b", "format": "prooceanus"}])
    for second, line in enumerate(capture("prooceanus").decode().split("\n")[:-1]):
        node.feed(line, second)
        node.feed(line, second, "b")
    printed = pd.to_datetime(node.column("instrument_time")).as_unit("ms").astype("int64")
    assert not printed.is_monotonic_increasing
    own, nodes = node.records[::2], node.records[1::2]
    assert [(r.time_ms, r.clock) for r in own] == [(t, CLOCK_INSTRUMENT) for t in printed]
    assert (
        [r.monotonic_ms for r in own] == [r.time_ms for r in nodes] == list(range(0, 432_000, 1000))
    )
    assert node.column("instrument_time", "b") == node.column("instrument_time")


def test_a_record_whose_own_time_is_unreadable_gets_the_nodes():
    node = DryNode([{"fields": ["time", "x"], "time_field": "time"}])
    assert node.feed("2024-05-0?T12:00,5", 7) == {"time": None, "x": "5"}
    assert (node.records[0].time_ms, node.records[0].clock) == (7000, CLOCK_UNSET)
