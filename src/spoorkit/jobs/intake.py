"""The hub's one door for devices. Both transports hand it an envelope, and pass back what it answers.

A receipt is given only after the file is flushed to the store and its row is committed.
"""

import errno
import logging
import os
import threading
import time
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import UTC
from typing import Any

from pydantic import ValidationError
from sqlalchemy import bindparam, exc, select

from spoorkit.core.clock import DAY_S
from spoorkit.core.errors import SpoorkitError
from spoorkit.core.limits import MAX_WAITING_MESSAGES
from spoorkit.formats.device_messages import (
    MAX_PREVIEW_BYTES,
    Offer,
    Outcome,
    Reply,
    Report,
    Request,
    Status,
    clock_error,
    decode,
    encode,
)
from spoorkit.formats.envelope import MessageError, Seal, header_of, sender_of
from spoorkit.formats.files import first_problem
from spoorkit.jobs.arrivals import Arrival, enter, mark_kept
from spoorkit.jobs.transfers import Incoming, read_released
from spoorkit.project.devices import RESTORE_ID_FILE, release_of
from spoorkit.project.field_sites import Sender
from spoorkit.project.schema import Record, media
from spoorkit.project.schema.field import captures, devices, set_aside
from spoorkit.project.store import Project, Write

_AT_ONCE = 64
_TURN_S, _GATHER_S = 5, 0.02
_KEPT_ASIDE = 200
_PASSING = SpoorkitError, OSError, exc.TimeoutError, exc.InterfaceError
"""Failures that are no fault of the message."""
_DEVICE = select(devices).where(devices.c.key == bindparam("key"))
_EXPECTED = (
    select(*media.c["id", "sha256", "kept"], captures.c.size)
    .join(captures)
    .where(media.c.sha256.in_(bindparam("hashes", expanding=True)), captures.c.device_id == bindparam("device"))
)
_CONTACT = devices.update().where(devices.c.id == bindparam("device"))
_log = logging.getLogger(__name__)


@dataclass
class _Visit:
    """What one message leaves in the database."""

    device: Record
    sequence: int
    status: Status
    arrivals: list[Arrival]
    kept: list[int]
    """Media whose originals are now in the store."""
    committed: Future[dict[str, Record]] = field(default_factory=Future)


class Intake:
    def __init__(self, project: Project) -> None:
        self.project, self.problem = project, ""
        """`problem` says why the last capture could not be stored."""
        restore_id_path = project.folder / RESTORE_ID_FILE
        self._restore_id = restore_id_path.read_text("ascii") if restore_id_path.exists() else ""
        self._incoming = Incoming(project)
        self._incoming.prune()
        self._readers, self._writer = ThreadPoolExecutor(_AT_ONCE, "intake"), ThreadPoolExecutor(1, "commit")
        self._room = threading.Semaphore(MAX_WAITING_MESSAGES)
        self._reading = threading.Lock()
        """Or each thread would open, and close, a connection of its own."""
        self._turns: dict[str, threading.Lock] = {}
        self._sequences: dict[str, int] = {}
        """By credential; ahead of the database while a message is being handled."""
        self._visits: deque[_Visit] = deque()
        self._aside: deque[dict[str, Any]] = deque(maxlen=_KEPT_ASIDE)
        self._placed: set[int] = set()

    def submit(self, envelope: bytes) -> Future[bytes] | None:
        """`receive`, in the background. None if too many are waiting; their devices will send them again."""
        if not self._room.acquire(blocking=False):
            return None
        answer = self._readers.submit(self.receive, envelope)
        answer.add_done_callback(lambda _: self._room.release())
        return answer

    def receive(self, envelope: bytes) -> bytes:
        """The sealed reply, or only the envelope's header if it cannot be opened."""
        try:
            key = sender_of(envelope)
        except MessageError as error:
            self.put_aside(None, str(error), len(envelope))
            return header_of(envelope)
        if (device := self._device(key)) is None:
            self.put_aside(None, "from a device that this project does not know", len(envelope))
            return header_of(envelope)
        seal = Seal(key, device.secret)
        try:
            content = seal.open_request(envelope)
        except MessageError as error:
            self.put_aside(device.id, str(error), len(envelope))
            return header_of(envelope)
        return seal.reply(envelope, self._answer(device, content))

    def put_aside(self, device_id: int | None, reason: str, size: int) -> None:
        """Noted in memory until `save_set_aside`, so that a flood of rubbish costs no writes."""
        self._aside.append({"device_id": device_id, "at": int(time.time()), "reason": reason, "size": size})

    def save_set_aside(self) -> None:
        if self._aside:
            with self.project.write() as write:
                first = write.next_id(set_aside)
                rows = [self._aside.popleft() | {"id": first + place} for place in range(len(self._aside))]
                write.insert_many(set_aside, rows)
                write.db.execute(set_aside.delete().where(set_aside.c.id < first + len(rows) - _KEPT_ASIDE))

    def take_changed_deployments(self) -> set[int]:
        return {self._placed.pop() for _ in range(len(self._placed))}

    def close(self) -> None:
        self._readers.shutdown(cancel_futures=True)
        self._writer.shutdown()

    def _device(self, key: str) -> Record | None:
        with self._reading, self.project.read() as db:
            return db.execute(_DEVICE, {"key": key}).first()

    def _answer(self, device: Record, content: bytes) -> bytes:
        def refuse(refusal: Any, why: str, sequence: int = 0) -> bytes:
            if refusal != "unable":
                self.put_aside(device.id, why, len(content))
            return encode(Reply(clock=int(time.time()), refusal=refusal, why=why, sequence=sequence))

        if device.removed_at is not None:
            return refuse("revoked", "from a device that was removed")
        turn = self._turns.setdefault(device.key, threading.Lock())
        if not turn.acquire(timeout=_TURN_S):
            return refuse("unable", "The hub is busy.")
        try:
            request, attachments = decode(content, Request)
            if len(attachments) != len(request.reports) + len(request.chunks):
                raise MessageError("malformed: its attachments do not match")
            if request.sequence <= (last := max(device.sequence, self._sequences.get(device.secret, 0))):
                return refuse("replayed", "replayed, or overtaken by a later message", last)
            self._sequences[device.secret] = request.sequence
            return self._accept(device, request, attachments)
        except MessageError as error:
            return refuse("malformed", str(error))
        except _PASSING as error:
            return refuse("unable", self._note(error))
        except Exception:
            _log.exception("A message from device %s could not be entered", device.id)
            return refuse("malformed", "the hub failed on it; its terminal has the details")
        finally:
            turn.release()

    def _accept(self, device: Record, request: Request, attachments: list[bytes]) -> bytes:
        checked = [self._check(device, request, *pair) for pair in zip(request.reports, attachments, strict=False)]
        arrivals = [one for one in checked if isinstance(one, Arrival)]
        chunked, kept, trouble = self._store_chunks(device, request, attachments[len(checked) :])
        # The backlog as it will be once the device has these receipts.
        done = [one.report.size for one in arrivals if one.report.stays] + [file.size for file in kept]
        left = {
            "backlog": max(0, request.status.backlog - len(done)),
            "backlog_bytes": max(0, request.status.backlog_bytes - sum(done)),
        }
        visit = _Visit(device, request.sequence, request.status.model_copy(update=left), arrivals, [f.id for f in kept])
        self._visits.append(visit)
        self._writer.submit(self._commit_waiting)
        files = visit.committed.result()

        def outcome(one: Arrival | Outcome) -> Outcome:
            if isinstance(one, Outcome):
                return one
            if one.report.stays or files[one.report.sha256].kept:
                return Outcome(state="stored")
            return Outcome(state="more", have=self._incoming.have(device.key, one.report.sha256))

        outcomes = [*map(outcome, checked), *chunked]
        reply = Reply(clock=int(time.time()), outcomes=outcomes, why=trouble, restore_id=self._restore_id)
        release = release_of(device)
        if release and release.serial != request.status.offered:
            reply.offer = Offer.model_validate_json(device.offer)
        wanted = request.wanted
        if release and wanted and any(file.sha256 == wanted.sha256 for file in release.files):
            return encode(reply, [read_released(self.project, wanted)])
        return encode(reply)

    def _check(self, device: Record, request: Request, fields: object, preview: bytes) -> Arrival | Outcome:
        try:
            report = Report.model_validate(fields)
        except ValidationError as error:
            self.put_aside(device.id, why := f"a malformed capture: {first_problem(error)}", len(preview))
            return Outcome(state="refused", why=why)
        position = None if device.latitude is None else (device.latitude, device.longitude)
        taken = report.captured_at and report.captured_at.replace(tzinfo=UTC).timestamp()
        wrong = bool(clock_error(request.status.clock, time.time()) or (taken and taken > time.time() + DAY_S))
        sender = Sender(device.key, device.site, position, device.id)
        return Arrival(
            sender, report, preview if len(preview) <= MAX_PREVIEW_BYTES else b"", wrong or report.clock_wrong
        )

    def _store_chunks(
        self, device: Record, request: Request, contents: list[bytes]
    ) -> tuple[list[Outcome], list[Record], str]:
        """The outcomes, the files that are now whole, and why the rest could not be stored."""
        outcomes: list[Outcome] = []
        kept: list[Record] = []
        if not request.chunks:
            return outcomes, kept, ""
        with self._reading, self.project.read() as db:
            asked = {"hashes": [chunk.sha256 for chunk in request.chunks], "device": device.id}
            expected = {row.sha256: row for row in db.execute(_EXPECTED, asked)}
        try:
            for chunk, content in zip(request.chunks, contents, strict=True):
                if (file := expected.get(chunk.sha256)) is None:
                    outcomes.append(Outcome(state="unreported"))
                    continue
                outcomes.append(
                    Outcome(state="stored") if file.kept else self._incoming.add(device.key, chunk, content, file.size)
                )
                if outcomes[-1].state == "stored":
                    kept.append(file)
                elif outcomes[-1].state == "damaged":
                    self.put_aside(device.id, outcomes[-1].why, file.size)
        except (SpoorkitError, OSError) as error:
            return outcomes, kept, self._note(error)
        if any(outcome.state == "later" for outcome in outcomes):
            return outcomes, kept, self._note(OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)))
        self.problem = ""
        return outcomes, kept, ""

    def _note(self, error: Exception) -> str:
        """Gives what the device is told, which names no path or address."""
        problem = f"Captures cannot be stored, so they wait on their devices: {error}"
        if problem != self.problem:
            _log.warning(problem)
        self.problem = problem
        return f"The hub cannot store captures: {getattr(error, 'strerror', None) or 'its Devices page says why'}."

    def _commit_waiting(self) -> None:
        """All that is waiting goes in one transaction, which is how many devices share one flush of the disk."""
        if len(self._visits) > 1:  # it is busy, so more are on their way
            time.sleep(_GATHER_S)
        if visits := [self._visits.popleft() for _ in range(len(self._visits))]:
            self._commit(visits)

    def _commit(self, visits: list[_Visit]) -> None:
        try:
            with self.project.write() as write:
                files = _record(write, visits)
        except Exception as error:
            if len(visits) > 1 and not isinstance(error, _PASSING):  # find the one that is at fault
                for visit in visits:
                    self._commit([visit])
            else:
                for visit in visits:
                    visit.committed.set_exception(error)
            return
        self._placed.update(file.deployment_id for file in files.values())
        for visit in visits:
            visit.committed.set_result(files)


def _record(write: Write, visits: list[_Visit]) -> dict[str, Record]:
    now = int(time.time())
    contacts = [
        {"device": one.device.id, "sequence": one.sequence, "last_contact": now, "status": one.status.model_dump_json()}
        for one in visits
    ]
    write.db.execute(_CONTACT, contacts)
    if kept := [number for visit in visits for number in visit.kept]:
        mark_kept(write, kept)
    arrivals = [one for visit in visits for one in visit.arrivals]
    return enter(write, arrivals) if arrivals else {}
