"""Place a classifier's labels in the tree of life, which roll-up and the geofence need."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from spoorkit.cameratrap.species_list import TaxonNames
from spoorkit.core.errors import SpoorkitError
from spoorkit.core.observations import Kind, kind_of_name
from spoorkit.core.taxon import BLANK, HUMAN, VEHICLE, Lineage, Taxon
from spoorkit.core.words import listed
from spoorkit.formats.cells import name_key
from spoorkit.formats.table import read_table
from spoorkit.models.labels import PackLabels

_RANKS = ("class", "order", "family", "genus", "species")
_COLUMNS = {"label": ("folder", "name", "common_name"), "scientific_name": ("latin_name", "taxon")} | dict.fromkeys(
    _RANKS, ()
)
_NOT_ANIMALS = {Kind.BLANK: BLANK, Kind.HUMAN: HUMAN, Kind.VEHICLE: VEHICLE}


def place_labels(
    labels: Sequence[str],
    base: PackLabels | None,
    table: Path | None,
    notes: list[str],
    known_lineages: Mapping[str, Lineage] | None = None,
) -> list[Taxon]:
    """Return a taxon for each label, in the user's spelling.

    A lineage comes from `table`, else from `known_lineages` (a project's, by label), else from the taxon of that name
    in the camera-trap pack `base`.
    """
    names = TaxonNames([*base.taxonomy.taxa, *base.taxa] if base else [])
    lineages: dict[str, Sequence[str]] = {name_key(name): ranks for name, ranks in (known_lineages or {}).items()}
    for row in read_table(table, _COLUMNS, ["label"]) if table else ():
        lineage = [name_key(row[rank]) for rank in _RANKS]
        lineage[-1] = lineage[-1].removeprefix(f"{lineage[-2]} ")
        try:
            lineages[name_key(row["label"])] = (
                lineage if lineage[0] else _lineage(names, row["scientific_name"] or row["species"])
            )
        except SpoorkitError as error:
            raise row.error(f"{error} Or give its {', '.join(_RANKS)} in columns of those names.") from error
    taxa, unplaced = [], []
    for label in labels:
        kind = kind_of_name(label)
        found = lineages.get(name_key(label), ())
        with suppress(SpoorkitError):
            found = found or _lineage(names, label)
        taxa.append(_NOT_ANIMALS[kind] if base and kind in _NOT_ANIMALS else Taxon.named(found, label))
        unplaced += [label] * (not found and kind not in _NOT_ANIMALS)
    if base and unplaced:
        notes.append(
            f"No roll-up, geofence or group webhook applies to labels with no taxon: {listed(unplaced)}. "
            "Give them one in the web app, under Train, or with --taxa."
        )
    return taxa


def with_ancestors(taxa: Sequence[Taxon], base: PackLabels | None) -> list[Taxon]:
    """Every group that an answer can be rolled up to, under the base pack's name for it where it has one."""
    groups = (taxon.lineage[:depth] for taxon in taxa for depth in range(1, len(taxon.lineage)))
    made = [Taxon.named(lineage, "") for lineage in dict.fromkeys(groups) if lineage[-1]]
    return list(
        {
            taxon.lineage: taxon for taxon in (*made, *(base.taxonomy.taxa if base else ()), *taxa) if taxon.lineage
        }.values()
    )


def _lineage(names: TaxonNames, name: str) -> Sequence[str]:
    return min(taxon.lineage for taxon in names.find(name))
