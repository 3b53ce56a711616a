"""Field devices and what they have sent. Times here are the hub's, in seconds since 1970 UTC."""

from sqlalchemy import BigInteger, Boolean, Column, Double, Integer, LargeBinary, Text

from spoorkit.project.schema.columns import link, required, table

# One row, made with the first device.
hub_keys = table("hub_keys", required("secret", Text))

devices = table(
    "devices",
    required("key", Text, unique=True),  # the opaque id in its messages and topics
    required("name", Text, unique=True),
    required("secret", Text),
    required("hub", Text),  # the address that it sends to
    required("authority", Text),  # PEM, where the project's own did not sign that address's certificate
    required("site", Text),
    Column("latitude", Double),
    Column("longitude", Double),
    required("added_at", BigInteger),
    Column("removed_at", BigInteger),
    required("sequence", BigInteger),  # of its last message
    Column("last_contact", BigInteger),
    Column("status", Text),  # its own last word, as JSON
    Column("offer", Text),  # the signed release that it should run, as JSON
)

# What has arrived from devices and phones. The results themselves are ordinary observations.
captures = table(
    "captures",
    link("device_id", "devices"),
    Column("author", Text),  # who sent it from a phone
    link("media_id", "media", nullable=False, index=True),
    required("burst", Text, index=True),  # its sender, and the sender's name for its event
    required("received_at", BigInteger),
    required("size", BigInteger),
    required("stays", Boolean),  # the original stays on the device
    required("clock_wrong", Boolean),
    Column("matches", Text),  # candidates for the individual, as JSON
    Column("preview", LargeBinary),  # until the original has come
)

# The latest messages that could not be used.
set_aside = table(
    "set_aside",
    link("device_id", "devices"),
    required("at", BigInteger),
    required("reason", Text),
    required("size", BigInteger),
)

webhooks = table(
    "webhooks",
    required("url", Text),
    required("species", Text),  # a JSON list of names
    required("people", Boolean),
    Column("silent_after_s", BigInteger),
    required("problem", Text),  # why the last call failed
    Column("body_format", Text, nullable=False, server_default="auto"),
)

# A row is added with the capture that causes it, and stays after it is sent, so that nothing is told twice.
alerts = table(
    "alerts",
    link("webhook_id", "webhooks", nullable=False),
    required("key", Text, unique=True),
    required("kind", Text),
    link("device_id", "devices"),
    link("observation_id", "observations"),
    required("tries", Integer),
    Column("due_at", BigInteger, index=True),  # none once it is sent
)
