"""The searchable list of taxa, and the taxon of a label that a user typed.

The list works offline. It holds the project's labels, the installed packs' taxonomies and the `starter` pack's groups.
"""

import difflib
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache, lru_cache

from spoorkit.cameratrap.starter_pack import imagenet_groups
from spoorkit.core.errors import SpoorkitError
from spoorkit.core.observations import Kind
from spoorkit.core.taxon import RANKS, Lineage, Taxon
from spoorkit.formats.cells import name_key, tidy
from spoorkit.models import store
from spoorkit.models.labels import PackLabels
from spoorkit.project.labels import Label, LabelIds, find_label_id, find_or_add_label, read_labels
from spoorkit.project.store import Write

_LATIN_NAME = re.compile(r"[a-z][a-z-]{0,59}")
_MAX_SUGGESTIONS, _MIN_SIMILARITY = 4, 0.7


def list_known_taxa(labels: Iterable[Label]) -> list[Taxon]:
    """Return the taxa of `labels`, then those of the packs, and then every ancestor that none of them names."""
    taxa = [label.parsed_taxon for label in labels if label.kind in (Kind.ANIMAL, Kind.OBJECT, Kind.VEHICLE)]
    for manifest in store.installed():
        with suppress(SpoorkitError):  # one damaged pack must not hide the others
            taxa += _read_installed_taxa(manifest.name, manifest.hash)
    taxa += _read_built_in_taxa()
    lineages = {taxon.lineage for taxon in taxa}
    ancestors = {lineage[:depth] for lineage in lineages if all(lineage[:1]) for depth in range(1, len(lineage))}
    return taxa + [Taxon.named(lineage, "") for lineage in sorted(ancestors - lineages) if lineage[-1]]


def search_taxa(taxa: Iterable[Taxon], query: str, limit: int) -> list[Taxon]:
    """Return the taxa with a lineage whose common or Latin names have a word starting with each word of `query`.

    Whole words come first, then prefixes, then higher ranks. Without any match, the most similar names are returned.
    """
    by_name: dict[str, Taxon] = {}
    for taxon in taxa:
        if taxon.has_lineage and not (taxon.is_informal or taxon.is_human):
            for name in (taxon.label, taxon.scientific_name):
                by_name.setdefault(name_key(name), taxon)
    query = name_key(query)
    names = [name for name in by_name if all(f" {word}" in f" {name}" for word in query.split())]
    names.sort(
        key=lambda name: (
            name != query,
            f" {query} " not in f" {name} ",
            not name.startswith(query),
            len(by_name[name].lineage),
            len(name),
        )
    )
    by_lineage: dict[Lineage, Taxon] = {}
    for name in names or suggest_names(query, list(by_name)):
        by_lineage.setdefault(by_name[name].lineage, by_name[name])
    return list(by_lineage.values())[:limit]


def suggest_names(name: str, known_names: Sequence[str]) -> list[str]:
    """Return the `known_names` most like `name`. Their last words count too: "american black bear" for "blak bear"."""
    word_count = len(name.split())
    by_suffix = defaultdict(list)
    for known_name in sorted(known_names, key=len):
        for suffix in {known_name, " ".join(known_name.split()[-word_count:])}:
            by_suffix[suffix].append(known_name)
    suffixes = difflib.get_close_matches(name, by_suffix, 1, _MIN_SIMILARITY)
    if not suffixes:  # "rhino" for "rhinoceros"
        suffixes = sorted(
            (suffix for suffix in by_suffix if suffix.startswith(name)), key=lambda suffix: -len(by_suffix[suffix])
        )
    return list(dict.fromkeys(known for suffix in suffixes for known in by_suffix[suffix]))[:_MAX_SUGGESTIONS]


def create_taxon(name: str, ranks: Sequence[str], scientific_name: str = "") -> Taxon:
    """Return the taxon of the label `name`, from its Latin class, order, family, genus and species as typed.

    Trailing ranks may be empty. The label is then an informal species in the lowest rank given, so that it stays
    distinct from that group and from the group's other labels, unless `name` or `scientific_name` is that rank's name.
    """
    names = [tidy(rank).lower() for rank in (*ranks, *[""] * 5)][:5]
    genus, _, epithet = names[4].rpartition(" ")
    if genus and names[3] not in ("", genus):
        raise SpoorkitError(f"The species '{ranks[4]}' is not in the genus '{ranks[3]}'.")
    names[3:] = genus or names[3], epithet
    for rank, value in zip(RANKS[1:], names, strict=True):
        if value and not _LATIN_NAME.fullmatch(value):
            raise SpoorkitError(f"The {rank} must be one Latin word, got '{value}'.")
    depth = max((index for index, value in enumerate(names) if value), default=0)
    if missing := [rank for rank, value in zip(RANKS[1:], names[: depth + 1], strict=False) if not value]:
        raise SpoorkitError(f"Give the {' and '.join(missing)} too: every rank above the lowest one is required.")
    is_formal = names[4] or names[depth] in (name.lower(), scientific_name.lower())
    taxon = Taxon.named(names, name) if is_formal else Taxon.create_informal(names, name)
    if taxon.is_human:
        raise SpoorkitError("Use the label 'human' for people, so that their pictures are hidden.")
    return taxon


def add_label(write: Write, name: str, ranks: Sequence[str], author: str) -> int:
    """Return the id of the label `name`, which is added if it is new. With empty `ranks`, it gets no taxon.

    A new name for a taxon that has a label already gives that label, so that one species is not counted as two.
    """
    name = tidy(name)
    taxon = create_taxon(name, ranks) if any(ranks) else None
    is_new_name = find_label_id(write, name) is None
    if is_new_name and taxon and taxon.scientific_name and find_label_id(write, taxon.scientific_name):
        return LabelIds(write)(Label.of(Kind.ANIMAL, taxon))  # which also gives an imported label its lineage
    label_id = find_or_add_label(write, name)
    label = read_labels(write.db)[label_id]
    if taxon and label.kind == Kind.ANIMAL and label.parsed_taxon.lineage != taxon.lineage:
        if label.parsed_taxon.has_lineage:
            raise SpoorkitError(
                f"The label '{label.name}' exists already, with another taxon. Choose it from the list."
            )
        set_label_taxon(write, label_id, ranks, author)
    return label_id


def set_label_taxon(write: Write, label_id: int, ranks: Sequence[str], author: str) -> None:
    """Give an animal label the taxon of `ranks` (see `create_taxon`). Its name and observations are unchanged."""
    label = read_labels(write.db).get(label_id)
    if label is None or not label.is_editable:
        raise SpoorkitError(f"Label {label_id} is not a typed or imported animal name, so its taxon cannot be changed.")
    taxon = create_taxon(label.name, ranks, label.scientific_name)
    # A Latin name that came from an import stays; one that came from the earlier taxon goes.
    imported_name = (
        "" if label.parsed_taxon.has_lineage and not label.parsed_taxon.is_informal else label.scientific_name
    )
    LabelIds(write).store_taxon(label_id, taxon, taxon.scientific_name or imported_name)
    write.log(author, "set taxon", f"{label.name}: {taxon.path}")


@lru_cache(16)
def _read_installed_taxa(name: str, _pack_hash: str) -> list[Taxon]:
    pack_labels = PackLabels(store.open_pack(name))
    return [*pack_labels.taxonomy.taxa, *pack_labels.taxa]


@cache
def _read_built_in_taxa() -> list[Taxon]:
    return [taxon for taxon in imagenet_groups() if taxon.is_organism]
