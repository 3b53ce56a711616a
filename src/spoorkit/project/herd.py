"""A project's walks: their poses, what the models said, and the vet's scores on top."""

import hashlib
import io
import json
import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict, Field
from pydantic_core import to_json
from sqlalchemy import ColumnElement, Connection, Table, func, select, true

from spoorkit.core.clock import DAY_S, offset_of, to_datetime, to_seconds
from spoorkit.core.errors import ConflictError, SpoorkitError
from spoorkit.core.poses import Clip, Poses
from spoorkit.formats.cells import tidy
from spoorkit.gait.herd import find_misdated
from spoorkit.gait.skeleton import Skeleton
from spoorkit.gait.verdicts import Basis, Verdict
from spoorkit.project.gate import Gate, GatedText
from spoorkit.project.reviews import NO_CONTROLS
from spoorkit.project.schema import Record
from spoorkit.project.schema.herd import walk_reviews, walk_runs, walk_verdicts, walks
from spoorkit.project.store import Write

SHOWN_DAYS = 30
_SCALE_ENDS = (3, 4, 5, 9, 10, 100)
_EVERY = true()
_FACTS = [column for column in walks.c if column.name != "poses"]


class WalkReview(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    score: float | None = Field(ge=0, le=100)
    """None takes a score back."""
    animal: Annotated[str, Field(max_length=200, pattern=NO_CONTROLS)] | None = None
    """None leaves the cow as she is."""
    after: int | None = None
    """The review that this one's author saw."""


@dataclass(frozen=True)
class StoredWalk:
    id: int
    name: GatedText
    verdict: Verdict
    basis: Basis
    review: Record | None


class Packed(NamedTuple):
    key: str
    archive: bytes
    frame_rate: float | None


def pack_poses(poses: Poses, skeleton: Skeleton) -> Packed:
    places, archive = list(skeleton.places.values()), io.BytesIO()
    values = np.dstack([poses.xy[:, places], poses.confidence[:, places]]).astype(np.float32)
    np.savez(archive, points=list(skeleton.places), frames=poses.frames, values=values)
    digest = hashlib.sha256(poses.frames.tobytes() + values[:, np.argsort(list(skeleton.places))].tobytes())
    return Packed(digest.hexdigest(), archive.getvalue(), poses.frame_rate)


def _dump_basis(basis: Basis) -> str:
    """Return the JSON for `walk_runs.about`. Runs are de-duplicated by this text, so the order of its keys is fixed."""
    values = {"model": basis.model, "lame_from": basis.lame_from, "scale": basis.scale, "ranges": basis.ranges}
    return to_json(values | {"notice": basis.notice}, inf_nan_mode="null").decode()


def _load_basis(text: str) -> Basis:
    values = json.loads(text)
    return Basis(
        model=values["model"],
        lame_from=values["lame_from"],
        scale=values["scale"] and tuple(values["scale"]),
        ranges={trait: tuple(bounds) for trait, bounds in values["ranges"].items()},
        notice=values["notice"],
    )


def save_walks(write: Write, author: str, basis: Basis, scored: Sequence[tuple[Verdict, Packed]]) -> int:
    """Gives how many are new. A walk that is there already gains what is now known of it, and a new verdict."""
    known, latest = {row.key: row for row in write.db.execute(select(*_FACTS))}, _latest(write.db, walk_verdicts)
    about, runs = (
        _dump_basis(basis),
        dict(write.db.execute(select(walk_runs.c.about, walk_runs.c.id)).all()),
    )
    run_id = runs.get(about) or write.insert(walk_runs, model=basis.model, made_at=int(time.time()), about=about)
    next_walk, next_verdict = write.next_id(walks), write.next_id(walk_verdicts)
    new_walks, verdicts = list[dict[str, Any]](), list[dict[str, Any]]()
    for verdict, packed in {packed.key: (verdict, packed) for verdict, packed in scored}.values():
        when = verdict.captured_at
        facts: dict[str, object] = {"animal": verdict.animal, "frame_rate": packed.frame_rate}
        facts |= {"time": when and to_seconds(when), "utc_offset_s": when and offset_of(when)}
        if old := known.get(packed.key):
            if news := {name: value for name, value in facts.items() if value not in (None, "", getattr(old, name))}:
                write.db.execute(walks.update().where(walks.c.id == old.id).values(news))
        else:
            row = {"id": next_walk + len(new_walks), "key": packed.key, "name": verdict.clip, "poses": packed.archive}
            new_walks.append(row | facts)
        walk_id = old.id if old else new_walks[-1]["id"]
        said: dict[str, object] = {"lame_probability": verdict.lame_probability, "score": verdict.score}
        said |= {"favoured_leg": verdict.favoured_leg, "strides": verdict.strides}
        said |= {"walk_id": walk_id, "run_id": run_id, "traits": json.dumps(verdict.traits), "refusal": verdict.refusal}
        if walk_id not in latest or any(getattr(latest[walk_id], name) != value for name, value in said.items()):
            verdicts.append({"id": next_verdict + len(verdicts), **said})
    write.insert_many(walks, new_walks)
    write.insert_many(walk_verdicts, verdicts)
    write.log(author, "score walks", f"{len(scored):,} with {basis.model}")
    return len(new_walks)


def read_walks(db: Connection, gate: Gate, only: int | None = None) -> list[StoredWalk]:
    """The one whose id is `only`, or else the undated and the recent ones, so that cows that have left drop out."""
    wanted = walks.c.id == only if only else _select_recent(db)
    verdicts, reviews = _latest(db, walk_verdicts, wanted), _latest(db, walk_reviews, wanted)
    bases = {row.id: _load_basis(row.about) for row in db.execute(select(walk_runs))}
    found = []
    for row in db.execute(select(*_FACTS).where(wanted).order_by(walks.c.id)):
        said, review = verdicts[row.id], reviews.get(row.id)
        name = gate.filter_name(row.name, "walk", row.id)  # a file's name may tell a place
        verdict = Verdict(
            name,
            _animal(row, review),
            None if row.time is None else to_datetime(row.time, row.utc_offset_s),
            lame_probability=said.lame_probability,
            score=said.score,
            traits=json.loads(said.traits),
            favoured_leg=said.favoured_leg,
            strides=said.strides,
            refusal=said.refusal,
        )
        found.append(StoredWalk(row.id, name, verdict, bases[said.run_id], review))
    return found


def _select_recent(db: Connection) -> ColumnElement[bool]:
    """Match the walks of the last SHOWN_DAYS, and those whose date is missing or wrong, which may be recent too."""
    # Distinct days, so that the list stays short however many walks there are.
    day = walks.c.time // DAY_S
    days: Sequence[int] = db.scalars(select(day).where(walks.c.time.is_not(None)).distinct()).all()
    misdated = {days[index] for index in find_misdated([number * DAY_S for number in days])}
    latest = max(set(days) - misdated, default=0)
    return walks.c.time.is_(None) | (day >= latest - SHOWN_DAYS) | day.in_(misdated)


def read_poses(db: Connection, walk_id: int) -> Poses | None:
    row = db.execute(select(walks).where(walks.c.id == walk_id)).first()
    return _unpacked(row) if row else None


def read_clips(db: Connection, reviewed: bool) -> Iterator[tuple[Clip, float | None]]:
    """Each walk, with the vet's score. With `reviewed`, under the cow that a review gave it."""
    reviews = _latest(db, walk_reviews)
    for row in db.execute(select(walks).order_by(walks.c.id).execution_options(yield_per=100)):
        review, when = reviews.get(row.id), None if row.time is None else to_datetime(row.time, row.utc_offset_s)
        clip = Clip(row.name, _unpacked(row), row.animal, when)
        yield replace(clip, animal=_animal(row, review)) if reviewed else clip, review.score if review else None


def get_score_range(basis: Basis) -> tuple[int, int]:
    """Return the lowest and highest score that a vet may give.

    The pack may never have met the worst grades, so its range is widened to the usual scale that holds it.
    """
    lowest, highest = basis.scale or (1, 5)
    start = min(1, math.floor(lowest))
    return start, next((end for end in _SCALE_ENDS if end >= max(highest, 5 if start else 3)), math.ceil(highest))


def review_walk(write: Write, gate: Gate, author: str, walk_id: int, review: WalkReview) -> int:
    if not (stored := read_walks(write.db, gate, walk_id)):
        raise SpoorkitError("There is no such walk.")
    lowest, highest = get_score_range(stored[0].basis)
    if review.score is not None and not lowest <= review.score <= highest:
        raise SpoorkitError(f"The score must be from {lowest} to {highest}, the pack's scale; got {review.score:g}.")
    last = stored[0].review
    if last and last.id != review.after:
        raise ConflictError(f"{last.author} has scored this walk in the meantime. Look at that, and try again.")
    animal = tidy(review.animal) if review.animal is not None else last.animal if last else None
    write.log(author, "score walk", f"walk {walk_id}")
    return write.insert(
        walk_reviews, walk_id=walk_id, author=author, made_at=int(time.time()), score=review.score, animal=animal
    )


def _latest(db: Connection, table: Table, wanted: ColumnElement[bool] = _EVERY) -> dict[int, Record]:
    newest = select(func.max(table.c.id)).join(walks).where(wanted).group_by(table.c.walk_id)
    return {row.walk_id: row for row in db.execute(select(table).where(table.c.id.in_(newest)))}


def _animal(walk: Record, review: Record | None) -> str:
    return str(walk.animal if review is None or review.animal is None else review.animal)


def _unpacked(row: Record) -> Poses:
    with np.load(io.BytesIO(row.poses), allow_pickle=False) as arrays:
        points, values = tuple(arrays["points"].tolist()), arrays["values"].astype(np.float64)
        return Poses(points, arrays["frames"], values[..., :2], values[..., 2], row.frame_rate)
