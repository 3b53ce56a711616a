"""Absence needs evidence: effort, detections and what is left out of them."""

import itertools
import shutil
from datetime import datetime, timedelta

import numpy as np
import pytest
from alembic.migration import MigrationContext
from alembic.operations import Operations
from hypothesis import given
from hypothesis import strategies as st

import spoorkit
from spoorkit.core.clock import DAY_S
from spoorkit.project.dashboard import get_dashboard
from spoorkit.project.gate import Access, Filter, Gate
from spoorkit.project.intervals import Intervals
from spoorkit.project.migrations.versions import format_3
from spoorkit.project.reviews import Edit, review
from spoorkit.project.schema import deployments
from spoorkit.project.snapshot import Snapshots
from spoorkit.project.store import Project
from tests.support.records import (
    count_omissions,
    get_noon,
    import_captures,
    import_sheet,
    read_dashboard,
    review_observations,
)
from tests.support.survey import hub_for, read_csv
from tests.support.toy import save_photo, scene

THREE_WEEKS = "2026-05-01,2026-05-21"
FOX = ["red fox"]


@pytest.fixture
def project(tmp_path):
    return tmp_path / "project"


def export_histories(project, **options):
    """Return the history of each (label, site) as one string, the effort by site, and the export's summary."""
    path = project.parent / "occupancy.csv"
    summary = spoorkit.export_project(project, "occupancy", path, exact_locations=True, **options)
    rows = read_csv(path)
    histories = {
        (row["label"], row["site"]): " ".join(value for name, value in row.items() if name.startswith("y_"))
        for row in rows
    }
    effort = {row["site"]: [float(value) for name, value in row.items() if name.startswith("effort_")] for row in rows}
    return histories, effort, summary


def get_rates(dashboard):
    return {row.label: (row.detections, row.rate) for row in dashboard.species}


def test_an_unclassified_camera_is_missing(project, tmp_path):
    import_captures(project, [("north", get_noon(0), FOX), ("north", get_noon(20), [])])
    save_photo(tmp_path / "south/1.jpg", scene(), get_noon(8))
    spoorkit.import_into(project, tmp_path / "south")
    import_sheet(project, *(f"{site},51,5,{THREE_WEEKS}" for site in ("north", "south", "lost")))
    histories, effort, summary = export_histories(project)
    assert histories == {
        ("red fox", "north"): "1 0 0",
        ("red fox", "south"): "NA NA NA",
        ("red fox", "lost"): "NA NA NA",
    }
    assert effort == {"north": [7, 7, 7], "south": [0, 0, 0], "lost": [0, 0, 0]}
    dashboard = read_dashboard(project)
    assert (dashboard.trap_days, get_rates(dashboard)) == (21, {"red fox": (1, 4.76)})
    expected = {("unclassified", "camera-day"): 21, ("no_media", "camera-day"): 21}
    assert count_omissions(summary) == count_omissions(dashboard) == expected


def test_unreviewed_weeks_are_missing_if_only_reviews_count(project):
    import_captures(project, [("north", get_noon(day), FOX if day in (0, 16) else []) for day in range(21)])
    import_sheet(project, f"north,51,5,{THREE_WEEKS}")
    review_observations(project, {"until": "2026-05-14"})
    histories, effort, _ = export_histories(project, reviewed_only=True)
    assert (histories["red fox", "north"], effort["north"]) == ("1 0 NA", [7, 7, 0])
    assert get_rates(read_dashboard(project, status=["confirmed"])) == {"red fox": (1, 7.14)}


def test_an_unreadable_file_or_an_unnamed_animal_is_not_an_absence(project):
    captures = [("north", get_noon(day), None if day == 10 else FOX if day == 0 else []) for day in range(21)]
    captures += [("south", get_noon(day), ["unnamed"] if day == 3 else []) for day in range(21)]
    import_captures(project, captures)
    import_sheet(project, f"north,51,5,{THREE_WEEKS}", f"south,51,5,{THREE_WEEKS}")
    histories, effort, _ = export_histories(project)
    assert (histories["red fox", "north"], histories["red fox", "south"]) == ("1 NA 0", "NA 0 0")
    assert effort == {"north": [7, 6, 7], "south": [6, 7, 7]}


def test_unknown_and_undated_events_are_counted(project):
    captures = [(get_noon(0), FOX), (get_noon(1), FOX), (None, FOX), (None, None)]
    import_captures(project, [("north", *capture) for capture in captures])
    review_observations(project, {"since": "2026-05-02"}, label="unknown")
    expected = {("unidentified", "event"): 1, ("undated", "detection"): 1, ("undated", "file"): 1}
    assert count_omissions(read_dashboard(project)) == count_omissions(export_histories(project)[2]) == expected


def test_an_animal_beside_a_person_is_detected(project):
    import_captures(project, [("north", get_noon(0), FOX), ("north", get_noon(8), ["human", "red fox"])])
    import_sheet(project, f"north,51,5,{THREE_WEEKS}")
    assert export_histories(project)[0] == {("red fox", "north"): "1 1 0"}
    with hub_for(project) as client:  # a viewer may not know of the event, and gets no false zero
        assert ",1,NA,NA," in client("viewer").get("/api/export?format=occupancy").text


def test_files_outside_the_dates_are_reported(project):
    import_captures(project, [("north", get_noon(day), FOX) for day in (-5, 2, 30, 31)])
    import_sheet(project, f"north,51,5,{THREE_WEEKS}")
    review_observations(project, individual="Rex")
    histories, _, summary = export_histories(project)
    assert histories == {("red fox", "north"): "1 0 0"}
    assert count_omissions(summary) == count_omissions(read_dashboard(project)) == {("outside_dates", "detection"): 3}
    summary = spoorkit.export_project(project, "capture-history", project.parent / "captures.csv")
    assert count_omissions(summary) == {("outside_dates", "sighting"): 3}
    summary = spoorkit.export_project(project, "camtrap-dp", project.parent / "package")
    assert count_omissions(summary) == {("outside_dates", "event"): 3}
    assert len(read_csv(project.parent / "package/media.csv")) == 1


@pytest.mark.parametrize("is_declared", [False, True])
def test_a_reset_clock_adds_no_effort_and_no_zeros(project, is_declared):
    times = [datetime(2026, 5, 1) + timedelta(hours=hours) for hours in range(0, 96, 3)]
    times += [datetime(2017, 1, 1) + timedelta(hours=hours) for hours in range(0, 96, 3)]
    import_captures(project, [("north", time, FOX) for time in times])
    if is_declared:
        import_sheet(project, "north,51,5,2026-05-01,2026-05-08")
    dashboard = read_dashboard(project)
    assert (dashboard.trap_days, dashboard.species[0].detections, dashboard.activity[0].clock_n) == (7.8, 64, 32)
    histories, _, summary = export_histories(project, occasion_days=1)
    assert histories == {("red fox", "north"): "1 1 1 1"}
    omissions = count_omissions(summary)
    assert (omissions["misdated", "camera-day"], omissions["misdated", "detection"]) == (3.88, 32)


@pytest.mark.parametrize("is_sheet_first", [False, True])
def test_a_reset_in_the_second_deployment_of_a_site_adds_no_zeros(project, is_sheet_first):
    rows = "north,51,5,2026-05-01,2026-05-07", "north,51,5,2026-05-08,2026-05-21"
    times = [get_noon(0), get_noon(8), datetime(2017, 1, 1), datetime(2017, 1, 9)]
    if is_sheet_first:
        import_sheet(project, *rows)
    import_captures(project, [("north", time, FOX) for time in times])
    import_sheet(project, *rows)
    history = export_histories(project)[0]["red fox", "north"]
    assert history.startswith("1 1")
    assert "0" not in history


@pytest.mark.parametrize(
    ("days", "sheet_rows", "expected_days"),
    [
        ([0, 3], ["2026-05-01,2026-06-29"], 60),  # silence at a quiet site is not evidence
        (range(20), ["2026-05-01,2026-06-29"], 19.5),  # a camera that triggered daily has stopped
        ([*range(20), 59], ["2026-05-01,2026-06-29"], 20),
        ([0, 3], ["2026-05-01,2099-01-01"], 3.5),  # the end has not come yet
        ([40], ["2026-05-01,2026-05-10"], 0),  # the card is not from these dates
        ([0, 15], ["2026-05-01,2026-05-10", "2026-05-10,2026-05-20"], 20),  # the service day counts once
        ([0, 10, 300, 305], [], 15),  # two seasons with no declared dates
    ],
)
def test_declared_dates_hold_without_contrary_evidence(project, days, sheet_rows, expected_days):
    import_captures(project, [("north", get_noon(day), FOX) for day in days])
    if sheet_rows:
        import_sheet(project, *(f"north,51,5,{dates}" for dates in sheet_rows))
    assert read_dashboard(project).trap_days == expected_days


def test_an_event_counts_once_at_its_finest_taxon(project):
    burst = [
        ("north", get_noon(0, second), [label]) for second, label in enumerate(["animal", "bird", "pheasant family"])
    ]
    import_captures(project, burst)
    import_sheet(project, f"north,51,5,{THREE_WEEKS}")
    assert export_histories(project)[0] == {("pheasant family", "north"): "1 0 0"}
    import_captures(project, [*burst, ("north", get_noon(8), ["bird", "red fox", "mammal"])])
    dashboard = read_dashboard(project)
    assert {row.label: row.detections for row in dashboard.species} == {"pheasant family": 1, "bird": 1, "red fox": 1}
    assert dashboard.taxa == 2
    assert export_histories(project)[0]["bird", "north"] == "NA 1 0"


def test_a_corrected_label_passes_the_score_filter(project):
    import_captures(project, [("north", get_noon(day), FOX) for day in (0, 2)])
    review_observations(project, {"until": "2026-05-01"}, label="red deer")
    assert list(get_rates(read_dashboard(project, min_score=0.9))) == ["red deer"]
    import_captures(project, [("south", get_noon(0), None)])  # it has no score either, and nobody has reviewed it
    assert read_dashboard(project, min_score=0.9).observations == 1


def test_a_cached_dashboard_equals_a_new_one_after_each_review(project):
    rng = np.random.default_rng(0)
    labels = ["animal", "bird", "pheasant family", "red fox", "mammal", "human"]
    seconds = np.sort(rng.integers(0, 20 * DAY_S, 40)).tolist()
    frames = [(str(rng.choice(["north", "south"])), second + frame) for second in seconds for frame in range(2)]
    import_captures(project, [(site, get_noon(0, second), [str(rng.choice(labels))]) for site, second in frames])
    with Project.open(project) as opened:
        snapshots = Snapshots(opened)
        for step in range(30):
            changes = [{}, {"reject": True}, {"label": str(rng.choice([*labels, "blank"]))}][step % 3]
            with_ids = snapshots.latest().columns["id"]
            with opened.write() as write:
                review(write, "owner", [Edit(id=int(rng.choice(with_ids)), **changes)])
            filters = Filter(status=["confirmed", "corrected"] if step % 4 == 0 else [])
            cached, new = (Gate(source.latest(), Access()) for source in (snapshots, Snapshots(opened)))
            assert get_dashboard(cached, filters, 1800) == get_dashboard(new, filters, 1800)


@given(st.lists(st.tuples(st.integers(0, 50), st.integers(0, 50))), st.sets(st.integers(0, 60), min_size=2))
def test_days_by_occasion_match_a_plain_sum(spans, edge_set):
    spans = [sorted(span) for span in spans]
    edges = sorted(edge_set)
    intervals = Intervals.from_rows((index, *span) for index, span in enumerate(spans))
    expected = [
        sum(max(0, min(end, after) - max(start, first)) for start, end in spans) / DAY_S
        for first, after in itertools.pairwise(edges)
    ]
    assert intervals.sum_days_by_occasion(np.array(edges)).tolist() == pytest.approx(expected)


def test_the_wildco_survey_keeps_its_declared_effort(data, project, tmp_path):
    shutil.unpack_archive(data / "ecology/wildco.tar.xz", tmp_path)
    deployments = {row["deployment_id"]: row for row in read_csv(tmp_path / "wildco/deployments.csv")}
    images = read_csv(tmp_path / "wildco/images.csv")
    used = [deployments[key] for key in {row["deployment_id"] for row in images}]
    captures = [
        (
            deployments[row["deployment_id"]]["placename"],
            datetime.fromisoformat(row["timestamp"]),
            ["red deer"] if row["genus"] == "Odocoileus" else [],
        )
        for row in sorted(images, key=lambda row: row["timestamp"])
    ]
    import_captures(project, captures)
    columns = ("placename", "latitude", "longitude", "start_date", "end_date")
    import_sheet(project, *(",".join(row[column] for column in columns) for row in used))
    declared_days = {
        (row["placename"], day)
        for row in used
        for day in np.arange(
            row["start_date"], np.datetime64(row["end_date"]) + np.timedelta64(1, "D"), dtype="datetime64[D]"
        )
    }
    dashboard = read_dashboard(project)
    assert round(dashboard.trap_days) == len(declared_days)
    # One camera has 18 days of files after its last declared date.
    assert [omission.code for omission in dashboard.omissions] == ["outside_dates"]
    assert sum(map(sum, export_histories(project)[1].values())) == pytest.approx(dashboard.trap_days, abs=0.5)


def test_an_older_project_gets_new_health_findings(project):
    import_captures(project, [("north", time, FOX) for time in (get_noon(0), get_noon(4), datetime(2017, 1, 1))])
    with Project.open(project) as opened, opened.write() as write:
        write.db.execute(deployments.update().values(health='[["runaway", 0, 1, 300]]'))
        with Operations.context(MigrationContext.configure(write.db)):
            format_3._recheck_cameras()
    dashboard = read_dashboard(project)
    assert (dashboard.trap_days, [finding.kind for finding in dashboard.health]) == (4, ["clock_reset", "runaway"])
