import numpy as np
import pytest
import rasterio
from hypothesis import given, settings
from hypothesis import strategies as st
from rasterio import Affine

from spoorkit.aerial.ground import MappedGround, Plane, outline_of
from spoorkit.aerial.image import Reading
from spoorkit.core.errors import MediaError
from spoorkit.core.observations import Media
from spoorkit.media.raster import GREY, Photo, Window, open_raster
from tests.support.land import EARTH, UTM, meadow, on_earth, rough, save_raster

PICTURE = rough(meadow(150, 110, [(30, 30), (100, 70)]), 0)
PLACES = {
    "projected": UTM,
    "geographic": ("EPSG:4326", Affine(2e-6, 0, 5.9, 0, -1e-6, 60.3)),
    "rotated": ("EPSG:32617", Affine.translation(404_211, 3_285_142) @ Affine.rotation(33) @ Affine.scale(0.1, -0.1)),
    "in feet": ("EPSG:2263", Affine(0.3, 0, 1_000_000, 0, -0.3, 200_000)),
    "with heights": ("EPSG:32617+5703", Affine(0.1, 0, 404_211, 0, -0.1, 3_285_142)),
    "on the date line": ("EPSG:3832", Affine(0.1, 0, 3_339_580, 0, -0.1, -1_900_000)),
}


def whole(path, **options):
    with open_raster(str(path), **options) as raster:
        canvas = raster.scaled(1, 1)
        return canvas.read(canvas.whole)


@pytest.mark.parametrize("layout", [{}, {"tiled": True, "blockxsize": 16, "blockysize": 16}, {"interleave": "band"}])
def test_eight_bits_come_through_unchanged(tmp_path, layout):
    pixels, valid = whole(save_raster(tmp_path / "a.tif", PICTURE, compress="lzw", **layout))
    assert (pixels == PICTURE).all()
    assert valid.all()


@pytest.mark.parametrize(("kind", "gain", "shift"), [("uint16", 8, 0), ("int16", 20, -3000), ("float32", 0.001, 0.2)])
def test_deep_rasters_get_one_stretch_for_the_whole_scene(tmp_path, kind, gain, shift):
    ramp = np.tile(np.arange(256.0), (40, 1))
    with open_raster(str(save_raster(tmp_path / "a.tif", (ramp * gain + shift).astype(kind)))) as raster:
        dark_end = raster.scaled(1, 1).read(Window(0, 0, 64, 40)).pixels
    assert np.abs(dark_end - ramp[:, :64, None] * 215 / 255).max() <= 2


def test_a_few_warm_animals_stand_out_of_the_warmest_ground(tmp_path):
    heat = np.random.default_rng(0).normal(3000, 20, (400, 400))
    heat[100:110, 100:110] = 3600
    pixels = whole(save_raster(tmp_path / "a.tif", heat.astype("uint16"))).pixels
    assert pixels[200:].max() < 230 < pixels[100:110, 100:110].min()


def test_bands_are_chosen_by_tags_by_wavelength_or_by_the_user(tmp_path):
    ramp = np.tile(np.arange(100, dtype=np.uint16), (100, 1))
    path = save_raster(tmp_path / "a.tif", np.dstack([ramp, ramp.T, 99 - ramp, 99 - ramp.T]))
    assert whole(path).pixels[0, 0].tolist() == [215, 0, 0]
    assert whole(path, bands=[1, 4, 2]).pixels[0, 0].tolist() == [0, 215, 0]
    assert whole(path, bands=[4]).pixels[0, 0].tolist() == [215] * 3
    with rasterio.open(path, "r+") as file:
        file.descriptions = "Red", "Green", "NIR", "Blue"
    assert whole(path).pixels[0, 0].tolist() == [0, 0, 215]
    with pytest.raises(MediaError, match="4 band"):
        whole(path, bands=[5])


@pytest.mark.parametrize("way", ["nodata", "alpha", "mask", "nan", "collar"])
def test_every_way_of_marking_no_data(tmp_path, way):
    pixels, known, options = PICTURE.copy(), np.ones(PICTURE.shape[:2], bool), {}
    known[:, :50] = False
    pixels[60, 100] = 255, 0, 9  # only a pixel that is missing in every band is missing
    if way == "alpha":
        pixels, options = np.dstack([pixels, 255 * known.astype(np.uint8)]), {"photometric": "RGB", "alpha": "YES"}
    elif way != "mask":
        pixels = np.where(known[..., None], pixels, {"nodata": 255, "nan": np.nan, "collar": 0}[way])
        pixels, options = (
            pixels.astype("float32" if way == "nan" else "uint8"),
            {"nodata": 255} if way == "nodata" else {},
        )
    if way == "collar":
        pixels[80:90, 100:110] = 0  # a black cow
    path = save_raster(tmp_path / "a.tif", pixels, **options)
    if way == "mask":
        with rasterio.open(path, "r+") as file:
            file.write_mask(known)
    found = whole(path)
    assert (found.valid == known).all()
    assert (found.pixels[~known] == GREY).all()
    with open_raster(str(path)) as raster:
        assert outline_of(raster).area == 100 * 110


def test_a_height_map_shows_a_shallow_rut_on_a_steep_slope(tmp_path):
    heights = 600 + np.tile(np.arange(200) * 0.3, (200, 1)) + np.random.default_rng(0).normal(0, 0.02, (200, 200))
    heights[100:103] -= 0.1
    path = save_raster(tmp_path / "a.tif", heights.astype("float32"))
    plain, relief = (whole(path, relief=asked).pixels[:, 40:160].mean((1, 2)) for asked in (False, True))
    assert plain[50] - plain[101] < 2 < 80 < relief[50] - relief[101]


@settings(max_examples=40)
@given(scale=st.floats(0.2, 3), corner=st.tuples(st.integers(-9, 25), st.integers(-9, 20)), photo=st.booleans())
def test_a_window_is_the_same_as_that_part_of_the_whole(tmp_path_factory, scale, corner, photo):
    path = save_raster(tmp_path_factory.getbasetemp() / "windows.tif", PICTURE)
    with Photo(PICTURE) if photo else open_raster(str(path)) as raster:
        canvas, window = raster.scaled(scale, scale), Window(*corner, corner[0] + 30, corner[1] + 20)
        all_of_it = canvas.whole.grown(60)
        assert (
            np.abs(
                canvas.read(window).pixels - canvas.read(all_of_it).pixels[window.within(all_of_it)].astype(int)
            ).max()
            <= 1
        )


@pytest.mark.parametrize("name", PLACES)
def test_places_agree_with_rasterio_and_pyproj(tmp_path, name):
    path, spots = (
        save_raster(tmp_path / "a.tif", PICTURE, PLACES[name]),
        np.array([(0, 0), (149.5, 3), (70, 110)], float),
    )
    with Reading().open(Media("a", str(path))) as image:
        ground, expected = image.ground, on_earth(spots, PLACES[name])
        assert EARTH.inv(*ground.to_wgs84(spots).T, *expected.T)[2].max() < 0.001
        assert ground.to_pixels(expected) == pytest.approx(spots, abs=0.01)
        corners = on_earth([(0, 0), (0, 110), (150, 110), (150, 0)], PLACES[name])
        area = Plane(*expected[0]).flat(ground.placed(outline_of(image.raster))).area
        assert area == pytest.approx(abs(EARTH.polygon_area_perimeter(*corners.T)[0]), rel=1e-4)


def test_the_real_rasters(data):
    def opened(name):
        return Reading().open(Media(name, str(data / "detection/geotiff" / name)))

    with opened("paths_10cm_mercator.tif") as image:
        assert isinstance(image.ground, MappedGround)
        assert image.pixel_m == pytest.approx((0.0962, 0.0963), abs=0.0002)  # not the 0.0999 of the map
    with opened("rotterdam_4band_uint16.tif") as image:
        assert "bands 3, 2 and 1" in image.raster.notes[0]
        assert 30 < image.raster.overview.pixels.mean() < 130
    with opened("OSBS_029.tif") as image:
        assert image.raster.overview.valid.mean() > 0.99


def test_damaged_and_disguised_files_are_refused(tmp_path):
    path = save_raster(tmp_path / "a.tif", rough(meadow(400, 400), 0), compress="deflate")
    path.write_bytes(path.read_bytes()[:100_000])
    (tmp_path / "b.tif").write_text('<VRTDataset rasterXSize="9" rasterYSize="9"><VRTRasterBand/></VRTDataset>')
    with rasterio.open(tmp_path / "c.tif", "w", "GTiff", 2_000_000, 16, 1, *UTM, "uint8", sparse_ok=True):
        pass
    for name, cause in {"a.tif": "cannot be read", "b.tif": "cannot be read", "c.tif": "too large"}.items():
        with pytest.raises(MediaError, match=cause):
            whole(tmp_path / name)
