import shutil
from datetime import datetime, timedelta

import cv2
import numpy as np
import pytest

import spoorkit
from spoorkit import SpoorkitError
from spoorkit.cameratrap import bursts
from spoorkit.cameratrap.change import changed_banners
from spoorkit.jobs import looking
from spoorkit.models import quantise
from spoorkit.models.classifier import Classifier
from spoorkit.models.detector import Detector
from spoorkit.models.engines.onnx_runtime import OnnxRuntimeEngine
from spoorkit.models.manifest import DetectorStage
from spoorkit.models.pack import MANIFEST, Pack
from tests.support import lessons
from tests.support.reporters import Listener
from tests.support.survey import read_csv
from tests.support.toy import DEER, PERSON, animal, save_photo, save_video, scene

START = datetime(2026, 5, 1, 6)
FOX_COLOUR = animal()
FOX_AT_5 = {5: FOX_COLOUR}


def make_bursts(folder, *events):
    for hour, frames in enumerate(events):
        for second, cells in enumerate(frames):
            save_photo(folder / f"{hour:02}-{second}.jpg", scene(cells), START + timedelta(hours=hour, seconds=second))
    return folder


def answers(card, pack, **options):
    found, listener = {}, Listener()

    def keep(result):
        found[result.media.name] = sorted((seen.frame or 0, seen.group) for seen in result.observations)

    spoorkit.run(card, model=pack, on_result=keep, reporter=listener, **options)
    return found, listener.heard


@pytest.fixture
def whole_frames(monkeypatch):
    """Counts the detector's passes over a whole frame."""
    sizes, detect = [], Detector.__call__
    monkeypatch.setattr(
        Detector, "__call__", lambda self, pixels: sizes.append(pixels.shape[0]) or detect(self, pixels)
    )
    monkeypatch.setattr(looking, "AUDITED_SHARE", 0)
    return lambda: sizes.count(256)


def test_a_still_burst_is_looked_at_once(toy_pack, tmp_path, whole_frames):
    card = make_bursts(tmp_path / "card", [FOX_AT_5] * 3, [{}] * 3)
    save_photo(card / "undated-1.jpg", scene({}))
    save_photo(card / "undated-2.jpg", scene({}))
    save_video(card / "clip.mp4", [scene({6: animal(DEER)})] * 16)
    found, heard = answers(card, toy_pack, fast=True, precision="fp32")
    assert whole_frames() == 1 + 1 + 2 + 1
    assert found == answers(card, toy_pack, precision="fp32")[0]
    assert "7 of 12 frames took a shortcut" in heard


class Squares:
    """Stands in for a detector's network. It is sure of a square of 40 px, and barely sees one of 24."""

    def __init__(self):
        self.sides = []

    def __call__(self, image):
        self.sides.append(len(image))
        boxes, scores = [[0, 0, 1, 1]], [[0, 0, 0]]
        for category in (0, 1):
            coloured = (image[..., category].astype(int) - image[..., 1 - category] > 100).astype(np.uint8)
            for x, y, width, height, _ in cv2.connectedComponentsWithStats(coloured)[2][1:]:
                boxes.append([x + width / 2, y + height / 2, width, height])
                scores.append(np.eye(3)[category] * (0.9 if width >= 40 else 0.05 if width >= 24 else 0))
        return {"boxes": np.array([boxes], np.float32), "scores": np.array([scores], np.float32)}


LARGE, FAINT, TINY = 40, 14, 11
"""In a photo of 256 px. All are sure at the usual scale; at half of it, the second is faint and the third unseen."""


@pytest.mark.parametrize(
    ("frames", "whole_looks"),
    [
        ([[(LARGE, 20, FOX_COLOUR)], [(LARGE, 30, FOX_COLOUR)], [(LARGE, 40, FOX_COLOUR)]], 0),
        ([[], [], []], 0),
        ([[(TINY, 90, FOX_COLOUR)]], 1),
        ([[(FAINT, 90, FOX_COLOUR)]] * 3, 1),
        ([[], [(TINY, 90, FOX_COLOUR)], []], 3),
        ([[(TINY, 90, FOX_COLOUR)], []], 2),
        ([[(LARGE, 20, FOX_COLOUR)], [(TINY, 200, FOX_COLOUR)]], 1),
        ([[(LARGE, 20, PERSON), (TINY, 200, FOX_COLOUR)]] * 2, 1),
    ],
    ids=[
        "large",
        "empty",
        "a lone frame",
        "small and still",
        "small and passing",
        "small, then gone",
        "walks off",
        "person",
    ],
)
def test_the_coarse_pass_loses_nothing(toy_pack, tmp_path, monkeypatch, frames, whole_looks):
    folder, manifest = shutil.copytree(toy_pack, tmp_path / "pack"), Pack.open(toy_pack).manifest.model_dump()
    manifest["stages"]["detector"] |= {"long_side": 1024, "stride": 1}
    del manifest["files"]
    (folder / MANIFEST).unlink()
    Pack.seal(folder, **manifest)
    monkeypatch.setattr(Detector, "run", network := Squares())
    monkeypatch.setattr(looking, "AUDITED_SHARE", 0)
    for second, squares in enumerate(frames):
        pixels = scene()
        for side, left, colour in squares:
            pixels[96 : 96 + side, left : left + side] = colour
        save_photo(tmp_path / f"card/{second}.jpg", pixels, START + timedelta(seconds=second))
    fast = answers(tmp_path / "card", folder, fast=True, precision="fp32")[0]
    assert network.sides.count(1024) == whole_looks
    assert fast == answers(tmp_path / "card", folder, precision="fp32")[0]


def test_an_animal_at_the_very_bottom_is_a_change():
    ground = np.kron(scene(), np.ones((6, 8, 1), np.uint8))
    visited = ground.copy()
    visited[-100:, 600:800] = 40
    assert changed_banners(ground, ground + 12) == []
    assert {(round(box.x, 1), round(box.y, 1)) for box in changed_banners(visited, ground)} == {
        (0.2, 0.9),
        (0.3, 0.9),
        (0.4, 0.9),
    }


def test_an_animal_is_classified_once_in_a_burst(toy_pack, tmp_path, monkeypatch):
    crops, classify = [], Classifier._read_scores
    monkeypatch.setattr(Classifier, "_read_scores", lambda *given: crops.append(given) or classify(*given))
    monkeypatch.setattr(looking, "AUDITED_SHARE", 0)
    card = make_bursts(tmp_path / "card", [FOX_AT_5, FOX_AT_5 | {15: animal(DEER)}, FOX_AT_5])
    found = answers(card, toy_pack, fast=True, precision="fp32", smoothing=False)[0]
    assert ([len(own) for own in found.values()], len(crops)) == ([1, 2, 1], 2)


def test_a_photo_that_is_decoded_small_keeps_its_size(toy_pack, tmp_path):
    save_photo(tmp_path / "card/large.jpg", np.kron(scene(FOX_AT_5), np.ones((13, 13, 1), np.uint8)))
    results = []
    spoorkit.run(tmp_path / "card", model=toy_pack, fast=True, precision="fp32", on_result=results.append)
    assert [(one.capture.width, one.group) for one in results] == [(13 * 256, "red fox")]


@pytest.mark.parametrize(
    "frames",
    [
        [{}, FOX_AT_5, {6: animal()}, {}],
        [FOX_AT_5, FOX_AT_5 | {15: PERSON}, {15: PERSON}],
        [FOX_AT_5, FOX_AT_5 | {12: animal(DEER)}],
    ],
    ids=["comes and goes", "a person joins", "another species joins"],
)
def test_nothing_that_moves_is_lost(toy_pack, tmp_path, frames):
    card = make_bursts(tmp_path / "card", frames)
    fast, full = (answers(card, toy_pack, fast=asked, precision="fp32", smoothing=False)[0] for asked in (True, False))
    assert {name: set(own) for name, own in fast.items()} == {name: set(own) for name, own in full.items()}


def test_shortcuts_that_miss_animals_are_noticed_and_undone(toy_pack, tmp_path, monkeypatch):
    monkeypatch.setattr(bursts, "changed_boxes", lambda *_: [])  # as if the animal were too small to show
    monkeypatch.setattr(looking, "AUDITED_SHARE", 0.3)
    card = make_bursts(tmp_path / "card", *[[{}, FOX_AT_5, FOX_AT_5]] * 8)
    found, heard = answers(card, toy_pack, fast=True, precision="fp32")
    assert "They stop here" in heard
    assert sum(own == [(0, "red fox")] for own in found.values()) == 16


def test_a_project_gets_every_person_that_the_shortcuts_missed(toy_pack, tmp_path, monkeypatch):
    monkeypatch.setattr(bursts, "changed_boxes", lambda *_: [])  # as if the person were too small to show
    monkeypatch.setattr(looking, "AUDITED_SHARE", 0)
    card = make_bursts(tmp_path / "card", [FOX_AT_5, FOX_AT_5 | {10: PERSON}])
    options = {"fast": True, "precision": "fp32", "out": tmp_path / "out.csv"}
    assert answers(card, toy_pack, **options)[0]["00-1.jpg"] == [(0, "red fox")]
    for _ in ("with the earlier run's journal", "with a new journal"):
        labels, messages = answers(card, toy_pack, project=tmp_path / "project", **options)
        assert labels["00-1.jpg"] == [(0, "human"), (0, "red fox")]
        assert "takes no shortcuts" in messages
        options["out"].unlink()


@pytest.fixture(scope="module")
def squares(tmp_path_factory, squares_pack):
    return lessons.box_folder(tmp_path_factory.mktemp("squares") / "card", 18), squares_pack


@pytest.mark.usefixtures("empty_home")
def test_int8_is_made_once_and_gives_the_same_answers(squares, tmp_path):
    card, pack = squares
    first, again = (answers(card, pack, precision="int8") for _ in range(2))
    assert "int8 is kept for detector.onnx" in first[1]
    assert " in int8," in again[1]
    assert "Making" not in again[1]
    assert spoorkit.run(card, model=pack, precision="int8").files == spoorkit.run(card, model=pack).files
    (copy,) = tmp_path.glob(f"home/cache/int8/*/{Pack.open(pack).stage(DetectorStage).graph}.xml")
    assert "FakeQuantize" in copy.read_text()


@pytest.mark.usefixtures("empty_home")
def test_int8_that_changes_answers_is_refused(squares, monkeypatch):
    card, pack = squares
    real = quantise.quantise
    monkeypatch.setattr(quantise, "quantise", lambda graph, images, *rest: real(graph, [0 * images[0] + 114], *rest))
    found, heard = answers(card, pack, precision="int8")
    assert "int8 is refused" in heard
    assert found == answers(card, pack)[0]


@pytest.mark.usefixtures("empty_home")
def test_too_few_frames_for_int8(toy_pack, tmp_path):
    found, heard = answers(make_bursts(tmp_path / "card", [FOX_AT_5]), toy_pack, precision="int8")
    assert (found, "needs 16 frames" in heard) == ({"00-0.jpg": [(0, "red fox")]}, True)
    with pytest.raises(SpoorkitError, match="has no int8"):
        spoorkit.run(tmp_path / "card", model=toy_pack, precision="int8", device="onnx-cpu")


@pytest.mark.usefixtures("empty_home")
def test_the_way_of_a_graphics_card_on_the_cpu(toy_pack, survey_card, tmp_path, monkeypatch):
    spoorkit.run(survey_card, model=toy_pack, out=tmp_path / "cpu.csv", precision="fp32")
    start = OnnxRuntimeEngine.__init__

    def as_a_card(self, device):
        start(self, device)
        self.half, self.streams = "fp16", 3

    monkeypatch.setattr(OnnxRuntimeEngine, "__init__", as_a_card)
    spoorkit.run(
        survey_card, model=toy_pack, out=tmp_path / "card.csv", device="onnx-cpu", reporter=(heard := Listener())
    )
    ours, exact = (read_csv(tmp_path / name) for name in ("card.csv", "cpu.csv"))
    assert " in fp16," in heard.heard
    assert [(row["file"], row["label"]) for row in ours] == [(row["file"], row["label"]) for row in exact]
