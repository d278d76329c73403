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
_LISTEN_MS = 3000  # for an order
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
        self._calling_ms: int | None = None  # when the report under way began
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
        """A report that is still under way at the next waking goes on beside the sampling."""
        node, board, settings = self._node, self._node.board, self._settings
        self._sample()
        if node.delivery.link and self._calling_ms is None and self._wake_ms >= self._report_ms:
            self._report_ms, self._calling_ms = (
                self._wake_ms + settings["report_ms"],
                board.now_ms(),
            )
        every_ms = settings["every_ms"]
        self._wake_ms += (max(board.now_ms() - self._wake_ms, 0) // every_ms + 1) * every_ms
        while self._calling_ms is not None:
            now_ms = node.turn(sampling=False)
            if self._has_reported(self._calling_ms, now_ms):
                self._hang_up(now_ms)
            elif now_ms >= self._wake_ms:
                return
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
            if node.turn(talking=self._calling_ms is not None) > deadline_ms:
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

    def _has_reported(self, since_ms: int, now_ms: int) -> bool:
        """Stay while the backlog drains or orders come."""
        delivery = self._node.delivery
        if (
            now_ms
            > max(since_ms, delivery.messenger.confirmed_ms, delivery.ordered_ms) + _REPORT_MS
        ):
            return True
        drained = delivery.link and delivery.link.client and not delivery.spool.outbox.pending.runs
        return (
            bool(drained) and now_ms > max(delivery.connected_ms, delivery.ordered_ms) + _LISTEN_MS
        )

    def _hang_up(self, now_ms: int) -> None:
        board, delivery, link = self._node.board, self._node.delivery, self._node.delivery.link
        assert link
        delivery.commit()
        if client := link.client:
            delivery.messenger.send_health(now_ms, online=False)
            client.disconnect()
            try:
                while board.now_ms() < now_ms + _PARTING_MS:
                    client.poll(board.now_ms())
                    board.pause(10)
            except OSError:  # the broker has heard, and hung up
                pass
        link.close()
        delivery.spool.save()
        self._calling_ms = None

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
