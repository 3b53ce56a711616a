import json

import numpy as np
import pytest
from PIL import Image

import spoorkit
from spoorkit.core.reporter import SILENT
from spoorkit.media.raster import Photo, open_raster
from spoorkit.models.detector import Detector
from spoorkit.models.engines.choose import choose_engine
from spoorkit.models.manifest import DetectorStage
from spoorkit.models.objects import Objects
from spoorkit.models.pack import Pack
from spoorkit.models.tiles import make_tiles
from spoorkit.train.box_sets import read_scenes
from spoorkit.train.count_scores import Tally, count_error
from spoorkit.train.mask_sets import read_mask_set
from tests.support.land import meadow, on_earth, rough, save_raster, with_path
from tests.support.lessons import save
from tests.support.survey import read_csv


def flock(seed, side, count):
    random = np.random.default_rng(seed)
    cells = random.permutation(np.argwhere(np.ones((side // 16,) * 2)))[:count]
    sheep = cells * 16 + random.integers(5, 11, (count, 2))
    return rough(meadow(side, side, sheep), seed).repeat(2, 0).repeat(2, 1), 2 * sheep + 1


def scores_of(pack, data, out):
    return {score.key: score.value for score in spoorkit.evaluate(pack, data, out).scores}


@pytest.fixture(scope="module")
def from_points(tmp_path_factory, small_resnet):
    """Trained straight on one large raster, with points from a mapping tool."""
    folder, (pixels, sheep) = tmp_path_factory.mktemp("points"), flock(0, 320, 120)
    save_raster(folder / "data/farm.tif", pixels)
    features = [
        {"type": "Feature", "properties": {"Species": "sheep"}, "geometry": {"type": "Point", "coordinates": place}}
        for place in on_earth(sheep).tolist()
    ]
    (folder / "data/sheep.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return spoorkit.train_detector(folder / "data", folder / "pack", encoder=small_resnet, object_px=18, epochs=10).pack


def test_a_counter_learns_from_points(from_points, tmp_path):
    pixels, sheep = flock(1, 160, 30)
    save_raster(tmp_path / "new/farm.tif", pixels)
    (tmp_path / "new/points.csv").write_text("Image;X;Y\n" + "".join(f"farm.tif;{x},0;{y}\n" for x, y in sheep))
    assert scores_of(from_points, tmp_path / "new", tmp_path / "scores")["f1"] > 0.9
    (total,) = spoorkit.count(tmp_path / "new", model=from_points, out=tmp_path / "a.csv").totals
    assert total.true_low <= 30 <= total.true_high
    assert {(row["label"], row["width"]) for row in read_csv(tmp_path / "a.csv")} == {("sheep", "0.0")}
    assert Pack.open(from_points).stage(DetectorStage).counting.resolution.pixel_m == pytest.approx(0.1, rel=0.01)


def test_a_trained_network_gives_the_same_finds_in_any_tiles(from_points):
    stage, canvas = Pack.open(from_points).stage(DetectorStage), Photo(flock(2, 208, 60)[0]).scaled(1, 1)
    network = choose_engine("cpu", from_points / stage.graph, SILENT).load(from_points / stage.graph, "fp32")

    def finds(side, offset):
        tiles = make_tiles(416, 416, side, stage.counting.reach + 4, stage.stride, offset)
        rows = Detector(stage, network).in_canvas(canvas, tiles).rows
        return rows[np.lexsort(rows[:, :2].round(1).T)]

    assert len(uncut := finds(500, (0, 0))) >= 55
    for side, offset in ((64, (0, 0)), (100, (37, 5)), (150, (90, 120))):
        assert finds(side, offset) == pytest.approx(uncut, abs=1e-3)


def test_small_boxes_choose_tiles_and_their_sizes_are_learnt(small_resnet, tmp_path, monkeypatch):
    monkeypatch.setattr("spoorkit.jobs.train_detector.FINE_ENCODER", small_resnet)
    for split, seeds in (("train", range(6)), ("test", [9])):
        (tmp_path / "data" / split).mkdir(parents=True)
        rows = ["file,label,xmin,ymin,xmax,ymax"]
        for seed in seeds:
            pixels, sheep = flock(seed, 96, 14)
            Image.fromarray(pixels).save(tmp_path / f"data/{split}/{seed}.png")
            rows += [f"{seed}.png,ewe,{x - 7},{y - 7},{x + 7},{y + 7}" for x, y in sheep]
        (tmp_path / f"data/{split}/boxes.csv").write_text("\n".join(rows))
    trained = spoorkit.train_detector(tmp_path / "data", tmp_path / "pack", epochs=16)
    assert Pack.open(trained.pack).stage(DetectorStage).counting
    scores = scores_of(trained.pack, tmp_path / "data", tmp_path / "scores")
    assert min(scores["f1"], scores["ap50"]) > 0.85


def test_a_segmenter_learns_from_masks_of_ones(small_resnet, tmp_path):
    for seed in range(7):
        ends = np.random.default_rng(seed).integers(0, 128, 4)
        pixels = with_path(meadow(128, 128), [(0, ends[0]), (127, ends[1])], [(ends[2], 0), (ends[3], 127)], width=9)
        folder = tmp_path / "data" / ("train" if seed else "test")
        for name, picture in (
            (f"Images/{seed}.jpg", rough(pixels, seed)),
            (f"masks/{seed}_mask.png", pixels[..., 0] // 130),
        ):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(picture).save(folder / name)
    trained = spoorkit.train_segmenter(tmp_path / "data", tmp_path / "pack", encoder=small_resnet, epochs=90)
    scores = scores_of(trained.pack, tmp_path / "data", tmp_path / "scores")
    assert scores["iou"] > 0.65
    assert scores["line_f1"] > 0.85


def test_a_counter_remembers_the_least_contrast_of_its_labelled_thermal_frames(small_resnet, tmp_path):
    rows = ["file,x,y"]
    for number, contrast in enumerate([0, 500, 600, 700, 800, 900]):
        pixels, sheep = flock(number, 48, 4)
        save_raster(tmp_path / f"data/{number}.tif", (pixels[..., 0] > 180) * np.uint16(contrast) + 29_000, None)
        rows += [f"{number}.tif,{x},{y}" for x, y in sheep if contrast]
    (tmp_path / "data/points.csv").write_text("\n".join(rows))
    pack = spoorkit.train_detector(tmp_path / "data", tmp_path / "pack", encoder=small_resnet, epochs=1).pack
    assert Pack.open(pack).stage(DetectorStage).counting.resolution.least_span == 500
    assert Pack.open(pack).stage(DetectorStage).counting.resolution.median_value is not None


def test_masks_of_ones_count_beside_others_and_two_masks_are_not_chosen_between(tmp_path):
    for name, value in {"a.png": 1, "b.png": 255, "c.png": 255, "c.tif": 255}.items():
        save(tmp_path / "images" / f"{name[0]}.jpg", meadow(8, 8))
        save(tmp_path / "masks" / name, np.eye(8, dtype=np.uint8) * value)
    masks = read_mask_set(tmp_path, "train", [], failures := {})
    for image, file in masks.masks.items():
        with open_raster(file.location) as mask:
            canvas = mask.scaled(1, 1)
            assert (masks.read(image, mask, canvas, canvas.whole) == 255 * np.eye(8)).all()
    assert (len(masks.masks), failures) == (2, {"c.jpg": "it has several masks: c.png, c.tif. Keep one"})


def test_the_real_labels_over_a_geotiff(data):
    scenes = read_scenes(data / "detection/geotiff", "train", [])
    assert {scene.media.name: len(scene.boxes) for scene in scenes if scene.boxes} == {"OSBS_029.tif": 61}


def test_the_error_range_holds_the_truth_about_as_often_as_it_says():
    random, held = np.random.default_rng(0), []
    for _ in range(100):
        tallies = []
        for _ in range(6):
            truth = Objects.of([(40 * at, 0, 10, 10) for at in range(random.poisson(15) + 1)])
            false = Objects.of([(40 * at, 99, 10, 10) for at in range(random.poisson(1.6))])
            tallies.append(Tally("", truth, Objects.joined([truth[random.random(len(truth)) < 0.75], false]), 5, None))
        low, high = count_error(tallies, 0).true_per_counted
        held.append(low <= 16 / (0.75 * 16 + 1.6) <= high)
    assert 0.9 <= np.mean(held) < 1
