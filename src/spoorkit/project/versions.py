"""Optimistic concurrency: a change names the version of the record that its author saw."""

import hashlib
from typing import Annotated

from pydantic import Field
from pydantic_core import to_json

from spoorkit.core.errors import ConflictError

Version = Annotated[str, Field(max_length=64)]


def compute_version(*values: object) -> str:
    """Return a digest of JSON-serialisable `values`: a record's editable fields, or the id of its latest row.

    The digest goes to the user, who could test guesses against it, so pass only values that the user may see.
    """
    return hashlib.sha256(to_json(values)).hexdigest()[:16]


def require_version(expected: str, current: str, subject: str, author: str | None = None) -> None:
    """Raise ConflictError unless the version that the user saw is current. Call it inside the write transaction.

    `subject` names the record, as in "this deployment". `author` is who changed it, where that is known.
    """
    if expected != current:
        raise ConflictError(
            f"{author or 'Someone else'} has changed {subject} since you opened it, so your change was not saved. "
            "Check it and try again."
        )
