"""What users of other platforms have met, by the platform and number of their report.

The rest are tested where they belong: sun time (Biowatch 602) in test_ecology.py, one key to accept and bulk edits
(Animl 177, 25) in tests/hub/test_browser.py, and silent cameras (Animl 447) in tests/field/test_web.py.
"""

import errno
import json
from contextlib import contextmanager
from datetime import datetime

import numpy as np
import pytest

import spoorkit
from spoorkit.formats.camtrap_dp import resource
from spoorkit.media.fingerprint import compute_fingerprint
from tests.support.survey import START, exported, hub_for
from tests.support.toy import save_photo, scene


@pytest.mark.usefixtures("far_from_the_cameras")
def test_times_are_the_camera_s_and_never_invented(tmp_path):
    """Biowatch 578 and 215, Animl 54."""
    save_photo(tmp_path / "card/night.jpg", scene(), datetime(2026, 5, 1, 23, 30))
    save_photo(tmp_path / "card/undated.jpg", scene(seed=1))
    spoorkit.import_into(tmp_path / "project", tmp_path / "card")
    assert [row["captured_at"] for row in exported(tmp_path / "project")] == ["2026-05-01T23:30:00", ""]
    with hub_for(tmp_path / "project") as client:
        owner = client("owner")
        days = [len(owner.rows(since=day, until=day)) for day in ("2026-04-30", "2026-05-01", "2026-05-02")]
        assert (days, len(owner.rows(since="1900-01-01")), len(owner.rows(until="2100-01-01"))) == ([0, 1, 0], 1, 1)


def test_a_file_stamped_in_utc_counts_on_the_site_s_clock(tmp_path):
    """Biowatch 578. Phones stamp their videos so. Both files show one visit, at six in Nairobi."""
    save_photo(tmp_path / "north/1.jpg", scene(), START)
    save_photo(tmp_path / "north/2.jpg", scene(), datetime(2026, 5, 1, 3, 5), OffsetTimeOriginal="+00:00")
    (tmp_path / "sheet.csv").write_text("site,lat,lon,timezone\nnorth,-1.29,36.82,Africa/Nairobi\n")
    for source in ("north", "sheet.csv"):
        spoorkit.import_into(tmp_path / "project", tmp_path / source)
    with hub_for(tmp_path / "project") as client:
        owner = client("owner")
        assert {row["captured_at"][-6:] for row in owner.rows()} == {"+03:00", "+00:00"}
        owner.review(*({"id": row["id"], "label": "hare"} for row in owner.rows()))
        (hare,) = owner.read("dashboard")["activity"]
    assert (hare["clock_n"], np.argmax(hare["clock"]) / 4) == (1, 6)
    assert np.argmax(hare["solar"]) / 4 == pytest.approx(5.5, abs=0.25)


def test_an_import_that_was_stopped_is_simply_started_again(survey_card, tmp_path):
    """Wildbook 1313; and FiftyOne 4427, since it needs no server of any kind."""

    class Stopping(spoorkit.Reporter):
        @contextmanager
        def task(self, *_):
            yield stop

    def stop(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        spoorkit.import_into(tmp_path / "project", survey_card, reporter=Stopping())
    assert spoorkit.import_into(tmp_path / "project", survey_card).added.media == 8


def test_a_bad_sector_costs_one_file_and_not_the_import(survey_card, tmp_path, monkeypatch):
    def fingerprint_or_fail(location):
        if location.endswith("IMG_3.jpg"):
            raise OSError(errno.EIO, "Input/output error")
        return compute_fingerprint(location)

    monkeypatch.setattr("spoorkit.jobs.filing.compute_fingerprint", fingerprint_or_fail)
    summary = spoorkit.import_into(tmp_path / "project", survey_card)
    assert (summary.added.media, list(summary.failures)) == (8, ["north/IMG_3.jpg"])


def test_a_model_can_be_run_after_the_import_and_keeps_what_was_labelled(survey_card, toy_pack, tmp_path):
    """Wildbook 1184."""
    spoorkit.import_into(project := tmp_path / "project", survey_card)
    with hub_for(project) as client:
        client("owner").review({"id": 1, "label": "jackal"})
    assert spoorkit.run(survey_card, model=toy_pack, project=project, precision="fp32").new_in_project == 0
    assert [row["label"] for row in exported(project)[:3]] == ["jackal", "red fox", "red deer"]


def test_time_lapse_frames_stay_out_of_triggered_events(tmp_path):
    """Camtrap DP 375."""
    at = "2026-05-01T06:00:{:02}+03:00".format
    frames = [(0, "activityDetection"), (1, "timeLapse"), (2, "activityDetection")]
    tables = {
        "deployments": ["deploymentID,latitude,longitude,deploymentStart,deploymentEnd", f"d,1,2,{at(0)},{at(59)}"],
        "media": [
            "mediaID,deploymentID,captureMethod,timestamp,filePath",
            *(f"m{second},d,{method},{at(second)},{second}.jpg" for second, method in frames),
        ],
        "observations": [
            "observationID,deploymentID,eventStart,eventEnd,observationType",
            f"o,d,{at(0)},{at(2)},animal",
        ],
    }
    (package := tmp_path / "package").mkdir()
    for name, lines in tables.items():
        (package / f"{name}.csv").write_text("\n".join(lines))
    (package / "datapackage.json").write_text(json.dumps({"resources": list(map(resource, tables))}))
    spoorkit.import_into(tmp_path / "project", package)
    with hub_for(tmp_path / "project") as client:
        owner = client("owner")
        events = [[file["file"] for file in owner.read(f"events/{number}")["media"]] for number in (1, 2)]
    assert events == [["0.jpg", "2.jpg"], ["1.jpg"]]
