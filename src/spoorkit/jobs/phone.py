"""A photo from the phone page: identified on the hub, and entered like a device's capture."""

import threading
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from spoorkit.cameratrap.place import Place
from spoorkit.core.errors import MediaError, SpoorkitError
from spoorkit.core.observations import Media
from spoorkit.core.reporter import SILENT
from spoorkit.formats.device_messages import Report
from spoorkit.formats.files import file_stamp, safe_name
from spoorkit.jobs.arrivals import Arrival, enter, mark_kept
from spoorkit.jobs.examiner import Examiner
from spoorkit.media.discover import is_video
from spoorkit.media.fingerprint import compute_fingerprint
from spoorkit.models import store
from spoorkit.models.manifest import ClassifierStage, EmbedderStage
from spoorkit.models.pack import GALLERY
from spoorkit.project.field_sites import Sender
from spoorkit.project.store import Project


class PhonePhoto(NamedTuple):
    content: bytes
    name: str
    taken_at: datetime | None
    position: tuple[float, float] | None
    """The phone's own clock and position, for a photo whose tags have none."""


def phone_packs() -> list[str]:
    """The installed packs that name what is in a photo; identifiers first."""
    packs = [
        pack
        for pack in store.installed()
        if any(isinstance(stage, ClassifierStage | EmbedderStage) for stage in pack.stages.values())
        and pack.task in ("identification", "classification", "cameratrap")
    ]
    return [pack.name for pack in sorted(packs, key=lambda pack: pack.task != "identification")]


class Phones:
    """Keeps the last pack loaded between photos."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._version: object = None
        self._examiner = Examiner(None, Place(), SILENT)

    def add(self, project: Project, author: str, photo: PhonePhoto, model: str | None) -> tuple[int, Report]:
        """Gives its media id, once it is safely stored. A pack that has since been removed leaves it unlabelled."""
        with project.scratch() as scratch:
            (path := scratch / "photo").write_bytes(photo.content)
            if is_video(name := safe_name(photo.name)):
                raise MediaError("This page takes photos, not videos.")
            with self._lock:
                files = [Media(name, str(path))]
                try:
                    examiner = self._load(model if model in phone_packs() else None)
                    examiner.forget()
                    (found,) = examiner(files)
                except SpoorkitError as error:  # the photo is still worth keeping
                    (found,) = self._load(None)(files)
                    found = replace(found, error=found.error or f"the model failed: {error}")
            if found.capture is None:
                raise MediaError(f"This photo cannot be used: {found.error}.")
            fingerprint = compute_fingerprint(str(path))
            report = found.report(
                sha256=fingerprint.sha256,
                size=len(photo.content),
                captured_at=found.capture.captured_at or photo.taken_at,
                position=found.capture.position or photo.position,
            )
            project.kept.put(report.sha256, path)
        with project.write() as write:
            sender = Sender(f"phone of {author}", f"phone of {author}", author=author)
            media_id = enter(write, [Arrival(sender, report, fingerprint=fingerprint)])[report.sha256].id
            mark_kept(write, [media_id])
        return media_id, report

    def _load(self, model: str | None) -> Examiner:
        pack = store.open_pack(model) if model else None
        version = pack and (pack.id, file_stamp(str(pack.folder / GALLERY)))
        if version != self._version or self._examiner.is_closed:
            self._examiner.close()
            self._examiner, self._version = Examiner(pack, Place(), SILENT), version
        return self._examiner
