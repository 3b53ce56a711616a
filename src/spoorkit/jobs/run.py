"""A card of photos and videos in, what is in each of them out."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import get_args

from spoorkit.cameratrap.camera import Interpreter
from spoorkit.cameratrap.directories import group_by_camera_directory
from spoorkit.cameratrap.place import Place
from spoorkit.core.errors import SpoorkitError
from spoorkit.core.observations import Capture, Media, MediaResult
from spoorkit.core.options import (
    DEFAULT_MODEL,
    EVENT_GAP_S,
    TRACKING_INTERVAL_S,
    VIDEO_INTERVAL_S,
    Device,
    Policy,
    PrecisionChoice,
    ResultFormat,
)
from spoorkit.core.reporter import SILENT, Reporter
from spoorkit.jobs.audit import Audit
from spoorkit.jobs.copies import Copies
from spoorkit.jobs.journal import Journal, open_journal
from spoorkit.jobs.models import resolve_model
from spoorkit.jobs.paths import Inputs, StrPath
from spoorkit.jobs.rules import answers_of, geofence_of
from spoorkit.jobs.run_files import ResultsFile, Source
from spoorkit.jobs.survey import Survey
from spoorkit.media.discover import (
    input_folder,
    is_video,
)
from spoorkit.models.answers import headline, subject_of
from spoorkit.models.engines.choose import choose_engine
from spoorkit.models.labels import PackLabels
from spoorkit.models.looker import Looker, Plan
from spoorkit.models.manifest import DetectorStage


@dataclass
class RunSummary:
    model: str
    """The pack's name and the start of its hash."""
    files: Counter[str] = field(default_factory=Counter)
    """How many files got each label."""
    events: Counter[str] = field(default_factory=Counter)
    """How many events have a file with each label."""
    failures: dict[str, str] = field(default_factory=dict)
    """The cause, for each file that could not be read whole."""
    new_in_project: int | None = None
    """How many files the project did not have yet."""
    tracks: Counter[str] = field(default_factory=Counter)
    """How many tracks in videos got each label."""


def run(
    inputs: Inputs,
    *,
    model: StrPath = DEFAULT_MODEL,
    out: StrPath | None = None,
    format: ResultFormat | None = None,
    project: StrPath | None = None,
    site: str | None = None,
    country: str | None = None,
    admin1: str | None = None,
    allow: Sequence[str] = (),
    block: Sequence[str] = (),
    species_list: StrPath | None = None,
    policy: Policy = "ensemble",
    min_score: float = 0.0,
    event_gap_s: float = EVENT_GAP_S,
    smoothing: bool = True,
    video_interval_s: float | None = None,
    track: bool | None = None,
    duration_s: float | None = None,
    precision: PrecisionChoice = "auto",
    fast: bool = False,
    cluster: str | None = None,
    device: Device = "auto",
    annotate: StrPath | None = None,
    crops: StrPath | None = None,
    sort_into: StrPath | None = None,
    on_result: Callable[[MediaResult], object] | None = None,
    by: str = "owner",
    reporter: Reporter = SILENT,
) -> RunSummary:
    """Say what is in every photo and video under `inputs`, or in one stream. The options are those of `spoorkit run`.

    Results go to the file `out`, to `project` and to `on_result`. With either of the first two, a stopped run goes
    on where it was. A file that cannot be read gets an error result; all else raises SpoorkitError.
    `by` is the author in the project's audit log.
    """
    spans = all(span is None or span > 0 for span in (video_interval_s, duration_s))
    if not (0 <= min_score <= 1 and event_gap_s >= 0 and spans and policy in get_args(Policy)):
        raise SpoorkitError(
            "The minimum score must be from 0 to 1, the event gap 0 or more, the video interval and duration above 0, "
            "and the policy 'ensemble' or 'classifier'."
        )
    place, source = Place.parse(country, admin1), Source.of(inputs)
    if (source.stream or source.bucket) and (project or sort_into):
        raise SpoorkitError("--project and --sort-into are for files on this machine, not for a stream or bucket.")
    if source.stream and (fast or cluster or precision == "int8"):
        raise SpoorkitError("--fast, --cluster and int8 are for files, not for a camera or stream.")
    results_file = ResultsFile.checked(Path(out), format, [species_list, *source.paths]) if out else None
    files = source.files()
    copies = Copies(source.paths, files, annotate, crops, sort_into)

    labels = PackLabels(resolve_model(model, reporter))
    pack = labels.pack
    geofence = geofence_of(labels, place, Path(species_list) if species_list else None, allow, block, reporter)
    judge = answers_of(labels, geofence, place, policy)
    tracking = bool(source.stream) or (pack.manifest.task == "detection" if track is None else track)
    if tracking:
        pack.stage(DetectorStage)  # refuses a pack that has none
    interval_s = video_interval_s or (TRACKING_INTERVAL_S if tracking else VIDEO_INTERVAL_S)
    summary = RunSummary(labels.pack.id)

    with ExitStack() as stack:
        filer = None
        if project:
            from spoorkit.jobs.filing import filing  # the database libraries are slow to load

            base = input_folder(source.paths)
            filer = stack.enter_context(filing(Path(project), base, site, summary.model, by, reporter))
            filer.require_space(media.location for media in files)
            categories = (name for stage in pack.stages(DetectorStage) for name in stage.categories)
            taxa = [*labels.taxonomy.taxa, *(taxon for taxon in labels.taxa if not taxon.lineage)]
            filer.add_taxa([*taxa, *map(judge.taxon_of, categories)], subject_of(pack))
        results: Iterable[MediaResult]
        if source.stream:
            from spoorkit.jobs.tracks import follow_stream, reserve_recording

            pictures = annotate or crops
            record = stack.enter_context(reserve_recording(Path(pictures))) if pictures else None
            engine = choose_engine(device, pack.graphs[-1], reporter)
            look = Looker(labels, engine, "fp32" if precision == "auto" else precision)
            save_checkpoint = partial(results_file.write_checkpoint, model=summary.model) if results_file else None
            results = [
                follow_stream(
                    source.stream,
                    look,
                    judge,
                    min_score,
                    interval_s,
                    duration_s,
                    record,
                    reporter,
                    save_checkpoint,
                    copies.write_provisional_crops,
                )
            ]
        else:
            in_project = filer.journal_path(source.paths) if filer else None
            journal = stack.enter_context(open_journal(Path(out) if out else None, path=in_project))
            if fast and project and pack.manifest.task == "cameratrap":
                reporter.say(
                    "With --project, --fast takes no shortcuts: a person whom they missed would not be hidden."
                )
            survey = Survey(
                labels,
                journal,
                reporter,
                Plan(),
                precision,
                device,
                video_interval_s=interval_s,
                tracking=tracking,
                audit=Audit(judge, reporter, must_find_people=bool(project)) if fast else None,
                cluster=cluster,
            )
            survey.run(files, lambda _, evidence: headline(judge, evidence))
            fixed = pack.manifest.task == "cameratrap"
            interpret = Interpreter(judge, journal.load, event_gap_s, smoothing and fixed, min_score, fixed)

            def get_capture(media: Media) -> Capture | None:
                return journal.load(media, with_frames=False).capture

            taxon_names = (name for taxon in labels.taxa for name in (taxon.common_name, taxon.scientific_name))
            directories = group_by_camera_directory(files, get_capture, taxon_names)
            if filer:
                filer.identify(directories, get_capture, journal.verify_content, event_gap_s)
            results = _interpreted(directories, interpret, journal, tracking)

        def delivered(results: Iterable[MediaResult]) -> Iterator[MediaResult]:
            with reporter.task("Writing results", len(files) or 1, "files") as advance:
                for result in _counted(results, summary):
                    copies.write(result)
                    if on_result:
                        on_result(result)
                    yield result
                    advance(1)

        results = filer.add_results(delivered(results)) if filer else delivered(results)
        if results_file:
            results_file.write(results, summary.model)
        else:
            deque(results, maxlen=0)
        summary.new_in_project = filer.added.media if filer else None
    return summary


def _interpreted(
    directories: Mapping[str, Sequence[Media]], interpret: Interpreter, journal: Journal, tracking: bool
) -> Iterator[MediaResult]:
    for folder, its_files in directories.items():
        yield from interpret(folder, (media for media in its_files if not (tracking and is_video(media.name))))
        for media in (media for media in its_files if tracking and is_video(media.name)):
            from spoorkit.jobs.tracks import follow_video  # SciPy is slow to load

            yield follow_video(media, journal, interpret.judge, interpret.min_score, folder)


def _counted(results: Iterable[MediaResult], summary: RunSummary) -> Iterator[MediaResult]:
    last_event: dict[str, str] = {}
    for result in results:
        summary.files[result.group] += 1
        summary.events[result.group] += last_event.get(result.group) != result.event
        last_event[result.group] = result.event
        summary.tracks.update(seen.group for seen in result.observations if seen.track)
        if result.error:
            summary.failures[result.media.name] = result.error
        yield result
