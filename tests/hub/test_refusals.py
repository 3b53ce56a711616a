"""The server refuses what it would not store as the user meant it, in words that suit a page."""

import time

import pytest

import spoorkit
from spoorkit.hub.errors import remove_cli_flags
from tests.support.survey import PASSWORD, fill, hub_for

NORTH = 3  # its deployment id


@pytest.fixture
def client(survey_card, toy_pack, tmp_path):
    with hub_for(fill(tmp_path / "project", survey_card, toy_pack)) as create_client:
        yield create_client


def sign_in(client, name, password):
    return client(None).post("/signin", data={"name": name, "password": password}).status_code


def add_and_wait(user, path, model):
    user.json("POST", "task", {"path": str(path), "model": model})
    while (task := user.read("task"))["state"] == "running":
        time.sleep(0.02)
    assert task["state"] == "done", task


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("3 clips give no frame rate. For speed, pass --fps.", "3 clips give no frame rate."),
        ("No --country was given, so any species may appear.", "No country was given, so any species may appear."),
        ("It is ambiguous. Write it as 2026-01-31, or give --date-order.", "It is ambiguous. Write it as 2026-01-31."),
        ("no animal was found; try --detector, or train", "no animal was found."),
        ("Cannot read cards/--old/site--2.jpg.", "Cannot read cards/--old/site--2.jpg."),
    ],
)
def test_command_line_flags_are_removed(message, expected):
    assert remove_cli_flags(message) == expected


def test_errors_have_a_code_and_name_the_field(client):
    owner = client("owner")
    refusal = owner.change_deployment("PUT", NORTH, {"site": "north", "latitude": 91, "longitude": 0}, status=422)
    assert refusal == {
        "code": "invalid",
        "detail": "Latitude must be at most 90.",
        "field": "latitude",
        "reason": "must be at most 90",
    }
    assert owner.json("GET", "events/99", status=404)["code"] == "not_found"
    assert client(None).json("GET", "project", status=401)["code"] == "signed_out"
    assert owner.json("DELETE", f"deployments/{NORTH}", {"version": "old"}, status=409)["code"] == "conflict"


def test_dates_that_give_negative_effort_are_refused(client):
    owner = client("owner")
    for dates in (
        {"starts": "2026-05-01T00:00", "working_until": "2026-04-01T00:00"},
        {"working_until": "2026-04-01T00:00"},
        {"ends": "2026-04-01T00:00"},
    ):
        assert "is before" in owner.change_deployment("PUT", NORTH, {"site": "north"} | dates, status=400)["detail"]


def test_undoing_a_clock_correction_moves_only_the_files_that_it_moved(empty_project, survey_card, toy_pack):
    with hub_for(fill(empty_project, survey_card, toy_pack)) as create_client:
        owner = create_client("owner")
        initial_rows = owner.rows()
        shift = {"shown": "2026-05-01T06:00", "actual": "2026-05-02T06:00"}
        # The first day's two files land on the second day's.
        for correction, moved_count in ((shift | {"last": "2026-05-01T12:00"}, 2), (shift, 6)):
            assert owner.change_deployment("POST", NORTH, correction, "/clock") == {"moved_count": moved_count}
        for moved_count in (6, 2):
            assert owner.change_deployment("POST", NORTH, suffix="/clock/undo") == {"moved_count": moved_count}
        assert owner.rows() == initial_rows
        owner.change_deployment("POST", NORTH, suffix="/clock/undo", status=400)
        owner.change_deployment("POST", NORTH, shift | {"last": "2020-01-01T00:00"}, "/clock", status=400)


def test_a_review_that_would_not_be_stored_as_seen_is_refused(client):
    first, second = client("reviewer"), client("reviewer", "other")
    fox, deer, blank = map(first.find, ("red fox", "red deer", "blank"))
    first.review({"id": fox["id"], "label": "grey wolf"}, {"id": deer["id"], "reject": True})
    for edit in ({"id": fox["id"]}, {"id": fox["id"], "sex": "male"}, {"id": deer["id"]}):
        second.review(edit, status=409)
    assert "blank photo" in second.review({"id": blank["id"], "individual": "F7"}, status=400)["detail"]


def test_add_imports_a_package_and_logs_its_author(client, toy_pack, tmp_path, empty_home):
    spoorkit.add_model(toy_pack)
    spoorkit.export_project(tmp_path / "project", "camtrap-dp", tmp_path / "package", exact_locations=True)
    with hub_for(tmp_path / "second") as create_client:
        admin = create_client("admin", "wanjiru")
        assert admin.read("folders", path=tmp_path / "package")["is_package"]
        add_and_wait(admin, tmp_path / "package", "toy")
        assert {row["latitude"] for row in admin.read("deployments")} == {-1.2921, -1.3312}
        add_and_wait(admin, tmp_path / "survey", "toy")
        assert {entry["who"] for entry in admin.read("audit") if entry["action"] != "add user"} == {"wanjiru"}
        assert "does not exist" in admin.json("POST", "task", {"path": str(tmp_path / "none")}, status=400)["detail"]


def test_a_password_reset_ends_a_lock_out(tmp_path):
    with hub_for(tmp_path / "project") as client:
        client("viewer")
        assert [sign_in(client, "viewer", "wrong") for _ in range(6)][-1] == 429
        spoorkit.change_user(tmp_path / "project", "viewer", password="another long one")
        assert sign_in(client, "viewer", "another long one") == 303


def test_names_in_any_script_can_sign_in(tmp_path):
    spellings = {
        "O'Brien": "o\N{RIGHT SINGLE QUOTATION MARK}brien",
        "สมศักดิ์": "สมศักดิ์",
        "José": "Jose\N{COMBINING ACUTE ACCENT}",
    }
    with hub_for(tmp_path / "project") as client:
        for name, typed_name in spellings.items():
            spoorkit.add_user(tmp_path / "project", name, PASSWORD)
            assert sign_in(client, typed_name, PASSWORD) == 303
        for name in ("<b>", "a\nb", "...", "Owner", "a" * 65):
            with pytest.raises(spoorkit.SpoorkitError, match="A name is up to 64"):
                spoorkit.add_user(tmp_path / "project", name, PASSWORD)


def test_a_restart_signs_out_whoever_came_by_the_link(tmp_path, monkeypatch):
    monkeypatch.setattr("uvicorn.Server.run", lambda *_: None)
    with hub_for(tmp_path / "project") as client:
        owner, admin = client("owner"), client("admin")
        spoorkit.serve(tmp_path / "project", port=0)
        assert [user.get("/api/project").status_code for user in (owner, admin)] == [401, 200]
