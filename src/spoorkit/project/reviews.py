"""Reviews: each writes successors over observations, names its author, and can be undone."""

import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator
from sqlalchemy import func, literal, select

from spoorkit.core.errors import ConflictError, SpoorkitError
from spoorkit.core.observations import Kind
from spoorkit.core.words import format_count
from spoorkit.project.database import chunks
from spoorkit.project.events import refresh_events
from spoorkit.project.labels import BY_KIND, NOTHING_KINDS, UNCLASSIFIED, LabelIds, find_or_add_label, of_kind
from spoorkit.project.schema import Status, events, labels, media, observations, reviews
from spoorkit.project.store import Write

Id = Annotated[int, Field(ge=1, lt=2**31)]
Share = Annotated[float, Field(ge=0, le=1)]
_BOX = ("x", "y", "width", "height")
_EMPTY: dict[str, Any] = dict.fromkeys(observations.c.keys()) | {"repeated": False, "status": Status.CORRECTED}
NO_CONTROLS = r"^[^\x00-\x08\x0b\x0c\x0e-\x1f]*$"


class Edit(BaseModel):
    """Changes to the observation `id`, or a new one in `event`. Fields that are left out stay; none confirms it."""

    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    id: Id | None = None
    event: Id | None = None
    media: Id | None = None
    frame: Annotated[int, Field(ge=0, lt=2**31)] | None = None
    label: Id | Annotated[str, Field(min_length=1, max_length=200, pattern=NO_CONTROLS)] | None = None
    """A label's id, or a name."""
    box: tuple[Share, Share, Share, Share] | None = None
    count: Annotated[int, Field(ge=1, le=1_000_000)] | None = None
    sex: Literal["female", "male"] | None = None
    individual: Annotated[str, Field(max_length=200, pattern=NO_CONTROLS)] | None = None
    note: Annotated[str, Field(max_length=5_000, pattern=NO_CONTROLS)] | None = None
    reject: bool = False

    @model_validator(mode="after")
    def _names_its_target(self) -> Self:
        if self.id is None and (self.event is None or self.label is None):
            raise ValueError("a new observation needs an event and a label")
        return self


def review(write: Write, author: str, edits: Sequence[Edit], sees_notes: bool = True) -> int:
    """Apply `edits` as one review, and give its id.

    Edits made on an outdated view are merged field by field. Where someone else has since set the same field
    to something else, nothing is saved and ConflictError says who.
    """
    draft = _Draft(write, author)
    seen = draft.load(edits)
    for edit in edits:
        if edit.id is None:
            draft.add(edit)
        else:
            hidden_note = seen[edit.id]["note"] and seen[edit.id]["note_by"] != author and not sees_notes
            if hidden_note and "note" in edit.model_fields_set:
                raise ConflictError("This has someone else's note, which your account can neither read nor replace.")
            draft.change(seen[edit.id], edit)
    return draft.save()


def accept_unseen(write: Write, author: str, ids: Iterable[int]) -> tuple[int, int]:
    """Confirm predictions that nobody looked at. Gives the review's id, and how many were still unreviewed."""
    review_id, now = _open(write, author), int(time.time())
    touched: list[int] = []
    stamp = {"status": int(Status.CONFIRMED), "reviewer": author, "reviewed_at": now, "review_id": review_id}
    for chunk in chunks(ids):
        chosen = (
            observations.c.id.in_(chunk),
            observations.c.current,
            observations.c.status == Status.UNREVIEWED,
            observations.c.label_id.not_in(of_kind(Kind.UNKNOWN, Kind.ERROR, UNCLASSIFIED.kind)),
        )
        new_id = write.next_id(observations) - 1 + func.row_number().over(order_by=observations.c.id)
        values = dict(observations.c.items()) | {name: literal(value) for name, value in stamp.items()} | {"id": new_id}
        write.db.execute(observations.insert().from_select(list(values), select(*values.values()).where(*chosen)))
        retire = observations.update().where(*chosen).values(current=False, replaced_by=review_id)
        touched += write.db.scalars(retire.returning(observations.c.event_id))
    refresh_events(write, set(touched))
    write.log(author, "accept by score", f"review {review_id}, {format_count(len(touched), 'observation')}")
    return review_id, len(touched)


def undo(write: Write, author: str, review_id: int) -> None:
    """Bring back what the author's own review replaced. Both stay in the history."""
    mine = (reviews.c.id == review_id) & (reviews.c.author == author) & ~reviews.c.undone
    if not write.db.execute(reviews.update().where(mine).values(undone=True)).rowcount:
        raise SpoorkitError("That review is not yours to undo, or has been undone.")
    made = observations.c.review_id == review_id
    later = select(reviews.c.author).join(observations, observations.c.replaced_by == reviews.c.id).where(made)
    if other := write.db.scalar(later.limit(1)):
        raise ConflictError(f"{other} has reviewed this since, so it cannot be undone.")
    touched = write.db.scalars(
        observations.update().where(made).values(current=False).returning(observations.c.event_id)
    ).all()
    write.db.execute(
        observations.update().where(observations.c.replaced_by == review_id).values(current=True, replaced_by=None)
    )
    # A run since then may have been held back by this review; the next one should not be taken for a repeat.
    write.db.execute(
        media.update().where(media.c.id.in_(select(observations.c.media_id).where(made))).values(predictions=None)
    )
    refresh_events(write, set(touched))
    write.log(author, "undo", f"review {review_id}")


def _open(write: Write, author: str) -> int:
    return write.insert(reviews, author=author, made_at=int(time.time()), undone=False)


class _Draft:
    """The touched events' current rows, by the origin of their line, with the edits made so far."""

    def __init__(self, write: Write, author: str) -> None:
        self._write, self._author, self._label_ids = write, author, LabelIds(write)
        self._stored: dict[int, dict[str, Any]] = {}
        self._edited: dict[int, dict[str, Any]] = {}
        self._kinds: dict[int, str] = {}

    def load(self, edits: Sequence[Edit]) -> dict[int, dict[str, Any]]:
        """Gives the rows that the author was looking at, by id."""
        db, ids = self._write.db, {edit.id for edit in edits if edit.id}
        seen = {
            row["id"]: dict(row)
            for row in db.execute(select(observations).where(observations.c.id.in_(ids))).mappings()
        }
        if len(seen) < len(ids):
            raise SpoorkitError("There is no such observation.")
        event_ids = {row["event_id"] for row in seen.values()} | {edit.event for edit in edits if edit.event}
        current = select(observations).where(observations.c.event_id.in_(event_ids), observations.c.current)
        self._stored = {
            row["origin_id"]: dict(row) for row in db.execute(current.order_by(observations.c.id)).mappings()
        }
        return seen

    def add(self, edit: Edit) -> None:
        if edit.media is None:
            target = select(events.c.id).where(events.c.id == edit.event)
        else:
            target = select(media.c.id).where(media.c.id == edit.media, media.c.event_id == edit.event)
        if self._write.db.scalar(target) is None or (edit.box and edit.media is None):
            raise SpoorkitError("There is no such event, or no such picture in it.")
        changes = self._changes(edit)
        row = {"event_id": edit.event, "media_id": edit.media, "frame": edit.frame} | changes
        self._check_label(row, changes)
        if edit.count and edit.media is None:
            self._refuse_second_count(row)
        self._append(row)

    def _check_label(self, row: dict[str, Any], changes: Mapping[str, Any]) -> None:
        """Refuse `changes` that `row`'s label cannot store. An animal's details make an unclassified row `animal`."""
        kind = self._kind(row["label_id"])
        describes_animal = any(changes.get(name) for name in ("count", "sex", "individual"))
        if kind == UNCLASSIFIED.kind and describes_animal:
            row["label_id"] = self._label_ids(BY_KIND[Kind.ANIMAL])
        elif kind == UNCLASSIFIED.kind:
            raise SpoorkitError(
                "Unclassified photos have no label to confirm. Give them a species, or mark them blank."
            )
        elif kind == Kind.BLANK and describes_animal:
            raise SpoorkitError("A blank photo has no count, sex or individual. Give it a species first.")

    def _refuse_second_count(self, row: Mapping[str, Any]) -> None:
        """Counts of a whole event are summed, so two reviewers who each gave one would double it."""
        for stored in self._stored.values():
            is_same = all(stored[name] == row[name] for name in ("event_id", "media_id", "label_id"))
            if is_same and stored["review_id"] and stored["status"] != Status.REJECTED:
                raise ConflictError(f"{stored['reviewer']} has just counted these too. Look at it again.")

    def change(self, seen: Mapping[str, Any], edit: Edit) -> None:
        origin, changes = seen["origin_id"], self._changes(edit)
        now = self._stored.get(origin)
        if now is None:
            raise ConflictError("A newer run or an undo has replaced this. Look at it again.")
        # Every edit confirms the label that its author saw, unless it gives another.
        intended = {"label_id": seen["label_id"]} | changes
        clash = any(now[name] not in (seen[name], value) for name, value in intended.items() if name != "note_by")
        rejected_since = now["status"] == Status.REJECTED != seen["status"]
        edited_since = now["id"] != seen["id"] and not rejected_since
        if (clash and not rejected_since) or (rejected_since and not edit.reject) or (edit.reject and edited_since):
            raise ConflictError(f"{now['reviewer'] or 'Someone'} has just changed this too. Look at it again.")
        settled = now["checked"] and now["status"] != Status.REJECTED
        if not changes and not edit.reject and settled:
            return
        row = self._edited.get(origin, now) | changes
        if not edit.reject:
            self._check_label(row, changes)
        if row["label_id"] != now["label_id"]:
            row["score"] = None  # the model's score was for another label
        moved = any(row[side] != now[side] for side in _BOX) or now["status"] == Status.CORRECTED
        unchanged = row["label_id"] == now["label_id"] and not moved
        row["status"] = Status.REJECTED if edit.reject else Status.CONFIRMED if unchanged else Status.CORRECTED
        self._edited[origin] = row

    def save(self) -> int:
        self._keep_pictures_consistent()
        write, review_id = self._write, _open(self._write, self._author)
        stamp = {"reviewer": self._author, "reviewed_at": int(time.time()), "review_id": review_id, "checked": True}
        rows = [
            row
            | stamp
            | {"id": new_id, "origin_id": row["origin_id"] or new_id, "status": int(row["status"]), "current": True}
            for new_id, row in enumerate(self._edited.values(), write.next_id(observations))
        ]
        for chunk in chunks(self._stored[origin]["id"] for origin in self._edited if origin in self._stored):
            write.db.execute(
                observations.update().where(observations.c.id.in_(chunk)).values(current=False, replaced_by=review_id)
            )
        write.insert_many(observations, rows)
        refresh_events(write, {row["event_id"] for row in self._edited.values()})
        write.log(self._author, "review", f"review {review_id}, {format_count(len(rows), 'observation')}")
        return review_id

    def _keep_pictures_consistent(self) -> None:
        """A picture is blank once, or has something in it: never both, and never neither."""
        touched = {row["media_id"] for row in self._edited.values() if row["media_id"]}
        by_media: dict[int, dict[int, dict[str, Any]]] = defaultdict(dict)
        for origin, row in (self._stored | self._edited).items():
            if row["media_id"] in touched:
                by_media[row["media_id"]][origin] = row
        for media_id, rows in by_media.items():
            standing = {origin: row for origin, row in rows.items() if row["status"] != Status.REJECTED}
            empty = [origin for origin, row in standing.items() if self._kind(row["label_id"]) in NOTHING_KINDS]
            if not standing:
                event_id = next(iter(rows.values()))["event_id"]
                self._append(
                    {"event_id": event_id, "media_id": media_id, "label_id": self._label_ids(BY_KIND[Kind.BLANK])}
                )
            elif len(empty) == len(standing):
                kept = empty.pop(0)
                if kept in self._edited:
                    self._edited[kept] |= dict.fromkeys((*_BOX, "frame", "count", "sex", "individual"))
            for origin in empty:
                self._edited[origin] = standing[origin] | {"status": Status.REJECTED}

    def _append(self, values: dict[str, Any]) -> None:
        self._edited[-1 - len(self._edited)] = _EMPTY | values

    def _changes(self, edit: Edit) -> dict[str, Any]:
        changes: dict[str, Any] = {
            name: value or None
            for name, value in edit.model_dump(
                include={"count", "sex", "individual", "note"}, exclude_unset=True
            ).items()
        }
        if "note" in changes:
            changes["note_by"] = self._author
        if "box" in edit.model_fields_set:
            changes |= zip(_BOX, edit.box or (None,) * 4, strict=True)
        if edit.label is not None:
            changes["label_id"] = (
                find_or_add_label(self._write, edit.label) if isinstance(edit.label, str) else edit.label
            )
            self._kind(changes["label_id"])
        return changes

    def _kind(self, label_id: int) -> str:
        if label_id not in self._kinds:
            kind = self._write.db.scalar(select(labels.c.kind).where(labels.c.id == label_id))
            if kind is None:
                raise SpoorkitError("There is no such label.")
            self._kinds[label_id] = kind
        return self._kinds[label_id]
