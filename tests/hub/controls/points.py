"""The controls of the Keypoints and Measure prints pages."""

import re

from playwright.sync_api import expect

import spoorkit
from tests.support import beads
from tests.support.controls import Control, fill_dialog

MARKS = {
    "aspect": 1.25,
    "ruler": [{"place": [0.1, 0.9], "cm": [0, 0]}, {"place": [0.9, 0.9], "cm": [10, 0]}],
    "landmarks": [[0.2, 0.2], [0.6, 0.2], [0.4, 0.6], [0.3, 0.3]],
}
NO_POINTS = "has no placed keypoints"


def create_project(directory, _):
    beads.save_pictures(directory.with_name("card"), [[beads.animal(70 + shift + 60j)] for shift in range(3)])
    spoorkit.import_into(directory, directory.with_name("card"))


def click_photo(page, *positions):
    """Click at each (x, y), in fractions of the photo."""
    expect(page.locator(".sheet img")).to_have_js_property("naturalWidth", 160)
    box = page.locator(".sheet").bounding_box()
    for x, y in positions:
        page.mouse.click(box["x"] + x * box["width"], box["y"] + y * box["height"])


def read_number(page, pattern):
    match = re.search(pattern, page.locator("main").inner_text())
    return match and int(match[1])


def add_skeleton(api, name="hare"):
    api.json("POST", "keypoints", {"name": name, "points": ["nose", "tail"]})


def place_points(api):
    api.json("PUT", "keypoints/1/1", [[[0.1, 0.1], None]])


def prepare_placing(page):
    click_photo(page, (0.3, 0.3), (0.6, 0.6))
    return page.get_by_role("button", name="Save and next")


def prepare_placing_key(page):
    prepare_placing(page)
    return lambda: page.keyboard.press("Enter")


def prepare_marks(page):
    click_photo(page, (0.1, 0.9), (0.9, 0.9), (0.3, 0.3), (0.6, 0.3), (0.5, 0.6))
    return page.get_by_role("button", name="Save and next")


def prepare_dialog(opener, button_name, values=()):
    def prepare(page):
        page.get_by_role("button", name=opener).click()
        return fill_dialog(page, button_name, values)

    return prepare


def prepare_training(page):
    page.get_by_text("Train on what is placed").click()
    return page.get_by_role("button", name="Train", exact=True)


SKELETONS = {
    "source": "keypoints/skeleton-dialogs.js",
    "address": "keypoints",
    "seed": add_skeleton,
    "read_screen": lambda page: page.locator("select[aria-label=Skeleton] option").all_inner_texts(),
    "read_database": lambda api: [skeleton["name"] for skeleton in api.read("keypoints")["skeletons"]],
}
PLACING = {
    "source": "pages/keypoints.js",
    "route": "PUT /api/keypoints/{skeleton}/{media_id}",
    "address": "keypoints",
    "seed": add_skeleton,
    "read_screen": lambda page: read_number(page, r"(\d+) pictures? placed"),
    "read_database": lambda api: api.read("keypoints")["skeletons"][0]["picture_count"],
    "expected": 1,
    "edit_concurrently": place_points,
    "expected_after_edit": 1,
}
CONTROLS = [
    Control(**PLACING, name="place", prepare=prepare_placing),
    Control(**PLACING, name="place_key", prepare=prepare_placing_key),
    Control(
        **SKELETONS,
        name="add_skeleton",
        route="POST /api/keypoints",
        prepare=prepare_dialog("New skeleton", "Add", {"Name": "fox", "Points": "ear"}),
        expected=["hare", "fox"],
        edit_concurrently=lambda api: add_skeleton(api, "deer"),
        expected_after_edit=["hare", "deer", "fox"],
        conflicts=False,
    ),
    Control(
        **SKELETONS,
        name="edit_skeleton",
        route="PUT /api/keypoints/{skeleton}",
        prepare=prepare_dialog("Edit skeleton", "Save", {"Name": "rabbit"}),
        expected=["rabbit"],
        edit_concurrently=place_points,
        expected_after_edit=["hare"],
    ),
    Control(
        **SKELETONS,
        name="delete_skeleton",
        route="DELETE /api/keypoints/{skeleton}",
        prepare=prepare_dialog("Delete skeleton", "Delete"),
        expected=[],
        edit_concurrently=place_points,
        expected_after_edit=["hare"],
    ),
    Control(
        name="measure",
        source="pages/measure.js",
        route="PUT /api/footprints/{media_id}",
        address="measure",
        prepare=prepare_marks,
        read_screen=lambda page: read_number(page, r"(\d+) measured"),
        read_database=lambda api: api.read("footprints", offset=2)["measured"],
        expected=1,
        edit_concurrently=lambda api: api.json("PUT", "footprints/1", MARKS),
        expected_after_edit=1,
    ),
    # Nothing is placed, so training starts and then stops with this message.
    Control(
        name="train",
        source="lib/points.js",
        route="POST /api/training/keypoints",
        address="measure",
        prepare=prepare_training,
        read_screen=lambda page: NO_POINTS in page.locator("main").inner_text(),
        read_database=lambda api: NO_POINTS in "".join(api.read("task")["messages"]),
        expected=True,
        edit_concurrently=add_skeleton,
        expected_after_edit=True,
        conflicts=False,
    ),
]
