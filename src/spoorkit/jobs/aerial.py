"""Aerial surveys: counts, land cover and trails, each alone or all in one inventory."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from spoorkit.aerial.image import Reading
from spoorkit.aerial.inventory import Inventory, Total
from spoorkit.aerial.picture import IMAGE_SIGNATURE, draw_inventory
from spoorkit.core.errors import SpoorkitError
from spoorkit.core.observations import Media
from spoorkit.core.options import RIDGES, TRAIL_WIDTH_M, Device, Shade
from spoorkit.core.reporter import SILENT, Reporter
from spoorkit.formats.files import claim_folder, replacing
from spoorkit.formats.vectors import GEOJSON_SIGNATURE
from spoorkit.jobs.counting import FINDS_SIGNATURES, count_objects, write_finds
from spoorkit.jobs.covering import CLASS_RASTER_SIGNATURE, map_cover
from spoorkit.jobs.flight import Flight, read_fields
from spoorkit.jobs.inventory_report import TOTALS_SIGNATURE, write_report, write_totals
from spoorkit.jobs.journal import open_journal
from spoorkit.jobs.models import resolve_model
from spoorkit.jobs.paths import (
    Inputs,
    StrPath,
    as_paths,
    check_output,
    check_suffix,
    has_mark,
)
from spoorkit.media.discover import PHOTO_SUFFIXES, find_in_bucket, find_media, input_folder, printable
from spoorkit.media.raster import is_tiff
from spoorkit.media.remote import is_remote
from spoorkit.models.manifest import ClassifierStage, DetectorStage, SegmenterStage
from spoorkit.models.pack import Pack
from spoorkit.train.report import ReportKind

Marks = dict[Path, bytes]
"""The files that a survey writes, each with the mark by which an earlier result is known."""


@dataclass(frozen=True)
class Surveyed:
    totals: list[Total]
    """For the whole survey, whose `field` is "(all)", and for each field."""
    report: Path
    notes: list[str]
    failures: dict[str, str]
    """The images that were not surveyed, and why."""


def count(
    inputs: Inputs,
    *,
    model: StrPath,
    out: StrPath,
    min_score: float | None = None,
    fields: StrPath | None = None,
    bands: Sequence[int] = (),
    gsd_cm: float | None = None,
    project: StrPath | None = None,
    cluster: str | None = None,
    device: Device = "auto",
    reporter: Reporter = SILENT,
) -> Surveyed:
    """Find and count things in rasters or drone photos. The totals and a report go beside `out`."""
    out = Path(out)
    check_suffix(out, *FINDS_SIGNATURES)
    if min_score is not None and not 0.05 <= min_score <= 1:
        raise SpoorkitError("The lowest score to count is from 0.05 to 1.")
    survey = _Survey(inputs, fields, Reading(bands, gsd_cm), project, device, reporter)
    pack = resolve_model(model, reporter)
    _check_counter(pack)
    with survey.beside(out, {out: FINDS_SIGNATURES[out.suffix.lower()]}) as flight:
        count_objects(flight, pack, survey.reading_to_count(pack), min_score, cluster)
        write_finds(out, flight.inventory)
    return survey.done


def cover(
    raster: StrPath,
    *,
    model: StrPath,
    out: StrPath,
    patch_px: float | None = None,
    fields: StrPath | None = None,
    bands: Sequence[int] = (),
    gsd_cm: float | None = None,
    project: StrPath | None = None,
    device: Device = "auto",
    reporter: Reporter = SILENT,
) -> Surveyed:
    """Name each patch of a raster. `out` is a GeoTIFF of classes; a picture, the totals and a report go beside it."""
    out = Path(out)
    if not is_tiff(out) or Path(raster).is_dir():
        raise SpoorkitError("Name one raster, and an output that ends in .tif. For a folder, use: spoorkit inventory")
    survey = _Survey(raster, fields, Reading(bands, gsd_cm), project, device, reporter)
    pack, picture = resolve_model(model, reporter), out.with_name(f"{out.stem}-legend.png")
    pack.stage(ClassifierStage)
    with survey.beside(out, {out: CLASS_RASTER_SIGNATURE, picture: IMAGE_SIGNATURE}) as flight:
        map_cover(flight, pack, survey.reading, patch_px, lambda _: out)
        for _, content in draw_inventory(flight.inventory, "png"):
            with replacing(picture) as scratch:
                scratch.write_bytes(content)
    return survey.done


def trails(
    inputs: Inputs,
    *,
    out: StrPath,
    model: StrPath | None = None,
    width_m: float = TRAIL_WIDTH_M,
    shade: Shade | None = None,
    fields: StrPath | None = None,
    bands: Sequence[int] = (),
    gsd_cm: float | None = None,
    project: StrPath | None = None,
    device: Device = "auto",
    reporter: Reporter = SILENT,
) -> Surveyed:
    """Write each image's mask and centre lines to the folder `out`. `width_m` and `shade` are for use with no model."""
    survey = _Survey(inputs, fields, Reading(bands, gsd_cm), project, device, reporter)
    trace = _tracing(survey, model or RIDGES, width_m, shade)
    with survey.inside(Path(out), "trails", survey.trail_files(Path(out))) as flight:
        trace(flight, Path(out))
    return survey.done


def inventory(
    inputs: Inputs,
    *,
    out: StrPath,
    count: StrPath | None = None,
    cover: StrPath | None = None,
    trails: StrPath | None = None,
    fields: StrPath | None = None,
    bands: Sequence[int] = (),
    gsd_cm: float | None = None,
    project: StrPath | None = None,
    device: Device = "auto",
    reporter: Reporter = SILENT,
) -> Surveyed:
    """All three in the folder `out`, with one report. Each names its pack; `trails` may be "ridges"."""
    if not (count or cover or trails):
        raise SpoorkitError("Name a pack for at least one of --count, --cover and --trails.")
    survey, folder = _Survey(inputs, fields, Reading(bands, gsd_cm), project, device, reporter), Path(out)
    counter, classifier = (resolve_model(model, reporter) if model else None for model in (count, cover))
    trace = _tracing(survey, trails, TRAIL_WIDTH_M, None) if trails else None
    rasters = {media: folder / "cover" / f"{stem}.tif" for media, stem in survey.stems().items()}
    counts = {folder / f"counts{suffix}": mark for suffix, mark in FINDS_SIGNATURES.items()}
    outputs = survey.trail_files(folder / "trails") if trace else {}
    if classifier:
        classifier.stage(ClassifierStage)
        outputs |= dict.fromkeys(rasters.values(), CLASS_RASTER_SIGNATURE)
    if counter:
        _check_counter(counter)
        outputs |= counts
    with survey.inside(folder, "inventory", outputs) as flight:
        if classifier:
            map_cover(flight, classifier, survey.reading, None, rasters.__getitem__)
        if trace:
            trace(flight, folder / "trails")
        if counter:
            count_objects(flight, counter, survey.reading_to_count(counter), None)
            for path in counts:
                write_finds(path, flight.inventory)
    return survey.done


def _tracing(survey: _Survey, model: StrPath, width_m: float, shade: Shade | None) -> Callable[[Flight, Path], None]:
    """The pack and the names are checked now, before any long step."""
    from spoorkit.jobs.tracing import Tracer, trace_trails

    pack = None if model == RIDGES else resolve_model(model, survey.reporter)
    reading, stems = replace(survey.reading, relief=True), survey.stems()
    reading = reading.as_trained(pack.stage(SegmenterStage).resolution) if pack else reading

    def trace(flight: Flight, folder: Path) -> None:
        tracer = Tracer.of_pack(flight, pack, reading) if pack else Tracer.of_ridges(flight, width_m, shade, reading)
        trace_trails(tracer, reading, lambda media: str(folder / stems[media]))

    return trace


def _find_images(inputs: Inputs, for_project: bool, reporter: Reporter) -> tuple[list[Path], list[Media], str]:
    """The inputs that are on this machine, the images, and a name for the survey."""
    sources = [str(inputs)] if isinstance(inputs, str | Path) else list(map(str, inputs))
    if not any(map(is_remote, sources)):
        paths = as_paths(sources)
        files = find_media(paths, PHOTO_SUFFIXES, reporter)
        return paths, files, printable(Path(paths[0] if len(paths) == 1 else input_folder(paths)).absolute().name)
    if len(sources) > 1 or for_project or sources[0].startswith("http"):
        raise SpoorkitError("Name one folder or raster in a bucket, such as s3://bucket/flight, and no --project.")
    return [], find_in_bucket(sources[0], PHOTO_SUFFIXES), sources[0].rstrip("/").rpartition("/")[2]


def _check_counter(pack: Pack) -> None:
    """Refuse a camera-trap detector. An imported model with no human class has that task too, but may be aerial."""
    if "human" in pack.stage(DetectorStage).categories and pack.manifest.task == "cameratrap":
        raise SpoorkitError(
            f"The pack '{pack.manifest.name}' is for camera traps, and would miss most animals in aerial images. "
            "Train one on a few of your own images: spoorkit train detector LABELLED --out PACK"
        )


class _Survey:
    """Checks what it is given at once, and delivers the totals, the report and the project's layer at the end."""

    done: Surveyed

    def __init__(
        self,
        inputs: Inputs,
        fields: StrPath | None,
        reading: Reading,
        project: StrPath | None,
        device: Device,
        reporter: Reporter,
    ) -> None:
        self._paths, self._files, self._name = _find_images(inputs, bool(project), reporter)
        self._fields_file = fields
        self._inventory = Inventory(read_fields(Path(fields), reporter) if fields else {})
        self.reading, self._project, self._device, self.reporter = reading, project, device, reporter

    def reading_to_count(self, pack: Pack) -> Reading:
        counting = pack.stage(DetectorStage).counting
        return self.reading.for_flight(self._files, counting.resolution) if counting else self.reading

    def stems(self) -> dict[Media, str]:
        stems = {media: str(PurePosixPath(media.name).with_suffix("")) for media in self._files}
        stem, times = Counter(stem.casefold() for stem in stems.values()).most_common(1)[0]
        if times > 1:
            raise SpoorkitError(f"{times} images are called '{stem}', so their results would be too. Rename them.")
        return stems

    def trail_files(self, folder: Path) -> Marks:
        kinds = {".png": IMAGE_SIGNATURE, ".tif": IMAGE_SIGNATURE, ".geojson": GEOJSON_SIGNATURE}
        return {folder / f"{stem}{suffix}": mark for stem in self.stems().values() for suffix, mark in kinds.items()}

    def beside(self, out: Path, outputs: Marks) -> AbstractContextManager[Flight]:
        totals, report = out.with_name(f"{out.stem}-totals.csv"), out.with_name(f"{out.stem}-report.html")
        self._check(outputs, totals, report, self._paths)
        for suffix, mark in (
            {".tif": CLASS_RASTER_SIGNATURE} if out.suffix.lower() in FINDS_SIGNATURES else FINDS_SIGNATURES
        ).items():
            if (other := out.with_suffix(suffix)).is_file() and has_mark(other, mark) and totals.exists():
                raise SpoorkitError(f"{totals} and its report belong to {other.name}. Choose another name.")
        return self._flying(out, totals, report)

    def inside(self, folder: Path, purpose: str, outputs: Marks) -> AbstractContextManager[Flight]:
        claim_folder(folder, purpose, self._paths)
        totals, report = folder / "totals.csv", folder / "report.html"
        self._check(outputs, totals, report, ())
        return self._flying(report, totals, report)

    def _check(self, outputs: Marks, totals: Path, report: Path, images: Sequence[Path]) -> None:
        for path, mark in (outputs | {totals: TOTALS_SIGNATURE, report: ReportKind.INVENTORY.signature}).items():
            check_output(path, mark, [self._fields_file, *images])

    @contextmanager
    def _flying(self, out: Path, totals: Path, report: Path) -> Iterator[Flight]:
        """The record of progress goes beside `out`."""
        if self._project:
            from spoorkit.project.store import Project

            Project.open(self._project, create=True).engine.dispose()
        found, name = self._inventory, self._name
        with open_journal(out) as journal:
            yield (flight := Flight(self._files, found, journal, self._device, self.reporter))
            if found.fields and not found.plane:
                flight.note("No image has a place on the map, so there are no totals by field.")
            write_totals(totals, found)
            write_report(report, name, found, self.reading)
            if self._project:
                from spoorkit.jobs.survey_layers import add_to_project

                add_to_project(Path(self._project), name, flight, self.reading)
        self.done = Surveyed(found.totals, report, found.notes, found.failures)
