"""Naming, renaming and merging individuals. Each is one review, so it can be undone.

Every `gate` here must be on a snapshot that was taken inside the write transaction.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from sqlalchemy import Connection

from spoorkit.core.errors import ConflictError, SpoorkitError
from spoorkit.core.limits import MAX_EDITS
from spoorkit.core.observations import Kind
from spoorkit.project.gate import Gate
from spoorkit.project.individuals import Animal, are_compatible, get_observation_ids, list_namesakes
from spoorkit.project.label_hierarchy import get_ancestors
from spoorkit.project.labels import BY_KIND, LabelIds
from spoorkit.project.reviews import Edit, review
from spoorkit.project.rows import fetch
from spoorkit.project.store import Write
from spoorkit.project.unnamed_sightings import NAMEABLE_KINDS


class Naming(NamedTuple):
    """What was stored."""

    review_id: int
    name: str
    label_id: int


def match_namesakes(db: Connection, gate: Gate, name: str, label_id: int) -> list[Animal]:
    """Return the individuals that `name` may mean on a sighting of `label_id`: those of a compatible label, if any."""
    namesakes = [
        animal for animal in list_namesakes(db, gate, name) if gate.snapshot.labels[animal.label].kind == Kind.ANIMAL
    ]
    return [animal for animal in namesakes if are_compatible(gate, label_id, animal.label)] or namesakes


def choose_label(gate: Gate, label_id: int, individual_label_id: int) -> int:
    """Return the label for a sighting of a known individual: the individual's, unless `label_id` is a lower taxon."""
    return label_id if individual_label_id in get_ancestors(gate.snapshot).get(label_id, ()) else individual_label_id


def name_sightings(
    write: Write,
    gate: Gate,
    author: str,
    observation_ids: Sequence[int],
    name: str,
    is_new: bool,
    gallery_names: Collection[str],
) -> Naming:
    """Store `name` on observations of one label, with the label of the individual if the project knows it.

    With `is_new`, `name` must be unused within the species. Otherwise it must be in the project or in `gallery_names`.
    """
    rows = list(fetch(write.db, gate, observation_ids))
    if len(rows) < len(observation_ids) or not all(row.current for row in rows):
        raise ConflictError("Someone else has changed this sighting since you opened it, so it was not named.")
    label_id = rows[0].label_id
    kind = gate.snapshot.labels[label_id].kind
    if kind not in NAMEABLE_KINDS or any(row.label_id != label_id for row in rows):
        raise SpoorkitError("Only sightings of one species of animal can be named together.")
    namesakes = match_namesakes(write.db, gate, name, label_id)
    gallery_name = next((known for known in gallery_names if known.casefold() == name.casefold()), None)
    if is_new:
        if gallery_name or any(are_compatible(gate, label_id, animal.label) for animal in namesakes):
            raise SpoorkitError(f"An animal is called “{name}” already. Give another name, or choose “Other animal”.")
    elif len(namesakes) > 1:
        raise SpoorkitError(f"Animals of several species are called “{name}”. Correct this sighting's species first.")
    elif namesakes:
        name, label_id = namesakes[0].name, choose_label(gate, label_id, namesakes[0].label)
    elif gallery_name:
        name = gallery_name
    else:
        raise SpoorkitError(f"No known animal is called “{name}”. Check the spelling, or choose “New animal”.")
    if gate.snapshot.labels[label_id].kind != Kind.ANIMAL:
        label_id = LabelIds(write)(BY_KIND[Kind.ANIMAL])
    return _store_name(write, author, observation_ids, name, label_id)


def rename_animal(write: Write, gate: Gate, author: str, animal: Animal, name: str) -> Naming:
    """Give every sighting of `animal` its label and `name`, which no other individual of its species may have."""
    if name == animal.name:
        raise SpoorkitError("That is its name already.")
    if name.casefold() != animal.name.casefold() and any(
        are_compatible(gate, animal.label, other.label) for other in list_namesakes(write.db, gate, name)
    ):
        raise SpoorkitError(f"Another animal is called “{name}”. If they are the same animal, merge them.")
    return _store_name(write, author, get_observation_ids(gate, animal), name, animal.label)


def merge_animals(write: Write, gate: Gate, author: str, source: Animal, target: Animal) -> Naming:
    """Give every sighting of `source` the name of `target`, and the label from `choose_label`."""
    if (source.label, source.name) == (target.label, target.name):
        raise SpoorkitError("An animal cannot be merged with itself.")
    label_id = choose_label(gate, source.label, target.label)
    # If the label becomes a lower taxon, the target's sightings get it too, or a namesake could claim them.
    animals = [source] if label_id == target.label else [source, target]
    if label_id != target.label and any(
        other.label == label_id and other.name != source.name for other in list_namesakes(write.db, gate, target.name)
    ):
        raise SpoorkitError(f"A third animal of that species is called “{target.name}”. Rename one of them first.")
    ids = [observation_id for animal in animals for observation_id in get_observation_ids(gate, animal)]
    return _store_name(write, author, ids, target.name, label_id)


def _store_name(write: Write, author: str, observation_ids: Sequence[int], name: str, label_id: int) -> Naming:
    if len(observation_ids) > MAX_EDITS:
        raise SpoorkitError(f"One change can cover {MAX_EDITS:,} observations, and this has {len(observation_ids):,}.")
    edits = [Edit(id=observation_id, individual=name, label=label_id) for observation_id in observation_ids]
    return Naming(review(write, author, edits), name, label_id)
