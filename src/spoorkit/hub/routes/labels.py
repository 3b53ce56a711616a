"""Searching taxa, and giving one to a label that a user typed or imported."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, ConfigDict, Field

from spoorkit.core.taxon import Taxon
from spoorkit.hub.context import Reviewer, TheHub, UsersGate
from spoorkit.hub.idempotency import IdempotentRoute
from spoorkit.hub.routes.parameters import Id
from spoorkit.project import taxa
from spoorkit.project.labels import Label, read_labels
from spoorkit.project.reviews import NO_CONTROLS
from spoorkit.project.versions import Version, compute_version, require_version

router = APIRouter(prefix="/api/labels", route_class=IdempotentRoute)
_MAX_SEARCH_RESULTS = 6
Ranks = Annotated[list[Annotated[str, Field(max_length=130)]], Field(max_length=5)]
"""Latin class, order, family, genus and species."""


class NewLabelRequest(BaseModel):
    model_config = ConfigDict(str_strip_whitespace=True)

    name: str = Field(min_length=1, max_length=200, pattern=NO_CONTROLS)
    ranks: Ranks = []


class TaxonRequest(BaseModel):
    ranks: Ranks
    version: Version


@dataclass(frozen=True)
class TaxonResponse:
    name: str
    scientific_name: str
    ranks: list[str]


@dataclass(frozen=True)
class LabelResponse(TaxonResponse):
    id: int
    version: str


@router.get("/taxa")
def search_taxa(gate: UsersGate, _: Reviewer, text: Annotated[str, Query(max_length=200)] = "") -> list[TaxonResponse]:
    matches = taxa.search_taxa(taxa.list_known_taxa(gate.snapshot.labels.values()), text, _MAX_SEARCH_RESULTS)
    return [TaxonResponse(taxon.label, taxon.scientific_name, _get_ranks(taxon)) for taxon in matches]


@router.get("")
def list_editable_labels(hub: TheHub, _: Reviewer) -> list[LabelResponse]:
    """Return the labels whose taxon users may set, those without one first."""
    with hub.project.read() as db:
        editable = [(label_id, label) for label_id, label in read_labels(db).items() if label.is_editable]
    editable.sort(key=lambda item: (not item[1].lacks_taxon, item[1].name.casefold()))
    return [_describe_label(label_id, label) for label_id, label in editable]


@router.post("")
def add_label(hub: TheHub, user: Reviewer, form: NewLabelRequest) -> LabelResponse:
    """Return the new label, or the existing one with that name or species."""
    with hub.project.write() as write:
        label_id = taxa.add_label(write, form.name, form.ranks, user.name)
        return _describe_label(label_id, read_labels(write.db)[label_id])


@router.put("/{label_id}/taxon")
def set_label_taxon(hub: TheHub, user: Reviewer, label_id: Id, form: TaxonRequest) -> None:
    with hub.project.write() as write:
        if label := read_labels(write.db).get(label_id):
            require_version(form.version, compute_version(label.taxon), "this label's taxon")
        taxa.set_label_taxon(write, label_id, form.ranks, user.name)


def _describe_label(label_id: int, label: Label) -> LabelResponse:
    ranks = _get_ranks(label.parsed_taxon)
    return LabelResponse(label.name, label.scientific_name, ranks, label_id, compute_version(label.taxon))


def _get_ranks(taxon: Taxon) -> list[str]:
    return [*taxon.lineage[: 4 if taxon.is_informal else 5], *[""] * 5][:5]
