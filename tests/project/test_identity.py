"""Which file, camera and site each photo is, as cards are edited, swapped and copied."""

import json
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest

import spoorkit
from spoorkit import SpoorkitError
from spoorkit.formats.device_messages import Report
from spoorkit.jobs import filing
from spoorkit.jobs.arrivals import Arrival, enter
from spoorkit.jobs.phone import PhonePhoto, Phones
from spoorkit.media.fingerprint import compute_fingerprint
from spoorkit.project.field_sites import Sender
from spoorkit.project.store import Project
from tests.support.cards import ProjectDriver, edit_tags, write_card, write_photo
from tests.support.survey import START, read_csv
from tests.support.toy import DEER, PERSON, animal, save_photo, save_video, scene


@pytest.fixture
def driver(tmp_path, toy_pack):
    return ProjectDriver(tmp_path / "project", toy_pack)


@pytest.mark.parametrize("storage", ["folder", "in-place"])
@pytest.mark.parametrize("shift_h", [0, 5])
def test_edited_tags_keep_the_files_and_their_reviews(driver, tmp_path, storage, shift_h):
    spoorkit.create_project(driver.directory, media=storage)
    driver.run(card := write_card(tmp_path / "north"))
    driver.review("IMG_0002.JPG", label="jackal")
    stale_copy = shutil.copytree(card, tmp_path / "backup/north")
    times = [START + timedelta(hours=hour + shift_h) for hour in range(3)]
    for path, time in zip(sorted(card.iterdir()), times, strict=True):
        edit_tags(path, time)
    assert driver.count_readable_files() == 3
    expected = list(zip((time.isoformat() for time in times), ["red fox", "jackal", "red fox"], strict=True))
    for directory in (card, stale_copy):
        assert driver.run(directory).new_in_project == 0
        assert (driver.read("captured_at", "label"), driver.count_readable_files()) == (expected, 3)
    assert any("Recognised 3 files with edited tags" in message for message in driver.messages)


def test_a_renamed_and_retimed_copy_is_the_same_photo(driver, tmp_path):
    driver.add(write_card(tmp_path / "north", [0], Make="Browning"))
    (tmp_path / "sorted").mkdir()
    edit_tags(Path(shutil.copy(tmp_path / "north/IMG_0001.JPG", tmp_path / "sorted/a.jpg")), START + timedelta(days=1))
    assert driver.add(tmp_path / "sorted").added.media == 0


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif", "a.mp4"])
def test_exiftool_does_not_change_the_picture_hash(tmp_path, name):
    if not shutil.which("exiftool"):
        pytest.skip("exiftool is not installed")
    paths = [tmp_path / str(seed) / name for seed in range(2)]
    for seed, path in enumerate(paths):
        save_video(path, [scene(seed=seed)] * 2) if name.endswith("mp4") else save_photo(path, scene(seed=seed))
    before, other = (compute_fingerprint(str(path)) for path in paths)
    subprocess.run(["exiftool", "-q", "-Copyright=reserve", paths[0]], check=True)
    after = compute_fingerprint(str(paths[0]))
    assert after.sha256 != before.sha256
    assert after.picture_sha256 == before.picture_sha256 != other.picture_sha256


def test_black_frames_of_successive_cards_are_different_files(driver, tmp_path):
    for days in range(2):
        save_photo(tmp_path / "north/1.jpg", np.zeros((256, 256, 3), np.uint8), START + timedelta(days=days))
        assert driver.add(tmp_path / "north").added.media == 1


@pytest.mark.parametrize("volume", ["RECONYX", "EOS_DIGITAL", "NO NAME 1", "incoming"])
def test_two_cameras_at_one_mount_point_are_two_sites(driver, tmp_path, volume):
    for hours, serial_number in enumerate(["A17", "B42", "A17"]):
        write_photo(tmp_path / volume / "DCIM/100MEDIA/1.jpg", hours, BodySerialNumber=serial_number)
        driver.add(tmp_path / volume)
    first, second, third = (site for _, site in driver.read("captured_at", "site"))
    assert first == third != second


def test_a_sheet_places_a_card_by_its_serial_number_and_dates(driver, tmp_path):
    driver.add(write_card(tmp_path / "RECONYX", [0, 24 * 40], BodySerialNumber="A17"))
    rows = "north,1,1,2026-05-01,2026-05-31,a17", "south,2,2,2026-06-01,2026-06-30,a17"
    driver.add_sheet(*rows, header="site,lat,lon,start,end,serial")
    assert driver.read("site") == ["north", "south"]


def test_a_sheet_overrules_the_site_where_a_camera_last_was(driver, tmp_path):
    driver.add(write_card(tmp_path / "RECONYX", [0], BodySerialNumber="A17"), site="north")
    driver.add(write_card(tmp_path / "RECONYX", [24 * 40], BodySerialNumber="A17"))
    assert driver.read("site") == ["north", "north"]
    rows = "north,1,1,2026-05-01,2026-05-31,A17", "south,2,2,2026-06-01,2026-06-30,A17"
    driver.add_sheet(*rows, header="site,lat,lon,start,end,serial")
    assert driver.read("site") == ["north", "south"]


def test_two_cards_of_the_same_days_at_one_site_are_reported(driver, tmp_path):
    for area, hours, expected in (("a", [0, 100], False), ("b", [101, 200], False), ("c", [1, 99], True)):
        driver.add(write_card(tmp_path / area / "cam01", hours))
        assert any("other files from the same days" in message for message in driver.messages) == expected


def replace_keeping_status(path, **options):
    """Write another photo at `path` with the same size and modification time."""
    status = path.stat()
    os.truncate(write_photo(path, **options), status.st_size)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.parametrize("has_project", [True, False])
def test_the_next_card_with_the_same_name_size_and_time_is_read_again(driver, tmp_path, toy_pack, has_project):
    os.truncate(path := write_photo(tmp_path / "DCIM/1.jpg"), 300_000)
    options = {"project": driver.directory} if has_project else {"out": tmp_path / "out.csv"}
    spoorkit.run(path.parent, model=toy_pack, **options)
    replace_keeping_status(path, colour=PERSON)
    spoorkit.run(path.parent, model=toy_pack, **options)
    if has_project:
        assert (driver.read("kind"), driver.count_readable_files()) == (["animal", "human"], 2)
    else:
        assert [row["kind"] for row in read_csv(tmp_path / "out.csv")] == ["human"]


def test_a_file_with_the_name_and_time_of_another_is_stored(driver, tmp_path):
    for directory, label in (("100RECNX", animal()), ("101RECNX", animal(DEER))):
        write_photo(tmp_path / "north/DCIM" / directory / "IMG_0001.JPG", colour=label)
        driver.run(tmp_path / "north")
    assert driver.read("site", "label") == [("north", "red deer"), ("north", "red fox")]


def test_a_card_swapped_after_inference_is_refused(driver, tmp_path):
    os.truncate(path := write_photo(tmp_path / "north/1.jpg"), 300_000)

    class SwappingReporter(spoorkit.Reporter):
        @contextmanager
        def task(self, title, *_):
            yield lambda _: None
            if title == "Looking":
                replace_keeping_status(path, colour=PERSON)

    with pytest.raises(SpoorkitError, match=r"1 file changed or disappeared during the run: 1\.jpg"):
        spoorkit.run(path.parent, model=driver.pack, project=driver.directory, reporter=SwappingReporter())
    assert (driver.read("kind"), spoorkit.list_imports(driver.directory)) == ([], [])
    driver.run(path.parent)
    assert driver.read("kind") == ["human"]


@pytest.mark.parametrize("has_sheet", [True, False])
def test_a_second_site_option_corrects_the_first(driver, tmp_path, has_sheet):
    if has_sheet:
        driver.add_sheet("north,1,1,UTC,,", "south,2,2,UTC,,")
    for site in ("north", "south"):
        driver.run(write_card(tmp_path / "DCIM"), site=site)
    assert driver.read("site", "latitude") == [("south", "2.0" if has_sheet else "")] * 3
    assert "Moved events to another site: 3 from north to south." in driver.messages


def test_a_card_that_was_not_erased_keeps_its_earlier_photos_at_their_site(driver, tmp_path):
    driver.add(write_card(tmp_path / "DCIM"), site="north")
    for _ in range(2):
        driver.add(write_card(tmp_path / "DCIM", [500], first_number=4), site="south")
        assert driver.read("site") == ["north"] * 3 + ["south"]
    assert any("Left 3 files from south at north" in text for text in driver.messages)


@pytest.mark.parametrize("directories", [["south"], ["north", "south"]])
def test_a_mistyped_site_is_unplaced_until_the_sheet_is_corrected(driver, tmp_path, directories):
    for name in directories:
        write_card(tmp_path / "Mara/cards" / name, [0])
    driver.add(tmp_path / "Mara/cards")
    rows = "Mara,1,1,UTC,,", "north,2,2,UTC,,"
    assert driver.add_sheet(*rows, "suoth,3,3,UTC,,").endswith("that name: south.")
    driver.add_sheet(*rows, "south,3,3,UTC,,")
    assert driver.read("site", "latitude")[-1] == ("south", "3.0")


def test_files_placed_by_a_parent_directory_move_when_their_own_gets_a_row(driver, tmp_path):
    driver.add(write_card(tmp_path / "Mara/south", [0]))
    assert "1 from south to Mara" in driver.add_sheet("Mara,1,1,UTC,,")
    assert "1 from Mara to south" in driver.add_sheet("south,3,3,UTC,,")
    assert driver.read("site", "latitude") == [("south", "3.0")]


@pytest.mark.parametrize(
    "name",
    [
        "{station}/{code}/{station}__2026-05-01__0{number}-00-00(1).JPG",
        "{station}/{species}/{hash}.JPG",
        "{station}/{code}/IMG_{number}.JPG",
    ],
)
def test_species_directories_belong_to_their_station(driver, tmp_path, name):
    for station, species in (("A", "fdf"), ("B", "dfd"), ("C", "f")):
        for number, code in enumerate(species):
            values = {"species": {"f": "Red fox", "d": "deer"}[code], "hash": "xyz"[number]}
            write_photo(tmp_path / "all" / name.format(station=station, code=code, number=number, **values), number)
    driver.run(tmp_path / "all")
    assert driver.read("site") == list("AAABBBC")


def test_cameras_in_a_directory_for_each_area_stay_apart(driver, tmp_path):
    for area in ("east", "west"):
        for name in ("ridge", "river"):
            write_card(tmp_path / "all" / area / name)
    driver.add(tmp_path / "all")
    assert len(set(driver.read("site"))) == 4


def test_directories_for_each_download_date_are_one_site(driver, tmp_path):
    for month in (5, 6):
        write_card(tmp_path / f"all/north/2026-0{month}-30", [month * 700])
    driver.add(tmp_path / "all")
    assert driver.read("site") == ["north"] * 2


@pytest.mark.parametrize("has_sheet", [True, False])
def test_a_device_files_its_captures_at_its_current_position(driver, has_sheet):
    spoorkit.create_project(driver.directory)
    if has_sheet:
        driver.add_sheet("gate,1,30,UTC,,")
    for index, latitude in enumerate([1.0, 3.0, 3.0, 1.0]):
        report = Report(name=f"{index}.jpg", sha256=str(index) * 64, size=1, captured_at=START + timedelta(days=index))
        with Project.open(driver.directory) as project, project.write() as write:
            enter(write, [Arrival(Sender("device", "gate", (latitude, 30.0)), report)])
    driver.add_sheet("gate,1,30,UTC,,")
    assert driver.read("site", "latitude") == [("gate", "1.0")] * 2 + [("gate #2", "3.0")] * 2


def test_a_phone_upload_with_edited_tags_is_the_stored_photo(driver, tmp_path):
    path = write_photo(tmp_path / "1.jpg")
    with Project.open(driver.directory, create=True) as project:
        for _ in range(2):
            assert Phones().add(project, "ada", PhonePhoto(path.read_bytes(), "1.jpg", None, None), None)[0] == 1
            edit_tags(path)
    assert driver.count_readable_files() == 1


@pytest.mark.parametrize("prefix", ["north/", ""])
@pytest.mark.parametrize("results_first", [True, False])
def test_results_without_their_files_and_the_card_are_each_file_once(driver, tmp_path, prefix, results_first):
    card = write_card(tmp_path / "cards/north", [0, 0.001, 2])
    images = [{"file": prefix + path.name, "detections": []} for path in sorted(card.iterdir())]
    results = {"info": {}, "detection_categories": {"1": "animal"}, "images": images}
    (tmp_path / "results.json").write_text(json.dumps(results))
    steps = [lambda: driver.add(tmp_path / "results.json"), lambda: driver.run(card)]
    for step in steps if results_first else reversed(steps):
        step()
    assert (driver.read("site"), len(set(driver.read("event"))), driver.count_readable_files()) == (["north"] * 3, 2, 3)


@pytest.mark.parametrize("directory", ["north", "DCIM"])
@pytest.mark.parametrize("share", [0, 0.5])
def test_a_failed_copy_and_a_whole_one_are_the_same_files(driver, tmp_path, directory, share):
    for is_whole in (False, True, False) if share else (False, True):
        for path in write_card(tmp_path / directory).iterdir():
            os.truncate(path, int(path.stat().st_size * (1 if is_whole else share)))
        driver.run(tmp_path / directory)
    assert (driver.read("label"), len(set(driver.read("site")))) == (["red fox"] * 3, 1)


def test_an_event_that_spans_transactions_stays_one_event(driver, tmp_path, monkeypatch):
    monkeypatch.setattr(filing, "_FILES_PER_TRANSACTION", 2)
    driver.run(write_card(tmp_path / "north", np.arange(5) / 1000))
    driver.add(write_card(tmp_path / "south", np.arange(5) / 1000))
    assert len(set(driver.read("site", "event"))) == 2


def test_photos_outlive_their_card_by_default(driver, tmp_path):
    driver.run(write_card(tmp_path / "card"))
    shutil.rmtree(tmp_path / "card")
    spoorkit.back_up(driver.directory, tmp_path / "backup.zip")
    spoorkit.restore(tmp_path / "backup.zip", tmp_path / "restored")
    assert ProjectDriver(tmp_path / "restored", driver.pack).count_readable_files() == 3


def test_a_mounted_card_is_copied_into_an_in_place_project(driver, tmp_path, monkeypatch):
    spoorkit.create_project(driver.directory, media="in-place")
    monkeypatch.setattr(Path, "is_mount", lambda path: path.name == "volume")
    for name in ("volume", "archive"):
        driver.add(write_card(tmp_path / name / "DCIM/100MEDIA", [len(name)]))
    shutil.rmtree(tmp_path / "volume")
    assert (driver.count_readable_files(), len(list(driver.directory.glob("media/*/*")))) == (2, 1)


def test_copies_that_do_not_fit_are_refused_before_the_run(driver, tmp_path, monkeypatch):
    driver.run(write_card(tmp_path / "north"))
    usage = shutil.disk_usage(tmp_path)._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    driver.run(tmp_path / "north")
    with pytest.raises(SpoorkitError, match="--media in-place"):
        driver.run(write_card(tmp_path / "south"))


def test_simultaneous_first_runs_both_succeed(driver, tmp_path):
    cards = [write_card(tmp_path / name) for name in ("north", "south")]
    with ThreadPoolExecutor(2) as pool:
        assert [summary.new_in_project for summary in pool.map(driver.run, cards)] == [3, 3]
    assert driver.read("site") == ["north"] * 3 + ["south"] * 3
