"""Means over intervals of time, in one pass and with memory for one interval's sums.

A value flagged bad is left out, and a mean carries the worst flag of those that went in. Its
uncertainty is the mean of theirs: errors of a model are not independent from one sample to the
next, so averaging is not taken to shrink them. Each state of a valve is averaged apart.
"""

import re
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd
import pyarrow as pa

from seatrue.export.blocks import LEADING, Field
from seatrue.files.writing import field
from seatrue_shared.flags import BAD, MISSING

COUNT = "records_averaged"
_ANGLE = re.compile(
    r"(.*_)?(lon|longitude|heading|course|direction|dir|wdir|cog)(_(true|magnetic|deg|filled|forecast))?"
)


def averaged(
    blocks: Iterable[pa.RecordBatch], fields: dict[str, Field], step_ms: int
) -> Iterator[pa.RecordBatch]:
    """Each row's time is the start of its interval, counted from midnight UTC on 1 January 1970."""
    means = _Means(fields, step_ms)
    pending = None
    for block in blocks:
        sums = means.merged(pd.concat([pending, means.terms(block)]))
        still_open = sums["time"] == sums["time"].max()
        pending = sums[still_open]
        if not still_open.all():
            yield means.result(sums[~still_open])
    if pending is not None:
        yield means.result(pending)


class _Means:
    """Columns of the sums are named (role, column), apart from the keys and the count."""

    def __init__(self, fields: dict[str, Field], step_ms: int) -> None:
        self.step_ms = step_ms
        texts = [name for name, known in fields.items() if known.kind == "text"]
        self.keys = [*LEADING, *(name for name in texts if name.endswith("valve_state"))]
        self.fields = {name: known for name, known in fields.items() if name not in texts}
        self.flags = {name for name in self.fields if name.endswith("_flag")}
        self.angles = {name for name in self.fields if _ANGLE.fullmatch(name.lower())}

    def terms(self, block: pa.RecordBatch) -> pd.DataFrame:
        def numbers(name: str) -> np.ndarray:
            return block[name].cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)

        terms: dict[object, object] = {key: block[key].to_pandas() for key in self.keys[1:]}
        terms["time"] = block["time"].cast(pa.int64()).to_numpy() // self.step_ms * self.step_ms
        terms[COUNT] = 1
        for name, known in self.fields.items():
            if name in self.flags:
                flags = numbers(name)
                terms["worst", name] = np.where(flags < BAD, flags, np.nan)
                terms["bad", name] = np.where(flags == BAD, BAD, np.where(flags > BAD, 0, np.nan))
                continue
            flag = f"{name.removesuffix('_uncertainty')}_flag"
            unusable = numbers(flag) >= BAD if flag in self.flags else False
            for column in known.columns:
                values = np.where(unusable, np.nan, numbers(column))
                terms["count", column] = np.isfinite(values)
                if name in self.angles:
                    terms["sine", name] = np.sin(np.radians(values))
                    terms["cosine", name] = np.cos(np.radians(values))
                    terms["negative", name] = values < 0
                else:
                    terms["sum", column] = values
        return pd.DataFrame(terms)

    def merged(self, terms: pd.DataFrame) -> pd.DataFrame:
        groups = terms.groupby(self.keys, dropna=False)
        flags = [(role, name) for name in self.flags for role in ("worst", "bad")]
        others = [name for name in terms if name not in self.keys and name not in flags]
        return pd.concat([groups[others].sum(), groups[flags].max()], axis=1).reset_index()

    def result(self, sums: pd.DataFrame) -> pa.RecordBatch:
        arrays = {"time": pa.array(sums["time"].to_numpy(), pa.timestamp("ms", "UTC"))}
        arrays |= {
            key: pa.array(sums[key].tolist(), pa.string(), from_pandas=True)
            for key in self.keys[1:]
        }
        units = {}
        for name, known in self.fields.items():
            if name in self.flags:
                flags = sums["worst", name].fillna(sums["bad", name].replace(0, MISSING))
                arrays[name] = pa.array(flags, pa.int64())
                continue
            for column in known.columns:
                count = sums["count", column].replace(0, np.nan)
                if name in self.angles:
                    mean = np.degrees(np.arctan2(sums["sine", name], sums["cosine", name])).round(
                        10
                    )
                    mean = mean.where(sums["negative", name] > 0, mean % 360).where(count > 0)
                else:
                    mean = sums["sum", column] / count
                arrays[column], units[column] = pa.array(mean, pa.float64()), known.unit
        arrays[COUNT] = pa.array(sums[COUNT], pa.int64())
        schema = [field(name, array.type, units.get(name, "")) for name, array in arrays.items()]
        return pa.record_batch(list(arrays.values()), pa.schema(schema))
