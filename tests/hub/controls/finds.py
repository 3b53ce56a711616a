"""The controls of aerial surveys, on the Map and Finds pages."""

import re

import spoorkit
from tests.support import land
from tests.support.controls import Control, fill_dialog

SHEEP = [(50, 200), (128, 128), (350, 250)]
WEST_FIELD = (0, 0, 200, 300)


def create_project(directory, _):
    raster = land.save_raster(directory.with_name("farm.tif"), land.meadow(400, 300, SHEEP))
    fields = land.save_fields(directory.with_name("fields.geojson"), {"west": WEST_FIELD})
    pack = land.counter_pack(directory.with_name("pack"))
    spoorkit.count(raster, model=pack, out=directory.with_name("counts.csv"), fields=fields, project=directory)


def read_totals(api):
    """The survey's total, then the west field's."""
    if not (surveys := api.read("surveys")):
        return []
    return [surveys[0]["counts"][-1]["counted"], *api.read("surveys/1/fields")[0]["counts"].values()]


def read_screen_totals(page):
    return list(map(int, re.findall(r"sheep:? (\d+)(?![.\d])", page.locator("main").inner_text())))


def reject_all(api):
    for find in api.read("surveys/1/finds"):
        api.json("PUT", f"reviews/finds/{find['id']}", {"rejected": True, "version": find["version"]})


def add_in_the_east(api):
    longitude, latitude = land.on_earth([(300, 100)])[0]
    body = {"label": "sheep", "latitude": latitude, "longitude": longitude, "last_find_id": 3}
    api.json("POST", "reviews/surveys/1/finds", body)


def click_pixel(page, x, y):
    """Click the map where the raster has this pixel."""
    page.locator(".survey .field").wait_for()
    page.locator("path.find").first.wait_for()
    box = page.locator(".leaflet-image-layer").bounding_box()
    page.mouse.click(box["x"] + box["width"] * x / 400, box["y"] + box["height"] * y / 300)


def prepare_reject(page):
    click_pixel(page, *SHEEP[1])
    return page.get_by_role("button", name="Reject")


def prepare_move(page):
    click_pixel(page, *SHEEP[1])
    page.get_by_role("button", name="Move", exact=True).click()
    click_pixel(page, 300, 200)
    return page.get_by_role("button", name="Move the sheep here")


def prepare_add(page):
    page.get_by_role("button", name="Add missed finds").click()
    click_pixel(page, 300, 100)
    return page.get_by_role("button", name="Add sheep here")


def prepare_remove(page):
    page.locator(".survey .field").wait_for()
    page.get_by_role("button", name="Remove").click()
    return fill_dialog(page, "Remove")


EDITOR = "map/find-editor.js"
MAP = {"address": "map", "read_screen": read_screen_totals, "read_database": read_totals}
REJECT = {"source": EDITOR, "route": "PUT /api/reviews/finds/{find}", "edit_concurrently": reject_all}
CONTROLS = [
    Control(**MAP, **REJECT, name="reject", prepare=prepare_reject, expected=[2, 1], expected_after_edit=[0]),
    Control(
        **REJECT,
        name="reject_crop",
        address="finds/1",
        prepare=lambda page: page.locator("button.crop").first,
        read_screen=read_screen_totals,
        read_database=lambda api: read_totals(api)[:1],
        expected=[2],
        expected_after_edit=[0],
    ),
    Control(
        **MAP,
        name="move",
        source=EDITOR,
        route="PUT /api/reviews/finds/{find}/position",
        prepare=prepare_move,
        expected=[3, 1],
        edit_concurrently=reject_all,
        expected_after_edit=[0],
    ),
    Control(
        **MAP,
        name="add",
        source=EDITOR,
        route="POST /api/reviews/surveys/{survey}/finds",
        prepare=prepare_add,
        expected=[4, 2],
        edit_concurrently=add_in_the_east,
        expected_after_edit=[4, 2],
    ),
    Control(
        **MAP,
        name="remove",
        source="map/surveys.js",
        route="DELETE /api/whole-surveys/{survey}",
        prepare=prepare_remove,
        expected=[],
        edit_concurrently=add_in_the_east,
        expected_after_edit=[4, 2],
    ),
]
