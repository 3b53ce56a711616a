"""The ecologist's sums: independent detections, and activity by clock and sun."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from spoorkit.core.clock import DAY_S

Ints = NDArray[np.int64]
Floats = NDArray[np.floating]
ACTIVITY_BINS = 96
_TIME_BITS = 36


def pack_keys(group_ids: NDArray[np.integer], times: Ints) -> Ints:
    """Return integers that sort by group, then by time. Negative times, which mean undated, sort as zero."""
    keys: Ints = (group_ids.astype(np.int64) << _TIME_BITS) | times.clip(0, 2**_TIME_BITS - 1)
    return keys


def find_independent(group_ids: NDArray[np.integer], starts: Ints, ends: Ints, interval_s: int) -> NDArray[np.bool_]:
    """Mark the events that start more than `interval_s` after all earlier events of their group have ended.

    This is camtrapR's `lastRecord` rule: an animal that lingers is one detection, however long it stays.
    The events of a group must be adjacent and sorted by start.
    """
    is_first: NDArray[np.bool_] = np.diff(group_ids, prepend=-1) != 0
    ranks = np.cumsum(is_first)
    latest_ends = np.maximum.accumulate(pack_keys(ranks, ends))
    is_first[1:] |= pack_keys(ranks, starts)[1:] - latest_ends[:-1] > interval_s
    return is_first


@cache
def _compute_sun_tables() -> tuple[Floats, Floats]:
    """Return the sun's declination in radians and the equation of time in hours, for each day of four years."""
    angle = 2 * np.pi * np.arange(1461) / 365.25  # four years, so that leap days keep in step
    waves = np.array([angle**0, *(wave(n * angle) for n in (1, 2, 3) for wave in (np.cos, np.sin))])
    declination = np.array([0.006918, -0.399912, 0.070257, -0.006758, 0.000907, -0.002697, 0.00148]) @ waves
    lead_h = np.array([0.000075, 0.001868, -0.032077, -0.014615, -0.040849, 0, 0]) @ waves * 229.18 / 60
    return declination, lead_h


def solar_hours(utc_s: Ints, latitude: Floats, longitude: Floats) -> Floats:
    """Hours on a day stretched so that the sun rises at 6 and sets at 18 (double anchoring).

    The sun's position is from NOAA's series, good to a few minutes. In polar day and night it is plain solar time.
    """
    declination, lead_h = _compute_sun_tables()
    days, seconds = np.divmod(utc_s, DAY_S)
    day = days % 1461
    sun, north = declination.astype(np.float32)[day], np.radians(latitude, dtype=np.float32)
    from_noon = (seconds.astype(np.float32) / 3600 + longitude / 15 + lead_h.astype(np.float32)[day]) % 24 - 12
    cosine = (np.float32(np.sin(np.radians(-0.833))) - np.sin(north) * np.sin(sun)) / (np.cos(north) * np.cos(sun))
    half_day = np.where(np.abs(cosine) < 1, np.arccos(cosine.clip(-1, 1)) * np.float32(12 / np.pi), np.float32(6))
    away = np.abs(from_noon)
    stretched = np.where(away <= half_day, 6 * away / half_day, 6 + 6 * (away - half_day) / (12 - half_day))
    hours: Floats = 12 + np.copysign(stretched, from_noon)
    return hours


def count_by_time_of_day(hours: Floats) -> Ints:
    """Return the histogram of `hours` in quarter-hour bins, shape (ACTIVITY_BINS,)."""
    return np.bincount((hours * (ACTIVITY_BINS / 24)).astype(np.intp) % ACTIVITY_BINS, minlength=ACTIVITY_BINS)


def activity_curve(counts: Ints) -> list[float]:
    """The share of activity in each hour, from `count_by_time_of_day`: a von Mises kernel density over the day."""
    if not counts.any():
        return []
    # The usual n^(2/5) rate: more records earn a narrower kernel.
    concentration = min(4 * int(counts.sum()) ** 0.4, 200)
    kernel = np.exp(concentration * (np.cos(2 * np.pi * np.arange(ACTIVITY_BINS) / ACTIVITY_BINS) - 1))
    density = np.fft.irfft(np.fft.rfft(counts) * np.fft.rfft(kernel)).clip(min=0)
    curve: list[float] = (density / density.sum() * ACTIVITY_BINS / 24).round(4).tolist()
    return curve
