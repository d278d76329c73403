"""The card: quota, damage and a full disk. And when a batch is due."""

import random
import resource
import sqlite3
from contextlib import closing, contextmanager

import pytest

from rig.fleet import simulated
from seatrue import fleet
from seatrue_edge import spool as spool_module
from seatrue_edge.batcher import Batcher
from seatrue_edge.spool import Spool
from seatrue_shared.errors import SeatrueError
from seatrue_shared.record import Record
from seatrue_shared.wire import batch


def opened(folder, quota=1e9, node="n"):
    alarms = []
    spool = Spool(folder, node, quota, lambda kind, text: alarms.append(kind))
    spool.alarms, spool.count = alarms, 0
    return spool


def log(spool, batches, size=100):
    for _ in range(batches):
        spool.append(size, batch.encode("n", spool.boot, spool.count, simulated(spool.count, size)))
        spool.count += size
        done = spool.commit()
    return done


def held(spool):
    return sorted(
        {found[0] for at in range(99, spool.outbox.end, 100) if (found := spool.read(at))}
    )


@contextmanager
def full_disk():
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, usual[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)


def test_confirmed_records_stay_until_the_quota_needs_their_room(tmp_path):
    spool = opened(tmp_path, quota=50_000)
    log(spool, 20)
    spool.outbox.pending.remove(500, 2000)
    assert held(spool) == list(range(0, 2000, 100))
    log(spool, 30)
    gone = sorted(set(range(0, 5000, 100)) - set(held(spool)))
    assert gone
    assert gone == list(range(500, 500 + 100 * len(gone), 100))
    assert (spool.lost, spool.alarms) == (0, [])


def test_a_full_quota_drops_the_oldest_and_counts_each_record_across_restarts(tmp_path):
    spool = opened(tmp_path, quota=40_000)
    log(spool, 200)
    spool.close()
    assert spool.path.stat().st_size <= 42_000
    assert set(spool.alarms) == {"loss"}
    spool = opened(tmp_path)
    assert held(spool) == list(range(spool.lost, 20_000, 100))
    assert spool.outbox.pending.runs == [(spool.lost, 20_000)]
    assert len(held(spool)) > 30


def test_a_full_disk_keeps_batches_in_memory_until_there_is_room(tmp_path):
    spool = opened(tmp_path)
    with full_disk():
        committed, readable = log(spool, 3), held(spool)
    assert (committed, readable, set(spool.alarms)) == (False, [0, 100, 200], {"disk"})
    assert spool.commit()
    spool.close()
    assert held(opened(tmp_path)) == [0, 100, 200]


def test_memory_is_bounded_while_the_disk_stays_full(tmp_path, monkeypatch):
    monkeypatch.setattr(spool_module, "MEMORY_BYTES", 5000)
    spool = opened(tmp_path)
    with full_disk():
        log(spool, 50)
    assert 0 < spool.lost < 5000
    assert held(spool) == list(range(spool.lost, 5000, 100))


def on_a_small_disk(folder, room):
    """A spool that is told of only `room` more bytes than it may use, less what it takes."""

    def taken():
        return sum(path.stat().st_size for path in folder.iterdir())

    spool = opened(folder)
    size = taken() - spool_module._BALLAST_BYTES + spool_module._FULL_DISK_BYTES + room
    spool.free_bytes = lambda: size - taken()
    return spool


def test_a_spool_that_filled_its_disk_commits_again_once_its_backlog_is_confirmed(tmp_path):
    spool = on_a_small_disk(tmp_path, 700_000)
    wal = tmp_path / "spool.sqlite-wal"
    reserved = wal.stat().st_size
    data = batch.encode("n", spool.boot, 0, simulated(0, 1000))
    commits = [spool.append(1000, data) or spool.commit() for _ in range(250)]
    assert (commits[50], commits[-1], spool.lost) == (True, False, 0)
    assert not (tmp_path / "spool.ballast").exists()
    spool.outbox.pending.remove(0, spool.outbox.end)
    assert spool.commit() or spool.commit()
    assert spool.path.stat().st_size < 1_000_000
    assert wal.stat().st_size == reserved


def test_a_long_backlog_takes_a_full_disk_as_its_quota(tmp_path, monkeypatch):
    monkeypatch.setattr(spool_module, "MEMORY_BYTES", 100_000)
    spool = on_a_small_disk(tmp_path, 1_500_000)
    data = batch.encode("n", spool.boot, 0, simulated(0, 1000))
    commits = [spool.append(1000, data) or spool.commit() for _ in range(400)]
    assert sum(commits) > 390
    assert 0 < spool.lost == spool.oldest()


def test_a_spool_that_is_damaged_beyond_use_keeps_no_other_from_being_recovered(tmp_path):
    (tmp_path / "spool.sqlite").write_bytes(b"worn out" * 1000)
    spool = opened(tmp_path)
    log(spool, 1)
    spool.close()
    found = fleet.recover(tmp_path, tmp_path / "store.db")
    assert [(each.records, each.damaged) for each in found] == [(0, True), (100, False)]


@pytest.mark.parametrize("size", [10, 1000], ids=["within a page", "over several"])
@pytest.mark.parametrize("damage", ["header", "tree", "cut short"])
def test_a_damaged_spool_is_set_aside_and_what_is_whole_can_be_recovered(tmp_path, damage, size):
    spool = opened(tmp_path)
    log(spool, 60, size)
    spool.close()
    image = bytearray(spool.path.read_bytes())
    if damage == "cut short":
        del image[len(image) * 3 // 4 :]
    else:
        start = 0 if damage == "header" else 1024
        image[start : start + 1024] = random.Random(0).randbytes(1024)
    spool.path.write_bytes(image)
    spool = opened(tmp_path)
    assert spool.alarms == ["spool"]
    assert log(spool, 1)
    spool.close()
    aside, new = fleet.recover(tmp_path, tmp_path / "store.db")
    assert (aside.damaged, new.damaged, new.records) == (True, False, 100)
    assert aside.records >= (30 if damage == "cut short" else 60) * size
    assert aside.spool.read_bytes() == image


def test_damage_found_later_sets_the_spool_aside_too(tmp_path):
    spool = opened(tmp_path)
    log(spool, 60)
    spool.close()
    with spool.path.open("r+b") as file:
        file.seek(10 * 1024), file.write(bytes(20 * 1024))
    spool = opened(tmp_path)
    held(spool)
    assert (spool.alarms, spool.lost) == (["loss", "spool"], 6000)
    assert log(spool, 1)
    spool.close()
    assert held(opened(tmp_path)) == [6000]


def test_logging_resumes_whatever_bytes_are_garbled(tmp_path):
    spool = opened(tmp_path)
    log(spool, 8)
    spool.close()
    image = spool.path.read_bytes()
    for seed in range(80):
        chance, garbled = random.Random(seed), bytearray(image)
        at = chance.choice([chance.randrange(16, 56), chance.randrange(64, len(image) - 4)])
        garbled[at : at + 4] = bytes(chance.randrange(128, 256) for _ in range(4))
        spool.path.write_bytes(garbled)
        spool = opened(tmp_path)
        assert log(spool, 1) or spool.commit(), seed
        assert spool.outbox.end - 100 in held(spool)[-1:] or spool.alarms, seed
        spool.close()


def test_a_rotten_batch_is_counted_and_skipped(tmp_path):
    spool = opened(tmp_path)
    log(spool, 3)
    spool.close()
    with closing(sqlite3.connect(spool.path)) as db, db:
        db.execute("UPDATE batches SET data = substr(data, 2) WHERE position = 100")
    spool = opened(tmp_path)
    assert (held(spool), spool.lost) == ([0, 200], 100)


def test_a_spool_is_not_shared_renamed_or_read_by_an_older_release(tmp_path):
    spool = opened(tmp_path)
    log(spool, 1)
    with pytest.raises(SeatrueError, match="Another node is running"):
        opened(tmp_path)
    spool.close()
    with pytest.raises(SeatrueError, match="records of the node 'n'"):
        opened(tmp_path, node="other")
    with closing(sqlite3.connect(spool.path)) as db:
        db.execute("PRAGMA user_version = 2")
    with pytest.raises(SeatrueError, match=r"version 2.*Upgrade"):
        opened(tmp_path)


def sealed_at(times, seconds=40):
    """When batches are sealed, and with how many records, if records come at these times."""
    now = [0.0]
    batcher, found = Batcher("n", "0" * 12, 10, len, lambda: now[0]), []
    for tenth in range(10 * seconds):
        now[0] = tenth / 10
        batcher.seal_if_due()
        found += [(now[0], batcher.sealed.popleft()[0])] if batcher.sealed else []
        for record in simulated(0, times.count(now[0])):
            batcher.add(record)
    return found


def test_at_1_hz_the_first_record_is_committed_at_once_and_the_rest_every_10_s():
    assert sealed_at(list(range(31))) == [(0.4, 1), (10.4, 10), (20.4, 10), (30.4, 10)]


def test_a_burst_is_committed_as_soon_as_it_ends():
    assert sealed_at([0] + [5] * 50) == [(0.4, 1), (5.4, 50)]


def test_endless_bursts_wear_the_card_no_more_than_steady_records():
    commits = [time for time, _ in sealed_at(list(range(200)) * 20, 200)]
    assert sum(time > 100 for time in commits) == 10


def test_a_batch_stays_small_enough_for_a_poor_link():
    batcher, chance = Batcher("n", "0" * 12, 10, len), random.Random(0)
    for _ in range(5000):
        batcher.add(Record("ctd", 0, 0, 0, {"y": chance.random()}))
    batcher.seal()
    assert sum(count for count, _ in batcher.sealed) == 5000
    assert max(len(data) for _, data in batcher.sealed) <= 8000
    assert len(batcher.sealed) < 10


def test_large_records_are_split_and_one_past_the_limit_is_counted():
    batcher = Batcher("n", "0" * 12, 10, len)
    for i, size in enumerate([600_000, 600_000, 2_000_000, 5]):
        batcher.add(Record("ctd", 0, 0, 0, {"text": str(i) * size}))
    batcher.seal()
    assert [batch.Header(data).end for _, data in batcher.sealed] == [1, 2, 3]
    assert batcher.oversized == 1
