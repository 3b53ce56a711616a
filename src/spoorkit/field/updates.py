"""Models over the air: check the hub's signature, fetch what is missing, try it, switch, and go back on failure.

The outbox's notes name the release in use and the one before it, so a switch is one transaction.
"""

import shutil
import threading
from contextlib import suppress
from pathlib import Path

from spoorkit.cameratrap.place import Place
from spoorkit.core.errors import SpoorkitError
from spoorkit.core.reporter import SILENT, Reporter
from spoorkit.field.outbox import RESERVE_BYTES, Outbox, OutboxError
from spoorkit.formats.device_config import DeviceConfig
from spoorkit.formats.device_messages import Offer, Release, ReleaseFile, Wanted
from spoorkit.formats.files import replacing, sha256_of, sync_folder
from spoorkit.formats.hub_keys import verified
from spoorkit.formats.parts import Part
from spoorkit.jobs.examiner import Examiner
from spoorkit.models.home import cache_folder, digest
from spoorkit.models.pack import Pack

_MOST_DAMAGES = _MOST_TRIALS = 3


class Updates:
    def __init__(self, config: DeviceConfig, outbox: Outbox, own: Pack | None, reporter: Reporter) -> None:
        """`own` is the pack that the device was started with, which runs until the hub assigns one."""
        self._config, self._outbox, self._own, self._reporter = config, outbox, own, reporter
        self._folder, self._lock = outbox.folder / "models", threading.RLock()
        self.offered, self.active = (int(outbox.note(name) or 0) for name in ("offered", "active"))
        self.problem = outbox.note("model_problem")
        self.pending = Release.model_validate_json(text) if (text := outbox.note("pending")) else None
        self._missing: list[ReleaseFile] | None = None
        self._damages = 0

    def pack(self) -> Pack | None:
        return Pack.open(self._folder / str(self.active)) if self.active else self._own

    def consider(self, offer: Offer) -> None:
        with self._lock:
            try:
                release = verified(offer, self._config.hub_key, self._config.device)
            except SpoorkitError as error:
                self._complain(f"A model was refused: {error}.")
                return
            if release.serial > self.offered:  # an older one, played again, is no way to downgrade
                self._outbox.save_notes(
                    offered=str(release.serial), pending=release.model_dump_json(), model_problem=""
                )
                self.offered, self.pending, self.problem = release.serial, release, ""
                self._missing, self._damages = None, 0
                self._reporter.say(f"Fetching {release.model}, which the hub has assigned.")

    def wanted(self, length: int) -> Wanted | None:
        with self._lock:
            if self.pending and self._missing is None:
                self._missing = [file for file in self.pending.files if not self._local(file)]
                needed = sum(file.size - self._part(file).have for file in self._missing)
                needed += sum(file.size for file in self.pending.files) + RESERVE_BYTES
                if shutil.disk_usage(self._outbox.folder).free < needed:
                    self._abandon(f"it needs {needed // 10**6:,} MB of free disk")
            if not (self.pending and self._missing):
                return None
            part = self._part(self._missing[0])
            return Wanted(sha256=part.sha256, offset=part.have, length=length)

    def add(self, wanted: Wanted, content: bytes) -> None:
        with self._lock:
            if not (self.pending and self._missing and self._missing[0].sha256 == wanted.sha256):
                return
            part = self._part(self._missing[0])
            try:
                whole = part.add(wanted.offset, content)
            except OSError as error:
                self._abandon(error.strerror or str(error))
                return
            if whole and part.checks_out():
                self._missing = [file for file in self._missing if file.sha256 != part.sha256]
            elif whole or not content:
                self._damages += 1
                if self._damages >= _MOST_DAMAGES:
                    self._abandon("the hub's files are missing, or are not those that it signed for")

    @property
    def is_fetched(self) -> bool:
        return self.pending is not None and self._missing == []

    def install(self) -> None:
        """Once it `is_fetched`. Whatever goes wrong, the pack in use stays in use."""
        with self._lock:
            if not (release := self.pending) or not self.is_fetched:
                return
        folder = self._folder / str(release.serial)
        try:
            for file in release.files:
                with replacing(folder / file.name, keep_previous=False) as scratch:
                    shutil.copyfile(self._local(file) or self._part(file).path, scratch)
                    if sha256_of(scratch) != file.sha256:
                        raise SpoorkitError(f"{file.name} is damaged")
            for made in (folder, self._folder, self._outbox.folder):
                sync_folder(made)
            self._try(release, folder)
            problem = ""
        except OutboxError:
            raise
        except Exception as error:  # whatever a pack does, the device must go on
            problem = str(error) or type(error).__name__
        with self._lock:
            if self.pending is not release:  # a newer one was assigned meanwhile
                return
            if problem:
                self._abandon(problem)
                return
            self._outbox.save_notes(active=str(release.serial), previous=str(self.active), pending="")
            self.active, self.pending = release.serial, None
            self._tidy()

    def _try(self, release: Release, folder: Path) -> None:
        """Trials are counted first, so that a pack which takes the device down does not do so for ever."""
        trials = [*self._outbox.note("trials").split(), str(release.serial)][-_MOST_TRIALS - 1 :]
        if trials.count(str(release.serial)) > _MOST_TRIALS:
            raise SpoorkitError("the device crashed, or ran out of memory, each time that it tried it")
        self._outbox.save_notes(trials=" ".join(trials))
        with Examiner(Pack.open(folder), Place(), SILENT, self._config.spare_memory) as examiner:
            examiner.try_out()

    def roll_back(self, cause: str) -> bool:
        """Go back to the pack before. False if the one in use did not come from the hub."""
        with self._lock:
            if not self.active:
                return False
            previous = int(self._outbox.note("previous") or 0)
            self._outbox.save_notes(active=str(previous), previous="")
            self.active = previous
            self._complain(f"The assigned model failed, so the one before it is back in use: {cause}")
            return True

    def _abandon(self, cause: str) -> None:
        assert self.pending
        self._outbox.save_notes(pending="")
        self._complain(f"{self.pending.model} was not switched to: {cause.rstrip('.')}.")
        self.pending = None
        self._tidy()

    def _complain(self, problem: str) -> None:
        if problem != self.problem:
            self._outbox.save_notes(model_problem=problem)
            self.problem = problem
            self._reporter.say(problem)

    def _part(self, file: ReleaseFile) -> Part:
        return Part(self._folder / "parts" / file.sha256, file.sha256, file.size)

    def _local(self, file: ReleaseFile) -> Path | None:
        """A file here with the same content, as the detector of a retrained pack is."""
        paths = [*self._folder.glob("*/*"), *(self._own.folder.iterdir() if self._own else ())]
        return next((path for path in paths if path.stat().st_size == file.size and digest(path) == file.sha256), None)

    def _tidy(self) -> None:
        """Keep only the release in use and the one before it."""
        keep = {str(self.active), self._outbox.note("previous")}
        kept = [folder for folder in self._folder.glob("*") if folder.name in keep]
        in_use = {digest(path) for folder in kept for path in folder.iterdir()}
        in_use |= set(self._own.manifest.files.values()) if self._own else set()
        for folder in set(self._folder.glob("*")) - set(kept):
            with suppress(OSError):
                for graph in {digest(path) for path in folder.glob("*.onnx")} - in_use:
                    shutil.rmtree(cache_folder("compiled") / graph[:20], ignore_errors=True)
                shutil.rmtree(folder)
