import json
import zipfile
from collections import Counter
from unittest.mock import Mock

import numpy as np
import pytest
import shapefile
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from pyproj import CRS
from rasterio import Affine

import spoorkit
from spoorkit import SpoorkitError
from spoorkit.aerial.repeats import Frame, number_animals
from spoorkit.core.reporter import SILENT
from spoorkit.jobs.flight import read_fields
from spoorkit.media.raster import Photo
from spoorkit.models.detector import Detector
from spoorkit.models.engines.choose import choose_engine
from spoorkit.models.manifest import DetectorStage
from spoorkit.models.pack import Pack
from spoorkit.models.tiles import make_tiles
from tests.support import land
from tests.support.land import EARTH, UTM, meadow, on_earth, rough, save_drone_photo, save_fields, save_raster
from tests.support.survey import read_csv

# The toy pack's tiles are 128 px, so several of these are on a seam, and one on a corner.
SHEEP = [(20, 20), (127, 60), (128, 128), (255, 200), (264, 200), (350, 250)]
HOME = 36.82, -1.29


@pytest.fixture(scope="module")
def detector(counter):
    graph = counter / "net.onnx"
    return Detector(Pack.open(counter).stage(DetectorStage), choose_engine("cpu", graph, SILENT).load(graph, "fp32"))


@pytest.fixture
def farm(tmp_path):
    return save_raster(tmp_path / "farm.tif", meadow(400, 300, SHEEP))


def places_in(rows):
    return np.array(sorted((float(row["longitude"]), float(row["latitude"])) for row in rows))


def counted(done, field="(all)"):
    return next(row.counted for row in done.totals if (row.field, row.label) == (field, "sheep"))


@settings(max_examples=40)
@given(
    cells=st.sets(st.tuples(st.integers(0, 15), st.integers(0, 11)), max_size=60),
    side=st.integers(24, 200),
    offset=st.tuples(st.integers(0, 200), st.integers(0, 200)),
)
def test_neither_tile_size_nor_offset_changes_a_count(detector, cells, side, offset):
    sheep = sorted((4 + 9 * column, 4 + 9 * row) for column, row in cells)  # two pixels between neighbours
    tiles = make_tiles(145, 110, side, 9, 1, offset)
    assert sum(np.prod(tile.core.size) for tile in tiles) == 145 * 110
    found = detector.trusted(detector.in_canvas(Photo(meadow(145, 110, sheep)).scaled(1, 1), tiles))
    assert sorted(map(tuple, found.centres - 0.5)) == sheep


def test_a_flock_has_no_largest_size(counter, tmp_path):
    flock = np.argwhere(np.ones((30, 30))) * 9 + 4
    farm = save_raster(tmp_path / "a.tif", meadow(270, 270, flock))
    assert counted(spoorkit.count(farm, model=counter, out=tmp_path / "a.csv")) == 900


@pytest.mark.parametrize(("least_span", "unit", "is_noisy"), [(0, 1, True), (300, 1, False), (300, 0.01, False)])
def test_an_empty_thermal_frame_is_not_stretched_into_animals(tmp_path, least_span, unit, is_noisy):
    """A pack from before `least_span` counts as it did, and one that learnt in other units still sees the sheep."""
    pack = land.counter_pack(tmp_path / "pack", least_span=least_span)
    ground = rough(meadow(200, 150), 0, 3)[..., 0].astype(np.float32).repeat(2, 0).repeat(2, 1)
    for name, sheep in (("empty", []), ("flock", SHEEP)):
        save_raster(
            tmp_path / f"flight/{name}.tif",
            unit * (ground + 400 * (meadow(400, 300, sheep)[..., 0] > 200)).astype(np.float32),
        )
    spoorkit.count(tmp_path / "flight", model=pack, out=tmp_path / "a.csv")
    finds = Counter(row["file"] for row in read_csv(tmp_path / "a.csv") if row["kind"] != "blank")
    assert (finds["flock.tif"], bool(finds["empty.tif"])) == (6, is_noisy)


def test_a_field_that_is_drawn_as_a_line_is_named(tmp_path):
    fields = json.loads(save_fields(path := tmp_path / "f.geojson", dict.fromkeys("ab", (0, 0, 9, 9))).read_text())
    shape = fields["features"][1]["geometry"]
    shape |= {"type": "LineString", "coordinates": shape["coordinates"][0]}
    path.write_text(json.dumps(fields))
    assert list(read_fields(path, reporter := Mock())) == ["a"]
    assert "No totals for b" in reporter.say.call_args.args[0]


def test_a_raster_from_the_command_line(command, counter, farm, tmp_path):
    fields = save_fields(tmp_path / "fields.geojson", {"=west": (-50, 0, 200, 300), "far": (900, 0, 999, 99)})
    said = command("count", farm, "--model", counter, "--out", "sheep.csv", "--fields", fields).stderr
    rows, totals = read_csv(tmp_path / "sheep.csv"), read_csv(tmp_path / "sheep-totals.csv")
    assert ",".join(rows[0]).startswith(
        "file,frame,captured_at,kind,label,scientific_name,score,x,y,width,height,track,error"
    )
    assert places_in(rows) == pytest.approx(np.array(sorted(map(tuple, on_earth(np.add(SHEEP, 0.5))))), abs=1e-8)
    assert sorted(round(float(row["x"]) * 400 + 3, 1) for row in rows) == [x for x, _ in SHEEP]
    assert sorted(row["field"] for row in rows) == [""] * 3 + ["'=west"] * 3
    sheep = {row["field"]: row for row in totals if row["label"] != "person"}
    assert {name: (row["counted"], round(float(row["surveyed_hectares"]), 3)) for name, row in sheep.items()} == {
        "(all)": ("6", 0.12),
        "'=west": ("3", 0.06),
        "far": ("", 0),
        "(outside the fields)": ("3", 0.06),
    }
    assert float(sheep["(all)"]["per_hectare"]) == pytest.approx(50, rel=0.002)
    assert int(sheep["(all)"]["true_low"]) < 6 < int(sheep["(all)"]["true_high"])
    assert "far" in said
    assert (tmp_path / "sheep-report.html").read_text().count("data:image/jpeg") == 1 + 6


@pytest.mark.parametrize(
    ("zoom", "place"),
    [
        ((3, 3), (UTM[0], UTM[1] @ Affine.rotation(40) @ Affine.scale(1 / 3))),
        ((2, 1), ("EPSG:4326", Affine(9e-7, 0, 5.9, 0, -9e-7, 60))),
    ],
)
def test_other_resolutions_are_resampled_to_the_packs(counter, tmp_path, zoom, place):
    save_raster(tmp_path / "a.tif", meadow(400, 300, SHEEP).repeat(zoom[0], 1).repeat(zoom[1], 0), place)
    spoorkit.count(tmp_path / "a.tif", model=counter, out=tmp_path / "a.geojson")
    found = sorted(
        one["geometry"]["coordinates"] for one in json.loads((tmp_path / "a.geojson").read_text())["features"]
    )
    expected = sorted(map(tuple, on_earth(np.add(SHEEP, 0.5) * zoom, place)))
    assert EARTH.inv(*np.transpose(found), *np.transpose(expected))[2].max() < 0.1


def test_a_pack_for_whole_photos_counts_in_tiles_and_a_counter_runs_on_photos(counter, farm, tmp_path):
    plain = land.counter_pack(tmp_path / "plain", tiled=False)
    assert counted(spoorkit.count(farm, model=plain, out=tmp_path / "a.csv")) == 6
    spoorkit.run(farm, model=counter, out=tmp_path / "b.csv")
    assert [row["label"] for row in read_csv(tmp_path / "b.csv")] == ["sheep"] * 6


def test_a_failure_is_never_an_empty_field(command, counter, farm, tmp_path):
    save_raster(tmp_path / "in/empty.tif", meadow(50, 50))
    save_raster(tmp_path / "in/satellite.tif", meadow(50, 50), (UTM[0], UTM[1] @ Affine.scale(100)))
    save_raster(tmp_path / "in/void.tif", 0 * meadow(50, 50), nodata=0)
    (tmp_path / "in/cut.tif").write_bytes(farm.read_bytes()[:200_000])
    command("count", "in", "--model", counter, "--out", "a.csv", status=1)
    rows = {row["file"]: row for row in read_csv(tmp_path / "a.csv")}
    assert {name: row["kind"] for name, row in rows.items()} == {
        "empty.tif": "blank",
        "cut.tif": "error",
        "void.tif": "error",
        "satellite.tif": "error",
    }
    assert "too coarse" in rows["satellite.tif"]["error"]
    assert float(read_csv(tmp_path / "a-totals.csv")[0]["surveyed_hectares"]) == pytest.approx(0.0025, rel=0.01)


def test_a_stopped_count_goes_on_and_no_data_is_skipped(counter, tmp_path, monkeypatch):
    pixels = meadow(640, 256, SHEEP)
    pixels[:, 384:] = 0
    path, calls, run = save_raster(tmp_path / "a.tif", pixels, nodata=0), [], Detector.run

    def run_and_stop(self, image):
        calls.append(image.shape)
        if len(calls) == 4:
            raise KeyboardInterrupt
        return run(self, image)

    monkeypatch.setattr(Detector, "run", run_and_stop)
    with pytest.raises(KeyboardInterrupt):
        spoorkit.count(path, model=counter, out=tmp_path / "a.csv")
    assert not (tmp_path / "a.csv").exists()
    done = spoorkit.count(path, model=counter, out=tmp_path / "a.csv")
    assert (counted(done), len(calls)) == (6, 6 + 1)
    assert done.totals[0].surveyed_hectares == pytest.approx(384 * 256 * 1e-6, rel=0.002)
    save_raster(path, meadow(640, 256, SHEEP[:2]))
    assert counted(spoorkit.count(path, model=counter, out=tmp_path / "a.csv")) == 2


def test_fields_in_every_format_give_the_same_totals(counter, farm, tmp_path):
    corners = [(0, 0), (200, 0), (200, 300), (0, 300), (0, 0)]
    ring = " ".join(f"{x}, {y},0" for x, y in on_earth(corners))
    ring = f"<LinearRing><coordinates>\n{ring}\n</coordinates></LinearRing>"
    outline = f"<Polygon><outerBoundaryIs>{ring}</outerBoundaryIs></Polygon>"
    kml = f'<kml xmlns="http://www.opengis.net/kml/2.2"><Folder><Placemark><name>Weide</name>{outline}</Placemark></Folder></kml>'
    (tmp_path / "f.kml").write_text(kml, "utf-8-sig")
    with zipfile.ZipFile(tmp_path / "f.kmz", "w") as archive:
        archive.writestr("doc.kml", kml)
    mapped = [UTM[1] @ corner for corner in corners]
    with shapefile.Writer(tmp_path / "f") as file:
        file.field("NAME", "C")
        file.poly([mapped])
        file.record("Weide")
    (tmp_path / "f.prj").write_text(CRS(UTM[0]).to_wkt("WKT1_ESRI"))
    feature = {
        "type": "Feature",
        "properties": {"name": "Weide"},
        "geometry": {"type": "Polygon", "coordinates": [mapped]},
    }
    (tmp_path / "f.json").write_text(
        json.dumps(feature | {"crs": {"properties": {"name": "urn:ogc:def:crs:EPSG::32737"}}})
    )
    for name in ("f.kml", "f.kmz", "f.shp", "f.json"):
        assert (
            counted(spoorkit.count(farm, model=counter, out=tmp_path / "a.csv", fields=tmp_path / name), "Weide") == 3
        )
    line = {"type": "LineString", "coordinates": [[0, 0], [1, 1]]}
    for content, cause in ((feature, "EPSG:4326"), (line, "closed area"), ({"type": "Topology"}, "cannot be read")):
        (tmp_path / "f.json").write_text(json.dumps(content))
        with pytest.raises(SpoorkitError, match=cause):
            spoorkit.count(farm, model=counter, out=tmp_path / "a.csv", fields=tmp_path / "f.json")
    with pytest.raises(SpoorkitError, match="is an input"):
        spoorkit.count(
            farm, model=counter, out=(own := save_fields(tmp_path / "f.geojson", {"a": (0, 0, 9, 9)})), fields=own
        )


def test_drone_photos_are_placed_and_repeats_merged(counter, tmp_path):
    flock = np.array([(0, 0), (1.5, 0), (3, 1), (12, -8), (24, 5), (-14, 9)])  # metres east and north
    focal_px = 35 / np.hypot(36, 24) * 500
    for number, (east, yaw, gps_error) in enumerate([(0, 0, 0), (8, 90, 1.4), (16, 215, -0.8)]):
        turn = np.radians(yaw)
        right, up = ((flock - (east, 0)) @ [[np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]]).T
        spots = np.column_stack([200 + right * focal_px / 40, 150 - up * focal_px / 40])
        inside = spots[((spots > 4) & (spots < (396, 296))).all(1)]
        place = EARTH.fwd(*HOME, 90, east + gps_error)[:2]
        save_drone_photo(
            tmp_path / f"flight/{number}.jpg", meadow(400, 300, inside), place, yaw=yaw, elements=number == 1
        )
    done = spoorkit.count(tmp_path / "flight", model=counter, out=tmp_path / "a.csv")
    rows = read_csv(tmp_path / "a.csv")
    assert counted(done) == len({row["track"] for row in rows}) == 6 < len(rows)
    bearings, _, metres = EARTH.inv(
        *np.tile(HOME, (5, 1)).T, *places_in(row for row in rows if row["file"] == "0.jpg").T
    )
    found = np.column_stack([np.sin(np.radians(bearings)), np.cos(np.radians(bearings))]) * metres[:, None]
    assert found == pytest.approx(flock[[5, 0, 1, 2, 3]], abs=0.15)
    assert 0.12 < done.totals[0].surveyed_hectares < 0.25  # each photo covers 0.117


def test_a_tilted_camera_looks_ahead(counter, tmp_path):
    photo = save_drone_photo(tmp_path / "a.jpg", meadow(400, 300, [(200, 150)]), HOME, height=35, yaw=90, pitch=-60)
    spoorkit.count(photo, model=counter, out=tmp_path / "a.csv")
    bearing, _, metres = EARTH.inv(*HOME, *places_in(read_csv(tmp_path / "a.csv"))[0])
    assert (bearing, metres) == pytest.approx((90, 35 * np.tan(np.radians(30))), abs=0.4)


@pytest.mark.parametrize(
    ("tags", "cause"), [({"yaw": None}, "no gimbal"), ({"height": -3}, "no height"), ({"pitch": -20}, "horizon")]
)
def test_photos_that_cannot_be_placed_are_counted_one_by_one(counter, tmp_path, tags, cause):
    for name in "ab":
        save_drone_photo(tmp_path / f"flight/{name}.jpg", meadow(400, 300, SHEEP), HOME, **tags)
    done = spoorkit.count(tmp_path / "flight", model=counter, out=tmp_path / "a.geojson")
    assert (counted(done), done.totals[0].per_hectare) == (12, None)
    assert ("--gsd-cm" in done.notes[0], cause in done.notes[1]) == (True, True)
    assert "counts twice" in done.notes[2]
    assert {one["geometry"] for one in json.loads((tmp_path / "a.geojson").read_text())["features"]} == {None}


@given(st.integers(0, 1000))
def test_a_dense_flock_is_merged_through_gps_error(seed):
    random = np.random.default_rng(seed)
    flock = random.permutation(np.argwhere(np.ones((8, 8))))[:25] * 1.6 + random.uniform(-0.4, 0.4, (25, 2))
    seen = [flock + random.uniform(-1.3, 1.3, 2) + random.normal(0, 0.1, (25, 2)) for _ in range(3)]
    frames = [Frame(places, shapely.box(-9, -9, 20, 20), 1.2, 4) for places in seen]
    assert [numbers.tolist() for numbers in number_animals(frames)] == [list(range(25))] * 3


def test_a_flock_across_two_frames_that_only_touch_is_not_merged():
    flock = np.argwhere(np.ones((8, 16))) * 2.5 + 1.25
    frames = [Frame(flock + np.array([left, 0]), shapely.box(left, 0, left + 20, 40), 1.2, 5.6) for left in (0, 20)]
    assert len(np.unique(number_animals(frames))) == 256


@pytest.mark.parametrize(("second_time", "expected_count"), [("06:00:20", 3), ("06:40:00", 2)])
def test_ground_that_two_flights_cover_is_counted_on_the_first(counter, tmp_path, second_time, expected_count):
    """The second photo lies 20 m east. One sheep has moved 20 m within the overlap, and another is beyond it."""
    east = EARTH.fwd(*HOME, 90, 20)[:2]
    save_drone_photo(tmp_path / "in/b.jpg", meadow(400, 300, [(250, 50)]), HOME)
    save_drone_photo(
        tmp_path / "in/a.jpg", meadow(400, 300, [(50, 250), (350, 50)]), east, time=f"2026:05:01 {second_time}"
    )
    survey = spoorkit.count(tmp_path / "in", model=counter, out=tmp_path / "a.csv")
    repeats = Counter(row["repeat"] for row in read_csv(tmp_path / "a.csv"))
    assert (counted(survey), repeats["false"], repeats.total()) == (expected_count, expected_count, 3)
    assert any("Not counted: 1 " in note for note in survey.notes) == (expected_count == 2)


def test_two_maps_of_one_field_do_not_double_the_flock(counter, tmp_path):
    save_raster(tmp_path / "in/may.tif", meadow(400, 300, SHEEP))
    save_raster(tmp_path / "in/june.tif", meadow(400, 300, np.add(SHEEP, 30)))
    assert counted(spoorkit.count(tmp_path / "in", model=counter, out=tmp_path / "a.csv")) == len(SHEEP)


def test_a_thermal_flight_with_no_animals_has_no_finds(tmp_path):
    pack = land.counter_pack(tmp_path / "pack", least_span=300, median_value=70)
    ground = rough(meadow(200, 150), 0, 3)[..., 0].astype(np.float32).repeat(2, 0).repeat(2, 1)
    empty_path = save_raster(tmp_path / "empty.tif", ground)
    assert counted(spoorkit.count(empty_path, model=pack, out=tmp_path / "a.csv")) == 0
    flock = ground + 400 * (meadow(400, 300, SHEEP)[..., 0] > 200)
    other_units_path = save_raster(tmp_path / "flock.tif", (flock / 100).astype(np.float32))
    assert counted(spoorkit.count(other_units_path, model=pack, out=tmp_path / "b.csv")) == len(SHEEP)
