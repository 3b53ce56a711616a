"""What reviewers do."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Body, Query
from pydantic import Field

from spoorkit.core.limits import MAX_EDITS
from spoorkit.hub.context import Reviewer, TheHub, UsersGate
from spoorkit.hub.idempotency import IdempotentRoute
from spoorkit.hub.routes.parameters import Id
from spoorkit.project import reviews, rows
from spoorkit.project.gate import Filter

router = APIRouter(prefix="/api", route_class=IdempotentRoute)
_QUEUE_LENGTH = 12


class QueueQuery(Filter):
    skip: list[int] = Field([], max_length=500)


@dataclass(frozen=True)
class QueueResponse:
    events: list[int]
    waiting: int
    """How many events that fit the filters have something unreviewed."""


@dataclass(frozen=True)
class ReviewResponse:
    review: int


@dataclass(frozen=True)
class AcceptResponse(ReviewResponse):
    accepted: int


@router.get("/queue")
def queue(hub: TheHub, gate: UsersGate, user: Reviewer, query: Annotated[QueueQuery, Query()]) -> QueueResponse:
    events, waiting = rows.review_queue(
        gate, query, [*query.skip, *hub.leases.held_by_others(user.name)], _QUEUE_LENGTH
    )
    if not events:  # at the very end, sharing is better than idling
        events, waiting = rows.review_queue(gate, query, query.skip, _QUEUE_LENGTH)
    hub.leases.hold(user.name, [*query.skip[-_QUEUE_LENGTH:], *events])
    return QueueResponse(events, waiting)


@router.get("/queue/length")
def count_waiting_events(gate: UsersGate, _: Reviewer, filters: Annotated[Filter, Query()]) -> int:
    return rows.review_queue(gate, filters, [], 0)[1]


@router.post("/reviews")
def review(
    hub: TheHub, user: Reviewer, edits: Annotated[list[reviews.Edit], Body(min_length=1, max_length=MAX_EDITS)]
) -> ReviewResponse:
    with hub.project.write() as write:
        return ReviewResponse(reviews.review(write, user.name, edits, user.access.exact))


@router.post("/reviews/accept")
def accept_by_score(hub: TheHub, gate: UsersGate, user: Reviewer, wanted: Filter) -> AcceptResponse:
    ids = gate.snapshot.columns["id"][gate.select(wanted.model_copy(update={"status": ["unreviewed"]}))]
    with hub.project.write() as write:
        review_id, accepted = reviews.accept_unseen(write, user.name, sorted(ids.tolist()))
    return AcceptResponse(review_id, accepted)


@router.post("/reviews/{review_id}/undo")
def undo(hub: TheHub, user: Reviewer, review_id: Id) -> None:
    with hub.project.write() as write:
        reviews.undo(write, user.name, review_id)
