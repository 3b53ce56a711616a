"""Add, edit and delete the skeletons whose points reviewers place."""

import json

from sqlalchemy import Connection, func, select

from spoorkit.core.errors import ConflictError, SpoorkitError
from spoorkit.formats.cells import name_key
from spoorkit.project.keypoints import FOOTPRINTS, Skeleton, insert_placing, read_placings, read_skeletons
from spoorkit.project.schema.keypoints import placings, skeletons
from spoorkit.project.store import Write
from spoorkit.project.versions import compute_version, require_version

_ADMIN_ONLY = "That would delete points that have been placed, which only an admin may do."


def compute_skeleton_version(db: Connection, skeleton_id: int, skeleton: Skeleton) -> str:
    last_placing_id = db.scalar(select(func.max(placings.c.id)).where(placings.c.skeleton_id == skeleton_id))
    return compute_version(skeleton.name, skeleton.points, last_placing_id)


def add_skeleton(write: Write, author: str, skeleton: Skeleton) -> int:
    _require_unused_name(write, skeleton.name, None)
    write.log(author, "add skeleton", skeleton.name)
    return write.insert(skeletons, name=skeleton.name, points=json.dumps(skeleton.points))


def edit_skeleton(
    write: Write, author: str, skeleton_id: int, version: str, edited: Skeleton, *, may_delete_points: bool
) -> None:
    """Rename the skeleton, and rename, reorder or remove its points. Placed points follow their names.

    Raises:
        SpoorkitError: If a point is added after any picture was placed, where it would be learnt as hidden.
    """
    stored = _require_skeleton(write, skeleton_id, version)
    _require_unused_name(write, edited.name, skeleton_id)
    if placed := read_placings(write.db, skeleton_id):
        indices = _match_points(stored.points, edited.points)
        if len(indices) < len(stored.points) and not may_delete_points:
            raise SpoorkitError(_ADMIN_ONLY)
        if indices != list(range(len(stored.points))):
            for picture, animals in placed.items():
                insert_placing(write, author, skeleton_id, picture, [[row[i] for i in indices] for row in animals])
    values = {"name": edited.name, "points": json.dumps(edited.points)}
    write.db.execute(skeletons.update().where(skeletons.c.id == skeleton_id).values(values))
    write.log(author, "edit skeleton", edited.name)


def delete_skeleton(write: Write, author: str, skeleton_id: int, version: str, *, may_delete_points: bool) -> None:
    stored = _require_skeleton(write, skeleton_id, version)
    if read_placings(write.db, skeleton_id) and not may_delete_points:
        raise SpoorkitError(_ADMIN_ONLY)
    write.db.execute(placings.delete().where(placings.c.skeleton_id == skeleton_id))
    write.db.execute(skeletons.delete().where(skeletons.c.id == skeleton_id))
    write.log(author, "delete skeleton", stored.name)


def _match_points(old_names: list[str], new_names: list[str]) -> list[int]:
    """Return each new point's index in `old_names`. A new name must replace an old one on the same line."""
    old_keys = list(map(name_key, old_names))
    new_keys = list(map(name_key, new_names))
    indices = []
    for index, key in enumerate(new_keys):
        if key in old_keys:
            indices.append(old_keys.index(key))
        elif len(new_keys) == len(old_keys) and old_keys[index] not in new_keys:
            indices.append(index)
        else:
            raise SpoorkitError(
                f"The point '{new_names[index]}' is new, and the pictures placed so far lack it. Make a new skeleton "
                "to add a point. To rename one, keep it on its line, and remove or move others afterwards."
            )
    return indices


def _require_skeleton(write: Write, skeleton_id: int, version: str) -> Skeleton:
    if (skeleton := read_skeletons(write.db).get(skeleton_id)) is None:
        raise ConflictError("There is no such skeleton: someone else has deleted it.")
    require_version(version, compute_skeleton_version(write.db, skeleton_id, skeleton), "this skeleton or its pictures")
    return skeleton


def _require_unused_name(write: Write, name: str, skeleton_id: int | None) -> None:
    others = (other.name for other_id, other in read_skeletons(write.db).items() if other_id != skeleton_id)
    if name_key(name) in {FOOTPRINTS, *map(name_key, others)}:
        raise SpoorkitError(f"The name '{name}' is taken. Choose another.")
