"""Whatever a request holds, the answer is a success or a refusal in words."""

import json
import re

import pytest

import spoorkit
from spoorkit.core import limits
from spoorkit.formats.device_config import EXCHANGE_PATH
from tests.support.survey import PASSWORD, fill, hub_for

pytestmark = pytest.mark.usefixtures("empty_home")
MARKS = {
    "aspect": 1,
    "ruler": [{"place": [0, 0], "cm": [0, 0]}, {"place": [1, 0], "cm": [10, 0]}],
    "landmarks": [[0.1, 0.1], [0.5, 0.1], [0.3, 0.4]],
    "trail": "dune",
}
FILTER = {"label": [1], "kind": ["animal"], "site": [1], "since": "2026-05-01", "until": "2026-05-09", "min_score": 0.5}
WHEN = "2026-05-01T06:00:00"
# A sound body for each route that takes JSON. Nothing here names a folder or an address that exists.
ANIMAL = {"label_id": 1, "name": "Rex", "version": ""}
BODIES = {
    "POST /api/password": {"old": "a wrong one", "new": "another long one"},
    "POST /api/reviews": [{"event": 1, "media": 1, "label": "hare", "box": [0, 0, 1, 1], "count": 2, "note": "a"}],
    "POST /api/reviews/accept": FILTER,
    "PUT /api/reviews/finds/{find}": {"rejected": True, "version": ""},
    "PUT /api/reviews/finds/{find}/position": {"latitude": 1, "longitude": 2, "version": ""},
    "POST /api/reviews/surveys/{survey}/finds": {"label": "sheep", "latitude": 1, "longitude": 2, "last_find_id": 1},
    "DELETE /api/whole-surveys/{survey}": {"version": ""},
    "PUT /api/keypoints/{skeleton}": {"name": "hare", "points": ["nose"]},
    "POST /api/identify": {"model": "none", "observations": [1], "name": "Rex", "is_new": True},
    "POST /api/individuals/rename": {"animal": ANIMAL, "name": "Zuri"},
    "POST /api/individuals/merge": {"source": ANIMAL, "target": ANIMAL},
    "POST /api/footprints/preview": MARKS,
    "PUT /api/footprints/{media_id}": MARKS,
    "POST /api/keypoints": {"name": "hare", "points": ["nose"]},
    "PUT /api/keypoints/{skeleton}/{media_id}": [[[0.5, 0.5]]],
    "POST /api/training/keypoints": {"skeleton": "hare", "effort": "quick"},
    "POST /api/herd/reviews/{walk_id}": {"score": 2, "animal": "7", "after": 1},
    "POST /api/herd/packs/scoring": {"model": "none", "path": "none"},
    "POST /api/herd/packs/learning": {"how": "train", "model": "none", "lame_from": 2},
    "POST /api/task": {"path": "none", "model": "none", "site": "north", "country": "KEN"},
    "POST /api/training": {"model": "none", "effort": "quick"},
    "PUT /api/deployments/{deployment}": {
        "site": "north",
        "latitude": 1,
        "longitude": 2,
        "starts": WHEN,
        "version": "",
    },
    "DELETE /api/deployments/{deployment}": {"version": ""},
    "POST /api/deployments/{deployment}/clock": {
        "shown": WHEN,
        "actual": "2026-05-02T06:00",
        "first": WHEN,
        "version": "",
    },
    "POST /api/imports/{import_id}/move": {"from_site": "north", "site": "east", "version": ""},
    "POST /api/imports/{import_id}/undo": {"version": ""},
    "POST /api/imports/{import_id}/restore": {"version": ""},
    "POST /api/imports/duplicates/merge": {"version": ""},
    "POST /api/users": {"name": "ranger", "role": "viewer", "password": "short"},
    "PATCH /api/users": {"name": "ranger", "role": "viewer", "trusted": True, "version": ""},
    "DELETE /api/users": {"name": "ranger", "version": ""},
    "DELETE /api/task": {"id": ""},
    "POST /api/deployments/{deployment}/clock/undo": {"version": ""},
    "PATCH /api/settings": {"title": "Survey", "grid_degrees": 0.1, "hide_banners": True, "version": ""},
    "POST /api/devices": {"name": "gate", "hub": "http://127.0.0.1:1", "site": "a", "latitude": 1, "longitude": 2},
    "PUT /api/devices/{number}": {"name": "gate", "latitude": 1, "longitude": 2, "version": ""},
    "POST /api/devices/{number}/credential": {"hub": "http://127.0.0.1:1", "version": ""},
    "DELETE /api/devices/{number}": {"version": ""},
    "POST /api/devices/models": {"model": "none", "devices": [{"number": 1, "version": ""}]},
    "PUT /api/webhooks/{number}": {"species": ["hare"], "version": ""},
    "POST /api/webhooks/{number}/test": {"version": ""},
    "DELETE /api/webhooks/{number}": {"version": ""},
    "POST /api/labels": {"name": "heron", "ranks": ["aves"]},
    "PUT /api/labels/{label_id}/taxon": {"ranks": ["aves"], "version": ""},
    "PUT /api/publication": {"title": "Survey", "description": "a", "version": ""},
    "POST /api/training/adopt": {"model": "none"},
    "POST /api/webhooks": {"url": "http://127.0.0.1:1", "species": ["hare"], "silent_hours": 1},
}
ODD_VALUES = [None, "", "é/\n" * 2000, "~nobody-at-all", "\ud800", "a\0", 0, -1, 10**30, float("nan"), [], {"a": 1}]
ODD_TEXTS = ["", "0", "-1", "9" * 30, "nan", "0001-01-01", "9999-12-31", "é/" * 200, "a\0"]


@pytest.fixture
def owner(survey_card, toy_pack, tmp_path):
    with hub_for(fill(tmp_path / "project", survey_card, toy_pack)) as client:
        yield client("owner")


def operations(browser):
    paths = browser.app.openapi()["paths"]
    found = {f"{method.upper()} {path}": about for path, methods in paths.items() for method, about in methods.items()}
    del found["POST /api/signout"]
    return found


def spoilt(body):
    """The body, with each of its values in turn replaced by each odd one. Of a list, only the first."""
    yield from ODD_VALUES
    if isinstance(body, dict):
        yield from (body | {name: value} for name in body for value in spoilt(body[name]))
    elif isinstance(body, list):
        yield from ([value, *body[1:]] for value in spoilt(body[0]))


def assert_answered(response):
    about = response.request.method, response.request.url, response.request.content[:200], response.text[:200]
    assert response.status_code < 500, about
    if response.status_code >= 400 and response.headers.get("content-type") == "application/json":
        assert re.search("[a-z]{2} [a-z]|Not Found", response.json()["detail"]), about
        assert not re.search(r"Input should|^body| --[a-z]", response.json()["detail"]), about


def test_no_json_body_breaks_a_route(owner, monkeypatch):
    monkeypatch.setattr(type(owner.app.state.hub.tasks), "start", lambda *_: None)
    assert BODIES.keys() == {name for name, about in operations(owner).items() if "requestBody" in about}
    with owner:
        for operation, body in BODIES.items():
            method, path = re.sub(r"\{\w+\}", "3" if "deployments" in operation else "1", operation).split()
            for sent in (body, *spoilt(body)):
                headers = {"Content-Type": "application/json"}
                assert_answered(owner.request(method, path, content=json.dumps(sent), headers=headers))
        for page in ("project", "observations", "dashboard", "map", "deployments", "devices", "audit", "export"):
            owner.get(f"/api/{page}").raise_for_status()


def test_no_address_breaks_a_route(owner):
    tried = set()
    with owner:
        for operation, about in operations(owner).items():
            method, path = operation.split()
            named = {one["name"]: one for one in about.get("parameters", []) if one["in"] != "header"}
            needed = {name: "1" for name, one in named.items() if one.get("required")}
            for name in named:
                if name in FILTER | {"status": 0, "max_score": 0} and name in tried and "dashboard" not in path:
                    continue  # the filter is the same everywhere
                tried.add(name)
                for text in ODD_TEXTS:
                    values = needed | {name: text}
                    inside = {key: re.sub(r"\W", "-", value) or "-" for key, value in values.items()}
                    query = {key: value for key, value in values.items() if named[key]["in"] == "query"}
                    body = BODIES.get(operation)
                    assert_answered(owner.request(method, path.format(**inside), params=query, json=body))


@pytest.mark.parametrize(
    ("status", "says", "path", "request_"),
    [
        (413, "limit is 2 MB", "/api/reviews", {"content": bytes(limits.MAX_REQUEST_BYTES + 1)}),
        (413, "limit is 0.01 MB", "/signin", {"content": bytes(limits.MAX_SIGN_IN_BYTES + 1)}),
        (413, "limit is 50 MB", "/api/phone/photos", {"headers": {"Content-Length": "50000001"}}),
        (413, "limit is 50 MB", "/api/field-sheet?name=a.csv", {"headers": {"Content-Length": "50000001"}}),
        (411, "state its size", "/api/reviews", {"headers": {"Transfer-Encoding": "chunked"}}),
        (414, "16,000 bytes", f"/api/reviews?{'a' * limits.MAX_ADDRESS_BYTES}", {}),
        (400, "at most 200 deep", "/api/reviews", {"content": b"[" * 100_000 + b"]" * 100_000}),
        (422, "at most 20,000 entries", "/api/reviews", {"json": [{"id": 1}] * (limits.MAX_EDITS + 1)}),
        (400, "does not go by that name", "/signin", {"headers": {"Host": "localhost:port"}}),
        (422, "cannot be used", "/api/phone/photos?author=owner", {"json": {"no": "photo"}}),
        (400, "sheet.xlsx", "/api/field-sheet?name=sheet.xlsx", {"content": b"PK\3\4 no workbook"}),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_is_past_a_limit_is_refused_in_words(tmp_path, status, says, path, request_):
    with hub_for(tmp_path / "project") as client:
        response = client("owner").post(path, **request_)
    assert (response.status_code, says in response.json()["detail"]) == (status, True), response.text
    assert str(tmp_path) not in response.text


def test_a_flood_stops_only_its_sender(tmp_path, monkeypatch):
    with hub_for(tmp_path / "project") as client:
        owner, viewer, stranger = client("owner"), client("viewer"), client(None)
        monkeypatch.setattr("spoorkit.hub.throttle.MAX_REQUESTS_PER_MINUTE", 5)
        assert [viewer.get("/api/project").status_code for _ in range(6)] == [200] * 5 + [429]
        assert [stranger.get("/api/project").status_code for _ in range(6)][-1] == 429
        assert [stranger.post(EXCHANGE_PATH, content=b"rubbish").status_code for _ in range(6)] == [200] * 5 + [429]
        assert owner.get("/api/project").status_code == 200
        owner.app.state.hub.rates._since -= 61
        assert viewer.get("/api/project").status_code == 200


def test_a_clock_cannot_be_corrected_out_of_the_calendar(owner):
    before = owner.rows()
    correction = {"shown": "2099-01-01T00:00:00", "actual": "1972-01-01T00:00:00"}
    assert "before 1970" in owner.change_deployment("POST", 3, correction, "/clock", 400)["detail"]
    correction["version"] = ""
    assert "no such deployment" in owner.json("POST", "deployments/99/clock", correction, status=409)["detail"]
    assert owner.rows() == before


def test_folders_as_people_paste_and_name_them(tmp_path):
    (card := tmp_path / "cards/ถ่าย 1").mkdir(parents=True)
    (card.parent / "caf\udce9").mkdir()
    with hub_for(tmp_path / "project") as client:
        listed = client("owner").read("folders", path=f' "{card.parent}" ')
    assert listed["entries"] == [{"name": "ถ่าย 1", "path": str(card), "folder": True}]


def test_a_password_typed_as_the_name_is_not_logged(tmp_path):
    with hub_for(tmp_path / "project") as client:
        client(None).post("/signin", data={"name": PASSWORD, "password": ""})
        assert [entry["who"] for entry in client("owner").read("audit")] == ["owner", "someone"]


@pytest.mark.parametrize("options", [{"tls_key": "none.pem"}, {"tls_cert": __file__}])
def test_a_server_that_cannot_start_makes_no_project(tmp_path, options):
    with pytest.raises(spoorkit.SpoorkitError, match="must name a certificate and its key"):
        spoorkit.serve(tmp_path / "project", port=0, **options)
    assert not (tmp_path / "project").exists()
