"""Over real sockets: HTTP(S), Mosquitto, and a bridged Mosquitto."""

import getpass
import queue
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial

import httpx2
import pytest
from paho.mqtt.client import Client, MQTTv5
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

import spoorkit
from spoorkit.formats.device_config import Address, read_config, topic, trusting, write_config
from spoorkit.formats.hub_keys import HubKeys
from spoorkit.hub.chores import doing_chores
from spoorkit.hub.context import Hub
from spoorkit.project.devices import read_keys
from spoorkit.project.snapshot import Snapshots
from spoorkit.project.store import Project
from tests.field import rig
from tests.field.rig import capture, contents, stored, until
from tests.support.services import free_port
from tests.support.survey import read_csv

pytestmark = pytest.mark.usefixtures("mosquitto")


class Park:
    def __init__(self, folder, pack, stack):
        self.folder, self.project, self.camera = folder, folder / "project", folder / "camera"
        self.config, self.port, self.pack, self.enter = folder / "gate.toml", free_port(), pack, stack.enter_context
        self.said = []
        capture(self.camera, 0)

    def add(self, url, name="gate", **options):
        spoorkit.add_device(self.project, name, hub=url, out=(config := self.folder / f"{name}.toml"), **options)
        write_config(config, read_config(config, timeout_s=0.5))
        return read_config(config)

    def say(self, message):
        self.said.append(message)

    def watch(self, **options):
        options = {"config": self.config, "once": True, "reporter": self} | options
        return spoorkit.watch(self.camera, model=self.pack, **options)

    def own_broker(self, *settings):
        (config := self.folder / "own/mosquitto.conf").parent.mkdir(exist_ok=True)
        lines = [f"listener {self.port} 127.0.0.1", "allow_anonymous true", f"user {getpass.getuser()}", *settings]
        config.write_text("\n".join(lines) + "\n")
        return self.enter(rig.broker(config, self.port))

    def broker(self):
        """As `devices broker` writes it."""
        return self.enter(rig.broker(spoorkit.write_broker(self.project, self.folder / "broker"), self.port))

    @contextmanager
    def hub(self, broker=None):
        """All of it but the web server."""
        with Project.open(self.project) as project, doing_chores(hub := Hub(project, Snapshots(project), None), broker):
            yield hub


class Witness:
    """A plain MQTT client."""

    def __init__(self, port, login=None, name="", clean_start=True):
        self.messages, self._codes = [], queue.Queue()
        client = self._client = Client(CallbackAPIVersion.VERSION2, name, protocol=MQTTv5, reconnect_on_failure=False)
        client.username_pw_set(*login or [None])
        client.on_connect = client.on_publish = lambda *arguments: self._codes.put(arguments[3])
        client.on_subscribe = lambda *arguments: self._codes.put(arguments[3][0])
        client.on_message = lambda *arguments: self.messages.append(arguments[2])
        (session := Properties(PacketTypes.CONNECT)).SessionExpiryInterval = 3600
        client.connect("127.0.0.1", port, clean_start=clean_start, properties=session)
        client.loop_start()
        self.welcome = self._codes.get(timeout=60)

    def subscribe(self, name):
        self._client.subscribe(name, qos=1)
        self._codes.get(timeout=60)
        return self

    def publish(self, name, payload=b"x"):
        self._client.publish(name, payload, qos=1)
        return self._codes.get(timeout=60)

    def close(self):
        self._client.disconnect()


@pytest.fixture
def park(tmp_path, toy_pack):
    with ExitStack() as stack:
        yield Park(tmp_path, toy_pack, stack)


@pytest.mark.parametrize("scheme", ["http", "mqtt"])
def test_the_three_commands_are_all_that_it_takes(scheme, park, command):
    hub_port = park.port if scheme == "http" else free_port()
    command(
        "devices",
        "add",
        "gate",
        "--project",
        "project",
        "--hub",
        f"{scheme}://127.0.0.1:{park.port}",
        "--out",
        "device.toml",
    )
    if scheme == "mqtt":
        park.own_broker()
    park.enter(rig.hub(park.project, hub_port))
    (park.camera / "broken.jpg").write_text("no photo")
    (park.folder / "device.toml").write_text((park.folder / "device.toml").read_text().replace("= 30\n", "= 0\n"))
    done = command("field", "watch", "camera", "--config", "device.toml", "--model", park.pack, "--once", status=1)
    assert "confirmed 2 captures" in done.stderr
    assert stored(park.project) == contents(park.camera)
    if scheme == "http":
        command("export", "project", "--out", "all.csv")
        assert sorted(row["kind"] for row in read_csv(park.folder / "all.csv")) == ["animal", "error"]
        assert "2 captures\t0 waiting" in command("devices", "list", "--project", "project").stdout


def test_https_trusts_the_project_s_certificate_and_no_other(park):
    relay = park.enter(rig.wire(park.port))
    config, tls = park.add(f"https://localhost:{relay.port}"), park.folder / "tls"
    spoorkit.write_certificate(park.project, tls, ["hub.example"])
    park.enter(rig.hub(park.project, park.port, "--tls-cert", tls / "cert.pem", "--tls-key", tls / "key.pem"))
    write_config(
        other := park.folder / "other.toml", config.model_copy(update={"authority": HubKeys("1" * 64).authority})
    )
    with pytest.raises(spoorkit.SpoorkitError, match="is not trusted"):
        park.watch(config=other)
    relay.records = True
    assert park.watch().delivered == 1
    assert b"POST" not in b"".join(relay.blocks)
    url = f"https://localhost:{park.port}/field/exchange"
    post = partial(httpx2.post, url, verify=trusting(config.authority))
    assert post(content=bytes(1_600_000)).status_code == 413
    assert post(content=b"<script>").headers["Content-Type"] == "application/octet-stream"


def test_through_an_edge_broker_a_bridge_and_tls(park):
    relay, edge_port = park.enter(rig.wire(park.port)), free_port()
    config = park.add(f"mqtts://localhost:{relay.port}")
    direct = f"mqtts://localhost:{park.port}"
    park.enter(rig.broker(spoorkit.write_broker(park.project, park.folder / "broker", url=direct), park.port))
    relay.is_up, relay.records = False, True
    park.enter(rig.broker(spoorkit.write_bridge(park.config, park.folder / "edge", port=edge_port), edge_port))
    with park.hub(Address.parse(direct, False)), ThreadPoolExecutor(1) as pool:
        watched = pool.submit(park.watch, via=f"mqtt://127.0.0.1:{edge_port}")
        try:
            until(lambda: any("Trying again" in message for message in park.said))
        finally:
            relay.is_up = True
        assert watched.result().delivered == 1
    assert stored(park.project) == contents(park.camera)
    assert config.device.encode() not in b"".join(relay.blocks)


def test_the_broker_keeps_devices_apart_and_learns_nothing(park):
    gate, other = (park.add(f"mqtt://127.0.0.1:{park.port}", name) for name in ("gate", "other"))
    broker = park.broker()
    with Project.open(park.project) as project, project.read() as db:
        operator = park.enter(closing(Witness(park.port, read_keys(db).broker_login))).subscribe(topic("+", "up"))
    login = other.device, other.seal.broker_password
    neighbour = park.enter(closing(Witness(park.port, login))).subscribe("#").subscribe(topic(gate.device, "down"))
    for direction in ("up", "down"):
        assert neighbour.publish(topic(gate.device, direction)) == "Not authorized"
    with park.hub():
        assert park.watch().delivered == 1
        neighbour.publish(topic(other.device, "up"), b"marks the end")
        until(lambda: neighbour.messages)
    assert [message.topic for message in neighbour.messages] == [topic(other.device, "down")]
    assert {message.topic for message in operator.messages} == {topic(one.device, "up") for one in (gate, other)}
    assert not any(b"JFIF\0" in message.payload for message in operator.messages)

    assert Witness(park.port).welcome.is_failure
    spoorkit.remove_device(park.project, "other")
    spoorkit.write_broker(park.project, park.folder / "broker")
    broker.process.send_signal(signal.SIGHUP)
    until(lambda: Witness(park.port, login).welcome.is_failure)


@pytest.mark.parametrize("loss", ["full queue", "clean start", "killed", "restart with an access list"])
def test_a_broker_that_acknowledges_and_then_loses_costs_no_capture(loss, park):
    """While the hub is off, a subscriber with a lasting session makes the broker accept the device's messages."""
    up = topic(park.add(f"mqtt://someone:secret@127.0.0.1:{park.port}").device, "up")
    settings = ["persistence true", f"persistence_location {park.folder}/"]
    if loss == "restart with an access list":
        (park.folder / "access").write_text("topic readwrite spoorkit/#\nuser someone\ntopic readwrite spoorkit/#\n")
        settings += [f"acl_file {park.folder / 'access'}"]
    broker = park.own_broker(*settings)
    Witness(park.port, name="subscriber", clean_start=False).subscribe(up).close()
    if "access" in loss:  # the restored session has no access list until its client is back
        broker.stop()
        broker.start()
    with closing(Witness(park.port)) as publisher:
        for _ in range(1_000 if loss == "full queue" else 0):
            publisher.publish(up, b"filler")
    spy = park.enter(closing(Witness(park.port))).subscribe(up)
    with ThreadPoolExecutor(1) as pool:
        watched = pool.submit(park.watch, stop=(stop := threading.Event()), remove_delivered=True)
        until(lambda: any(len(message.payload) > 2_000 for message in spy.messages))
        stop.set()
        assert watched.result() == spoorkit.Watched(delivered=0, waiting=1, failures={})
    before = contents(park.camera)

    if loss == "killed":
        broker.kill()
        broker.start()
    with closing(Witness(park.port, name="subscriber", clean_start=loss == "clean start").subscribe(up)) as subscriber:
        until(lambda: subscriber.publish(up, b"last") and any(one.payload == b"last" for one in subscriber.messages))
    kept = [one for one in subscriber.messages if one.payload not in (b"filler", b"last")]
    if "access" not in loss or "version 2.0.11" in broker.said:  # that one is a fault of some versions
        assert kept == [], "the broker was meant to lose them"
    with park.hub():
        assert park.watch(remove_delivered=True).delivered == 1
    assert stored(park.project) == before


def test_a_device_added_while_the_hub_runs_is_heard_and_a_wrong_key_gives_up(park):
    park.own_broker()
    spoorkit.create_project(park.project)
    with park.hub():
        config = park.add(f"mqtt://127.0.0.1:{park.port}")
        assert park.watch().delivered == 1
        write_config(park.config, config.model_copy(update={"secret": "0" * 64}))
        with pytest.raises(spoorkit.SpoorkitError, match="does not accept this device's credential"):
            park.watch()


def test_a_restored_copy_leaves_the_broker_alone_until_told(park):
    park.own_broker()
    park.add(f"mqtt://127.0.0.1:{park.port}")
    spoorkit.back_up(park.project, backup := park.folder / "backup.zip")
    park.project = park.folder / "copy"
    spoorkit.restore(backup, park.project)
    with park.hub() as hub, ThreadPoolExecutor(1) as pool:
        assert "restored from a backup" in hub.brokers.problems()[0]
        watched = pool.submit(park.watch)
        try:
            until(lambda: any("hub is not connected" in message for message in park.said))
        finally:
            (park.project / "standby").unlink()
        assert watched.result().delivered == 1
