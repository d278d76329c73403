"""Stores of simulated records, written as a collector writes them."""

import math
from itertools import islice
from types import SimpleNamespace

from seatrue.fleet import StoreWriter
from seatrue_shared.record import CLOCK_NTP, Record
from seatrue_shared.wire import batch, events

START_MS = 1_714_521_600_000  # 2024-05-01T00:00:00Z
BUNDLE = SimpleNamespace(
    id="0123456789abcdef",
    manifest={"method": "gam", "provenance": {"sources": ["tow.csv"]}},
    inputs=[{"name": "temp", "unit": "°C"}],
    outputs=[{"name": "oxygen_corrected", "unit": "µmol/kg"}],
)
UNITS = {"ctd": {"temp": "°C", "oxygen": "µmol/kg", "oxygen_corrected": "µmol/kg"}}


def record(source, seconds, values):
    ms = round(seconds * 1000)
    bundles = (BUNDLE.id,) if "oxygen_corrected" in values else ()
    return Record(source, START_MS + ms, ms, CLOCK_NTP, values, bundles)


def readings(count, gps=False, first=0):
    """A corrected oxygen sensor at 1 Hz and, if asked, a fix every 10 s across the date line."""
    for i in range(first, first + count):
        if gps and i % 10 == 0:
            lat, lon = -40 + 0.02 * math.sin(i / 500), (359.95 + i / 30_000) % 360 - 180
            yield record("gps", i, {"lat": f"{lat:.5f}", "lon": f"{lon:.5f}"})
        temp, true = 12 + 3 * math.sin(i / 90), 250 + 6 * math.sin(i / 400)
        noise = math.sin(i * 12.9898) * 0.4
        flag = 4 if i % 500 == 499 else 3 if i % 1000 in range(700, 730) else 1
        values = {
            "temp": f"{temp:.3f}",
            "oxygen": f"{true + 2 * (temp - 12) + noise:.2f}",
            "oxygen_corrected": true + noise + 900 * (flag == 4),
            "oxygen_corrected_uncertainty": 1.25,
            "oxygen_corrected_flag": flag,
        }
        yield record("ctd", i, values)


def fill(path, node, records, units=UNITS, boot=1, size=600):
    """Add the records as one run of a node."""
    about = [events.about(START_MS, 0, units, [BUNDLE])]
    records, sequence = iter(records), 0
    with StoreWriter(path) as writer:
        while part := about + list(islice(records, size)):
            writer.add(batch.encode(node, f"{boot:012x}", sequence, part))
            about, sequence = [], sequence + len(part)
        writer.commit()
    return path
