"""The shipped mosquitto configuration, with certificates made as the guide makes them."""

import getpass
import logging
import re
import shutil
import subprocess

import pytest

from rig import ROOT
from rig.broker import Mosquitto, free_port
from rig.fleet import BenchNode, Onlooker, gain_bundle, simulated, wait_until
from seatrue import SeatrueError, fleet
from seatrue_edge.delivery_settings import read_settings
from seatrue_edge.link import try_broker
from seatrue_edge.node_file import FileTable
from seatrue_shared.wire import batch, topics

SECRET = "salt wåter 42"


class Secure(Mosquitto):
    def __init__(self, folder):
        super().__init__(folder)
        self.folder, self.certificate_port = folder, free_port()
        guide = (ROOT / "docs/guides/deployment.md").read_text()
        script = re.search(r"```sh\n(.*?)```", guide, re.S)[1]
        script = script.replace("DNS:broker.example.org", "IP:127.0.0.1")
        subprocess.run(["bash", "-ec", script], cwd=folder, check=True, capture_output=True)
        users = ("collector", "operator", "viewer", "tow-1")
        (folder / "passwords").write_text("".join(f"{user}:{SECRET}\n" for user in users))
        subprocess.run(["mosquitto_passwd", "-U", folder / "passwords"], check=True)
        (folder / "password").write_text(f"\ufeff{SECRET}\r\n")  # as Notepad saves it
        shutil.copy(ROOT / "deploy/acl", folder)
        config = (ROOT / "deploy/mosquitto.conf").read_text()
        config = config.replace("/etc/mosquitto/seatrue", str(folder))
        for usual, port in ((8883, self.port), (8884, self.certificate_port)):
            config = config.replace(f"listener {usual}", f"listener {port} 127.0.0.1")
        self.config.write_text(f"user {getpass.getuser()}\n{config}")
        self.url = f"mqtts://127.0.0.1:{self.port}"

    def user(self, name):
        return fleet.Broker(self.url, name, self.folder / "password", self.folder / "ca.crt")

    def settings(self, node, **mqtt):
        usual = {"url": self.url, "ca_file": "ca.crt", "password_file": "password"}
        table = {key: value for key, value in (usual | mqtt).items() if value}
        return read_settings(FileTable({"node": node, "mqtt": table}, "node.toml", self.folder))

    def certified(self):
        url = f"mqtts://127.0.0.1:{self.certificate_port}"
        files = {"cert_file": "tow-2.crt", "cert_key_file": "tow-2-tls.key", "password_file": None}
        return self.settings("tow-2", url=url, **files).broker


@pytest.fixture(scope="module")
def secure(program, tmp_path_factory):
    for name in ("mosquitto", "mosquitto_passwd", "openssl"):
        program(name)
    with Secure(tmp_path_factory.mktemp("broker")) as running:
        yield running


def test_records_and_updates_pass_with_a_password_or_a_certificate(
    secure, tmp_path, store, cli, caplog, monkeypatch
):
    caplog.set_level(logging.DEBUG)
    fleet.write_key(tmp_path / "key", "tow-2")
    monkeypatch.setenv("SEATRUE_KEY", (tmp_path / "key").read_text())
    (tmp_path / "new.bundle").write_bytes(gain_bundle(3))
    with (
        fleet.Collector(secure.user("collector"), store) as collector,
        Onlooker(secure.user("viewer")) as viewer,
        BenchNode(tmp_path / "2", secure.certified(), "tow-2") as two,
    ):
        monkeypatch.setenv("SEATRUE_MQTT_PASSWORD", SECRET)
        login = [
            "--broker",
            secure.url,
            "--ca-file",
            secure.folder / "ca.crt",
            "--username=operator",
        ]
        printed = cli("deploy", tmp_path / "new.bundle", "--node", "tow-2", *login)
        monkeypatch.delenv("SEATRUE_KEY")
        with BenchNode(tmp_path / "1", secure.settings("tow-1").broker) as one:
            one.sample(10), two.sample(10)
            assert collector.wait_for(20, 60)
            wait_until(lambda: viewer.last("tow-1/latest/ctd") and viewer.last("tow-2/latest/ctd"))
        wait_until(lambda: viewer.last("tow-1/health").get("backlog") == 0)
    assert "tow-2: runs" in printed
    written = b"".join([store.read_bytes(), *(m.payload for m in viewer.messages)])
    for secret in (SECRET, (tmp_path / "key").read_text().split()[2]):
        assert secret not in caplog.text + printed + written.decode(errors="ignore")


def test_a_node_can_neither_write_nor_read_nor_confirm_for_another(secure, store):
    def encoded(node):
        return batch.encode(node, "0" * 12, 0, simulated(0, 5))

    with (
        fleet.Collector(secure.user("collector"), store) as collector,
        Onlooker(secure.user("viewer")) as viewer,
        Onlooker(secure.user("tow-1")) as node,
    ):
        for kind in ("batch", "health", "in/confirm", "in/order"):
            node.publish(f"seatrue/tow-3/{kind}", encoded("tow-3"))
        node.publish(topics.HELLO, b"from a node")
        node.publish("seatrue/tow-1/batch", encoded("tow-3"))
        node.publish("seatrue/tow-1/batch", encoded("tow-1"))
        wait_until(lambda: node.heard("in/confirm") and viewer.heard("in/confirm"))
    assert not [m for m in viewer.heard() if "tow-3" in m.topic or m.payload == b"from a node"]
    assert {m.topic for m in node.heard()} <= {"seatrue/tow-1/in/confirm", topics.HELLO}
    assert (collector.records, collector.refused) == (5, {"misaddressed": 1})


def test_each_failure_to_connect_names_its_cause(secure):
    (secure.folder / "wrong").write_text("not the password")
    for mqtt, cause in [
        ({"password_file": "wrong"}, "Not authorized.*password"),
        ({"password_file": None}, "Not authorized"),
        ({"password_file": "absent"}, "Cannot read .*absent"),
        ({"ca_file": None}, "certificate is not trusted"),
        ({"ca_file": "acl"}, "Cannot load .*acl.*PEM"),
        ({"url": f"mqtts://localhost:{secure.port}"}, "not trusted.*Hostname mismatch"),
        ({"url": f"mqtts://127.0.0.1:{secure.certificate_port}"}, "client certificate"),
        ({"url": f"mqtt://127.0.0.1:{secure.port}", "ca_file": None}, "mqtts://"),
    ]:
        with pytest.raises(SeatrueError, match=cause) as caught:
            try_broker("tow-1", secure.settings("tow-1", **mqtt))
        assert "not the password" not in str(caught.value)
    assert try_broker("tow-1", secure.settings("tow-1")) == f"Connected to {secure.url}."


@pytest.mark.parametrize(
    ("mqtt", "message"),
    [
        ({"url": "mqtt://tow-1:hunter2@127.0.0.1"}, "Keep the password out"),
        ({"url": "mqtt://tow-1:hunter2//x@127.0.0.1"}, "Keep the password out"),
        ({"url": "mqtt://127.0.0.1", "password": "hunter2"}, "password_file"),
        ({"url": "mqtt://127.0.0.1?password=hunter2"}, "must be like"),
        ({"url": "127.0.0.1:1883"}, "must be like"),
        ({"url": "mqtt://127.0.0.1:port"}, "must be like"),
        ({"url": "mqtt://127.0.0.1", "ca_file": "ca.crt"}, "Use mqtts://"),
        ({"url": "mqtt://broker.invalid", "password_file": "password"}, "unencrypted"),
    ],
)
def test_unsafe_settings_are_refused_without_an_echo(tmp_path, mqtt, message):
    (tmp_path / "password").write_text("hunter2")
    with pytest.raises(SeatrueError, match=message) as caught:  # none of this connects
        read_settings(
            FileTable({"node": "n", "mqtt": mqtt}, "node.toml", tmp_path)
        ).broker.password()
    assert "hunter2" not in str(caught.value)
