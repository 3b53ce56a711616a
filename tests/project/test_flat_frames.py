"""Distinct captures whose pictures or paths are equal, such as black night frames and synchronized time-lapses."""

from datetime import timedelta

import numpy as np
import pytest
from PIL import Image, ImageDraw

import spoorkit
from spoorkit.media.fingerprint import compute_fingerprint, is_flat_picture
from spoorkit.project.schema import media
from spoorkit.project.store import Project
from tests.support.cards import ProjectDriver, edit_tags, write_card, write_photo
from tests.support.survey import START
from tests.support.toy import save_photo, save_video, scene


@pytest.fixture
def driver(tmp_path, toy_pack):
    return ProjectDriver(tmp_path / "project", toy_pack)


def write_black_frame(path, captured_at=START, **tags):
    """Write a black photo or video with a camera's logo."""
    image = Image.new("RGB", (640, 480))
    ImageDraw.Draw(image).text((5, 460), "TRAIL CAMERA", fill="white", font_size=16)
    if path.suffix == ".mp4":
        return save_video(path, [np.array(image)] * 2, creation_time=f"{captured_at.isoformat()}Z")
    return save_photo(path, np.array(image), captured_at, Make="Browning", **tags)


@pytest.mark.parametrize("name", ["1.jpg", "1.png", "1.mp4"])
def test_black_frames_with_a_logo_on_successive_cards_are_different_files(driver, tmp_path, name):
    for days in range(2):
        write_black_frame(tmp_path / "north" / name, START + timedelta(days=days))
        assert driver.add(tmp_path / "north").added.media == 1
    assert spoorkit.find_duplicates(driver.directory) == []


def test_a_scene_that_is_half_black_is_not_flat(tmp_path):
    pixels = scene()
    pixels[:128] = 0
    for path in (save_photo(tmp_path / "1.jpg", pixels), save_video(tmp_path / "1.mp4", [pixels])):
        picture_sha256 = compute_fingerprint(str(path)).picture_sha256
        assert picture_sha256
        assert not is_flat_picture(picture_sha256)


def test_a_burst_of_black_frames_in_one_second_keeps_each_file(driver, tmp_path):
    for number in range(3):
        write_black_frame(tmp_path / f"north/{number}.jpg", SubsecTimeOriginal=str(number))
    assert driver.add(tmp_path / "north").added.media == 3


@pytest.mark.parametrize("shift_h", [0, 5])
def test_black_frames_follow_a_tag_edit_of_their_card(driver, tmp_path, shift_h):
    card = write_card(tmp_path / "north", [0])
    for hour in (1, 2):
        write_black_frame(card / f"IMG_100{hour}.JPG", START + timedelta(hours=hour))
    driver.add(card)
    times = [START + timedelta(hours=hour + shift_h) for hour in range(3)]
    for path, time in zip(sorted(card.iterdir()), times, strict=True):
        edit_tags(path, time)
    driver.add(card)
    assert driver.read("captured_at") == [time.isoformat() for time in times]


def test_an_equal_black_frame_does_not_make_two_cameras_one_site(driver, tmp_path):
    for seed in range(2):
        write_black_frame(tmp_path / "NO NAME/IMG_0001.JPG")
        write_photo(tmp_path / "NO NAME/IMG_0002.JPG", 12, seed=seed)
        driver.add(tmp_path / "NO NAME")
    assert len(set(driver.read("site"))) == 2


def test_format_2_time_lapses_at_one_card_path_stay_distinct(driver, tmp_path):
    spoorkit.create_project(driver.directory, media="in-place")
    for seed, site in enumerate(["north", "south"]):
        write_photo(tmp_path / "card/DCIM/100MEDIA/IMG_0001.JPG", seed=seed)
        assert driver.add(tmp_path / "card", site=site).added.media == 1
        with Project.open(driver.directory) as project, project.write() as write:  # as the migration leaves them
            write.db.execute(media.update().values(picture_sha256=None, byte_count=None, path_key=media.c.location))
    assert spoorkit.find_duplicates(driver.directory) == []
