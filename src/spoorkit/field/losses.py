"""Report the captures that a device short of space is about to lose, or has lost."""

import time
from collections.abc import Iterable
from contextlib import suppress

from spoorkit.field.outbox import LOSS_REPORT_DAYS, Outbox, OutboxError
from spoorkit.field.troubles import Troubles

_MIN_CHECK_INTERVAL_S, _MAX_CHECK_SHARE = 2.0, 0.05
_MAX_NAMES = 3


class LossMonitor:
    """Keeps the troubles `lost` and `uncopied` current. They reach the hub in the device's status."""

    def __init__(self, outbox: Outbox, troubles: Troubles) -> None:
        self._outbox, self._troubles, self._check_due_at = outbox, troubles, 0.0
        self._unrecorded_names: list[str] = []
        """Losses that the outbox had no space to record."""

    def add_losses(self, names: Iterable[str]) -> None:
        self._unrecorded_names.extend(names)

    def check(self, force: bool = False) -> None:
        """Without `force`, do nothing until the check interval has passed."""
        if (started := time.monotonic()) < self._check_due_at and not force:
            return
        with suppress(OutboxError):
            while self._unrecorded_names:
                self._outbox.record_loss(f"{time.time_ns()} {self._unrecorded_names[-1]}", self._unrecorded_names[-1])
                self._unrecorded_names.pop()
            self._outbox.check_uncopied()
        self._troubles.set("lost", _describe_losses([*self._unrecorded_names, *self._outbox.list_losses()]))
        warning = "The disk has no space to copy captures, so any that the camera deletes before delivery are lost."
        self._troubles.set("uncopied", warning if self._outbox.uncopied_digests else "")
        self._check_due_at = started + max(_MIN_CHECK_INTERVAL_S, (time.monotonic() - started) / _MAX_CHECK_SHARE)


def _describe_losses(names: list[str]) -> str:
    if not names:
        return ""
    shown = ", ".join(names[:_MAX_NAMES]) + (", ..." if len(names) > _MAX_NAMES else "")
    return f"Captures deleted or damaged before delivery in the last {LOSS_REPORT_DAYS} days: {len(names):,} ({shown})."
