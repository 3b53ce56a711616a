"""Cards, sheets and results come in any order, more than once, and sometimes corrected."""

import json
import os
from datetime import datetime, timedelta

import pytest

import spoorkit
from tests.support.survey import START, exported, hub_for
from tests.support.toy import PERSON, WOLF, animal, save_photo, scene

JUNE = datetime(2026, 6, 10, 12)
MAY_ROW, JUNE_ROW = "north,1,1,UTC,2026-05-01,2026-05-31", "north,2,2,UTC,2026-06-01,2026-06-30"


@pytest.fixture
def folder(empty_project):
    return empty_project


@pytest.fixture
def run(folder, toy_pack):
    return lambda card, **options: spoorkit.run(card, model=toy_pack, project=folder, precision="fp32", **options)


@pytest.fixture
def sheet(folder, tmp_path):
    def declare(*rows):
        (tmp_path / "sheet.csv").write_text("\n".join(["site,lat,lon,tz,start,end", *rows]))
        spoorkit.import_into(folder, tmp_path / "sheet.csv", move_sites=True)

    return declare


@pytest.fixture
def client(folder):
    with hub_for(folder) as make:
        yield make


def fox(path, taken=START, seed=0):
    return save_photo(path, scene({5: animal()}, seed), taken)


def columns(folder, *names):
    return sorted(tuple(row[name] for name in names) for row in exported(folder))


def test_a_stray_copy_or_a_dead_file_does_not_claim_another_card(folder, run, tmp_path):
    first = fox(tmp_path / "DCIM/1.jpg").read_bytes()
    (tmp_path / "DCIM/2.jpg").touch()
    run(tmp_path / "DCIM", site="north")
    for number in (1, 2):
        fox(tmp_path / f"DCIM/{number}.jpg", seed=number)
    (tmp_path / "DCIM/copy.jpg").write_bytes(first)
    run(tmp_path / "DCIM", site="south")
    assert columns(folder, "site", "kind") == [("north", "animal"), ("north", "error"), *[("south", "animal")] * 2]


def test_a_card_can_be_named_afterwards(folder, run, tmp_path):
    fox(tmp_path / "DCIM/1.jpg")
    run(tmp_path / "DCIM")
    run(tmp_path / "DCIM", site="north")
    assert columns(folder, "site") == [("north",)]


@pytest.mark.parametrize("june_declared_first", [True, False])
def test_files_end_up_in_the_deployment_that_covers_them(folder, run, sheet, tmp_path, june_declared_first):
    sheet(MAY_ROW, *[JUNE_ROW] * june_declared_first)
    for number, taken in enumerate([START, JUNE]):
        fox(tmp_path / f"north/{number}.jpg", taken)
        run(tmp_path / "north")
    sheet(JUNE_ROW)
    assert columns(folder, "file", "latitude") == [("0.jpg", "1.0"), ("1.jpg", "2.0")]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (["north,9,9,UTC,2026-04-30,"], [MAY_ROW]),
        ([MAY_ROW, JUNE_ROW], ["north,2,2,UTC,2026-05-25,2026-06-30", "north,1,1,UTC,2026-05-01,2026-05-24"]),
    ],
)
def test_a_corrected_sheet_corrects_its_deployments(client, sheet, first, second):
    sheet(*first)
    sheet(*second)
    assert [row["latitude"] for row in client("owner").read("deployments")] == [1, 2][: len(second)]


def test_a_mistyped_year_leaves_no_effort_and_can_be_removed(client, run, sheet, tmp_path):
    run(fox(tmp_path / "north/1.jpg").parent)
    sheet("north,1,1,UTC,2025-05-01,2025-05-03")
    sheet("north,1,1,UTC,2026-05-01,2026-05-03")
    owner = client("owner")
    assert owner.read("dashboard")["trap_days"] == 3
    for row, status in zip(owner.read("deployments"), [200, 400], strict=True):
        owner.change_deployment("DELETE", row["id"], status=status)


@pytest.mark.parametrize("share", [0, 0.5])
def test_a_repaired_file_rejoins_its_burst(folder, client, run, tmp_path, share):
    for second in (0, 2):
        fox(tmp_path / f"north/{second}.jpg", START + timedelta(seconds=second))
    path = save_photo(tmp_path / "north/1.jpg", scene({14: PERSON}), START + timedelta(seconds=1))
    whole, viewer = path.read_bytes(), client("viewer")
    path.write_bytes(whole[: int(share * len(whole))])
    run(path.parent)
    assert len(viewer.rows()) == 3
    path.write_bytes(whole)
    run(path.parent)
    assert (columns(folder, "kind"), viewer.rows()) == ([("animal",), ("animal",), ("human",)], [])


def test_a_repaired_file_can_be_labelled_by_hand(folder, tmp_path):
    (tmp_path / "north").mkdir()
    (tmp_path / "north/1.jpg").touch()
    spoorkit.import_into(folder, tmp_path / "north")
    spoorkit.import_into(folder, fox(tmp_path / "north/1.jpg").parent)
    assert columns(folder, "label", "captured_at") == [("unclassified", START.isoformat())]


def test_a_clock_correction_holds_for_files_added_later(folder, client, run, tmp_path):
    run(fox(tmp_path / "north/1.jpg").parent)
    client("owner").change_deployment("POST", 1, {"shown": "2026-05-01T06:00", "actual": "2026-05-01T18:00"}, "/clock")
    run(fox(tmp_path / "north/2.jpg", START + timedelta(hours=1)).parent)
    assert columns(folder, "captured_at") == [("2026-05-01T18:00:00",), ("2026-05-01T19:00:00",)]


def results_file(path, detections):
    images = [{"file": "1.jpg", "detections": detections}]
    info = {"detector": "C:\\RhinoPool\\md.pt"}
    path.write_text(json.dumps({"info": info, "detection_categories": {"1": "animal"}, "images": images}))
    return path


def test_results_find_their_photos_later_and_stay_apart(folder, tmp_path):
    north = results_file(tmp_path / "north.json", [{"category": "1", "conf": 0.9, "bbox": [0, 0, 1, 1]}])
    spoorkit.import_into(folder, north, site="north")
    spoorkit.import_into(folder, results_file(tmp_path / "south.json", []), site="south")
    spoorkit.import_into(folder, north, site="north", media_root=fox(tmp_path / "photos/1.jpg").parent)
    expected = [("north", "animal", START.isoformat(), "md.pt"), ("south", "blank", "", "md.pt")]
    assert columns(folder, "site", "kind", "captured_at", "model") == expected


def test_a_projects_own_export_adds_nothing(project, tmp_path):
    spoorkit.export_project(project, "camtrap-dp", tmp_path / "own.zip", exact_locations=True, include_people=True)
    assert spoorkit.import_into(project, tmp_path / "own.zip").added.media == 0
    with hub_for(project) as client:
        assert len(client("owner").read("deployments")) == 2


def test_a_run_held_back_by_a_review_applies_after_its_undo(folder, client, run, tmp_path):
    card, reviewer = save_photo(tmp_path / "north/1.jpg", scene({5: animal(WOLF)})).parent, client("reviewer")
    run(card)
    saved = reviewer.review({"id": 1})
    run(card, country="GBR")
    reviewer.json("POST", f"reviews/{saved['review']}/undo")
    run(card, country="GBR")
    assert columns(folder, "label") == [("dog family",)]


def test_accepting_by_score_does_not_keep_a_person_in_view(folder, client, run, tmp_path):
    card = save_photo(tmp_path / "north/1.jpg", scene({5: PERSON})).parent
    spoorkit.import_into(folder, results_file(card / "results.json", []))
    assert client("reviewer").json("POST", "reviews/accept", {})["accepted"] == 1
    run(card)
    assert client("viewer").get("/api/media/1/picture").status_code == 404


def test_a_note_that_one_cannot_read_is_not_overwritten(client, run, tmp_path):
    run(fox(tmp_path / "north/1.jpg").parent)
    first, second = client("reviewer"), client("reviewer", "other")
    first.review({"id": 1, "note": "by the snare"})
    second.review({"id": second.rows()[0]["id"], "note": "mine"}, status=409)
    assert [browser.rows()[0]["note"] for browser in (first, second)] == ["by the snare", None]


def test_a_file_name_that_is_not_text(client, run, tmp_path):
    run(fox(tmp_path / os.fsdecode(b"caf\xe9/100% \xe9.jpg")).parent)
    assert client("owner").get("/api/media/1/picture").status_code == 200
