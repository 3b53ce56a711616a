"""Import records, field sheets that change stored records, and duplicates."""

import shutil
from datetime import timedelta

import pytest
from sqlalchemy import select

import spoorkit
from spoorkit import SpoorkitError
from spoorkit.project.deployments import edit_deployment
from spoorkit.project.schema import deployments, media
from spoorkit.project.store import Project
from tests.support.cards import ProjectDriver, edit_tags, write_card
from tests.support.survey import START, exported, hub_for, read_csv
from tests.support.toy import make_pack

MAY = "UTC,2026-05-01,2026-05-31"


@pytest.fixture
def driver(tmp_path, toy_pack):
    return ProjectDriver(tmp_path / "project", toy_pack)


def read_deployments(driver, *columns):
    with Project.open(driver.directory) as project, project.read() as db:
        return db.execute(select(*deployments.c[columns]).order_by(deployments.c.id)).all()


def test_an_import_is_moved_undone_and_restored_with_its_reviews(empty_project, toy_pack, tmp_path):
    driver = ProjectDriver(empty_project, toy_pack)
    for name in ("north", "south"):
        write_card(tmp_path / "cards" / name)
    for _ in range(2):
        driver.run(tmp_path / "cards")
    driver.review("south/IMG_0002.JPG", label="jackal")
    driver.add_sheet(f"north,1,1,{MAY}", f"south,2,2,{MAY}", f"east,3,3,{MAY}")
    run, sheet = spoorkit.list_imports(empty_project)
    assert (run.kind, run.site_file_counts, sheet.deployment_count) == ("run", {"north": 3, "south": 3}, 3)
    with pytest.raises(SpoorkitError, match="has files at north, south"):
        spoorkit.move_import(empty_project, run.id, "east")
    assert "Moved 3 files" in spoorkit.move_import(empty_project, run.id, "east", from_site="South")
    driver.add_sheet(f"south,2,2,{MAY}")
    driver.run(tmp_path / "cards")
    expected = exported(empty_project)
    assert ("east", "3.0", "jackal") in driver.read("site", "latitude", "label")
    with hub_for(empty_project) as client:
        owner = client("owner")
        assert len(owner.rows()) == 6
        assert "Removed 6 files" in spoorkit.undo_import(empty_project, run.id)
        assert owner.rows() == []
        driver.add(write_card(tmp_path / "west", [0]))  # must not take the archived rows' ids
        spoorkit.restore_import(empty_project, run.id)
        assert len(owner.rows()) == 7
    assert exported(empty_project)[:6] == expected


def test_importing_an_undone_card_again_brings_back_its_reviews(driver, tmp_path):
    driver.run(card := write_card(tmp_path / "DCIM"), site="north")
    driver.review("IMG_0002.JPG", label="jackal")
    spoorkit.undo_import(driver.directory, 1)
    edit_tags(card / "IMG_0002.JPG")
    assert driver.run(card, site="south").new_in_project == 3
    assert driver.read("site", "label") == [("south", "jackal"), *[("south", "red fox")] * 2]


def test_undoing_another_model_brings_back_the_earlier_predictions(driver, tmp_path):
    driver.run(card := write_card(tmp_path / "north"))
    driver.run(card, block=["red fox"])
    driver.review("IMG_0001.JPG", label="jackal")
    driver.run(card, model=make_pack(tmp_path / "blind", gain=0.01).folder)
    with pytest.raises(SpoorkitError, match="Import 3 has replaced these predictions"):
        spoorkit.undo_import(driver.directory, 2)
    for change, import_id, label in (
        (spoorkit.undo_import, 3, "dog family"),
        (spoorkit.undo_import, 2, "red fox"),
        (spoorkit.restore_import, 2, "dog family"),
    ):
        change(driver.directory, import_id)
        assert [label for _, label in driver.read("file", "label")] == ["jackal", label, label]


def test_a_package_is_undone_with_its_deployments_and_a_distant_namesake_is_another_site(driver, tmp_path):
    other = ProjectDriver(tmp_path / "other", driver.pack)
    for project, name, latitude in ((driver, "a", 1), (other, "b", 50)):
        project.run(write_card(tmp_path / name / "cam01", [latitude]))
        project.add_sheet(f"cam01,{latitude},1,{MAY}")
    spoorkit.export_project(other.directory, "camtrap-dp", tmp_path / "package.zip", exact_locations=True)
    driver.add(tmp_path / "package.zip")
    expected = driver.read("site", "latitude", "label")
    assert {row[:2] for row in expected} == {("cam01", "1.0"), ("cam01 (2)", "50.0")}
    spoorkit.undo_import(driver.directory, 3)
    assert read_deployments(driver, "latitude") == [(1,)]
    spoorkit.restore_import(driver.directory, 3)
    assert driver.read("site", "latitude", "label") == expected


def test_a_sheet_is_undone_and_restored(driver, tmp_path):
    driver.add(write_card(tmp_path / "north", [0]))
    for latitude in (1, 1.005):
        driver.add_sheet(f"north,{latitude},1,{MAY}")
    with pytest.raises(SpoorkitError, match="has been changed since import 2"):
        spoorkit.undo_import(driver.directory, 2)
    for change, import_id, latitude in (
        (spoorkit.undo_import, 3, "1.0"),
        (spoorkit.undo_import, 2, ""),
        (spoorkit.restore_import, 2, "1.0"),
    ):
        change(driver.directory, import_id)
        assert (driver.read("site", "latitude"), len(read_deployments(driver, "id", "key"))) == (
            [("north", latitude)],
            1,
        )


@pytest.mark.parametrize("dates", [MAY, "UTC,2027-01-01,2027-02-01", ",,"])
def test_a_second_area_with_the_same_site_name_is_refused(driver, tmp_path, dates):
    driver.add(write_card(tmp_path / "cam01", [0]))
    driver.add_sheet(f"cam01,-1.5,36,{MAY}")
    with pytest.raises(SpoorkitError, match=r"\(-1\.50000, 36\.00000\).*\(48\.00000, -120\.00000\)"):
        driver.add_sheet(f"cam01,48,-120,{dates}")
    assert read_deployments(driver, "latitude") == [(-1.5,)]
    driver.add_sheet(f"cam01,48,-120,{dates}", move_sites=True)
    assert (48,) in read_deployments(driver, "latitude")


def test_a_sheet_of_positions_keeps_dates_and_zones_that_were_typed_in(driver, tmp_path):
    for index in range(2):
        driver.add(write_card(tmp_path / "north", [index * 1000]))
    typed = [(10_800, 1_777_000_000 + index * 3_600_000, 1_780_000_000 + index * 3_600_000) for index in range(2)]
    with Project.open(driver.directory) as project, project.write() as write:
        for deployment_id, (offset_s, starts, ends) in enumerate(typed, 1):
            edit_deployment(write, deployment_id, "north", utc_offset_s=offset_s, starts=starts, ends=ends)
    driver.add_sheet("north,1,2", header="site,lat,lon")
    assert read_deployments(driver, "latitude", "utc_offset_s", "starts", "ends") == [(1, *row) for row in typed]


def test_a_renamed_site_keeps_its_files_when_the_sheet_comes_again(driver, tmp_path):
    driver.add(write_card(tmp_path / "north", [0]))
    driver.add_sheet(f"north,1,1,{MAY}")
    ((deployment_id,),) = read_deployments(driver, "id")
    with Project.open(driver.directory) as project, project.write() as write:
        edit_deployment(write, deployment_id, "ridge")
    driver.add_sheet(f"north,2,2,{MAY}")
    assert driver.read("site", "latitude") == [("ridge", "1.0")]


def test_a_card_outside_all_dates_of_its_site_adds_no_deployment(driver, tmp_path):
    driver.add(write_card(tmp_path / "north", [-80_000, -79_900]))
    driver.add_sheet(f"north,1,1,{MAY}", "north,1.001,1,UTC,2026-06-05,2026-06-30")
    assert (driver.read("latitude"), len(read_deployments(driver, "id", "key"))) == (["1.0"] * 2, 2)


def test_a_distant_deployment_gives_a_warning(driver):
    rows = f"north,1,1,{MAY}", "north,1.5576,1,UTC,2026-06-05,2026-06-30"
    assert "Warning: deployments at north lie 62 km apart" in driver.add_sheet(*rows)


def test_other_columns_are_kept_and_exported(driver, tmp_path):
    driver.run(write_card(tmp_path / "north", [0]))
    message = driver.add_sheet(f"north,1,1,{MAY},forest,fish", header="site,lat,lon,tz,start,end,Habitat,bait")
    assert "other columns with their deployments: Habitat, bait." in message
    driver.add_sheet("north,1,1,40", header="site,lat,lon,height")
    for is_exact, expected in ((True, ("forest", "bait:fish | height:40")), (False, ("", ""))):
        spoorkit.export_project(driver.directory, "camtrap-dp", tmp_path / "package", exact_locations=is_exact)
        (row,) = read_csv(tmp_path / "package/deployments.csv")
        assert (row["habitat"], row["deploymentTags"]) == expected


def erase_hashes(driver, **values):
    """Leave the media rows as the migration from format 2 does."""
    with Project.open(driver.directory) as project, project.write() as write:
        write.db.execute(
            media.update().values({"picture_sha256": None, "byte_count": None, "path_key": media.c.location} | values)
        )


@pytest.mark.parametrize("shift_h", [0, 5])
def test_a_file_from_format_2_is_recognised_after_an_edit(driver, tmp_path, shift_h):
    driver.run(card := write_card(tmp_path / "DCIM", [0]))
    erase_hashes(driver)
    edit_tags(card / "IMG_0001.JPG", START + timedelta(hours=shift_h))
    assert driver.run(card).new_in_project == 0


@pytest.mark.parametrize("storage", ["folder", "in-place"])
def test_duplicates_merge_with_their_reviews(new_database, toy_pack, tmp_path, storage):
    driver = ProjectDriver(tmp_path / "project", toy_pack)
    spoorkit.create_project(driver.directory, media=storage, database=new_database() if storage == "folder" else None)
    driver.run(card := write_card(tmp_path / "north"))
    driver.review("IMG_0001.JPG", label="jackal")
    driver.review("IMG_0002.JPG", label="hare")
    erase_hashes(driver, key="", path_key=None)  # so that the edited files are stored again, as 0.3.0 did
    for path in card.iterdir():
        edit_tags(path)
    driver.run(card)
    driver.review("IMG_0002.JPG", label="rabbit")
    driver.run(write_card(tmp_path / "south"))
    pairs = [(row.media_id, row.copy_media_id) for row in spoorkit.find_duplicates(driver.directory)]
    assert pairs == [(1, 4), (2, 5), (3, 6)]
    assert "Merged 3 duplicates. 1 had been reviewed twice" in spoorkit.merge_duplicates(driver.directory)
    assert [label for *_, label in driver.read("site", "file", "label")] == ["jackal", "rabbit", *["red fox"] * 4]
    assert (driver.count_readable_files(), spoorkit.find_duplicates(driver.directory)) == (6, [])
    assert driver.run(shutil.copytree(card, tmp_path / "copy/north")).new_in_project == 0


def test_the_commands(command, driver, tmp_path):
    driver.add(write_card(tmp_path / "north"))
    assert "Moved 3 files" in command("imports", "move", driver.directory, "1", "south").stderr
    assert "files: 3 (south: 3)" in command("imports", "list", driver.directory).stdout
    assert "There is no import 7" in command("imports", "undo", driver.directory, "7", status=2).stderr
