"""The animals that reviewers have named, and their sightings, through a gate."""

from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, select

from spoorkit.core.observations import Kind
from spoorkit.formats.device_messages import IDENTIFIER
from spoorkit.media.discover import natural_order
from spoorkit.project.gate import Filter, Gate, Mask
from spoorkit.project.label_hierarchy import get_ancestors
from spoorkit.project.schema import Status, observations


class Animal(NamedTuple):
    label: int
    name: str
    sex: str | None
    places: NDArray[np.intp]
    """Of its observations in the snapshot's columns, the latest first."""


class _Names(NamedTuple):
    mask: Mask
    """Over the snapshot's columns."""
    by_id: dict[int, tuple[int, str, str | None]]
    """The label id, name and sex of each named observation."""


def named_animals(db: Connection, gate: Gate, filters: Filter) -> list[Animal]:
    """Return the individuals with a sighting that matches `filters`, each with only those sightings.

    A name stands for one animal within its species, in any letter case. A filter on labels applies to the individual's
    label, so it keeps the sightings that carry a higher taxon (see `_resolve_labels`).
    """
    animals = gate.snapshot.cache.get_result(("individuals", gate.access.people), lambda: _list_animals(db, gate))
    is_selected = gate.match_labels(filters) if filters.label or filters.kind else gate.of_kinds(Kind.ANIMAL)
    animals = [animal for animal in animals if is_selected[animal.label]]
    row_filters = filters.model_copy(update={"label": [], "kind": []})
    if not row_filters.model_dump(exclude_defaults=True, include=set(Filter.model_fields)):
        return animals
    mask = gate.select(row_filters)
    return [animal._replace(places=indices) for animal in animals if len(indices := animal.places[mask[animal.places]])]


def find_animal(db: Connection, gate: Gate, label_id: int, name: str) -> Animal | None:
    """Return the individual `name` of `label_id`, or of the one lower taxon that it has been given since."""
    namesakes = list_namesakes(db, gate, name)
    matches = [animal for animal in namesakes if animal.label == label_id] or [
        animal for animal in namesakes if label_id in get_ancestors(gate.snapshot).get(animal.label, ())
    ]
    return matches[0] if len(matches) == 1 else None


def list_namesakes(db: Connection, gate: Gate, name: str) -> list[Animal]:
    """Return the individuals of any label that are called `name`, in any letter case."""
    animals = named_animals(db, gate, Filter(kind=list(Kind)))
    return [animal for animal in animals if animal.name.casefold() == name.casefold()]


def are_compatible(gate: Gate, label_id: int, other_id: int) -> bool:
    """Return whether one animal can carry both labels: one is no species, or they are on one branch of the taxonomy."""
    ancestors = get_ancestors(gate.snapshot)
    if label_id not in ancestors or other_id not in ancestors:
        return True
    return label_id == other_id or label_id in ancestors[other_id] or other_id in ancestors[label_id]


def get_observation_ids(gate: Gate, animal: Animal) -> list[int]:
    ids: list[int] = gate.snapshot.columns["id"][animal.places].tolist()
    return ids


def one_per_event(gate: Gate, animal: Animal) -> list[int]:
    """Observation ids, the latest first."""
    columns = gate.snapshot.columns
    first = np.sort(np.unique(columns["event"][animal.places], return_index=True)[1])
    ids: list[int] = columns["id"][animal.places[first]].tolist()
    return ids


def get_named_mask(db: Connection, gate: Gate) -> Mask:
    """Return which of the snapshot's observations have a settled name."""
    return _get_names(db, gate).mask


def _list_animals(db: Connection, gate: Gate) -> list[Animal]:
    columns, (mask, names_by_id) = gate.snapshot.columns, _get_names(db, gate)
    indices = np.flatnonzero(gate.select(Filter()) & mask)
    indices = indices[np.lexsort((-columns["id"][indices], -columns["time"][indices]))]
    distinct_names = set(names_by_id.values())
    label_ids = _resolve_labels(gate, {(label_id, name.casefold()) for label_id, name, _ in distinct_names})
    animal_keys = {
        (label_id, name, sex): (label_ids.get((label_id, name.casefold()), label_id), name.casefold())
        for label_id, name, sex in distinct_names
    }
    sightings = defaultdict(list)
    for index, observation_id in zip(indices.tolist(), columns["id"][indices].tolist(), strict=True):
        _, name, sex = stored = names_by_id[observation_id]
        sightings[animal_keys[stored]].append((index, name, sex))
    animals = []
    for key in sorted(sightings, key=lambda key: (key[0], natural_order(key[1]))):
        row_indices, names, sexes = zip(*sightings[key], strict=True)
        sex_counts = Counter(filter(None, sexes))
        sex = max(sex_counts, key=sex_counts.__getitem__, default=None)
        animals.append(Animal(key[0], names[-1], sex, np.array(row_indices)))
    return animals


def _resolve_labels(gate: Gate, names: set[tuple[int, str]]) -> dict[tuple[int, str], int]:
    """Map (label id, name) to the label of that animal, where the two differ.

    A label that is a higher taxon of exactly one other label with the same name is that animal, seen less clearly.
    """
    ancestors = get_ancestors(gate.snapshot)
    labels_by_name = defaultdict(set)
    for label_id, name in names:
        labels_by_name[name].add(label_id)
    resolved = {}
    for name, label_ids in labels_by_name.items():
        finest_ids = label_ids.difference(*(ancestors.get(label_id, ()) for label_id in label_ids))
        for label_id in label_ids - finest_ids:
            candidates = [finest_id for finest_id in finest_ids if label_id in ancestors.get(finest_id, ())]
            if len(candidates) == 1:
                resolved[label_id, name] = candidates[0]
    return resolved


def _get_names(db: Connection, gate: Gate) -> _Names:
    def read_names() -> _Names:
        # A device's guess at the name counts once someone has looked at it.
        is_settled = observations.c.checked | observations.c.source.is_distinct_from(IDENTIFIER)
        query = select(*observations.c["id", "label_id", "individual", "sex"]).where(
            observations.c.individual > "", observations.c.current, observations.c.status != Status.REJECTED, is_settled
        )
        by_id = {row_id: (label_id, name, sex) for row_id, label_id, name, sex in db.execute(query).all()}
        return _Names(np.isin(gate.snapshot.columns["id"], list(by_id)), by_id)

    return gate.snapshot.cache.get_result("individual names", read_names)
