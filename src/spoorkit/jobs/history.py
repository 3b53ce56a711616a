"""List, restore and delete the previous versions of results and packs."""

import shutil
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

from spoorkit.core.errors import SpoorkitError
from spoorkit.formats.files import is_free, replacing
from spoorkit.formats.history import begin_directory_version, replace_directory, resolve_location
from spoorkit.formats.history_store import StoredFile, Version, open_history
from spoorkit.formats.scratch import open_scratch_directory
from spoorkit.jobs.paths import StrPath
from spoorkit.models.home import packs_folder
from spoorkit.models.pack import MANIFEST


def list_versions(path: StrPath | None = None) -> list[Version]:
    """Return the saved versions, newest first: all of them, or those that hold `path` or something below it."""
    with open_history() as history:
        versions = history.list_versions()
    if path is None:
        return versions
    location = resolve_location(Path(path))
    return [version for version in versions if version.path.is_relative_to(location) or _find_file(version, location)]


def restore_version(version: int | StrPath, *, out: StrPath | None = None) -> Path:
    """Restore a previous version, and return its path. What it replaces is saved as a new version.

    Args:
        version: An id from `list_versions`, or a path, which selects its latest version.
        out: A new path to restore to, in place of the original one.
    """
    selected = _select_version(version)
    files = _collect_files(selected)
    if not isinstance(version, int) and (file := _find_file(selected, location := resolve_location(Path(version)))):
        selected, files = replace(selected, path=location, kind="file"), [file._replace(name=".")]
    if selected.kind not in ("file", "files", "pack"):
        raise SpoorkitError(
            f"Version {selected.id} is a gallery change. "
            f'Undo it with: spoorkit gallery "{selected.path}" --undo --change {selected.id}'
        )
    target = Path(out) if out else selected.path
    if out and target.exists() and (selected.kind == "file" or not is_free(target)):
        raise SpoorkitError(f"{out} exists. Restore to a new path.")
    if selected.kind == "pack" and not (is_free(target) or (target / MANIFEST).is_file()):
        raise SpoorkitError(f"{target} exists, and is not a pack. Restore to a new path with --out.")
    with open_scratch_directory(target.absolute().parent) as scratch:
        extracted = scratch / "restored"
        if selected.kind == "files" and out and selected.path.is_dir():  # the files that were never replaced
            shutil.copytree(selected.path, extracted)
        with open_history() as history:
            for file in files:
                history.extract_file(file, extracted / file.name)
        if selected.kind == "pack" or (selected.kind == "files" and out):
            replace_directory(extracted, target)
            return target
        if selected.kind == "files":
            begin_directory_version(target)
        for file in files:
            with replacing(target / file.name) as replacement:
                shutil.move(extracted / file.name, replacement)
    return target


def restore_model(name: str) -> Path:
    """Reinstall the pack that was last removed or replaced under `name`, with its gallery. Return its directory."""
    versions = [version for version in list_versions(packs_folder() / name) if version.kind == "pack"]
    if not versions:
        raise SpoorkitError(f"No pack named '{name}' was removed or replaced. See: spoorkit history list")
    return restore_version(versions[0].id)


def delete_versions(version: int | StrPath | None = None, *, older_than_days: float | None = None) -> int:
    """Permanently delete saved versions, and return their count.

    Args:
        version: An id, or a path, which selects all versions of it and of everything below it.
        older_than_days: Delete only older versions. Without `version`, it applies to the whole history.
    """
    if version is None and older_than_days is None:
        raise SpoorkitError("Give a version's id, a path or --older-than-days. For everything: --older-than-days 0")
    versions = [_select_version(version)] if isinstance(version, int) else list_versions(version)
    if older_than_days is not None:
        if not 0 <= older_than_days <= 36_500:
            raise SpoorkitError(f"older_than_days must be from 0 to 36,500, not {older_than_days}.")
        cutoff = datetime.now(UTC) - timedelta(days=older_than_days)
        versions = [candidate for candidate in versions if candidate.saved_at <= cutoff]
    location = None if version is None or isinstance(version, int) else resolve_location(Path(version))
    single_files = {candidate.id: location and _find_file(candidate, location) for candidate in versions}
    with open_history() as history:
        for version_id, file in single_files.items():
            history.delete_files(version_id, [file.name]) if file else history.delete_version(version_id)
    return len(versions)


def _select_version(version: int | StrPath) -> Version:
    location = None if isinstance(version, int) else resolve_location(Path(version))
    for candidate in list_versions():
        is_exact = candidate.path == location and candidate.kind in ("file", "files", "pack")
        if candidate.id == version or is_exact or (location and _find_file(candidate, location)):
            return candidate
    raise SpoorkitError(f"The history has no version '{version}'. See: spoorkit history list")


def _find_file(version: Version, location: Path) -> StoredFile | None:
    """Return the entry for `location`, if `version` is of an output directory and holds that file."""
    if version.kind != "files" or not location.is_relative_to(version.path):
        return None
    name = location.relative_to(version.path).as_posix()
    with open_history() as history:
        return next((file for file in history.list_files(version.id) if file.name == name), None)


def _collect_files(version: Version) -> list[StoredFile]:
    """Return the files of `version`. In an output directory, one that it lacks comes from the next version with it."""
    version_ids = [version.id]
    if version.kind == "files":
        later = (other for other in list_versions(version.path) if other.kind == "files" and other.id >= version.id)
        version_ids = [other.id for other in later if other.path == version.path]
    with open_history() as history:
        return list({file.name: file for version_id in version_ids for file in history.list_files(version_id)}.values())
