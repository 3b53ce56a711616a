"""From scored walks to a list of cows to check."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from spoorkit.core.clock import DAY_S, to_datetime, to_seconds
from spoorkit.formats.walk_table import animal_key
from spoorkit.gait.verdicts import Verdict
from spoorkit.media.discover import natural_order

HALF_LIFE_DAYS = 2
"""One walk is a noisy view of a cow, so the walks before her latest count too, less with each day."""
_EARLIER_DAYS, _VET_DAYS, _CHANGED = 3, 7, 0.25
_FUTURE_TOLERANCE_S = 2 * DAY_S  # a timestamp is in local time, of an unknown zone
_RESET_AGE_S = 2 * 365 * DAY_S
_CLEARLY_LAME = 0.75
"""One walk like this is enough: a cow can go lame overnight."""


@dataclass(frozen=True)
class Cow:
    animal: str
    """Empty for a clip of an unknown cow, which stands alone."""
    walks: list[int]
    """Indices of her verdicts, oldest first."""
    latest: int
    """Her latest that has a probability, if any has."""
    lame_probability: float | None
    change: float | None
    """From her walks of three days before and earlier."""
    to_check: bool = False
    note: str = ""
    """What her probability alone does not tell."""

    @property
    def is_judged(self) -> bool:
        """Whether a model or a vet has assessed any of her walks. Totals count only these cows."""
        return self.to_check or self.lame_probability is not None

    @property
    def trend(self) -> str:
        if self.change is None:
            return ""
        return "worse" if self.change >= _CHANGED else "better" if self.change <= -_CHANGED else "steady"


def rank_cows(verdicts: Sequence[Verdict], vet_says_lame: Mapping[int, bool] | None = None) -> list[Cow]:
    """Those to check first, and then by probability. Those with nothing but refusals come last."""
    by_cow: dict[str | int, list[int]] = defaultdict(list)
    for at, verdict in enumerate(verdicts):
        by_cow[animal_key(verdict.animal) or at].append(at)
    misdated = find_misdated([to_seconds(walk.captured_at) if walk.captured_at else None for walk in verdicts])
    cows = [_assess_cow(verdicts, walks, misdated, vet_says_lame or {}) for walks in by_cow.values()]
    return sorted(
        cows, key=lambda cow: (not cow.to_check, 1 if cow.lame_probability is None else -cow.lame_probability)
    )


def find_misdated(timestamps_s: Sequence[int | None]) -> set[int]:
    """Return the indices of the timestamps that a wrong clock produced.

    These are the future ones, and those that look like a reset: in a January, years before the latest valid one.
    """
    limit_s = time.time() + _FUTURE_TOLERANCE_S
    dated = {index: timestamp for index, timestamp in enumerate(timestamps_s) if timestamp is not None}
    latest_s = max((timestamp for timestamp in dated.values() if timestamp <= limit_s), default=0)
    return {
        index
        for index, timestamp in dated.items()
        if timestamp > limit_s or (latest_s - timestamp > _RESET_AGE_S and to_datetime(timestamp, None).month == 1)
    }


def _assess_cow(
    verdicts: Sequence[Verdict], walks: list[int], misdated: set[int], vet_says_lame: Mapping[int, bool]
) -> Cow:
    """A misdated walk may be today's or an old one, so it can put a cow on the list, but never take her off."""
    suspect = [index for index in walks if index in misdated]
    cow = _cow(verdicts, [index for index in walks if index not in misdated] or walks, vet_says_lame)
    if not suspect:
        return cow
    worst = max(suspect, key=lambda index: verdicts[index].lame_probability or 0)
    is_lame = any(vet_says_lame.get(index, (verdicts[index].lame_probability or 0) >= 0.5) for index in suspect)
    note = f"check the date of a{' lame' * is_lame} walk ({verdicts[worst].captured_at:%Y-%m-%d})"
    return replace(
        cow,
        walks=_cow(verdicts, walks, vet_says_lame).walks,
        latest=worst if cow.lame_probability is None or (is_lame and not cow.to_check) else cow.latest,
        to_check=cow.to_check or is_lame,
        note="; ".join(filter(None, [cow.note, note])),
    )


def _cow(verdicts: Sequence[Verdict], own: list[int], vet_says_lame: Mapping[int, bool]) -> Cow:
    """Clips with no date come before those with one, in the order of their names, and count as a day apart."""
    days = {at: to_seconds(captured_at) / DAY_S for at in own if (captured_at := verdicts[at].captured_at)}
    undated = sorted((at for at in own if at not in days), key=lambda at: natural_order(verdicts[at].clip))
    days |= {at: min(days.values(), default=0) - back for back, at in enumerate(reversed(undated), 1)}
    walks = sorted(own, key=days.__getitem__)
    scored = [at for at in walks if verdicts[at].lame_probability is not None]
    seen = [vet_says_lame[at] for at in walks if at in vet_says_lame and days[walks[-1]] - days[at] <= _VET_DAYS]
    notes = ["the vet scored her lame"] * any(seen[-1:])
    if not scored:
        return Cow(verdicts[own[0]].animal, walks, walks[-1], None, None, bool(notes), "".join(notes))
    chances = np.array([verdicts[at].lame_probability for at in scored])
    ages = days[scored[-1]] - np.array([days[at] for at in scored])

    def level(among: NDArray[np.bool_]) -> float:
        return float(np.average(chances[among], weights=0.5 ** ((ages[among] - ages[among].min()) / HALF_LIFE_DAYS)))

    earlier = ages >= _EARLIER_DAYS - 0.5
    change = level(~earlier) - level(earlier) if earlier.any() else None
    mean, last = level(ages >= 0), verdicts[scored[-1]]
    notes += [f"latest walk {chances[-1]:.0%}"] * bool(mean < 0.5 and chances[-1] >= _CLEARLY_LAME)
    to_check = mean >= 0.5 or bool(notes)
    if days[walks[-1]] - days[scored[-1]] >= _EARLIER_DAYS - 0.5:
        notes.append(f"not judged since {last.captured_at.date() if last.captured_at else last.clip}")
    return Cow(verdicts[own[0]].animal, walks, scored[-1], mean, change, to_check, "; ".join(notes))
