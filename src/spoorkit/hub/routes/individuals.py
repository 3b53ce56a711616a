"""Named animals: their sightings, and renaming and merging them."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query
from pydantic import BaseModel, StringConstraints

from spoorkit.core.clock import iso
from spoorkit.core.errors import ConflictError
from spoorkit.hub.context import Reviewer, TheHub, UsersGate, Viewer
from spoorkit.hub.idempotency import IdempotentRoute
from spoorkit.hub.routes.parameters import Id, Paged
from spoorkit.project import individuals, naming, reviews, rows
from spoorkit.project.gate import Filter, Gate
from spoorkit.project.individuals import Animal
from spoorkit.project.rows import ObservationResponse
from spoorkit.project.snapshot import NONE
from spoorkit.project.store import Write
from spoorkit.project.versions import Version, compute_version, require_version

router = APIRouter(prefix="/api/individuals", route_class=IdempotentRoute)
_PAGE_SIZE, _MAX_SIGHTINGS = 60, 500
IndividualName = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200, pattern=reviews.NO_CONTROLS)
]


class AnimalReference(BaseModel):
    label_id: reviews.Id
    name: str
    version: Version


class RenameRequest(BaseModel):
    animal: AnimalReference
    name: IndividualName


class MergeRequest(BaseModel):
    """The sightings of `source` get the name of `target`."""

    source: AnimalReference
    target: AnimalReference


@dataclass(frozen=True)
class AnimalNameResponse:
    name: str
    label_id: int
    label: str


@dataclass(frozen=True)
class AnimalResponse(AnimalNameResponse):
    sex: str | None
    event_count: int
    site_count: int
    first_seen: str | None
    last_seen: str | None
    sightings: list[ObservationResponse]
    """One for each event, the latest first. In a list of animals, only the latest."""


@dataclass(frozen=True)
class AnimalDetailResponse(AnimalResponse):
    version: str
    grid: float | None


@dataclass(frozen=True)
class AnimalListResponse:
    total: int
    page_size: int
    animals: list[AnimalResponse]


@dataclass(frozen=True)
class NamingResponse:
    review: int
    name: str
    label_id: int


@router.get("")
def list_animals(hub: TheHub, gate: UsersGate, user: Viewer, query: Annotated[Paged, Query()]) -> AnimalListResponse:
    with hub.project.read() as db:
        animals = individuals.named_animals(db, gate, query)
        page = animals[query.offset : query.offset + _PAGE_SIZE]
        latest_ids = [int(gate.snapshot.columns["id"][animal.places[0]]) for animal in page]
        latest = {row.id: [rows.describe_observation(gate, row, user.name)] for row in rows.fetch(db, gate, latest_ids)}
    responses = [
        _describe_animal(gate, animal, latest.get(latest_id, []))
        for animal, latest_id in zip(page, latest_ids, strict=True)
    ]
    return AnimalListResponse(len(animals), _PAGE_SIZE, responses)


@router.get("/names")
def list_names(hub: TheHub, gate: UsersGate) -> list[AnimalNameResponse]:
    with hub.project.read() as db:
        animals = individuals.named_animals(db, gate, Filter())
    return [
        AnimalNameResponse(animal.name, animal.label, gate.snapshot.labels[animal.label].name) for animal in animals
    ]


@router.get("/{label}")
def get_animal(hub: TheHub, gate: UsersGate, user: Viewer, label: Id, name: str = "") -> AnimalDetailResponse:
    with hub.project.read() as db:
        if (animal := individuals.find_animal(db, gate, label, name)) is None:
            raise HTTPException(404, "There is no such animal.")
        event_rows = rows.fetch(db, gate, individuals.one_per_event(gate, animal)[:_MAX_SIGHTINGS])
        sightings = [rows.describe_observation(gate, row, user.name) for row in event_rows]
    return AnimalDetailResponse(
        **vars(_describe_animal(gate, animal, sightings)),
        version=_compute_animal_version(gate, animal),
        grid=gate.grid_degrees,
    )


@router.post("/rename")
def rename_animal(hub: TheHub, user: Reviewer, form: RenameRequest) -> NamingResponse:
    with hub.project.write() as write:
        gate = Gate(hub.snapshots.latest(), user.access)
        animal = _require_animal(write, gate, form.animal)
        return NamingResponse(*naming.rename_animal(write, gate, user.name, animal, form.name))


@router.post("/merge")
def merge_animals(hub: TheHub, user: Reviewer, form: MergeRequest) -> NamingResponse:
    with hub.project.write() as write:
        gate = Gate(hub.snapshots.latest(), user.access)
        source, target = (_require_animal(write, gate, reference) for reference in (form.source, form.target))
        return NamingResponse(*naming.merge_animals(write, gate, user.name, source, target))


def _describe_animal(gate: Gate, animal: Animal, sightings: list[ObservationResponse]) -> AnimalResponse:
    event_ids, deployment_ids, times = (
        set(gate.snapshot.columns[name][animal.places].tolist()) - {NONE} for name in ("event", "deployment", "time")
    )
    return AnimalResponse(
        name=animal.name,
        label_id=animal.label,
        label=gate.snapshot.labels[animal.label].name,
        sex=animal.sex,
        event_count=len(event_ids),
        site_count=len({gate.deployments[deployment_id].site_id for deployment_id in deployment_ids}),
        first_seen=iso(min(times, default=None)),
        last_seen=iso(max(times, default=None)),
        sightings=sightings,
    )


def _compute_animal_version(gate: Gate, animal: Animal) -> str:
    """Any change to an observation gives it a new id."""
    return compute_version(individuals.get_observation_ids(gate, animal))


def _require_animal(write: Write, gate: Gate, reference: AnimalReference) -> Animal:
    """Return the individual, or raise ConflictError if its sightings are no longer those that the user saw."""
    if (animal := individuals.find_animal(write.db, gate, reference.label_id, reference.name)) is None:
        raise ConflictError(f"Someone else has renamed or merged “{reference.name}”, so your change was not saved.")
    require_version(reference.version, _compute_animal_version(gate, animal), f"the sightings of “{animal.name}”")
    return animal
