"""Watch a folder, say what is in each new file, and deliver both to the hub."""

import json
import os
import shutil
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import islice
from pathlib import Path

from spoorkit.cameratrap.events import camera_folder
from spoorkit.cameratrap.place import Place
from spoorkit.core.clock import DAY_S, to_seconds
from spoorkit.core.errors import SpoorkitError
from spoorkit.core.limits import MAX_CAPTURE_BYTES
from spoorkit.core.observations import Kind, Media
from spoorkit.core.reporter import SILENT, Reporter
from spoorkit.field.courier import Courier
from spoorkit.field.folder import Folder
from spoorkit.field.links import Link, open_link
from spoorkit.field.losses import LossMonitor
from spoorkit.field.outbox import Item, Outbox, OutboxError, Stage, open_outbox
from spoorkit.field.troubles import Troubles
from spoorkit.field.updates import Updates
from spoorkit.formats.device_config import DeviceConfig, read_config
from spoorkit.formats.device_messages import Status, compact, goes_by
from spoorkit.formats.files import file_stamp
from spoorkit.jobs.examiner import Examined, Examiner
from spoorkit.jobs.models import resolve_model
from spoorkit.media.discover import absolute
from spoorkit.models.home import packs_folder
from spoorkit.models.pack import Pack

_TAKEN_AT_ONCE, _MOST_EXAMINED_AT_ONCE, _BATCH_S = 64, 32, 1.0
_PAUSE_S, _RETRY_S, _RECOVER_EVERY_S = 0.05, 5, DAY_S
_MOST_CRASHES, _MOST_FAILURES = 4, 10_000
_CLOCK_WAS_SET_NS = 2 * DAY_S * 10**9
"""An earlier time comes from a clock that has just woken in 1970, and Windows cannot even convert it."""
_FIRST, _ORDINARY, _LAST = range(3)


@dataclass(frozen=True)
class Watched:
    delivered: int
    """Captures that the hub confirmed during this run."""
    waiting: int
    failures: dict[str, str]
    """Files that could not be read, which are still delivered, and files that could not be delivered."""


def watch(
    folder: str | Path,
    *,
    config: str | Path,
    model: str | Path | None = None,
    once: bool = False,
    outbox: str | Path | None = None,
    via: str | None = None,
    priority: Sequence[str] | None = None,
    keep_blanks: bool | None = None,
    remove_delivered: bool | None = None,
    country: str | None = None,
    admin1: str | None = None,
    stop: threading.Event | None = None,
    reporter: Reporter = SILENT,
) -> Watched:
    """Run a field device until Ctrl-C or `stop` or, with `once`, until the hub has confirmed all that is in `folder`.

    `model` runs until the hub assigns another. The options after `outbox` stand in for those in `config`.
    """
    choices = {"priority": priority, "keep_blanks": keep_blanks, "remove_delivered": remove_delivered}
    settings = read_config(Path(config), hub=via, country=country, admin1=admin1, **choices)
    if not Path(folder).is_dir():
        raise SpoorkitError(f"{folder} is not a folder. Check the path.")
    home = Path(outbox) if outbox else packs_folder().with_name("outboxes") / settings.device
    with closing(open_link(settings)) as link, open_outbox(absolute(home)) as opened:
        pack = resolve_model(model, reporter) if model else None
        agent = Agent(absolute(Path(folder)), settings, opened, link, pack, reporter)
        return agent.run(once, stop or threading.Event())


class Agent:
    """This thread takes and examines files, and the courier's sends them, so that neither waits for the other."""

    def __init__(
        self, folder: Path, config: DeviceConfig, outbox: Outbox, link: Link, pack: Pack | None, reporter: Reporter
    ) -> None:
        self._config, self._outbox, self._reporter, self._troubles = config, outbox, reporter, Troubles(reporter)
        self._place = Place.parse(config.country, config.admin1)
        self._folder = Folder(folder, outbox.stamp_of, config.patience_s, outbox.folder / "trying")
        self._updates = Updates(config, outbox, pack, reporter)
        self._courier = Courier(config, link, outbox, self._updates, self._troubles, self._status)
        self._failures: dict[str, str] = {}
        self._losses = LossMonitor(outbox, self._troubles)
        self._losses.check()
        self._batch, self._recover_at = 1, time.monotonic() + _RECOVER_EVERY_S
        self._examiner = self._load_model()

    def run(self, once: bool, stop: threading.Event) -> Watched:
        self._reporter.say(f"Watching {self._folder.path}, and sending to {self._config.address}.")
        over, sending = threading.Event(), Future[None]()

        def send() -> None:
            try:
                sending.set_result(self._courier.run(over, give_up=once))  # type: ignore[func-returns-value]
            except Exception as error:
                sending.set_exception(error)

        # A daemon, so that Ctrl-C need not wait for a dead link to time out.
        (courier := threading.Thread(target=send, daemon=True)).start()
        try:
            while not (stop.is_set() or sending.done()):
                if not self._work(once, stop):
                    if once and self._is_finished():
                        break
                    stop.wait(_PAUSE_S)
        except KeyboardInterrupt:
            pass
        finally:
            over.set()
            self._courier.wake.set()
            courier.join(_RETRY_S)
            self._examiner.close()
        if sending.done():
            sending.result()
        failures = self._failures | {item.name: item.problem for item in self._outbox.waiting(Stage.SET_ASIDE)}
        return Watched(self._courier.delivered, self._outbox.backlog()[0] + self._folder.waiting, failures)

    def _work(self, once: bool, stop: threading.Event) -> bool:
        try:
            if self._updates.is_fetched:
                self._examiner.close()  # so that two models are never in memory together
                self._updates.install()
            if self._examiner.is_closed:
                self._examiner = self._load_model()
            if time.monotonic() > self._recover_at:
                self._recover_at += _RECOVER_EVERY_S
                self._outbox.recover()
                self._folder.forget_all()
            if self._outbox.rescan_needed.is_set():
                self._outbox.rescan_needed.clear()
                self._folder.forget_all()
            was_blocked = bool(self._troubles.about("outbox", "file"))
            busy = self._examine() | self._take(once)
            self._check_losses(was_blocked)
            self._troubles.set("outbox", "")
        except OutboxError as error:
            if once and not any(self._outbox.waiting(stage, 1) for stage in (Stage.EXAMINED, Stage.REPORTED)):
                raise
            self._troubles.set("outbox", f"{error} New files wait in their folder.")
            with suppress(SpoorkitError):
                self._folder.scan()
            self._check_losses(was_blocked=True)
            stop.wait(_RETRY_S)
            return True
        return busy

    def _check_losses(self, was_blocked: bool) -> None:
        """A file that vanishes untaken counts as lost only if taking was blocked. Otherwise its writer renamed it."""
        vanished = self._folder.pop_vanished()
        self._losses.add_losses(vanished if was_blocked else ())
        self._losses.check()

    def _is_finished(self) -> bool:
        if self._folder.waiting or self._updates.pending or self._outbox.backlog()[0]:
            return False
        self._folder.scan(thorough=True)
        self._losses.check(force=True)
        return self._courier.is_up_to_date and not (
            self._folder.waiting or self._updates.pending or self._outbox.rescan_needed.is_set()
        )

    def _take(self, once: bool) -> bool:
        try:
            if self._folder.scan():
                self._troubles.set("folder", "")
        except SpoorkitError as error:  # its card may be back in a moment
            if once:
                raise
            self._troubles.set("folder", str(error))
        taken = False
        for media, stamp in islice(self._folder.whole_files(), _TAKEN_AT_ONCE):
            try:
                if stamp[0] > MAX_CAPTURE_BYTES:
                    raise OSError(f"it is larger than the limit of {MAX_CAPTURE_BYTES // 10**9} GB")
                if self._outbox.take(media, stamp):
                    self._folder.finish(media.location, stamp)
                    self._failures.pop(media.name, None)
                    taken = True
            except OSError as error:
                self._failures[media.name] = f"it was not sent: {error.strerror or error}"
                if not self._troubles.about("file"):  # or two such files would take turns at being news
                    self._troubles.set("file", f"{media.name} cannot be taken: {error.strerror or error}.")
                if once:
                    self._folder.finish(media.location, stamp)
                else:
                    self._folder.postpone(media.location, _RETRY_S)
        if not self._folder.waiting and not once:
            self._troubles.set("file", "")
        return taken

    def _examine(self) -> bool:
        if self._examiner.pack is None and (self._updates.pending or not self._courier.has_tried):
            return False  # the hub may have a model for it
        items = self._outbox.waiting(Stage.TAKEN, self._batch)
        if not items:
            return False
        # A file that crashes the model is tried alone, and in the end sent without results.
        items = items[:1] if items[0].tries else items
        with self._outbox.change():
            for item in items:
                self._outbox.update(item, tries=item.tries + 1)
        started, found = time.monotonic(), self._look_at(items)
        self._batch = min(int(_BATCH_S * len(items) / (time.monotonic() - started + 1e-3)) + 1, _MOST_EXAMINED_AT_ONCE)
        pixels = self._config.preview_pixels
        previews = [
            b"" if self._stays(item, one) else one.preview(pixels) for item, one in zip(items, found, strict=False)
        ]
        try:
            self._queue_all(items, found, previews)
        except OutboxError:  # the results alone may still fit, and this was no crash
            self._troubles.set("preview", "The outbox is short of room, so some results go without a preview.")
            with self._outbox.change():
                for item in items:
                    self._outbox.update(item, tries=item.tries)
            self._batch = 1
            self._queue_all(items[:1], found, [b""])
        self._courier.wake.set()
        return True

    def _look_at(self, items: Sequence[Item]) -> list[Examined]:
        """May give none, to have them tried again."""
        files = [Media(item.name, str(self._outbox.path(item))) for item in items]
        untried = self._release and self._outbox.note("proven") != str(self._release)
        if untried and items[0].tries >= _MOST_CRASHES // 2:
            self._updates.roll_back("the device crashed, or ran out of memory, on its first capture")
            self._outbox.update(items[0], tries=0)
            self._examiner.close()
            return []
        if items[0].tries >= _MOST_CRASHES:
            return [Examined(files[0], error="the device stopped each time that it looked at this file")]
        try:
            found = self._examiner(files)
        except SpoorkitError as error:
            if self._updates.roll_back(str(error)):
                self._examiner.close()
                return []
            self._troubles.set("model", f"The model failed: {error}")
            with Examiner(None, self._place, SILENT) as read:
                return [replace(one, error=f"the model failed: {error}") for one in read(files)]
        self._troubles.set("model", "")
        if untried:
            self._outbox.save_notes(proven=str(self._release))
        return found

    def _queue_all(self, items: Sequence[Item], found: Sequence[Examined], previews: Sequence[bytes]) -> None:
        with self._outbox.change():
            for item, one, preview in zip(items, found, previews, strict=False):
                self._queue(item, one, preview)

    def _queue(self, item: Item, found: Examined, preview: bytes) -> None:
        taken = found.capture.captured_at if found.capture else None
        if taken is None and self._config.file_times and item.modified_ns > _CLOCK_WAS_SET_NS:
            taken = datetime.fromtimestamp(item.modified_ns / 1e9).astimezone()
        event = taken and self._outbox.event_of(camera_folder(item.name), to_seconds(taken), item.sha256[:12])
        facts = {"sha256": item.sha256, "size": item.size, "completes": self._outbox.completed_by(item.sha256)}
        report = found.report(**facts, captured_at=taken, event=event or "", stays=self._stays(item, found))
        wanted = any(
            seen.kind is Kind.HUMAN or goes_by(seen.taxon, self._config.priority) for seen in found.observations
        )
        rank = _FIRST if wanted else _LAST if found.is_blank else _ORDINARY
        self._outbox.update(item, stage=Stage.EXAMINED, rank=rank, report=json.dumps(compact(report)), preview=preview)
        if found.error and len(self._failures) < _MOST_FAILURES:
            self._failures[item.name] = found.error

    def _stays(self, item: Item, found: Examined) -> bool:
        """Not if the camera has deleted it already, since then it would be nowhere."""
        is_there = file_stamp(os.fsdecode(item.source)) == (item.size, item.modified_ns)
        return self._config.keep_blanks and found.is_blank and is_there

    def _load_model(self) -> Examiner:
        while True:
            try:
                examiner = Examiner(self._updates.pack(), self._place, self._reporter, self._config.spare_memory)
                if examiner.pack and examiner.pack.manifest.task == "identification":
                    examiner.try_out()  # compiling is the peak in memory, so it is done with no large photo loaded
            except SpoorkitError as error:
                if not self._updates.roll_back(str(error)):
                    raise
            else:
                self._release = self._updates.active
                self._reporter.say(
                    f"Running {examiner.model}{', as the hub assigned' if self._release else ''}."
                    if examiner.model
                    else "No model was given, so captures go unlabelled unless the hub assigns one."
                )
                self._troubles.set("model", "")
                return examiner

    def _status(self) -> Status:
        count, size = self._outbox.backlog()
        aside = self._outbox.set_aside_count()
        problem = self._troubles.about("lost", "uncopied", "outbox", "folder", "file", "model")
        return Status(
            clock=int(time.time()),
            backlog=count + self._folder.waiting,
            backlog_bytes=size,
            free_mb=shutil.disk_usage(self._outbox.folder).free // 10**6,
            model=self._examiner.model or "",
            offered=self._updates.offered,
            release=self._release,
            model_problem=self._updates.problem,
            problem=f"{problem} Captures set aside: {aside:,}.".strip() if aside else problem,
        )
