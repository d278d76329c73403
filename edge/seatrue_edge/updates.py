"""Carries out the orders that `seatrue_shared.wire.orders` has found genuine."""

import queue
from collections.abc import Callable
from pathlib import Path

from seatrue_edge.bundles import EXTRA_STEPS
from seatrue_edge.deployed import Deployed, Station
from seatrue_shared.bundle import MAX_BYTES, Bundle
from seatrue_shared.errors import SeatrueError


class Updates:
    """Checks run on the caller's thread. What changes the station goes to `submit`, to be run
    between two samples. Pieces gather in a file, so a transfer outlasts a restart."""

    piece_bytes = 64 * 1024
    most_bytes = MAX_BYTES

    def __init__(
        self, deployed: Deployed, station: Station, submit: Callable[[Callable[[], None]], None]
    ) -> None:
        self._deployed, self._station, self._submit = deployed, station, submit

    def bundle_ids(self) -> list[str]:
        return self._deployed.ids()

    def staged(self, digest: str) -> int:
        try:
            return self._part(digest).stat().st_size
        except OSError:
            return 0

    def stage(self, digest: str, piece: bytes) -> None:
        part = self._part(digest)
        part.parent.mkdir(exist_ok=True)
        for other in set(part.parent.glob("*.part")) - {part}:
            other.unlink()
        with part.open("ab") as file:
            file.write(piece)

    def unstage(self, digest: str) -> bytes:
        data = self._part(digest).read_bytes()
        self._part(digest).unlink()
        return data

    def install(self, data: bytes) -> str:
        try:
            bundle = Bundle(data)
            runner = bundle.start(EXTRA_STEPS)
        except (SeatrueError, OSError):
            raise
        except Exception as error:  # a runtime may refuse a model in any way
            raise SeatrueError(f"The bundle cannot run on this node: {error!r}") from error
        self._deployed.keep(bundle.id, data)
        return self._between_samples(lambda: self._deployed.install(bundle, runner))

    def rollback(self, bundle_id: str | None) -> str:
        return self._between_samples(lambda: self._deployed.rollback(bundle_id))

    def command(self, name: str, arguments: list[str]) -> str:
        return self._between_samples(lambda: self._station.command(name, arguments))

    def _part(self, digest: str) -> Path:
        return self._deployed.folder / f"{digest}.part"

    def _between_samples(self, work: Callable[[], str]) -> str:
        outcome: queue.SimpleQueue[str | Exception] = queue.SimpleQueue()

        def job() -> None:
            try:
                outcome.put(work())
            except (SeatrueError, OSError) as error:
                outcome.put(error)
            except Exception as error:  # no order may stop the sampling
                outcome.put(SeatrueError(f"The order failed on the node: {error!r}"))

        self._submit(job)
        if isinstance(result := outcome.get(), Exception):
            raise result
        return result
