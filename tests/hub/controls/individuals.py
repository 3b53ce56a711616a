"""The controls of an individual's page. The leopard Zuri has one event, Asha has two, and one photo is unnamed."""

import re

from tests.support.controls import Control, fill_dialog
from tests.support.named_animals import DAY_S, import_coats, list_rows, read_animals, set_names


def create_project(directory, request):
    import_coats(directory, *((40, day * DAY_S) for day in range(4)))


def read_heading(page):
    return page.locator("main h1").inner_text(), page.locator("main .tile").count()


def read_first_animal(api):
    name = list_rows(api)[0]["individual"]
    return next((name, event_count) for _, other_name, event_count in read_animals(api) if other_name == name)


def add_sighting(api):
    api.review({"id": list_rows(api)[3]["id"], "label": "leopard", "individual": "Zuri"})


def open_dialog(page, button_name):
    page.get_by_role("link", name=re.compile("Zuri.*1 event")).click()
    page.get_by_role("button", name=button_name).click()


def prepare_rename(page):
    open_dialog(page, "Rename")
    return fill_dialog(page, "Save", {"Name": "Kali"})


def prepare_merge(page):
    open_dialog(page, "Merge")
    page.get_by_label("The same animal").select_option(label="Asha (leopard)")
    page.get_by_text("Asha will be called Zuri").wait_for()
    return fill_dialog(page, "Merge")


def prepare_undo(page):
    prepare_merge(page).click()
    page.locator("dialog").wait_for(state="detached")
    return page.get_by_role("button", name="Undo")


def set_sex(api):
    api.review({"id": list_rows(api)[1]["id"], "sex": "female"})


ANIMAL = {
    "source": "individuals/dialogs.js",
    "address": "individuals",
    "seed": lambda api: set_names(api, ("leopard", "Zuri"), ("leopard", "Asha"), ("leopard", "Asha")),
    "read_screen": read_heading,
    "read_database": read_first_animal,
    "edit_concurrently": add_sighting,
    "expected_after_edit": ("Zuri", 2),
}
UNDO = {"source": "lib/observations.js", "edit_concurrently": set_sex, "expected_after_edit": ("Zuri", 3)}
CONTROLS = [
    Control(
        **ANIMAL, name="rename", route="POST /api/individuals/rename", prepare=prepare_rename, expected=("Kali", 1)
    ),
    Control(**ANIMAL, name="merge", route="POST /api/individuals/merge", prepare=prepare_merge, expected=("Zuri", 3)),
    Control(
        **ANIMAL | UNDO,
        name="undo",
        route="POST /api/reviews/{review_id}/undo",
        prepare=prepare_undo,
        expected=("Zuri", 1),
    ),
]
