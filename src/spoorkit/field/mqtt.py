"""The MQTT 5 client that devices and the hub share.

It asks the broker to keep nothing: sessions start clean and messages expire. Only the hub's receipt counts.
"""

import secrets
import socket

from paho.mqtt.client import Client, MQTTv5
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from spoorkit.formats.device_config import Address, trusting

_EXPIRY_S = 240


def new_client(address: Address, login: tuple[str, str], authority: str) -> Client:
    # A random id, since whoever connects with the same one throws this client off.
    client = Client(CallbackAPIVersion.VERSION2, secrets.token_hex(11), protocol=MQTTv5)
    client.username_pw_set(*(address.login or login))
    if address.has_tls:
        client.tls_set_context(trusting(authority))
    client.on_socket_open = lambda _, __, opened: opened.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # type: ignore[attr-defined]
    return client


def expiring() -> Properties:
    properties = Properties(PacketTypes.PUBLISH)  # type: ignore[no-untyped-call]
    properties.MessageExpiryInterval = _EXPIRY_S
    return properties
