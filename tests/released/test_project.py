"""A release's project and backup open whole, and gain nothing when their inputs are added again."""

import sqlite3
from contextlib import closing

import pytest

import spoorkit
from tests.released.jobs import EXPORT_FILES, JOBS, PROJECT_JOBS
from tests.released.tables import TOLERANCE, assert_contains, read_values
from tests.support.survey import PASSWORD, hub_for

DATA_TABLES = (
    "sites",
    "deployments",
    "events",
    "media",
    "surveys",
    "survey_finds",
    "walks",
    "walk_runs",
    "walk_reviews",
    "reviews",
)
REJECTED_FINDS = "SELECT DISTINCT latitude, longitude FROM survey_finds WHERE rejected"
CURRENT_OBSERVATIONS = "SELECT media_id, label_id, status, individual FROM observations WHERE current"


def query(project, statement):
    with closing(sqlite3.connect(project / "project.sqlite")) as database:
        return database.execute(statement).fetchall()


def count_rows(project, tables):
    return {table: query(project, f"SELECT count(*) FROM {table}")[0][0] for table in tables}


@pytest.fixture(scope="module")
def released_exports(root):
    """The exports that list stored rows. The others are statistics, whose methods a release may correct."""
    names = {name: EXPORT_FILES[name] for name in ("csv", "measurements", "surveys")}
    return {name: read_values(root / "results/exports" / file_name) for name, file_name in names.items()}


@pytest.mark.parametrize("source", ["project", "backup"])
def test_everything_that_was_stored_is_read_back(root, released_exports, source, tmp_path):
    project = root / "project"
    if source == "backup":
        spoorkit.restore(root / "backup.zip", project := tmp_path / "restored")
    for export_format, expected in released_exports.items():
        out = tmp_path / f"{export_format}.csv"
        spoorkit.export_project(project, export_format, out, exact_locations=True, include_people=True)
        assert expected
        assert_contains(read_values(out), expected, export_format)
    settings = spoorkit.configure(project)
    assert (settings.title, settings.grid_degrees, settings.hide_banners) == ("Sample", 0.5, False)
    assert [device.model[:7] for device in spoorkit.list_devices(project)] == ["update@"]
    assert [(list(hook.species), hook.silent_hours) for hook in spoorkit.list_webhooks(project)] == [(["red fox"], 48)]
    with hub_for(project) as make_client:
        client = make_client(None)
        client.post("/signin", data={"name": "asha", "password": PASSWORD})
        assert client.read("keypoints/1")["frames"] == {"0": [[[0.25, 0.5], None]]}
        walk, expected_walk = client.read("herd/walks/1"), read_values(root / "results/lameness/default.csv")[0]
        summary = walk["summary"]
        assert (walk["animal"], summary["vet_score"], client.read("herd")["lame_from"]) == ("Daisy", 4, 3)
        assert summary["lame_probability"] == pytest.approx(expected_walk["lame_probability"], abs=TOLERANCE)
        assert walk["traits"]


def test_exports_replace_the_released_ones(root, released_exports):
    paths = list((root / "results/exports").iterdir())
    written_ns = {path: path.stat().st_mtime_ns for path in paths}
    JOBS["exports"](root, root / "results/exports")
    assert [path for path in paths if path.stat().st_mtime_ns == written_ns[path]] == []


@pytest.mark.parametrize("name", PROJECT_JOBS)
def test_adding_an_input_again_adds_nothing(root, name, tmp_path):
    project = root / "project"
    spoorkit.list_users(project)  # migrates it
    # Inference on another processor may change a score's last digit, and such a prediction supersedes the old one.
    tables = DATA_TABLES + (() if name in ("card", "walks") else ("observations",))
    row_counts, observations = count_rows(project, tables), query(project, CURRENT_OBSERVATIONS)
    rejected_finds = query(project, REJECTED_FINDS)
    PROJECT_JOBS[name](root, tmp_path)
    if name == "count":  # the release stored `count` and `inventory` of one raster as two surveys, which are merged
        row_counts |= {"surveys": 1, "survey_finds": 3}
    assert query(project, REJECTED_FINDS) == rejected_finds
    assert count_rows(project, tables) == row_counts
    assert sorted(query(project, CURRENT_OBSERVATIONS), key=str) == sorted(observations, key=str)
