"""A project's reviews as training data. Only what someone looked at counts, and no event with a person."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import select

from spoorkit.core.boxes import WHOLE_IMAGE
from spoorkit.core.errors import SpoorkitError
from spoorkit.core.observations import Kind, Media
from spoorkit.core.taxon import ANIMAL, Lineage
from spoorkit.core.words import listed
from spoorkit.formats.cells import one_spelling
from spoorkit.project.labels import Label, read_labels
from spoorkit.project.originals import TEACHABLE, site_and_day
from spoorkit.project.rows import box_of
from spoorkit.project.schema import Record, Status, media, observations
from spoorkit.project.store import Project
from spoorkit.train.box_sets import Scene
from spoorkit.train.examples import Example

_TAUGHT = (Kind.ANIMAL, Kind.BLANK, Kind.VEHICLE, Kind.OBJECT)


class _Picture(NamedTuple):
    media: Media
    frame: int | None
    group: str
    rows: list[tuple[Record, Label]]
    """Those that stand, checked or not."""


def reviewed_classes(project: Path, notes: list[str]) -> list[Example]:
    found: list[tuple[Example, Label]] = []
    for picture in _pictures(project, notes):
        mixed = len({label for _, label in picture.rows}) > 1
        found += [
            (
                Example(
                    picture.media, label.name, box_of(row), picture.frame, picture.group, lineage=_get_lineage(label)
                ),
                label,
            )
            for row, label in picture.rows
            if row.checked and label.kind in _TAUGHT and not (mixed and box_of(row) == WHOLE_IMAGE)
        ]
    taxa = {label: label.parsed_taxon for _, label in found}
    if vague := {
        label for label, taxon in taxa.items() if taxon == ANIMAL or any(one.refines(taxon) for one in taxa.values())
    }:
        notes.append(f"Left out, as a group that holds other labels: {listed(sorted(label.name for label in vague))}.")
    return _some([example for example, label in found if label not in vague], project, "reviewed pictures")


def reviewed_individuals(project: Path, notes: list[str]) -> list[Example]:
    named = [
        (picture, row, label) for picture in _pictures(project, notes) for row, label in picture.rows if row.individual
    ]
    names = one_spelling([row.individual for _, row, _ in named])
    examples = [
        Example(picture.media, name, box_of(row), picture.frame, picture.group, label.name)
        for (picture, row, label), name in zip(named, names, strict=True)
    ]
    return _some(examples, project, "sightings with an individual's name")


def reviewed_scenes(project: Path, notes: list[str]) -> list[Scene]:
    """A picture counts only if all that it holds is checked and boxed; a missed animal would be taught as ground."""
    scenes = [
        Scene(
            picture.media,
            [(label.name, box_of(row)) for row, label in picture.rows if label.kind != Kind.BLANK],
            picture.frame,
            picture.group,
        )
        for picture in _pictures(project, notes)
        if all(
            row.checked and label.kind in _TAUGHT and (row.width or label.kind == Kind.BLANK)
            for row, label in picture.rows
        )
    ]
    if not any(scene.boxes for scene in scenes):
        raise SpoorkitError(f"{project} has no reviewed boxes yet.")
    return scenes


def _get_lineage(label: Label) -> Lineage:
    return label.parsed_taxon.lineage if label.parsed_taxon.has_lineage else ()


def _some(examples: list[Example], project: Path, what: str) -> list[Example]:
    if not examples:
        raise SpoorkitError(f"The project '{project.name}' has no {what} yet.")
    return examples


def _pictures(folder: Path, notes: list[str]) -> Iterator[_Picture]:
    with Project.open(folder) as project, project.read() as db:
        reviewed = select(observations.c.media_id).where(observations.c.current, observations.c.checked)
        labels, frames = read_labels(db), defaultdict[int, dict[int | None, list[tuple[Record, Label]]]](dict)
        standing = (
            observations.c.current,
            observations.c.status != Status.REJECTED,
            observations.c.media_id.in_(reviewed),
        )
        for row in db.execute(select(observations).where(*standing).order_by(observations.c.origin_id)):
            frames[row.media_id].setdefault(row.frame, []).append((row, labels[row.label_id]))
        lost = []
        for file in db.execute(TEACHABLE.where(media.c.id.in_(reviewed)).order_by(media.c.id)).all():
            try:
                location = str(project.original(file))
            except SpoorkitError, OSError:
                lost.append(file.name)
                continue
            for frame, rows in frames[file.id].items():
                number = None if file.frame_rate is None else frame or 0
                yield _Picture(Media(file.name, location), number, site_and_day(file), rows)
    if lost:
        notes.append(f"Left out, as missing or changed since they were added: {listed(lost)}.")
