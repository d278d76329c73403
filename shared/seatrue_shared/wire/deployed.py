"""Which bundles a node runs: those of its node file, with deployed ones laid over them.

Deployments form a stack, kept on a shelf as deployed.json. Each replaces the model that gives
the same outputs, and a rollback takes it off again. The file changes atomically, and only once
the station has taken the new models, so a power cut leaves the old ones or the new.
"""

import json

from seatrue_shared.bundle import Bundle
from seatrue_shared.errors import FormatError, SeatrueError
from seatrue_shared.wire.trial import Trial

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, Protocol

    from seatrue_shared.runner import Runner

    # "id"; "outputs"; "over": the node file's bundles that it hides; "crashes": null once passed
    Entry = dict[str, Any]

    class Station(Protocol):
        @property
        def models(self) -> list[tuple[Bundle, Runner]]: ...

        def use(self, models: list[tuple[Bundle, Runner]]) -> None:
            """Run these from the next sample on, or raise SeatrueError and change nothing."""

    class Shelf(Protocol):
        """A folder of files. What fails raises OSError."""

        def names(self) -> list[str]: ...
        def size(self, name: str) -> int: ...
        def read(self, name: str) -> bytes: ...
        def append(self, name: str, data: bytes) -> None: ...
        def remove(self, name: str) -> None: ...
        def write(self, name: str, data: bytes) -> None:
            """Durably, and whole or not at all."""


VERSION = 1
MOST_CRASHES = 3
_KEPT = 4  # deployments of one model
_STACK = "deployed.json"
_SUFFIX = ".bundle"


def _outputs(bundle: Bundle) -> "dict[str, str]":
    return {spec["name"]: spec.get("unit", "") for spec in bundle.outputs}


class Deployed:
    """`start` proves a bundle on this device. `reopen` gives one of the node file's by its id,
    which lets a board forget it while it is hidden."""

    def __init__(
        self,
        shelf: "Shelf",
        station: "Station",
        start: "Callable[[Bundle], Runner]",
        reopen: "Callable[[str], Bundle]",
        alarm: "Callable[[str, str], None]",
        changed: "Callable[[], None]",
    ) -> None:
        self.shelf, self._start, self._reopen = shelf, start, reopen
        self._station, self._alarm, self._changed = station, alarm, changed
        self._own = [(bundle.id, set(_outputs(bundle))) for bundle, _ in station.models]
        self._stack: list[Entry] = []
        self._trials: list[tuple[Entry, Trial]] = []

    def load(self, data: bytes) -> "tuple[Bundle, Runner]":
        try:
            bundle = Bundle(data)
            return bundle, self._start(bundle)
        except (SeatrueError, OSError):
            raise
        except MemoryError:
            raise SeatrueError("The bundle does not fit this node's memory. Fit a smaller model.")
        except Exception as error:  # a runtime may refuse a model in any way
            raise SeatrueError(f"The bundle cannot run on this node: {error!r}")

    def keep(self, bundle_id: str, data: bytes) -> None:
        """Save a bundle that `install` is about to get. Any thread may call this."""
        kept = [entry["id"] + _SUFFIX for entry in self._stack]
        for name in self.shelf.names():
            if name.endswith(_SUFFIX) and name not in kept:
                self.shelf.remove(name)
        self.shelf.write(bundle_id + _SUFFIX, data)

    def ids(self) -> "list[str]":
        return [bundle.id for bundle, _ in self._station.models]

    def on_trial(self) -> "list[str]":
        return [entry["id"] for entry, trial in self._trials if not trial.passed]

    def resume(self) -> None:
        """Lay what was deployed over the node file's models again."""
        stack = []
        for entry in (stored := self._read()):
            if entry["over"] != self._hidden(entry["outputs"]):
                self._alarm("model", f"The node file has a new model, so {entry['id']} is retired.")
            elif (entry["crashes"] or 0) >= MOST_CRASHES:
                self._rolled_back(entry, f"the node died {MOST_CRASHES} times while trying it")
            else:
                stack.append(entry)
        if stored:
            for entry in self._top(stack):
                if entry["crashes"] is not None:
                    entry["crashes"] += 1  # counted first, in case loading it is what kills
            self._stack = stack
            self._try_to_save()
            self._settle(stack)

    def stopped(self) -> None:
        """A clean stop is no crash."""
        for entry, trial in self._trials:
            if not trial.passed:
                entry["crashes"] = 0
                self._try_to_save()

    def install(self, bundle: Bundle, runner: "Runner") -> str:
        if bundle.id in self.ids():
            return f"already runs {bundle.id}"
        outputs, before, replaced = _outputs(bundle), self._station.models, []
        for old, _ in before:
            for name, unit in _outputs(old).items():
                if unit and outputs.get(name) and outputs[name] != unit:
                    raise SeatrueError(
                        f"The bundle gives {name} in {outputs[name]}, but the node has been "
                        f"giving it in {unit}. Fit the model in the same unit."
                    )
            if set(_outputs(old)) & set(outputs):
                replaced.append(old.id)
        over = self._hidden(outputs)
        entry = {"id": bundle.id, "outputs": list(outputs), "over": over, "crashes": 0}
        rivals = [other for other in self._stack if set(outputs) & set(other["outputs"])]
        stale = [bundle.id] + [other["id"] for other in rivals[: 1 - _KEPT]]
        stack, was = [other for other in self._stack if other["id"] not in stale], self._stack
        self._switch(stack + [entry], {bundle.id: (bundle, Trial(bundle, runner))})
        try:
            self._save()
        except OSError:
            self._switch(was, {model[0].id: model for model in before})
            raise
        return f"runs {bundle.id}" + (f" in place of {', '.join(replaced)}" if replaced else "")

    def rollback(self, bundle_id: "str | None") -> str:
        """Take off this deployment, or the last one."""
        found = [entry for entry in self._top(self._stack) if bundle_id in (None, entry["id"])]
        if not found:
            named = " " + bundle_id if bundle_id else ""
            raise SeatrueError(
                f"The node runs no deployed bundle{named}, so there "
                f"is nothing to roll back. It runs: {', '.join(self.ids()) or 'no model'}."
            )
        self._settle([entry for entry in self._stack if entry is not found[-1]])
        return f"rolled back {found[-1]['id']}, and runs {', '.join(self.ids()) or 'no model'}"

    def watch(self) -> None:
        for entry, trial in self._trials:
            if trial.failure:
                self._rolled_back(entry, trial.failure)
                self.rollback(entry["id"])
                return
            if trial.passed and entry["crashes"] is not None:
                entry["crashes"] = None
                self._try_to_save()

    def _hidden(self, outputs: "Any") -> "list[str]":
        return [name for name, gives in self._own if gives & set(outputs)]

    def _order(self, stack: "list[Entry]") -> "list[str]":
        """The ids that run under this stack. Each takes the place of the first that it hides."""
        models = list(self._own)
        for entry in stack:
            gives = set(entry["outputs"])
            place = min([i for i, model in enumerate(models) if model[1] & gives] + [len(models)])
            models = [model for model in models if not model[1] & gives]
            models.insert(place, (entry["id"], gives))
        return [name for name, _ in models]

    def _top(self, stack: "list[Entry]") -> "list[Entry]":
        return [entry for entry in stack if entry["id"] in self._order(stack)]

    def _switch(self, stack: "list[Entry]", ready: "dict[str, tuple[Bundle, Runner]]") -> None:
        ready = {model[0].id: model for model in self._station.models} | ready
        entries = {entry["id"]: entry for entry in stack}
        models = []
        for name in self._order(stack):
            if name in ready:
                models.append(ready[name])
            elif name in entries:
                bundle, runner = self.load(self.shelf.read(name + _SUFFIX))
                models.append((bundle, Trial(bundle, runner, entries[name]["crashes"] is None)))
            else:
                bundle = self._reopen(name)
                models.append((bundle, self._start(bundle)))
        self._station.use(models)
        self._stack = stack
        self._trials = [(entries[b.id], run) for b, run in models if isinstance(run, Trial)]
        self._changed()

    def _settle(self, stack: "list[Entry]") -> None:
        """Run as much of the stack as works. The node file's own models always did."""
        while True:
            try:
                self._switch(stack, {})
                return self._try_to_save()
            except (SeatrueError, OSError, MemoryError) as error:
                if not stack:
                    raise
                self._rolled_back(stack[-1], str(error))
                stack = stack[:-1]

    def _rolled_back(self, entry: "Entry", why: str) -> None:
        self._alarm("rollback", f"Bundle {entry['id']} is rolled back: {why}")

    def _read(self) -> "list[Entry]":
        try:
            if _STACK not in self.shelf.names():
                return []
            content = json.loads(self.shelf.read(_STACK))
            if content["version"] <= VERSION:
                keys = ("id", "outputs", "over", "crashes")
                return [{key: entry[key] for key in keys} for entry in content["stack"]]
        except (OSError, LookupError, TypeError, ValueError):
            self._alarm("model", f"{_STACK} is damaged. The node file's models run. Deploy again.")
            return []
        raise FormatError(f"This node's {_STACK} is from a newer seatrue. Upgrade seatrue.")

    def _save(self) -> None:
        self.shelf.write(_STACK, json.dumps({"version": VERSION, "stack": self._stack}).encode())

    def _try_to_save(self) -> None:
        try:
            self._save()
        except OSError as error:
            self._alarm("disk", f"Cannot save which models run: {error}.")
