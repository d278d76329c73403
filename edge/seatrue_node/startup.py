"""Starts the node, and starts it afresh after any failure, which it then reports."""

import sys

from seatrue_node.hardware import Board
from seatrue_node.node import Node
from seatrue_node.shelf import Shelf
from seatrue_shared.errors import SeatrueError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

SETTINGS = "node.json"
_FAILURE = "failure.json"
REST_MS = 5000  # between failures, which spares the flash


def main() -> None:
    board, shelf, node = Board(), Shelf("state"), None
    try:
        node, step = _start(board, shelf)
        if failure := shelf.load(_FAILURE):
            node.alarm("restart", f"The board restarted after a failure: {failure['text']}")
            node.delivery.commit()
            shelf.remove(_FAILURE)
        while True:
            step()
    except KeyboardInterrupt:
        if node:
            node.commit()
            node.delivery.spool.save()
            node.delivery.deployed.stopped()
    except Exception as error:
        _fail(board, shelf, node, error)


def _start(board: Board, shelf: Shelf) -> "tuple[Node, Callable[[], object]]":
    settings = Shelf(".").load(SETTINGS)
    if not settings:
        raise SeatrueError(f"{SETTINGS} is missing or damaged. Run `seatrue board` again.")
    if not settings["sleep"]:
        node = Node(board, settings, None)
        node.begin()
        return node, node.turn
    from seatrue_node.sleep import Sleeper, recall

    memory = recall(board, shelf)
    node = Node(board, settings, memory.get("boot"))
    sleeper = Sleeper(node, settings["sleep"])
    if memory:
        sleeper.restore(memory)
    else:
        node.begin()
    return node, sleeper.cycle


def _fail(board: Board, shelf: Shelf, node: "Node | None", error: Exception) -> None:
    try:
        if isinstance(error, SeatrueError):
            print(error)
        else:
            sys.print_exception(error)
        if node:
            node.commit()
        failure = {"text": repr(error)[:300]}
        if shelf.load(_FAILURE).get("text") != failure["text"]:
            shelf.save(_FAILURE, failure)
        board.pause(REST_MS)
    except Exception as second:  # the board must restart all the same
        sys.print_exception(second)
    board.restart()
