import io
import re
import sqlite3
import zipfile
from contextlib import closing
from datetime import timedelta
from typing import get_args

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from PIL.ExifTags import IFD, Base

import spoorkit
from spoorkit.core.options import ExportFormat
from spoorkit.formats.files import sha256_of
from spoorkit.project.grid import snap
from tests.media.heic import save_heic
from tests.support.survey import START, exported, fill, gps_tags, hub_for, make_card, with_gps
from tests.support.toy import animal, save_photo, scene

MARKER = "RHINOPOOL"


def everything(browser):
    """Every answer that a signed-in user can get, with zip files opened."""
    paths = ["project", "map", "map?since=2026-05-02", "dashboard", "dashboard?site=3", "tiles/0", "queue"]
    paths += ["captures", "surveys", "herd", "herd/report", "keypoints", "keypoints/1"]
    paths += ["individuals/names"]
    paths += ["individuals", "footprints", *(f"individuals/{label}?name=Rex" for label in range(1, 12))]
    paths += [
        f"observations?sort={sort}&descending={down}"
        for sort in ("time", "score", "label", "site", "status")
        for down in (0, 1)
    ]
    paths += [f"export?format={name}" for name in get_args(ExportFormat)]
    paths += [
        path.format(number)
        for number in range(1, 12)
        for path in ("events/{}", "media/{}/picture", "media/{}/picture?size=full", "media/{}/video")
    ]
    answers = {}
    for path in paths:
        response = browser.get(f"/api/{path}")
        assert response.status_code in (200, 403, 404), path
        content = response.content
        if "camtrap-dp" in path:
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                content = b"".join(name.encode() + archive.read(name) for name in archive.namelist())
        content = re.sub(rb"\d{4}-[\d-]+T[\d:]+\+00:00|\d{4}-[\d-]+T[\d:]+Z", b"when reviewed", content)
        answers[path] = response.status_code, content + response.headers.get("X-Export-Summary", "").encode()
    return answers


def name_and_measure(owner, trail):
    fox = owner.find("red fox")
    owner.review({"id": fox["id"], "individual": "Rex"})
    ruler = [{"place": [0, 0], "cm": [0, 0]}, {"place": [1, 0], "cm": [10, 0]}]
    marks = {"aspect": 1, "ruler": ruler, "landmarks": [[0.1, 0.1], [0.5, 0.1], [0.3, 0.4]], "trail": trail}
    owner.json("PUT", f"footprints/{fox['media']}", marks)


def test_positions_inside_one_cell_cannot_be_told_apart(toy_pack, tmp_path):
    card, seen = make_card(tmp_path / "card", video=True), {}
    for name, position in {"one": (-1.2921, 36.8219), "other": (-1.3499, 36.7501)}.items():
        with hub_for(fill(tmp_path / name, card, toy_pack, position)) as client:
            name_and_measure(client("owner"), "dune")
            seen[name] = {role: everything(client(role)) for role in ("viewer", "reviewer", "admin")}
    for role in ("viewer", "reviewer"):
        assert seen["one"][role] == seen["other"][role]
    assert seen["one"]["admin"]["map"] != seen["other"]["admin"]["map"]


def test_planted_markers_never_reach_a_viewer(toy_pack, tmp_path):
    card = make_card(tmp_path / MARKER, video=True, Make=MARKER, UserComment=MARKER.encode())
    with Image.open(card / "north/IMG_1.jpg") as photo:
        photo.save(card / f"north/{MARKER}.jpg", comment=MARKER, xmp=MARKER.encode(), exif=photo.getexif())
    (card / f"north/broken.{MARKER}.avi").write_text(MARKER)
    project = fill(tmp_path / "project", card, toy_pack)
    with hub_for(project) as client:
        owner, viewer = client("owner"), client("viewer")
        owner.review({"id": owner.find("red deer")["id"], "note": MARKER})
        name_and_measure(owner, MARKER)
        north = owner.read("deployments")[0]
        owner.json("PUT", f"deployments/{north['id']}", north | {"site": MARKER})
        shown = everything(viewer)
        assert [path for path, (_, content) in shown.items() if MARKER.lower().encode() in content.lower()] == []
        for path in ("individuals", f"individuals/{owner.find('red fox')['label_id']}?name=Rex"):
            assert b"Rex" in shown[path][1]
        assert b"hidden trail 1" in shown["export?format=measurements"][1]
        assert sum(status == 200 and "video" in path for path, (status, _) in shown.items()) == 1
        assert MARKER.encode() in everything(owner)["observations?sort=time&descending=0"][1]
        reviewer = client("reviewer")
        opened = reviewer.read("footprints")
        reviewer.json("PUT", f"footprints/{opened['file']['id']}?version={opened['version']}", opened["marks"])
        assert [who.read("footprints")["marks"]["trail"] for who in (reviewer, owner)] == ["hidden trail 1", MARKER]
        assert viewer.get("/api/export?exact_locations=1").status_code == 403
        assert viewer.get("/api/export?include_people=1").status_code == 403


def test_a_walk_does_not_show_where_it_crosses_the_grid(tmp_path):
    seen = []
    for name, start in {"crosses early": 36.847, "crosses late": 36.841}.items():
        for step in range(6):  # 220 m and ten minutes apart; the grid has a line at 36.85
            taken = START + timedelta(minutes=10 * step)
            with_gps(save_photo(tmp_path / name / f"walk/{step}.jpg", scene(), taken), 1.3, start + 0.002 * step)
        with_gps(save_photo(tmp_path / name / "walk/far.jpg", scene(), START + timedelta(hours=5)), 1.3, 37.21)
        spoorkit.import_into(tmp_path / name / "project", tmp_path / name / "walk")
        seen.append([row["longitude"] for row in exported(tmp_path / name / "project", exact_locations=False)])
    assert seen == [["36.8"] * 6 + ["37.2"]] * 2


def test_a_phone_s_heic_is_stored_whole_and_shown_without_its_tags(tmp_path):
    exif = Image.Exif()
    exif[Base.Make] = MARKER
    exif.get_ifd(IFD.Exif)[Base.DateTimeOriginal] = "2026:05:01 06:00:00"
    exif.get_ifd(IFD.GPSInfo).update(gps_tags(1.2921, 36.8219))
    save_heic(photo := tmp_path / f"{MARKER}.HEIC", scene({5: animal()}), exif)
    with hub_for(tmp_path / "project") as client:
        reviewer = client("reviewer")
        sent = reviewer.post(f"/api/phone/photos?author=reviewer&name={photo.name}", content=photo.read_bytes()).json()
        shown = reviewer.get(f"/api/media/{sent['media']}/picture")
        (row,) = reviewer.rows()
    assert (row["file"], row["captured_at"], row["longitude"]) == ("media-1.heic", "2026-05-01T06:00:00", 36.8)
    with Image.open(io.BytesIO(shown.content)) as picture:
        assert (picture.format, picture.size, dict(picture.getexif())) == ("JPEG", (256, 256), {})
    assert MARKER.encode() not in shown.content
    (exact,) = exported(tmp_path / "project")
    assert (float(exact["longitude"]), exact["sha256"]) == (pytest.approx(36.8219), sha256_of(photo))


def test_the_log_holds_no_position_and_a_backup_is_closed_to_others(survey_card, toy_pack, tmp_path):
    project = fill(tmp_path / "project", survey_card, toy_pack)
    spoorkit.add_device(project, "gate", hub="http://127.0.0.1:1", out=tmp_path / "d", latitude=-1.29, longitude=36.82)
    spoorkit.back_up(project, tmp_path / "backup.zip")
    with hub_for(project) as client:
        owner = client("owner")
        north = owner.read("deployments")[0]
        owner.json("PUT", f"deployments/{north['id']}", north)
        log = owner.get("/api/audit").text
    assert [text in log for text in ("edit deployment", "add device", "1.29", "36.8")] == [True, True, False, False]
    assert [(tmp_path / name).stat().st_mode & 0o077 for name in ("project", "backup.zip", "d")] == [0] * 3


def test_an_event_with_a_person_does_not_exist_for_a_viewer(client):
    viewer, reviewer = client("viewer"), client("reviewer")
    files = reviewer.read(f"events/{reviewer.find('human')['event']}")["media"]
    assert [viewer.get(f"/api/media/{file['id']}/picture").status_code for file in files] == [404, 404]
    assert not [path for path, (_, content) in everything(viewer).items() if b"grey wolf" in content]
    assert b"grey wolf" not in reviewer.get("/api/export").content
    assert b"grey wolf" in reviewer.get("/api/export?include_people=1").content


def test_a_finer_grid_and_a_trusted_user(client):
    def positions(browser):
        return [(site["latitude"], site["longitude"]) for site in browser.read("map")["sites"]]

    viewer = client("viewer")
    assert positions(viewer) == [(-1.3, 36.8)] * 2
    assert len({site["name"] for site in viewer.read("map")["sites"]}) == 2
    client("owner").change_settings(grid_degrees=0.01)
    assert positions(viewer) == [(-1.29, 36.82), (-1.33, 36.83)]
    assert positions(client("viewer", "trusted", trusted=True)) == [(-1.2921, 36.8219), (-1.3312, 36.8344)]


def test_banners_are_blacked_out_below_exact_access(client):
    def top_edge(browser):
        return np.asarray(Image.open(io.BytesIO(browser.get("/api/media/1/picture").content)))[:12].mean()

    reviewer, owner = client("reviewer"), client("owner")
    assert top_edge(reviewer) < 2 < 80 < top_edge(owner)
    for hidden in (False, True):  # a picture that was cached in between must not come back
        owner.change_settings(hide_banners=hidden)
        assert (top_edge(reviewer) < 2) == hidden


def test_a_basemap_shows_only_to_those_who_know_the_place(client, project, tmp_path):
    with closing(sqlite3.connect(tmp_path / "park.mbtiles")) as db, db:
        db.executescript(
            "CREATE TABLE metadata (name, value); CREATE TABLE tiles (zoom_level, tile_column, tile_row, tile_data)"
        )
        db.execute("INSERT INTO tiles VALUES (2, 1, 3, ?)", (b"tile",))
    spoorkit.import_into(project, tmp_path / "park.mbtiles")
    owner, viewer = client("owner"), client("viewer")
    headers = {"Tile-Zoom": "2", "Tile-Column": "1", "Tile-Row": "0"}
    assert (owner.get("/api/tiles/0", headers=headers).content, owner.read("project")["basemaps"][0]["name"]) == (
        b"tile",
        "park",
    )
    assert (viewer.get("/api/tiles/0", headers=headers).status_code, viewer.read("project")["basemaps"]) == (404, [])


@given(st.floats(-90, 90), st.sampled_from([1, 0.1, 0.01, 0.001]))
def test_snapping_is_close_steady_and_has_no_sign_at_zero(degrees, grid):
    snapped, _ = snap(degrees, 0, grid)
    assert abs(snapped - degrees) <= grid / 2 + 1e-9
    assert snap(snapped, snapped, grid) == (snapped, snapped)
    assert repr(snapped) != "-0.0"
