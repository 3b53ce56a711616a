"""Finds files that a project holds twice, and merges them with their reviews kept."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Connection, bindparam, exists, func, select

from spoorkit.core.errors import SpoorkitError
from spoorkit.core.reporter import SILENT, Reporter
from spoorkit.core.words import format_count
from spoorkit.media.fingerprint import compute_fingerprint, is_flat_picture
from spoorkit.project.archive import archive_empty_events, archive_media, find_references
from spoorkit.project.database import chunks
from spoorkit.project.deployments import settle
from spoorkit.project.events import refresh_events
from spoorkit.project.identity.files import is_card_path
from spoorkit.project.labels import IS_PERSON, UNCLASSIFIED, of_kind
from spoorkit.project.schema import Record, Status, deployments, events, media, observations, sites
from spoorkit.project.schema.imports import media_versions
from spoorkit.project.store import Project, Write

_MEDIA = select(media, events.c.deployment_id, sites.c.name.label("site")).select_from(
    media.join(events).join(deployments).join(sites)
)
_FILE_COLUMNS = (
    "location",
    "path_key",
    "sha256",
    "picture_sha256",
    "byte_count",
    "camera",
    "kept",
    "error",
    "width",
    "height",
    "has_gps",
)


@dataclass(frozen=True)
class Duplicate:
    """A file that is stored twice. The first record remains after a merge."""

    media_id: int
    file: str
    site: str
    copy_media_id: int
    copy_file: str
    copy_site: str


def hash_stored_pictures(project: Project, reporter: Reporter = SILENT) -> None:
    """Fill in the picture hashes of files from before format 3, where the file can still be read."""
    with project.read() as db:
        rows = db.execute(select(media).where(media.c.sha256.is_not(None), media.c.byte_count.is_(None))).all()
    if not rows:
        return
    with reporter.task("Reading files", len(rows), "files") as advance:
        for chunk in chunks(rows, 500):
            updates = []
            for row in chunk:
                with suppress(SpoorkitError, OSError), project.scratch() as scratch:
                    _, picture_sha256, byte_count = compute_fingerprint(str(project.original(row, scratch)), row.name)
                    updates.append({"row_id": row.id, "picture_sha256": picture_sha256, "byte_count": byte_count})
                advance(1)
            if updates:
                with project.write() as write:
                    write.db.execute(media.update().where(media.c.id == bindparam("row_id")), updates)


def find_duplicates(db: Connection) -> list[Duplicate]:
    """Return each record that repeats an earlier one, in the order of the copies' ids."""
    originals: dict[int, Record] = {}
    copies: dict[int, Record] = {}
    for original, copy in sorted(_find_pairs(db), key=lambda pair: (pair[1].id, pair[0].id)):
        originals.setdefault(copy.id, originals.get(original.id, original))
        copies[copy.id] = copy
    pairs = ((originals[copy_id], copy) for copy_id, copy in copies.items())
    return [Duplicate(row.id, row.name, row.site, copy.id, copy.name, copy.site) for row, copy in pairs]


def merge_duplicates(write: Write, author: str) -> str:
    """Merge every duplicate into its first record. Returns a message with the numbers."""
    duplicates, event_ids, deployment_ids, conflict_count = find_duplicates(write.db), set(), set(), 0
    for duplicate in duplicates:
        ids = duplicate.media_id, duplicate.copy_media_id
        original, copy = write.db.execute(_MEDIA.where(media.c.id.in_(ids)).order_by(media.c.id)).all()
        conflict_count += _merge_observations(write, original, copy)
        _merge_file(write, original, copy)
        event_ids |= {original.event_id, copy.event_id}
        deployment_ids |= {original.deployment_id, copy.deployment_id}
    refresh_events(write, event_ids)
    settle(write, deployment_ids)
    write.log(author, "merge duplicates", f"{len(duplicates)} files")
    message = f"Merged {format_count(len(duplicates), 'duplicate')}."
    if conflict_count:
        message += (
            f" {conflict_count:,} had been reviewed twice: the later review stands, and both stay in the history."
        )
    return message


def _find_pairs(db: Connection) -> Iterator[tuple[Record, Record]]:
    """Yield (earlier, later) rows of one file."""
    for column in (media.c.picture_sha256, media.c.location):
        repeated = select(column).where(column != "").group_by(column).having(func.count() > 1)
        if column is media.c.location:  # cards share paths, which matters only for rows with no picture hash
            repeated = repeated.having(func.count() > func.count(media.c.picture_sha256))
        groups = defaultdict(list)
        for row in db.execute(_MEDIA.where(column.in_(repeated)).order_by(media.c.id)):
            groups[getattr(row, column.name)].append(row)
        for rows in groups.values():
            first_rows: dict[object, Record] = {}
            digest_counts = Counter(row.predictions for row in rows)
            for row in rows:
                by_picture = column is media.c.picture_sha256
                for evidence in _list_evidence(db, row, by_picture, digest_counts[row.predictions] > 1):
                    first = first_rows.setdefault(evidence, row)
                    pictures, cameras = (
                        {getattr(first, name), getattr(row, name)} - {None, ""} for name in ("picture_sha256", "camera")
                    )
                    if first is not row and len(pictures) < 2 and len(cameras) < 2:
                        yield first, row
    # Results that were imported without their files, and the one file of that site and name.
    found = media.alias()
    query = select(media.c.id, func.min(found.c.id)).join(found, found.c.key == media.c.path_key)
    has_other_time = media.c.camera_time != found.c.camera_time
    query = query.where(media.c.sha256.is_(None), found.c.sha256.is_not(None), ~func.coalesce(has_other_time, False))
    for ids in db.execute(query.group_by(media.c.id).having(func.count() == 1)).all():
        first, second = db.execute(_MEDIA.where(media.c.id.in_(ids)).order_by(media.c.id)).all()
        yield first, second


def _list_evidence(db: Connection, row: Record, by_picture: bool, has_repeated_digest: bool) -> Iterator[object]:
    """Yield values that, if equal, make two rows of one picture hash or one location the same file."""
    file_name = row.name.rpartition("/")[2].casefold()
    if by_picture:
        if not is_flat_picture(row.picture_sha256):
            yield from (("time", row.camera_time), ("name", row.site, file_name))
        elif row.camera_time is not None:
            yield "capture", row.site, file_name, row.camera_time
        return
    if row.camera_time is not None:
        # Time-lapse cameras that were started together write the same card paths at the same times.
        yield "time", row.camera_time, row.site if is_card_path(row.location) else None
    if (
        has_repeated_digest
        and row.predictions
        and db.scalar(select(exists().where(observations.c.media_id == row.id, observations.c.x.is_not(None))))
    ):
        yield "boxes", row.predictions


def _merge_observations(write: Write, original: Record, copy: Record) -> bool:
    """Move the copy's observations to the original. Returns whether both had been reviewed."""
    db, column = write.db, observations.c
    is_conflict = _keep_latest(write, column.media_id == original.id, column.media_id == copy.id)
    db.execute(
        observations.update().where(column.media_id == copy.id).values(media_id=original.id, event_id=original.event_id)
    )
    is_last_file = not db.scalar(select(exists().where(media.c.event_id == copy.event_id, media.c.id != copy.id)))
    if is_last_file and copy.event_id != original.event_id:
        whole = [(column.event_id == row.event_id) & column.media_id.is_(None) for row in (original, copy)]
        is_conflict |= _keep_latest(write, *whole)
        db.execute(observations.update().where(whole[1]).values(event_id=original.event_id))
    return is_conflict


def _keep_latest(write: Write, *conditions: ColumnElement[bool]) -> bool:
    """Of two sets of observations, leave current the last reviewed, or else the last predicted."""
    column = observations.c
    is_label = column.label_id.not_in(of_kind(UNCLASSIFIED.kind, "error"))
    query = select(*column["id", "status", "review_id"], IS_PERSON.label("person"), is_label.label("is_label"))
    sides = [write.db.execute(query.where(column.current, condition)).all() for condition in conditions]

    def rank(rows: Sequence[Record]) -> tuple[int, bool, int]:
        review_ids = [row.review_id or 0 for row in rows if row.status != Status.UNREVIEWED]
        return max(review_ids, default=-1), any(row.is_label for row in rows), max((row.id for row in rows), default=0)

    losing, winning = sorted(range(2), key=lambda index: rank(sides[index]))
    # A predicted person stays hidden until a reviewer rules it out.
    keeps_people = rank(sides[winning])[0] < 0 and not any(row.person for row in sides[winning])
    kept_ids = [row.id for row in sides[losing] if row.person and keeps_people]
    # Undoing an old review, or import, must not bring back the rows of the losing set beside the winning one.
    retired = observations.update().where(conditions[losing], column.id.not_in(kept_ids))
    write.db.execute(retired.values(current=False, replaced_by=None, retired_by=None))
    return rank(sides[losing])[0] >= 0


def _merge_file(write: Write, original: Record, copy: Record) -> None:
    """Give the original the readable one of the two files, and remove the copy."""
    db = write.db
    for reference in find_references(media):
        db.execute(reference.table.update().where(reference == copy.id).values({reference.name: original.id}))
    best = max(copy, original, key=lambda row: (not row.error, bool(row.picture_sha256), row.kept, bool(row.sha256)))
    other = original if best is copy else copy
    values = {name: getattr(best, name) for name in _FILE_COLUMNS} | {"predictions": None}
    if copy.camera_time not in (None, original.camera_time):  # the later import has the edited time
        values |= {name: getattr(copy, name) for name in ("camera_time", "time", "utc_offset_s")}
    archive_media(write, [copy.id], None)
    db.execute(media.update().where(media.c.id == original.id).values(values))
    if other.sha256 and other.sha256 != best.sha256:
        write.insert(media_versions, media_id=original.id, sha256=other.sha256)
    archive_empty_events(write, [copy.event_id])
