"""What the hub does for its devices between requests: brokers, webhooks, and the cameras' health."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sqlalchemy import select

from spoorkit.core.errors import SpoorkitError
from spoorkit.formats.device_config import Address
from spoorkit.hub.context import Hub
from spoorkit.jobs.webhooks import post_alert
from spoorkit.project import alerts
from spoorkit.project.deployments import settle
from spoorkit.project.schema import deployments

_PAUSE_S, _HEALTH_EVERY_S = 0.5, 600
_log = logging.getLogger(__name__)


@contextmanager
def doing_chores(hub: Hub, broker: Address | None = None) -> Iterator[None]:
    stop, chores = threading.Event(), _Chores(hub)
    hub.brokers.refresh(broker)
    # Apart, since each may wait long: for the network, or for an import to let go of the project.
    threads = [
        threading.Thread(target=_repeat, args=(stop, *own), daemon=True)
        for own in (
            [lambda: hub.brokers.refresh(broker)],
            [chores.notice_silence, chores.call_webhooks],
            [hub.intake.save_set_aside, chores.check_a_camera],
        )
    ]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        for thread in threads:
            thread.join(1)
        hub.brokers.close()
        hub.intake.close()


def _repeat(stop: threading.Event, *chores: Callable[[], object]) -> None:
    said = ""
    while not stop.wait(_PAUSE_S):
        for chore in chores:
            try:
                while chore() and not stop.is_set():
                    pass
            except Exception as error:  # it is tried again, and said once
                if str(error) != said:
                    _log.warning(said := str(error), exc_info=not isinstance(error, SpoorkitError | OSError))


class _Chores:
    """Each gives True if it has more to do at once."""

    def __init__(self, hub: Hub) -> None:
        self._hub, self._project, self._started = hub, hub.project, time.time()
        self._due: dict[int, float] = {}

    def notice_silence(self) -> None:
        with self._project.read() as db:
            found = alerts.silences(db, self._started)
            if not (found and alerts.unraised(db, found)):
                return
        with self._project.write() as write:
            alerts.queue(write, alerts.unraised(write.db, found))

    def call_webhooks(self) -> bool:
        with self._project.read() as db:
            due = alerts.due(db)
        for alert in due:
            snapshot = self._hub.snapshots.latest()
            with self._project.read() as db:
                body = alerts.body_of(db, snapshot, alert)
            problem = post_alert(alert.url, alert.body_format, body)
            with self._project.write() as write:
                alerts.record_call(write, alert, problem)
        return bool(due)

    def check_a_camera(self) -> None:
        """It reads all of a camera's files, so it is done for one at a time, ten minutes after it changed."""
        for deployment in self._hub.intake.take_changed_deployments():
            self._due.setdefault(deployment, time.monotonic() + _HEALTH_EVERY_S)
        if ripe := next((one for one, at in self._due.items() if at <= time.monotonic()), None):
            del self._due[ripe]
            with self._project.write() as write:
                settle(write, write.db.scalars(select(deployments.c.id).where(deployments.c.id == ripe)).all())
