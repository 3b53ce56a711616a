"""The ruler points and landmarks of footprint photos."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from fastapi import APIRouter, Query

from spoorkit.hub.context import Reviewer, TheHub, UsersGate
from spoorkit.hub.idempotency import IdempotentRoute
from spoorkit.hub.photo_queue import PhotoQuery, lease_photo
from spoorkit.hub.routes.parameters import Id, require_picture
from spoorkit.individuals.landmarks import estimate_click_error
from spoorkit.project import footprints
from spoorkit.project.footprints import Marks, Place, RulerPoint
from spoorkit.project.gate import GatedText
from spoorkit.project.rows import viewable_media
from spoorkit.project.versions import Version

router = APIRouter(prefix="/api/footprints", route_class=IdempotentRoute)


@dataclass(frozen=True)
class PrintFile:
    id: int
    name: GatedText


@dataclass(frozen=True)
class MarksResponse:
    aspect: float
    ruler: list[RulerPoint]
    landmarks: list[Place]
    trail: GatedText | None
    individual: str
    sex: str
    foot: str


@dataclass(frozen=True)
class PrintResponse:
    offset: int
    total: int
    measured: int
    file: PrintFile | None
    version: str
    marks: MarksResponse | None


@dataclass(frozen=True)
class PreviewResponse:
    corrected: str
    span_cm: float
    click_error: float
    """The relative error of `span_cm` if each ruler point is off by a thousandth of the photo's height."""


@router.get("")
def get_print(hub: TheHub, gate: UsersGate, user: Reviewer, query: Annotated[PhotoQuery, Query()]) -> PrintResponse:
    """One of the photos that the filter selects."""
    media_ids = footprints.photos_in(gate, query)
    with hub.project.read() as db:
        version_by_media = footprints.read_versions(db)  # first, so that a version is never newer than its marks
        marks_by_media = footprints.latest_marks(db)
        done_ids = {media_id for media_id, marks in marks_by_media.items() if marks.landmarks}
        position = lease_photo(hub.print_leases, user.name, media_ids, done_ids, query)
        file = viewable_media(db, gate, position.media_id) if position.media_id else None
        trail_names = footprints.read_trail_names(db, gate, user.name)
    response = None
    if marks := marks_by_media.get(file.id) if file else None:
        trail = trail_names.get(marks.trail)
        response = MarksResponse(
            marks.aspect, marks.ruler, marks.landmarks, trail, marks.individual, marks.sex, marks.foot
        )
    return PrintResponse(
        offset=position.offset,
        total=len(media_ids),
        measured=len(done_ids.intersection(media_ids)),
        file=PrintFile(file.id, gate.file_name(file.id, file.name)) if file else None,
        version=version_by_media.get(file.id, "") if file else "",
        marks=response,
    )


@router.post("/preview")
def preview_marks(_: Reviewer, marks: Marks) -> PreviewResponse:
    points, corrected = marks.on_ground()
    span_cm = float(np.linalg.norm(points[:, None] - points, axis=2).max(initial=0))
    return PreviewResponse(corrected, span_cm, estimate_click_error(*marks.scale_to_height()))


@router.put("/{media_id}")
def save_marks(
    hub: TheHub, gate: UsersGate, user: Reviewer, media_id: Id, marks: Marks, version: Annotated[Version, Query()] = ""
) -> None:
    """`version` is empty for a photo that had no marks."""
    with hub.project.write() as write:
        require_picture(write.db, gate, media_id)
        marks.trail = footprints.unhidden_trail(write.db, gate, user.name, marks.trail)
        footprints.save_marks(write, user.name, media_id, marks, version)
