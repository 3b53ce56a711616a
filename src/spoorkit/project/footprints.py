"""Landmarks and ruler points that reviewers click on footprint photos, and the table that they make."""

import time
from collections import Counter
from typing import Annotated, Literal, TextIO

import numpy as np
from pydantic import ConfigDict, Field
from sqlalchemy import Connection, func, select

from spoorkit.core.errors import SpoorkitError
from spoorkit.core.stored_model import StoredModel
from spoorkit.formats.table import write_table
from spoorkit.individuals.landmarks import Point, Points, measure, to_ground
from spoorkit.project.gate import Filter, Gate, GatedText
from spoorkit.project.reviews import NO_CONTROLS, Share
from spoorkit.project.schema import footprints, media
from spoorkit.project.snapshot import NONE
from spoorkit.project.store import Write
from spoorkit.project.versions import compute_version, require_version

Place = tuple[Share, Share]
Reading = Annotated[float, Field(ge=-1000, le=1000)]
Name = Annotated[str, Field(max_length=200, pattern=NO_CONTROLS)]


class RulerPoint(StoredModel):
    place: Place = Field(alias="place")
    cm: tuple[Reading, Reading] = Field(alias="cm")


class Marks(StoredModel):
    """Places are fractions of the upright photo. With no landmarks, the photo is left out of the table."""

    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    aspect: float = Field(gt=0.01, lt=100, alias="aspect")
    """The photo's width over its height."""
    ruler: list[RulerPoint] = Field(max_length=12, alias="ruler")
    landmarks: list[Place] = Field(max_length=60, alias="landmarks")
    trail: Name = Field("", alias="trail")
    individual: Name = Field("", alias="individual")
    sex: Literal["", "female", "male"] = Field("", alias="sex")
    foot: Literal["", "left hind", "right hind", "left front", "right front"] = Field("", alias="foot")

    def scale_to_height(self) -> tuple[list[tuple[Point, Point]], list[Point]]:
        """Return the ruler, as (position, reading) pairs, and the landmarks, in photo heights."""
        ruler = [((point.place[0] * self.aspect, point.place[1]), point.cm) for point in self.ruler]
        return ruler, [(x * self.aspect, y) for x, y in self.landmarks]

    def on_ground(self) -> tuple[Points, str]:
        return to_ground(*self.scale_to_height())


def read_versions(db: Connection) -> dict[int, str]:
    """Return the version of each photo's marks, by media id."""
    rows = db.execute(select(footprints.c.media_id, func.max(footprints.c.id)).group_by(footprints.c.media_id))
    return {media_id: compute_version(row_id) for media_id, row_id in rows}


def save_marks(write: Write, author: str, media_id: int, marks: Marks, version: str) -> None:
    require_version(version, read_versions(write.db).get(media_id, ""), "this photo's points")
    if marks.landmarks:
        if len(marks.landmarks) < 3:
            raise SpoorkitError("Place three or more landmarks.")
        marks.on_ground()
    write.insert(footprints, media_id=media_id, author=author, made_at=int(time.time()), marks=marks.model_dump_json())
    write.log(author, "measure", f"media {media_id}")


def latest_marks(db: Connection) -> dict[int, Marks]:
    """By media id, with nothing hidden."""
    rows = db.execute(select(footprints).order_by(footprints.c.id))
    return {row.media_id: Marks.model_validate_json(row.marks) for row in rows}


def read_trail_names(db: Connection, gate: Gate, reader: str) -> dict[str, GatedText]:
    """Map each trail's name to the one that `reader` sees.

    A trail's name may be a place's, so it shows only to its first user, or with exact access.
    """
    first_authors: dict[str, str] = {}
    for row in db.execute(select(footprints).order_by(footprints.c.id)):
        if trail := Marks.model_validate_json(row.marks).trail:
            first_authors.setdefault(trail, row.author)
    return {
        trail: gate.filter_own_text(trail, author, reader) or gate.filter_name(trail, "hidden trail", number)
        for number, (trail, author) in enumerate(first_authors.items(), 1)
    }


def read_marks(db: Connection, gate: Gate, reader: str) -> dict[int, Marks]:
    """By media id, with trails named as `reader` sees them."""
    names = read_trail_names(db, gate, reader)
    return {
        media_id: marks.model_copy(update={"trail": names.get(marks.trail, "")})
        for media_id, marks in sorted(latest_marks(db).items())
    }


def unhidden_trail(db: Connection, gate: Gate, reader: str, shown: str) -> str:
    """The true name of a trail as `reader` knows it."""
    return next((trail for trail, name in read_trail_names(db, gate, reader).items() if name == shown), shown)


def photos_in(gate: Gate, wanted: Filter) -> list[int]:
    found = gate.snapshot.columns["media"][gate.select(wanted)]
    ids: list[int] = np.unique(found[found != NONE]).tolist()
    return ids


def write_measurements(
    stream: TextIO, db: Connection, gate: Gate, wanted: Filter, reader: str
) -> tuple[int, dict[str, str]]:
    """A row for each measured photo, as `train identifier` takes it. Returns their count, and what is left out."""
    shown = set(photos_in(gate, wanted))
    marked = {
        number: marks for number, marks in read_marks(db, gate, reader).items() if number in shown and marks.landmarks
    }
    usual = Counter(len(marks.landmarks) for marks in marked.values()).most_common(1)
    files = {row.id: row for row in db.execute(select(media).where(media.c.id.in_(select(footprints.c.media_id))))}
    rows, headings, left_out = [], list[str](), dict[str, str]()
    for number, marks in marked.items():
        name = gate.file_name(number, files[number].name)
        if len(marks.landmarks) != usual[0][0]:
            left_out[name] = f"it has {len(marks.landmarks)} landmarks where most have {usual[0][0]}"
            continue
        points, corrected = marks.on_ground()
        headings = list(values := measure(points))
        trail = marks.trail or f"event {files[number].event_id}"
        figures = [round(one, 3) for one in values.values()]
        rows.append([marks.individual, trail, marks.sex, marks.foot, name, corrected, *figures])
    write_table(stream, ["individual", "trail", "sex", "foot", "file", "corrected", *headings], rows)
    return len(rows), left_out
