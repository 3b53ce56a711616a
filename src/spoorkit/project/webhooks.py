"""The register of webhooks, and which taxa each one matches."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from sqlalchemy import Connection, func, select

from spoorkit.core.choices import check_choice
from spoorkit.core.errors import SpoorkitError
from spoorkit.core.observations import Kind
from spoorkit.core.taxon import ANIMAL, Taxon
from spoorkit.core.words import listed
from spoorkit.formats.cells import name_key
from spoorkit.formats.device_config import Address
from spoorkit.formats.webhook_bodies import BodyFormat, resolve_body_format
from spoorkit.project.labels import Label, LabelIds, read_labels
from spoorkit.project.schema import Record
from spoorkit.project.schema.field import alerts, webhooks
from spoorkit.project.store import Write
from spoorkit.project.taxa import list_known_taxa, suggest_names

_MAX_SILENCE_H = 24 * 366


@dataclass(frozen=True)
class Webhook:
    number: int
    address: str
    """Without its path, which is often its password."""
    species: list[str]
    people: bool
    silent_hours: float | None
    waiting: int
    problem: str
    """Why its last call failed."""
    body_format: BodyFormat
    warnings: list[str] = field(default_factory=list)
    """One for each name in `species` that cannot match."""


@dataclass(frozen=True)
class Triggers:
    """What causes a call."""

    species: Sequence[str] = ()
    people: bool = False
    silent_hours: float | None = None


class TaxonMatcher:
    """Matches a taxon that has one of `names`, or is in a group that has one, by common or Latin name."""

    def __init__(self, names: Iterable[str], known_taxa: Iterable[Taxon]) -> None:
        """`known_taxa` gives the groups' common names, such as "bird" for Aves."""
        self._names = {name_key(name) for name in names}
        self.groups = [taxon for taxon in known_taxa if taxon.is_organism and name_key(taxon.label) in self._names]

    def matches(self, taxon: Taxon, kind: str = Kind.ANIMAL) -> bool:
        if not self._names.isdisjoint((name_key(taxon.label), name_key(taxon.scientific_name))):
            return True
        if kind != Kind.ANIMAL:  # a webhook for mammals must not report people
            return False
        if not self._names.isdisjoint((ANIMAL.label, *filter(None, taxon.lineage[:4]))):
            return True
        return any(group.includes(taxon) for group in self.groups)


def add_webhook(write: Write, url: str, triggers: Triggers, plain_text: bool, body_format: BodyFormat, by: str) -> int:
    """Return the webhook's number. An identical webhook is reused, since it would repeat every call."""
    address = Address.parse(url, plain_text)
    if address.is_broker:
        raise SpoorkitError("A webhook's address starts with https://.")
    check_choice("body_format", body_format, BodyFormat)
    values = {"url": url, "body_format": body_format} | _prepare_triggers(write, triggers)
    if number := write.db.scalar(select(webhooks.c.id).filter_by(**values)):
        return int(number)
    write.log(by, "add webhook", str(address))
    return write.insert(webhooks, problem="", **values)


def edit_webhook(write: Write, number: int, triggers: Triggers, by: str) -> None:
    find_webhook(write.db, number)
    write.db.execute(webhooks.update().where(webhooks.c.id == number).values(_prepare_triggers(write, triggers)))
    write.log(by, "edit webhook", f"webhook {number}")


def remove_webhook(write: Write, number: int, by: str) -> None:
    find_webhook(write.db, number)
    write.db.execute(alerts.delete().where(alerts.c.webhook_id == number))
    write.db.execute(webhooks.delete().where(webhooks.c.id == number))
    write.log(by, "remove webhook", f"webhook {number}")


def find_webhook(db: Connection, number: int) -> Record:
    if (row := db.execute(select(webhooks).where(webhooks.c.id == number)).first()) is None:
        raise SpoorkitError(f"There is no webhook {number}.")
    return row


def list_webhooks(db: Connection) -> list[Webhook]:
    """Return the webhooks without their warnings, which `NameChecker` computes."""
    unsent = select(func.count()).where(alerts.c.webhook_id == webhooks.c.id, alerts.c.due_at > 0).scalar_subquery()
    return [
        Webhook(
            row.id,
            str(Address.parse(row.url, plain_text=True)),
            json.loads(row.species),
            row.people,
            row.silent_after_s and row.silent_after_s / 3600,
            row.waiting,
            row.problem,
            resolve_body_format(row.url, row.body_format),
        )
        for row in db.execute(select(webhooks, unsent.label("waiting")).order_by(webhooks.c.id))
    ]


class NameChecker:
    """Finds the names in a webhook that are misspelt, or that the devices' packs cannot report."""

    def __init__(self, labels: Collection[Label], labels_by_pack: Mapping[str, Sequence[Label]]) -> None:
        """`labels_by_pack` holds each pack's classes as the project files them, under a description of the pack."""
        self._labels_by_pack = labels_by_pack
        every_label = [*labels, *(label for pack_labels in labels_by_pack.values() for label in pack_labels)]
        self._taxa = list_known_taxa(every_label)
        self._names = {name_key(name) for taxon in self._taxa for name in (taxon.label, taxon.scientific_name)}
        self._names |= {name_key(name) for label in every_label for name in (label.name, label.scientific_name)}
        self._names |= {rank for taxon in self._taxa for rank in taxon.lineage[:4]} | {ANIMAL.label}
        self._names -= {""}

    def check_name(self, name: str) -> list[str]:
        """Return the warnings about one name."""
        if name_key(name) not in self._names:
            suggestions = " or ".join(f"'{known}'" for known in suggest_names(name_key(name), sorted(self._names)))
            advice = f"Did you mean {suggestions}?" if suggestions else "Check its spelling."
            return [f"No label or installed pack has the name '{name}', so it matches nothing. {advice}"]
        matcher, warnings = TaxonMatcher([name], self._taxa), []
        is_group = any(
            0 < len(taxon.lineage) < 5 and name_key(name) in (taxon.lineage[-1], name_key(taxon.label))
            for taxon in self._taxa
        )
        for pack, labels in self._labels_by_pack.items():
            missing = [label.name for label in labels if label.lacks_taxon]
            if is_group and missing:
                warnings.append(
                    f"'{name}' cannot match these labels of {pack}, which have no taxon: {listed(missing)}. "
                    "Give them one in the web app, under Train."
                )
            elif not any(matcher.matches(label.parsed_taxon, label.kind) for label in labels):
                warnings.append(f"'{name}' matches no label of {pack}.")
        return warnings


def _prepare_triggers(write: Write, triggers: Triggers) -> dict[str, object]:
    """Validate `triggers` and return their column values. Groups that they name are added to the project's labels."""
    names, hours = list(dict.fromkeys(name.strip() for name in triggers.species if name.strip())), triggers.silent_hours
    if hours is not None and not 0 < hours <= _MAX_SILENCE_H:
        raise SpoorkitError(f"The hours of silence must be above 0 and at most {_MAX_SILENCE_H:,}, got {hours:g}.")
    if not (names or triggers.people or hours):
        raise SpoorkitError("Choose what causes a call: a species, people, or a silent device.")
    label_ids = LabelIds(write)
    # Alerts resolve common names from the project's labels alone, so that removing a pack changes nothing.
    for group in TaxonMatcher(names, list_known_taxa(read_labels(write.db).values())).groups:
        if group.has_lineage and not group.is_human:
            label_ids(Label.of(Kind.ANIMAL, group))
    return {
        "species": json.dumps(names),
        "people": triggers.people,
        "silent_after_s": hours and max(1, round(3600 * hours)),
    }
