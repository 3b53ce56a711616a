"""File a card's media and predictions in a project, under the right sites and deployments."""

import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from sqlalchemy import select

from spoorkit.cameratrap.directories import group_by_camera_directory
from spoorkit.cameratrap.events import group_events, split_by_camera
from spoorkit.core.errors import MediaError, SpoorkitError
from spoorkit.core.observations import Capture, Kind, Media, MediaResult, Observation, kind_of
from spoorkit.core.options import EVENT_GAP_S
from spoorkit.core.reporter import SILENT, Reporter
from spoorkit.core.taxon import Taxon
from spoorkit.core.words import format_count, listed
from spoorkit.formats.files import file_stamp
from spoorkit.media.discover import is_video
from spoorkit.media.fingerprint import compute_fingerprint
from spoorkit.media.photo import read_header
from spoorkit.models.home import key_of
from spoorkit.project.accounts import OWNER
from spoorkit.project.database import chunks
from spoorkit.project.deployments import settle
from spoorkit.project.identity.cameras import Source, SourceResolver, split_by_position
from spoorkit.project.identity.files import IncomingFiles
from spoorkit.project.identity.placement import describe_undeclared_deployment
from spoorkit.project.imports import ImportKind, discard_if_unchanged, restore_files, start_import
from spoorkit.project.ingest import Added, NewEvent, NewMedia, NewObservation, add_placed_events
from spoorkit.project.labels import Label, LabelIds
from spoorkit.project.media_store import FolderStore
from spoorkit.project.schema import deployments, labels, media
from spoorkit.project.sites import SiteIds
from spoorkit.project.store import Project, Write

# Each transaction is kept short, so that reviewers can work while a card goes in.
_FILES_PER_TRANSACTION = 2_000


@contextmanager
def filing(
    folder: Path, base: str, site: str | None, model: str | None, by: str = OWNER.name, reporter: Reporter = SILENT
) -> Iterator[Filer]:
    """Yield a Filer for media below the directory `base`. The project is created if it is missing."""
    with Project.open(folder, create=True) as project:
        filer = Filer(project, base, site, model, by, reporter)
        yield filer
        filer.finish()


class Filer:
    """One import. Call `identify` with all of its files, then `add_results`; or `add_files`, which does both."""

    def __init__(
        self,
        project: Project,
        base: str,
        site: str | None,
        model: str | None,
        author: str = OWNER.name,
        reporter: Reporter = SILENT,
    ) -> None:
        self.project, self._base, self._site, self._model = project, base, site, model
        self._author, self._reporter = author, reporter
        self.added = Added()
        self._import_id: int | None = None
        self._incoming = IncomingFiles()
        self._files: dict[str, NewMedia] = {}
        self._sources: dict[int, Source] = {}
        self._deployment_ids: dict[int, int] = {}
        self._changed_ids: set[int] = set()

    def journal_path(self, inputs: Sequence[Path]) -> Path:
        return self.project.folder / "cache/runs" / key_of(*(path.resolve() for path in inputs))

    def add_taxa(self, taxa: Iterable[Taxon], subject: Kind) -> None:
        """Make a model's taxa available to reviewers."""
        with self.project.write() as write:
            label_ids = LabelIds(write)
            for taxon in taxa:
                label_ids(Label.of(kind_of(taxon, subject), taxon))

    def require_space(self, locations: Iterable[str]) -> None:
        """Refuse, before the work starts, files whose copies would not fit on the project's disk."""
        if self.project.storage.media != "folder":
            return
        sizes = [stamp[0] for location in locations if (stamp := file_stamp(location))]
        store = self.project.folder / "media"
        free_bytes = shutil.disk_usage(store if store.exists() else self.project.folder).free
        if sum(sizes) <= free_bytes:
            return
        with self.project.read() as db:  # a file of the same size may be stored already
            stored_sizes = set(db.scalars(select(media.c.byte_count).where(media.c.kept).distinct()))
        if (needed_bytes := sum(size for size in sizes if size not in stored_sizes)) > free_bytes:
            raise SpoorkitError(
                f"Copying the files into the project needs {needed_bytes / 1e9:,.1f} GB, and its disk has "
                f"{free_bytes / 1e9:,.1f} GB free. Move the project to a larger disk. To leave files where they are, "
                "make a project with: spoorkit project create DIR --media in-place"
            )

    def identify(
        self,
        directories: Mapping[str, Sequence[Media]],
        get_capture: Callable[[Media], Capture | None],
        is_unchanged: Callable[[Media, str], bool],
        event_gap_s: float,
    ) -> None:
        """Hash and copy the files that a model has seen, and decide their sources.

        Args:
            directories: The files, by camera directory.
            is_unchanged: Whether a file's content hash is the one that the model saw.

        Raises:
            SpoorkitError: A file changed after the model saw it. No record has been stored.
        """
        changed_names = []
        with self._reporter.task(
            "Copying files" if self.project.media_store else "Checking files",
            sum(map(len, directories.values())),
            "files",
        ) as advance:
            for item in (item for items in directories.values() for item in items):
                file = self._files[item.name] = NewMedia("", item.name, item.location, get_capture(item))
                if file.capture is None:
                    file.error = "unreadable"
                elif not (_fingerprint(file) and is_unchanged(item, file.sha256 or "")):
                    changed_names.append(item.name)
                elif not changed_names:
                    _keep_copy(self.project, file, defer_sync=True)
                advance(1)
        if changed_names:
            raise SpoorkitError(
                f"{format_count(len(changed_names), 'file')} changed or disappeared during the run: "
                f"{listed(changed_names, 3)}. Was the card swapped? Nothing was added. Run the command again."
            )
        files = {directory: [self._files[item.name] for item in items] for directory, items in directories.items()}
        self._start("run", self._base, files, event_gap_s)

    def add_results(self, results: Iterable[MediaResult]) -> Iterator[MediaResult]:
        """Passes each result on once it is stored."""
        last_event: tuple[object, int | None] = None, None
        for batch in chunks(results, _FILES_PER_TRANSACTION):
            grouped = groupby(batch, lambda result: (result.camera, result.event))
            new_events = {key: NewEvent([self._describe(result) for result in event]) for key, event in grouped}
            for key, event in new_events.items():  # a long event spans several transactions
                event.joins = last_event[1] if key == last_event[0] else None
            self._store(list(new_events.values()))
            last_key = next(reversed(new_events))
            last_event = last_key, new_events[last_key].stored_id
            yield from batch

    def add_files(self, files: Sequence[NewMedia], kind: ImportKind, source: object) -> None:
        """Group files into cameras and events by their directories and times, and store them."""
        with self.project.read() as db:
            taxon_names = [name for row in db.execute(select(labels.c.name, labels.c.scientific_name)) for name in row]
        taxon_names += {item.label.name for file in files for item in file.observations}
        directories = group_by_camera_directory(files, lambda file: file.capture, taxon_names)
        batch: list[NewEvent] = []
        file_count = 0
        for burst in self._start(kind, source, directories, EVENT_GAP_S):
            event_id = None
            for part in chunks(burst, _FILES_PER_TRANSACTION):
                batch.append(event := NewEvent(part, joins=event_id))
                if (file_count := file_count + len(part)) >= _FILES_PER_TRANSACTION:
                    self._store(batch)
                    batch, file_count, event_id = [], 0, event.stored_id
        self._store(batch)

    def finish(self) -> None:
        """Place the events in their deployments, and report what changed beyond the new files."""
        if self._import_id is None:
            return
        with self.project.write() as write:
            changes = settle(write, self._changed_ids, self._sources.keys())
            discard_if_unchanged(write, self._import_id)
            files = format_count(self.added.media, "new file")
            write.log(self._author, "add media", f"{files}, {format_count(self.added.observations, 'observation')}")
        counts = {
            "Recognised {} with edited tags; reviews are kept.": self.added.edited_media,
            "Took the edited capture time of {}.": self.added.retimed_media,
            "Matched {} by name with results that had no picture.": self.added.located_media,
        }
        for notice in [
            *(text.format(format_count(count, "file")) for text, count in counts.items() if count),
            *changes.describe_moves(),
        ]:
            self._reporter.say(notice)

    def _start(
        self, kind: ImportKind, source: object, directories: Mapping[str, Sequence[NewMedia]], event_gap_s: float
    ) -> list[list[NewMedia]]:
        """Add the import record and give each file its source. Returns the files grouped into events."""
        groups, all_bursts = [], []
        for directory, files in directories.items():
            for camera, camera_files in split_by_camera(files, lambda file: file.camera).items():
                timed = ((file, file.capture.captured_at if file.capture else None) for file in camera_files)
                all_bursts += (bursts := group_events(timed, event_gap_s))
                groups += split_by_position(directory, camera, bursts)
        if isinstance(store := self.project.kept, FolderStore):
            store.sync_directories(file.sha256 for group in groups for file in group.files if file.sha256 and file.kept)
        self._incoming = IncomingFiles.collect(file for group in groups for file in group.files)
        with self.project.write() as write:
            self._import_id = start_import(write, kind, source, self._author)
            restored_count = restore_files(write, self._incoming, self._import_id)
            resolver = SourceResolver(write, self._import_id, self._base, self._site, self._incoming)
            resolver.resolve(groups)
        self._sources, self._deployment_ids = resolver.sources, resolver.deployment_ids
        self._changed_ids |= resolver.known_deployment_ids
        self.added.media += restored_count
        self.added.known_media -= restored_count
        if restored_count:
            self._reporter.say(
                f"Brought back {format_count(restored_count, 'file')} of an undone import, with all reviews."
            )
        for notice in resolver.notices:
            self._reporter.say(notice)
        return all_bursts

    def _describe(self, result: MediaResult) -> NewMedia:
        file = self._files.pop(result.media.name)
        file.observations = [prediction(item, self._model) for item in result.observations]
        # Of a tracked video, only each track's best frame is kept for review.
        shown = sorted({item.frame for item in result.observations if item.frame is not None})
        file.error, file.frames = result.error, shown if result.every_frame is not None else result.frames
        return file

    def _store(self, batch: Sequence[NewEvent]) -> None:
        with self.project.write() as write:
            by_source = self._find_deployments(write, {event.media[0].source_id or 0 for event in batch})
            placed = [(by_source[event.media[0].source_id or 0], event) for event in batch]
            self.added += add_placed_events(write, placed, import_id=self._import_id, incoming=self._incoming)
        self._changed_ids.update(by_source.values())

    def _find_deployments(self, write: Write, source_ids: set[int]) -> dict[int, int]:
        """Return each source's deployment id, adding an undeclared deployment for a source that has none."""
        by_key = dict(write.db.execute(select(deployments.c.key, deployments.c.id)).all())
        existing_ids, site_ids, next_id = set(by_key.values()), SiteIds(write), write.next_id(deployments)
        by_source: dict[int, int] = {}
        new_rows: list[dict[str, object]] = []
        for source in (self._sources[source_id] for source_id in sorted(source_ids)):
            if (known_id := self._deployment_ids.get(source.id)) in existing_ids or (
                known_id := by_key.get(source.key)
            ):
                by_source[source.id] = known_id or 0
            else:
                by_source[source.id] = next_id + len(new_rows)
                row = describe_undeclared_deployment(source, site_ids(source.site_name))
                new_rows.append(row | {"id": by_source[source.id]})
        write.insert_many(deployments, new_rows)
        return by_source


def prediction(seen: Observation, model: str | None) -> NewObservation:
    box, confidence = (seen.detection.box, seen.detection.confidence) if seen.detection else (None, None)
    return NewObservation(
        Label.of(seen.kind, seen.taxon), seen.score, box, seen.frame, seen.source, confidence, seen.repeated, model
    )


def _fingerprint(file: NewMedia) -> bool:
    """Set the file's hashes. Returns False if it cannot be read."""
    try:
        file.sha256, file.picture_sha256, file.byte_count = compute_fingerprint(file.location)
    except OSError:  # a bad sector, which must not cost the rest of the card
        return False
    return True


def _keep_copy(project: Project, file: NewMedia, defer_sync: bool) -> None:
    """Copy the file if the project keeps media. A mounted card is copied in any project, since it will be reused."""
    if file.sha256 and (project.media_store or _is_on_card(file.location)):
        store = project.kept
        copy = store.copy_in if defer_sync and isinstance(store, FolderStore) else store.put
        copy(file.sha256, Path(file.location))
        file.kept = True


def _is_on_card(location: str) -> bool:
    """Whether the file is below a `DCIM` directory at the root of a volume."""
    return "DCIM" in location and any(path.name == "DCIM" and path.parent.is_mount() for path in Path(location).parents)


def inspect(project: Project, file: NewMedia, defer_sync: bool = False) -> bool:
    """Read what a file that no model has decoded says about itself, and identify it. False if it cannot be read.

    With `defer_sync`, pass the file to `Filer.add_files`, which flushes the directories of all copies together.
    """
    capture = None
    if is_video(file.name):
        from spoorkit.media.video import sample_video

        with suppress(MediaError):
            capture = next(sample_video(file.location, 1)).capture
    else:
        capture = read_header(Path(file.location))
    if capture is None or not _fingerprint(file):
        return False
    given = file.capture and file.capture.captured_at  # someone may have corrected it
    file.capture = replace(capture, captured_at=given or capture.captured_at)
    _keep_copy(project, file, defer_sync)
    return True
