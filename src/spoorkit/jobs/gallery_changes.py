"""Record and undo gallery changes. The history stores the affected sightings as a small gallery of their own."""

from collections import Counter
from collections.abc import Sequence

from spoorkit.core.errors import SpoorkitError
from spoorkit.core.reporter import SILENT
from spoorkit.formats.history_store import Version, VersionKind, open_history
from spoorkit.formats.scratch import open_scratch_directory
from spoorkit.individuals.gallery import open_gallery
from spoorkit.jobs.identifier import Identifier, embedder_digest, locate_pack, open_identifier
from spoorkit.jobs.paths import StrPath
from spoorkit.models.pack import GALLERY

_KIND_AFTER_UNDO: dict[VersionKind, VersionKind] = {
    "enrolment": "undone enrolment",
    "removal": "undone removal",
    "undone enrolment": "enrolment",
    "undone removal": "removal",
}
_MAX_NOTE_NAMES = 5


def record_gallery_change(model: StrPath, identifier: Identifier, kind: VersionKind, keys: Sequence[str]) -> None:
    """Save the sightings with `keys`, which must be in the gallery now."""
    if not keys:
        return
    with open_scratch_directory() as scratch:
        with open_gallery(scratch / GALLERY, embedder_digest(identifier.pack), create=True) as change:
            identifier.gallery.copy_sightings(keys, change)
            counts = Counter(change.names().values())
        note = ", ".join(f"{name} ({count:,})" for name, count in counts.most_common(_MAX_NOTE_NAMES))
        if len(counts) > _MAX_NOTE_NAMES:
            note += f" and {len(counts) - _MAX_NOTE_NAMES:,} more"
        with open_history() as history:
            history.add_files(history.add_version(locate_pack(model), kind, note), {GALLERY: scratch / GALLERY})


def undo_gallery_change(model: StrPath, change: int | None = None) -> Version:
    """Undo an enrolment or a removal, and return its record. Later changes stay.

    Args:
        model: The identifier pack.
        change: An id from `list_versions`, which may be from a copy of the pack at another path. An undone change is
            applied again. The default is the pack's latest change that is not undone.
    """
    version = _select_change(model, change)
    with open_identifier(model, "cpu", SILENT, changing=True) as identifier, open_scratch_directory() as scratch:
        with open_history() as history:
            history.extract_file(history.list_files(version.id)[0], scratch / GALLERY)
        with open_gallery(scratch / GALLERY, embedder_digest(identifier.pack)) as saved:
            saved_names, current_names = saved.names(), identifier.gallery.names()
            if version.kind in ("enrolment", "undone removal"):
                identifier.gallery.remove([key for key, name in saved_names.items() if current_names.get(key) == name])
            else:
                saved.copy_sightings(saved_names, identifier.gallery)
    with open_history() as history:
        history.set_kind(version.id, _KIND_AFTER_UNDO[version.kind])
    return version


def _select_change(model: StrPath, change: int | None) -> Version:
    with open_history() as history:
        versions = [version for version in history.list_versions() if version.kind in _KIND_AFTER_UNDO]
    location = locate_pack(model)
    for version in versions:
        is_latest = change is None and version.path == location and version.kind in ("enrolment", "removal")
        if is_latest or version.id == change:
            return version
    subject = f"to undo in {location}" if change is None else f"with the id {change}"
    raise SpoorkitError(f"There is no enrolment or removal {subject}. See: spoorkit history list")
