"""Save the previous version of a result or pack before it is replaced or removed."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from itertools import count
from pathlib import Path

from spoorkit.core.errors import SpoorkitError
from spoorkit.core.options import PROJECT_FILE
from spoorkit.formats.directories import get_cache_directory
from spoorkit.formats.history_store import VersionKind, open_history
from spoorkit.formats.scratch import is_scratch_name, make_scratch_path, remove_path

logger = logging.getLogger("spoorkit.history")
"""Logs one INFO record for each saved version. The command line prints them."""
_directory_versions: dict[Path, int | None] = {}
"""For each output directory, the version that collects what the current command replaces in it."""


def resolve_location(path: Path) -> Path:
    """Return the absolute path under which versions are stored. A symlink at the last component is not followed."""
    return path.resolve() if path.is_dir() else path.parent.resolve() / path.name


def begin_directory_version(directory: Path) -> None:
    """Group the files that are replaced below `directory` from now on into one version."""
    _directory_versions[directory.resolve()] = None


@contextmanager
def preserve_previous(path: Path) -> Iterator[None]:
    """Save the file or pack directory at `path`, which the block must replace or remove.

    If the block raises, the saved version is discarded. If the history cannot be written, as on a full disk, `path` is
    renamed to a visible sibling instead. Caches, scratch files, symlinks and empty paths are not saved.
    """
    if path.is_symlink() or not _has_content(path) or _is_disposable(location := resolve_location(path)):
        yield
        return
    group = (
        None if path.is_dir() else next((parent for parent in location.parents if parent in _directory_versions), None)
    )
    root = group or location
    files = filter(Path.is_file, location.rglob("*")) if path.is_dir() else [location]
    sources = {file.relative_to(root).as_posix(): file for file in files}
    kind: VersionKind = "files" if group else "pack" if path.is_dir() else "file"
    version_id = None
    try:
        version_id, is_new = _save_files(root, kind, sources)
    except (OSError, SpoorkitError) as error:
        cause = str(error)
    if version_id is None:
        with _rename_to_sibling(path, cause):
            yield
        return
    try:
        yield
    except OSError:  # not KeyboardInterrupt, which can arrive after the replacement
        with suppress(OSError, SpoorkitError), open_history() as history:
            history.delete_files(version_id, sources)
        raise
    if is_new:
        logger.info("The previous %s was saved. To get it back: spoorkit history restore %d", root.name, version_id)


def remove_result(path: Path) -> None:
    """Delete a result file, if it exists, and keep it in the history."""
    with preserve_previous(path):
        path.unlink(missing_ok=True)


def replace_directory(source: Path | None, target: Path, keep_previous: bool = True) -> None:
    """Rename `source` to `target`, or with None remove `target`. After an error, `target` is unchanged.

    Raises:
        PermissionError: On Windows, a program has a file in `target` open.
    """
    previous = make_scratch_path(target.parent)  # a rename needs no free space, unlike a scratch directory
    with preserve_previous(target) if keep_previous else nullcontext():
        if target.exists():
            target.rename(previous)
        try:
            if source:
                source.rename(target)
        except BaseException:
            if previous.exists() and not target.exists():
                previous.rename(target)
            raise
    remove_path(previous)


def _save_files(root: Path, kind: VersionKind, sources: dict[str, Path]) -> tuple[int, bool]:
    """Return the id of the version that holds `sources`, and whether it is new."""
    with open_history() as history:
        version_id = _directory_versions.get(root) if kind == "files" else None
        is_new = False
        if version_id is None or not history.can_extend(version_id, root, sources):
            history.expire_versions()
            version_id, is_new = history.add_version(root, kind), True
        history.add_files(version_id, sources)
    if kind == "files":
        _directory_versions[root] = version_id
    return version_id, is_new


@contextmanager
def _rename_to_sibling(path: Path, cause: str) -> Iterator[None]:
    siblings = (path.with_stem(f"{path.stem}-previous-{number}") for number in count(1))
    sibling = path.rename(next(sibling for sibling in siblings if not sibling.exists()))
    try:
        yield
    except OSError:
        sibling.rename(path)
        raise
    logger.warning("The previous %s was renamed to %s, because the history cannot be written: %s", path, sibling, cause)


def _has_content(path: Path) -> bool:
    return any(path.iterdir()) if path.is_dir() else path.is_file() and path.stat().st_size > 0


def _is_disposable(location: Path) -> bool:
    is_in_project_cache = any(
        parent.name == "cache" and (parent.parent / PROJECT_FILE).is_file() for parent in location.parents
    )
    is_in_user_cache = location.is_relative_to(get_cache_directory().resolve())
    return is_in_project_cache or is_in_user_cache or any(map(is_scratch_name, location.parts))
