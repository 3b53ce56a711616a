"""Deployments, media, observations, reviews and accounts."""

from enum import IntEnum

from sqlalchemy import BigInteger, Boolean, Column, Double, Integer, Text

from spoorkit.project.schema.columns import link, required, table


class Status(IntEnum):
    UNREVIEWED = 0
    CONFIRMED = 1
    CORRECTED = 2
    REJECTED = 3


# One row. Raising its revision is the first step of every write.
state = table(
    "state",
    required("revision", BigInteger),
    required("settings", Text),
    Column("removal_revision", BigInteger),  # the last revision that removed events or media
)

sites = table("sites", required("name", Text, unique=True))

deployments = table(
    "deployments",
    required("key", Text, unique=True),
    link("site_id", "sites", nullable=False),
    Column("folder", Text),  # set where the deployment stands for a folder, and nobody has declared it
    Column("latitude", Double),
    Column("longitude", Double),
    Column("utc_offset_s", Integer),
    Column("starts", BigInteger),
    Column("ends", BigInteger),
    Column("working_until", BigInteger),
    Column("clock_shift_s", BigInteger),  # a correction of the whole clock, for files that come later
    Column("first_capture", BigInteger),
    Column("last_capture", BigInteger),
    Column("health", Text),
    Column("extra", Text),  # imported cells that spoorkit has no use for but gives back, as JSON
    Column("serial_number", Text),  # of its camera, from a field sheet
    Column("attributes", Text),  # a field sheet's other columns, as JSON
)

labels = table(
    "labels",
    required("key", Text, unique=True),
    required("kind", Text),
    required("name", Text),
    required("scientific_name", Text),
    required("taxon", Text),  # in SpeciesNet's spelling, where a model or a user gave one
    Column("revision", BigInteger),  # of the last change to its taxon
)

events = table(
    "events",
    Column("key", Text, unique=True),  # given by an import
    link("deployment_id", "deployments", nullable=False, index=True),
    Column("starts", BigInteger),
    Column("ends", BigInteger),
    required("clock_corrected", Boolean),
    required("has_person", Boolean),
    required("certainty", Double),
    required("revision", BigInteger, index=True),
    Column("source_id", Integer, index=True),  # null for a package's events, and a device's until they are placed
)

media = table(
    "media",
    required("key", Text, index=True),  # its site and name, which find it when its content cannot
    link("event_id", "events", nullable=False, index=True),
    required("name", Text),
    required("location", Text),  # percent-encoded, since a path need not be text
    Column("sha256", Text, index=True),
    required("kept", Boolean),  # the media store has a copy
    Column("camera_time", BigInteger),
    Column("time", BigInteger),  # after clock correction
    Column("utc_offset_s", Integer),
    Column("width", Integer),
    Column("height", Integer),
    Column("frame_rate", Double),
    Column("frames", Text),
    required("has_gps", Boolean),
    required("error", Text),
    Column("predictions", Text),  # a digest of the latest, so that the same run adds nothing
    Column("extra", Text),
    Column("import_id", Integer, index=True),
    Column("picture_sha256", Text, index=True),  # which metadata edits do not change
    Column("byte_count", BigInteger),  # null for an absent file, or one that was last seen before format 3
    Column("camera", Text),
    Column("path_key", Text, index=True),  # matches it where it or the incoming file has no picture hash
)

reviews = table("reviews", required("author", Text), required("made_at", BigInteger), required("undone", Boolean))

# Rows are added, never edited: a review or a new run writes a successor and marks the old row not current.
observations = table(
    "observations",
    required("origin_id", Integer),  # the first row of this one's line
    link("event_id", "events", nullable=False, index=True),
    link("media_id", "media", index=True),  # none for an observation of the whole event
    link("label_id", "labels", nullable=False),
    link("predicted_label_id", "labels"),
    Column("score", Double),
    Column("frame", Integer),
    *(Column(side, Double) for side in ("x", "y", "width", "height")),  # a point has no size
    Column("count", Integer),
    Column("sex", Text),
    Column("individual", Text, index=True),
    Column("note", Text),
    Column("note_by", Text),
    Column("source", Text),
    Column("detection_score", Double),
    required("repeated", Boolean),
    Column("model", Text),
    required("status", Integer),
    required("checked", Boolean),  # someone looked at it, which accepting by score is not
    Column("reviewer", Text),
    Column("reviewed_at", BigInteger),
    link("review_id", "reviews", index=True),
    link("replaced_by", "reviews", index=True),
    required("current", Boolean),
    Column("retired_by", Integer, index=True),  # the import that replaced this prediction
    Column("extra", Text),
)

# Rows are added, never edited: a photo's latest stands.
footprints = table(
    "footprints",
    link("media_id", "media", nullable=False, index=True),
    required("author", Text),
    required("made_at", BigInteger),
    required("marks", Text),  # as JSON
)

users = table(
    "users",
    required("name", Text, unique=True),
    required("role", Text),
    required("trusted", Boolean),
    required("password_hash", Text),
)

sessions = table(
    "sessions",
    required("token_hash", Text, unique=True),
    link("user_id", "users"),  # none for the owner, who came by the sign-in link
    required("expires_at", BigInteger),
)

# What is needed to undo a correction. The ids are not links, since the rows that they name can be deleted.
clock_corrections = table(
    "clock_corrections",
    required("deployment_id", Integer),  # where its files went
    Column("shifted_deployment_id", Integer),  # whose clock_shift_s it changed, if any
    required("shift_s", BigInteger),
    required("moved_count", Integer),
    required("media_ids", Text),  # as JSON
    required("times_digest", Text),  # of the times in its deployments, just after it
)

# The responses to recent requests that changed data, so that a retry is answered without changing it again.
stored_responses = table(
    "stored_responses",
    required("digest", Text, unique=True),  # of the user, the idempotency key and the request
    required("created_at", BigInteger, index=True),
    required("body", Text),
)

audit = table(
    "audit", required("at", BigInteger), required("who", Text), required("action", Text), required("detail", Text)
)
