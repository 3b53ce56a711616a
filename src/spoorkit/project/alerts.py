"""The alerts that wait to be sent to webhooks."""

import json
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, func, select

from spoorkit.core.clock import iso
from spoorkit.core.observations import Kind
from spoorkit.core.stored_keys import make_stored_key
from spoorkit.core.taxon import ANIMAL, Taxon
from spoorkit.project import rows
from spoorkit.project.devices import in_service
from spoorkit.project.gate import Access, Gate
from spoorkit.project.labels import IS_PERSON, Label
from spoorkit.project.schema import Record, labels, media, observations
from spoorkit.project.schema.field import alerts, devices, webhooks
from spoorkit.project.snapshot import Snapshot
from spoorkit.project.store import Write
from spoorkit.project.webhooks import TaxonMatcher

_SIGHTING_FIELDS = ("label", "scientific_name", "score", "captured_at", "event", "site", "latitude", "longitude")
_LABEL_COLUMNS = labels.c["kind", "name", "scientific_name", "taxon"]


def raise_sightings(write: Write, devices_by_media: Mapping[int, int | None]) -> None:
    """Queue one alert for each webhook, event and animal in the new media, however many frames show it."""
    if not (hooks := write.db.execute(select(webhooks)).all()):
        return
    event_ids = select(media.c.event_id).where(media.c.id.in_(devices_by_media))
    query = (
        select(*observations.c["id", "event_id", "media_id", "label_id"], *_LABEL_COLUMNS, IS_PERSON.label("is_person"))
        .join(labels, labels.c.id == observations.c.label_id)
        .where(observations.c.event_id.in_(event_ids), observations.c.review_id.is_(None))
        .order_by(observations.c.score.nulls_first(), observations.c.id)
    )
    predictions = write.db.execute(query).all()
    taxa = {row.label_id: Label(*row[4:8]).parsed_taxon for row in predictions}
    sent = select(alerts.c.webhook_id, alerts.c.observation_id).join(observations)
    alerted = set(write.db.execute(sent.where(observations.c.event_id.in_(event_ids))))
    candidates = {}
    for hook in hooks:
        matcher, rows_by_event = _create_matcher(write.db, json.loads(hook.species)), defaultdict(list)
        for row in predictions:
            if row.is_person and hook.people:
                if row.media_id in devices_by_media:
                    alert = _alert(hook, "person", devices_by_media[row.media_id], row.id)
                    candidates[f"{hook.id}:event {row.event_id}:person"] = alert
            elif (hook.id, row.id) in alerted or (
                row.kind != Kind.UNKNOWN and matcher.matches(taxa[row.label_id], row.kind)
            ):
                rows_by_event[row.event_id].append(row)
        for event_id, event_rows in rows_by_event.items():
            best_new_rows = {row.label_id: row for row in event_rows if row.media_id in devices_by_media}
            event_taxa = {row.label_id: taxa[row.label_id] for row in sorted(event_rows, key=lambda row: row.id)}
            alerted_ids = [row.label_id for row in event_rows if (hook.id, row.id) in alerted]
            for label_id in _find_unreported_animals(event_taxa, alerted_ids):
                if best := best_new_rows.get(label_id):
                    alert = _alert(hook, "species", devices_by_media[best.media_id], best.id)
                    candidates[f"{hook.id}:event {event_id}:{label_id}"] = alert
    queue(write, unraised(write.db, candidates))


def _create_matcher(db: Connection, names: Sequence[str]) -> TaxonMatcher:
    spellings = {" ".join(name.lower().replace("-", " ").replace("_", " ").split()) for name in names}
    named = select(*_LABEL_COLUMNS).where(func.replace(func.lower(labels.c.name), "-", " ").in_(spellings))
    return TaxonMatcher(names, [Label(*row).parsed_taxon for row in db.execute(named)])


def _find_unreported_animals(taxa: Mapping[int, Taxon], alerted_ids: Sequence[int]) -> list[int]:
    """Return the label ids of an event's animals that have had no alert.

    `taxa` holds the event's labels by id, in order of arrival. A label that includes another one, as "bird" includes
    "heron family", is taken for the same animal. Each of `alerted_ids` accounts for one animal.
    """

    def includes(group_id: int, member_id: int) -> bool:
        group, member = taxa[group_id], taxa[member_id]
        return group_id == member_id or group == ANIMAL or group.includes(member)

    animal_ids: list[int] = []
    for label_id in taxa:
        has_finer_label = any(includes(label_id, other) and not includes(other, label_id) for other in taxa)
        if not has_finer_label and not any(includes(label_id, other) for other in animal_ids):
            animal_ids.append(label_id)
    for alerted_id in sorted(
        alerted_ids, key=lambda label_id: (taxa[label_id] == ANIMAL, -len(taxa[label_id].lineage))
    ):
        if reported_id := next((label_id for label_id in animal_ids if includes(alerted_id, label_id)), None):
            animal_ids.remove(reported_id)
    return animal_ids


def silences(db: Connection, listening_since: float) -> dict[str, dict[str, Any]]:
    """An alert for each spell of silence. The time for which the hub itself was off does not count."""
    hooks, now = db.execute(select(webhooks).where(webhooks.c.silent_after_s > 0)).all(), time.time()
    return {
        f"{hook.id}:device {device.id}:{device.last_contact}": _alert(hook, "silent", device.id, None)
        for hook in hooks
        for device in in_service(db)
        if now - max(device.last_contact or 0, device.added_at, listening_since) > hook.silent_after_s
    }


def unraised(db: Connection, found: Mapping[str, dict[str, Any]]) -> list[dict[str, Any]]:
    raised = set(db.scalars(select(alerts.c.key).where(alerts.c.key.in_(found))))
    return [alert | {"key": key} for key, alert in found.items() if key not in raised]


def queue(write: Write, new: Sequence[dict[str, Any]]) -> None:
    write.insert_many(alerts, [alert | {"id": number} for number, alert in enumerate(new, write.next_id(alerts))])


def due(db: Connection) -> Sequence[Record]:
    """For each webhook, the first alert that is due."""
    first = select(func.min(alerts.c.id)).where(alerts.c.due_at <= int(time.time())).group_by(alerts.c.webhook_id)
    query = select(alerts, *webhooks.c["url", "body_format"], devices.c.last_contact)
    query = query.select_from(alerts.join(webhooks).outerjoin(devices))
    return db.execute(query.where(alerts.c.id.in_(first))).all()


def body_of(db: Connection, snapshot: Snapshot, alert: Record) -> dict[str, Any]:
    """As a user without exact access sees it: a rounded position, and no site's or device's name."""
    gate = Gate(snapshot, Access(exact=False, people=True))
    body = {
        "id": make_stored_key(alert.key),
        "kind": alert.kind,
        "project": snapshot.settings.title,
        "device": alert.device_id,
    }
    if alert.kind == "silent":
        since = iso(alert.last_contact, 0)
        text = f"Device {alert.device_id} has been silent since {since or 'it was added'}."
        return body | {"text": text, "last_contact": since}
    (seen,) = (rows.describe(gate, row) for row in rows.fetch(db, gate, [alert.observation_id]))
    text = f"{'A person' if alert.kind == 'person' else seen['label'].capitalize()} at {seen['site']}."
    return body | {"text": text, "grid_degrees": gate.grid_degrees} | {name: seen[name] for name in _SIGHTING_FIELDS}


def record_call(write: Write, alert: Record, problem: str) -> None:
    """After a failure, all of that webhook's alerts wait, for longer each time and at most ten minutes."""
    this, unsent = alerts.update().where(alerts.c.id == alert.id), alerts.update().where(alerts.c.due_at > 0)
    write.db.execute(this.values(tries=alert.tries + 1, due_at=alert.due_at if problem else None))
    if problem:
        later = int(time.time()) + min(2 ** min(alert.tries, 10), 600)
        write.db.execute(unsent.where(alerts.c.webhook_id == alert.webhook_id).values(due_at=later))
        write.db.execute(this.values(due_at=later + 1))  # so that one which is always refused lets the others by
    write.db.execute(webhooks.update().where(webhooks.c.id == alert.webhook_id).values(problem=problem))


def record_test_call(write: Write, number: int, problem: str) -> None:
    """Store the outcome. After a success, the webhook's waiting alerts are due at once."""
    write.db.execute(webhooks.update().where(webhooks.c.id == number).values(problem=problem))
    if not problem:
        waiting = alerts.update().where(alerts.c.webhook_id == number, alerts.c.due_at > 0)
        write.db.execute(waiting.values(due_at=int(time.time())))


def _alert(hook: Record, kind: str, device_id: int | None, observation_id: int | None) -> dict[str, Any]:
    facts = {"webhook_id": hook.id, "kind": kind, "device_id": device_id, "observation_id": observation_id}
    return facts | {"tries": 0, "due_at": int(time.time())}
