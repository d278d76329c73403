import shutil

import pytest

from rig import ROOT
from rig.fleet import simulated, simulated_values
from seatrue.fleet.decoding import records
from seatrue_node.shelf import Shelf
from seatrue_node.spool import Spool
from seatrue_shared.errors import SeatrueError
from seatrue_shared.wire import batch
from seatrue_shared.wire.outbox import pack_spans

A, B, C = "a" * 12, "b" * 12, "c" * 12


def opened(folder, boot=A, quota=60_000, node="n"):
    alarms = []
    return Spool(Shelf(str(folder)), node, boot, quota, lambda *alarm: alarms.append(alarm)), alarms


def fill(spool, batches):
    for _ in range(batches):
        first = spool.committed
        spool.append(100, batch.encode("n", spool.boot, first, simulated(first, 100)))


def drain(spool):
    found = []
    while data := spool.outbox.take(0, spool.read, lambda _: True):
        header = batch.Header(data)
        found.append((header.boot, header.first))
        spool.outbox.confirm(next(pack_spans([(header.boot, header.first, header.end)])), 0)
    return found


def test_a_full_spool_drops_confirmed_records_first_then_the_oldest_and_counts(tmp_path):
    spool, alarms = opened(tmp_path)
    fill(spool, 3)
    for _ in range(300):
        fill(spool, 1)
        spool.outbox.pending.remove(300, spool.outbox.end)
    assert (spool.lost, alarms, drain(spool)) == (0, [], [(A, 200), (A, 100), (A, 0)])
    fill(spool, 300)
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) <= 60_000
    kept = drain(spool)
    assert kept == [(A, 60_200 - 100 * i) for i in range(len(kept))]
    assert 0 < spool.lost == 30_000 - 100 * len(kept)
    assert "full" in alarms[0][1]


def test_a_restart_sends_only_what_was_not_known_to_be_confirmed(tmp_path):
    spool, _ = opened(tmp_path)
    fill(spool, 2)
    drain(spool)
    spool.save()
    fill(spool, 1)
    spool, _ = opened(tmp_path, B)
    fill(spool, 1)
    assert drain(spool) == [(B, 0), (A, 200)]


@pytest.mark.parametrize("offset", [30, -10])
def test_a_damaged_batch_is_counted_and_the_others_go(tmp_path, offset):
    spool, alarms = opened(tmp_path)
    fill(spool, 3)
    (path,) = tmp_path.glob("*.batches")
    data = bytearray(path.read_bytes())
    data[offset] ^= 1
    path.write_bytes(data)
    assert (len(drain(spool)), spool.lost) == (2, 100)
    assert "damaged" in alarms[0][1]


def test_a_file_cut_at_any_byte_keeps_its_whole_batches(tmp_path):
    fill(opened(tmp_path)[0], 1)
    (path,) = tmp_path.glob("*.batches")
    first = path.read_bytes()
    fill(opened(tmp_path)[0], 1)
    both = path.read_bytes()
    for size in range(0, len(both), 23):
        for other in tmp_path.iterdir():
            other.unlink()
        path.write_bytes(both[:size])
        spool, _ = opened(tmp_path, B)
        fill(spool, 1)
        assert drain(opened(tmp_path, C)[0]) == [(B, 0)] + [(A, 0)] * (size >= len(first))


def test_a_spool_of_format_1_opens_whole(tmp_path):
    """Simulated: two boots, 30 records, of which the first 10 are confirmed."""
    spool, alarms = opened(shutil.copytree(ROOT / "tests/stored/board-spool-1", tmp_path / "s"), C)
    batches = [spool.read(position)[2] for position in (0, 10, 20)]
    found = [record.values for data in batches for record in records(data)]
    assert found == [simulated_values(n) for n in (*range(20), *range(10))]
    assert (drain(spool), spool.lost, alarms) == ([(B, 0), (A, 10)], 0, [])


def test_another_nodes_or_a_newer_spool_is_refused(tmp_path):
    opened(tmp_path)[0].save()
    with pytest.raises(SeatrueError, match="records of the node 'n'"):
        opened(tmp_path, node="other")
    (tmp_path / "state.json").write_text('{"version": 2}')
    with pytest.raises(SeatrueError, match="newer seatrue"):
        opened(tmp_path)


@pytest.mark.micropython
def test_power_cuts_on_littlefs_lose_no_committed_batch(micropython):
    cuts, batches = map(int, micropython(ROOT / "tools/rig/power_cuts.py").split())
    assert cuts == 150
    assert batches > 300
