"""Decides on whose samples each model runs, in what order, and where each input comes from.

A `Wiring` is worked out in full before `apply` changes anything, so that a bundle which does not
fit leaves the running pipeline as it was.
"""

from seatrue_shared.errors import SeatrueError
from seatrue_shared.names import unknown
from seatrue_shared.pipeline.matching import channel_fields, fit, plain_name
from seatrue_shared.pipeline.model import ModelStage

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from seatrue_shared.bundle import Bundle
    from seatrue_shared.pipeline.instrument import Instrument
    from seatrue_shared.pipeline.zero_span import ZeroAndSpan
    from seatrue_shared.runner import Runner
    from seatrue_shared.settings import Table
    from seatrue_shared.steps import Spec

    Join = tuple[Instrument, str, str, int]  # source, its column, our column, limit on age in ms
    Stage = ModelStage | ZeroAndSpan

_MAX_AGE_S = 60


class ModelSettings:
    """A [[model]] table. It goes on to serve any later bundle that has one of the same outputs."""

    def __init__(self, table: "Table", bundle: "Bundle") -> None:
        self.table = table
        self.outputs = {spec["name"] for spec in bundle.outputs}
        self.instrument = table.text("instrument", None)
        self.inputs: dict[str, str] = {}
        self.ages_ms: dict[str, int] = {}
        each = isinstance(table.content.get("max_age_s"), dict)
        self.age_ms = _MAX_AGE_S * 1000 if each else table.milliseconds("max_age_s", _MAX_AGE_S)
        names = [spec["name"] for spec in bundle.inputs]
        for key, found in (("inputs", self.inputs), ("max_age_s", self.ages_ms))[: 1 + each]:
            given = table.table(key)
            for name in given.content:
                if name not in names:
                    raise given.error(unknown("input", name, names))
                found[name] = given.text(name) if key == "inputs" else given.milliseconds(name)


class _Plan:
    """What one instrument's records will hold. `own` gives a unit for each column of its making."""

    def __init__(self, instrument: "Instrument") -> None:
        self.instrument = instrument
        self.fields = {field.name: field for field in instrument.fields}
        self.own = {f.name: f.unit for f in instrument.fields if f.kind in ("auto", "number")}
        self.units = {field.name: field.unit for field in instrument.fields}
        made = [field.name + "_raw" for field in instrument.fields if field.convert]
        made += instrument.checks.columns + (
            [instrument.calibration.COLUMN] if instrument.calibration else []
        )
        for column in made:
            if column in self.units:
                raise instrument.table.error(
                    f"The node adds a column {column!r}. Rename that field."
                )
            self.units[column] = ""
        for known in (self.own, self.units):
            known.update(dict.fromkeys(instrument.constants, ""))
        self.joins: dict[str, Join] = {}
        self.stages: list[Stage] = []
        self.bundles: list[str] = []
        self.makers: dict[str, list[str]] = {}
        self.shared: set[str] = set()

    def add(self, stage: "Stage", outputs: "dict[str, str]") -> None:
        for column in stage.blank:
            if column in self.units:
                raise SeatrueError(
                    f"{self.instrument.name} has a column {column!r} already. Rename that field, "
                    "or leave out one of the models that make it."
                )
            self.units[column] = outputs.get(column.rsplit("_uncertainty", 1)[0], "")
        self.own.update({c: self.units[c] for c in stage.blank if not c.endswith("_flag")})
        self.stages.append(stage)

    def joined(self, source: "_Plan", name: str) -> str:
        columns = [c for c, join in self.joins.items() if join[:2] == (source.instrument, name)]
        return columns[0] if columns else ""

    def take(self, source: "_Plan", name: str, age_ms: int) -> str:
        """The column that holds `name` of `source` here, which is joined in if need be."""
        if name in source.fields:
            source.fields[name].kind = "number"
        if source is self:
            return name
        column = self.joined(source, name)
        if column:
            age_ms = min(age_ms, self.joins[column][3])
        else:
            column = f"{source.instrument.name}.{name}" if name in self.units else name
        self.joins[column] = (source.instrument, name, column, age_ms)
        self.units[column], self.units[column + "_flag"] = source.own[name], ""
        source.shared.add(name)
        return column


class Wiring:
    def __init__(
        self,
        instruments: "list[Instrument]",
        models: "list[tuple[Bundle, Runner, ModelSettings]]",
        alarm: "Callable[[str, str], None]",
    ) -> None:
        self._plans = [_Plan(instrument) for instrument in instruments]
        self._alarm = alarm
        waiting = list(models)
        lines = [(p, line) for p in self._plans for line in _lines(p.instrument)]
        while waiting or lines:
            promised = [column for _, runner, _ in waiting for column in runner.columns]
            promised += [column for _, line in lines for column in line.blank]
            ready = [
                m
                for m in waiting
                if not any(_wanted(m[2], s).split(".")[-1] in promised for s in m[0].inputs)
            ]
            if ready:
                waiting.remove(ready[0])
                self._add_model(*ready[0])
            elif lines:
                lines.sort(key=lambda entry: entry[1].field not in entry[0].own)
                self._add_line(*lines.pop(0))
            else:
                raise waiting[0][2].table.error(
                    "The models wait for each other's outputs. Leave one out."
                )
        for plan in self._plans:
            self._add_joins(plan)

    def apply(self) -> "dict[str, dict[str, str]]":
        """Switch the instruments over, and return each source's columns with their units."""
        units = {}
        for plan in self._plans:
            instrument = plan.instrument
            instrument.stages, instrument.joins = plan.stages, list(plan.joins.values())
            instrument.bundles = tuple(plan.bundles)
            instrument.latest = {name: instrument.latest.get(name) for name in plan.shared}
            units[instrument.name] = plan.units
            for line in _lines(instrument):
                line.bundles = plan.makers.get(line.field, [])
            if instrument.calibration:
                units.update(instrument.calibration.describe(plan.units))
        return units

    def _offers(self, wanted: str, size: int = 0) -> "list[tuple[_Plan, str]]":
        """Who has `wanted`, which may be `instrument.column`. Any array will do for a spectrum."""
        everything = [(plan, name) for plan in self._plans for name in plan.own]
        return (
            [(p, name) for p, name in everything if wanted in (name, f"{p.instrument.name}.{name}")]
            or [(p, name) for p, name in everything if plain_name(name) == plain_name(wanted)]
            or [
                (p, name)
                for p, name in everything
                if size and name in p.fields and p.fields[name].size
            ]
        )

    def _choose(self, wanted: str, home: "_Plan | None", size: int = 0) -> "tuple[_Plan, str]":
        offers = self._offers(wanted, size)
        offers = [offer for offer in offers if offer[0] is home] or offers
        if not offers:
            raise SeatrueError(
                unknown("field", wanted, [n for plan in self._plans for n in plan.own])
            )
        if len(offers) > 1:
            names = " or ".join(f"{plan.instrument.name}.{name}" for plan, name in offers)
            raise SeatrueError(f"{wanted!r} could be {names}.")
        return offers[0]

    def _home(self, bundle: "Bundle", settings: ModelSettings) -> _Plan:
        """The instrument whose signal the model corrects, or else that with most inputs."""
        plans = {plan.instrument.name: plan for plan in self._plans}
        if settings.instrument:
            if settings.instrument not in plans:
                raise settings.table.error(unknown("instrument", settings.instrument, plans))
            return plans[settings.instrument]
        votes = dict.fromkeys(plans, 0)
        for spec in bundle.inputs:
            signal = any(out["name"] == spec["name"] + "_corrected" for out in bundle.outputs)
            for plan, _ in self._offers(_wanted(settings, spec), spec.get("size", 0)):
                weight = 1000 if signal or spec.get("size") else 1 if plan.instrument.is_gps else 10
                votes[plan.instrument.name] += weight
        return max(self._plans, key=lambda p: (votes[p.instrument.name], len(p.fields)))

    def _add_model(self, bundle: "Bundle", runner: "Runner", settings: ModelSettings) -> None:
        home = self._home(bundle, settings)
        sources = {}
        for spec in bundle.inputs:
            name = spec["name"]
            if spec.get("optional") and name not in settings.inputs and not self._offers(name):
                continue
            try:
                sources[name] = self._source(spec, home, settings)
            except SeatrueError as error:
                raise settings.table.error(
                    f"Bundle {bundle.id} takes {name!r}. {error} To name its source, add to the "
                    f'[[model]] table: inputs = {{"{name}" = "INSTRUMENT.FIELD"}}'
                )
        stage = ModelStage(bundle, runner, sources, self._alarm)
        home.add(stage, {spec["name"]: spec.get("unit", "") for spec in bundle.outputs})
        home.bundles.append(bundle.id)
        home.makers.update({spec["name"]: [bundle.id] for spec in bundle.outputs})

    def _source(self, spec: "Spec", home: _Plan, settings: ModelSettings) -> "tuple[str, Any]":
        wanted, size = _wanted(settings, spec), spec.get("size", 0)
        apart = size and not self._offers(wanted, size)
        if apart and (fields := channel_fields(spec, list(home.fields), home.instrument.name)):
            return "", fields
        plan, column = self._choose(wanted, home, size)
        channels = fit(spec, column, plan.own[column], plan.fields.get(column))
        return home.take(
            plan, column, settings.ages_ms.get(spec["name"], settings.age_ms)
        ), channels

    def _add_line(self, plan: _Plan, line: "ZeroAndSpan") -> None:
        if line.field not in plan.own or (
            line.field in plan.fields and plan.fields[line.field].size
        ):
            raise line.table.error(unknown("field", line.field, plan.own))
        plan.take(plan, line.field, 0)
        plan.add(line, {line.output: line.unit})

    def _add_joins(self, plan: _Plan) -> None:
        """Join what the node file asks for or, if it is silent, the first GPS's position."""
        table = plan.instrument.table
        gps = [p.instrument.name for p in self._plans if p.instrument.is_gps and "lat" in p.own]
        position = [gps[0] + ".lat", gps[0] + ".lon"] if gps and "lat" not in plan.own else []
        age_ms = table.milliseconds("max_age_s", _MAX_AGE_S)
        for wanted in table.texts("join", position):
            try:
                source, name = self._choose(wanted, None)
            except SeatrueError as error:
                raise table.error(f"join: {error}")
            if not plan.joined(source, name):
                plan.take(source, name, age_ms)


def _lines(instrument: "Instrument") -> "list[ZeroAndSpan]":
    return instrument.calibration.lines if instrument.calibration else []


def _wanted(settings: ModelSettings, spec: "Spec") -> str:
    return settings.inputs.get(spec["name"]) or spec["name"]
