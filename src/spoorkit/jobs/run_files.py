"""What `run` reads, and the file that its results go to."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Self, get_args

from spoorkit.core.errors import SpoorkitError
from spoorkit.core.observations import Media, MediaResult
from spoorkit.core.options import ResultFormat
from spoorkit.formats.files import file_stamp, refuse_overwriting, safe_name, writing_text
from spoorkit.formats.megadetector import MEGADETECTOR_SIGNATURE, image_of, write_megadetector
from spoorkit.formats.results_csv import RESULTS_CSV_SIGNATURE, write_results_csv
from spoorkit.jobs.paths import Inputs, StrPath, check_output
from spoorkit.media.discover import MEDIA_SUFFIXES, find_in_bucket, find_media, stream_name
from spoorkit.media.remote import is_remote

_SUFFIX_FORMATS: dict[str, ResultFormat] = {".csv": "csv", ".json": "megadetector"}


@dataclass(frozen=True)
class Source:
    """Files and folders on this machine, a bucket, or one camera or stream."""

    paths: list[Path] = field(default_factory=list)
    bucket: str | None = None
    stream: str | None = None

    @classmethod
    def of(cls, inputs: Inputs) -> Self:
        given = [str(inputs)] if isinstance(inputs, str | Path) else [str(one) for one in inputs]
        if not any(stream_name(one) or is_remote(one) for one in given):
            return cls([Path(one) for one in given])
        if len(given) > 1:
            raise SpoorkitError("A camera, stream or bucket must be the only input.")
        return cls(stream=given[0]) if stream_name(given[0]) else cls(bucket=given[0])

    def files(self) -> list[Media]:
        return [] if self.stream else find_in_bucket(self.bucket) if self.bucket else find_media(self.paths)


@dataclass
class ResultsFile:
    path: Path
    format: ResultFormat
    _written_stamp: tuple[int, int] | None = None
    """Identifies this run's own checkpoint, which needs no copy in the history."""

    @classmethod
    def checked(cls, path: Path, format: ResultFormat | None, inputs: Iterable[StrPath | None]) -> Self:
        if path.is_dir() or path.suffix.lower() in MEDIA_SUFFIXES:
            raise SpoorkitError(f"Results cannot be written over {path}. Name a .csv or .json file.")
        chosen = format or _SUFFIX_FORMATS.get(path.suffix.lower())
        if chosen is None or chosen not in get_args(ResultFormat):
            raise SpoorkitError(f"Cannot tell the format of {path}. End it in .csv or .json, or give --format.")
        check_output(path, RESULTS_CSV_SIGNATURE + b"|" + MEGADETECTOR_SIGNATURE, inputs)
        return cls(path, chosen)

    def write(self, results: Iterable[MediaResult], model: str) -> None:
        with writing_text(self.path, keep_previous=file_stamp(str(self.path)) != self._written_stamp) as stream:
            if self.format == "csv":
                write_results_csv(stream, results, model)
            else:
                write_megadetector(stream, map(image_of, results), model)
        self._written_stamp = file_stamp(str(self.path))

    def write_checkpoint(self, result: MediaResult, model: str) -> None:
        """Write a stream's results so far. A file that Excel has locked, or a full disk, must not end the stream."""
        with suppress(SpoorkitError, OSError):
            refuse_overwriting(self.path, ())
            self.write([result], model)


def default_results_file(inputs: Sequence[str], format: ResultFormat | None) -> Path:
    """A name in the working folder that no finished run has, so that a second card never replaces the first."""
    stem = "stream" if stream_name(inputs[0]) else safe_name(Path(inputs[0]).resolve().stem or "card")
    suffix = ".json" if format == "megadetector" else ".csv"
    names = (Path(f"{stem}-results{f'-{number}' if number > 1 else ''}{suffix}") for number in count(1))
    return next(name for name in names if not name.exists())
