from seatrue_shared.pipeline.dialogue import Dialogue
from seatrue_shared.settings import Table


def sent(times, **settings):
    dialogue = Dialogue(Table(settings, "test"))
    dialogue.opened(0)
    return [(now, command) for now in times if (command := dialogue.due(now))]


def test_wake_comes_before_the_start_up_commands_and_before_each_poll():
    assert sent(range(0, 11_000, 100), wake="", startup="Echo=N", poll="TS", every_s=10) == [
        (100, b"\r\n"),
        (600, b"Echo=N\r\n"),
        (1100, b"\r\n"),
        (1600, b"TS\r\n"),
        (10_100, b"\r\n"),
        (10_600, b"TS\r\n"),
    ]


def test_polls_keep_their_beat_and_those_missed_are_not_made_up():
    got = sent([100, 350, 5050, 5060, 5100], poll="R\r", every_s=0.2)
    assert got == [(100, b"R\r"), (350, b"R\r"), (5050, b"R\r"), (5100, b"R\r")]
