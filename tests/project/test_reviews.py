from concurrent.futures import ThreadPoolExecutor

import spoorkit
from tests.support.survey import exported, hub_for
from tests.support.toy import save_photo, scene


def states(browser, event):
    return [(row["label"], row["status"]) for row in browser.read(f"events/{event}")["observations"]]


def test_the_queue_starts_with_the_least_certain_and_is_shared_out(client):
    first, second = client("reviewer"), client("reviewer", "other")
    queue = first.read("queue")
    certainties = [first.read(f"events/{event}")["certainty"] for event in queue["events"]]
    assert (queue["waiting"], certainties) == (6, sorted(certainties))
    first.read("queue", site=first.find("red deer")["site_id"])
    assert {second.read(f"events/{event}")["site"] for event in second.read("queue")["events"]} == {
        first.find("dog family")["site"]
    }


def test_each_kind_of_review_and_its_undo(client, project):
    reviewer, before = client("reviewer"), exported(project)
    one, other = (row for row in reviewer.rows() if row["label"] == "red deer")
    made = [reviewer.review({"id": one["id"]}, {"id": other["id"], "label": "Canis lupus"})]
    assert states(reviewer, one["event"]) == [("red deer", "confirmed"), ("grey wolf", "corrected")]
    assert reviewer.read(f"events/{one['event']}")["observations"][1]["predicted_label"] == "red deer"
    made.append(
        reviewer.review(
            *({"id": row["id"], "reject": True} for row in reviewer.read(f"events/{one['event']}")["observations"])
        )
    )
    assert states(reviewer, one["event"]) == [
        ("red deer", "rejected"),
        ("grey wolf", "rejected"),
        ("blank", "corrected"),
    ]
    made.append(
        reviewer.review({"event": one["event"], "media": one["media"], "label": "hare", "box": [0.5, 0.5, 0, 0]})
    )
    assert states(reviewer, one["event"])[2:] == [("blank", "rejected"), ("hare", "corrected")]

    assert "has reviewed this since" in reviewer.json("POST", f"reviews/{made[0]['review']}/undo", status=409)["detail"]
    client("reviewer", "other").json("POST", f"reviews/{made[2]['review']}/undo", status=400)
    for saved in reversed(made):
        reviewer.json("POST", f"reviews/{saved['review']}/undo")
    assert exported(project) == before
    assert states(reviewer, one["event"]) == [("red deer", "unreviewed")] * 2


def test_two_reviewers_on_one_observation(client):
    first, second = client("reviewer"), client("reviewer", "other")
    seen = first.find("red fox")
    first.review({"id": seen["id"], "sex": "female"})
    second.review({"id": seen["id"], "individual": "F7"})
    second.review({"id": seen["id"]})
    assert "has just changed" in second.review({"id": seen["id"], "sex": "male"}, status=409)["detail"]
    now = second.read(f"events/{seen['event']}")["observations"][0]
    assert (now["sex"], now["individual"]) == ("female", "F7")


def test_reviewers_at_the_same_moment_lose_no_edit(client):
    edits = {"sex": "female", "individual": "F7", "count": 3}
    browsers = {name: client("reviewer", name) for name in edits}
    rows = [row for row in browsers["sex"].rows() if row["kind"] == "animal"]
    with ThreadPoolExecutor(3) as pool:
        list(
            pool.map(lambda name: [browsers[name].review({"id": row["id"], name: edits[name]}) for row in rows], edits)
        )
    assert [{name: row[name] for name in edits} for row in browsers["sex"].rows(kind="animal")] == [edits] * len(rows)


def test_accepting_by_score_is_not_evidence_about_the_model(client):
    reviewer = client("reviewer")
    saved = reviewer.json("POST", "reviews/accept", {"kind": ["animal"], "min_score": 0.9})
    assert saved["accepted"] == len(reviewer.rows(status="confirmed")) == 8
    assert reviewer.read("dashboard")["model"] == []
    reviewer.json("POST", f"reviews/{saved['review']}/undo")
    assert reviewer.rows(status="confirmed") == []

    right, wrong, _ = (row for row in reviewer.rows() if row["label"] == "red fox")
    reviewer.review({"id": right["id"]}, {"id": wrong["id"], "label": "red deer"})
    scores = {
        row["label"]: (row["right"], row["predicted"], row["actual"]) for row in reviewer.read("dashboard")["model"]
    }
    assert scores == {"red fox": (1, 2, 1), "red deer": (0, 0, 1)}


def test_a_reviewed_person_hides_the_event_and_ruling_one_out_shows_it(client):
    reviewer, viewer = client("reviewer"), client("viewer")
    fox, person = reviewer.find("red fox"), reviewer.find("human")
    reviewer.review({"id": fox["id"], "label": "Person"}, {"id": person["id"], "reject": True})
    assert [viewer.get(f"/api/events/{seen['event']}").status_code for seen in (fox, person)] == [404, 200]


def test_a_likely_person_is_hidden_too(client, project, toy_pack, tmp_path):
    spoorkit.run(save_photo(tmp_path / "east/1.jpg", scene({5: (0, 100, 125)})), model=toy_pack, project=project)
    assert [len(client(role).rows(kind="unknown")) for role in ("viewer", "reviewer")] == [0, 1]


def test_media_that_no_model_has_seen(empty_project, survey_card):
    spoorkit.import_into(empty_project, survey_card)
    with hub_for(empty_project) as client:
        reviewer, viewer = client("reviewer"), client("viewer")
        assert reviewer.read("queue")["waiting"] == 6
        assert viewer.get("/api/media/1/picture").status_code == 404  # it might show a person
        reviewer.review({"event": 1, "media": 1, "label": "serval", "box": [0.1, 0.2, 0.3, 0.4]})
        assert viewer.get("/api/media/1/picture").status_code == 200
    assert [(row["kind"], row["label"], row["x"]) for row in exported(empty_project)[:2]] == [
        ("animal", "serval", "0.1"),
        ("unknown", "unclassified", ""),
    ]


def test_the_table_sorts_filters_and_pages(client):
    owner = client("owner")
    for sort, column in {"time": "captured_at", "score": "score", "label": "label", "site": "site"}.items():
        values = [
            row[column]
            for offset in (0, 4, 8)
            for row in owner.read("observations", sort=sort, descending=True, offset=offset, limit=4)["rows"]
        ]
        assert len(values) == 10
        assert [round(value, 5) if sort == "score" else value for value in values] == sorted(
            (round(value, 5) if sort == "score" else value for value in values), reverse=True
        )
    assert [row["label"] for row in owner.rows(since="2026-05-02", until="2026-05-02")] == ["red deer"] * 2
    assert len(owner.rows(label=owner.find("red fox")["label_id"], site=owner.find("red deer")["site_id"])) == 2
