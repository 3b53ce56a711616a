"""The controls of the Imports page."""

import re

from sqlalchemy import insert, select

from spoorkit.project.schema import media
from tests.support.controls import Control, fill_dialog, read_column

RUN_ID = 1


def read_sites(api):
    return [site["site"] for record in api.read("imports") for site in record["sites"]]


def read_shown_sites(page):
    return re.findall(r"(\w+): \d+[,)]", " ".join(read_column(page, 2)))


def change_run(api, action, **body):
    version = next(record["version"] for record in api.read("imports") if record["id"] == RUN_ID)
    api.json("POST", f"imports/{RUN_ID}/{action}", {"version": version, **body})


def find_button(page, name):
    button = page.get_by_role("row", name="Model run").get_by_role("button", name=name)
    button.wait_for()
    return button


def prepare_move(page):
    find_button(page, "Move").click()
    return fill_dialog(page, "Move", {"To site": "east"})


def prepare_undo(page):
    find_button(page, "Undo").click()
    return fill_dialog(page, "Undo import")


def prepare_merge(page):
    page.get_by_role("button", name="Merge 1 duplicate").click()
    return fill_dialog(page, "Merge")


def add_duplicate(api):
    with api.app.state.hub.project.write() as write:
        row = write.db.execute(select(media).where(media.c.id == 1)).one()._asdict()
        write.db.execute(insert(media), row | {"id": write.next_id(media), "sha256": "0" * 64})


def move_south(api):
    change_run(api, "move", from_site="south", site="west")


PAGE = {"source": "pages/imports.js", "address": "imports"}
SITES = PAGE | {"read_screen": read_shown_sites, "read_database": read_sites}
CONTROLS = [
    Control(
        **SITES,
        name="move",
        route="POST /api/imports/{import_id}/move",
        prepare=prepare_move,
        expected=["east", "south"],
        edit_concurrently=move_south,
        expected_after_edit=["north", "west"],
    ),
    Control(
        **SITES,
        name="undo",
        route="POST /api/imports/{import_id}/undo",
        prepare=prepare_undo,
        expected=[],
        edit_concurrently=move_south,
        expected_after_edit=["north", "west"],
    ),
    Control(
        **SITES,
        name="restore",
        route="POST /api/imports/{import_id}/restore",
        seed=lambda api: change_run(api, "undo"),
        prepare=lambda page: find_button(page, "Restore"),
        expected=["north", "south"],
        edit_concurrently=lambda api: change_run(api, "restore"),
        expected_after_edit=["north", "south"],
    ),
    Control(
        **PAGE,
        name="merge",
        route="POST /api/imports/duplicates/merge",
        seed=add_duplicate,
        prepare=prepare_merge,
        read_screen=lambda page: page.get_by_role("row", name="IMG_1.jpg at").count(),
        read_database=lambda api: api.read("imports/duplicates")["count"],
        expected=0,
        edit_concurrently=add_duplicate,
        expected_after_edit=2,
    ),
]
