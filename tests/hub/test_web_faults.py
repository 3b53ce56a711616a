"""What is saved is what the user saw: sequences of steps in the browser that once went wrong."""

import re

import pytest
from playwright.sync_api import expect

import spoorkit
from tests.support.controls import click_in_row, fill_dialog, serve_web_app
from tests.support.services import LAPTOP, PHONE
from tests.support.survey import PASSWORD, fill, make_card
from tests.support.toy import save_photo, scene


@pytest.fixture(scope="module")
def web_app(browser, toy_pack, tmp_path_factory):
    directory = tmp_path_factory.mktemp("faults")
    with serve_web_app(fill(directory / "project", make_card(directory / "card"), toy_pack), browser) as app:
        yield app


@pytest.fixture
def app(web_app):
    web_app.reset()
    yield web_app
    web_app.page.context.set_offline(False)
    web_app.page.set_viewport_size(LAPTOP)
    assert web_app.errors == []
    web_app.is_clean = True


def open_event(app, event_id):
    page = app.open(f"review/{event_id}")
    expect(page.locator(".review")).to_have_attribute("data-event", str(event_id))
    return page


def type_species(page, shortcut, text):
    page.keyboard.press(shortcut)
    page.keyboard.type(f"{text}\n")
    expect(page.locator(".finding.chosen")).to_contain_text(text)


def read_reviewed(app):
    return {(row["event"], row["label"], row["count"]) for row in app.api.rows() if row["status"] != "unreviewed"}


def test_after_a_dropped_connection_a_label_goes_on_the_photo_on_screen(app):
    page = open_event(app, 1)
    photo = page.locator(".sheet img").get_attribute("src")
    page.context.set_offline(True)
    page.keyboard.press("b")
    app.wait_until(app.read_error)
    page.context.set_offline(False)
    for species in ("red deer", "grey wolf"):
        type_species(page, "s", species)
    expect(page.locator(".sheet img")).to_have_attribute("src", photo)
    assert read_reviewed(app) == {(1, "grey wolf", None)}


def test_keys_pressed_during_a_slow_save_do_not_reach_the_next_event(app):
    page, held_calls = open_event(app, 1), []
    app.intercept("POST /api/reviews", lambda call: call.fallback() if held_calls else held_calls.append(call))
    for key in ("Enter", "Enter", "b", "x"):
        page.keyboard.press(key)
    app.wait_until(lambda: held_calls)
    expect(page.get_by_text("6 to go")).to_be_visible()
    held_calls[0].fallback()
    page.keyboard.press("p")
    expect(page.locator(".finding .status")).to_have_text("confirmed")
    assert read_reviewed(app) == {(1, "red fox", None)}


def test_a_count_goes_to_the_species_just_added(app):
    page = open_event(app, 1)
    type_species(page, "a", "red deer")
    page.keyboard.press("3")
    expect(page.locator(".finding.chosen [name=count]")).to_have_value("3")
    assert read_reviewed(app) == {(1, "red deer", None), (1, "red deer", 3)}


def test_a_failed_undo_is_the_next_to_be_undone_and_the_queue_length_follows(app):
    page = open_event(app, 1)
    for species in ("red deer", "grey wolf"):
        type_species(page, "s", species)
    expect(page.get_by_text("5 to go")).to_be_visible()
    page.context.set_offline(True)
    page.keyboard.press("z")
    app.wait_until(app.read_error)
    page.context.set_offline(False)
    page.keyboard.press("z")
    expect(page.locator(".finding")).to_contain_text("red deer")
    assert read_reviewed(app) == {(1, "red deer", None)}
    page.keyboard.press("z")
    expect(page.get_by_text("6 to go")).to_be_visible()


def test_a_note_that_could_not_be_sent_is_kept(app):
    page = open_event(app, 1)
    page.context.set_offline(True)
    page.get_by_label("Note").fill("limps")
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog").get_by_label("Note")).to_have_value("limps")
    page.context.set_offline(False)
    fill_dialog(page, "Try again").click()
    expect(page.locator(".finding [name=note]")).to_have_value("limps")
    assert app.api.find("red fox")["note"] == "limps"


def test_undo_does_not_reach_another_page_s_edit(app):
    page = open_event(app, 1)
    type_species(page, "s", "red deer")
    app.open("table").locator("tbody").wait_for()
    page.keyboard.press("z")
    expect(page.locator("#toast")).to_have_text("Nothing to undo.")
    assert read_reviewed(app) == {(1, "red deer", None)}


def test_a_change_whose_every_reply_is_lost_is_not_repeated_by_the_user(app):
    page = app.open("cameras")
    click_in_row(page, "north", "Clock")
    button = fill_dialog(page, "Correct", {"it really was": "2026-05-01T09:00"})
    app.intercept("POST /api/deployments/{deployment}/clock", lambda call: (call.fetch(), call.abort()))
    button.click()
    app.wait_until(lambda: "may not be saved" in app.read_error())
    page.unroute_all()
    button.click()
    expect(page.locator("#toast")).to_contain_text("Moved the times of 6 files")
    assert app.api.read("deployments")[0]["first_capture"] == "2026-05-01T09:00:00"


def test_unclassified_photos_are_not_confirmed_but_can_be_named(app, tmp_path):
    save_photo(tmp_path / "pen/IMG_50.jpg", scene({0: (9, 9, 9)}))
    spoorkit.import_into(app.project.folder, tmp_path / "pen")
    page = app.open("table")
    page.locator("tbody tr", has_text="unclassified").locator("time").click()
    page.keyboard.press("Enter")
    app.wait_until(lambda: "no label to confirm" in app.read_error())
    assert app.api.read("queue/length") == 7
    page.get_by_text("Edit…").click()
    fill_dialog(page, "Save", {"Individual": "Daisy"}).click()
    expect(page.locator("tbody tr", has_text="Daisy")).to_contain_text("animal")


def test_the_map_follows_the_site_filter_and_credits_openstreetmap(app):
    page = app.open("table")
    page.get_by_label("Site", exact=True).select_option(label="south")
    app.open("map")
    expect(page.locator(".leaflet-marker-icon:has(.pin)")).to_have_attribute("title", "south")
    page.route(re.compile("openstreetmap"), lambda call: call.abort())
    page.get_by_label("OpenStreetMap").check()
    expect(page.get_by_role("link", name="OpenStreetMap")).to_have_attribute("href", re.compile("/copyright$"))


def test_leaving_the_map_during_a_zoom_raises_nothing(app):
    page = app.open("map")
    page.locator(".pin").first.wait_for()
    page.evaluate("""async () => {
      document.querySelector(".leaflet-control-zoom-out").click();
      while (!document.querySelector(".leaflet-zoom-anim")) await new Promise(requestAnimationFrame);
      location.hash = "#/account";
    }""")
    page.wait_for_timeout(400)  # Leaflet's timer is 250 ms
    assert not app.read_error()


def test_back_closes_a_dialog_and_errors_use_the_form_s_labels(app):
    app.open("table").locator("tbody").wait_for()
    page = app.open("cameras")
    click_in_row(page, "north", "Edit")
    fill_dialog(page, "Save", {"Hours": "30"}).click()
    app.wait_until(lambda: app.read_error().endswith("ahead of UTC” must be at most 14."))
    page.go_back()
    expect(page.locator("dialog")).to_have_count(0)


def test_unsaved_settings_survive_a_link_until_they_are_discarded(app):
    page = app.open("admin")
    page.get_by_label("Title").fill("Mara")
    page.get_by_role("link", name="Table").click()
    fill_dialog(page, "Cancel").click()
    expect(page).to_have_url(re.compile("#/admin$"))
    expect(page.get_by_label("Title")).to_have_value("Mara")
    assert not page.evaluate("dispatchEvent(new Event('beforeunload', { cancelable: true }))")
    page.get_by_role("link", name="Table").click()
    fill_dialog(page, "Discard").click()
    expect(page).to_have_title(re.compile("^Table"))


def test_a_long_account_name_leaves_its_buttons_in_view(app):
    app.api.json("POST", "users", {"name": "w" * 64, "password": PASSWORD})
    page = app.open("admin")
    for viewport in (LAPTOP, PHONE):
        page.set_viewport_size(viewport)
        expect(page.locator("tr", has_text="www").get_by_text("Remove…")).to_be_in_viewport(ratio=1)
