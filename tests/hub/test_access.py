import re

import pytest

import spoorkit
from tests.support.survey import PASSWORD, hub_for

OPEN_TO = {
    "reviewer": (
        "/api/queue",
        "/api/reviews",
        "/api/phone",
        "/api/labels",
        "/api/identify",
        "/api/individuals/merge",
        "/api/individuals/rename",
        "/api/footprints",
        "/api/herd/reviews",
        "/api/keypoints",
    ),
    "admin": (
        "/api/folders",
        "/api/models",
        "/api/task",
        "/api/training",
        "/api/herd/packs",
        "/api/field-sheet",
        "/api/deployments",
        "/api/imports",
        "/api/users",
        "/api/settings",
        "/api/audit",
        "/api/devices",
        "/api/webhooks",
        "/api/publication",
        "/api/whole-surveys",
    ),
}


@pytest.fixture
def client(tmp_path):
    with hub_for(tmp_path / "project") as make:
        yield make


def endpoints(browser):
    paths = browser.app.openapi()["paths"]
    found = [(method.upper(), re.sub(r"\{\w+\}", "1", path)) for path, methods in paths.items() for method in methods]
    assert len(found) > 30
    return [(method, path) for method, path in found if path != "/signin"]


def test_nothing_answers_without_sign_in(client):
    stranger = client(None)
    others = [("GET", path) for path in ("/static/app.js", "/leaflet/leaflet.js", "/docs", "/openapi.json")]
    for method, path in [*endpoints(stranger), *others]:
        assert stranger.request(method, path).status_code == (303 if path == "/" else 401), path
    assert stranger.get("/signin?token=guess").status_code == 401


@pytest.mark.parametrize(
    ("role", "barred"), [("viewer", ["reviewer", "admin"]), ("reviewer", ["admin"]), ("admin", [])]
)
def test_each_role_reaches_what_it_should(client, role, barred):
    browser = client(role)
    for method, path in endpoints(browser):
        if path != "/api/signout":
            forbidden = any(path.startswith(OPEN_TO[higher]) for higher in barred)
            assert (browser.request(method, path).status_code == 403) == forbidden, path


def test_other_sites_and_other_host_names_are_turned_away(client):
    owner = client("owner")
    change = owner.read("settings") | {"title": "Mine"}
    assert owner.get("/api/project", headers={"Host": "elsewhere.example"}).status_code == 400
    assert owner.patch("/api/settings", json=change, headers={"X-CSRF-Token": "guess"}).status_code == 403
    assert owner.patch("/api/settings", json=change, headers={"Origin": "http://localhost:9999"}).status_code == 403
    assert owner.post("/signin", headers={"Origin": "null"}).status_code == 403
    assert owner.patch("/api/settings", json=change, headers={"Origin": "http://localhost"}).status_code == 200
    policy = owner.get("/").headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy


def test_guessing_is_throttled_and_logged(client):
    owner, stranger = client("owner"), client(None)
    client("reviewer")

    def attempt(password):
        return stranger.post("/signin", data={"name": "Reviewer", "password": password}).status_code

    assert [attempt("wrong") for _ in range(6)] == [401] * 5 + [429]
    assert attempt(PASSWORD) == 429
    assert [entry["action"] for entry in owner.read("audit")][:6] == ["wrong password"] * 5 + ["sign in"]


def test_sessions_end_when_they_should(client, tmp_path):
    browsers = {name: client("viewer", name) for name in ("leaves", "removed", "renewed", "stays")}
    browsers["leaves"].json("POST", "signout")
    spoorkit.remove_user(tmp_path / "project", "removed")
    browsers["renewed"].json("POST", "password", {"old": "wrong", "new": "another long one"}, status=400)
    browsers["renewed"].json("POST", "password", {"old": PASSWORD, "new": "another long one"})
    assert [browser.get("/api/project").status_code for browser in browsers.values()] == [401, 401, 401, 200]
    stored = b"".join(path.read_bytes() for path in (tmp_path / "project").glob("project.sqlite*"))
    assert b"$argon2id$" in stored
    assert PASSWORD.encode() not in stored
    assert browsers["stays"].cookies["spoorkit-session-0"].encode() not in stored


def test_accounts_from_the_command_line(command):
    command("project", "create", "project")
    assert "10" in command("users", "add", "ranger", "--project", "project", typed="short\n", status=2).stderr
    command("users", "add", "Ranger", "--project", "project", "--role", "reviewer", typed=f"{PASSWORD}\n")
    command("users", "change", "ranger", "--project", "project", "--trusted")
    assert command("users", "list", "--project", "project").stdout == "ranger\treviewer, trusted\n"
    command("users", "remove", "ranger", "--project", "project")
    assert command("users", "list", "--project", "project").stdout == ""


def test_plain_http_is_for_loopback_unless_asked_for(command):
    assert "--plain-http" in command("serve", "project", "--host", "0.0.0.0", status=2).stderr
