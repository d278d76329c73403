"""The board's MQTT client, TLS, name lookup and time, against servers on loopback."""

import socket
import struct
import subprocess
import threading
import time
from contextlib import contextmanager, suppress

import pytest

from rig.board import Bench
from rig.broker import Mosquitto
from rig.node import PATIENCE_S, wait_until
from seatrue import fleet

pytestmark = pytest.mark.micropython

CLIENT = """
import gc, sys, time
from seatrue_node import lookup, mqtt
heard = [0, b""]
def hear(topic, payload):
    heard[:] = heard[0] + 1, payload
client = mqtt.Client(lookup.address("127.0.0.1", int(sys.argv[1])), None, hear, 500, 0)
client.log_in("a", None, None, ("will", b"gone"), 60, ["echo"])
def until(condition, now_ms=0):
    while not condition():
        client.poll(now_ms)
        time.sleep_us(100)
until(lambda: client.up)
"""


def test_one_connection_carries_70_000_packets_with_a_flat_heap(broker, micropython):
    script = """
used = []
for thousands in range(70):
    for i in range(1000):
        client.publish("echo" if i == 999 else "other", b"x")
        client.flush(0)
    until(lambda: heard[0] > thousands)
    gc.collect()
    used = [used[0] if used else gc.mem_alloc(), gc.mem_alloc()]
print(heard[0], used[1] - used[0])
"""
    echoes, growth = map(int, micropython("-c", CLIENT + script, broker.port).split())
    assert echoes == 70
    assert growth < 500


def test_every_length_arrives_and_an_oversized_message_is_cut(broker, micropython):
    script = """
for n, size in enumerate([0, 121, 122, 500, 16377, 16378, 300_000, 5]):
    client.publish("echo", b"y" * size)
    until(lambda: heard[0] > n)
    print(len(heard[1]))
"""
    sizes = list(map(int, micropython("-c", CLIENT + script, broker.port).split()))
    assert sizes == [0, 121, 122, 500, 750, 750, 750, 5]


def test_a_frozen_broker_clogs_the_client_and_then_times_out(broker, micropython):
    script = """
import os
for minute in range(1, 4):  # pings keep an idle connection
    client.poll(50_000 * minute)
    until(lambda: not client._pinged, 50_000 * minute)
os.system("kill -STOP " + sys.argv[2])
while not client.clogged:
    client.publish("other", bytes(10_000))
    client.poll(150_000)
client.poll(239_000)
try:
    client.poll(241_000)
except OSError as error:
    print(error)
"""
    assert "does not answer" in micropython("-c", CLIENT + script, broker.port, broker.process.pid)


@pytest.fixture(scope="module")
def secure(program, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    new = [program("openssl"), "req", "-x509", "-nodes", "-newkey", "ec", "-pkeyopt"]
    signed = ["-CA", "ca.crt", "-CAkey", "ca.key", "-addext", "subjectAltName=DNS:localhost"]
    signed += ["-addext", "basicConstraints=CA:FALSE"]  # Python 3.13 insists on this and the next
    root = ["-addext", "keyUsage=critical,keyCertSign"]
    for name, more in (("ca", root), ("stranger", root), ("broker", signed), ("test-1", signed)):
        files = ["-keyout", f"{name}.key", "-out", f"{name}.crt", "-subj", f"/CN={name}"]
        command = [*new, "ec_paramgen_curve:P-256", *files, *more]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
    (folder / "passwords").write_text("test-1:wåter\n")
    subprocess.run([program("mosquitto_passwd"), "-U", folder / "passwords"], check=True)
    (folder / "right").write_text("wåter\n")
    (folder / "wrong").write_text("water\n")
    settings = f"cafile {folder}/ca.crt\ncertfile {folder}/broker.crt\nkeyfile {folder}/broker.key"
    settings += f"\nrequire_certificate true\npassword_file {folder}/passwords"
    with Mosquitto(folder, settings) as running:
        usual = {"url": f"mqtts://localhost:{running.port}", "ca_file": folder / "ca.crt"}
        usual |= {"cert_file": folder / "test-1.crt", "cert_key_file": folder / "test-1.key"}
        yield folder, usual | {"password_file": folder / "right"}


def test_records_pass_through_tls_with_a_certificate_and_a_password(secure, tmp_path):
    bench = Bench(tmp_path, None, mqtt=secure[1])
    bench.send(500)
    broker = fleet.Broker(username="test-1", **secure[1])
    with fleet.Collector(broker, bench.store) as collector, bench.start():
        assert collector.wait_for(500, PATIENCE_S)


@pytest.mark.parametrize(
    ("key", "value", "why"),
    [
        ("password_file", "wrong", "Check the user name and the password"),
        ("ca_file", "stranger.crt", "not correctly signed by the trusted CA"),
        ("url", None, "does not match"),
    ],
)
def test_a_wrong_password_authority_or_name_gives_no_link(secure, tmp_path, key, value, why):
    folder, usual = secure
    changed = folder / value if value else usual["url"].replace("localhost", "127.0.0.1")
    with Bench(tmp_path, None, mqtt=usual | {key: changed}).start() as board:
        board.wait_for("No link")
    assert why in board.log()
    assert "Connected" not in board.log()


@contextmanager
def udp_server(answer):
    def serve():
        with suppress(OSError, TypeError):
            while True:
                question, sender = server.recvfrom(512)
                server.sendto(answer(question), sender)

    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        threading.Thread(target=serve, daemon=True).start()
        yield server.getsockname()[1]


def test_it_joins_wifi_looks_up_names_and_has_earlier_records_retimed(broker, tmp_path):
    ahead_s = 12 * 365 * 86_400  # past the end of NTP's first era

    def name(question):
        assert question[12:] in (b"\6broker\4test\0\0\1\0\1", b"\4time\4test\0\0\1\0\1")
        alias = b"\xc0\x0c\0\5\0\1\0\0\0\x3c\0\4\1a\xc0\x0c"
        address = b"\1a\xc0\x0c\0\1\0\1\0\0\0\x3c\0\4\x7f\0\0\1"
        return question[:2] + b"\x81\x80\0\1\0\2\0\0\0\0" + question[12:] + alias + address

    def clock(question):
        stamp = struct.pack(">Q", int((time.time() + ahead_s + 2_208_988_800) * 2**32) % 2**64)
        return b"\x24\2" + bytes(22) + question[40:48] + stamp + stamp

    (tmp_path / "wifi.txt").write_text("open sesame\n")
    with udp_server(name) as dns_port, udp_server(clock) as ntp_port:
        board = {"wifi": "pier", "wifi_password_file": "wifi.txt", "ntp": f"time.test:{ntp_port}"}
        bench = Bench(tmp_path, f"mqtt://broker.test:{broker.port}", board=board)
        (bench.folder / "start.py").write_text(
            f"from seatrue_node import hardware\nhardware.DNS_PORT = {dns_port}\nimport main\n"
        )
        bench.send(100)
        with (
            fleet.Collector(broker.url, bench.store) as collector,
            bench.start(script="start.py") as running,
        ):
            running.wait_for("joining pier open sesame")
            wait_until(lambda: list(bench.folder.glob("spool/*.batches")))
            (bench.folder / "wifi").touch()
            assert collector.wait_for(100, PATIENCE_S)
            wait_until(lambda: bench.stored()["clock"].iloc[0] == "retimed")
    assert abs(bench.stored()["time"].iloc[0].timestamp() - time.time() - ahead_s) < PATIENCE_S
    assert f"calendar ({time.gmtime(time.time() + ahead_s).tm_year}," in running.log()
