"""Save a sample project of the current format, for every later release to open."""

import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import spoorkit
from spoorkit.project.schema import FORMAT_VERSION
from spoorkit.project.store import CONFIG, SQLITE
from tests.support import land
from tests.support.survey import fill, hub_for, make_card
from tests.support.toy import make_pack

STEM = Path(__file__).with_name("formats") / f"format-{FORMAT_VERSION}"


def main():
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        project = fill(folder / "project", make_card(folder / "card", video=True), make_pack(folder / "toy").folder)
        with hub_for(project) as client:
            reviewer = client("reviewer")
            fox, deer = reviewer.find("red fox"), reviewer.find("red deer")
            reviewer.review({"id": fox["id"], "label": "jackal", "sex": "male", "individual": "J1", "note": "limps"})
            reviewer.review({"id": deer["id"], "reject": True}, {"event": deer["event"], "label": "hare", "count": 2})
        farm, counter = land.save_raster(folder / "farm.tif", land.meadow(40, 30, [(9, 9)])), folder / "flock"
        spoorkit.count(farm, model=land.counter_pack(counter), out=folder / "sheep.csv", project=project)
        spoorkit.export_project(project, "csv", STEM.with_suffix(".csv"), exact_locations=True, include_people=True)
        shutil.copyfile(project / CONFIG, STEM.with_suffix(".json"))
        with closing(sqlite3.connect(project / SQLITE)) as db:
            STEM.with_suffix(".sql").write_text("\n".join(db.iterdump()).replace(scratch, "") + "\n", "utf-8")


if __name__ == "__main__":
    main()
