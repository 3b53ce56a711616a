"""Put trained stages together as a pack, and put the pack where the user asked."""

import shutil
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import date
from itertools import count
from pathlib import Path

from spoorkit.core.errors import SpoorkitError
from spoorkit.formats.files import file_stamp, is_clutter, is_free
from spoorkit.formats.history import replace_directory
from spoorkit.formats.scratch import open_scratch_directory
from spoorkit.individuals.gallery import count_enrolled
from spoorkit.models.manifest import ClassifierStage, DetectorStage, PoseStage, Stage, Task, files_of, pack_name
from spoorkit.models.pack import COMPANIONS, GALLERY, MANIFEST, REPORT, Pack, read_manifest, unpack
from spoorkit.models.store import is_equivalent
from spoorkit.train.report import Report

_ONE_FILE = (".spoorpack", ".zip")
_TRAINED = "spoorkit train"
"""Stored at the start of a trained pack's `source`, by which a later training knows that it may replace the pack."""


def check_destination(out: Path, replace: bool, inputs: Iterable[str | Path | None]) -> None:
    """An earlier training's pack gives way, unless animals have been enrolled in it since. Nothing else does."""
    if not out.exists():
        return
    if out.samefile(Path.cwd()):
        raise SpoorkitError("A pack cannot take the place of the folder that you are in. Name one, as in --out model.")
    if is_free(out):
        return
    if not (zipfile.is_zipfile(out) if out.is_file() else (out / MANIFEST).is_file()):
        raise SpoorkitError(f"{out} exists, and is not a pack. Choose a new name for the pack.")
    if any(path and Path(path).exists() and out.samefile(path) for path in inputs):
        raise SpoorkitError(f"{out} is an input of this training. Choose a new name for the pack.")
    with _open_pack_directory(out) as folder:
        manifest, enrolled = read_manifest(folder), count_enrolled(folder / GALLERY)
        others = {path.name for path in folder.iterdir()} - {MANIFEST, *manifest.files, *COMPANIONS}
    if kept := sorted(name for name in others if not is_clutter(name)):
        raise SpoorkitError(f"{out} holds {kept[0]}, which is no part of its pack. Move it, or choose a new name.")
    advice = "Choose a new name, or pass --replace."
    if enrolled and not replace:
        raise SpoorkitError(f"{out} holds {enrolled:,} sightings that were enrolled after training. {advice}")
    if not (replace or manifest.source.startswith(_TRAINED)):
        raise SpoorkitError(f"{out} holds a pack that was not trained here. {advice}")


def report_path(out: Path) -> Path:
    return out.with_name(f"{out.stem}-report.html") if _is_one_file(out) else out / REPORT


@dataclass(frozen=True)
class Draft:
    """A pack in the making."""

    folder: Path
    name: str
    encoder_name: str | None

    def seal(self, task: Task, stages: Mapping[str, Stage], report: Report, base: Pack | None = None) -> Pack:
        """`base` is the pack from which stages were borrowed."""
        inherited = f"; stages from {base.manifest.name}: {base.manifest.licence}" if base else ""
        return Pack.seal(
            self.folder,
            name=self.name,
            task=task,
            version=date.today().isoformat(),
            description=report.title,
            licence=f"As its training data{' and encoder' * bool(self.encoder_name)} allow{inherited}",
            source=f"{_TRAINED}, from {self.encoder_name or 'measurements'}",
            stages=stages,
            scores={score.key: score.value for score in report.scores},
        )


def borrow(source: Pack, stage: DetectorStage | ClassifierStage | PoseStage, folder: Path) -> Stage:
    """Copy a stage's files from another pack."""
    for name in files_of(stage):
        shutil.copyfile(source.folder / name, folder / name)
    return stage


class Workshop:
    """A scratch folder on the same disk as `out`, so that a pack arrives there whole or not at all."""

    def __init__(self, out: Path, scratch: Path) -> None:
        self.out, self._scratch, self._before, self._numbers = out, scratch, _stamps(out), count()

    def draft(self, encoder_name: str | None = None) -> Draft:
        (folder := self._scratch / str(next(self._numbers))).mkdir()
        return Draft(
            folder, pack_name(self.out.absolute().stem.replace("_", "-").replace(".", "-"), "trained"), encoder_name
        )

    def deliver(self, pack: Pack) -> Path:
        """Gives where it went: beside `out`, if that changed meanwhile (by an enrolment, say) or is in use."""
        out = self.out
        beside = (out.with_stem(f"{out.stem}-{number}") for number in count(2))
        spare = next(path for path in beside if not (path.exists() or report_path(path).exists()))
        if _stamps(out) != self._before:
            out = spare
        keep_previous = not is_free(out)
        with suppress(SpoorkitError, OSError), _open_pack_directory(out) as previous:
            keep_previous = keep_previous and not is_equivalent(pack, previous)
        if _is_one_file(out):
            pack.export(out, keep_previous)
            return out
        try:
            replace_directory(pack.folder, out, keep_previous)
        except OSError:  # Windows renames no directory in which a program has a file open
            return pack.folder.rename(spare)
        return out


@contextmanager
def workshop(out: Path) -> Iterator[Workshop]:
    with open_scratch_directory(out.absolute().parent) as scratch:
        yield Workshop(out, scratch)


@contextmanager
def _open_pack_directory(path: Path) -> Iterator[Path]:
    """Yield `path`, or an unpacked copy if it is a pack file."""
    if not path.is_file():
        yield path
        return
    with open_scratch_directory(path.absolute().parent) as scratch:
        unpack(path, scratch)
        yield scratch


def _is_one_file(out: Path) -> bool:
    return out.is_file() or (out.suffix.lower() in _ONE_FILE and not out.is_dir())


def _stamps(out: Path) -> dict[Path, tuple[int, int] | None]:
    files = out.iterdir() if out.is_dir() else filter(Path.exists, [out])
    return {path: file_stamp(str(path)) for path in files if not is_clutter(path.name)}
