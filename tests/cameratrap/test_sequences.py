from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spoorkit.cameratrap.events import camera_folder, group_events
from spoorkit.cameratrap.repeats import repeated_boxes
from spoorkit.cameratrap.smoothing import smooth
from spoorkit.core.boxes import Box
from spoorkit.core.observations import Kind, Observation
from spoorkit.models.evidence import Ranking
from tests.support.toy import CANIDS, DEER, FOX, WOLF

NOON = datetime(2026, 5, 1, 12)


@pytest.mark.parametrize(
    ("name", "folder"),
    [
        ("a.jpg", "."),
        ("DCIM/100RECNX/a.jpg", "."),
        ("north/DCIM/101_BTCF/a.jpg", "north"),
        ("101north/a.jpg", "101north"),
    ],
)
def test_a_cards_own_folders_are_one_camera(name, folder):
    assert camera_folder(name) == folder


@given(st.lists(st.none() | st.integers(0, 1000)))
def test_events_split_exactly_at_long_gaps(seconds):
    times = [None if second is None else NOON + timedelta(seconds=second) for second in seconds]
    events = group_events(enumerate(times), 60)
    assert sorted(file for event in events for file in event) == list(range(len(times)))
    timed = [[seconds[file] for file in event] for event in events if seconds[event[0]] is not None]
    assert all(0 <= later - earlier <= 60 for event in timed for earlier, later in pairwise(event))
    assert all(later[0] - earlier[-1] > 60 for earlier, later in pairwise(timed))
    assert len(events) - len(timed) == seconds.count(None)


def test_times_with_and_without_an_offset_mix():
    assert group_events([("a", NOON), ("b", NOON.replace(tzinfo=UTC))], 60) == [["a", "b"]]


def test_only_a_small_box_in_many_files_repeats():
    rock = [Box(0.5 + 0.0001 * n, 0.5, 0.1, 0.1) for n in range(20)]
    walker = [Box(0.04 * n, 0.2, 0.1, 0.1) for n in range(20)]
    assert repeated_boxes([[*pair, Box(0, 0, 0.9, 0.9)] for pair in zip(rock, walker, strict=True)]) == set(rock)
    assert repeated_boxes([[box] for box in rock[:19]]) == set()
    assert repeated_boxes([rock]) == set()  # the frames of one video


def smoothed(*answers, source="classifier"):
    event = [
        (Observation(Kind.ANIMAL, next(iter(scores)), 0.8, source), Ranking(tuple(scores), tuple(scores.values())))
        for scores in answers
    ]
    return [seen.taxon for seen in smooth(event)]


def test_a_vague_answer_takes_the_events_species():
    assert smoothed({FOX: 1}, {FOX: 1}, {CANIDS: 1}) == [FOX] * 3
    assert smoothed({FOX: 1}, {CANIDS: 1}) == [FOX, CANIDS]
    assert smoothed({FOX: 1}, {FOX: 1}, {WOLF: 1}, {CANIDS: 1})[-1] == CANIDS
    assert smoothed({FOX: 1}, {FOX: 1}, {CANIDS: 1}, source="classifier+geofence+rollup_to_family")[-1] == CANIDS


def test_a_lone_species_is_overruled_only_if_it_was_in_doubt():
    herd = [{DEER: 1}] * 4
    assert smoothed(*herd, {WOLF: 0.8, DEER: 0.2})[-1] == DEER
    assert smoothed(*herd, {WOLF: 0.99, DEER: 0.01})[-1] == WOLF
