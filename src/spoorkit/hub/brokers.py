"""The hub's end of MQTT: a connection to each broker that its devices send to."""

import logging
import threading
import time
from collections import defaultdict
from concurrent.futures import Future
from functools import partial
from typing import Any

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.reasoncodes import ReasonCode
from sqlalchemy import select

from spoorkit.core.clock import DAY_S
from spoorkit.field.mqtt import expiring, new_client
from spoorkit.formats.device_config import Address, topic
from spoorkit.jobs.intake import Intake
from spoorkit.project.devices import STANDBY, read_keys
from spoorkit.project.schema.field import devices

_KEEPALIVE_S, _LONGEST_PAUSE_S = 30, 4
_TOLD_OF_REMOVAL_FOR_S = 7 * DAY_S
_log = logging.getLogger(__name__)


class Brokers:
    def __init__(self, intake: Intake) -> None:
        self._intake, self._standby = intake, ""
        self._connections: dict[tuple[Address, str], _Connection] = {}

    def refresh(self, instead: Address | None) -> None:
        """Follow the register of devices. `instead` is where the hub reaches the broker, if not where they do."""
        recent = devices.c.removed_at.is_(None) | (devices.c.removed_at > int(time.time()) - _TOLD_OF_REMOVAL_FOR_S)
        with self._intake.project.read() as db:
            keys, rows = read_keys(db), db.execute(select(*devices.c["key", "hub", "authority"]).where(recent)).all()
        wanted = defaultdict(set)
        for row in rows:
            if (address := instead or Address.parse(row.hub, plain_text=True)).is_broker:
                wanted[address, row.authority].add(topic(row.key, "up"))
        marker, was_standing_by = self._intake.project.folder / STANDBY, self._standby
        self._standby = ""
        if wanted and marker.exists():
            self._standby = (
                "This project was restored from a backup, so it leaves the broker to the first hub. "
                f"If that one is gone, delete {marker}."
            )
            wanted.clear()
        if self._standby and not was_standing_by:
            _log.warning(self._standby)
        for place in self._connections.keys() - wanted.keys():
            self._connections.pop(place).close()
        for place, topics in wanted.items():
            if keys and not (place in self._connections and self._connections[place].is_alive):
                client = new_client(place[0], keys.broker_login, place[1] + keys.authority)
                self._connections[place] = _Connection(self._intake, place[0], client)
            self._connections[place].listen(topics)

    def problems(self) -> list[str]:
        return list(filter(None, [self._standby, *(one.problem for one in list(self._connections.values()))]))

    def close(self) -> None:
        while self._connections:
            self._connections.popitem()[1].close()


class _Connection:
    def __init__(self, intake: Intake, address: Address, client: Client) -> None:
        self._intake, self._address, self._client, self._connection_problem = intake, address, client, ""
        self._topics: set[str] = set()
        self._subscription_lock = threading.Lock()
        self._pending_topics: dict[int | None, list[str]] = {}
        """By the message id of their SUBSCRIBE packet."""
        self._refusals: dict[str, str] = {}
        """The broker's reason, by topic."""
        client.on_subscribe = self._record_subscription
        client.on_connect, client.on_message = self._connected, self._received
        client.on_connect_fail = lambda *_: self._complain("it is down, or its certificate is not trusted")
        self._thread = threading.main_thread()
        client.on_pre_connect = lambda *_: setattr(self, "_thread", threading.current_thread())
        client.reconnect_delay_set(1, _LONGEST_PAUSE_S)
        client.connect_async(address.host, address.port, _KEEPALIVE_S, clean_start=True)
        client.loop_start()

    @property
    def is_alive(self) -> bool:
        """A damaged packet can end paho's thread."""
        return self._thread.is_alive()

    @property
    def problem(self) -> str:
        with self._subscription_lock:
            reasons = [reason for name, reason in self._refusals.items() if name in self._topics]
        if self._connection_problem or not reasons:
            return self._connection_problem
        return (
            f"The broker at {self._address} refuses the hub's subscription for {len(reasons):,} of "
            f"{len(self._topics):,} devices ('{reasons[0]}'), so their captures wait on the devices. "
            "Allow the hub's account to subscribe to spoorkit/+/up."
        )

    def listen(self, topics: set[str]) -> None:
        """Subscribe by name and not by wildcard, so that projects can share a broker. Refused topics are retried."""
        new, self._topics = topics - self._topics, topics
        self._subscribe(new | topics.intersection(self._refusals.copy()))

    def close(self) -> None:
        self._client.disconnect()

    def _subscribe(self, topics: set[str]) -> None:
        if names := sorted(topics):
            with self._subscription_lock:  # or the SUBACK could arrive before its id is recorded
                _, message_id = self._client.subscribe([(name, 0) for name in names])
                self._pending_topics[message_id] = names

    def _record_subscription(self, _: Client, __: Any, message_id: int, codes: list[ReasonCode], ___: Any) -> None:
        previous_problem = self.problem
        with self._subscription_lock:
            for name, code in zip(self._pending_topics.pop(message_id, []), codes, strict=False):
                if code.is_failure:
                    self._refusals[name] = str(code)
                else:
                    self._refusals.pop(name, None)
        if (problem := self.problem) and problem != previous_problem:
            _log.warning(problem)

    def _connected(self, _: Client, __: Any, ___: Any, code: ReasonCode, ____: Any) -> None:
        if code.is_failure:
            self._complain(f"it says '{code}'. Write its files with: spoorkit devices broker")
        else:
            self._connection_problem = ""
            self._subscribe(self._topics)

    def _received(self, _: Client, __: Any, message: MQTTMessage) -> None:
        if answer := self._intake.submit(bytes(message.payload)):
            answer.add_done_callback(partial(self._reply, message.topic.removesuffix("up") + "down"))

    def _reply(self, name: str, answer: Future[bytes]) -> None:
        if not (answer.cancelled() or answer.exception()):  # without an answer, the device tries again
            self._client.publish(name, answer.result(), properties=expiring())

    def _complain(self, cause: str) -> None:
        if (problem := f"The broker at {self._address} cannot be used: {cause}.") != self._connection_problem:
            _log.warning(problem)
        self._connection_problem = problem
