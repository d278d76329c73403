"""For MicroPython: cuts the power in mid-write under the board's spool, on the real littlefs."""

import os
import random

import vfs

from seatrue_node.shelf import Shelf
from seatrue_node.spool import Spool
from seatrue_shared.record import Record
from seatrue_shared.wire import batch

BLOCK, BLOCKS, CUTS = 4096, 64, 150


class Flash:
    """After `left` more writes it does half of one, and then no more."""

    def __init__(self):
        self.data, self.left = bytearray(b"\xff" * BLOCK * BLOCKS), 1 << 20

    def readblocks(self, block, buffer, offset=0):
        start = block * BLOCK + offset
        buffer[:] = memoryview(self.data)[start : start + len(buffer)]

    def writeblocks(self, block, buffer, offset=0):
        self.left -= 1
        size = len(buffer) if self.left > 0 else 0 if self.left else len(buffer) // 2
        start = block * BLOCK + offset
        self.data[start : start + size] = buffer[:size]
        return 0 if self.left > 0 else -5

    def ioctl(self, operation, block):
        if operation == 6:
            return self.writeblocks(block, b"\xff" * BLOCK)
        return {4: BLOCKS, 5: BLOCK}.get(operation, 0)


def main():
    random.seed(1)
    flash, owed, written = Flash(), set(), 0
    vfs.VfsLfs2.mkfs(flash, progsize=256)
    for cut in range(CUTS):
        flash.left = 1 << 20
        vfs.mount(vfs.VfsLfs2(flash, progsize=256), "/flash")
        spool = Spool(Shelf("/flash/spool"), "n", os.urandom(6).hex(), 1 << 20, lambda *_: None)
        assert not spool.lost
        if cut % 4 == 3 or cut == CUTS - 1:
            while spool.outbox.pending.runs:
                first, end, data = spool.read(spool.outbox.pending.runs[-1][1] - 1)
                owed.discard(data)
                spool.outbox.pending.remove(first, end)
            assert not owed and not spool.lost
        flash.left = random.randint(1, 120)
        while flash.left > 0:
            record = Record("a", 0, 0, 0, {"x": "x" * random.randint(300, 900)})
            data, before = batch.encode("n", spool.boot, spool.committed, [record]), spool.committed
            spool.append(1, data)
            if spool.committed > before:
                owed.add(data)
                written += 1
            if not random.randint(0, 3):
                spool.save()
        vfs.umount("/flash")
    print(CUTS, written)


main()
