import json

import numpy as np
import pytest
import rasterio
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import spoorkit
from spoorkit import SpoorkitError
from spoorkit.aerial.lines import centre_lines, pieces_in
from spoorkit.models.tiles import make_tiles
from spoorkit.train.mask_scores import Overlay, mask_report
from tests.support.land import EARTH, GRASS, WATER, meadow, on_earth, rough, save_fields, save_raster, with_path
from tests.support.survey import read_csv

TRACK, BRANCH = [(0, 40), (150, 120), (399, 120)], [(150, 120), (150, 299)]
LENGTH_PX = 170 + 249 + 179


def lines_in(path):
    return json.loads(path.read_text())["features"]


def test_cover_gives_a_class_raster_a_picture_and_hectares(command, land_cover, tmp_path):
    pixels = meadow(400, 300)
    pixels[:100], pixels[:, 325:] = WATER, 0
    raster = save_raster(tmp_path / "farm.tif", pixels, nodata=0)
    fields = save_fields(tmp_path / "f.geojson", {"north": (0, 0, 100, 150)})
    command("cover", raster, "--model", land_cover, "--out", "cover.tif", "--fields", fields)
    with rasterio.open(tmp_path / "cover.tif") as classes, rasterio.open(raster) as source:
        assert (classes.crs, classes.bounds, classes.tags()["class_2"]) == (source.crs, source.bounds, "water")
        assert classes.read(1).tolist() == [[2] * 7 + [0]] * 2 + [[1] * 7 + [0]] * 4
    hectares = {(row["field"], row["label"]): float(row["hectares"]) for row in read_csv(tmp_path / "cover-totals.csv")}
    assert [hectares[field, label] for field in ("(all)", "north") for label in ("grass", "water")] == pytest.approx(
        [0.065, 0.0325, 0.005, 0.01], rel=0.002
    )
    assert Image.open(tmp_path / "cover-legend.png").width > 800
    assert "is an input" in command("cover", raster, "--model", land_cover, "--out", raster, status=2).stderr


def test_hectares_in_mercator_are_true_ones(data, land_cover, tmp_path):
    raster = data / "detection/geotiff/paths_10cm_mercator.tif"
    done = spoorkit.cover(raster, model=land_cover, out=tmp_path / "a.tif", patch_px=512)
    with rasterio.open(raster) as file:
        corners = on_earth([(0, 0), (0, 2048), (2048, 2048), (2048, 0)], (file.crs, file.transform))
    true = abs(EARTH.polygon_area_perimeter(*corners.T)[0]) / 1e4
    assert sum(row.hectares for row in done.totals) == pytest.approx(true, rel=1e-4)
    assert true < 0.94 * 2048**2 * 0.0999**2 / 1e4


def test_trails_from_a_model(command, segmenter, tmp_path):
    pixels = with_path(meadow(400, 300), TRACK, BRANCH)
    save_raster(tmp_path / "in/map.tif", pixels)
    Image.fromarray(pixels).save(tmp_path / "in/photo.png")
    Image.fromarray(meadow(50, 50)).save(tmp_path / "in/bare.png")
    command("trails", "in", "--model", segmenter, "--out", "out")
    for stem in ("map", "photo"):
        assert (np.asarray(Image.open(tmp_path / f"out/{stem}.png")) == 255 * (pixels[..., 0] > 130)).all()
    mapped, plain = lines_in(tmp_path / "out/map.geojson"), lines_in(tmp_path / "out/photo.geojson")
    assert len(mapped) == len(plain) == 3
    assert sum(one["properties"]["length_m"] for one in mapped) == pytest.approx(LENGTH_PX / 10, rel=0.015)
    assert shapely.geometry.shape(mapped[0]["geometry"]).distance(shapely.Point(on_earth([(300, 120.5)])[0])) < 1e-6
    assert shapely.geometry.shape(plain[0]["geometry"]).distance(shapely.Point(300, 120.5)) < 1
    assert (plain[0]["properties"]["length_m"], lines_in(tmp_path / "out/bare.geojson")) == (None, [])
    assert "holds the input" in command("trails", "in", "--out", "in", status=2).stderr
    Image.fromarray(pixels).save(tmp_path / "in/MAP.jpg")
    with pytest.raises(SpoorkitError, match="2 images are called 'map'"):
        spoorkit.trails(tmp_path / "in", out=tmp_path / "out")


def test_ground_in_two_images_counts_once(segmenter, land_cover, tmp_path):
    for name, ground in {"a": GRASS, "b": WATER}.items():
        save_raster(tmp_path / f"in/{name}.tif", with_path(0 * meadow(400, 300) + np.uint8(ground), TRACK, BRANCH))
    totals = spoorkit.inventory(tmp_path / "in", out=tmp_path / "out", cover=land_cover, trails=segmenter).totals
    assert sum(row.share or 0 for row in totals) == pytest.approx(1)
    assert totals[-1].length_m == pytest.approx(LENGTH_PX / 10, rel=0.015)


@settings(max_examples=20)
@given(side=st.integers(40, 300), offset=st.tuples(st.integers(0, 99), st.integers(0, 99)))
def test_centre_lines_do_not_depend_on_the_tiles(side, offset):
    mask = with_path(meadow(400, 300), TRACK, BRANCH)[..., 0] > 130
    whole = make_tiles(400, 300, 400, 0)[0].core

    def lines(tiles):
        return centre_lines([pieces_in(tile, mask[tile.window.within(whole)]) for tile in tiles], 7)

    cut, uncut = lines(make_tiles(400, 300, side, 40, 1, offset)), lines(make_tiles(400, 300, 400, 0))
    assert shapely.length(cut) == pytest.approx(shapely.length(uncut), abs=0.5)


def test_the_ridge_filter_finds_a_faint_trail_and_none_in_rough_ground(tmp_path):
    ground = rough(meadow(400, 300), 1)
    on_path = with_path(meadow(400, 300), TRACK, width=5)[..., 0] > 130
    faint = (ground + 18 * on_path[..., None].astype(int)).clip(0, 255).astype(np.uint8)
    save_raster(tmp_path / "in/faint.tif", faint)
    save_raster(tmp_path / "in/bare.tif", ground)
    save_raster(tmp_path / "in/heights.tif", (300 - faint[..., 1] / 100 + np.arange(400) / 20).astype("float32"))
    save_raster(tmp_path / "in/clear.tif", with_path(meadow(400, 300), TRACK, width=5))
    spoorkit.trails(tmp_path / "in", out=tmp_path / "out")
    assert lines_in(tmp_path / "out/bare.geojson") == []
    for stem in ("faint", "heights", "clear"):
        found = np.asarray(Image.open(tmp_path / f"out/{stem}.png")) > 0
        assert mask_report("", "", [Overlay.of("", faint, on_path, found, 3)], "").scores[1].value > 0.8


def test_a_thin_trail_that_is_just_off_scores_by_its_centre_line():
    truth, found = np.zeros((2, 50, 100), bool)
    truth[20:22], found[22:24, :50] = True, True
    scores = {
        one.key: one.value for one in mask_report("", "", [Overlay.of("", meadow(100, 50), truth, found, 3)], "").scores
    }
    assert scores == pytest.approx({"iou": 0, "line_precision": 1, "line_recall": 0.5, "line_f1": 2 / 3}, abs=0.03)
