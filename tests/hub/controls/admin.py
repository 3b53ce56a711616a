"""The controls of the Admin page."""

from tests.support.controls import Control, click_in_row, fill_dialog
from tests.support.survey import PASSWORD

ADMINS = [("alice", "admin"), ("bob", "admin")]


def create_project(directory, request):
    """It needs no media."""


def read_accounts(page):
    rows = page.locator(".card", has_text="Accounts").first.locator("tbody tr").all_inner_texts()
    return [tuple(row.split()[:2]) for row in rows]


def add_carol(api):
    api.json("POST", "users", {"name": "carol", "password": PASSWORD, "role": "reviewer"})


def prepare_add(page):
    page.get_by_text("bob").first.wait_for()
    page.get_by_text("Add an account").click()
    return fill_dialog(page, "Save", {"Name": "Carol", "Password": PASSWORD})


def prepare_edit(page):
    click_in_row(page, "carol", "Edit")
    page.get_by_label("Role").select_option("viewer")
    return fill_dialog(page, "Save")


def prepare_remove(page):
    click_in_row(page, "carol", "Remove")
    return fill_dialog(page, "Remove")


def prepare_settings(page):
    page.get_by_label("Title").fill("Mara")
    return page.get_by_text("Save settings")


ACCOUNTS = {
    "source": "pages/admin.js",
    "address": "admin",
    "read_screen": read_accounts,
    "read_database": lambda api: [(user["name"], user["role"]) for user in api.read("users")],
}
CAROL = ACCOUNTS | {
    "seed": add_carol,
    "edit_concurrently": lambda api: api.change_user("PATCH", "carol", role="admin"),
    "expected_after_edit": [*ADMINS, ("carol", "admin")],
}
CONTROLS = [
    Control(
        **ACCOUNTS,
        name="add_account",
        route="POST /api/users",
        prepare=prepare_add,
        expected=[*ADMINS, ("carol", "viewer")],
        edit_concurrently=add_carol,
        expected_after_edit=[*ADMINS, ("carol", "reviewer")],
    ),
    Control(
        **CAROL,
        name="edit_account",
        route="PATCH /api/users",
        prepare=prepare_edit,
        expected=[*ADMINS, ("carol", "viewer")],
    ),
    Control(**CAROL, name="remove_account", route="DELETE /api/users", prepare=prepare_remove, expected=ADMINS),
    Control(
        name="settings",
        source="pages/admin.js",
        route="PATCH /api/settings",
        address="admin",
        prepare=prepare_settings,
        read_screen=lambda page: page.locator("#title").inner_text(),
        read_database=lambda api: api.read("settings")["title"],
        expected="Mara",
        edit_concurrently=lambda api: api.change_settings(title="Tsavo"),
        expected_after_edit="Tsavo",
    ),
]
