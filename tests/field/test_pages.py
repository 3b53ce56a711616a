"""The Field, Devices and phone pages and the species picker, as several users meet them in Chromium."""

import pytest
from playwright.sync_api import expect

import spoorkit
from tests.support.controls import serve_web_app
from tests.support.phone import PHONE_PAGE, encode_photo, replace_queue
from tests.support.services import LAPTOP, PHONE
from tests.support.survey import PASSWORD

# The test decides when the position comes, by calling `giveFix()`.
SLOW_GPS = """navigator.geolocation.watchPosition = (onFix) => {
  window.giveFix = () => onFix({ coords: { latitude: -1.2921, longitude: 36.8219 } });
};"""


@pytest.fixture(scope="module")
def shared_app(browser, toy_pack, tmp_path_factory):
    directory = tmp_path_factory.mktemp("pages")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPOORKIT_HOME", str(directory / "home"))
        spoorkit.add_model(toy_pack)
        spoorkit.create_project(directory / "project")
        spoorkit.add_user(directory / "project", "vera", PASSWORD, role="viewer")
        with serve_web_app(directory / "project", browser) as app:
            app.page.add_init_script(SLOW_GPS)
            app.page.clock.install()
            yield app


@pytest.fixture
def app(shared_app):
    shared_app.page.set_viewport_size(LAPTOP)
    shared_app.reset()
    yield shared_app
    assert shared_app.errors == []


@pytest.fixture
def phone_page(app):
    page = app.open(PHONE_PAGE)
    replace_queue(page, [])
    page.reload()
    expect(page.get_by_text("Signed in as alice")).to_be_visible()
    return page


def sign_in(page, name):
    page.get_by_label("Name").fill(name)
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Sign in").click()


def pick_photo(page, selector="input[multiple]", seed=0):
    page.locator(selector).set_input_files(
        {"name": f"{seed}.jpg", "mimeType": "image/jpeg", "buffer": encode_photo(seed)}
    )


def upload_photo(api):
    return api.post("/api/phone/photos?author=bob&model=toy", content=encode_photo()).raise_for_status()


def list_senders(app):
    return [capture["sender"] for capture in app.api.read("captures")]


def test_a_capture_marked_human_leaves_a_viewer_s_open_page(app):
    upload_photo(app.api)
    sign_in(page := app.open("/signin"), "vera")
    page.get_by_role("link", name="Field").click()
    expect(page.locator(".capture img")).to_have_count(1)
    app.api.json("POST", "reviews", [{"id": 1, "label": "human"}])
    expect(page.locator(".capture")).to_have_count(0)


def test_a_waiting_photo_and_its_result_belong_to_whoever_took_it(app, phone_page):
    page = phone_page
    pick_photo(page, seed=1)
    expect(page.locator(".shot")).to_contain_text(["red fox"])
    app.intercept("POST /api/phone/photos", lambda call: call.abort())
    pick_photo(page, seed=2)
    expect(page.get_by_text("The hub cannot be reached")).to_be_visible()

    page.context.clear_cookies()
    page.reload()
    page.unroute_all()
    if page.url.endswith(PHONE_PAGE):  # the service worker has served it
        expect(page.locator(".shot")).to_have_count(0)
        page.get_by_role("link", name="Sign in").click()
    sign_in(page, "bob")
    expect(page.get_by_text("Signed in as bob")).to_be_visible()
    expect(page.get_by_text("1 photo on this phone will be sent when")).to_be_visible()
    expect(page.locator(".shot")).to_have_count(0)
    assert list_senders(app) == ["alice"]
    assert app.api.post("/api/phone/photos?author=alice", content=encode_photo(2)).status_code == 409

    sign_in(app.open("/signin?page=phone"), "alice")
    expect(page.locator(".shot")).to_contain_text(["red fox", "red fox"])
    assert list_senders(app) == ["alice", "alice"]


def test_signed_out_the_phone_page_leads_to_the_sign_in_form(app):
    with app.page.context.browser.new_context(base_url=f"http://127.0.0.1:{app.port}") as context:
        (page := context.new_page()).goto(PHONE_PAGE)
        sign_in(page, "vera")
        expect(page.get_by_text("Ask an admin for the reviewer role")).to_be_visible()


def test_photos_queued_by_version_0_3_wait_to_be_claimed(app, phone_page):
    waiting = {"name": "old.jpg", "file": encode_photo(), "taken_at": "2026-05-01T06:00:00+03:00", "position": [-1, 36]}
    result = {"thumbnail": None, "answer": {"media": 9, "seen": None, "matches": [], "new_probability": None}}
    replace_queue(phone_page, [result, waiting])
    phone_page.reload()
    expect(phone_page.locator(".shot")).to_contain_text(["not known who took it"])
    assert list_senders(app) == []
    phone_page.get_by_text("It is mine").click()
    expect(phone_page.locator(".shot")).to_contain_text(["red fox"])
    (capture,) = app.api.read("captures")
    assert (capture["sender"], capture["latitude"], capture["captured_at"]) == ("alice", -1, waiting["taken_at"])


def test_a_slow_position_is_kept_and_the_status_is_true_while_sending(app, phone_page):
    page, held_calls = phone_page, []
    app.intercept("POST /api/phone/photos", lambda call: held_calls.append(call))
    pick_photo(page, "input[capture]")
    expect(page.get_by_text("Finding the position")).to_be_visible()
    page.clock.fast_forward("02:00")
    page.reload()
    expect(page.get_by_text("Finding the position")).to_be_visible()
    assert held_calls == []

    page.context.set_offline(True)
    page.evaluate("giveFix()")
    expect(page.get_by_role("alert").first).to_contain_text("cannot be reached")
    page.context.set_offline(False)
    app.wait_until(lambda: held_calls)
    expect(page.get_by_role("status")).to_contain_text("Sending")
    assert app.read_error() == ""
    held_calls[0].fallback()
    expect(page.locator(".shot")).to_contain_text(["red fox"])
    assert app.api.read("captures")[0]["latitude"] == -1.2921


def test_a_photo_with_no_position_waits_for_its_user_and_can_be_discarded(app, phone_page):
    page = phone_page
    for seed in (1, 2):
        pick_photo(page, "input[capture]", seed)
        expect(page.get_by_text("Finding the position")).to_have_count(seed)
    page.clock.fast_forward("06:00")
    expect(page.get_by_text("its position was not found")).to_have_count(2)
    page.get_by_text("Discard…").first.click()
    page.get_by_role("button", name="Discard", exact=True).click()
    expect(page.locator(".shot")).to_have_count(1)
    page.get_by_text("Send with no position").click()
    expect(page.locator(".shot")).to_contain_text(["red fox"])
    assert [(row["file"], row["latitude"]) for row in app.api.rows()] == [("1.jpg", None)]


def test_devices_shows_problems_warnings_and_every_button_on_a_phone(app, monkeypatch):
    monkeypatch.setattr(app.app.state.hub.brokers, "problems", lambda: ["The broker refused the subscription."])
    app.api.json("POST", "devices", {"name": "a long name " * 8, "hub": "http://127.0.0.1:1"})
    app.api.json("POST", "webhooks", {"url": "http://127.0.0.1:1", "species": ["red fx"]})
    app.page.set_viewport_size(PHONE)
    page = app.open("devices")
    expect(page.get_by_text("The broker refused the subscription.")).to_be_in_viewport()
    expect(page.get_by_text("Did you mean 'red fox'")).to_be_visible()
    right_edges = page.locator("main button").evaluate_all("all => all.map(b => b.getBoundingClientRect().right)")
    assert len(right_edges) == 9
    assert max(right_edges) <= PHONE["width"]


def test_a_name_typed_in_review_gets_a_taxon(app):
    upload_photo(app.api)
    page = app.open("review/1")
    page.get_by_placeholder("Change species").fill("jackal")
    page.keyboard.press("Enter")
    page.get_by_label("Find it").fill("dog fam")
    page.locator(".taxon-results").get_by_text("dog family").click()
    page.get_by_role("dialog").get_by_label("Species").fill("Lupulella mesomelas")
    page.keyboard.press("Enter")
    app.wait_until(lambda: app.api.rows()[0]["label"] == "jackal")
    assert app.api.read("labels")[0]["ranks"] == ["mammalia", "carnivora", "canidae", "lupulella", "mesomelas"]
