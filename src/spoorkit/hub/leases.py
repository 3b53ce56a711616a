"""Keeps two reviewers from being handed the same events."""

import time
from collections.abc import Iterable

_HOLD_S = 300


class Leases:
    def __init__(self) -> None:
        self._held: dict[str, tuple[float, list[int]]] = {}

    def hold(self, user: str, events: Iterable[int]) -> None:
        self._held[user] = time.monotonic() + _HOLD_S, list(events)

    def held_by_others(self, user: str) -> list[int]:
        now, held = time.monotonic(), self._held.copy()
        return [event for other, (until, events) in held.items() if other != user and until > now for event in events]
