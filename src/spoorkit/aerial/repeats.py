"""Overlapping photos show one animal several times. Give each animal one number."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
import shapely
from scipy.spatial import KDTree

from spoorkit.models.objects import Indices, Matrix, near_pairs, one_to_one

_BODIES_APART = 0.75
"""Once two frames are lined up, one animal's places differ by less than this many of its lengths, if it stood still."""
_WANDER = 0.6
"""An animal that did not may be this share of the frames' error away."""
_FLIGHT_GAP_S = 5 * 60
_EDGE_M = 0.5
"""An animal this close to an image's edge may be cut off, so a later flight can still add it."""


class Frame(NamedTuple):
    places: Matrix
    """In metres."""
    outline: shapely.Geometry
    body_m: float
    error_m: float
    """How far the whole frame may be off."""


def number_animals(frames: Sequence[Frame]) -> list[Indices]:
    """For frames in the order taken. Two finds are one animal only if each lies on ground that both frames show."""
    outlines = np.array([frame.outline.buffer(frame.body_m / 2) for frame in frames])
    shapely.prepare(outlines)
    neighbours, count, numbers = shapely.STRtree(outlines), 0, list[Indices]()
    latest = np.empty((sum(len(frame.places) for frame in frames), 2))
    seen_in = np.empty(len(latest), np.intp)
    for at, (places, _, body_m, error_m) in enumerate(frames):
        earlier = [numbers[other] for other in neighbours.query(outlines[at]) if other < at]
        known = np.unique(np.concatenate([np.empty(0, np.intp), *earlier]))
        known = known[shapely.contains_xy(outlines[at], *latest[known].T)]
        own, close = np.full(len(places), -1), _BODIES_APART * body_m
        if len(known):
            moved = places + _common_shift(places, latest[known], close, error_m)
            pairs = near_pairs(moved, latest[known], close + _WANDER * error_m)
            apart = np.linalg.norm(moved[pairs[:, 0]] - latest[known[pairs[:, 1]]], axis=1)
            shared = shapely.contains_xy(outlines[seen_in[known[pairs[:, 1]]]], *moved[pairs[:, 0]].T)
            pairs = one_to_one(pairs[shared][np.argsort(apart[shared], kind="stable")])
            own[pairs[:, 0]], places = known[pairs[:, 1]], moved
        new = own < 0
        own[new] = count + np.arange(new.sum())
        count += int(new.sum())
        latest[own], seen_in[own] = places, at
        numbers.append(own)
    return numbers


def number_flights(times: Sequence[datetime | None], is_map: Sequence[bool]) -> Indices:
    """Return each image's flight, numbered in time order. Undated photos are one flight, and each map is its own."""
    times_s = np.array([time.replace(tzinfo=UTC).timestamp() if time else 0.0 for time in times])
    order = np.lexsort((times_s, np.asarray(is_map)))
    is_first = (np.diff(times_s[order], prepend=-np.inf) > _FLIGHT_GAP_S) | np.asarray(is_map)[order]
    flights = np.empty(len(times), np.intp)
    flights[order] = np.cumsum(is_first) - 1
    return flights


def find_resurveyed(
    positions: Matrix, position_flights: Indices, outlines: Sequence[shapely.Geometry], outline_flights: Indices
) -> Indices:
    """Return the indices of the `positions` that lie within an outline of an earlier flight. All are in metres."""
    inner_outlines = shapely.buffer(outlines, -_EDGE_M)
    outline_indices, indices = shapely.STRtree(shapely.points(positions)).query(inner_outlines, "contains")
    return np.asarray(np.unique(indices[outline_flights[outline_indices] < position_flights[indices]]), np.intp)


def _common_shift(places: Matrix, known: Matrix, close: float, error_m: float) -> Matrix:
    """GPS and compass errors move a whole frame, so the shift that most pairs agree on is taken out."""
    pairs = near_pairs(places, known, error_m)
    if not error_m or not len(pairs):
        return np.zeros(2)
    shifts = known[pairs[:, 1]] - places[pairs[:, 0]]
    tree = KDTree(shifts)
    votes = tree.query_ball_point(shifts, close / 2, return_length=True) - np.linalg.norm(shifts, axis=1) / error_m
    agreeing = tree.query_ball_point(shifts[votes.argmax()], close / 2)
    return np.asarray(shifts[agreeing].mean(0) if len(agreeing) > 1 else np.zeros(2))
