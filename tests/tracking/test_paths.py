import pytest
from hypothesis import given
from hypothesis import strategies as st

from spoorkit.core.boxes import Box
from spoorkit.core.observations import Detection
from spoorkit.models.answers import PlainAnswers
from spoorkit.models.evidence import Evidence, Frame
from spoorkit.models.manifest import DetectorStage, Manifest
from spoorkit.models.pack import Pack
from spoorkit.tracking.paths import Paths

STAGE = DetectorStage(
    graph="g", categories=("dog", "fox", "person"), long_side=64, trusted_from={"dog": 0.4, "fox": 0.4}
)
ANSWERS = PlainAnswers(Pack(None, Manifest.model_construct(stages={"detector": STAGE})))


def at(x, y=0.4, label="dog", confidence=0.8):
    return Detection(label, confidence, Box(x, y, 0.1, 0.1))


def follow(samples, damaged=False):
    """Each sample is the second of two frames, at ten a second."""
    paths = Paths(ANSWERS)
    for step, found in enumerate(samples):
        paths.add(Frame(2 * step, Evidence(tuple(found)), b"", (0.2 * step - 0.1, 0.2 * step)[not step :]))
    return paths.finish(damaged), list(paths)


def test_the_class_is_voted_and_gaps_are_filled():
    samples = [
        [at(0.0, label="fox", confidence=0.95)],
        [at(0.05)],
        [at(0.1)],
        [],
        [at(0.2, confidence=0.12)],
        [at(0.25)],
    ]
    (track,), rows = follow(samples)
    assert (track.label, track.track, track.score) == ("dog", 1, pytest.approx(0.6))
    assert [(row.frame, row.label) for row in rows] == [(frame, "dog") for frame in range(11)]
    assert [row.detection.box.x for row in rows] == pytest.approx([0.025 * frame for frame in range(11)])
    assert [row.frame for row in rows if row.source == "detector"] == [0, 2, 4, 8, 10]


def test_a_glimpse_gets_no_track_but_is_not_called_blank():
    (answer,), rows = follow([[], [at(0.5)], [], [], [], []])
    assert (answer.kind, answer.track, rows) == ("unknown", None, [])
    assert [seen.kind for seen in follow([[], []])[0]] == ["blank"]
    assert follow([[], []], damaged=True)[0] == ()
    assert [seen.track for seen in follow([[at(0.1), at(0.8)], [at(0.1)], [at(0.1)]])[0]] == [1]


def test_an_animal_that_was_gone_for_long_is_another_track():
    assert len(follow([[at(0.5)]] * 3 + [[]] * 12 + [[at(0.5)]] * 3)[0]) == 2


def test_frames_are_placed_by_their_times_not_their_numbers():
    paths = Paths(ANSWERS)
    for number, x, times in [(0, 0.0, (0.0,)), (1, 0.02, (0.2,)), (4, 0.12, (0.25, 0.3, 1.2))]:
        paths.add(Frame(number, Evidence((at(x),)), b"", times))
    paths.finish(False)
    assert [row.detection.box.x for row in paths] == pytest.approx([0, 0.02, 0.025, 0.03, 0.12])


@given(st.floats(0.03, 0.11), st.floats(0.0, 0.2), st.booleans())
def test_two_animals_that_cross_keep_their_tracks(speed, apart, swapped):
    steps = range(int(0.85 / speed) + 1)
    samples = [
        [at(speed * step), at(0.9 - speed * step, 0.42 + apart, "fox")][:: -1 if swapped else 1] for step in steps
    ]
    tracks, rows = follow(samples)
    assert sorted((track.label, round(track.score, 6)) for track in tracks) == [("dog", 0.8), ("fox", 0.8)]
    assert len(rows) == 2 * (2 * len(steps) - 1)


@pytest.mark.parametrize("place", [0.1, 0.8])
def test_a_person_is_never_outvoted_or_too_brief(place):
    answers, rows = follow([[at(0.1)]] * 10 + [[at(place, label="person", confidence=0.95)]] * 2)
    assert [seen.kind for seen in answers] == ["human", "animal"]
    assert rows[0].kind == "human"


def test_a_faint_box_does_not_keep_a_track_going_and_a_long_gap_has_no_rows():
    (track,), rows = follow([[at(0.5)]] * 3 + [[at(0.5, confidence=0.12)]] * 9 + [[at(0.5)]])
    assert [row.frame for row in rows] == [*range(11), 24]
    assert track.track == 1


def test_a_steady_weak_box_is_an_unknown_track_not_a_blank():
    (track,), _ = follow([[at(0.5, confidence=0.25)]] * 4)
    assert (track.kind, track.label, track.track) == ("unknown", "dog", 1)
