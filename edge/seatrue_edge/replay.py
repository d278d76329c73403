"""`seatrue-edge replay`: the raw log through the pipeline again, touching no port, pin or spool."""

import json
import logging
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TextIO

from seatrue_edge import raw_log
from seatrue_edge.bundles import open_bundle
from seatrue_edge.node_file import NodeFile
from seatrue_edge.tables import CsvTable, array_sizes, iso
from seatrue_shared.errors import SeatrueError
from seatrue_shared.pipeline.zero_span import ZeroAndSpan
from seatrue_shared.record import CLOCK_GPS, CLOCK_INSTRUMENT, CLOCK_NTP, CLOCK_UNSET, Record

log = logging.getLogger("seatrue")
_CLOCKS = {CLOCK_UNSET: "unset", CLOCK_INSTRUMENT: "instrument", CLOCK_NTP: "ntp", CLOCK_GPS: "gps"}
_OWN_COLUMNS = ("time", "source", "clock", "bundles")


class Replay:
    """Iterating gives the records, in the order in which the node made them.

    Each of `bundles` takes the place of the node file's models that have an output in common with
    it. Since the whole log is at hand, a run starts on the first GPS or NTP time that it ever got.
    """

    def __init__(
        self,
        node_file: str | Path,
        logs: Sequence[str | Path] = (),
        bundles: Sequence[str | Path] = (),
    ) -> None:
        self._path, self._bundles = Path(node_file), [Path(bundle) for bundle in bundles]
        self._records: list[Record] = []
        self._start()
        places = [Path(place) for place in logs] or [self.file.data_dir / "raw"]
        self._logs = [
            f for p in places for f in (raw_log.log_files(p) if p.is_dir() else [p]) if p.exists()
        ]
        if absent := next((p for p in places if not p.exists() or not self._logs), None):
            raise SeatrueError(
                f"There is no raw log at {absent}. Run the node first, or name the log's folder."
            )

    def _start(self) -> None:
        """A new pipeline, as the node had after each restart."""
        self.file = NodeFile(self._path, self)
        models = self.file.pipeline.models
        for bundle, runner in map(open_bundle, self._bundles):
            models = [m for m in models if not set(m[1].columns) & set(runner.columns)]
            models.append((bundle, runner))
        self.file.pipeline.use(models)

    def _events(self, warn: bool) -> Iterable[raw_log.Event]:
        return (event for path in self._logs for event in raw_log.read_events(path, warn))

    def _first_true_times(self) -> dict[int, list[int]]:
        run, found = 0, {}
        for kind, _, _, payload in self._events(warn=False):
            run += kind == raw_log.STARTED
            if kind == raw_log.CLOCK and run not in found and json.loads(payload)[1] != CLOCK_UNSET:
                found[run] = json.loads(payload)
        return found

    def __iter__(self) -> Iterator[Record]:
        true_times, run, strangers = self._first_true_times(), 0, set()
        lines: dict[str, list[ZeroAndSpan]] = {}
        self._start()
        for kind, name, now_ms, payload in self._events(warn=True):
            pipeline = self.file.pipeline
            instrument = pipeline.instruments.get(name)
            if kind == raw_log.STARTED:
                pipeline.flush()
                self._start()
                run += 1
            elif kind == raw_log.CLOCK:
                clock = json.loads(payload)
                pipeline.clock.replay(
                    *(true_times.get(run, clock) if clock[1] == CLOCK_UNSET else clock)
                )
            elif not instrument:
                strangers.add(name)
            elif kind == raw_log.DATA:
                pipeline.tick(now_ms)
                instrument.feed(payload, now_ms)
            elif kind == raw_log.OPENED:
                instrument.reader.opened(now_ms)
            elif kind == raw_log.VALVE and instrument.calibration:
                instrument.calibration.switch(payload.decode(), now_ms)
            elif kind == raw_log.STATE and instrument.calibration:
                state = json.loads(payload)
                # What this replay has worked out, perhaps with another model, outranks the log.
                state["fits"] |= {line.field: line.fit for line in lines.get(name, ()) if line.fit}
                instrument.calibration.restore(state)
                lines[name] = instrument.calibration.lines
            yield from self._records
            self._records.clear()
        self.file.pipeline.flush()
        yield from self._records
        self._records.clear()
        if strangers:
            log.warning(
                "The node file has no instrument %s, so its bytes are skipped.",
                " or ".join(sorted(strangers)),
            )

    def write(self, file: TextIO) -> int:
        """Write the records as CSV, and return their count."""
        pipeline = self.file.pipeline
        names = {name: None for source in pipeline.units().values() for name in source}
        clashes = [name for name in names if name in _OWN_COLUMNS]
        columns = [name + "_raw" if name in clashes else name for name in names]
        sizes = array_sizes(
            field for each in pipeline.instruments.values() for field in each.fields
        )
        table = CsvTable(file, [*_OWN_COLUMNS[:2], *columns, *_OWN_COLUMNS[2:]], sizes)
        count = 0
        for record in self:
            values = record.values | {name + "_raw": record.values.get(name) for name in clashes}
            own = (
                iso(record.time_ms),
                record.source,
                _CLOCKS[record.clock],
                " ".join(record.bundles),
            )
            values.update(zip(_OWN_COLUMNS, own, strict=True))
            table.add(values)
            count += 1
        return count

    def add(self, record: Record) -> None:
        self._records.append(record)

    def alarm(self, kind: str, text: str) -> None:
        log.warning("%s", text)

    def set_clock(self, offset_ms: int, clock: int) -> None:
        """The log says when the clock changed, so there is nothing to pass on."""


def write_replay(node_file: Path, logs: list[Path], bundles: list[Path], out: Path | None) -> None:
    replay = Replay(node_file, logs, bundles)
    if out is None:
        replay.write(sys.stdout)
        return
    if out.suffix.lower() != ".csv":
        raise SeatrueError(f"A replay writes CSV, so name the file {out.with_suffix('.csv')}.")
    scratch = out.with_name(out.name + ".part")
    try:
        with scratch.open("w", encoding="utf-8", newline="") as file:
            count = replay.write(file)
        scratch.replace(out)
    finally:
        scratch.unlink(missing_ok=True)
    print(f"Wrote {count:,} rows to {out}")
