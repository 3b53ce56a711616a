"""Analysing the same images again updates one survey and keeps its reviews."""

import shutil

import pytest
from rasterio import Affine
from sqlalchemy import select

import spoorkit
from spoorkit.project.schema.aerial import survey_finds, survey_reviews, surveys
from spoorkit.project.store import Project
from spoorkit.project.survey_ingest import Find, Survey, save_survey
from tests.support.land import UTM, meadow, save_fields, save_raster
from tests.support.survey import exported

SHEEP = [(20, 200), (128, 128), (350, 250)]


def read_rows(project_path, table):
    with Project.open(project_path) as project, project.write() as write:
        return write.db.execute(select(table).order_by(table.c.id)).all()


def review(project_path, find_id, rejected=True, **changes):
    with Project.open(project_path) as project, project.write() as write:
        write.db.execute(survey_finds.update().filter_by(id=find_id).values(rejected=rejected, **changes))
        write.insert(survey_reviews, find_id=find_id, rejected=rejected, author="a", made_at=0)


def clear_image_digests(project_path, key):
    """Make the surveys look as format 2 stored them."""
    with Project.open(project_path) as project, project.write() as write:
        cleared = surveys.update().where(surveys.c.image_digests.is_not(None))
        write.db.execute(cleared.values(image_digests=None, layer_models=None, key=key))


@pytest.mark.parametrize("is_format_2", [False, True])
def test_fields_inventory_and_copy_give_one_survey(counter, land_cover, tmp_path, is_format_2):
    raster, project = save_raster(tmp_path / "a.tif", meadow(400, 300, SHEEP)), tmp_path / "project"
    spoorkit.count(raster, model=counter, out=tmp_path / "1.csv", project=project)
    review(project, 1)
    expected = read_rows(project, survey_finds)
    if is_format_2:
        clear_image_digests(project, "old")
    fields = save_fields(tmp_path / "f.geojson", {"north": (0, 0, 200, 300)})
    spoorkit.count(shutil.copy(raster, tmp_path / "b.tif"), model=counter, out=tmp_path / "2.csv", project=project)
    spoorkit.count(raster, model=counter, out=tmp_path / "3.csv", fields=fields, project=project)
    spoorkit.inventory(raster, count=counter, cover=land_cover, out=tmp_path / "4", project=project)
    spoorkit.inventory(raster, cover=land_cover, out=tmp_path / "5", project=project)
    (survey,) = read_rows(project, surveys)
    assert '"cover"' in survey.shapes
    assert '"north"' in survey.shapes
    assert len(survey.models.split(", ")) == 2
    assert read_rows(project, survey_finds) == expected
    assert len(exported(project, "surveys")) == 2


def test_another_flight_over_the_same_ground_is_a_new_survey(counter, tmp_path):
    for index, sheep in enumerate((SHEEP, SHEEP[:2])):
        raster = save_raster(tmp_path / "a.tif", meadow(400, 300, sheep))
        spoorkit.count(raster, model=counter, out=tmp_path / f"{index}.csv", project=tmp_path / "project")
    assert len(read_rows(tmp_path / "project", surveys)) == 2


def test_added_images_extend_the_survey_and_a_subset_leaves_it_unchanged(counter, tmp_path):
    project, first = tmp_path / "project", save_raster(tmp_path / "flight/a.tif", meadow(400, 300, SHEEP))
    spoorkit.count(first, model=counter, out=tmp_path / "1.csv", project=project)
    review(project, 1)
    save_raster(tmp_path / "flight/b.tif", meadow(400, 300, SHEEP), (UTM[0], UTM[1] @ Affine.translation(500, 0)))
    spoorkit.count(first.parent, model=counter, out=tmp_path / "2.csv", project=project)
    assert "was not changed" in spoorkit.count(first, model=counter, out=tmp_path / "3.csv", project=project).notes[0]
    assert (len(read_rows(project, surveys)), len(exported(project, "surveys"))) == (1, 5)


def save(project_path, offsets_m, model="first", label="tree", score=0.9, picture=b"picture"):
    survey = Survey("a", None, frozenset("a"), {f"finds:{label}": model}, 1, (0, 0, 1, 1), 0, picture, [])
    finds = [Find(label, "object", score, offset_m / 111_320, 0, 1, b"crop") for offset_m in offsets_m]
    with Project.open(project_path, create=True) as project:
        return save_survey(project, survey, finds, lambda _: False)


def read_offsets_m(project_path):
    return [(round(row.latitude * 111_320, 1), row.rejected) for row in read_rows(project_path, survey_finds)]


def test_another_model_replaces_only_unreviewed_finds_of_its_labels(empty_project):
    save(empty_project, [0, 10, 20, 30, 40])
    review(empty_project, 1)
    review(empty_project, 2, rejected=False, latitude=15 / 111_320)
    review(empty_project, 3, rejected=False, detected_latitude=None, detected_longitude=None)
    save(empty_project, [0.5], "flock", "sheep")
    note = save(empty_project, [0.3, 10.3, 20.3, 30.3, 50], "second", score=0.8)
    assert read_offsets_m(empty_project) == [(0, True), *((offset, False) for offset in (15, 20, 0.5, 30.3, 50))]
    assert "1 finds added and 1 removed" in note
    assert read_rows(empty_project, surveys)[0].models == "second, flock"


def test_duplicates_from_format_2_are_merged_with_their_reviews(empty_project):
    for key in (b"1", b"2"):
        save(empty_project, [0, 10, 20], picture=key)
        clear_image_digests(empty_project, key.decode())
    with Project.open(empty_project) as project, project.write() as write:
        write.db.execute(surveys.update().values(picture=b"picture"))
    for find_id in (1, 4, 5):
        review(empty_project, find_id)
    save(empty_project, [0, 10, 20])
    assert sorted(read_offsets_m(empty_project)) == [(0, True), (10, True), (20, False)]
    assert [len(read_rows(empty_project, table)) for table in (surveys, survey_reviews)] == [1, 3]
