"""Wakes on a schedule, takes some samples, reports now and then, and sleeps again.

A light sleep keeps the memory. For a deep one, all that the models, calibrations and clock hold
goes to the flash, and the same boot goes on afterwards.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from seatrue_node.hardware import Board
    from seatrue_node.node import Node
    from seatrue_node.shelf import Shelf

_MEMORY = "sleep.json"
_REPORT_MS = 45_000  # with no progress
_LISTEN_MS = 2000
_NEXT_ORDER_MS = 10_000
_PARTING_MS = 1000


def recall(board: "Board", shelf: "Shelf") -> "dict[str, Any]":
    """What was saved for a deep sleep, if that is what the board has woken from. It serves once."""
    memory = shelf.load(_MEMORY)
    if memory:
        shelf.remove(_MEMORY)
    if not (memory and board.woke):
        return {}
    board.resume_count(memory["calendar_ms"])
    return memory


class Sleeper:
    def __init__(self, node: "Node", settings: "dict[str, Any]") -> None:
        self._node, self._settings = node, settings
        self._wake_ms = self._report_ms = node.board.now_ms()
        period_ms = max(settings["every_ms"], settings["report_ms"])
        node.delivery.extra_health["period_s"] = period_ms / 1000

    def restore(self, memory: "dict[str, Any]") -> None:
        node, clock = self._node, self._node.pipeline.clock
        self._wake_ms, self._report_ms = memory["schedule"]
        clock.offset_ms, clock.quality = memory["clock"]
        node.delivery.resume(waking=True)
        for bundle, runner in node.pipeline.models:
            if bundle.id in memory["models"]:
                runner.restore(memory["models"][bundle.id])
        for name, calibration in node.calibrations.items():
            calibration.restore(memory["calibrations"][name])

    def cycle(self) -> None:
        node, board, settings = self._node, self._node.board, self._settings
        self._sample()
        if node.delivery.link and self._wake_ms >= self._report_ms:
            self._report_ms = self._wake_ms + settings["report_ms"]
            self._report()
        every_ms = settings["every_ms"]
        self._wake_ms += (max(board.now_ms() - self._wake_ms, 0) // every_ms + 1) * every_ms
        if settings["deep"] and board.sleeps_deeply:
            self._remember()
            board.sleep_deeply(self._wake_ms - board.now_ms())
        board.sleep_until(self._wake_ms)

    def _sample(self) -> None:
        node, settings = self._node, self._settings
        self._power(True)
        deadline_ms = node.board.now_ms() + settings["awake_ms"]
        wanted = [(p.instrument, p.instrument.records + settings["samples"]) for p in node.ports]
        while any(each.records + bool(each.checks.held) < count for each, count in wanted):
            if node.turn(talking=False) > deadline_ms:
                silent = ", ".join(each.name for each, count in wanted if each.records < count)
                node.alarm("instrument", f"{silent}: too few samples came within awake_s.")
                break
        for port in node.ports:
            port.close()
        self._power(False)
        node.commit()

    def _power(self, on: bool) -> None:
        if self._settings["power_pin"] is not None:
            self._node.board.switch(self._settings["power_pin"], on)

    def _report(self) -> None:
        """Stay while the backlog drains or orders come, but not into the next sample's time."""
        node, delivery = self._node, self._node.delivery
        link, messenger = delivery.link, delivery.messenger
        assert link
        now_ms = start_ms = node.board.now_ms()
        next_ms = max(self._wake_ms + self._settings["every_ms"], start_ms + _REPORT_MS)
        while now_ms < min(max(start_ms, messenger.confirmed_ms) + _REPORT_MS, next_ms):
            now_ms = node.turn(sampling=False)
            listened = now_ms > delivery.connected_ms + _LISTEN_MS and (
                not delivery.ordered_ms or now_ms > delivery.ordered_ms + _NEXT_ORDER_MS
            )
            if link.client and listened and not delivery.spool.outbox.pending.runs:
                break
        delivery.commit()
        if client := link.client:
            messenger.send_health(now_ms, online=False)
            client.disconnect()
            try:
                while node.board.now_ms() < now_ms + _PARTING_MS:
                    client.poll(node.board.now_ms())
                    node.board.pause(10)
            except OSError:  # the broker has heard, and hung up
                pass
        link.close()
        delivery.spool.save()

    def _remember(self) -> None:
        node, clock = self._node, self._node.pipeline.clock
        node.delivery.deployed.stopped()
        memory = {
            "boot": node.delivery.spool.boot,
            "calendar_ms": node.board.utc_ms() - node.board.now_ms(),
            "schedule": [self._wake_ms, self._report_ms],
            "clock": [clock.offset_ms, clock.quality],
            "models": {bundle.id: runner.snapshot() for bundle, runner in node.pipeline.models},
            "calibrations": {name: each.snapshot() for name, each in node.calibrations.items()},
        }
        node.shelf.save(_MEMORY, memory)
