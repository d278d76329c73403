"""A bundle: a fitted model as data that any node can run. See docs/reference/bundles.md."""

from binascii import hexlify

from seatrue_shared import container
from seatrue_shared.errors import FormatError, SeatrueError
from seatrue_shared.runner import Runner

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from seatrue_shared.steps import Spec, StepTypes

VERSION = 1
MAX_BYTES = 256 * 1024 * 1024
_KEYS = ("method", "inputs", "steps", "outputs", "vectors")


def encode(manifest: "dict[str, Any]") -> bytes:
    return container.pack("bundle", VERSION, manifest)


class Bundle:
    """A decoded bundle. `id` is the start of its SHA-256, and names it in every record."""

    def __init__(self, data: bytes) -> None:
        if len(data) > MAX_BYTES:
            raise FormatError(f"A bundle holds at most {MAX_BYTES >> 20} MB. Fit a smaller model.")
        self.manifest = container.unpack("bundle", VERSION, data)
        for key in _KEYS:
            if key not in self.manifest:
                raise FormatError(f"This bundle has no {key}. Convert the model again.")
        self.id = hexlify(data[-32:-24]).decode()
        self.inputs: list[Spec] = self.manifest["inputs"]
        self.outputs: list[Spec] = self.manifest["outputs"]

    def start(self, extra_steps: "StepTypes | None" = None) -> Runner:
        """Run the test vectors on this machine, then return a fresh runner.

        `extra_steps` gives the steps that need more than the standard library, such as TFLite.
        """
        try:
            self._check_vectors(Runner(self.manifest, extra_steps))
            return Runner(self.manifest, extra_steps)
        except SeatrueError:
            raise
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            raise FormatError(f"Bundle {self.id} cannot run ({error!r}). Convert the model again.")

    def vectors(self) -> "Iterator[tuple[int, dict[str, Any]]]":
        """The test vectors' times and inputs, as `Runner.run` takes them."""
        vectors = self.manifest["vectors"]
        for row, time_ms in enumerate(vectors["time_ms"]):
            values = {}
            for spec, column in zip(self.inputs, vectors["inputs"]):
                size = spec.get("size")
                values[spec["name"]] = (
                    column[row * size : (row + 1) * size] if size else column[row]
                )
            yield time_ms, values

    def _check_vectors(self, runner: Runner) -> None:
        if not self.manifest["vectors"]["time_ms"]:
            raise FormatError(f"Bundle {self.id} has no test vectors. Convert the model again.")
        expected = self.manifest["vectors"]["outputs"]
        for row, (time_ms, values) in enumerate(self.vectors()):
            result = runner.run(time_ms, values)
            for i, output in enumerate(self.outputs):
                got, wanted = result[output["name"]], expected[i][row]
                if got is None and wanted != wanted:
                    continue
                if got is None or not abs(got - wanted) <= output["tolerance"]:
                    raise FormatError(
                        f"Bundle {self.id} fails test vector {row + 1}: {output['name']} is {got} "
                        f"here and was {wanted} on the host. Upgrade seatrue and its runtime on "
                        "this machine, or convert the model again with other options."
                    )
