"""Every command that writes results: an equal rerun saves nothing, and a different one saves the previous files."""

import shutil

import pytest

import spoorkit
from tests.gait import walks
from tests.jobs.test_history import read_tree, train_identifier
from tests.support import land, lessons, toy

pytestmark = [pytest.mark.usefixtures("empty_home"), pytest.mark.integration]


def prepare_aerial(directory):
    counter, segmenter = land.counter_pack(directory / "counter"), land.segmenter_pack(directory / "segmenter")
    cover = land.cover_pack(directory / "cover")

    def run(out, variant):
        pixels = land.with_path(land.meadow(200, 150, [(40 + 30 * variant, 40)]), ((5, 100), (190, 100 + 20 * variant)))
        land.save_raster(farm := directory / "farm.tif", pixels)
        spoorkit.count(farm, model=counter, out=out / "sheep.csv")
        spoorkit.inventory(farm, count=counter, cover=cover, trails=segmenter, out=out / "inventory")

    return run


def prepare_individuals(directory):
    pack = train_identifier(directory, directory / "cats")

    def run(out, variant):
        table = lessons.write_csv(directory / "new.csv", lessons.PRINT_HEADER, lessons.prints([1, 2 + variant], [7, 8]))
        spoorkit.identify(table, model=pack, out=out / "who.csv")
        spoorkit.census(table, model=pack, out=out / "count.csv")
        spoorkit.evaluate(pack, table, out / "scores")

    return run


def prepare_lameness(directory):
    poses, scores = walks.herd(directory / "walks", range(1, 17), walks=1)
    pack = spoorkit.train_lameness(poses, directory / "gait", scores=scores, lame_from=3, effort="quick").pack

    def run(out, variant):
        today, _ = walks.herd(directory / f"today-{variant}/walks", range(1, 3 + variant), walks=1)
        spoorkit.lameness(today, pack, out / "walks.csv", report=out / "herd.html")

    return run


def prepare_camera_trap(directory):
    pack = toy.make_pack(directory / "toy").folder

    def run(out, variant):
        toy.save_photo(directory / "card/a.jpg", toy.scene({variant: toy.animal()}))
        spoorkit.run(directory / "card", model=pack, out=out / "md.json")
        spoorkit.speciesnet(folders=[directory / "card"], model=pack, predictions_json=out / "predictions.json")
        shutil.rmtree(directory / "boxes", ignore_errors=True)
        spoorkit.check_boxes(lessons.box_folder(directory / "boxes", 3, seed=variant), out / "squares")

    return run


@pytest.mark.parametrize("prepare", [prepare_aerial, prepare_individuals, prepare_lameness, prepare_camera_trap])
def test_results_are_saved_only_when_they_change(tmp_path, prepare):
    run, out = prepare(tmp_path), tmp_path / "out"
    run(out, 0)
    first = read_tree(out)
    assert {path.name for path in out.rglob(".*")} <= {".spoorkit-output"}
    run(out, 0)
    assert spoorkit.list_versions() == []
    run(out, 1)
    assert read_tree(out) != first
    for version in spoorkit.list_versions():
        spoorkit.restore_version(version.id)
    assert read_tree(out) == first
