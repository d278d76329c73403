"""Resending and the byte budget, with no network and no clock."""

import json
import random
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrue.fleet.decoding import EARLIEST_MS, LATEST_MS
from seatrue_shared.record import Record
from seatrue_shared.wire import budget, plain, topics
from seatrue_shared.wire.outbox import Outbox, pack_spans, unpack_spans
from seatrue_shared.wire.spans import Spans


def read(position):
    """A spool of batches of ten, each of which is its first position."""
    first = position // 10 * 10
    return first, first + 10, str(first).encode()


def take(outbox, now_ms=0, read=read):
    return [int(data) for data in iter(lambda: outbox.take(now_ms, read, lambda _: True), None)]


def span(first, end, boot="a"):
    return next(pack_spans([(boot, first, end)]))


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 20), st.integers(0, 20))))
def test_spans_act_like_a_set(changes):
    spans, members = Spans(), set()
    for adding, first, end in changes:
        part = set(range(first, end))
        assert spans.overlap(first, end) == len(members & part)
        assert {n for run in spans.lacking(first, end) for n in range(*run)} == part - members
        (spans.add if adding else spans.remove)(first, end)
        members = members | part if adding else members - part
        assert [n for run in spans.runs for n in range(*run)] == sorted(members)
        assert len(spans.runs) == sum(n - 1 not in members for n in members)


def test_the_newest_goes_first_and_the_window_opens_with_confirmations():
    outbox = Outbox([("a", 0)], 1000, Spans([(0, 1000)]))
    assert take(outbox) == [990]
    outbox.confirm(span(990, 1000), 5)
    assert take(outbox) == [980, 970]
    outbox.committed(10)
    outbox.confirm(span(980, 990), 5)
    assert take(outbox) == [1000, 960]


def test_a_link_that_never_catches_up_leaves_a_bounded_list_of_runs():
    outbox, sent = Outbox([("a", 0)], 0, Spans(), most_runs=8), []
    for i in range(600):
        outbox.committed(10)
        if i % 3:
            sent.append(int(outbox.take(i, read, lambda _: True)))
            outbox.confirm(span(sent[-1], sent[-1] + 10), i)
        assert len(outbox.pending.runs) <= 9
    assert (len(set(sent)), outbox.pending.count()) == (400, 2000)


def test_silence_brings_one_batch_ever_more_rarely():
    outbox = Outbox([("a", 0)], 1000, Spans([(0, 1000)]))
    sent = [second for second in range(200) for _ in take(outbox, 1000 * second)]
    assert sent == [0, 10, 30, 70, 150]


@pytest.mark.parametrize("seed", range(5))
def test_all_arrives_though_a_third_of_the_messages_each_way_are_lost(seed):
    chance, stored = random.Random(seed), set()
    outbox = Outbox([("a", 0)], 500, Spans([(0, 500)]))
    for now_ms in range(0, 10**8, 5000):
        for first in take(outbox, now_ms):
            if chance.random() > 1 / 3:
                stored.add(first)
                if chance.random() > 1 / 3:
                    outbox.confirm(span(first, first + 10), now_ms)
        if not outbox.pending.runs:
            break
    assert stored == set(range(0, 500, 10))
    assert not outbox.pending.runs


def test_what_is_asked_for_again_is_sent_if_the_spool_has_it():
    outbox = Outbox([("a", 0), ("b", 30)], 50, Spans())
    assert [unpack_spans(part) for part in outbox.holds(20)] == [[("a", 20, 30), ("b", 0, 20)]]
    outbox.resend(span(0, 30))
    assert take(outbox, read=lambda at: read(at) if at >= 20 else None) == [20]
    outbox.confirm(span(20, 30), 0)
    assert take(outbox, read=lambda at: None) == []
    assert outbox.pending.runs == []


@pytest.mark.parametrize(
    ("payload", "reason"),
    [
        (span(0, 10**9), "forged"),
        (span(5, 5), "malformed"),
        (b'{"spans": [[["a"], 0, 1]]}', "malformed"),
        (b'{"spans": 3}', "malformed"),
        (b"\xff", "malformed"),
        (b"[" * 6000, "malformed"),
        (b" " * 7000, "oversized"),
    ],
    ids=range(7),
)
def test_a_bad_confirmation_confirms_nothing(payload, reason):
    outbox = Outbox([("a", 0)], 20, Spans([(0, 20)]))
    with pytest.raises(topics.Refusal) as caught:
        outbox.confirm(payload, 0)
    assert (caught.value.reason, outbox.pending.count()) == (reason, 20)


def test_the_budget_keeps_room_for_summaries_and_alarms_and_renews_daily():
    day = budget.Budget(1000)
    ranks = (budget.BULK, budget.SUMMARY, budget.ALARM)
    assert [sum(day.spend(0, 10, rank) for _ in range(200)) for rank in ranks] == [75, 20, 5]
    assert not any(day.spend(days * 86_400_000, 10, budget.ALARM) for days in (-14, 0, -1, 0))
    assert day.spend(86_400_000, 10, budget.BULK)
    assert day.pause_ms(100) == pytest.approx(43_200_000, rel=0.01)


def test_a_budget_renews_after_its_clock_went_back_for_good_even_across_restarts():
    state, allowed = [20_000, 1000], []
    for day in (13_000, 13_000, 13_001, 13_001, 13_003):
        woken = budget.Budget(1000, *state)
        allowed.append(woken.spend(day * 86_400_000, 1000, budget.ALARM))
        state = woken.state()
    assert allowed == [False, False, True, False, True]


def test_summaries_and_alarms_fit_311_bytes_and_leave_bad_values_out():
    topic, summary = topics.of("n" * 64, "summary"), budget.Summary()
    wide = {f"field_{i}": "1.25e-11" for i in range(40)} | {"state": "sample", "y_uncertainty": 1.0}
    for y, flag in ((1.0, 1), (2.0, 3), (99.0, 4), (None, 9)):
        summary.add([Record("ctd", 0, 0, 0, wide | {"y": y, "y_flag": flag})])
    messages = summary.take(topic, plain.iso_time(0), 5)
    means = {k: v for message in messages for k, v in json.loads(message)["mean"].items()}
    assert means == {f"field_{i}": 1.25e-11 for i in range(40)} | {"y": 1.5}
    assert json.loads(messages[-1])["suspect"] == ["y"]
    messages.append(budget.small_alarm(topic, plain.iso_time(0), "port", "ü" * 900))
    assert max(budget.packet_bytes(topic, len(message)) for message in messages) <= 311


@given(st.integers(EARLIEST_MS, LATEST_MS) | st.integers(0, 2**42))
def test_times_agree_with_the_calendar(time_ms):
    expected = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(milliseconds=time_ms)
    assert datetime.fromisoformat(plain.iso_time(time_ms)) == expected


def test_a_source_name_stays_one_level_of_a_topic():
    assert topics.latest("a/#+ é") == "latest/a%2F%23%2B%20%C3%A9"


@pytest.mark.micropython
def test_micropython_gives_the_same_messages(micropython):
    code = """
from seatrue_shared.record import Record
from seatrue_shared.wire import budget, events, outbox, plain, spans, topics
record = Record("ctd", 1780000000123, 5, 3, {"x": "1.50", "y": float("nan"), "s": "on"}, ("ab",))
box, summary = outbox.Outbox([("a", 0)], 0, spans.Spans()), budget.Summary()
box.committed(20)
box.take(0, lambda at: (10, 20, b"x"), lambda size: True)
box.confirm(b'{"spans":[["a",10,20]]}', 1)
summary.add([record])
lines = [plain.latest(record), topics.pack(box.pending.runs), topics.pack(topics.latest("a/é"))]
lines += list(box.holds(0)) + summary.take("t", "now", 1) + [budget.small_alarm("t", "", "k", "x")]
lines += [events.clock(1, 2, 3, ["a"]).values["json"].encode()]
"""
    names = {}
    exec(code, names)
    printed = micropython("-c", code + "for line in lines: print(line.decode())").splitlines()
    assert list(map(json.loads, printed)) == list(map(json.loads, names["lines"]))
    assert json.loads(printed[0])["y"] is None
