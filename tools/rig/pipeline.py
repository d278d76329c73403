"""The portable pipeline with no ports, threads or real time, and small bundles to run in it."""

from array import array

from seatrue_shared import bundle
from seatrue_shared.formats import reader_for
from seatrue_shared.pipeline import Pipeline
from seatrue_shared.settings import Table


def sum_bundle(output, *inputs):
    """The bytes of a bundle whose output adds up its inputs, which are names or specs."""
    specs = [{"name": spec} if isinstance(spec, str) else spec for spec in inputs]
    ones = [array("d", [1] * spec.get("size", 1)) for spec in specs]
    weights = array("d", [1] * sum(map(len, ones)))
    step = {"op": "affine", "inputs": [spec["name"] for spec in specs], "outputs": [output]}
    return bundle.encode(
        {
            "method": "sum",
            "provenance": {},
            "inputs": specs,
            "steps": [step | {"weights": weights, "offsets": array("d", [0])}],
            "outputs": [{"name": output, "unit": "", "uncertainty": 0.5, "tolerance": 1e-6}],
            "vectors": {"time_ms": [0], "inputs": ones, "outputs": [array("d", [len(weights)])]},
        }
    )


def started(data):
    model = bundle.Bundle(data)
    return model, model.start()


def make_reader(**settings):
    table = Table({"format": "delimited"} | settings, "test")
    return reader_for(table)


def read_values(reader, *chunks):
    """The values of each sample in these reads, which come a second apart."""
    samples = [s for i, chunk in enumerate(chunks, 1) for s in reader.feed(chunk, 1000 * i)]
    return [sample.values for sample in samples + reader.expire()]


class DryNode:
    """Instruments are `delimited` unless they say otherwise. A model's `bundle` is its bytes."""

    def __init__(self, instruments, models=()):
        self.records, self.alarms, self.clocks = [], [], []
        settings = {
            "instrument": [{"name": "a", "format": "delimited"} | each for each in instruments],
            "model": [m if isinstance(m, dict) else {"bundle": m} for m in models],
        }
        table = Table(settings, "test")
        self.pipeline = Pipeline(table, lambda t: started(t.value("bundle", None, bool, "")), self)

    def feed(self, line, seconds=0, name="a"):
        """Returns the values of the latest record."""
        self.pipeline.instruments[name].feed(f"{line}\n".encode(), round(1000 * seconds))
        return self.records[-1].values if self.records else None

    def column(self, name, source="a"):
        return [record.values.get(name) for record in self.records if record.source == source]

    def add(self, record):
        self.records.append(record)

    def alarm(self, kind, text):
        self.alarms.append(text)

    def set_clock(self, offset_ms, clock):
        self.clocks.append((offset_ms, clock))


def nmea(body):
    checksum = 0
    for byte in body.encode():
        checksum ^= byte
    return f"${body}*{checksum:02X}"
