"""Who may give a node orders, and how a bundle is put together from pieces."""

import hashlib
import hmac
import inspect

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rig.fleet import gain_bundle
from seatrue_shared.bundle import Bundle
from seatrue_shared.wire import orders, trial

KEY = bytes(range(32))


class Device:
    piece_bytes, most_bytes = 100, 1000

    def __init__(self):
        self.pieces, self.done = b"", []

    def bundle_ids(self):
        return []

    def staged(self, digest):
        return len(self.pieces)

    def stage(self, digest, piece):
        self.pieces += piece

    def unstage(self, digest):
        whole, self.pieces = self.pieces, b""
        return whole

    def install(self, data):
        self.done.append(data)
        return "installed"

    def command(self, name, arguments):
        self.done.append(name)
        return "done"


def order(key=KEY, data=b"", **content):
    usual = {"node": "n", "do": "command", "words": ["calibrate"], "ticket": ["boot", 0]}
    return orders.seal(orders.ORDER, key, usual | content, data)


def answer(node, message):
    return orders.unseal(orders.REPLY, node.handle(message))[0]


@given(st.binary(max_size=64), st.binary(max_size=200))
def test_hmac_is_the_standard_one(key, message):
    assert orders.hmac(key, message) == hmac.digest(key, message, "sha256")


def test_an_order_works_once_and_not_after_a_restart():
    device = Device()
    node = orders.Orders("n", "boot", KEY, device)
    assert orders.authentic(KEY, node.handle(order()))
    assert answer(node, order())["refused"] == "replayed"
    assert answer(orders.Orders("n", "later", KEY, device), order())["refused"] == "replayed"
    assert device.done == ["calibrate"]


@pytest.mark.parametrize(
    ("key", "message", "reason"),
    [
        (KEY, order(key=bytes(32)), "forged"),
        (KEY, order(key=None), "forged"),
        (KEY, order(node="other"), "misaddressed"),
        (KEY, order(data=bytes(5000)), "oversized"),
        (KEY, orders.seal(orders.REPLY, KEY, {"node": "n"}), "malformed"),
        (KEY, b"SO\x02" + order()[3:], "newer"),
        (None, order(key=None), "keyless"),
        (None, order(), "keyless"),
    ],
    ids=range(8),
)
def test_refusals_are_counted_and_unsigned(key, message, reason):
    device = Device()
    node = orders.Orders("n", "boot", key, device)
    assert not orders.authentic(KEY, node.handle(message))
    assert (node.refused, device.done) == ({reason: 1}, [])


def test_no_altered_order_is_acted_on():
    device, message = Device(), order(data=b"tail")
    node = orders.Orders("n", "boot", KEY, device)
    for at in range(len(message)):
        node.handle(message[:at])
        node.handle(message[:at] + bytes([message[at] ^ 1]) + message[at + 1 :])
    assert (sum(node.refused.values()), device.done) == (2 * len(message), [])


@pytest.mark.parametrize(
    ("content", "text"),
    [
        ({"do": "piece", "size": 9, "offset": 5}, "does not follow"),
        ({"do": "piece", "size": 2, "offset": 0}, "does not follow"),
        ({"do": "piece", "size": 1001, "offset": 0}, "at most 1000 bytes"),
        ({"do": "install"}, "hash"),
        ({"do": "dance"}, "does not know"),
    ],
)
def test_a_genuine_order_can_still_fail(content, text):
    node = orders.Orders("n", "boot", KEY, Device())
    last = answer(node, order(data=b"abc", digest="ab", **content))["last"]
    assert not last["ok"]
    assert text in last["text"]


def test_a_digest_is_never_a_path():
    node = orders.Orders("n", "boot", KEY, Device())
    assert answer(node, order(do="ask", digest="ab/../cd"))["refused"] == "malformed"


@pytest.mark.micropython
def test_micropython_assembles_a_bundle_and_refuses_a_replay(micropython):
    digest = hashlib.sha256(b"abcdef").hexdigest()
    messages = [
        order(do="piece", digest=digest, size=6, offset=0, data=b"abc"),
        order(do="piece", digest=digest, size=6, offset=3, data=b"def", ticket=["boot", 1]),
        *[order(do="install", digest=digest, ticket=["boot", 2])] * 2,
        order(key=bytes(32)),
        b"SO\x01" + bytes(32) + b"\x02\x00\xff\xfe",
    ]
    code = f"""from seatrue_shared.wire import orders
{inspect.getsource(Device)}
device = Device()
node = orders.Orders("n", "boot", orders.node_key("seatrue-key-1 n {KEY.hex()}", "n"), device)
replies = [node.handle(message) for message in {messages}]
print((device.done, node.refused, replies[2]))"""
    done, refused, reply = eval(micropython("-X", "heapsize=96k", "-c", code))
    assert (done, refused) == ([b"abcdef"], {"replayed": 1, "forged": 1, "malformed": 1})
    assert orders.authentic(KEY, reply)


def on_trial(gain):
    bundle = Bundle(gain_bundle(gain))
    return trial.Trial(bundle, bundle.start())


def test_a_dead_instrument_is_no_fault_of_the_model():
    model = on_trial(2)
    for _ in range(100):
        (
            model.run(0, {"x": None}),
            model.run(0, {"x": float("nan")}),
            model.run(0, {"x": 1.0}, {"x": 4}),
        )
    assert not model.failure
    assert not model.passed
    assert [model.run(0, {"x": 1.0})["y"] for _ in range(100)] == [2] * 100
    assert model.passed


def test_a_model_fails_by_giving_nothing_or_by_raising():
    overflowing, raising = on_trial(1e308), on_trial(2)
    for _ in range(trial.FAIL_SAMPLES):
        overflowing.run(0, {"x": 20.0})
    assert "no usable value" in overflowing.failure
    assert raising.run(0, {"x": "text"}) == {"y": None, "y_flag": 9}
    assert "TypeError" in raising.failure
