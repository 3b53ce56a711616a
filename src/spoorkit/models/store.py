"""The packs installed on this machine."""

import re
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from spoorkit.core.errors import SpoorkitError
from spoorkit.formats.files import is_free
from spoorkit.formats.history import replace_directory
from spoorkit.formats.scratch import open_scratch_directory
from spoorkit.models.home import cache_folder, digest, packs_folder
from spoorkit.models.manifest import NAME_PATTERN, Manifest
from spoorkit.models.pack import GALLERY, MANIFEST, Pack, read_manifest, unpack, write_manifest


def is_installed(name: str) -> bool:
    return bool(re.fullmatch(NAME_PATTERN, name)) and (packs_folder() / name / MANIFEST).is_file()


def installed() -> list[Manifest]:
    """The manifests that can be read; one damaged pack does not hide the others."""
    manifests = []
    for name in sorted(path.name for path in packs_folder().glob("*") if is_installed(path.name)):
        with suppress(SpoorkitError):  # named as its folder is, in case that was copied here by hand
            manifests.append(read_manifest(packs_folder() / name).model_copy(update={"name": name}))
    return manifests


def open_pack(name_or_path: str) -> Pack:
    """Open an installed pack by name, or a pack's folder or file."""
    path = Path(name_or_path)
    is_folder = (path / MANIFEST).is_file()
    if is_installed(name_or_path):
        pack = Pack.open(packs_folder() / name_or_path)
        if is_folder and read_manifest(path).hash != pack.manifest.hash:
            raise SpoorkitError(
                f"'{path}' is both an installed pack and another pack's folder here. For the folder, write ./{path}, "
                f"or install it with: spoorkit models add ./{path} --replace. For the other, rename the folder."
            )
        return pack
    if is_folder:
        return Pack.open(path)
    if path.is_file():
        return _open_file(path)
    raise _no_such_pack(name_or_path)


def _open_file(file: Path) -> Pack:
    """It is unpacked into the cache once, and again if that copy has been damaged."""
    unpacked = cache_folder("unpacked") / digest(file)[:20]
    with FileLock(unpacked.with_suffix(".lock")):
        with suppress(SpoorkitError):
            return Pack.open(unpacked)
        shutil.rmtree(unpacked, ignore_errors=True)
        with open_scratch_directory(unpacked.parent) as scratch:
            unpack(file, scratch)
            manifest = Pack.open(scratch).manifest
            scratch.rename(unpacked)
    return Pack(unpacked, manifest)


def install(fill: Callable[[Path], object], name: str | None = None, replace: bool = False) -> Pack:
    """Install the pack that `fill` writes into an empty folder. After a failure, the store is as it was."""
    if name is not None and not re.fullmatch(NAME_PATTERN, name):
        raise SpoorkitError(f"'{name}' cannot name a pack. Use letters from A to Z, digits, '.', '_' and '-'.")
    with open_scratch_directory(packs_folder()) as scratch:
        (new := scratch / "new").mkdir()
        fill(new)
        manifest = Pack.open(new).manifest
        manifest = manifest.model_copy(update={"name": name or manifest.name})
        write_manifest(new, manifest)
        target = packs_folder() / manifest.name
        with FileLock(packs_folder() / ".lock"):
            if not (is_installed(target.name) or is_free(target)):
                raise SpoorkitError(f"{target} is in the way, and is not a pack. Give this pack another --name.")
            is_lossless = is_equivalent(Pack(new, manifest), target)
            if is_installed(target.name) and not (replace or is_lossless):
                raise name_taken(manifest.name)
            _replace_pack(new, target, keep_previous=not is_lossless and is_installed(target.name))
    return Pack(target, manifest)


def is_equivalent(new: Pack, old: Path) -> bool:
    """Whether `new` has the hash of the pack in the directory `old`, and its gallery if it has one."""
    with suppress(SpoorkitError, FileNotFoundError):
        keeps_gallery = not (old / GALLERY).exists() or digest(old / GALLERY) == digest(new.folder / GALLERY)
        return keeps_gallery and read_manifest(old).hash == new.manifest.hash
    return False


def remove(name: str, keep_previous: bool = True) -> None:
    if not is_installed(name):
        raise _no_such_pack(name)
    own: set[str] = set()
    with suppress(SpoorkitError):
        own.update(read_manifest(packs_folder() / name).files.values())
    with FileLock(packs_folder() / ".lock"):
        _replace_pack(None, packs_folder() / name, keep_previous)
    for file_digest in own.difference(*(other.files.values() for other in installed())):
        forget_compiled(file_digest)


def _replace_pack(source: Path | None, target: Path, keep_previous: bool) -> None:
    try:
        replace_directory(source, target, keep_previous)
    except PermissionError as error:
        raise SpoorkitError(
            f"The pack '{target.name}' is in use or protected, and was left as it is. Stop what uses it, and try again."
        ) from error


def forget_compiled(graph_digest: str) -> None:
    shutil.rmtree(cache_folder("compiled") / graph_digest[:20], ignore_errors=True)


def name_taken(name: str) -> SpoorkitError:
    return SpoorkitError(f"Another pack is installed as '{name}'. Give this one a --name, or pass --replace.")


def _no_such_pack(name: str) -> SpoorkitError:
    names = ", ".join(manifest.name for manifest in installed()) or "none"
    return SpoorkitError(f"'{name}' is not an installed pack, a pack's folder or a pack's file. Installed: {names}.")
