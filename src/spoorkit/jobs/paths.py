"""The paths that a job is given, and the rule that a result replaces only an earlier result."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from spoorkit.core.errors import SpoorkitError
from spoorkit.core.options import PROJECT_FILE
from spoorkit.formats.files import refuse_overwriting
from spoorkit.jobs.journal_paths import collect_legacy_journals
from spoorkit.media.discover import suffix_of

StrPath = str | Path
Inputs = StrPath | Sequence[StrPath]

# A mark, or signature, is a pattern in the start of a result, which another program drops when it saves the file.
# Each is defined beside its writer.
_MARKED_WITHIN, _TIFF_MARKED_WITHIN = 16_384, 64_000_000
"""In bytes. A TIFF's tags come after the list of its tiles."""


def as_paths(inputs: Inputs) -> list[Path]:
    return [Path(inputs)] if isinstance(inputs, str | Path) else [Path(path) for path in inputs]


def is_project(path: Path) -> bool:
    return (path / PROJECT_FILE).is_file()


def table_mark(header: Sequence[str]) -> bytes:
    """To the end of the line, so that a table to which the user has added a column is theirs."""
    return re.escape(",".join(header).encode()) + rb"\r?\n"


def has_mark(path: Path, mark: bytes) -> bool:
    is_tiff = suffix_of(path.name) in (".tif", ".tiff")
    with path.open("rb") as content:
        return bool(re.search(mark, content.read(_TIFF_MARKED_WITHIN if is_tiff else _MARKED_WITHIN)))


def check_output(out: Path, mark: bytes, inputs: Iterable[StrPath | None] = ()) -> None:
    """Before the work starts: `out` can be written, and is new, empty or an earlier result of its kind."""
    refuse_overwriting(out, inputs)
    collect_legacy_journals(out.parent)
    if out.exists() and out.stat().st_size and not has_mark(out, mark):
        raise SpoorkitError(
            f"{out} exists, and is not an earlier result of this command, or has been edited. "
            "Move it, or choose another output."
        )


def check_suffix(out: Path, *suffixes: str) -> None:
    if out.suffix.lower() not in suffixes:
        raise SpoorkitError(f"Name a file that ends in {' or '.join(suffixes)}, not {out}.")
