"""Records as a CF discrete sampling geometry, with ACDD's attributes.

The layout is the indexed ragged array, which can be written as the records come: one dimension
for observations, and an index that says which node each is from.
"""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from seatrue.export import vocabulary
from seatrue.export.averaging import COUNT
from seatrue.export.blocks import Field, position_fields
from seatrue.files.draft import log
from seatrue_shared import __version__, flags
from seatrue_shared.errors import SeatrueError
from seatrue_shared.names import unknown

_CHUNK_ROWS = 8192
_OLDEST_FIX_MS = 600_000
_FLAGS = (flags.GOOD, flags.NOT_EVALUATED, flags.SUSPECT, flags.BAD, flags.MISSING)
_FILL: dict[str, Any] = {"f8": np.nan, "i1": -127, "S1": None}
_EPOCH = "seconds since 1970-01-01T00:00:00Z"
_OWN = {
    "source": "instrument that the record came from",
    "node_time": "time by the node's own clock",
    "boot": "run of the node that made the record",
    "sequence": "number of the record within its run",
    "monotonic_ms": "milliseconds by the node's monotonic clock",
    "clock": "where the record's time came from",
    "bundles": "ids of the models that made the record's outputs",
    COUNT: "records in the interval",
}


class Writer:
    def __init__(
        self,
        path: Path,
        fields: dict[str, Field],
        nodes: Sequence[str],
        position: tuple[float, float] | None,
        step_ms: int,
    ) -> None:
        self.fields, self.nodes, self.position, self.step_ms = fields, nodes, position, step_ms
        self.fix_fields = None if position else position_fields(fields)
        self.file = netCDF4.Dataset(path, "w")
        self.variables: dict[str, Any] = {}
        self.rows = 0
        self.extent = pd.DataFrame(columns=["time", "lat", "lon"], dtype=float)
        self.fixes = pd.DataFrame()

    def close(self) -> None:
        self.file.close()

    def write(self, block: pa.RecordBatch) -> None:
        if not self.rows:
            self._define_coordinates()
            self._define_values(block.schema)
        rows = slice(self.rows, self.rows + len(block))
        self.rows = rows.stop
        time_ms = block["time"].cast(pa.int64()).to_numpy()
        node = pc.index_in(block["node"], pa.array(self.nodes)).to_numpy()
        self.file["time"][rows] = time_ms / 1000
        self.file["node_index"][rows] = node
        if self.step_ms:
            self.file["time_bounds"][rows] = np.add.outer(time_ms, [0, self.step_ms]) / 1000
        lat, lon = self.position or (np.nan, np.nan)
        if self.fix_fields:
            lat, lon = self._track(block, time_ms, node)
            self.file["latitude"][rows], self.file["longitude"][rows] = lat, lon
        seen = pd.DataFrame({"time": time_ms, "lat": lat, "lon": lon}, dtype=float)
        self.extent = pd.concat([self.extent, seen]).agg(["min", "max"])
        for name, variable in self.variables.items():
            if name in self.fields and self.fields[name].size:
                variable[rows] = np.column_stack(
                    [_values(block[c]) for c in self.fields[name].columns]
                )
            elif variable.dtype == "S1":
                letters = _characters(block[name])
                variable[rows, : letters.shape[1]] = letters
            else:
                values = _values(block[name])
                variable[rows] = (
                    np.nan_to_num(values, nan=_FILL["i1"]) if variable.dtype == "i1" else values
                )

    def _track(self, block: pa.RecordBatch, time_ms: np.ndarray, node: np.ndarray) -> np.ndarray:
        """Give each record its node's last good fix: the GPS is an instrument of its own."""
        fix = np.array([_values(block[name]) for name in self.fix_fields or ()] + [time_ms], float)
        usable = np.isfinite(fix).all(axis=0)
        for name in self.fix_fields or ():
            if f"{name}_flag" in block.schema.names:
                usable &= _values(block[f"{name}_flag"]) != flags.BAD
        fresh = pd.DataFrame(np.where(usable, fix, np.nan).T, index=node)
        # Records of one instant share a fix, in whatever order they come.
        fresh = fresh.groupby([node, time_ms]).transform("last")
        filled = pd.concat([self.fixes, fresh]).groupby(level=0).ffill()
        self.fixes = filled.groupby(level=0).last()
        lat, lon, fixed_ms = filled.to_numpy()[-len(block) :].T
        return np.where(time_ms - fixed_ms <= _OLDEST_FIX_MS, [lat, lon], np.nan)

    def _create(
        self, name: str, kind: str, dims: Sequence[str], fill: Any = None, **attributes: Any
    ) -> Any:
        chunks = None
        if dims[0] == "obs":
            chunks = [_CHUNK_ROWS, *(min(64, len(self.file.dimensions[d]) or 16) for d in dims[1:])]
        variable = self.file.createVariable(
            name, kind, dims, "zlib", complevel=1, chunksizes=chunks, fill_value=fill
        )
        variable.set_var_chunk_cache(1 << 20)  # by default each variable may hold 64 MB
        variable.set_auto_maskandscale(False)
        variable.set_auto_chartostring(False)
        variable.setncatts({key: value for key, value in attributes.items() if value is not None})
        return variable

    def _define_coordinates(self) -> None:
        file = self.file
        file.createDimension("obs")
        file.createDimension("node", len(self.nodes))
        names = _characters(pa.array(self.nodes))
        file.createDimension("node_name_length", names.shape[1])
        role = "trajectory_id" if self.fix_fields else "timeseries_id"
        described = {"long_name": "name of the node", "cf_role": role, "_Encoding": "utf-8"}
        self._create("node_name", "S1", ("node", "node_name_length"), **described)[:] = names
        self._create(
            "node_index",
            "i4",
            ("obs",),
            long_name="node that the record came from",
            instance_dimension="node",
        )
        time = self._create(
            "time",
            "f8",
            ("obs",),
            standard_name="time",
            long_name="time",
            units=_EPOCH,
            calendar="standard",
            axis="T",
        )
        if self.step_ms:
            file.createDimension("ends", 2)
            time.bounds = self._create("time_bounds", "f8", ("obs", "ends")).name
        axes = (("latitude", "degrees_north", "Y"), ("longitude", "degrees_east", "X"))
        for (name, unit, axis), fixed in zip(axes, self.position or (np.nan, np.nan), strict=True):
            along = ("obs",) if self.fix_fields else ("node",)
            variable = self._create(
                name, "f8", along, np.nan, standard_name=name, long_name=name, units=unit, axis=axis
            )
            if not self.fix_fields:
                variable[:] = fixed
        if not (self.position or self.fix_fields):
            log.warning(
                "The records have no position, which archives need. Give --position LAT LON."
            )

    def _define_values(self, schema: pa.Schema) -> None:
        located = {f"{name}{end}" for name in self.fix_fields or () for end in ("", "_flag")}
        present = [n for n, known in self.fields.items() if known.columns[0] in schema.names]
        for name in [n for n in present if n not in located] + [
            n for n in _OWN if n in schema.names
        ]:
            known = self.fields.get(name, Field(name, "", set()))
            legal = vocabulary.variable_name(name, [*self.file.variables, *self.file.dimensions])
            stored = schema.field(known.columns[0]).type
            kind, dims = "f8", ["obs"]
            about: dict[str, Any] = {
                "long_name": _OWN.get(name, name),
                "coordinates": "time latitude longitude node_name",
                "coverage_content_type": "auxiliaryInformation",
            }
            if pa.types.is_string(stored):
                # A second unlimited dimension lets a longer text come at any row.
                kind = "S1"
                dims.append(self.file.createDimension(f"{legal}_length").name)
                about["_Encoding"] = "utf-8"
            elif pa.types.is_timestamp(stored):
                about |= {"units": _EPOCH, "calendar": "standard"}
            elif name.endswith("_flag") and known.kind == "integer":
                kind = "i1"
                about |= {
                    "standard_name": "aggregate_quality_flag",
                    "coverage_content_type": "qualityInformation",
                    "flag_values": np.array(_FLAGS, "i1"),
                    "flag_meanings": "good not_evaluated suspect bad missing",
                }
            elif name in _OWN:
                about["units"] = "ms" if name.endswith("_ms") else "1"
            else:
                about |= self._quantity(known)
                if known.size:
                    dims.append(self.file.createDimension(f"{legal}_channel", known.size).name)
            self.variables[name] = self._create(legal, kind, dims, _FILL[kind], **about)
        for name, variable in self.variables.items():
            beside = [self.variables.get(f"{name}_{end}") for end in ("flag", "uncertainty")]
            if names := [other.name for other in beside if other is not None]:
                variable.ancillary_variables = " ".join(names)

    def _quantity(self, known: Field) -> dict[str, Any]:
        unit = vocabulary.udunits(known.unit)
        about = {
            "units": unit,
            "original_units": known.unit if known.unit not in (unit, "") else None,
            "standard_name": vocabulary.standard_name(known.name, unit),
            "coverage_content_type": "physicalMeasurement",
            "cell_methods": "time: mean" if self.step_ms else None,
        }
        if (of := known.name.removesuffix("_uncertainty")) != known.name:
            about["long_name"] = f"half-width of the 90% interval of {of}"
            about["coverage_content_type"] = "qualityInformation"
        return about

    def describe(self, provenance: str, bundles: dict[str, Any], metadata: dict[str, Any]) -> None:
        """Add the global attributes. The user's own replace those that seatrue would give."""
        now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
        first, last = (pd.Timestamp(ms, unit="ms") for ms in self.extent["time"])
        nodes = ", ".join(self.nodes)
        about = {
            "Conventions": "CF-1.8, ACDD-1.3",
            "featureType": "trajectory" if self.fix_fields else "timeSeries",
            "title": f"Records of {nodes}",
            "summary": f"Instrument readings from {nodes}, with the outputs of the models that ran "
            "there. Flags follow QARTOD, and an uncertainty is half the width of a 90% interval.",
            "keywords": ", ".join(
                n for n in self.fields if not n.endswith(("_flag", "_uncertainty"))
            ),
            "source": "in situ observations",
            "processing_level": "as reported by the node, with automatic quality flags",
            "history": f"{now} exported by seatrue {__version__}",
            "date_created": now,
            "standard_name_vocabulary": "CF Standard Name Table",
            "time_coverage_start": first.isoformat(timespec="milliseconds") + "Z",
            "time_coverage_end": last.isoformat(timespec="milliseconds") + "Z",
            "time_coverage_duration": (last - first).isoformat(),
            "seatrue_models": provenance,
        }
        if self.step_ms:
            about["time_coverage_resolution"] = pd.Timedelta(self.step_ms, "ms").isoformat()
        for axis, extent in self.extent[["lat", "lon"]].dropna().items():
            about |= {f"geospatial_{axis}_{end}": value for end, value in extent.items()}
        for name, variable in self.variables.items():
            if makers := [key for key, bundle in bundles.items() if name in bundle["outputs"]]:
                variable.source = f"seatrue model {', '.join(makers)}: see seatrue_models"
                variable.coverage_content_type = "modelResult"
        for name, attributes in metadata.get("variables", {}).items():
            if name not in self.variables:
                raise SeatrueError(f"In the metadata: {unknown('field', name, self.variables)}")
            self.variables[name].setncatts(attributes)
        self.file.setncatts(about | {k: v for k, v in metadata.items() if k != "variables"})


def _values(array: pa.Array) -> np.ndarray:
    if pa.types.is_timestamp(array.type):
        return _values(array.cast(pa.int64())) / 1000
    return array.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def _characters(array: pa.Array) -> np.ndarray:
    coded = array.fill_null("").dictionary_encode()
    texts = np.array([text.encode() for text in coded.dictionary.to_pylist()], "S")
    return texts[coded.indices.to_numpy()].view("S1").reshape(len(array), -1)
