"""The batch format: lossless from either interpreter, and safe against any bytes."""

import json
import struct
import zlib
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rig.fleet import simulated
from seatrue.fleet import decoding
from seatrue_edge.batcher import deflate
from seatrue_shared.record import Record
from seatrue_shared.wire import batch
from seatrue_shared.wire.topics import Refusal

BOOT = "0123456789ab"
PRINTED = ["1.50", "-0.00", "007", "+1.5", " 1.5", "1_0", "٣", "1.", ".5", "-.5", "1e-11", "", "-1"]
scalars = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(),
    st.floats(width=32),
    st.text(max_size=6),
    st.sampled_from(PRINTED),
    st.integers(-9999, 9999).map(lambda n: f"{n / 100:.2f}"),
)
records = st.builds(
    Record,
    st.sampled_from(["ctd", "gps/°"]),
    st.integers(decoding.EARLIEST_MS, decoding.LATEST_MS),
    st.integers(0, 2**48),
    st.integers(0, 1),
    st.dictionaries(st.sampled_from("ab"), scalars | st.lists(scalars, max_size=3)),
    st.sampled_from([(), ("aa", "bb")]),
)
json_values = st.recursive(
    st.sampled_from(["=", "+", ".", "d", "f", "j", "[", "?", 0, 1, 2, -1, 10**30, 0.5, None]),
    lambda inner: st.lists(inner, min_size=1, max_size=3),
    max_leaves=8,
)


def spelt(items):
    """repr tells 1 from 1.0 and True, and -0.0 from 0.0, and finds NaN equal to itself."""
    return repr([[getattr(record, name) for name in Record.__slots__] for record in items])


def framed(body, count=2, deflated=0, version=1):
    head = struct.pack("<2sBB6sQHB", b"SB", version, deflated, bytes(6), 0, count, 1) + b"n"
    return head + body + struct.pack("<I", zlib.crc32(head + body))


def one_column(spec, count=2):
    own = [["+", 0, 1], ["=", 0], ["=", 0]]
    table = [["ctd", 0, [], ["x"], count, [*own, spec]]]
    return framed(json.dumps(table).encode() + b"\0" + bytes(16), count)


@given(st.lists(records, min_size=1, max_size=12), st.sampled_from([None, deflate]))
def test_any_records_come_back_exactly(items, squeeze):
    data = batch.encode("tow-1", BOOT, 2**40, items, squeeze)
    header = batch.Header(data)
    assert (header.node, header.boot, header.end) == ("tow-1", BOOT, 2**40 + len(items))
    assert spelt(decoding.records(data)) == spelt(items)


@pytest.mark.parametrize("other", PRINTED)
def test_text_that_only_looks_like_a_decimal_stays_as_printed(other):
    for texts in ([other, "1.50", "-0.25"], ["12", other], ["1.5", other]):
        items = [Record("ctd", 0, 0, 0, {"x": text}) for text in texts]
        assert spelt(decoding.records(batch.encode("n", BOOT, 0, items))) == spelt(items)


def test_every_cut_and_every_flipped_bit_is_refused():
    data = batch.encode("n", BOOT, 0, simulated(0, 5), deflate)
    flipped = [
        (int.from_bytes(data) ^ 1 << bit).to_bytes(len(data)) for bit in range(8 * len(data))
    ]
    for damaged in flipped + [data[:size] for size in range(len(data))] + [data + b"\0"]:
        with pytest.raises(Refusal, match=r"checksum|not a seatrue batch"):
            decoding.records(damaged)


@settings(max_examples=200)
@given(json_values)
def test_any_column_gives_its_rows_or_a_refusal(spec):
    with suppress(Refusal):
        assert len(decoding.records(one_column(spec))) == 2


@given(st.data())
def test_a_mangled_body_with_a_right_checksum_gives_its_rows_or_a_refusal(data):
    body = bytearray(batch.encode("n", BOOT, 0, simulated(0, 4))[22:-4])
    for _ in range(3):
        body[data.draw(st.integers(0, len(body) - 1))] = data.draw(st.sampled_from(b'[]{}",.-19e'))
    with suppress(Refusal):
        assert len(decoding.records(framed(bytes(body), 4, data.draw(st.integers(0, 1))))) == 4


@pytest.mark.parametrize(
    ("data", "reason", "text"),
    [
        (framed(deflate(bytes(50_000_000)), deflated=1), "oversized", "past 1048576 bytes"),
        (one_column(["[", ["=", 400_000], ["=", "x"]]), "oversized", "past 500000 values"),
        (one_column(["=", "x" * 100_000], 60_000), "malformed", "too long"),
        (framed(bytes(batch.MAX_BYTES)), "oversized", "at most 1048576"),
        (framed(b"[" * 100_000), "malformed", "recursion"),
        (framed(b"[]"), "malformed", "rows are missing"),
        (framed(b"[]", version=2), "newer", "Upgrade seatrue"),
    ],
    ids=["inflates", "repeats", "long text", "large", "deep", "empty", "newer"],
)
def test_stated_limits(data, reason, text):
    with pytest.raises(Refusal, match=text) as caught:
        decoding.records(data)
    assert caught.value.reason == reason


@pytest.mark.micropython
def test_micropython_encodes_in_a_small_heap(micropython):
    making = """
items = [
    Record("ctd" if n % 4 else "gps°", 1780000000000 + 997 * n, 997 * n, 3,
           {"x": "%d.%02d" % (n - 9, n), "é": None if n == 3 else n / 8, "f": 1, "s": ["1", None]},
           ("ab",))
    for n in range(30)
]
"""
    printed = micropython(
        *("-X", "heapsize=96k", "-c"),
        "from seatrue_shared.record import Record\nfrom seatrue_shared.wire import batch\n"
        f"{making}print(batch.encode('pico', '{BOOT}', 7, items).hex())",
    )
    names = {"Record": Record}
    exec(making, names)
    found = decoding.records(bytes.fromhex(printed))
    for record in found + names["items"]:  # its dicts keep no order
        record.values = dict(sorted(record.values.items()))
    assert spelt(found) == spelt(names["items"])
