"""The labels that a project's observations can carry."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from sqlalchemy import Connection, Select, func, select

from spoorkit.core.observations import PLAUSIBLE_BOX, Kind, kind_of, kind_of_name
from spoorkit.core.taxon import ANIMAL, BLANK, HUMAN, UNKNOWN, VEHICLE, Taxon
from spoorkit.project.schema import labels, observations
from spoorkit.project.store import Write

USER_TAXON_PREFIX = "user-"
"""Starts the id of a taxon that a user chose."""


@dataclass(frozen=True)
class Label:
    """With the kind `unknown`, the names are a guess."""

    kind: str
    name: str
    scientific_name: str = ""
    taxon: str = ""

    @classmethod
    def of(cls, kind: Kind, taxon: Taxon) -> Self:
        taxon = HUMAN if kind_of(taxon) is Kind.HUMAN else taxon
        return cls(kind.value, taxon.label, taxon.scientific_name, str(taxon))

    @cached_property
    def key(self) -> str:
        """Sources that agree on the Latin name share a label, whatever they call it otherwise."""
        return f"{self.kind}:{(self.scientific_name or self.name).casefold()}"

    @cached_property
    def parsed_taxon(self) -> Taxon:
        """Its taxon, under the label's name. Without a stored one, at most the genus and species are known."""
        if self.taxon.count(";") == 6:
            return Taxon.parse(self.taxon)
        return Taxon.named(["", "", "", *self.scientific_name.casefold().split()[:2]], self.name)

    @property
    def lacks_taxon(self) -> bool:
        """Whether it names an animal whose class is unknown, so that no family or class matches it."""
        return self.kind == Kind.ANIMAL and not self.parsed_taxon.has_lineage and self.parsed_taxon != ANIMAL

    @property
    def is_editable(self) -> bool:
        """Whether users may set its taxon: it lacks one, or they gave it one. A model's own taxa are fixed."""
        return self.lacks_taxon or self.parsed_taxon.is_informal or self.taxon.startswith(USER_TAXON_PREFIX)


UNCLASSIFIED = Label("unclassified", "unclassified")
"""For media that neither a model nor a person has looked at."""
UNREADABLE = Label(Kind.ERROR.value, "error")
BY_KIND = {
    kind.value: Label.of(kind, taxon)
    for kind, taxon in {
        Kind.ANIMAL: ANIMAL,
        Kind.HUMAN: HUMAN,
        Kind.VEHICLE: VEHICLE,
        Kind.BLANK: BLANK,
        Kind.UNKNOWN: UNKNOWN,
    }.items()
} | {UNCLASSIFIED.kind: UNCLASSIFIED}
NOTHING_KINDS = (Kind.BLANK.value, UNCLASSIFIED.kind)


def read_labels(db: Connection) -> dict[int, Label]:
    columns = labels.c.id, labels.c.kind, labels.c.name, labels.c.scientific_name, labels.c.taxon
    return {label_id: Label(*names) for label_id, *names in db.execute(select(*columns).order_by(labels.c.id))}


def of_kind(*kinds: str) -> Select[int]:
    return select(labels.c.id).where(labels.c.kind.in_(kinds))


IS_PERSON = observations.c.label_id.in_(of_kind(Kind.HUMAN)) | (
    # A fair guess is enough to hide someone.
    observations.c.label_id.in_(select(labels.c.id).where(labels.c.key == Label.of(Kind.UNKNOWN, HUMAN).key))
    & (observations.c.score >= PLAUSIBLE_BOX)
)


def index_labels(labels_by_id: Mapping[int, Label]) -> dict[str, int]:
    """Return each label's id by its key. Of two labels with one Latin name, the older has the key.

    A typed label that has since got a Latin name also keeps the key of its name, which packs trained earlier give.
    """
    index: dict[str, int] = {}
    for label_id, label in labels_by_id.items():
        index.setdefault(label.key, label_id)
    for label_id, label in labels_by_id.items():
        if label.taxon.startswith(USER_TAXON_PREFIX):
            index.setdefault(Label(label.kind, label.name).key, label_id)
    return index


def find_label_id(write: Write, name: str) -> int | None:
    """Return the id of the label with that common or Latin name, in any letter case. "People" gives `human`."""
    kind = Kind.HUMAN if name.casefold() == "homo sapiens" else kind_of_name(name)
    if kind_label := BY_KIND.get(kind if kind in (Kind.HUMAN, Kind.BLANK) else name.casefold()):
        return LabelIds(write)(kind_label)
    has_name = (func.lower(labels.c.name) == name.lower()) | (func.lower(labels.c.scientific_name) == name.lower())
    label_id: int | None = write.db.scalar(select(func.min(labels.c.id)).where(has_name, labels.c.kind != Kind.UNKNOWN))
    return label_id


def find_or_add_label(write: Write, name: str) -> int:
    """Return the id of the label that a user typed. A new one is an animal, unless it names a vehicle."""
    return find_label_id(write, name) or LabelIds(write)(Label(kind_of_name(name).value, name))


class LabelIds:
    """Finds a label's id, adding the label if it is new."""

    def __init__(self, write: Write) -> None:
        self._write = write

    @cached_property
    def _ids(self) -> dict[str, int]:
        """As `index_labels`, from the stored keys, which spares an import the reading of thousands of labels."""
        db = self._write.db
        edited = select(*labels.c["id", "kind", "name", "scientific_name"])
        edited = edited.where(labels.c.taxon.startswith(USER_TAXON_PREFIX)).order_by(labels.c.id.desc())
        ids = {
            Label(row.kind, row.name, latin).key: row.id
            for row in db.execute(edited)
            for latin in ("", row.scientific_name)
        }
        return ids | dict(db.execute(select(labels.c.key, labels.c.id)).all())

    @cached_property
    def _ids_without_taxon(self) -> set[int]:
        return set(self._write.db.scalars(select(labels.c.id).where(labels.c.taxon == "")))

    def __call__(self, label: Label) -> int:
        if (label_id := self._ids.get(label.key)) is None:
            values = {name: getattr(label, name) for name in ("key", "kind", "name", "scientific_name", "taxon")}
            label_id = self._ids[label.key] = self._write.insert(labels, **values)
        elif label.taxon and label_id in self._ids_without_taxon and label.parsed_taxon.has_lineage:
            self._ids_without_taxon.remove(label_id)  # a reviewer or an import made it first
            self._update(label_id, taxon=label.taxon)
        return label_id

    def store_taxon(self, label_id: int, taxon: Taxon, scientific_name: str) -> None:
        """Store the taxon that a user chose."""
        self._update(label_id, taxon=f"{USER_TAXON_PREFIX}{taxon}", scientific_name=scientific_name)

    def _update(self, label_id: int, **values: str) -> None:
        self._write.db.execute(
            labels.update().where(labels.c.id == label_id).values(revision=self._write.revision, **values)
        )
