"""The controls of the Cameras page."""

from tests.support.controls import Control, click_in_row, fill_dialog, read_column

NORTH = 3  # its deployment id
HEADER = "site,latitude,longitude,timezone,start,end\n"


def read_deployments(api):
    return [(row["site"], row["latitude"]) for row in api.read("deployments")]


def read_rows(page):
    cells = zip(read_column(page, 0), read_column(page, 2), strict=False)
    return [(site, float(position.partition(",")[0])) for site, position in cells]


def import_sheet(api, site, latitude=1):
    sheet = f"{HEADER}{site},{latitude},2,UTC,2026-05-01,2026-05-10"
    api.post("/api/field-sheet?name=a.csv&move_sites=true", content=sheet).raise_for_status()


def prepare_edit(page):
    click_in_row(page, "north", "Edit")
    return fill_dialog(page, "Save", {"Latitude": "5"})


def prepare_remove(page):
    click_in_row(page, "east", "Remove")
    return fill_dialog(page, "Remove")


def prepare_sheet(page):
    page.get_by_role("row", name="north").wait_for()
    sheet = f"{HEADER}east,7,2,UTC,2026-05-01,2026-05-10".encode()
    page.get_by_label("File").set_input_files({"name": "a.csv", "mimeType": "text/csv", "buffer": sheet})
    return page.get_by_role("button", name="Import")


def shift_clock(api, days):
    times = {"shown": "2026-05-01T06:00", "actual": f"2026-05-0{1 + days}T06:00"}
    api.change_deployment("POST", NORTH, times, "/clock")


def clear_dates(api):
    """Make the Start column show the first photo's date."""
    api.change_deployment("PUT", NORTH, {"site": "north"})


def seed_correction(api):
    clear_dates(api)
    shift_clock(api, 1)


def prepare_clock(page):
    click_in_row(page, "north", "Clock")
    return fill_dialog(page, "Correct", {"it really was": "2026-05-03T06:00"})


def prepare_undo(page):
    click_in_row(page, "north", "Undo clock")
    return fill_dialog(page, "Undo")


CLOCK = {
    "address": "cameras",
    "read_screen": lambda page: read_column(page, 4)[:1],
    "read_database": lambda api: [api.read("deployments")[0]["first_capture"][:10]],
    "edit_concurrently": lambda api: shift_clock(api, 4),
}
SURVEY = [("north", -1.2921), ("south", -1.3312)]
PAGE = {"source": "pages/cameras.js", "address": "cameras", "read_screen": read_rows, "read_database": read_deployments}
CONTROLS = [
    Control(
        **CLOCK,
        name="clock",
        source="lib/health.js",
        route="POST /api/deployments/{deployment}/clock",
        seed=clear_dates,
        prepare=prepare_clock,
        expected=["2026-05-03"],
        expected_after_edit=["2026-05-05"],
    ),
    Control(
        **CLOCK,
        name="undo_clock",
        source="pages/cameras.js",
        route="POST /api/deployments/{deployment}/clock/undo",
        seed=seed_correction,
        prepare=prepare_undo,
        expected=["2026-05-01"],
        expected_after_edit=["2026-05-06"],
    ),
    Control(
        **PAGE,
        name="edit",
        route="PUT /api/deployments/{deployment}",
        prepare=prepare_edit,
        expected=[("north", 5), SURVEY[1]],
        edit_concurrently=lambda api: import_sheet(api, "north"),
        expected_after_edit=[("north", 1), SURVEY[1]],
    ),
    Control(
        **PAGE,
        name="remove",
        route="DELETE /api/deployments/{deployment}",
        seed=lambda api: import_sheet(api, "east"),
        prepare=prepare_remove,
        expected=SURVEY,
        edit_concurrently=lambda api: import_sheet(api, "east", 3),
        expected_after_edit=[*SURVEY, ("east", 3)],
    ),
    Control(
        **PAGE,
        name="field_sheet",
        route="POST /api/field-sheet",
        prepare=prepare_sheet,
        expected=[*SURVEY, ("east", 7)],
        edit_concurrently=lambda api: import_sheet(api, "west"),
        expected_after_edit=[*SURVEY, ("west", 1), ("east", 7)],
        conflicts=False,
    ),
]
