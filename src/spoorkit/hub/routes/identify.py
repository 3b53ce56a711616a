"""Candidates for unnamed animals, and naming them."""

import io
from dataclasses import dataclass, replace
from itertools import count
from typing import Annotated

import numpy as np
from fastapi import APIRouter, HTTPException, Query, Response
from PIL import Image
from pydantic import BaseModel, Field
from sqlalchemy import Connection

from spoorkit.core.errors import SpoorkitError
from spoorkit.core.observations import Kind
from spoorkit.core.reporter import SILENT
from spoorkit.hub.context import Reviewer, TheHub, UsersGate
from spoorkit.hub.idempotency import IdempotentRoute
from spoorkit.hub.routes.individuals import IndividualName, NamingResponse
from spoorkit.individuals.matching import Candidate
from spoorkit.individuals.photos import PICTURE_SIDE
from spoorkit.jobs.identifier import open_identifier
from spoorkit.jobs.suggestions import Suggestion, identifier_names, read_gallery_names
from spoorkit.media.photo import jpeg
from spoorkit.media.rebuild import prepared
from spoorkit.project import naming, reviews, rows
from spoorkit.project.gate import Filter, Gate, GatedText
from spoorkit.project.rows import ObservationResponse
from spoorkit.project.unnamed_sightings import MAX_GROUP_SIZE, Cursor, find_next_group

router = APIRouter(prefix="/api/identify", route_class=IdempotentRoute)


class IdentifyQuery(Filter):
    """`event` and `frame_index` are a `Cursor`. The observations in `excluded` are not matched."""

    model: str
    event: int = Field(0, ge=0, lt=2**31)
    frame_index: int = Field(0, ge=0, lt=2**31)
    excluded: list[int] = Field([], max_length=MAX_GROUP_SIZE)


class NamingRequest(BaseModel):
    model: str
    observations: set[reviews.Id] = Field(min_length=1, max_length=MAX_GROUP_SIZE)
    name: IndividualName
    is_new: bool


@dataclass(frozen=True)
class CandidateResponse:
    individual: str
    score: float
    new_label: str | None
    """The label that confirming it gives the sighting, if that differs from its present one."""
    sightings: list[ObservationResponse]
    gallery_keys: list[str]


@dataclass(frozen=True)
class GroupResponse:
    event: int
    frame_index: int
    event_index: int
    event_count: int
    frames: list[ObservationResponse]
    excluded: list[int]
    candidates: list[CandidateResponse]
    new_probability: float | None = None
    new_name: str = ""
    left_to_embed: int = 0
    """Above zero, there are no candidates yet: ask again."""
    problem: GatedText | None = None


@router.get("/models")
def list_models(_: Reviewer) -> list[str]:
    return identifier_names()


@router.get("/gallery")
def list_gallery_names(_: Reviewer, model: str) -> list[str]:
    return read_gallery_names(_require_identifier(model))


@router.get("")
def get_next_group(
    hub: TheHub, gate: UsersGate, user: Reviewer, query: Annotated[IdentifyQuery, Query()]
) -> GroupResponse | None:
    _require_identifier(query.model)
    with hub.project.read() as db:
        if (group := find_next_group(db, gate, query, Cursor(query.event, query.frame_index))) is None:
            return None
        group_rows = list(rows.fetch(db, gate, group.observation_ids))
        if not group_rows:
            raise SpoorkitError("This sighting has just been changed. Try again.")
        selected = [row for row in group_rows if row.id not in query.excluded] or group_rows
        response = GroupResponse(
            event=group.cursor.event,
            frame_index=group.cursor.frame_index,
            event_index=group.event_index,
            event_count=group.event_count,
            frames=[rows.describe_observation(gate, row, user.name) for row in group_rows],
            excluded=[row.id for row in group_rows if row not in selected],
            candidates=[],
        )
        try:
            suggestion = hub.suggester.suggest(hub.project, db, gate, query.model, selected)
        except SpoorkitError as error:  # the reviewer must still be able to skip or name it
            return replace(response, problem=gate.error(str(error)))
        if suggestion.verdict is None:
            return replace(response, left_to_embed=suggestion.left_to_embed)
        label_id = selected[0].label_id
        label = gate.snapshot.labels[label_id]
        names = (f"{label.name if label.kind == Kind.ANIMAL else Kind.ANIMAL} {number}" for number in count(1))
        return replace(
            response,
            new_probability=suggestion.verdict.new_probability,
            new_name=next(name for name in names if name.casefold() not in suggestion.taken),
            candidates=[
                _describe_candidate(db, gate, label_id, candidate, suggestion)
                for candidate in suggestion.verdict.candidates
            ],
        )


@router.post("")
def name_sightings(hub: TheHub, user: Reviewer, form: NamingRequest) -> NamingResponse:
    gallery_names = read_gallery_names(_require_identifier(form.model))
    with hub.project.write() as write:
        gate, ids = Gate(hub.snapshots.latest(), user.access), sorted(form.observations)
        return NamingResponse(
            *naming.name_sightings(write, gate, user.name, ids, form.name, form.is_new, gallery_names)
        )


@router.get("/picture")
def get_gallery_picture(gate: UsersGate, _: Reviewer, model: str, key: str) -> Response:
    with open_identifier(_require_identifier(model), "cpu", SILENT) as identifier:
        stored = identifier.gallery.picture(key)
    if not stored:
        raise HTTPException(404, "There is no such picture.")
    pixels = np.asarray(Image.open(io.BytesIO(stored), formats=["JPEG"]).convert("RGB"))
    return Response(jpeg(prepared(pixels, PICTURE_SIDE, gate.hides_banners), PICTURE_SIDE), media_type="image/jpeg")


def _describe_candidate(
    db: Connection, gate: Gate, label_id: int, candidate: Candidate, suggestion: Suggestion
) -> CandidateResponse:
    namesakes = naming.match_namesakes(db, gate, candidate.individual, label_id)
    new_label_id = naming.choose_label(gate, label_id, namesakes[0].label) if len(namesakes) == 1 else label_id
    project_rows = suggestion.in_project
    return CandidateResponse(
        individual=candidate.individual,
        score=candidate.score,
        new_label=None if new_label_id == label_id else gate.snapshot.labels[new_label_id].name,
        sightings=[
            rows.describe_observation(gate, project_rows[key]) for key in candidate.nearest if key in project_rows
        ],
        gallery_keys=[key for key in candidate.nearest if key not in project_rows],
    )


def _require_identifier(model: str) -> str:
    if model not in identifier_names():
        raise SpoorkitError("Choose one of the listed identifier packs.")
    return model
