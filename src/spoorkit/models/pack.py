"""A pack: a folder with a manifest and its files, which travels as one zip file."""

import re
import shutil
import zipfile
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from spoorkit.core.errors import SpoorkitError
from spoorkit.core.limits import MAX_MANIFEST_BYTES, MAX_PACK_BYTES, MAX_PACK_FILES
from spoorkit.formats.archives import open_zip
from spoorkit.formats.files import read_json, replacing, writing_text
from spoorkit.models.home import digest
from spoorkit.models.manifest import (
    FORMAT_VERSION,
    LamenessStage,
    Manifest,
    MeasurementStage,
    Stage,
)

MANIFEST = "pack.json"
GALLERY, REPORT, METRICS = "gallery.sqlite", "report.html", "metrics.json"
# They travel with a pack but are no part of its hash.
COMPANIONS = (GALLERY, REPORT, METRICS)


@dataclass(frozen=True)
class Pack:
    folder: Path
    manifest: Manifest

    @classmethod
    def open(cls, folder: Path) -> Self:
        """Read the manifest, and check every file against it."""
        manifest = read_manifest(folder)
        for name, expected in manifest.files.items():
            if not (folder / name).is_file() or digest(folder / name) != expected:
                raise SpoorkitError(
                    f"The pack '{manifest.name}' is damaged: {name} is missing or changed. "
                    "Copy it again or, if it is installed, add it again with --replace."
                )
        return cls(folder, manifest)

    @classmethod
    def seal(cls, folder: Path, **description: Any) -> Self:
        """Make a pack of the files in `folder`."""
        files = {
            path.name: digest(path) for path in sorted(folder.iterdir()) if path.name not in (MANIFEST, *COMPANIONS)
        }
        manifest = Manifest(**description, files=files)
        write_manifest(folder, manifest)
        return cls(folder, manifest)

    @property
    def id(self) -> str:
        """The name and the start of the hash, as results record it."""
        return f"{self.manifest.name}@{self.manifest.hash[:12]}"

    @property
    def graphs(self) -> list[Path]:
        stages = self.manifest.stages.values()
        return [
            self.folder / stage.graph for stage in stages if not isinstance(stage, LamenessStage | MeasurementStage)
        ]

    @property
    def file_names(self) -> list[str]:
        """All that travel with the pack."""
        companions = [name for name in COMPANIONS if (self.folder / name).is_file()]
        return list(dict.fromkeys([MANIFEST, *self.manifest.files, *companions]))

    def stages[S: Stage](self, kind: type[S]) -> list[S]:
        return [stage for stage in self.manifest.stages.values() if isinstance(stage, kind)]

    def stage[S: Stage](self, kind: type[S]) -> S:
        for stage in self.stages(kind):
            return stage
        raise SpoorkitError(f"The pack '{self.manifest.name}' has no {kind.model_fields['role'].default}.")

    def export(self, file: Path, keep_previous: bool = True) -> None:
        with (
            replacing(file, keep_previous) as scratch,
            zipfile.ZipFile(scratch, "w", strict_timestamps=False) as archive,
        ):
            for name in self.file_names:
                archive.write(self.folder / name, name)


def read_manifest(folder: Path) -> Manifest:
    path, what = folder / MANIFEST, "a pack's manifest"
    version = read_json(path, dict[str, Any], what, MAX_MANIFEST_BYTES).get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise SpoorkitError(f"This pack has format {version}, from a newer spoorkit. Upgrade spoorkit to use it.")
    return read_json(path, Manifest, what)


def write_manifest(folder: Path, manifest: Manifest) -> None:
    with writing_text(folder / MANIFEST) as stream:
        stream.write(manifest.model_dump_json(indent=1))


def unpack(source: Path, folder: Path) -> None:
    """Put a pack's file or folder into the empty `folder`. Files that are no part of a pack stay out."""
    if source.is_dir():
        for name in Pack.open(source).file_names:
            # No hash vouches for a companion, so a link could bring any of the user's files into the pack.
            if name in COMPANIONS and (source / name).is_symlink():
                raise SpoorkitError(f"{source / name} is a link to another file. Put the file itself there.")
            shutil.copyfile(source / name, folder / name)
        return
    with open_model_zip(source) as archive:
        root = _root_in(archive)
        if root is None:
            raise SpoorkitError(f"{source} is a zip file, but not of one pack. A pack has a {MANIFEST}.")

        def extract(name: str) -> None:
            with archive.open(root + name) as packed, (folder / name).open("wb") as file:
                shutil.copyfileobj(packed, file)

        if archive.getinfo(root + MANIFEST).file_size > MAX_MANIFEST_BYTES:
            raise SpoorkitError(f"{source} has a {MANIFEST} over the limit of {MAX_MANIFEST_BYTES // 10**6} MB.")
        extract(MANIFEST)
        try:
            listed, members = read_manifest(folder).files, set(archive.namelist())
        except SpoorkitError as error:
            raise SpoorkitError(str(error).replace(str(folder), str(source))) from error
        for name in (*listed, *COMPANIONS):
            if root + name in members:
                extract(name)
            elif name in listed:
                raise SpoorkitError(f"{source} lacks {name}, which is part of its pack. Export it again.")


def open_model_zip(file: Path) -> AbstractContextManager[zipfile.ZipFile]:
    """With room for the largest pack, and for the hidden twin that macOS adds to each of its files."""
    return open_zip(file, "pack file", MAX_PACK_BYTES, 2 * (MAX_PACK_FILES + len(COMPANIONS) + 2))


def _root_in(archive: zipfile.ZipFile) -> str | None:
    """A pack lies at the top of its file or, if Explorer or Finder zipped its folder, one level down."""
    roots = [name.removesuffix(MANIFEST) for name in archive.namelist() if re.fullmatch(r"([^/]+/)?pack\.json", name)]
    return "" if "" in roots else roots[0] if len(roots) == 1 else None
