"""Which of a project's animal labels are higher taxa of which others."""

from collections.abc import Iterator

from spoorkit.core.observations import Kind
from spoorkit.project.labels import BY_KIND, Label
from spoorkit.project.snapshot import Snapshot

HIGHER_RANKS = ("class", "order", "family", "genus")


def get_ancestors(snapshot: Snapshot) -> dict[int, frozenset[int]]:
    """Return, for each animal label id, the ids of the labels that are its higher taxa."""
    return snapshot.cache.get_result("label ancestors", lambda: _find_ancestors(snapshot))


def get_kingdom_label_id(snapshot: Snapshot) -> int | None:
    """Return the id of the label `animal`, which names no taxon below the kingdom."""
    key = BY_KIND[Kind.ANIMAL].key
    return next((label_id for label_id, label in snapshot.labels.items() if label.key == key), None)


def _find_ancestors(snapshot: Snapshot) -> dict[int, frozenset[int]]:
    animals = {label_id: label for label_id, label in snapshot.labels.items() if label.kind == Kind.ANIMAL}
    ids_by_name = {label.scientific_name.casefold(): label_id for label_id, label in animals.items()}
    ids_by_name.pop("", None)
    parents: dict[str, set[str]] = {}
    for names in _list_lineages(snapshot):
        for index, name in enumerate(names):
            parents.setdefault(name, set()).update(names[:index])
    ancestors = {}
    for label_id, label in animals.items():
        # The prefixes of "Panthera pardus orientalis" are its genus, its species and itself.
        words = label.scientific_name.casefold().split()
        prefixes = {" ".join(words[: index + 1]) for index in range(len(words))}
        higher_names = prefixes.union(
            ["animalia"], _list_higher_names(label), *(parents.get(prefix, ()) for prefix in prefixes)
        )
        ancestors[label_id] = frozenset(ids_by_name[name] for name in higher_names if name in ids_by_name) - {label_id}
    return ancestors


def _list_higher_names(label: Label) -> list[str]:
    """Return the class, order, family and genus of `label` in lower case, as far as they are known."""
    return [name for name in label.parsed_taxon.lineage[: len(HIGHER_RANKS)] if name] if label.taxon else []


def _list_lineages(snapshot: Snapshot) -> Iterator[list[str]]:
    """Yield the names of taxa from the class downwards, from model labels and from an imported package."""
    for label in snapshot.labels.values():
        if label.kind == Kind.ANIMAL:
            yield _list_higher_names(label)
    for taxon in snapshot.settings.package.get("taxonomic", []):
        names = (taxon.get(rank) for rank in (*HIGHER_RANKS, "scientificName"))
        yield [str(name).casefold() for name in names if name]
