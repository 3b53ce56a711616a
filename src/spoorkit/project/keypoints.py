"""Sets of named points, and where reviewers have placed them on photos and on frames of videos."""

import json
import statistics
import time
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, model_validator
from sqlalchemy import Connection, func, select

from spoorkit.core.errors import ConflictError, SpoorkitError
from spoorkit.core.limits import MAX_KEYPOINTS
from spoorkit.formats.cells import name_key
from spoorkit.project.footprints import Name, Place, latest_marks
from spoorkit.project.schema.keypoints import placings, skeletons
from spoorkit.project.store import Write
from spoorkit.project.versions import compute_version, require_version

FOOTPRINTS = "footprints"
"""The name under which the landmarks of the Measure page are trained on."""
Animals = Annotated[list[Annotated[list[Place | None], Field(max_length=MAX_KEYPOINTS)]], Field(max_length=50)]
"""For each animal and point, fractions of the upright picture; None for a point that is hidden."""
Placed = dict[tuple[int, int], Animals]
"""By media id and frame."""
_ANIMALS: TypeAdapter[Animals] = TypeAdapter(Animals)


class Skeleton(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    name: Annotated[Name, Field(min_length=1)]
    points: list[Annotated[Name, Field(min_length=1)]] = Field(min_length=1, max_length=MAX_KEYPOINTS)

    @property
    def points_version(self) -> str:
        return compute_version(self.points)

    @model_validator(mode="after")
    def _points_differ(self) -> Self:
        if len(set(map(name_key, self.points))) < len(self.points):
            raise ValueError("each point needs a name of its own")
        return self


def read_skeletons(db: Connection) -> dict[int, Skeleton]:
    rows = db.execute(select(skeletons).order_by(skeletons.c.id))
    return {row.id: Skeleton(name=row.name, points=json.loads(row.points)) for row in rows}


def save_placing(
    write: Write,
    author: str,
    skeleton_id: int,
    picture: tuple[int, int],
    animals: Animals,
    version: str,
    points_version: str | None,
) -> None:
    """Store the points of `picture`, a media id and a frame. With no animals, it leaves the training data.

    `version` and `points_version` are those of the picture and of the skeleton's points that the author saw.
    """
    if (skeleton := read_skeletons(write.db).get(skeleton_id)) is None:
        raise ConflictError("There is no such skeleton: someone else has deleted it.")
    if points_version is not None:
        require_version(points_version, skeleton.points_version, "this skeleton")
    if any(len(animal) != len(skeleton.points) for animal in animals):
        raise SpoorkitError("The points do not fit the skeleton. Load the page again.")
    require_version(version, read_versions(write.db, skeleton_id).get(picture, ""), "this picture's points")
    insert_placing(write, author, skeleton_id, picture, animals)
    write.log(author, "place points", f"media {picture[0]}")


def insert_placing(write: Write, author: str, skeleton_id: int, picture: tuple[int, int], animals: Animals) -> None:
    stored = _ANIMALS.dump_json([animal for animal in animals if any(animal)]).decode()
    key = {"skeleton_id": skeleton_id, "media_id": picture[0], "frame": picture[1]}
    write.insert(placings, **key, author=author, made_at=int(time.time()), animals=stored)


def read_versions(db: Connection, skeleton_id: int) -> dict[tuple[int, int], str]:
    """Return the version of each picture that has been saved, by media id and frame."""
    picture = placings.c.media_id, placings.c.frame
    rows = db.execute(select(*picture, func.max(placings.c.id)).filter_by(skeleton_id=skeleton_id).group_by(*picture))
    return {(media_id, frame): compute_version(row_id) for media_id, frame, row_id in rows}


def read_placings(db: Connection, skeleton: int) -> Placed:
    rows = db.execute(select(placings).where(placings.c.skeleton_id == skeleton).order_by(placings.c.id))
    latest = {(row.media_id, row.frame): row.animals for row in rows}
    return {where: animals for where in sorted(latest) if (animals := _ANIMALS.validate_json(latest[where]))}


def landmark_names(count: int) -> list[str]:
    return [f"landmark {number}" for number in range(1, count + 1)]


def teachable(db: Connection) -> list[tuple[Skeleton, Placed]]:
    """Each skeleton that has been placed somewhere; and the prints that have the usual number of landmarks."""
    found = [(skeleton, read_placings(db, number)) for number, skeleton in read_skeletons(db).items()]
    prints = {media_id: marks.landmarks for media_id, marks in latest_marks(db).items() if marks.landmarks}
    if prints:
        usual = statistics.mode(map(len, prints.values()))
        placed: Placed = {(media_id, 0): [list(own)] for media_id, own in prints.items() if len(own) == usual}
        found.append((Skeleton(name=FOOTPRINTS, points=landmark_names(usual)), placed))
    return [(skeleton, placed) for skeleton, placed in found if placed]
