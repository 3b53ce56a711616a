"""Copies of the input: annotated, cut to each box, or sorted into a folder for each label."""

import json
import os
import re
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, count, groupby
from pathlib import Path

import numpy as np
from PIL import Image

from spoorkit.core.errors import MediaError, SpoorkitError
from spoorkit.core.observations import Media, MediaResult, Observation
from spoorkit.formats.files import claim_folder, has_same_content, replacing, safe_name
from spoorkit.formats.history import remove_result
from spoorkit.media.annotate import annotate
from spoorkit.media.discover import MEDIA_SUFFIXES, suffix_of, walk
from spoorkit.media.photo import Pixels, read_photo
from spoorkit.models.classifier import subject_region

_CROPS_PER_TRACK = 8
_LEDGER = ".spoorkit-sorted"
_CROP_NAME = re.compile(r"(\d+-)?\d+\.jpg")
_DERIVED_SUFFIX = re.compile(r"((\.\d{6,})?\.jpg|\.mp4)\Z")
_Folder = str | Path | None


class Copies:
    """Claims the requested output directories, and writes each result's copies into them.

    Annotated copies and crops that an earlier run made under the same name go to the history.
    """

    def __init__(
        self, inputs: Sequence[Path], files: Sequence[Media], annotated: _Folder, crops: _Folder, by_label: _Folder
    ) -> None:
        wanted = [Path(folder).resolve() for folder in (annotated, crops, by_label) if folder]
        if len(set(wanted)) < len(wanted):
            raise SpoorkitError("--annotate, --crops and --sort-into each need a folder of their own.")

        def claimed(folder: str | Path, purpose: str) -> Path:
            claim_folder(Path(folder), purpose, inputs)
            return Path(folder)

        self._annotated = claimed(annotated, "annotated pictures") if annotated else None
        self._crops = claimed(crops, "crops") if crops else None
        self._sorter = _Sorter(claimed(by_label, "sorted copies")) if by_label else None
        self._alternative_paths = _resolve_collisions(files) if annotated or crops else {}
        self._earlier_copies = _index_annotated_copies(self._annotated) if self._annotated else {}
        self._provisional_crops: set[Path] = set()

    def write_provisional_crops(self, name: str, pixels: Pixels, observations: Sequence[Observation]) -> None:
        """Save crops from a running stream, so that they survive a kill. `write` replaces them with the best ones."""
        if not self._crops:
            return
        directory = self._crops / _get_relative_path(name)
        if not self._provisional_crops:  # an earlier run's tracks have the same numbers
            _remove_stale_copies(_list_crops(directory), [])
        self._provisional_crops.update(_write_frame_crops(pixels, observations, directory, keep_previous=False))

    def write(self, result: MediaResult) -> None:
        tracks, name = result.every_frame, result.media.name
        relative_path = self._alternative_paths.get(name) or _get_relative_path(name)
        if self._annotated:
            target = self._annotated / relative_path
            earlier = self._earlier_copies.pop(relative_path.as_posix().casefold(), [])
            if tracks is None:
                written = write_annotated(result, target)
            else:
                written = write_annotated_video(result, tracks.in_time_order(), target)
            _remove_stale_copies(earlier, written)
        if self._crops:
            directory = self._crops / relative_path
            earlier = [path for path in _list_crops(directory) if path not in self._provisional_crops]
            chosen = tracks.clearest(_CROPS_PER_TRACK) if tracks else result.observations
            written = write_crops(result, chosen, directory, keep_previous=not self._provisional_crops)
            _remove_stale_copies(earlier, written)
            final_directories = {path.parent for path in written}
            for path in self._provisional_crops.difference(written):
                if path.parent in final_directories:
                    path.unlink(missing_ok=True)
        if self._sorter:
            self._sorter.add(result)


def write_annotated(result: MediaResult, target: Path) -> list[Path]:
    """Write a JPEG of a photo, or of each sampled frame that shows something. Return their paths."""
    written = []
    for pixels, shown in _pictures(result, result.observations):
        if shown[0].frame is not None:
            path = target.with_name(f"{target.name}.{shown[0].frame:06}.jpg")
        else:
            path = target if target.suffix.lower() in (".jpg", ".jpeg") else target.with_name(f"{target.name}.jpg")
        with replacing(path) as scratch:
            annotate(pixels, shown).save(scratch, "JPEG", quality=88)
        written.append(path)
    return written


def write_annotated_video(result: MediaResult, rows: Iterable[Observation], target: Path) -> list[Path]:
    """Write an MP4 with `rows`, which are in time order. Return its path, or nothing for an unreadable video."""
    from spoorkit.media.rebuild import redraw_video

    by_frame = groupby(rows, lambda seen: seen.frame)
    coming = next(by_frame, None)

    def draw(number: int, pixels: Pixels) -> Pixels:
        nonlocal coming
        if coming and coming[0] == number:
            pixels, coming = np.asarray(annotate(pixels, coming[1])), next(by_frame, None)
        return pixels

    target = target if target.suffix.lower() == ".mp4" else target.with_name(f"{target.name}.mp4")
    try:
        with replacing(target) as scratch:
            redraw_video(Path(result.media.location), scratch, draw)
    except MediaError:  # it has an error row already
        return []
    return [target]


def write_crops(result: MediaResult, chosen: Iterable[Observation], directory: Path, keep_previous: bool) -> list[Path]:
    """Write a JPEG of each box, in a subdirectory for its track if it has one. Return their paths."""
    frames = _pictures(result, (seen for seen in chosen if seen.detection))
    return [path for pixels, shown in frames for path in _write_frame_crops(pixels, shown, directory, keep_previous)]


def _write_frame_crops(
    pixels: Pixels, observations: Sequence[Observation], directory: Path, keep_previous: bool
) -> list[Path]:
    written = []
    for number, seen in enumerate(observations, 1):
        assert seen.detection
        name = f"{seen.frame:06}-{number}.jpg" if seen.frame is not None else f"{number}.jpg"
        path = directory / (f"track-{seen.track}" if seen.track else "") / name
        with replacing(path, keep_previous) as scratch:
            Image.fromarray(subject_region(pixels, seen.detection.box)).save(scratch, "JPEG", quality=92)
        written.append(path)
    return written


def _list_crops(directory: Path) -> list[Path]:
    return [path for path in directory.glob("**/*.jpg") if _CROP_NAME.fullmatch(path.name)]


def _get_source_name(copy_name: str) -> str | None:
    """Return `x.png` for `x.png.jpg`, and `v.avi` for `v.avi.mp4` or `v.avi.000012.jpg`. None for other names."""
    source_name = _DERIVED_SUFFIX.sub("", copy_name)
    is_derived = source_name != copy_name and suffix_of(source_name) in MEDIA_SUFFIXES
    return source_name if is_derived and suffix_of(source_name) not in (".jpg", ".jpeg") else None


def _resolve_collisions(files: Sequence[Media]) -> dict[str, Path]:
    """Return a numbered path for each file whose copy could be mistaken for another's, on any file system.

    A file named like a derived copy, such as `x.png.jpg`, gets `x.png (2).jpg`, even if `x.png` is on another card.
    """
    paths = {media.name: _get_relative_path(media.name) for media in files}
    reserved, taken, alternatives = {path.as_posix().casefold() for path in paths.values()}, set(), {}
    for name, path in paths.items():
        if (key := path.as_posix().casefold()) in taken or _get_source_name(key):
            numbered = (path.with_stem(f"{path.stem} ({number})") for number in count(2))
            alternatives[name] = next(other for other in numbered if other.as_posix().casefold() not in reserved)
            reserved.add(alternatives[name].as_posix().casefold())
        taken.add(key)
    return alternatives


def _index_annotated_copies(directory: Path) -> dict[str, list[Path]]:
    """Group the annotated copies in `directory` by the case-folded relative path of their source."""
    copies = defaultdict(list)
    for path in map(Path, walk(directory, (".jpg", ".jpeg", ".mp4"))):
        key = path.relative_to(directory).as_posix().casefold()
        copies[_get_source_name(key) or key].append(path)
    return copies


def _remove_stale_copies(earlier: Iterable[Path], written: Sequence[Path]) -> None:
    for path in set(earlier).difference(written):
        same_names = (other for other in written if other.name.casefold() == path.name.casefold())
        if path.exists() and not any(map(path.samefile, same_names)):  # the file system may ignore letter case
            remove_result(path)
            with suppress(OSError):
                os.removedirs(path.parent)  # stops at the output directory, which holds its marker


def _pictures(result: MediaResult, observations: Iterable[Observation]) -> Iterator[tuple[Pixels, list[Observation]]]:
    by_frame: dict[int | None, list[Observation]] = defaultdict(list)
    for seen in observations:
        by_frame[seen.frame].append(seen)
    with suppress(MediaError):  # it has an error row already
        if by_frame and result.capture and result.capture.frame_rate is None:
            yield read_photo(result.media.location)[0], by_frame[None]
        elif wanted := {number for number in by_frame if number is not None}:
            from spoorkit.media.video import frames_at

            yield from ((pixels, by_frame[number]) for number, pixels in frames_at(result.media.location, wanted))


class _Sorter:
    """Keeps a ledger of its copies, so that it never takes away one that the user has moved to correct its label."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._placed: dict[str, set[str]] = defaultdict(set)
        with suppress(FileNotFoundError), (folder / _LEDGER).open("rb") as ledger:
            for line in ledger:
                with suppress(ValueError):  # cut short by a crash
                    name, copy = json.loads(line)
                    self._placed[name].add(copy)

    def add(self, result: MediaResult) -> None:
        """Copy the file below its label's folder, then take away what an earlier run put under another label."""
        source = Path(result.media.location)
        try:
            target = self._copy(
                source,
                self._folder / safe_name(result.group) / _get_relative_path(result.media.name),
                result.media.name,
            )
        except OSError:
            if result.error:  # a file that cannot be read has its error row, and must not end the run
                return
            raise
        for earlier in (self._folder / copy for copy in self._placed.get(result.media.name, ())):
            # An input may be a link to the earlier copy, and a disk may ignore the letter case of labels.
            if has_same_content(source, earlier) and not (earlier.samefile(source) or earlier.samefile(target)):
                earlier.unlink()

    def _copy(self, source: Path, wanted: Path, name: str) -> Path:
        """Cards reuse names, so a different file of the same name is kept."""
        names = chain([wanted], (wanted.with_stem(f"{wanted.stem} ({number})") for number in count(2)))
        target = next(path for path in names if not path.exists() or has_same_content(source, path))
        if not target.exists():
            status = source.stat()
            with replacing(target) as scratch:
                shutil.copyfile(source, scratch)
                os.utime(scratch, ns=(status.st_atime_ns, status.st_mtime_ns))
            with (self._folder / _LEDGER).open("a", encoding="ascii") as ledger:
                ledger.write("\n" + json.dumps([name, target.relative_to(self._folder).as_posix()]))
        return target


def _get_relative_path(name: str) -> Path:
    """A bucket's key or a stream's address may hold what Windows forbids in a name, or takes for another folder."""
    parts = re.sub(r'[<>:"\\|?*]', "", name).split("/")
    return Path(*(part for part in parts if part != ".."))
