"""Camtrap DP and results files as Agouti, TRAPPER, MegaDetector and SpeciesNet write them."""

import gzip
import json
import shutil

import pytest

import spoorkit
from spoorkit import SpoorkitError
from spoorkit.core.problems import ProblemLog
from spoorkit.formats.camtrap_sites import DeploymentLocation, assign_site_names
from spoorkit.jobs.foreign_results import read_foreign_results
from tests.support.survey import exported

TIME = "2026-01-02T21:30:00+01:00"
DEPLOYMENT = {
    "deploymentID": "d1",
    "locationID": "",
    "locationName": "",
    "latitude": 51,
    "longitude": 5,
    "deploymentStart": "2026-01-01T00:00:00+01:00",
    "deploymentEnd": "2026-01-08T00:00:00+01:00",
}
MEDIA = {"mediaID": "m1", "deploymentID": "d1", "timestamp": TIME, "filePath": "m1.jpg"}
OBSERVATION = {
    "observationID": "o1",
    "deploymentID": "d1",
    "mediaID": "m1",
    "eventID": "e1",
    "eventStart": TIME,
    "eventEnd": TIME,
    "observationLevel": "media",
    "observationType": "animal",
    "scientificName": "Vulpes vulpes",
}


def write_package(directory, deployments=({},), media=({},), observations=({},), suffix=".csv", version="1.0.1"):
    """Each row is given as its differences from the default row of its table."""
    directory.mkdir()
    tables = {
        "deployments": [DEPLOYMENT | row for row in deployments],
        "media": [MEDIA | row for row in media],
        "observations": [OBSERVATION | row for row in observations],
    }
    for name, rows in tables.items():
        columns = list(dict.fromkeys(column for row in rows for column in row))
        lines = [columns, *([str(row.get(column, "")) for column in columns] for row in rows)]
        content = "\n".join(map(",".join, lines)).encode()
        (directory / f"{name}{suffix}").write_bytes(gzip.compress(content) if suffix.endswith(".gz") else content)
    descriptor = {
        "profile": f"https://example.org/tdwg/camtrap-dp/{version}/camtrap-dp-profile.json",
        "resources": [{"name": name, "path": name + suffix} for name in tables],
    }
    (directory / "datapackage.json").write_text(json.dumps(descriptor))
    return directory


def import_package(tmp_path, **tables):
    summary = spoorkit.import_into(tmp_path / "project", write_package(tmp_path / "package", **tables))
    return exported(tmp_path / "project"), summary


@pytest.mark.parametrize(
    ("table", "cells", "message"),
    [
        ("observations", {"bboxX": 1.25, "bboxY": 0.7}, "without the box (1): '1.25' '0.7' in observations.csv line 2"),
        ("observations", {"bboxX": -0.1, "bboxY": 0, "bboxWidth": 0.5, "bboxHeight": 0.5}, "clipped"),
        ("observations", {"count": "5+"}, "Invalid count"),
        ("observations", {"classificationProbability": 95}, "Invalid classificationProbability"),
        ("observations", {"eventEnd": "NULL"}, "Invalid eventEnd"),
        ("observations", {"mediaID": "deleted"}, "not in the media table"),
        ("media", {"timestamp": "0001-01-01T00:00:00Z"}, "Invalid timestamp"),
        ("deployments", {"latitude": "NA"}, "without a position"),
        ("deployments", {"deploymentEnd": "2025-01-01T00:00:00Z"}, "before deploymentStart"),
        ("deployments", {"timestampIssues": "true"}, "timestampIssues"),
    ],
)
def test_invalid_value_is_reported_and_observation_is_imported(tmp_path, table, cells, message):
    rows, summary = import_package(tmp_path, **{table: [cells]})
    assert [row["label"] for row in rows if row["kind"] == "animal"] == ["Vulpes vulpes"]
    assert summary.added.media == 1
    assert message in summary.message


def test_rows_of_removed_deployment_are_reported_and_undated_file_is_kept(tmp_path):
    media = [{}, {"mediaID": "m2", "deploymentID": "gone"}, {"mediaID": "m3", "filePath": "m3.jpg", "timestamp": ""}]
    _, summary = import_package(tmp_path, media=media)
    assert summary.added.media == 2
    assert "not in the deployments table, left out (1): 'gone'" in summary.message


def test_event_level_row_that_names_a_file_covers_its_whole_event(tmp_path):
    end = "2026-01-02T21:30:02+01:00"
    media = [{}, {"mediaID": "m2", "filePath": "m2.jpg", "timestamp": end}]
    rows, _ = import_package(tmp_path, media=media, observations=[{"observationLevel": "event", "eventEnd": end}])
    assert [row["label"] for row in rows] == ["Vulpes vulpes"]


def test_camera_setup_sequence_is_treated_as_a_person(tmp_path):
    setup = {"observationType": "unclassified", "scientificName": "", "cameraSetupType": "setup"}
    assert [row["kind"] for row in import_package(tmp_path, observations=[setup])[0]] == ["human"]


def test_zipped_package_with_gzip_tables(tmp_path):
    archive = shutil.make_archive(tmp_path / "trapper", "zip", write_package(tmp_path / "package", suffix=".csv.gz"))
    assert spoorkit.import_into(tmp_path / "project", archive).added.observations == 1


def test_column_of_unreadable_times_is_refused(tmp_path):
    media = [{"mediaID": f"m{number}", "timestamp": "02/01/2026 21:30"} for number in range(10)]
    with pytest.raises(SpoorkitError, match="no timestamp so far can be read: '02/01/2026 21:30'"):
        import_package(tmp_path, media=media)


def test_draft_version_is_refused_by_name(tmp_path):
    with pytest.raises(SpoorkitError, match=r"Camtrap DP 0\.1\.6"):
        import_package(tmp_path, version="0.1.6")


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (
            {"locationID": "L1", "locationName": "Pond"},
            {"locationID": "L2", "locationName": "Pond", "latitude": 51.4},
            {"Pond (L1)", "Pond (L2)"},
        ),
        ({}, {"deploymentStart": "2026-01-08T00:00:00+01:00", "deploymentEnd": "2026-01-15T00:00:00+01:00"}, {"d1"}),
    ],
)
def test_sites_of_imported_deployments(tmp_path, first, second, expected):
    time = "2026-01-08T00:00:00+01:00"
    ids = {"deploymentID": "d2", "mediaID": "m2"}
    rows, _ = import_package(
        tmp_path,
        deployments=[first, second | {"deploymentID": "d2"}],
        media=[{}, ids | {"filePath": "m2.jpg", "timestamp": time}],
        observations=[{}, ids | {"observationID": "o2"}],
    )
    assert {row["site"] for row in rows} == expected


def test_site_names_follow_location_id_and_keep_concurrent_cameras_separate():
    week = 7 * 86_400
    locations = [
        DeploymentLocation("a", "L1", "", None, 0, week),
        DeploymentLocation("b", "L1", "Ford", None, week, 2 * week),
        DeploymentLocation("c", "", "", (51.1, 5.1), 0, week),
        DeploymentLocation("d", "", "", (51.1, 5.1), 0, week),
    ]
    assert assign_site_names(locations) == {"a": "Ford", "b": "Ford", "c": "c", "d": "d"}


def read_results(tmp_path, content):
    (path := tmp_path / "results.json").write_text(json.dumps(content))
    results = list(read_foreign_results(path, problems := ProblemLog()))
    return results, " ".join(problems.format_notes())


def read_megadetector_image(tmp_path, detection, info=None, **fields):
    box = {"category": "1", "conf": 0.9, "bbox": [0.1, 0.1, 0.2, 0.2]} | detection
    batch = {
        "info": info or {},
        "detection_categories": {"1": "animal", "2": "Person", "3": "car", "4": "unknown", "5": "wild boar"},
        "classification_categories": {"0": "deer", "1": "false detection"},
        "images": [{"file": "a.jpg", "detections": [box], **fields}, {"file": "b.jpg", "detections": []}],
    }
    (result, _), notes = read_results(tmp_path, batch)
    return result, notes


@pytest.mark.parametrize(
    ("detection", "expected", "message"),
    [
        ({"conf": -0.9}, ["blank:blank"], "repeat detection elimination"),
        ({"conf": 0.05}, ["blank:blank"], "under 0.1, left out (1)"),
        ({"conf": None}, [], "invalid"),
        ({"bbox": [100, 100, 200, 200]}, [], "invalid"),
        ({"category": 2}, ["human:human"], ""),
        ({"category": "3"}, ["vehicle:vehicle"], ""),
        ({"category": "4"}, ["unknown:unknown"], ""),
        ({"category": "5"}, ["animal:wild boar"], ""),
        ({"category": "9"}, ["unknown:unknown"], "undeclared category"),
        ({"classifications": [["1", 0.1], [0, 0.8]]}, ["animal:deer"], ""),
        ({"classifications": [["7", 0.8]]}, ["animal:animal"], "undeclared classifications"),
        ({"conf": 0.3, "classifications": [["1", 0.8]]}, ["blank:blank"], ""),
    ],
)
def test_megadetector_detection(tmp_path, detection, expected, message):
    result, notes = read_megadetector_image(tmp_path, detection)
    assert [f"{item.label.kind}:{item.label.name}" for item in result.observations] == expected
    assert bool(result.error) == (not expected)
    assert message in notes if message else not notes


def test_megadetector_declared_threshold_is_applied(tmp_path):
    info = {"detector_metadata": {"typical_detection_threshold": 0.8}}
    assert read_megadetector_image(tmp_path, {"conf": 0.4}, info)[0].observations[0].label.kind == "unknown"


def test_megadetector_overhanging_box_keeps_its_far_edge(tmp_path):
    result, _ = read_megadetector_image(tmp_path, {"bbox": [-0.1, 0, 0.5, 0.5], "frame_number": 30})
    assert result.observations[0].box == pytest.approx((0, 0, 0.4, 0.5))
    assert result.observations[0].frame == 30


def test_megadetector_failed_video_has_no_frame_rate(tmp_path):
    result, _ = read_megadetector_image(tmp_path, {}, detections=None, failure="Failure video access", frame_rate=-1)
    assert (result.error, result.capture.frame_rate) == ("Failure video access", None)


def test_invalid_speciesnet_prediction_becomes_an_error_for_its_file_only(tmp_path):
    predictions = [
        {"filepath": "a.jpg", "latitude": 999, "detections": []},
        {"filepath": "b.jpg", "detections": []},
        {},
    ]
    results, notes = read_results(tmp_path, {"predictions": predictions})
    assert [bool(result.error) for result in results] == [True, False]
    assert "record 3" in notes
