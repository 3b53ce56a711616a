"""A device and a hub in one process: what is sent, in what order, and what it becomes in the project."""

import io
import os
import sqlite3
from contextlib import closing
from datetime import datetime, timedelta

import numpy as np
import pytest
from PIL import Image
from sqlalchemy import select

import spoorkit
from spoorkit.field.links import SlowLinkError
from spoorkit.field.outbox import DATABASE, Outbox, Stage
from spoorkit.jobs.intake import Intake
from spoorkit.project.live import stand_in
from spoorkit.project.schema import media
from spoorkit.project.store import Project
from tests.field.bench import dead_link, good_link
from tests.field.rig import START, capture, contents, stored, until
from tests.media.heic import save_heic
from tests.support import toy
from tests.support.lessons import coat
from tests.support.survey import exported, hub_for, make_card, with_gps


def test_a_card_gives_the_same_answers_as_run(bench_on_each_database, toy_pack, tmp_path):
    bench = bench_on_each_database
    make_card(bench.camera, video=True)
    assert bench.watch() == spoorkit.Watched(delivered=9, waiting=0, failures={})
    spoorkit.run(bench.camera, model=toy_pack, project=tmp_path / "by-card", precision="fp32")

    def answers(project):
        rows = sorted(exported(project), key=lambda row: (row["file"], row["frame"], row["x"]))
        columns = ("file", "frame", "captured_at", "kind", "label", "scientific_name", "x", "y", "sha256", "model")
        return [[row[name] for name in columns] for row in rows], [float(row["score"]) for row in rows]

    assert answers(bench.project)[0] == answers(tmp_path / "by-card")[0]
    assert answers(bench.project)[1] == pytest.approx(answers(tmp_path / "by-card")[1], abs=1e-3)
    assert stored(bench.project) == contents(bench.camera)
    assert {(row["site"], row["latitude"]) for row in exported(bench.project)} == {
        ("gate/north", "-1.2921"),
        ("gate/south", "-1.2921"),
    }
    assert not list(bench.outbox.glob("media/*/*"))
    assert (bench.device().captures, bench.device().backlog, bench.device().warnings) == (9, 0, [])
    assert bench.watch().delivered == 0


def test_results_go_before_originals_and_priority_before_the_rest(bench, monkeypatch):
    for number, label in enumerate(["blank", "red fox", "red deer", "red fox", "human", "red deer"]):
        capture(bench.camera, number, label)
    bench.tamper, examined, update = dead_link, [], Outbox.update
    monkeypatch.setattr(
        Outbox, "update", lambda *item, **new: (update(*item, **new), examined.append(new.get("stage")))
    )
    with bench.watching(priority=["Cervidae"]):
        until(lambda: examined.count(Stage.EXAMINED) == 6)
    bench.sent, bench.tamper = [], good_link
    bench.watch()
    names = {sha256: int(name[4:9]) for name, sha256 in contents(bench.camera)}
    order = [
        (kind, names[sha256])
        for request in bench.requests()
        for kind, hashes in (
            ("result", [one["sha256"] for one in request.reports]),
            ("file", [one.sha256 for one in request.chunks]),
        )
        for sha256 in hashes
    ]
    assert list(dict.fromkeys(order)) == [
        (kind, number) for kind in ("result", "file") for number in (2, 4, 5, 1, 3, 0)
    ]


def test_a_preview_stands_in_until_the_original_comes(bench):
    toy.save_photo(bench.camera / "large.jpg", np.kron(toy.scene({5: toy.animal()}), np.ones((4, 4, 1), np.uint8)))
    bench.tamper = bench.only_results
    with hub_for(bench.project) as client:
        reviewer = client("reviewer")

        def picture():
            return np.asarray(Image.open(io.BytesIO(reviewer.get("/api/media/1/picture").content)))

        with bench.watching():
            (first,) = until(lambda: reviewer.read("captures"))
        assert (first["label"], first["original"], first["sender"]) == ("red fox", "coming", None)
        assert picture().shape == (320, 320, 3)
        assert picture()[:16].mean() < 2, "its banner is blacked out"
        bench.tamper = good_link
        bench.watch()
        assert picture().shape == (1024, 1024, 3)


def test_a_cut_at_every_step_costs_only_that_step(bench):
    path = capture(bench.camera, 0)
    path.write_bytes(path.read_bytes() + os.urandom(150_000))

    def tamper(envelope, deliver):
        """In turn, the message is lost, the answer is lost, and both get through."""
        step = len(bench.sent) % 5
        answer = dead_link() if step == 1 else deliver(envelope)
        return dead_link() if step == 3 else answer

    bench.tamper = tamper
    bench.watch()
    assert stored(bench.project) == contents(bench.camera)
    offsets = [chunk.offset for request in bench.requests() for chunk in request.chunks]
    assert offsets == sorted(offsets)
    assert len(set(offsets)) > 3
    assert len(exported(bench.project)) == 1


def test_chunks_shrink_to_fit_a_thin_link(bench):
    capture(bench.camera, 0)
    bench.configure(preview_pixels=64)

    def tamper(envelope, deliver):
        if len(envelope) > 9_000:
            raise SlowLinkError("Too slow.")
        return deliver(envelope)

    bench.tamper = tamper
    bench.watch()
    assert stored(bench.project) == contents(bench.camera)


def test_the_outbox_outlives_the_camera_s_own_files(bench):
    capture(bench.camera, 0)
    before, bench.tamper = contents(bench.camera), dead_link
    with bench.watching():
        until(lambda: any(request.reports for request in bench.requests()))
    capture(bench.camera, 1, "red deer", taken=START, name="IMG_00000.jpg")  # the same name, in the same second
    bench.tamper = good_link
    bench.watch()
    assert stored(bench.project) == sorted(before + contents(bench.camera))


def test_blanks_can_stay_and_only_what_the_hub_has_is_removed(bench):
    blank = capture(bench.camera, 0, "blank")
    capture(bench.camera, 1)
    bench.watch(keep_blanks=True, remove_delivered=True)
    assert list(bench.camera.iterdir()) == [blank]
    assert [row["label"] for row in exported(bench.project)] == ["blank", "red fox"]
    assert [name for name, _ in stored(bench.project)] == ["IMG_00001.jpg"]
    with hub_for(bench.project) as client:
        owner = client("owner")
        assert "still on its device" in owner.get(f"/api/media/{owner.find('blank')['media']}/picture").text


def test_a_file_is_not_taken_until_it_is_whole(bench, tmp_path):
    whole = capture(tmp_path, 0).read_bytes()
    bench.configure(patience_s=600)
    with bench.watching():
        for number, start in enumerate([b"", whole[:100], whole[:-2000], whole[:2000].ljust(len(whole), b"\0")]):
            (bench.camera / "slow.jpg").write_bytes(start)
            capture(bench.camera, number + 1)  # which shows that the device has looked since
            until(lambda: len(stored(bench.project)) > number)  # noqa: B023
        (bench.camera / "slow.jpg").write_bytes(whole)
        until(lambda: len(stored(bench.project)) == 5)
    assert stored(bench.project) == contents(bench.camera)


@pytest.mark.parametrize("link", ["up", "down", "down for the second stall"])
@pytest.mark.parametrize("first_bytes", [0, 3000])
def test_a_stalled_upload_ends_as_one_capture(bench, tmp_path, link, first_bytes):
    whole = capture(tmp_path, 0).read_bytes()
    for number, start in enumerate([whole[:first_bytes], whole[:-2000]]):
        (bench.camera / "slow.jpg").write_bytes(start)
        if link == "up" or (link != "down" and not number):
            bench.watch()
        else:
            bench.tamper, before = dead_link, len(bench.sent)
            with bench.watching():
                until(lambda: len(start) in reported_sizes(bench, before))  # noqa: B023
            bench.tamper = good_link
    (bench.camera / "slow.jpg").write_bytes(whole)
    assert bench.watch().failures == {}
    assert stored(bench.project) == contents(bench.camera)
    assert [(row["label"], row["captured_at"]) for row in exported(bench.project)] == [("red fox", START.isoformat())]
    assert bench.device().captures == 1


def reported_sizes(bench, after):
    return [report.get("size") for request in bench.requests()[after:] for report in request.reports]


def test_a_reused_name_and_a_reviewed_start_are_captures_of_their_own(bench, tmp_path):
    whole = capture(tmp_path, 0).read_bytes()
    (bench.camera / "reviewed.jpg").write_bytes(whole[:3000])
    (bench.camera / "latest.jpg").write_bytes(capture(tmp_path, 1).read_bytes()[:-2000])
    bench.watch()
    with hub_for(bench.project) as client:
        owner = client("owner")
        owner.review(*({"id": row["id"], "label": "blank"} for row in owner.rows() if row["file"] == "reviewed.jpg"))
    (bench.camera / "reviewed.jpg").write_bytes(whole)
    capture(bench.camera, 2, name="latest.jpg")
    bench.watch()
    assert [name for name, _ in stored(bench.project)] == ["latest.jpg"] * 2 + ["reviewed.jpg"] * 2


def test_the_outbox_forgets_only_old_files_that_are_gone(bench, monkeypatch):
    monkeypatch.setattr("spoorkit.field.outbox._REMEMBERED", 2)
    photos = [capture(bench.camera, number) for number in range(6)]
    for number, photo in enumerate(photos):
        os.utime(photo, (1e9, 1e9 + number))
    bench.watch()
    for photo in photos[1:]:
        photo.unlink()
    assert bench.watch().delivered == 0
    with closing(sqlite3.connect(bench.outbox / DATABASE)) as db:
        remembered = [os.fsdecode(source) for (source,) in db.execute("SELECT source FROM seen ORDER BY source")]
        assert remembered == [str(photos[number]) for number in (0, 4, 5)]
        assert db.execute("SELECT count(*) FROM events").fetchone() == (2,)


def test_a_file_that_cannot_be_read_is_delivered_as_an_error_and_never_as_blank(bench):
    (bench.camera / "empty.jpg").touch()
    (bench.camera / "text.avi").write_text("no video")
    (bench.camera / "notes.txt").write_text("not a capture")
    capture(bench.camera, 0, name=os.fsdecode(b"caf\xe9\n.jpg"))
    watched = bench.watch(keep_blanks=True)
    assert (watched.delivered, sorted(watched.failures)) == (3, ["empty.jpg", "text.avi"])
    assert sorted(row["kind"] for row in exported(bench.project)) == ["animal", "error", "error"]


def test_a_heic_photo_is_identified_and_previewed(bench):
    save_heic(bench.camera / "IMG_1.HEIC", toy.scene({5: toy.animal(toy.DEER)}))
    bench.tamper = bench.only_results
    with bench.watching(), hub_for(bench.project) as client:
        owner = client("owner")
        assert until(owner.rows)[0]["label"] == "red deer"
        assert owner.get("/api/media/1/picture").headers["Content-Type"] == "image/jpeg"


def test_a_burst_sent_frame_by_frame_is_one_event(bench):
    for number, (label, seconds) in enumerate([("red fox", 0), ("red fox", 40), ("human", 80), ("red deer", 200)]):
        capture(bench.camera, number, label, START + timedelta(seconds=seconds))
        bench.watch()
    with hub_for(bench.project) as client:
        assert [row["event"] for row in client("owner").rows()] == [1, 1, 1, 2]
        assert [one["label"] for one in client("viewer").read("captures")] == ["red deer"]


def test_sites_come_from_folders_gps_and_the_field_sheet(bench_on_each_database, tmp_path):
    bench = bench_on_each_database
    (tmp_path / "sheet.csv").write_text("site,latitude,longitude,start\nRiver,-3,35,2026-01-01\n")
    spoorkit.import_into(bench.project, tmp_path / "sheet.csv")
    names = ["2026-05-01/a.jpg", "2026/05/02/b.jpg", "DCIM/100MEDIA/c.jpg", "river/20260501/d.jpg", "e.jpg", "f.jpg"]
    for number, name in enumerate(names):
        capture(bench.camera, number, name=name)
    for name, east in (("e.jpg", 30), ("f.jpg", 30.0002)):
        with_gps(bench.camera / name, 2, east)
    bench.watch()
    rows = sorted(exported(bench.project), key=lambda row: row["captured_at"])
    assert [(row["site"], row["longitude"]) for row in rows] == [
        *[("gate", "36.8219")] * 3,
        ("River", "35.0"),
        *[("gate #2", "30.0")] * 2,
    ]
    with hub_for(bench.project) as client:
        gate = next(one for one in client("owner").read("deployments") if one["site"] == "gate")
    assert (gate["first_capture"], gate["last_capture"]) == ("2026-05-01T06:00:00", "2026-05-01T08:00:00")


def test_time_is_not_invented_unless_asked_for(bench):
    toy.save_photo(bench.camera / "a.jpg", toy.scene(seed=1))
    bench.watch()
    os.utime(toy.save_photo(bench.camera / "b.jpg", toy.scene(seed=2)), (1_800_000_000, 1_800_000_000))
    bench.configure(file_times=True)
    bench.watch()
    times = {row["file"]: row["captured_at"] for row in exported(bench.project)}
    assert (times["a.jpg"], datetime.fromisoformat(times["b.jpg"]).timestamp()) == ("", 1_800_000_000)


def test_a_card_that_was_added_by_hand_is_not_doubled(bench, toy_pack):
    capture(bench.camera, 0)
    spoorkit.run(bench.camera, model=toy_pack, project=bench.project, precision="fp32")
    capture(bench.camera, 1)
    bench.watch()
    spoorkit.run(bench.camera, model=toy_pack, project=bench.project, precision="fp32")
    assert len(exported(bench.project)) == 2
    assert stored(bench.project) == contents(bench.camera)


def test_with_no_model_captures_go_unlabelled(bench):
    capture(bench.camera, 0)
    bench.watch(model=None)
    assert [(row["label"], row["captured_at"]) for row in exported(bench.project)] == [
        ("unclassified", "2026-05-01T06:00:00")
    ]


def test_an_individual_that_a_device_names_waits_for_a_reviewer(bench, spots_pack):
    toy.save_photo(bench.camera / "known.jpg", coat(3, 1), START)
    bench.watch(model=spots_pack)
    with hub_for(bench.project) as client:
        owner = client("owner")
        (one,) = owner.read("captures")
        (match,) = spoorkit.identify(bench.camera, model=spots_pack).matches
        assert [best["individual"] for best in one["matches"]] == [best.individual for best in match.candidates]
        (observation,) = owner.rows()
        assert observation["individual"] == "cat 3"
        assert owner.read("individuals")["total"] == 0
        owner.review({"id": observation["id"]})
        assert owner.read("individuals")["total"] == 1


def test_a_restored_hub_gets_the_captures_that_were_confirmed_after_its_backup(bench, tmp_path):
    capture(bench.camera, 0)
    bench.watch()
    spoorkit.back_up(bench.project, tmp_path / "backup.zip")
    capture(bench.camera, 1)
    bench.watch()
    spoorkit.restore(tmp_path / "backup.zip", restored := tmp_path / "restored")
    with Project.open(restored) as project, closing(Intake(project)) as intake:
        bench.tamper = lambda envelope, _: intake.receive(envelope)
        assert [bench.watch().delivered, bench.watch().delivered] == [2, 0]
    assert stored(restored) == contents(bench.camera)
    assert spoorkit.list_devices(restored)[0].captures == 2


def test_a_backup_holds_devices_previews_originals_and_models(bench, tmp_path, new_database):
    capture(bench.camera, 0)
    bench.watch()
    capture(bench.camera, 1)
    bench.tamper = bench.only_results
    with bench.watching():
        until(lambda: bench.device().captures == 2)
    spoorkit.assign_model(bench.project, toy.make_pack(tmp_path / "next", "next", gain=1.01).folder)
    spoorkit.back_up(bench.project, tmp_path / "backup.zip")
    spoorkit.restore(tmp_path / "backup.zip", restored := tmp_path / "restored", database=new_database())
    with Project.open(restored) as project, closing(Intake(project)) as intake, project.read() as db:
        assert stand_in(project, db.execute(select(media).where(~media.c.kept)).one())
        bench.tamper = lambda envelope, _: intake.receive(envelope)
        bench.watch()
    assert stored(restored) == contents(bench.camera)
    assert spoorkit.list_devices(restored)[0].model.startswith("next@")
