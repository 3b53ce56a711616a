"""Keypoints that people have placed."""

from sqlalchemy import BigInteger, Integer, Text

from spoorkit.project.schema.columns import link, required, table

skeletons = table(
    "skeletons",
    required("name", Text, unique=True),
    required("points", Text),  # their names, as JSON
)

# Rows are added, never edited: a picture's latest for a skeleton stands.
placings = table(
    "placings",
    link("skeleton_id", "skeletons", nullable=False, index=True),
    link("media_id", "media", nullable=False, index=True),
    required("frame", Integer),  # 0 for a photo
    required("author", Text),
    required("made_at", BigInteger),
    required("animals", Text),  # as JSON
)
