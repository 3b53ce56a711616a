"""The Live, Devices and phone pages in Chromium, and what a viewer learns of the field."""

import pytest
from playwright.sync_api import expect

import spoorkit
from spoorkit.hub.chores import doing_chores
from spoorkit.hub.context import Hub
from spoorkit.project.snapshot import Snapshots
from tests.field.rig import capture, contents, stored, until
from tests.media.heic import save_heic
from tests.support import toy
from tests.support.lessons import coat
from tests.support.services import PHONE
from tests.support.survey import exported, hub_for

pytestmark = pytest.mark.usefixtures("empty_home")
NAME = "<img src=x onerror=alert(1)>"


def test_a_camera_s_health_is_checked_in_the_background(bench, monkeypatch):
    monkeypatch.setattr("spoorkit.hub.chores._HEALTH_EVERY_S", 0)
    capture(bench.camera, 0)
    capture(bench.camera, 1, taken="2000:01:01 00:00:00")
    hub = Hub(bench.intake.project, Snapshots(bench.intake.project), None)
    bench.intake = hub.intake
    with doing_chores(hub):
        bench.watch()
        until(lambda: "clock_reset" in (hub.snapshots.latest().deployments[0].health or ""))


def test_a_viewer_learns_no_name_or_position_from_the_live_list(bench):
    capture(bench.camera, 0, name="RHINOPOOL/RHINOPOOL.jpg")
    bench.watch()
    with hub_for(bench.project) as client:
        marks = "RHINOPOOL", "gate", "1.2921"
        shown = {role: client(role).get("/api/captures").text for role in ("viewer", "owner")}
    assert [[mark in text for mark in marks] for text in shown.values()] == [[False] * 3, [True] * 3]


def test_from_adding_a_device_in_the_browser_to_its_captures_and_removal(visit, toy_pack, tmp_path):
    spoorkit.add_model(toy_pack)
    page = visit(project := tmp_path / "project", "devices")
    page.get_by_role("button", name="Add a device…").click()
    page.get_by_label("Name", exact=True).fill(NAME)
    with page.expect_download() as download:
        page.get_by_role("button", name="Add", exact=True).click()
    download.value.save_as(config := tmp_path / "device.toml")
    expect(page.get_by_role("dialog")).to_contain_text("spoorkit field watch FOLDER --config device.toml")
    page.get_by_role("button", name="Done").click()
    page.get_by_role("button", name="Model…").click()
    page.get_by_role("button", name="Assign").click()
    row = page.get_by_role("row", name=NAME)
    expect(row).to_contain_text("Assigned: toy@")
    page.get_by_role("button", name="Add a webhook…").click()
    page.get_by_label("Address", exact=True).fill("http://hooks.invalid/x")
    page.get_by_role("button", name="Add", exact=True).click()
    expect(page.get_by_role("alert")).to_contain_text("has no TLS")
    page.get_by_role("button", name="Cancel").click()

    page.get_by_role("link", name="Live").click()
    expect(page.get_by_text("Nothing has come")).to_be_visible()
    capture(tmp_path / "camera", 0, "red deer")
    spoorkit.watch(tmp_path / "camera", config=config, once=True)
    expect(page.locator(".capture")).to_contain_text(["red deer"])
    expect(page.locator(".capture img")).to_have_js_property("naturalWidth", 256)

    page.get_by_role("link", name="Devices").click()
    expect(row.get_by_role("cell")).to_contain_text(["1", NAME, "just now", "1", "0", "B", "toy@"])
    row.get_by_role("button", name="Remove…").click()
    page.get_by_role("button", name="Remove", exact=True).click()
    expect(row).to_have_count(0)
    assert spoorkit.list_devices(project)[0].removed


def test_a_phone_keeps_photos_while_offline_and_then_names_the_animal(visit, spots_pack, tmp_path):
    spoorkit.add_model(spots_pack)
    page = visit(project := tmp_path / "project", "live", PHONE)
    page.context.grant_permissions(["geolocation"])
    page.context.set_geolocation({"latitude": -1.2921, "longitude": 36.8219})
    page.get_by_role("link", name="Phone").click()
    expect(page.get_by_label("Pack")).to_have_value("spots")
    until(lambda: page.evaluate("Boolean(navigator.serviceWorker.controller)"))

    page.context.set_offline(True)
    page.reload()
    taken = toy.save_photo(tmp_path / "prints/3.jpg", coat(3, 10))
    save_heic(chosen := tmp_path / "prints/5.heic", coat(5, 10))
    (tmp_path / "broken.jpg").write_text("no photo")
    page.locator("input[capture]").set_input_files(taken)
    page.locator("input[multiple]").set_input_files([tmp_path / "broken.jpg", chosen])
    expect(page.get_by_text("3 photos waiting")).to_be_visible()
    expect(page.get_by_text("Finding the position")).to_have_count(0)
    page.reload()
    expect(page.get_by_text("Saved on this phone")).to_have_count(3)
    assert exported(project) == []

    page.context.set_offline(False)
    expect(page.locator(".shot li:first-child")).to_contain_text(["cat 5", "cat 3"], timeout=60_000)
    expect(page.get_by_text("This photo cannot be used")).to_be_visible()
    page.get_by_role("button", name="Discard…").click()
    page.get_by_role("button", name="Discard", exact=True).click()
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    expect(page.locator(".shot img[src]")).to_have_count(2)
    assert stored(project) == contents(tmp_path / "prints")
    placed = {row["file"]: (row["latitude"], bool(row["captured_at"])) for row in exported(project)}
    assert placed == {"3.jpg": ("-1.2921", True), "5.heic": ("", False)}
