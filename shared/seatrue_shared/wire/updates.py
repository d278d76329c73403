"""Carries out the orders that `orders` has found genuine."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from seatrue_shared.wire.deployed import Deployed

_SUFFIX = ".part"


class Updates:
    """Pieces gather in a file, so a transfer outlasts a restart. What changes the station goes
    to `between_samples`, which runs it when that is safe and returns its result."""

    def __init__(
        self,
        deployed: "Deployed",
        command: "Callable[[str, list[str]], str]",
        between_samples: "Callable[[Callable[[], str]], str]",
        piece_bytes: int,
        most_bytes: int,
    ) -> None:
        self._deployed, self._shelf = deployed, deployed.shelf
        self._command, self._between_samples = command, between_samples
        self.piece_bytes, self.most_bytes = piece_bytes, most_bytes

    def bundle_ids(self) -> "list[str]":
        return self._deployed.ids()

    def staged(self, digest: str) -> int:
        try:
            return self._shelf.size(digest + _SUFFIX)
        except OSError:
            return 0

    def stage(self, digest: str, piece: bytes) -> None:
        for name in self._shelf.names():
            if name.endswith(_SUFFIX) and name != digest + _SUFFIX:
                self._shelf.remove(name)
        self._shelf.append(digest + _SUFFIX, piece)

    def unstage(self, digest: str) -> bytes:
        data = self._shelf.read(digest + _SUFFIX)
        self._shelf.remove(digest + _SUFFIX)
        return data

    def install(self, data: bytes) -> str:
        bundle, runner = self._deployed.load(data)
        self._deployed.keep(bundle.id, data)
        return self._between_samples(lambda: self._deployed.install(bundle, runner))

    def rollback(self, bundle_id: "str | None") -> str:
        return self._between_samples(lambda: self._deployed.rollback(bundle_id))

    def command(self, name: str, arguments: "list[str]") -> str:
        return self._between_samples(lambda: self._command(name, arguments))
