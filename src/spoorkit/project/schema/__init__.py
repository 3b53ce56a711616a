"""The project's tables. Every change here needs a migration, and a new format version.

Times are whole seconds on the camera's own clock, counted from 1970 as if it ran on UTC. Ids are handed out
under the write lock, not by the database, so rows copy between SQLite and PostgreSQL as they are.
"""

from spoorkit.project.schema import aerial, field, herd, imports, keypoints
from spoorkit.project.schema.columns import Record, metadata
from spoorkit.project.schema.records import (
    Status,
    audit,
    deployments,
    events,
    footprints,
    labels,
    media,
    observations,
    reviews,
    sessions,
    sites,
    state,
    users,
)

FORMAT_VERSION = "3"
__all__ = [
    "FORMAT_VERSION",
    "Record",
    "Status",
    "aerial",
    "audit",
    "deployments",
    "events",
    "field",
    "footprints",
    "herd",
    "imports",
    "keypoints",
    "labels",
    "media",
    "metadata",
    "observations",
    "reviews",
    "sessions",
    "sites",
    "state",
    "users",
]
