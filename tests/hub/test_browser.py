"""The web app in Chromium, against `spoorkit serve`."""

import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

import spoorkit
from spoorkit import hub
from tests.support.services import LAPTOP, PHONE
from tests.support.survey import PASSWORD, SHEET, exported, fill, make_card, read_csv

# Every page there is, and the words in its title where those are not its name.
PAGES = sorted(path.stem for path in (Path(hub.__file__).parent / "static/pages").glob("*.js"))
TITLES = {"herd": "Lameness", "live": "Field"}
SCRIPT = "<script>alert(1)</script><img src=x onerror=alert(1)>"


@pytest.fixture
def folder(toy_pack, tmp_path):
    return fill(tmp_path / "project", make_card(tmp_path / "card", video=True), toy_pack)


def type_species(page, shortcut, text):
    page.keyboard.press(shortcut)
    page.keyboard.type(text)
    page.keyboard.press("Enter")


def confirm_new_species(page):
    page.get_by_role("dialog").get_by_role("button", name="Add", exact=True).click()
    expect(page.locator("dialog")).to_have_count(0)


def reviewed(folder):
    rows = (row for row in exported(folder) if row["status"] != "unreviewed")
    return [tuple(row[name] for name in ("label", "status", "count", "sex", "individual")) for row in rows]


@pytest.mark.usefixtures("empty_home")
def test_from_an_empty_project_to_an_export_without_a_terminal(visit, survey_card, toy_pack, tmp_path):
    spoorkit.add_model(toy_pack)
    page = visit(tmp_path / "new", "")
    expect(page.get_by_role("button", name="..")).to_be_visible()
    expect(page.get_by_label("Folder", exact=True)).to_have_value("")
    page.get_by_label("Folder", exact=True).fill(str(tmp_path))
    page.keyboard.press("Tab")
    page.get_by_role("button", name="survey/").click()
    page.get_by_role("button", name="Start").click()
    expect(page.get_by_text("8 files, 8 of them new")).to_be_visible(timeout=60_000)

    page.get_by_role("link", name="Set positions and dates").click()
    (tmp_path / "sheet.csv").write_text(SHEET.format(-1.2921, 36.8219))
    page.get_by_label("File").set_input_files(tmp_path / "sheet.csv")
    page.get_by_role("button", name="Import").click()
    expect(page.get_by_text("-1.29210, 36.82190")).to_be_visible()

    page.goto("/#/review")
    expect(page.get_by_text("6 to go")).to_be_visible()
    for waiting in range(6, 0, -1):
        expect(page.get_by_text(f"{waiting} to go")).to_be_visible()
        page.keyboard.press("Enter")
    expect(page.get_by_text("Nothing left to review")).to_be_visible()
    page.wait_for_load_state("networkidle")

    page.get_by_role("link", name="Export").click()
    page.get_by_label("Status").select_option("confirmed")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download").click()
    rows = read_csv(download.value.path())
    assert (len(rows), {row["latitude"] for row in rows}) == (7, {"-1.3"})


def test_review_by_keyboard_and_undo(visit, folder):
    page = visit(folder, "review/1")
    finding = page.locator(".finding.chosen")
    expect(finding).to_contain_text("red fox")
    type_species(page, "s", "canis lu")
    for key in "3f":
        page.keyboard.press(key)
    expect(finding.get_by_label("Sex")).to_have_value("female")
    page.keyboard.press("i")
    page.keyboard.type("Luna\n")
    type_species(page, "a", "hare")
    confirm_new_species(page)
    expect(page.locator(".finding")).to_have_count(2)
    wolf = ("grey wolf", "corrected", "", "female", "Luna")
    assert sorted(reviewed(folder)) == [
        wolf,
        wolf,
        ("grey wolf", "corrected", "3", "female", "Luna"),
        ("hare", "corrected", "", "", ""),
    ]

    page.keyboard.press("b")
    expect(page.locator(".review")).not_to_have_attribute("data-event", "1")
    for _ in range(6):
        page.keyboard.press("z")
    expect(finding).to_contain_text("red fox")
    assert reviewed(folder) == []


def test_drawing_and_moving_on_media_that_no_model_has_seen(visit, survey_card, tmp_path):
    spoorkit.import_into(tmp_path / "project", survey_card)
    page = visit(tmp_path / "project", "review/2")
    expect(page.locator(".sheet")).to_have_css("--aspect", "1")
    sheet = page.locator(".sheet").bounding_box()

    def drag(*corners):
        (x, y), (to_x, to_y) = (
            (sheet["x"] + across * sheet["width"], sheet["y"] + down * sheet["height"]) for across, down in corners
        )
        page.mouse.move(x, y)
        page.mouse.down()
        page.mouse.move(to_x, to_y, steps=3)
        page.mouse.up()

    page.keyboard.press("d")
    drag((0.25, 0.25), (0.5, 0.5))
    expect(page.get_by_placeholder("Add a species")).to_be_focused()
    page.keyboard.type("serval\n")
    confirm_new_species(page)
    expect(page.locator(".finding")).to_contain_text("serval")
    drag((0.8, 0.8), (0.8, 0.8))
    expect(page.locator(".box.point.animal")).to_be_visible()
    page.keyboard.press("Escape")
    drag((0.3, 0.3), (0.3, 0.3))
    expect(page.locator(".handle")).to_be_visible()
    with page.expect_response("**/api/reviews"):
        drag((0.3, 0.3), (0.4, 0.3))
    boxes = sorted(
        [float(row[side]) for side in ("x", "y", "width", "height")]
        for row in exported(tmp_path / "project")
        if row["label"] == "serval"
    )
    assert boxes == [pytest.approx([0.35, 0.25, 0.25, 0.25], abs=0.01), pytest.approx([0.8, 0.8, 0, 0], abs=0.01)]


def test_zoom_brightness_and_video(visit, folder):
    page = visit(folder, "review/7")
    expect(page.locator(".box")).to_contain_text("red deer")
    for key in "++l":
        page.keyboard.press(key)
    expect(page.locator(".sheet img")).to_have_attribute("src", re.compile("size=full"))
    expect(page.locator(".sheet img")).to_have_css("filter", "brightness(3)")
    page.keyboard.press("k")
    page.wait_for_function("() => document.querySelector('video').currentTime > 0.3")


def test_filters_range_select_and_bulk_edits(visit, folder):
    page = visit(folder, "account")
    page.evaluate("sessionStorage.filters = JSON.stringify({ site: '99' })")  # from another project at this address
    page.goto("/?again#/table")
    page.context.new_cdp_session(page).send("Emulation.setTimezoneOverride", {"timezoneId": "Pacific/Honolulu"})
    page.get_by_label("Species", exact=True).select_option(label="red fox")
    expect(page.get_by_text("1\N{EN DASH}3 of 3")).to_be_visible()
    expect(page.locator("time").first).to_have_text("2026-05-01 06:00:00")  # the camera's clock, not the browser's
    page.get_by_role("button", name="Grid").click()
    page.locator(".tile .thumb").nth(0).click()
    page.locator(".tile .thumb").nth(1).click(modifiers=["Shift"])
    type_species(page, "s", "red de")
    expect(page.locator(".tile")).to_have_count(1)
    page.get_by_role("button", name="Accept by score").click()
    page.get_by_role("button", name="Accept", exact=True).click()
    expect(page.locator(".tile .status")).to_have_text("confirmed")
    assert [row[:2] for row in reviewed(folder)] == [("red deer", "corrected")] * 2 + [("red fox", "confirmed")]


def test_a_viewer_opens_two_sites_in_one_cell_and_labels_stay_text(visit, folder):
    spoorkit.add_user(folder, "guest", PASSWORD)
    page = visit(folder, "review/7")
    expect(page.locator(".finding")).to_be_visible()
    type_species(page, "s", SCRIPT)
    confirm_new_species(page)
    page.keyboard.press("m")
    expect(page.get_by_label("Sex")).to_have_value("male")
    page.get_by_label("Individual").fill(SCRIPT)
    with page.expect_response("**/api/reviews"):
        page.keyboard.press("Enter")
    page.goto("/#/account")
    page.get_by_role("button", name="Sign out").click()
    page.get_by_label("Name").fill("guest")
    page.get_by_label("Password").fill(PASSWORD)
    page.keyboard.press("Enter")

    expect(page.get_by_role("link", name=SCRIPT).first).to_be_visible()
    page.get_by_role("link", name="Dashboard").click()
    expect(page.get_by_role("cell", name=SCRIPT).first).to_be_visible()
    page.get_by_role("link", name="Map").click()
    page.locator(".pin").click()
    page.get_by_role("button", name="Site 2").click()
    expect(page.locator(".popup")).to_contain_text(f"Individual: {SCRIPT} · Sex: male")
    page.wait_for_function("() => document.querySelector('.popup img').naturalWidth > 0")
    page.get_by_label("All sites here").click()
    page.get_by_role("button", name="Site 1").click()
    expect(page.locator(".popup")).to_contain_text("red deer")
    page.get_by_label("Species").select_option(label="red fox")
    expect(page.locator(".pin")).to_have_text("2")


@pytest.mark.parametrize("empty", [True, False])
def test_every_page_draws_and_fits(visit, request, empty, tmp_path):
    page = visit(tmp_path / "new" if empty else request.getfixturevalue("folder"), "")
    fits = "() => [...document.querySelectorAll('html, main, nav')].every(e => e.scrollWidth <= e.clientWidth)"
    for name in PAGES:
        page.goto(f"/#/{name}")
        expect(page).to_have_title(re.compile(TITLES.get(name, name), re.IGNORECASE))
        expect(page.locator("main :is(.card, .map, .empty):visible").first).to_be_visible()
        for viewport in (LAPTOP, PHONE):
            page.set_viewport_size(viewport)
            page.wait_for_function(fits)
        expect(page.locator("#toast.failed")).to_be_hidden()
    page.locator("#menu").click()
    page.get_by_role("link", name="Review").click()
    expect(page.get_by_text("No photos or videos yet" if empty else "7 to go")).to_be_visible()
    expect(page.get_by_role("link", name="Table")).to_be_hidden()
