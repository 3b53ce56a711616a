"""Carry the outbox to the hub: results and previews first, then originals and new models, in chunks."""

import json
import random
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from spoorkit.core.errors import SpoorkitError
from spoorkit.field.links import Link, LinkError, RefusedError, SlowLinkError
from spoorkit.field.outbox import Item, Outbox, OutboxError, Stage
from spoorkit.field.troubles import Troubles
from spoorkit.field.updates import Updates
from spoorkit.formats.device_config import DeviceConfig
from spoorkit.formats.device_messages import (
    MAX_CHUNK_BYTES,
    MAX_ITEMS,
    Chunk,
    Outcome,
    Reply,
    Request,
    Status,
    Wanted,
    clock_error,
    decode,
    encode,
)
from spoorkit.formats.envelope import MessageError, header_of
from spoorkit.media.discover import is_video

_SMALLEST_BYTES, _FIRST_BYTES = 4_000, 32_000
_QUICK_S, _SLOW_S, _LONGEST_WAIT_S, _LONGEST_PAUSE_S = 3, 10, 200, 30
_LONGEST_HOLD_S, _VIDEO_GRACE_S = 900, 900
_PROBE_AFTER, _REFUSALS_BEFORE_GIVING_UP, _MOST_DAMAGES = 3, 6, 3


@dataclass
class _Load:
    """What one message carries. With nothing, it is a heartbeat."""

    reports: list[Item] = field(default_factory=list)
    chunks: list[tuple[Item, bytes]] = field(default_factory=list)
    wanted: Wanted | None = None

    def __bool__(self) -> bool:
        return bool(self.reports or self.chunks or self.wanted)


class Courier:
    """Messages grow while answers are quick and shrink when they are not, so a thin link still makes progress."""

    def __init__(
        self,
        config: DeviceConfig,
        link: Link,
        outbox: Outbox,
        updates: Updates,
        troubles: Troubles,
        status: Callable[[], Status],
    ) -> None:
        self._config, self._seal, self._link, self._outbox = config, config.seal, link, outbox
        self._updates, self._troubles, self._status = updates, troubles, status
        self.wake = threading.Event()
        self.delivered, self.has_tried = 0, False
        self._budget, self._timeout_s = _FIRST_BYTES, config.timeout_s
        self._sequence, self._failures, self._refusals = 0, 0, 0
        self._heard_at, self._told = -float("inf"), ""
        self._singly, self._models_turn = False, False
        self._damages: dict[str, int] = {}
        self._holds, self._held_until = 0, 0.0
        self._clock_offset = time.time() - time.monotonic()

    def run(self, stop: threading.Event, give_up: bool) -> None:
        """Until `stop`. Raises if the device has been removed or, with `give_up`, if it is turned away every time."""
        while not stop.is_set():
            self.wake.clear()
            try:
                if not self.step():
                    self.wake.wait(min(1, self._config.heartbeat_s))
                self._failures = self._refusals = 0
            except (LinkError, OutboxError, OSError) as error:
                self._failures += 1
                self._refusals = self._refusals + 1 if isinstance(error, RefusedError) else 0
                if give_up and self._refusals >= _REFUSALS_BEFORE_GIVING_UP:
                    raise SpoorkitError(f"{error} The captures wait in the outbox.") from error
                if self._failures > 1:  # the first is often only a connection that had gone stale
                    self._troubles.set("link", f"{error} Trying again; nothing is lost.")
                    self.has_tried = True
                stop.wait(min(0.1 * 1.5 ** min(self._failures, 20), _LONGEST_PAUSE_S) * random.uniform(0.5, 1))

    @property
    def is_up_to_date(self) -> bool:
        """Whether the hub has heard of the model in use, and of any trouble."""
        return self._told == _news(self._status())

    def step(self) -> bool:
        """One exchange, if there is anything to say."""
        if clock_error(offset := time.time() - time.monotonic(), self._clock_offset):
            self._outbox.flag_clock()
        self._clock_offset = offset
        self._outbox.remove_sources()
        load = self._load() if self._failures < _PROBE_AFTER or self._failures % 2 == 0 else _Load()
        status, due = self._status(), time.monotonic() - self._heard_at >= self._config.heartbeat_s
        if not (load or due or self._failures or self._told != _news(status)):
            return False
        reply, attachments = self._exchange(load, status)
        if reply.refusal == "revoked":
            raise SpoorkitError(
                "This device has been removed from the project. Its captures wait in the outbox: to deliver them, "
                "add it again under the same name, and use the new configuration."
            )
        if reply.refusal == "replayed":  # the clock, which numbers the messages, has gone back
            self._sequence = reply.sequence
            return True
        if reply.refusal == "unable" or (reply.refusal and not (load.reports or load.chunks)):
            raise LinkError(reply.why)
        if reply.refusal:
            self._isolate(load, reply.why)
            return True
        error = clock_error(status.clock, reply.clock)
        self._troubles.set("clock", error and f"This device's clock is {error}. The hub has flagged it.")
        if reply.offer:
            self._updates.consider(reply.offer)
        self._outbox.update_restore_id(reply.restore_id)
        self._settle(load, reply.outcomes)
        if load.wanted:
            self._updates.add(load.wanted, attachments[0] if attachments else b"")
        self._heard_at, self._told, self.has_tried = time.monotonic(), _news(status), True
        if reply.why:
            self._troubles.set("link", f"{reply.why} Originals wait here; results still go.")
        elif load.chunks or not self._holds:
            self._troubles.set("link", "", "Delivering again.")
        if load.chunks:
            self._hold_originals(bool(reply.why) and all(one.state == "later" for one in reply.outcomes))
        return True

    def _hold_originals(self, refused: bool) -> None:
        """While the hub has no room, try a small chunk ever more rarely, since the link may be metered."""
        self._holds = min(self._holds + 1, 20) if refused else 0
        self._held_until = time.monotonic() + min(0.1 * 2**self._holds, _LONGEST_HOLD_S) * refused

    def _load(self) -> _Load:
        load, room, most = _Load(), self._budget, 1 if self._singly else MAX_ITEMS
        for item in self._outbox.waiting(Stage.EXAMINED, most):
            room -= len(item.report) + len(item.preview)
            if room < 0 and load:
                break
            load.reports.append(item)
        if load:
            return load
        originals = [] if time.monotonic() < self._held_until else self._outbox.waiting(Stage.REPORTED, most)
        self._models_turn = not self._models_turn
        if (self._models_turn or not originals) and (wanted := self._updates.wanted(room)):
            return _Load(wanted=wanted)
        room = _SMALLEST_BYTES if self._holds else room
        for item in originals:
            if room > 0 and (content := self._read(item, room)) is not None:
                load.chunks.append((item, content))
                room -= len(content) + len(item.sha256)
        self._singly &= bool(load)
        return load

    def _read(self, item: Item, most: int) -> bytes | None:
        with suppress(OSError), self._outbox.path(item).open("rb") as file:
            file.seek(item.sent)
            if len(content := file.read(length := min(most, item.size - item.sent))) == length:
                return content
        self._outbox.repair(item)
        return None

    def _exchange(self, load: _Load, status: Status) -> tuple[Reply, list[bytes]]:
        self._sequence = max(self._sequence + 1, time.time_ns() // 10**6)
        request = Request(
            sequence=self._sequence,
            status=status,
            reports=[json.loads(item.report) for item in load.reports],
            chunks=[Chunk(sha256=item.sha256, offset=item.sent) for item, _ in load.chunks],
            wanted=load.wanted,
        )
        attachments = [*(item.preview for item in load.reports), *(content for _, content in load.chunks)]
        envelope, started = self._seal.request(encode(request, attachments)), time.monotonic()
        try:
            answer = self._link.exchange(envelope, self._timeout_s)
            if answer == header_of(envelope):
                raise RefusedError("The hub does not accept this device's credential, or the link damages messages.")
            try:
                reply = decode(self._seal.open_reply(envelope, answer), Reply)
            except MessageError as error:
                raise LinkError(f"The answer was {error}.") from error
        except LinkError as error:
            if isinstance(error, SlowLinkError):
                self._timeout_s = min(2 * self._timeout_s, max(_LONGEST_WAIT_S, self._config.timeout_s))
            if load:
                self._budget = max(self._budget // 2, _SMALLEST_BYTES)
            raise
        taken_s = time.monotonic() - started
        if load or self._failures < _PROBE_AFTER:  # a quick probe says nothing of how long a full message takes
            self._timeout_s = self._config.timeout_s + 3 * taken_s
        if taken_s > _SLOW_S:
            self._budget = max(self._budget // 2, _SMALLEST_BYTES)
        elif taken_s < _QUICK_S and len(envelope) + len(answer) > self._budget / 2:
            self._budget = min(2 * self._budget, MAX_CHUNK_BYTES)
        return reply

    def _settle(self, load: _Load, outcomes: list[Outcome]) -> None:
        outbox, stored = self._outbox, []
        with outbox.change():
            for item, outcome in zip([*load.reports, *(item for item, _ in load.chunks)], outcomes, strict=False):
                if outcome.state == "stored":
                    stored.append(item)
                elif outcome.state == "more":
                    outbox.update(item, stage=Stage.REPORTED, sent=min(outcome.have, item.size), preview=b"")
                elif outcome.state == "later":  # smaller ones may still fit
                    outbox.update(item, rank=item.rank + 1)
                elif outcome.state == "unreported":  # the hub was restored from a backup
                    outbox.update(item, stage=Stage.EXAMINED, sent=0)
                elif outcome.state == "damaged" and self._damages.get(item.sha256, 0) < _MOST_DAMAGES:
                    self._damages[item.sha256] = self._damages.get(item.sha256, 0) + 1
                    outbox.update(item, sent=0)
                    outbox.repair(item)
                else:
                    outbox.update(item, stage=Stage.SET_ASIDE, sent=0, problem=f"the hub refused it: {outcome.why}")
            for item in stored if self._config.remove_delivered else ():
                # Never a blank that the hub has no copy of, nor a file whose writer may only have stalled.
                if json.loads(item.report).keys().isdisjoint({"stays", "error", "truncated"}):
                    outbox.remove_source(item, _VIDEO_GRACE_S if is_video(item.name) else 0)
        outbox.remove_sources()
        outbox.release(stored)
        self.delivered += len(stored)

    def _isolate(self, load: _Load, why: str) -> None:
        """The hub could not use a message. Send its captures one at a time, and set aside the one at fault."""
        items = [*load.reports, *(item for item, _ in load.chunks)]
        self._singly = len(items) > 1
        if not self._singly:
            self._outbox.update(items[0], stage=Stage.SET_ASIDE, problem=f"the hub refused it: {why}")


def _news(status: Status) -> str:
    return repr((status.model, status.offered, status.release, status.model_problem, status.problem))
