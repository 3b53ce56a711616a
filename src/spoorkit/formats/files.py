"""Reading text and JSON, and writing files so that nothing is lost: not by a crash, and not by a careless name."""

import errno
import filecmp
import hashlib
import locale
import os
import re
import secrets
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import TextIO

from bs4.dammit import EncodingDetector, UnicodeDammit
from pydantic import TypeAdapter, ValidationError

from spoorkit.core.errors import SpoorkitError, WriteError
from spoorkit.core.limits import MAX_NESTING, MAX_TABLE_BYTES
from spoorkit.formats.history import begin_directory_version, preserve_previous
from spoorkit.formats.scratch import make_scratch_path, remove_stale_scratch

OUTPUT_MARKER = ".spoorkit-output"
"""Marks a folder that spoorkit made, and holds its purpose. A later run does not take such a folder for input."""
TOO_DEEP = f"it is nested deeper than the limit of {MAX_NESTING} levels"
_WINDOWS_DEVICE = re.compile(r"(?i)(con|prn|aux|nul|com\d|lpt\d) *(\..*)?")
# Room is left for a suffix, within the 255 bytes that disks allow.
_NAME_LETTERS, _NAME_BYTES = 100, 200


def require_file(path: Path, max_bytes: int = MAX_TABLE_BYTES) -> Path:
    if not path.is_file():
        raise SpoorkitError(f"{path} is not a file. Check the path.")
    if path.stat().st_size > max_bytes:
        raise SpoorkitError(f"{path} is larger than the limit of {max_bytes / 10**6:,g} MB.")
    return path


def read_text(path: Path, max_bytes: int = MAX_TABLE_BYTES) -> str:
    return decoded(require_file(path, max_bytes).read_bytes())


def decoded(content: bytes) -> str:
    """Text as editors and spreadsheets save it. XML may name its encoding, and Excel's CSV is in the computer's own."""
    encodings = ["utf-8", EncodingDetector.find_declared_encoding(content) or locale.getencoding(), "cp1252"]
    return (content and UnicodeDammit(content, user_encodings=encodings).unicode_markup) or ""


def read_lines(path: Path) -> list[str]:
    """The lines that are not empty, trimmed."""
    return [line.strip() for line in read_text(path).splitlines() if line.strip()]


def read_json[T](path: Path, shape: type[T], what: str, max_bytes: int = MAX_TABLE_BYTES) -> T:
    return parse_json(read_text(path, max_bytes), path, shape, what)


def parse_json[T](text: str, path: Path, shape: type[T], what: str) -> T:
    try:
        return TypeAdapter(shape).validate_json(text)
    except ValidationError as error:
        problem = first_problem(error)
        raise SpoorkitError(f"{path} is not {what}: {TOO_DEEP if 'recursion limit' in problem else problem}") from error


def first_problem(error: ValidationError) -> str:
    problem = error.errors(include_url=False, include_input=False)[0]
    place = ".".join(map(str, problem["loc"]))
    return f"{place}: {problem['msg']}" if place else problem["msg"]


def sha256_of(path: Path) -> str:
    with path.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def file_stamp(location: str) -> tuple[int, int] | None:
    """Changes when the file does. None for a URL or a missing file."""
    status = _status(location)
    return status and (status.st_size, status.st_mtime_ns)


def _status(location: str | Path) -> os.stat_result | None:
    with suppress(OSError, ValueError):
        return os.stat(location)  # noqa: PTH116  (a Path for each of a million files is slow)
    return None


@contextmanager
def replacing(path: Path, keep_previous: bool = True) -> Iterator[Path]:
    """Yield a scratch path, which is flushed and atomically renamed to `path` if the block succeeds.

    With `keep_previous`, an existing file with different content is saved in the history first. If another program
    has `path` open, as Excel does on Windows, the new file is kept under another name and WriteError is raised.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = make_scratch_path(path.parent, path.suffix)
    try:
        yield scratch
        with scratch.open("r+b") as written:
            os.fsync(written.fileno())
        _keep_private(path, scratch)
        try:
            is_saved = keep_previous and path.is_file() and not has_same_content(scratch, path)
            with preserve_previous(path) if is_saved else nullcontext():
                scratch.replace(path)
        except PermissionError as error:
            kept = scratch.replace(path.with_stem(f"{path.stem}-{secrets.token_hex(6)}"))
            advice = f"It may be open in another program. The new file was saved as {kept.name} beside it."
            raise WriteError(error.errno, f"{path} cannot be replaced. {advice}") from error
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT) or str(error.filename) == str(scratch):
            raise _unwritable(path, error) from error
        raise
    finally:
        with suppress(OSError):  # which would hide the real cause
            scratch.unlink()


def has_same_content(source: Path, other: Path) -> bool:
    """Compare bytes. Size and time are not enough: two cameras whose clocks were never set can agree in both."""
    filecmp.clear_cache()
    return other.is_file() and filecmp.cmp(source, other, shallow=False)


def _keep_private(old: Path, new: Path) -> None:
    """A file that its owner has closed to others stays so. Some disks have no permissions."""
    with suppress(OSError):
        new.chmod(new.stat().st_mode & (old.stat().st_mode | 0o700))


def _unwritable(path: Path, error: OSError) -> WriteError:
    return WriteError(error.errno, f"{path} cannot be written: {error.strerror}. Nothing was replaced.")


@contextmanager
def writing_text(path: Path, keep_previous: bool = True) -> Iterator[TextIO]:
    """`replacing`, as a UTF-8 stream. Bytes of a file name that are not text are written as escapes."""
    with (
        replacing(path, keep_previous) as scratch,
        scratch.open("w", encoding="utf-8", errors="backslashreplace", newline="") as stream,
    ):
        yield stream


def write_secret(path: Path, text: str) -> None:
    """A file that only its owner can read."""
    with replacing(path, keep_previous=False) as scratch:
        scratch.touch(0o600)
        scratch.write_text(text, "utf-8")


def sync_folder(folder: Path) -> None:
    """Make the names in a folder survive a power cut. Windows has no call for it."""
    if sys.platform != "win32":
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)


def refuse_overwriting(out: Path | None, inputs: Iterable[str | Path | None]) -> None:
    """Before the work starts, make sure that the file `out` can be written, and is none of `inputs` by any name."""
    if out is None:
        return
    if existing := _status(out):
        if any(path and _same_file(existing, _status(path)) for path in inputs):
            raise SpoorkitError(f"{out} is an input of this run. Choose another name for the output.")
        if not out.is_file():
            raise SpoorkitError(f"{out} is a folder or a device, so it cannot be written over. Name a file.")
    try:
        if existing:
            out.open("r+b").close()
        # Not with tempfile, which on Windows tries for ever in a folder that it may not write to.
        directory = next(folder for folder in out.absolute().parents if folder.exists())
        remove_stale_scratch(directory)
        trial = make_scratch_path(directory)
        trial.touch()
        trial.unlink()
    except OSError as error:
        advice = "Close it if it is open in another program, or choose" if existing else "Choose"
        raise SpoorkitError(f"{out} cannot be written: {error.strerror}. {advice} another place.") from error


def _same_file(one: os.stat_result, other: os.stat_result | None) -> bool:
    """Some network drives give every file the same number, so size and time must agree as well."""
    if other is None or not os.path.samestat(one, other):
        return False
    return (one.st_size, one.st_mtime_ns) == (other.st_size, other.st_mtime_ns)


def is_clutter(name: str) -> bool:
    """Whether it is one of the files that Finder and Explorer leave in a folder."""
    return name.lower() in (".ds_store", "thumbs.db", "desktop.ini") or name.startswith("._")


def is_free(folder: Path) -> bool:
    """Whether it is missing, or empty but for clutter."""
    return not folder.exists() or (folder.is_dir() and all(is_clutter(entry.name) for entry in folder.iterdir()))


def claim_folder(folder: Path, purpose: str, inputs: Iterable[Path] = ()) -> None:
    """Make or take a folder for outputs, unless it holds an input or spoorkit did not make it for this purpose."""
    marker, existing = folder / OUTPUT_MARKER, _status(folder)
    places = (place for path in map(Path.resolve, inputs) for place in (path, *path.parents))
    if existing and any(_same_file(existing, _status(place)) for place in places):
        raise SpoorkitError(f"{folder} holds the input, so the {purpose} cannot go there. Choose a new folder.")
    remove_stale_scratch(folder)
    begin_directory_version(folder)
    if marker.is_file() and marker.read_bytes() == purpose.encode():
        return
    if not is_free(folder):
        problem = "has other files in it" if folder.is_dir() else "is a file"
        raise SpoorkitError(f"{folder} {problem}. Choose a new or empty folder for the {purpose}.")
    folder.mkdir(parents=True, exist_ok=True)
    marker.write_bytes(purpose.encode())


def safe_name(text: str) -> str:
    """Text as one file or folder name that every system accepts."""
    name = re.sub(r'[\x00-\x1f<>:"/\\|?*\ud800-\udfff]', "_", text).strip(" .")[:_NAME_LETTERS]
    name = name.encode()[:_NAME_BYTES].decode(errors="ignore").rstrip(" .")
    return f"_{name}" if not name or _WINDOWS_DEVICE.fullmatch(name) else name
