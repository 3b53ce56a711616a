"""The geometry between a picture and the network's view of it, and training."""

import cmath
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import spoorkit
from spoorkit.models.engines.openvino import OpenVinoEngine
from spoorkit.models.pack import Pack
from spoorkit.models.pose import PoseFinder
from spoorkit.models.windows import Window, fit_window
from tests.support import beads

STEPS = st.builds(cmath.rect, st.floats(0.6, 4), st.floats(-3.14, 3.14))


@pytest.fixture
def one_thread():
    """A network this small gains nothing from more, and on a busy machine they wait for each other."""
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@given(STEPS, st.complex_numbers(max_magnitude=8))
def test_a_place_in_a_cut_view_maps_back_to_the_picture(step, shift):
    truth, window = 100.3 + 90.6j, Window(100 + 90j + shift, step)
    light = window.cut(beads.picture([[truth, np.nan, np.nan]], (200, 180)), 64, 56)[..., 0].astype(float)
    light = (light - 160).clip(min=0)
    grid = np.arange(64) - 31.5 + 1j * (np.arange(56)[:, None] - 27.5)
    assert abs(window.to_picture((grid * light).sum() / light.sum()) - truth) < 0.9


@given(STEPS, st.integers(0, 3))
def test_a_window_fits_an_animal_with_a_hidden_point(step, hidden):
    places = np.where(np.arange(3) == hidden, np.nan, beads.animal(50 + 70j, step))
    window = fit_window(places, np.ones(3), beads.SHAPE, (0, 1, 2), True, 1)
    assert tuple(window) == pytest.approx((50 + 70j, step))


def test_each_animal_is_found_once_at_any_angle_and_none_on_bare_ground(tmp_path):
    finder = PoseFinder.of(Pack.open(beads.make_pack(tmp_path / "pack", turns=True)), OpenVinoEngine())
    animals = [beads.animal(60 + 60j, 1j), beads.animal(160 + 120j, -1.2), beads.animal(260 + 70j, 0.7 + 0.7j)]
    found = sorted(finder.every(beads.picture(animals, (320, 180))), key=lambda one: one.window.middle.real)
    assert np.abs(np.array([one.places for one in found]) - animals).max() < 1.5
    assert finder.every(beads.picture([])) == []
    assert finder.best(beads.picture([])).score < 0.1


@pytest.mark.integration
def test_a_trained_pack_finds_the_points_in_new_pictures(tmp_path, one_thread):
    random = np.random.default_rng(0)
    animals = [beads.animal(complex(*random.uniform(45, 85, 2)), cmath.rect(1, at)) for at in range(20)]
    beads.deeplabcut_labels(tmp_path / "train", animals[:14])
    encoder = beads.make_encoder(tmp_path / "encoder")
    done = spoorkit.train_pose(tmp_path / "train", tmp_path / "pack", effort="quick", encoder=encoder, epochs=50)
    beads.coco_labels(tmp_path / "test", [[one] for one in animals[14:]])
    spoorkit.evaluate(done.pack, tmp_path / "test", tmp_path / "scores")
    metrics = json.loads((tmp_path / "scores/metrics.json").read_text())
    assert metrics["mean_error_px"] < 2.5 < 15 < metrics["baselines"]["mean_error_px"]
    assert "learnt from 14 of these" in spoorkit.evaluate(done.pack, tmp_path / "train", tmp_path / "scores").notes[-1]


def test_evaluate_matches_points_by_name_and_counts_a_wrong_label(beads_pack, tmp_path):
    animals = [beads.animal(70 + 60j), beads.animal(90 + 50j)]
    table = beads.deeplabcut_labels(tmp_path / "data", animals, points=("Head", "ridge", "TAIL"))
    table.write_text(table.read_text().replace("98.00", "138.00"))
    done = spoorkit.evaluate(beads_pack, tmp_path / "data", tmp_path / "scores")
    scores = {score.key: score.value for score in done.scores}
    assert (scores["pck"], scores["mean_error_px"]) == (0.75, pytest.approx(10, abs=0.7))
    assert "Not scored, as the pack lacks them: ridge." in done.notes
