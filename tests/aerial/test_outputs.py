"""A survey replaces its own earlier results, and nothing else."""

import json
from functools import partial

import pytest
from PIL import Image

import spoorkit
from spoorkit import SpoorkitError
from spoorkit.aerial.picture import IMAGE_SIGNATURE
from spoorkit.jobs.paths import has_mark
from spoorkit.media.geotiff import writing_band
from spoorkit.train.report import Report
from tests.support.land import meadow, save_raster, with_path

JOBS = {
    "count": ("counter", "a.csv", ["a.csv", "a-totals.csv", "a-report.html"]),
    "cover": ("land_cover", "a.tif", ["a.tif", "a-legend.png"]),
    "trails": ("segmenter", ".", ["поле.png", "поле.tif", "поле.geojson", "totals.csv", "report.html"]),
}


@pytest.fixture
def farm(tmp_path):
    return save_raster(tmp_path / "农场 #1/поле.tif", with_path(meadow(100, 100, [(20, 20)]), [(0, 60), (99, 70)]))


@pytest.mark.parametrize("job", JOBS)
def test_any_other_file_is_left_alone(request, farm, tmp_path, job):
    (pack, out, names), folder = JOBS[job], tmp_path / "结果 é"
    run = partial(getattr(spoorkit, job), farm, model=request.getfixturevalue(pack), out=folder / out)
    assert run().totals == run().totals
    for path in (folder / name for name in names):
        result = path.read_bytes()
        path.write_text("mine")
        with pytest.raises(SpoorkitError, match=f"{path.name} exists, and is not an earlier result"):
            run()
        assert path.read_text() == "mine"
        path.write_bytes(result)


def test_a_count_keeps_off_the_side_files_of_a_cover_map_and_of_a_training(counter, land_cover, farm, tmp_path):
    spoorkit.cover(farm, model=land_cover, out=tmp_path / "a.tif")
    Report("Counter of sheep", "", []).write_page(tmp_path / "b-report.html")
    for name, message in {"a.csv": r"belong to a\.tif", "b.csv": r"b-report\.html exists"}.items():
        with pytest.raises(SpoorkitError, match=message):
            spoorkit.count(farm, model=counter, out=tmp_path / name)


def test_the_mask_of_a_large_map_is_known_again(tmp_path):
    with writing_band(tmp_path / "a.tif", (40_000, 40_000), None, sparse_ok=True) as file:
        file.update_tags(Software="spoorkit")
    assert has_mark(tmp_path / "a.tif", IMAGE_SIGNATURE)


def test_corrected_masks_lines_and_tables_are_left_alone(counter, segmenter, farm, tmp_path):
    run = partial(spoorkit.inventory, farm, count=counter, trails=segmenter, out=tmp_path / "out")
    run()
    for name, correct in {
        "trails/поле.png": lambda path: Image.open(path).copy().save(path),
        "trails/поле.geojson": lambda path: path.write_text(json.dumps(json.loads(path.read_text()), indent=1)),
        "counts.geojson": lambda path: path.write_text(json.dumps(json.loads(path.read_text("utf-8")))),
        "counts.csv": lambda path: path.write_bytes(path.read_bytes().replace(b"model", b"model,checked")),
    }.items():
        correct(tmp_path / "out" / name)
        with pytest.raises(SpoorkitError, match=name.rpartition("/")[2]):
            run()
        (tmp_path / "out" / name).unlink()
    assert not run().failures


def test_inputs_and_other_folders_are_refused(land_cover, segmenter, farm, tmp_path):
    save_raster(tmp_path / "masks/поле.tif", meadow(9, 9))
    for job, model, out, message in (
        (spoorkit.cover, land_cover, farm, "is an input"),
        (spoorkit.trails, segmenter, farm.parent, "holds the input"),
        (spoorkit.trails, segmenter, tmp_path / "masks", "has other files"),
    ):
        with pytest.raises(SpoorkitError, match=message):
            job(farm, model=model, out=out)
    for _ in range(2):  # the first run's masks are not taken for images
        spoorkit.trails(farm.parent, model=segmenter, out=farm.parent / "out")
    assert [path.name for path in farm.parent.rglob("*.png")] == ["поле.png"]
    Image.new("RGB", (9, 9)).save(farm.with_name("ПОЛЕ.jpg"))
    with pytest.raises(SpoorkitError, match="2 images are called"):
        spoorkit.trails(farm.parent, model=segmenter, out=tmp_path / "new")


def test_camera_trap_pack_is_refused_for_counting(farm, toy_pack, tmp_path):
    with pytest.raises(SpoorkitError, match="is for camera traps"):
        spoorkit.count(farm, model=toy_pack, out=tmp_path / "counts.csv")
    with pytest.raises(SpoorkitError, match="is for camera traps"):
        spoorkit.inventory(farm, count=toy_pack, out=tmp_path / "inventory")
    assert not (tmp_path / "counts.csv").exists()
