"""Candidates for a project's unnamed sighting, from a pack's gallery and the animals named in the project.

The project's own sightings are embedded into a cache, never into the pack, so undoing a review undoes it all.
"""

import threading
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from sqlalchemy import Connection, select

from spoorkit.core.errors import SpoorkitError
from spoorkit.core.reporter import SILENT
from spoorkit.individuals.gallery import open_gallery
from spoorkit.individuals.matching import Verdict
from spoorkit.individuals.photos import Described, Describer
from spoorkit.jobs.identifier import Query, embedder_digest, open_identifier
from spoorkit.models import store
from spoorkit.models.home import key_of
from spoorkit.models.manifest import EmbedderStage
from spoorkit.project.gate import Filter, Gate
from spoorkit.project.individuals import are_compatible, named_animals, one_per_event
from spoorkit.project.originals import UnreadableError, read_picture
from spoorkit.project.rows import box_of, fetch
from spoorkit.project.schema import Record, media
from spoorkit.project.store import Project

_LATEST_EVENTS, _QUERY_PHOTOS = 12, 6
_PATIENCE_S = 2.0


class Suggestion(NamedTuple):
    verdict: Verdict | None
    """None while named sightings are still being embedded; ask again."""
    left_to_embed: int
    in_project: dict[str, Record]
    """The observation behind each gallery key that is the project's."""
    taken: set[str]
    """The names in use."""


def identifier_names() -> list[str]:
    return [
        pack.name for pack in store.installed() if any(isinstance(one, EmbedderStage) for one in pack.stages.values())
    ]


def read_gallery_names(model: str) -> list[str]:
    """Return the names of the individuals in the gallery of the pack `model`."""
    with open_identifier(model, "cpu", SILENT) as identifier:
        return sorted(set(identifier.gallery.names().values()))


class Suggester:
    """Keeps the last pack's networks loaded between questions."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._loaded: tuple[str, Describer] | None = None

    def suggest(self, project: Project, db: Connection, gate: Gate, model: str, asked: Sequence[Record]) -> Suggestion:
        with self._lock, open_identifier(model, "auto", SILENT) as identifier:
            pack = identifier.pack
            if self._loaded is None or self._loaded[0] != pack.manifest.hash:
                self._loaded = pack.manifest.hash, identifier.describer
            describer = identifier.describer = self._loaded[1]
            label = asked[0].label_id
            animals = [
                animal for animal in named_animals(db, gate, Filter()) if are_compatible(gate, label, animal.label)
            ]
            names = {number: one.name for one in animals for number in one_per_event(gate, one)[:_LATEST_EVENTS]}
            rows = {_key(row): row for row in fetch(db, gate, names) if row.media_id}

            (folder := project.folder / "cache/embeddings").mkdir(parents=True, exist_ok=True)
            with open_gallery(
                folder / f"{pack.manifest.hash[:20]}.sqlite", embedder_digest(pack), create=True
            ) as cache:
                waiting, started = sorted(rows.keys() - cache.names().keys()), time.monotonic()
                while waiting and time.monotonic() - started < _PATIENCE_S:
                    key = waiting.pop()
                    if found := _describe(project, db, describer, rows[key]):
                        cache.add([replace(found.sighting, key=key)])
                if waiting and time.monotonic() - started >= _PATIENCE_S:
                    return Suggestion(None, len(waiting), {}, set())
                enrolled = identifier.gallery.sightings()
                known = {one.individual.casefold(): one for one in enrolled}
                own = [one for one in cache.sightings() if one.key in rows]
                for one in own:
                    name = names[rows[one.key].id]
                    namesake = known.get(name.casefold())
                    one.individual, one.species = (namesake.individual, namesake.species) if namesake else (name, "")
                    one.keypoints = cache.keypoints(one.key)

            spread = asked[:: -(-len(asked) // _QUERY_PHOTOS)]
            if not (described := [found for row in spread if (found := _describe(project, db, describer, row))]):
                raise SpoorkitError("This sighting's files cannot be read. Is their drive plugged in?")
            verdict = identifier.verdict(Query("", described), known=identifier.known_of([*enrolled, *own]))
            return Suggestion(verdict, 0, rows, {*known, *(name.casefold() for name in names.values())})


def _key(row: Record) -> str:
    return key_of(row.sha256, row.media_id, row.frame, box_of(row))


def _describe(project: Project, db: Connection, describer: Describer, row: Record) -> Described | None:
    file = db.execute(select(media).where(media.c.id == row.media_id)).one()
    try:
        pixels = read_picture(project, file, row.frame)
    except UnreadableError:
        return None
    return describer(pixels, box_of(row))
