"""Placing keypoints, with a pack's guesses to correct, and training on them."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Body, Query
from pydantic import BaseModel

from spoorkit.core.errors import SpoorkitError
from spoorkit.core.limits import MAX_TRACKED_FRAMES
from spoorkit.core.options import Effort
from spoorkit.gait.skeleton import PARTS, recognise
from spoorkit.hub.context import Admin, Reviewer, TheHub, UsersGate
from spoorkit.hub.idempotency import IdempotentRoute
from spoorkit.hub.photo_queue import PhotoQuery, lease_photo
from spoorkit.hub.routes.parameters import Id, require_picture
from spoorkit.jobs import placed
from spoorkit.media.discover import is_video
from spoorkit.project import keypoints, skeletons
from spoorkit.project.footprints import photos_in
from spoorkit.project.gate import GatedText
from spoorkit.project.keypoints import Animals, Skeleton
from spoorkit.project.rows import viewable_media
from spoorkit.project.versions import Version

router = APIRouter(prefix="/api", route_class=IdempotentRoute)
Frame = Annotated[int, Query(ge=0, le=MAX_TRACKED_FRAMES)]
VersionQuery = Annotated[Version, Query()]


class KeypointTrainingRequest(BaseModel):
    skeleton: str
    effort: Effort = "quick"


@dataclass(frozen=True)
class SkeletonResponse:
    id: int
    version: str
    """Changes with its name, its points or any picture on which it is placed."""
    points_version: str
    name: str
    points: list[str]
    bones: list[tuple[int, int]]
    picture_count: int


@dataclass(frozen=True)
class PosePack:
    name: str
    points: tuple[str, ...]


@dataclass(frozen=True)
class KeypointsOverview:
    skeletons: list[SkeletonResponse]
    packs: list[PosePack]
    cow: tuple[str, ...]


@dataclass(frozen=True)
class KeypointsFile:
    id: int
    name: GatedText
    video: bool


@dataclass(frozen=True)
class KeypointsPicture:
    offset: int
    total: int
    placed: int
    file: KeypointsFile | None
    length: int
    frames: dict[int, Animals]
    versions: dict[int, str]
    """By frame. A frame that was never saved has the empty version."""


@router.get("/keypoints")
def get_keypoints_overview(hub: TheHub, _: Reviewer) -> KeypointsOverview:
    with hub.project.read() as db:
        responses = [
            SkeletonResponse(
                id=skeleton_id,
                version=skeletons.compute_skeleton_version(db, skeleton_id, skeleton),
                points_version=skeleton.points_version,
                name=skeleton.name,
                points=skeleton.points,
                bones=known.bones if (known := recognise(skeleton.points)) else [],
                picture_count=len(keypoints.read_placings(db, skeleton_id)),
            )
            for skeleton_id, skeleton in keypoints.read_skeletons(db).items()
        ]
    return KeypointsOverview(responses, [PosePack(*pack) for pack in placed.pose_packs().items()], PARTS)


@router.post("/keypoints")
def add_skeleton(hub: TheHub, user: Reviewer, skeleton: Skeleton) -> int:
    with hub.project.write() as write:
        return skeletons.add_skeleton(write, user.name, skeleton)


@router.put("/keypoints/{skeleton}")
def edit_skeleton(hub: TheHub, user: Reviewer, skeleton: Id, edited: Skeleton, version: VersionQuery = "") -> None:
    with hub.project.write() as write:
        skeletons.edit_skeleton(write, user.name, skeleton, version, edited, may_delete_points=user.role == "admin")


@router.delete("/keypoints/{skeleton}")
def delete_skeleton(hub: TheHub, user: Reviewer, skeleton: Id, version: VersionQuery = "") -> None:
    with hub.project.write() as write:
        skeletons.delete_skeleton(write, user.name, skeleton, version, may_delete_points=user.role == "admin")


@router.get("/keypoints/guess/{media_id}")
def predict_keypoints(
    hub: TheHub, gate: UsersGate, _: Reviewer, media_id: Id, model: str, frame: Frame = 0
) -> list[dict[str, list[float]]]:
    with hub.project.read() as db:
        file = require_picture(db, gate, media_id)
    return hub.guesser.guess(hub.project, file, frame, model)


@router.get("/keypoints/{skeleton}")
def get_keypoints_picture(
    hub: TheHub, gate: UsersGate, user: Reviewer, skeleton: Id, query: Annotated[PhotoQuery, Query()]
) -> KeypointsPicture:
    """One of the files that the filter selects, with its placed frames."""
    media_ids = photos_in(gate, query)
    with hub.project.read() as db:
        versions = keypoints.read_versions(db, skeleton)  # first, so that a version is never newer than its points
        placings = keypoints.read_placings(db, skeleton)
        position = lease_photo(hub.keypoint_leases, user.name, media_ids, {key[0] for key in placings}, query)
        file = viewable_media(db, gate, position.media_id) if position.media_id else None
    selected_ids = set(media_ids)
    return KeypointsPicture(
        offset=position.offset,
        total=len(media_ids),
        placed=sum(media_id in selected_ids for media_id, _ in placings),
        file=KeypointsFile(file.id, gate.file_name(file.id, file.name), is_video(file.name)) if file else None,
        length=hub.guesser.frames_in(hub.project, file) if file and is_video(file.name) else 1,
        frames={frame: animals for (media_id, frame), animals in placings.items() if file and media_id == file.id},
        versions={frame: version for (media_id, frame), version in versions.items() if file and media_id == file.id},
    )


@router.put("/keypoints/{skeleton}/{media_id}")
def save_keypoints(
    hub: TheHub,
    gate: UsersGate,
    user: Reviewer,
    skeleton: Id,
    media_id: Id,
    animals: Annotated[Animals, Body()],
    frame: Frame = 0,
    version: VersionQuery = "",
    points_version: Annotated[Version | None, Query()] = None,
) -> None:
    with hub.project.read() as db:
        file = require_picture(db, gate, media_id)
    if frame and frame >= (frame_count := hub.guesser.frames_in(hub.project, file) if is_video(file.name) else 1):
        raise SpoorkitError(f"There is no frame {frame}: the file has {frame_count}.")
    with hub.project.write() as write:
        keypoints.save_placing(write, user.name, skeleton, (media_id, frame), animals, version, points_version)


@router.post("/training/keypoints")
def train_keypoints(hub: TheHub, user: Admin, request: KeypointTrainingRequest) -> None:
    hub.project.log(user.name, "start training", "keypoints")
    hub.tasks.start("keypoints", partial(placed.train_on_placed, hub.project.folder, request.skeleton, request.effort))
