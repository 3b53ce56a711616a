"""An identifier pack, opened: its gallery, and the reading of photos or a table into queries."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from spoorkit.cameratrap.events import camera_folder, group_events
from spoorkit.core.choices import check_choice
from spoorkit.core.errors import SpoorkitError
from spoorkit.core.observations import Media
from spoorkit.core.options import EVENT_GAP_S, EXPECTED_NEW, ColumnNames, Device, Pooling
from spoorkit.core.reporter import Reporter
from spoorkit.formats.measurements import read_prints
from spoorkit.formats.scratch import open_scratch_directory
from spoorkit.formats.table import is_table
from spoorkit.individuals.gallery import Gallery, Sighting, open_gallery
from spoorkit.individuals.matching import Known, Verdict
from spoorkit.individuals.measurements import PrintModel
from spoorkit.individuals.photos import Described, Describer, plausible_species
from spoorkit.media.discover import PHOTO_SUFFIXES, find_media
from spoorkit.media.frames import Decoded, decode
from spoorkit.media.photo import read_header
from spoorkit.models import store
from spoorkit.models.engines.choose import choose_engine
from spoorkit.models.home import packs_folder
from spoorkit.models.labels import PackLabels
from spoorkit.models.manifest import EmbedderStage, MeasurementStage
from spoorkit.models.pack import GALLERY, Pack, unpack

RANKS = 5


@dataclass
class Query:
    name: str
    described: list[Described]
    sex: str = ""
    """As a table gives it."""

    @property
    def sightings(self) -> list[Sighting]:
        return [one.sighting for one in self.described]


@dataclass
class Identifier:
    pack: Pack
    gallery: Gallery
    device: Device
    reporter: Reporter
    failures: dict[str, str] = field(default_factory=dict)

    @cached_property
    def stage(self) -> EmbedderStage | MeasurementStage:
        return identifying_stage(self.pack)

    @property
    def takes_photos(self) -> bool:
        return isinstance(self.stage, EmbedderStage)

    @cached_property
    def describer(self) -> Describer:
        return Describer(PackLabels(self.pack), choose_engine(self.device, self.pack.graphs[-1], self.reporter))

    @cached_property
    def print_model(self) -> PrintModel:
        return PrintModel.load(self.pack.folder / self.pack.stage(MeasurementStage).weights)

    @cached_property
    def known(self) -> Known:
        return self.known_of(self.gallery.sightings())

    def known_of(self, sightings: Sequence[Sighting]) -> Known:
        stored = (
            (lambda one: one.keypoints or self.gallery.keypoints(one.key)) if self.stage.matching.keypoints else None
        )
        return Known(sightings, self.takes_photos, stored)

    def verdict(self, query: Query, expected_new: float = EXPECTED_NEW, known: Known | None = None) -> Verdict:
        known, species = known or self.known, None
        if plausible := plausible_species(query.described):
            # Species that were enrolled later are unknown to the classifier, so it cannot rule them out.
            species = plausible.keys() | (known.every_species - self.describer.species)
        return known.identify(query.sightings, self.stage.matching, RANKS, species, expected_new)

    def female_probability(self, query: Query) -> float | None:
        return None if self.takes_photos else self.print_model.female_probability(query.sightings)

    def check_input(self, inputs: Sequence[Path]) -> None:
        tables = [path for path in inputs if is_table(path)]
        if self.takes_photos and tables:
            raise SpoorkitError(
                f"The pack '{self.pack.manifest.name}' was trained on photos, and {tables[0]} is a table."
            )
        if not self.takes_photos and (len(inputs) != 1 or not tables):
            raise SpoorkitError(f"The pack '{self.pack.manifest.name}' was trained on measurements. Give it one table.")

    def queries(self, inputs: Sequence[Path], pool: Pooling, names: ColumnNames) -> Iterator[Query]:
        self.check_input(inputs)
        if not self.takes_photos:
            yield from self.trails(inputs[0], names, ("trail",))
            return
        for name, files in _pooled(find_media(inputs, PHOTO_SUFFIXES, self.reporter), pool, self):
            if files:
                yield Query(name, files)

    def trails(self, table: Path, names: ColumnNames, required: Sequence[str]) -> list[Query]:
        """Where `individual` is required, two animals' trails may share a name; otherwise it is never looked at."""
        notes: list[str] = []
        every = read_prints(table, names, required, notes)
        prints = self.print_model.fitting(every, self.pack.stage(MeasurementStage).columns, notes)
        queries: dict[tuple[str, str], Query] = {}
        for trail, sex, one in zip(
            prints.trail.tolist(), prints.sex.tolist(), self.print_model.sightings(prints), strict=True
        ):
            key = trail, one.individual if "individual" in required else ""
            queries.setdefault(key, Query(trail, [], sex)).described.append(Described(one, None))
        self.failures |= dict.fromkeys(
            sorted(set(every.trail.tolist()) - set(prints.trail.tolist()) - {""}), "none of its rows can be used"
        )
        if mixed := [
            query.name for query in queries.values() if len({one.individual for one in query.sightings} - {""}) > 1
        ]:
            notes.append(f"The trail '{mixed[0]}' is listed under several individuals, and is taken as one trail.")
        for note in notes:
            self.reporter.say(note)
        return list(queries.values())

    def describe(self, files: Sequence[Media], with_pictures: bool = False) -> Iterator[Described | None]:
        """One for each file; None, and an entry in `failures`, for one that cannot be read."""
        found = None
        with self.reporter.task("Looking", len(files), "files") as advance, closing(decode(files, None)) as frames:
            for item in frames:
                if isinstance(item, Decoded):
                    found = item.pixels
                    continue
                if item.error:
                    self.failures[item.media.name] = item.error
                yield None if item.error or found is None else self.describer(found, with_picture=with_pictures)
                advance(1)


def identifying_stage(pack: Pack) -> EmbedderStage | MeasurementStage:
    if pack.manifest.task != "identification":
        raise SpoorkitError(
            f"The pack '{pack.manifest.name}' does not tell individuals apart. Make one with: spoorkit train identifier"
        )
    return next(iter(pack.stages(MeasurementStage)), None) or pack.stage(EmbedderStage)


def embedder_digest(pack: Pack) -> str:
    stage = identifying_stage(pack)
    return pack.manifest.files[stage.graph if isinstance(stage, EmbedderStage) else stage.weights]


def locate_pack(model: str | Path) -> Path:
    """Return the absolute path of the directory or file that `model` names."""
    return (packs_folder() / model if store.is_installed(str(model)) else Path(model)).resolve()


@contextmanager
def open_identifier(
    model: str | Path, device: Device, reporter: Reporter, changing: bool = False
) -> Iterator[Identifier]:
    """With `changing`, a pack that is one file is written again if the block ends well."""
    rewrite = changing and locate_pack(model).is_file()
    with ExitStack() as stack:
        if rewrite:
            folder = stack.enter_context(open_scratch_directory(Path(model).absolute().parent))
            unpack(Path(model), folder)
        pack = Pack.open(folder) if rewrite else store.open_pack(str(model))
        with open_gallery(pack.folder / GALLERY, embedder_digest(pack), create=changing) as gallery:
            yield Identifier(pack, gallery, device, reporter)
        if rewrite:
            pack.export(Path(model), keep_previous=False)  # the history has the gallery change


def _pooled(files: Sequence[Media], pool: Pooling, identifier: Identifier) -> Iterator[tuple[str, list[Described]]]:
    check_choice("pool", pool, Pooling)
    folders: dict[str, list[Media]] = defaultdict(list)
    for media in files:
        folders[media.name if pool == "photo" else camera_folder(media.name)].append(media)
    groups = list(folders.items())
    if pool == "event":
        times = {
            media: header.captured_at if (header := read_header(Path(media.location))) else None for media in files
        }
        events = (group_events(((media, times[media]) for media in own), EVENT_GAP_S) for own in folders.values())
        groups = [(event[0].name, event) for own in events for event in own]
    described = identifier.describe([media for _, own in groups for media in own])
    for name, own in groups:
        yield name, [one for _ in own if (one := next(described))]
    next(described, None)
