"""The sites that directories name, and what remains of an import after it is undone or moved."""

import csv

import pytest

import spoorkit
from tests.support.cards import ProjectDriver, write_card
from tests.support.survey import read_csv


@pytest.fixture
def driver(tmp_path, toy_pack):
    return ProjectDriver(tmp_path / "project", toy_pack)


@pytest.mark.parametrize("date", ["2026-05-30", "20260530"])
@pytest.mark.parametrize(("subdirectory", "is_declared"), [("", False), ("", True), ("{date}", False)])
def test_a_download_date_is_never_the_site(driver, tmp_path, date, subdirectory, is_declared):
    for site in ("north", "south") * 2:
        write_card(tmp_path / site / date, [0])
        driver.add(tmp_path / site / subdirectory.format(date=date), site=site if is_declared else None)
    assert driver.read("site") == ["north", "south"]


def test_a_numbered_site_is_not_a_card_directory(driver, tmp_path):
    for name in ("001_EAST", "101North"):
        write_card(tmp_path / "survey" / name, [0])
    driver.add(tmp_path / "survey")
    assert driver.read("site") == ["001_EAST", "101North"]


@pytest.mark.parametrize(("directory_name", "site"), [("north", None), ("south", "north")])
def test_an_undone_card_is_imported_again_at_its_new_site(driver, tmp_path, directory_name, site):
    driver.run(card := write_card(tmp_path / directory_name, [0]), site=site)
    driver.review("IMG_0001.JPG", label="jackal")
    spoorkit.undo_import(driver.directory, 1)
    driver.run(card.rename(tmp_path / "south"))
    assert driver.read("site", "label") == [("south", "jackal")]


def test_a_moved_card_does_not_keep_the_position_of_its_former_site(driver, tmp_path):
    driver.add_sheet("north,1,1,UTC,2025-01-01,2025-02-01", "north,1,1,UTC,2025-03-01,2025-04-01")
    driver.add(write_card(tmp_path / "north", [0]))
    spoorkit.move_import(driver.directory, 2, "south")
    assert driver.read("site", "latitude") == [("south", "")]


@pytest.mark.parametrize("has_media", [True, False])
def test_undoing_a_package_removes_the_effort_of_its_deployments_without_files(driver, tmp_path, has_media):
    other, package = ProjectDriver(tmp_path / "other", driver.pack), tmp_path / "package"
    other.run(write_card(tmp_path / "cam01", [0]))
    other.add_sheet("cam01,1,1,UTC,2026-05-01,2026-05-10")
    spoorkit.export_project(other.directory, "camtrap-dp", package, exact_locations=True)
    (row,) = read_csv(package / "deployments.csv")
    with (package / "deployments.csv").open("a", newline="") as stream:
        names = dict.fromkeys(("deploymentID", "locationID", "locationName"), "cam02")
        csv.writer(stream).writerow((row | names).values())
    for path in () if has_media else (package / "media.csv", package / "observations.csv"):
        path.write_text(path.read_text().splitlines()[0])

    def list_surveyed_sites():
        spoorkit.export_project(driver.directory, "detectors", tmp_path / "detectors.csv", exact_locations=True)
        return sorted(row["site"] for row in read_csv(tmp_path / "detectors.csv"))

    driver.add(write_card(tmp_path / "north", [0]))
    driver.add_sheet("north,1,1,UTC,2026-05-01,2026-05-10")
    driver.add(package)
    assert "and 2 deployments" in spoorkit.undo_import(driver.directory, 3)
    assert list_surveyed_sites() == ["north"]
    spoorkit.restore_import(driver.directory, 3)
    assert list_surveyed_sites() == ["cam01", "cam02", "north"]
