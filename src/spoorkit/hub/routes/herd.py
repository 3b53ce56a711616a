"""Lameness: the cows to check, each walk's skeleton, and the vet's scores."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

import numpy as np
from fastapi import APIRouter, HTTPException, Response
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from spoorkit.core.errors import SpoorkitError
from spoorkit.core.reporter import Reporter
from spoorkit.core.words import format_count
from spoorkit.gait.herd import Cow, rank_cows
from spoorkit.gait.skeleton import PARTS, Skeleton, recognise
from spoorkit.gait.strides import Numbers
from spoorkit.gait.traits import TRAITS
from spoorkit.gait.verdicts import reasons, standings
from spoorkit.gait.walk import RefusalError, find_walk
from spoorkit.hub.context import Admin, Reviewer, TheHub, UsersGate, is_admin
from spoorkit.hub.errors import remove_cli_flags
from spoorkit.hub.idempotency import IdempotentRoute
from spoorkit.hub.routes.parameters import Id, ServerPath
from spoorkit.jobs.lameness import lameness
from spoorkit.jobs.models import list_models
from spoorkit.project.gate import GatedText
from spoorkit.project.herd import StoredWalk, WalkReview, get_score_range, read_poses, read_walks, review_walk

router = APIRouter(prefix="/api/herd", route_class=IdempotentRoute)
_MOST_FRAMES = 2_000


class Scoring(BaseModel):
    model: str
    path: ServerPath | None = None
    """A folder on the server. None scores the project's own walks again."""
    fps: float | None = Field(None, gt=0, le=1000)
    """For pose files that do not give their frame rate."""


class Learning(BaseModel):
    how: Literal["calibrate", "train"]
    model: str | None = None
    lame_from: float = Field(ge=0, le=100)


@dataclass(frozen=True)
class WalkSummary:
    id: int
    clip: GatedText
    time: datetime | None
    lame_probability: float | None
    score: float | None
    vet_score: float | None


@dataclass(frozen=True)
class CowResponse:
    animal: str
    lame_probability: float | None
    trend: str
    to_check: bool
    is_judged: bool
    note: str
    latest: int
    """The id of the walk to open first."""
    reasons: list[str]
    walks: list[WalkSummary]


@dataclass(frozen=True)
class HerdResponse:
    cows: list[CowResponse]
    walks: int
    model: str | None
    lame_from: float | None
    is_unlike_training_herd: bool


@dataclass(frozen=True)
class TraitResponse:
    title: str
    unit: str
    value: float
    usual: tuple[float, float]
    beyond: float


@dataclass(frozen=True)
class PoseSequence:
    frames: list[float]
    points: tuple[str, ...]
    bones: list[tuple[int, int]]
    xy: list[list[list[float | None]]]
    """By frame and point, in pixels or back heights."""


@dataclass(frozen=True)
class WalkResponse:
    summary: WalkSummary
    animal: str
    favoured_leg: str
    strides: float | None
    refusal: str
    score_range: tuple[int, int]
    review_id: int | None
    reviewer: GatedText | None
    traits: list[TraitResponse]
    frame_rate: float | None
    given: PoseSequence
    repaired: PoseSequence | None


@router.get("")
def get_herd(hub: TheHub, gate: UsersGate) -> HerdResponse:
    with hub.project.read() as db:
        walks = read_walks(db, gate)
    if not walks:
        return HerdResponse([], 0, None, None, False)
    basis = walks[-1].basis
    cows = [_describe_cow(cow, walks) for cow in _ranked(walks)]
    return HerdResponse(cows, len(walks), basis.model, basis.lame_from, bool(basis.notice))


@router.get("/walks/{walk_id}")
def get_walk(hub: TheHub, gate: UsersGate, walk_id: Id) -> WalkResponse:
    with hub.project.read() as db:
        poses = read_poses(db, walk_id)
        if poses is None or (skeleton := recognise(poses.points)) is None:
            raise HTTPException(404, "There is no such walk.")
        (stored,) = read_walks(db, gate, walk_id)
    try:
        cleaned = find_walk(poses, skeleton)
    except RefusalError:
        repaired = None
    else:
        repaired = _describe_poses(cleaned.frames, np.stack([cleaned.points.real, -cleaned.points.imag], axis=2), PARTS)
    return WalkResponse(
        summary=_summarize_walk(stored),
        animal=stored.verdict.animal,
        favoured_leg=stored.verdict.favoured_leg,
        strides=stored.verdict.strides,
        refusal=remove_cli_flags(stored.verdict.refusal),
        score_range=get_score_range(stored.basis),
        review_id=stored.review.id if stored.review else None,
        reviewer=gate.disclose_account_name(stored.review.author) if stored.review else None,
        traits=[
            TraitResponse(TRAITS[name].title, TRAITS[name].unit, value, usual, beyond)
            for name, value, usual, beyond in standings(stored.verdict.traits, stored.basis.ranges)
        ],
        frame_rate=poses.frame_rate,
        given=_describe_poses(poses.frames, poses.xy, poses.points),
        repaired=repaired,
    )


@router.post("/reviews/{walk_id}")
def score_walk(hub: TheHub, gate: UsersGate, user: Reviewer, walk_id: Id, review: WalkReview) -> None:
    with hub.project.write() as write:
        review_walk(write, gate, user.name, walk_id, review)


@router.get("/report")
def report(hub: TheHub, gate: UsersGate) -> Response:
    from spoorkit.train.herd_report import herd_report

    with hub.project.read() as db:
        walks = read_walks(db, gate)
    if not walks:
        raise HTTPException(404, "No walks have been scored yet.")
    verdicts = [walk.verdict for walk in walks]
    reviews = {at: one.review.score for at, one in enumerate(walks) if one.review and one.review.score is not None}
    with hub.project.scratch() as scratch:
        herd_report(verdicts, _ranked(walks), walks[-1].basis, reviews).write_page(page := scratch / "r.html")
        saved_as = {"Content-Disposition": 'attachment; filename="herd-report.html"'}
        return Response(page.read_bytes(), media_type="text/html", headers=saved_as)


@router.get("/packs", dependencies=[is_admin])
def models() -> list[str]:
    return [pack.name for pack in list_models() if pack.task == "lameness"]


@router.post("/packs/scoring")
def score(hub: TheHub, user: Admin, wanted: Scoring) -> None:
    folder, model = hub.project.folder, _listed(wanted.model)

    def job(reporter: Reporter) -> tuple[str, dict[str, str]]:
        herd = lameness(wanted.path or folder, model, project=folder, fps=wanted.fps, by=user.name, reporter=reporter)
        scored = sum(bool(one.traits) for one in herd.verdicts)
        return (
            f"{format_count(scored, 'walk')} scored, and {herd.new_in_project:,} added.",
            herd.failures,
        )

    hub.tasks.start("herd", job)


@router.post("/packs/learning")
def learn(hub: TheHub, user: Admin, wanted: Learning) -> None:
    from spoorkit.jobs.train_lameness import learn_from_reviews

    base = _listed(wanted.model) if wanted.how == "calibrate" or wanted.model else None

    def job(reporter: Reporter) -> tuple[str, dict[str, str]]:
        return learn_from_reviews(hub.project.folder, base, wanted.how == "calibrate", wanted.lame_from, reporter), {}

    hub.project.log(user.name, "start training", "lameness")
    hub.tasks.start("herd", job)


def _ranked(walks: list[StoredWalk]) -> list[Cow]:
    views = {
        at: walk.review.score >= walk.basis.lame_from
        for at, walk in enumerate(walks)
        if walk.review and walk.review.score is not None and walk.basis.lame_from is not None
    }
    return rank_cows([walk.verdict for walk in walks], views)


def _listed(model: str | None) -> str:
    if model is None or model not in models():
        raise SpoorkitError("Choose one of the listed packs.")
    return model


def _describe_cow(cow: Cow, walks: list[StoredWalk]) -> CowResponse:
    latest = walks[cow.latest]
    return CowResponse(
        animal=cow.animal,
        lame_probability=cow.lame_probability,
        trend=cow.trend,
        to_check=cow.to_check,
        is_judged=cow.is_judged,
        note=cow.note,
        latest=latest.id,
        reasons=[TRAITS[reason.trait].title for reason in reasons(latest.verdict.traits, latest.basis.ranges)],
        walks=[_summarize_walk(walks[index]) for index in cow.walks],
    )


def _summarize_walk(walk: StoredWalk) -> WalkSummary:
    verdict = walk.verdict
    vet_score = walk.review.score if walk.review else None
    return WalkSummary(walk.id, walk.name, verdict.captured_at, verdict.lame_probability, verdict.score, vet_score)


def _describe_poses(frames: NDArray[Any], xy: Numbers, points: tuple[str, ...]) -> PoseSequence:
    """`points` are named as parts."""
    xy = xy[:_MOST_FRAMES]
    bones = Skeleton({part: at for at, part in enumerate(points) if np.isfinite(xy[:, at]).any()}).bones
    places = xy.round(3).astype(object)
    places[~np.isfinite(xy)] = None
    return PoseSequence(frames[:_MOST_FRAMES].tolist(), points, bones, places.tolist())
