import random
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import func, select

import spoorkit
from spoorkit import SpoorkitError
from spoorkit.formats.files import sha256_of
from spoorkit.media import fingerprint
from spoorkit.project.schema import FORMAT_VERSION, events, media, metadata, observations
from spoorkit.project.store import CONFIG, SQLITE, Project
from tests.support.survey import START, exported, fill, hub_for, make_card, read_csv, with_gps
from tests.support.toy import animal, make_pack, save_photo, save_video, scene

RELEASED = Path(__file__).parents[1] / "released/formats"


def row_counts(folder):
    with Project.open(folder) as project, project.read() as db:
        names = ("sites", "deployments", "events", "media", "observations")
        return [db.scalar(select(func.count()).select_from(metadata.tables[name])) for name in names]


def test_a_run_from_the_command_line_makes_the_project(command, survey_card, toy_pack, tmp_path):
    command("run", survey_card, "--model", toy_pack, "--project", "new")
    command("export", "new", "--format", "csv", "--out", "out.csv", "--exact-locations")
    first = read_csv(tmp_path / "out.csv")[0]
    assert ",".join(first).startswith(
        "file,frame,captured_at,kind,label,scientific_name,score,x,y,width,height,track,error,latitude,longitude,sha256,"
    )
    assert (first["file"], first["label"], first["site"], len(first["sha256"])) == (
        "north/IMG_1.jpg",
        "red fox",
        "north",
        64,
    )
    assert not list(tmp_path.glob("*-results.csv"))


def test_the_same_card_twice_adds_nothing_even_from_elsewhere(project, survey_card, toy_pack, tmp_path):
    before = row_counts(project), exported(project)
    assert before[0] == [2, 2, 6, 8, 10]
    for card in (survey_card, shutil.copytree(survey_card, tmp_path / "copy")):
        assert spoorkit.run(card, model=toy_pack, project=project, precision="fp32").new_in_project == 0
        assert spoorkit.import_into(project, card).added.media == 0
    spoorkit.import_into(project, tmp_path / "sheet.csv")
    assert (row_counts(project), exported(project)) == before


def test_a_folder_that_grows_adds_to_its_event(project, survey_card, toy_pack):
    save_photo(survey_card / "north/IMG_2b.jpg", scene({7: animal()}), START + timedelta(seconds=5))
    spoorkit.run(survey_card, model=toy_pack, project=project, precision="fp32")
    assert row_counts(project) == [2, 2, 6, 9, 11]


def test_two_cards_at_one_path_are_two_sites(empty_project, toy_pack, tmp_path):
    for seed in range(2):
        save_photo(tmp_path / "NO NAME/DCIM/100MEDIA/1.jpg", scene({5: animal()}, seed), START)
        spoorkit.run(tmp_path / "NO NAME", model=toy_pack, project=empty_project)
    assert row_counts(empty_project) == [2, 2, 2, 2, 2]
    with hub_for(empty_project) as client:
        owner = client("owner")
        assert [owner.get(f"/api/media/{number}/picture").status_code for number in (1, 2)] == [200, 200]


def test_a_video_is_checked_once_and_not_for_each_frame(tmp_path, monkeypatch):
    clip = save_video(tmp_path / "card/clip.mp4", [scene()] * 4)
    spoorkit.create_project(tmp_path / "project", media="in-place")
    spoorkit.import_into(tmp_path / "project", clip)
    hashed = []
    monkeypatch.setattr(fingerprint, "sha256_of", lambda path: hashed.append(path) or sha256_of(path))
    with hub_for(tmp_path / "project") as client:
        owner = client("owner")
        assert [owner.get(f"/api/media/1/picture?frame={frame}").status_code for frame in range(3)] == [200] * 3
        assert hashed == [clip]
        save_video(clip, [scene(seed=1)] * 5)
        assert owner.get("/api/media/1/picture?frame=3").status_code == 404


def test_gps_tags_place_and_split_a_folder(empty_project, tmp_path):
    for number, south in enumerate([1, 1.0003, 1.0083]):  # 30 m on, then 900 m on
        with_gps(save_photo(tmp_path / f"walk/{number}.jpg", scene(seed=number)), south, 36)
    spoorkit.import_into(empty_project, tmp_path / "walk")
    places = [(row["site"], round(float(row["latitude"]), 4)) for row in exported(empty_project)]
    assert places == [("walk", -1.0), ("walk", -1.0), ("walk #2", -1.0083)]
    assert {row["sha256"] for row in exported(empty_project, exact_locations=False)} == {""}


def test_a_new_run_replaces_predictions_but_never_a_review(client, project, survey_card, toy_pack):
    reviewer = client("reviewer")
    reviewer.review({"id": reviewer.find("red fox")["id"], "label": "jackal"})
    spoorkit.run(survey_card, model=toy_pack, project=project, block=["red fox"])
    labels = [(row["file"], row["label"]) for row in exported(project) if row["file"].endswith(("_1.jpg", "_2.jpg"))]
    assert labels == [("north/IMG_1.jpg", "jackal"), ("north/IMG_2.jpg", "dog family")]


def test_a_model_that_misses_the_person_does_not_unhide_them(client, project, survey_card, tmp_path):
    spoorkit.run(survey_card, model=make_pack(tmp_path / "blind", gain=0.01).folder, project=project)
    assert len({row["event"] for row in client("viewer").rows()}) == 5


def test_the_migrations_make_the_tables_that_the_code_expects(empty_project):
    with Project.open(empty_project) as project, project.read() as db:
        assert compare_metadata(MigrationContext.configure(db), metadata) == []


@pytest.mark.parametrize("version", range(1, int(FORMAT_VERSION) + 1))
def test_a_project_of_every_released_format_opens_whole(version, tmp_path):
    folder = tmp_path / "old"
    folder.mkdir()
    shutil.copyfile(RELEASED / f"format-{version}.json", folder / CONFIG)
    with closing(sqlite3.connect(folder / SQLITE)) as db:
        db.executescript((RELEASED / f"format-{version}.sql").read_text("utf-8"))
    then = read_csv(RELEASED / f"format-{version}.csv")
    assert [{column: row[column] for column in then[0]} for row in exported(folder)] == then
    assert [user.name for user in spoorkit.list_users(folder)] == ["reviewer"]
    assert [row["label"] for row in exported(folder, "surveys")] == ["sheep"] * (version >= 2)


def test_a_newer_format_is_refused(tmp_path):
    spoorkit.create_project(tmp_path / "new")
    with closing(sqlite3.connect(tmp_path / "new" / SQLITE)) as db, db:
        db.execute("UPDATE alembic_version SET version_num = '999'")
    with pytest.raises(SpoorkitError, match="newer spoorkit"):
        Project.open(tmp_path / "new")


@pytest.mark.parametrize("kept", ["folder", "s3"])
def test_kept_media_outlive_the_card_and_travel_in_a_backup(request, kept, survey_card, toy_pack, tmp_path):
    place = f"{request.getfixturevalue('s3')}/{tmp_path.name}" if kept == "s3" else kept
    spoorkit.create_project(tmp_path / "first", media=place)
    fill(tmp_path / "first", survey_card, toy_pack)
    shutil.rmtree(survey_card)
    spoorkit.back_up(tmp_path / "first", tmp_path / "backup.zip")
    spoorkit.restore(tmp_path / "backup.zip", tmp_path / "second")
    for name in ("first", "second"):
        with hub_for(tmp_path / name) as client:
            assert client("owner").get("/api/media/1/picture").status_code == 200
    assert (tmp_path / "first/media").exists() == (kept == "folder")


@pytest.mark.parametrize("target", ["sqlite", "postgres"])
def test_a_backup_restores_on_either_database(command, client, project, new_database, target, tmp_path):
    reviewer = client("reviewer")
    reviewer.review({"id": reviewer.find("red fox")["id"], "sex": "female"})
    command("project", "backup", project, "backup.zip")
    command(
        "project", "restore", "backup.zip", "back", *(["--database", new_database()] if target == "postgres" else [])
    )
    assert exported(tmp_path / "back") == exported(project)
    assert spoorkit.list_users(tmp_path / "back") == spoorkit.list_users(project)
    assert "is a project already" in command("project", "restore", "backup.zip", project, status=2).stderr


WRITER = """
import sys
from itertools import count
from spoorkit.project import ingest, reviews
from spoorkit.project.labels import BY_KIND
from spoorkit.project.store import Project
from spoorkit.project.schema import observations
project = Project.open(sys.argv[1])
for number in count():
    with project.write() as write:
        first, seen = write.next_id(observations), ingest.NewObservation(BY_KIND["animal"], 0.5)
        files = [ingest.NewMedia(f"{sys.argv[2]}-{number}-{n}", "a.jpg", "", None, [seen]) for n in range(30)]
        ingest.add_events(write, 3, [ingest.NewEvent(files)])
    with project.write() as write:
        done = reviews.review(write, "writer", [reviews.Edit(id=first + n, sex="male") for n in range(30)])
    print(done, flush=True)
"""


def test_killing_a_writer_leaves_whole_transactions_and_loses_none(project):
    chance, promised = random.Random(0), set()
    for round_number in range(5):
        writer = subprocess.Popen([sys.executable, "-c", WRITER, project, str(round_number)], stdout=subprocess.PIPE)
        promised.add(int(writer.stdout.readline()))
        time.sleep(chance.uniform(0, 0.2))
        writer.kill()
        promised |= set(map(int, writer.communicate()[0].split()))
    with Project.open(project) as opened, opened.read() as db:
        if not opened.storage.database:
            assert db.exec_driver_sql("PRAGMA integrity_check").scalar() == "ok"
        per_review = select(observations.c.review_id, func.count()).where(observations.c.review_id.is_not(None))
        sizes = dict(db.execute(per_review.group_by(observations.c.review_id)).all())
        assert promised <= sizes.keys()
        assert set(sizes.values()) == {30}
        written = select(func.count()).select_from(
            events.join(media).join(observations, observations.c.media_id == media.c.id)
        )
        per_event = written.where(observations.c.current, media.c.name == "a.jpg").group_by(events.c.id)
        assert set(db.scalars(per_event)) == {30}


def test_a_folder_that_the_sheet_misses_is_named(survey_card, tmp_path):
    (tmp_path / "sheet.csv").write_text("site,lat,lon\nNorth,1,2\nsuoth,3,4\n")
    spoorkit.import_into(tmp_path / "project", survey_card)
    assert spoorkit.import_into(tmp_path / "project", tmp_path / "sheet.csv").message.endswith("that name: south.")


def test_a_field_sheet_may_come_before_the_media(empty_project, toy_pack, tmp_path):
    sheet = "site,lat,lon,tz,start,end\nNorth,1,2,UTC,2026-05-01,2026-05-02\nNorth,3,4,UTC,2026-05-03,2026-05-09\n"
    (tmp_path / "sheet.csv").write_text(sheet)
    spoorkit.import_into(empty_project, tmp_path / "sheet.csv")
    spoorkit.run(make_card(tmp_path / "card") / "north", model=toy_pack, project=empty_project)
    places = {row["captured_at"][:10]: (row["site"], row["latitude"]) for row in exported(empty_project)}
    assert list(places.values()) == [("North", "1.0")] * 2 + [("North", "3.0")] * 2
