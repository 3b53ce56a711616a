"""Walks, and their lameness scores. Only a walk's cow and time are ever edited; of other rows, the latest stands."""

from sqlalchemy import BigInteger, Column, Double, Integer, LargeBinary, Text

from spoorkit.project.schema.columns import link, required, table

walks = table(
    "walks",
    required("key", Text, unique=True),  # a digest of the poses
    required("name", Text),
    required("animal", Text),
    Column("time", BigInteger, index=True),
    Column("utc_offset_s", Integer),
    Column("frame_rate", Double),
    required("poses", LargeBinary),  # a NumPy archive, with the points named as the skeleton's parts
)

walk_runs = table(
    "walk_runs",
    required("model", Text),
    required("made_at", BigInteger),
    required("about", Text),  # the scale, the herd's ranges and any notice, as JSON
)

walk_verdicts = table(
    "walk_verdicts",
    link("walk_id", "walks", nullable=False, index=True),
    link("run_id", "walk_runs", nullable=False),
    Column("lame_probability", Double),
    Column("score", Double),
    required("traits", Text),  # as JSON
    required("favoured_leg", Text),
    Column("strides", Double),
    required("refusal", Text),
)

walk_reviews = table(
    "walk_reviews",
    link("walk_id", "walks", nullable=False, index=True),
    required("author", Text),
    required("made_at", BigInteger),
    Column("score", Double),  # none takes a score back
    Column("animal", Text),  # none leaves the walk's own
)
