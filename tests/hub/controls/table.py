"""The controls of the Table page. Its first row is a red fox."""

from tests.support.controls import Control, fill_dialog


def read_first_row(page):
    cells = page.locator("tbody tr:first-child td").all_inner_texts()
    return cells[1], cells[3], cells[6]


def read_first_observation(api):
    row = api.rows()[0]
    return row["label"], row["status"], str(row["count"] or "")


def select_first_row(page, button_text):
    page.locator("tbody tr:first-child time").click()
    return page.locator(".bulk button", has_text=button_text)


def prepare_edit(page):
    select_first_row(page, "Edit").click()
    return fill_dialog(page, "Save", {"Count": "4"})


def prepare_accept(page):
    page.locator("tbody").wait_for()
    page.get_by_text("Accept by score").click()
    return fill_dialog(page, "Accept", {"Score from": "0"})


def prepare_undo(page):
    select_first_row(page, "Confirm").click()
    page.locator("tbody tr:first-child", has_text="confirmed").wait_for()
    return page.locator(".bulk button", has_text="Undo")


def relabel_as_wolf(api):
    api.review({"id": api.rows()[0]["id"], "label": "grey wolf"})


ROW = {
    "source": "lib/observations.js",
    "route": "POST /api/reviews",
    "address": "table",
    "read_screen": read_first_row,
    "read_database": read_first_observation,
    "edit_concurrently": relabel_as_wolf,
    "expected_after_edit": ("grey wolf", "corrected", ""),
}
CONTROLS = [
    Control(
        **ROW,
        name="confirm",
        prepare=lambda page: select_first_row(page, "Confirm"),
        expected=("red fox", "confirmed", ""),
    ),
    Control(
        **ROW, name="reject", prepare=lambda page: select_first_row(page, "Reject"), expected=("blank", "corrected", "")
    ),
    Control(
        **ROW, name="blank", prepare=lambda page: select_first_row(page, "Blank"), expected=("blank", "corrected", "")
    ),
    Control(
        **ROW | {"route": "POST /api/reviews/{review_id}/undo"},
        name="undo",
        prepare=prepare_undo,
        expected=("red fox", "unreviewed", ""),
    ),
    Control(**ROW, name="edit", prepare=prepare_edit, expected=("red fox", "confirmed", "4")),
    Control(
        **ROW | {"source": "pages/table.js", "route": "POST /api/reviews/accept"},
        name="accept_by_score",
        prepare=prepare_accept,
        expected=("red fox", "confirmed", ""),
        conflicts=False,
    ),
]
