"""Each export against the rules of the tool that it is for, and the agreement of the pages' counts."""

import csv
import io
import json
import math
from collections import Counter

import pytest
from pyproj import Geod

import spoorkit
from spoorkit import SpoorkitError
from spoorkit.formats.camtrap_values import normalize_cell
from spoorkit.project.reviews import Edit, review
from spoorkit.project.store import Project
from tests.project.test_interchange import EVERYTHING, assert_valid  # noqa: F401  (a fixture)
from tests.support.records import (
    count_omissions,
    get_noon,
    import_captures,
    import_sheet,
    read_dashboard,
    review_observations,
)
from tests.support.survey import exported, hub_for, read_csv

MAY = "2026-05-01,2026-06-01"
FOX = ["red fox"]


@pytest.fixture
def project(tmp_path):
    """Eight events. `bird` and `animal` come first, and the last event has a person."""
    captures = [
        *(
            ("north", get_noon(0, second), [label])
            for second, label in enumerate(["animal", "bird", "pheasant family"])
        ),
        ("north", get_noon(1), ["red deer"]),
        ("north", get_noon(1, 2), ["red deer", "red deer", "red fox"]),
        ("north", get_noon(3), []),
        ("north", get_noon(12), FOX),
        ("north", get_noon(20), None),
        ("south", get_noon(2), FOX),
        ("south", get_noon(2, 600), FOX),
        ("south", get_noon(25), ["human", "red deer"]),
    ]
    import_captures(tmp_path / "project", captures)
    import_sheet(tmp_path / "project", f"north,51.001,5.001,{MAY}", f"south,51.012,5.023,{MAY}")
    return tmp_path / "project"


def list_occurrences(package):
    """Return the rows that `write_dwc` of the camtrapdp R package, GBIF's converter, keeps."""
    rows = read_csv(package / "observations.csv")
    return [row for row in rows if (row["observationLevel"], row["observationType"]) == ("event", "animal")]


def read_descriptor(package):
    return json.loads((package / "datapackage.json").read_bytes())


def test_gbif_gets_one_occurrence_for_each_event_and_species(project, assert_valid, tmp_path):  # noqa: F811
    summary = spoorkit.export_project(project, "camtrap-dp", tmp_path / "package")
    assert_valid(tmp_path / "package")
    occurrences = [
        (row["eventStart"][5:16], row["scientificName"], row["count"]) for row in list_occurrences(tmp_path / "package")
    ]
    assert sorted(occurrences) == [
        ("05-01T12:00", "Phasianidae", "1"),
        ("05-02T12:00", "Cervus elaphus", "2"),
        ("05-02T12:00", "Vulpes vulpes", "1"),
        ("05-03T12:00", "Vulpes vulpes", "1"),
        ("05-03T12:10", "Vulpes vulpes", "1"),
        ("05-13T12:00", "Vulpes vulpes", "1"),
    ]
    assert (summary.occurrence_count, count_omissions(summary)) == (6, {("people", "observation"): 2})
    assert "title, licence, contributors, sampling design" in summary.warnings[-1]
    descriptor = read_descriptor(tmp_path / "package")
    assert descriptor["title"]
    assert "from 2026-05-01 to 2026-06-01" in descriptor["description"]


def test_a_package_comes_back_without_doubling(project, tmp_path):
    first = spoorkit.export_project(project, "camtrap-dp", tmp_path / "first", **EVERYTHING)
    spoorkit.import_into(tmp_path / "again", tmp_path / "first")
    second = spoorkit.export_project(tmp_path / "again", "camtrap-dp", tmp_path / "second", **EVERYTHING)
    assert first.occurrence_count == second.occurrence_count == 7
    before, after = read_dashboard(project), read_dashboard(tmp_path / "again")
    assert (before.observations, before.trap_days) == (after.observations, after.trap_days)
    assert {(row.label, row.rate) for row in before.species} == {(row.label, row.rate) for row in after.species}


def test_publication_settings_reach_the_descriptor(project, command, assert_valid, tmp_path):  # noqa: F811
    options = ["--title", "Foxes", "--license", "CC-BY-4.0", "--sampling-design", "targeted"]
    command("project", "set", project, *options, "--contributor", "Wildlife Trust; rights holder; trust@example.org")
    spoorkit.configure(project, description="A test survey.")
    messages = command("export", project, "--format", "camtrap-dp", "--out", "package").stderr
    assert messages.splitlines()[-1] == "Occurrences that GBIF will publish: 6."
    assert "Before publishing" not in messages
    assert_valid(tmp_path / "package")
    descriptor = read_descriptor(tmp_path / "package")
    assert [descriptor[key] for key in ("title", "description", "licenses", "contributors")] == [
        "Foxes",
        "A test survey.",
        [{"name": "CC-BY-4.0", "scope": "data"}, {"name": "CC-BY-4.0", "scope": "media"}],
        [{"title": "Wildlife Trust", "role": "rightsHolder", "email": "trust@example.org"}],
    ]
    assert descriptor["project"]["samplingDesign"] == "targeted"
    with pytest.raises(SpoorkitError, match="second organization"):
        spoorkit.configure(project, contributors=["Wildlife Trust; Kenya; author"])


def test_a_filtered_package_has_the_filtered_effort(project, tmp_path):
    review_observations(project, {"until": "2026-05-02"})
    with hub_for(project) as client:
        query = "format=camtrap-dp&since=2026-05-02&until=2026-05-11&status=confirmed"
        (tmp_path / "package.zip").write_bytes(client("owner").get(f"/api/export?{query}").content)
    spoorkit.import_into(tmp_path / "again", tmp_path / "package.zip")
    dashboard = read_dashboard(tmp_path / "again")
    original = read_dashboard(project, since="2026-05-02", until="2026-05-11", status=["confirmed"])
    assert dashboard.trap_days + count_omissions(dashboard)["unclassified", "camera-day"] == 20
    assert dashboard.trap_days == original.trap_days == 2


def test_rejected_and_blanked_observations_are_not_animals(project, tmp_path):
    with Project.open(project) as opened, opened.write() as write:
        review(write, "owner", [Edit(event=3, label="red fox", count=3)])
    review_observations(project, {"status": ["corrected"]}, label="blank")
    review_observations(project, {"site": [2]}, reject=True)
    spoorkit.export_project(project, "camtrap-dp", tmp_path / "package")
    rows = read_csv(tmp_path / "package/observations.csv")
    assert {row["count"] for row in rows if row["observationType"] == "blank"} == {""}
    assert {row["count"] for row in exported(project) if row["kind"] == "blank"} == {""}
    with hub_for(project) as client:
        owner = client("owner")
        assert owner.read("observations", status="rejected")["total"] == 4
        (tmp_path / "rejected.zip").write_bytes(owner.get("/api/export?format=camtrap-dp&status=rejected").content)
        assert owner.get("/api/export?format=megadetector&status=rejected").json()["images"] == []
    spoorkit.import_into(tmp_path / "again", tmp_path / "rejected.zip")
    assert "animal" not in {row["kind"] for row in exported(tmp_path / "again")}


def test_imported_cells_are_written_as_valid_values(project, assert_valid, tmp_path):  # noqa: F811
    spoorkit.export_project(project, "camtrap-dp", tmp_path / "first", **EVERYTHING)
    for table, changes in {
        "deployments": {"baitUse": "yes", "cameraTilt": "down"},
        "observations": {"lifeStage": "Adult"},
    }.items():
        path = tmp_path / f"first/{table}.csv"
        rows = [
            row | changes
            for row in csv.DictReader(io.StringIO(path.read_text().replace("T12:", " 12:").replace("T00:", " 00:")))
        ]
        with path.open("w", newline="") as stream:
            csv.writer(stream).writerows([rows[0], *(row.values() for row in rows)])
    spoorkit.import_into(tmp_path / "again", tmp_path / "first")
    summary = spoorkit.export_project(tmp_path / "again", "camtrap-dp", tmp_path / "second", **EVERYTHING)
    assert_valid(tmp_path / "second")
    assert count_omissions(summary) == {("invalid_value", "value"): 2}
    assert {row["baitUse"] for row in read_csv(tmp_path / "second/deployments.csv")} == {"true"}


@pytest.mark.parametrize(
    ("column", "text", "expected"),
    [
        ("eventStart", "2026-01-01 21:30:00.25", "2026-01-01T21:30:00+01:00"),
        ("eventStart", "2026-01-01T21:30:00Z", "2026-01-01T21:30:00Z"),
        ("eventEnd", "soon", None),
        ("cameraHeight", "1,5", "1.5"),
        ("cameraHeading", "400", None),
        ("featureType", "trail game", "trailGame"),
        ("filePath", "../cards/a..jpg", "cards/a.jpg"),
    ],
)
def test_cell_normalization(column, text, expected):
    assert normalize_cell(column, text, 3600) == expected


def test_the_safari_survey_is_valid_and_publishes_each_sequence(cameratrap, assert_valid, tmp_path):  # noqa: F811
    project = tmp_path / "project"
    spoorkit.import_into(project, cameratrap / "safari")
    import_sheet(project, *(f"{path.name},-26,21,," for path in (cameratrap / "safari").iterdir() if path.is_dir()))
    labels = {row["file"].rpartition("/")[2]: row for row in read_csv(cameratrap / "safari/labels.csv")}
    with hub_for(project) as client:
        owner = client("owner")
        rows = [(row, labels[row["file"].rpartition("/")[2]]["label"]) for row in owner.rows()]
        owner.review(*({"id": row["id"], "label": label} for row, label in rows))
    summary = spoorkit.export_project(project, "camtrap-dp", tmp_path / "package", **EVERYTHING)
    assert_valid(tmp_path / "package")
    expected = {(f"event-{row['event']}", label) for row, label in rows if label not in ("blank", "human", "vehicle")}
    published = Counter((row["eventID"], row["scientificName"]) for row in list_occurrences(tmp_path / "package"))
    assert published == Counter(expected)
    assert summary.occurrence_count == len(expected) > 50


def test_secr_gets_true_distances_and_no_position(project, tmp_path):
    review_observations(project, {"until": "2026-05-01"}, individual="Pip")  # labelled animal, bird and pheasant
    review_observations(project, {"since": "2026-05-03", "until": "2026-05-03"}, individual="Rex")
    captures = exported(project, "captures", exact_locations=False)
    assert [(row["individual"], row["label"], row["latitude"]) for row in captures] == [
        ("Pip", "pheasant family", ""),
        ("Rex", "red fox", ""),
    ]
    layout = {row["site"]: (row["x"], row["y"]) for row in exported(project, "detectors", exact_locations=False)}
    assert {row["site"]: (row["x_m"], row["y_m"]) for row in captures} == layout
    distance_m = math.dist(*(map(float, point) for point in layout.values()))
    assert distance_m == pytest.approx(Geod(ellps="WGS84").inv(5.001, 51.001, 5.023, 51.012)[2], abs=2)
    assert [row["ch"] for row in exported(project, "capture-history")] == ["10000", "10000"]
    with hub_for(project) as client:
        assert client("reviewer").get("/api/export?format=captures").status_code == 403


def test_an_occasion_without_any_camera_is_missing_from_capture_histories(tmp_path):
    project = tmp_path / "project"
    import_captures(project, [("north", get_noon(day), FOX) for day in (0, 15)])
    import_sheet(project, "north,51,5,2026-05-01,2026-05-07", "north,51,5,2026-05-15,2026-05-21")
    review_observations(project, individual="Rex")
    (row,) = exported(project, "capture-history")
    assert (row["ch"], row["y_2026-05-08"]) == ("1.1", "NA")


def test_timelapse_and_the_megadetector_validator_accept_the_json(project, tmp_path):
    (tmp_path / "card").mkdir()
    (tmp_path / "card/broken.mp4").write_text("not a video")
    spoorkit.import_into(project, tmp_path / "card")
    spoorkit.export_project(project, "megadetector", tmp_path / "out.json", **EVERYTHING)
    batch = json.loads((tmp_path / "out.json").read_bytes())
    classes = batch["classification_categories"]
    assert "animal" in classes.values()
    assert classes[min(classes)] not in batch["detection_categories"].values()  # Timelapse's compatibility check
    assert [image["frame_rate"] for image in batch["images"] if image["file"].endswith(".mp4")] == [0]
    assert {type(box["conf"]) for image in batch["images"] for box in image["detections"] or ()} == {float}


@pytest.mark.parametrize("role", ["owner", "viewer"])
def test_table_map_dashboard_and_export_agree(project, role):
    review_observations(project, {"since": "2026-05-13", "until": "2026-05-13"}, reject=True)
    review_observations(project, {"until": "2026-05-01"}, label="blank")
    with hub_for(project) as client:
        browser = client(role)
        fox_id = browser.find("red fox")["label_id"]
        site_id = browser.find("red deer")["site_id"]
        queries = [
            {},
            {"label": fox_id},
            {"kind": "animal"},
            {"site": site_id},
            {"since": "2026-05-02", "until": "2026-05-03"},
        ]
        queries += [{"status": "rejected"}, {"status": ["confirmed", "corrected"]}, {"min_score": 0.85}]
        totals = []
        for query in queries:
            totals.append(browser.read("observations", **query)["total"])
            dashboard = browser.read("dashboard", **query)
            sites = browser.read("map", **query)["sites"]
            export = browser.get("/api/export", params=query | {"include_people": role == "owner"})
            assert dashboard["observations"] == sum(dashboard["statuses"].values()) == totals[-1], query
            assert sum(site["observations"] for site in sites) == len(export.text.splitlines()) - 1 == totals[-1], query
            assert dashboard["sites"] == len(sites), query
        assert min(totals) > 0
        assert len(set(totals)) > 4
