import io
import json
import sqlite3
from contextlib import closing
from math import asinh, pi, radians, tan

import pytest
from PIL import Image
from playwright.sync_api import expect
from rasterio import Affine

import spoorkit
from tests.support.land import UTM, WATER, meadow, on_earth, save_fields, save_raster, with_path
from tests.support.survey import exported, hub_for

SHEEP, SECRET = [(20, 200), (128, 128), (350, 250)], "<b>RHINOPOOL"


@pytest.fixture
def survey(counter, land_cover, segmenter, tmp_path):
    def add(project, place=UTM):
        pixels = with_path(meadow(400, 300, SHEEP, people=[(300, 150)]), [(0, 280), (399, 280)])
        pixels[:50, :, 1:] = WATER[1], 170
        pixels[275:286, :, 0] //= 2
        pixels[277:284, :, 0] = 160
        raster = save_raster(tmp_path / "RHINOPOOL.tif", pixels, place)
        fields = save_fields(tmp_path / "f.geojson", {SECRET: (0, 0, 200, 300)}, place)
        packs = {"count": counter, "cover": land_cover, "trails": segmenter}
        return spoorkit.inventory(raster, out=tmp_path / "out", fields=fields, project=project, **packs)

    return add


def test_one_report_and_one_layer_which_survive_a_backup(survey, empty_project, tmp_path):
    page = survey(empty_project).report.read_text()
    assert all(heading in page for heading in ("Overview", "Counts", "Land cover", "Trails", "least sure"))
    assert SECRET not in page
    with hub_for(empty_project) as client:
        owner = client("owner")
        shapes = owner.read("surveys/1/shapes")["features"]
        assert [one["properties"]["layer"] for one in shapes] == ["cover", "cover", "trails", "fields"]
        first = next(find for find in owner.read("surveys/1/finds") if find["label"] == "sheep")
        owner.json("PUT", f"reviews/finds/{first['id']}", {"rejected": True, "version": first["version"]})
        west, north = on_earth([(100, 100)])[0]
        headers = {"Map-Bounds": f"{west},{north - 1},{west + 1},{north}"}
        assert len(owner.get("/api/surveys/1/finds", headers=headers).json()) == 3
        assert owner.get("/api/surveys/1/finds", headers={"Map-Bounds": "1,2"}).status_code == 422
    spoorkit.back_up(empty_project, tmp_path / "backup.zip")
    spoorkit.restore(tmp_path / "backup.zip", tmp_path / "restored")
    assert sorted(row["label"] for row in exported(tmp_path / "restored", "surveys")) == ["person", "sheep", "sheep"]
    with hub_for(tmp_path / "restored") as client:
        assert client("owner").get(f"/api/finds/{first['id']}/crop").content[:2] == b"\xff\xd8"
        client("owner").json("DELETE", "whole-surveys/1", {"version": client("owner").read("surveys")[0]["version"]})
        assert client("owner").read("surveys") == []


def test_counting_again_adds_nothing(counter, tmp_path):
    raster = save_raster(tmp_path / "a.tif", meadow(400, 300, SHEEP))
    for _ in range(2):
        done = spoorkit.count(raster, model=counter, out=tmp_path / "a.csv", project=tmp_path / "project")
    assert (len(exported(tmp_path / "project", "surveys")), done.notes) == (3, ["The project has this survey already."])


def test_the_export_applies_the_filters(survey, tmp_path):
    survey(tmp_path / "project")
    with hub_for(tmp_path / "project") as client:
        owner = client("owner")

        def download(**filters):
            response = owner.get("/api/export", params=filters | {"format": "surveys", "include_people": True})
            return len(response.text.splitlines()) - 1, response.headers["X-Export-Summary"]

        queries = [{}, {"kind": "human"}, {"status": "unreviewed"}, {"status": "confirmed"}, {"until": "1999-01-01"}]
        assert [download(**query)[0] for query in queries] == [4, 1, 4, 0, 0]
        assert download(max_score=0.01)[0] == 0
        assert "site filter was not applied" in download(site=1)[1]


def test_surveys_inside_one_cell_cannot_be_told_apart(survey, tmp_path):
    seen = {}
    for name, shift in {"one": 0, "other": 9000}.items():
        survey(tmp_path / name, (UTM[0], UTM[1] @ Affine.translation(shift, shift)))
        with hub_for(tmp_path / name) as client:
            paths = ["surveys", "finds/2", "export?format=surveys", *(f"finds/{number}/crop" for number in range(1, 5))]
            paths += [f"surveys/1/{part}" for part in ("finds", "fields", "shapes", "picture")]
            for role in ("viewer", "admin"):
                browser = client(role)
                seen[name, role] = {path: browser.get(f"/api/{path}").content for path in paths}
                bounded_response = browser.get("/api/surveys/1/finds", headers={"Map-Bounds": "0,0,0,0"})
                seen[name, role]["bounded finds"] = bounded_response.content
    assert seen["one", "viewer"] == seen["other", "viewer"]
    assert seen["one", "admin"]["surveys"] != seen["other", "admin"]["surveys"]
    shown = seen["one", "viewer"]
    assert not [path for path, content in shown.items() if b"RHINOPOOL" in content or b"person" in content]
    assert sum(content[:2] == b"\xff\xd8" for content in shown.values()) == 3
    assert json.loads(shown["surveys"])[0]["counts"] == [{"label": "sheep", "counted": 3, "rejected": 0, "added": 0}]


def test_rejecting_finds_in_the_browser(survey, visit, tmp_path):
    survey(tmp_path / "project")
    page = visit(tmp_path / "project", "map")
    expect(page.locator("path.find")).to_have_count(4)
    expect(page.locator(".survey")).to_contain_text("water: 0.02 ha")
    page.locator("path.find").first.click()
    page.get_by_role("button", name="Reject").click()
    expect(page.locator(".survey")).to_contain_text("1 rejected")
    page.get_by_role("link", name="Check finds").click()
    page.locator(".crop[aria-pressed=true]").click()
    expect(page.locator("main")).not_to_contain_text("1 rejected")
    page.locator(".crop", has_text="person").click()
    expect(page.locator("main")).to_contain_text("person: 0")
    assert [row["label"] for row in exported(tmp_path / "project", "surveys")] == ["sheep"] * 3


def test_added_and_moved_finds_count_by_field_and_survive_a_repeat(survey, empty_project):
    def locate(x, y):
        longitude, latitude = on_earth([(x, y)])[0]
        return {"latitude": latitude, "longitude": longitude}

    survey(empty_project)
    with hub_for(empty_project) as client:
        admin = client("admin")
        added = {"label": "sheep", "last_find_id": 4} | locate(100, 60)
        for body in (added | locate(900, 60), added | {"label": "goat"}):
            admin.json("POST", "reviews/surveys/1/finds", body, 400)
        client("reviewer").json("POST", "reviews/surveys/1/finds", added, 400)
        admin.json("POST", "reviews/surveys/1/finds", added)
        admin.json("POST", "reviews/surveys/1/finds", added, 409)
        eastern = max(admin.read("surveys/1/finds"), key=lambda find: find["longitude"])
        admin.json("PUT", f"reviews/finds/{eastern['id']}/position", locate(150, 220) | {"version": eastern["version"]})
        survey(empty_project)
        assert admin.read("surveys/1/fields") == [{"name": SECRET, "counts": {"sheep": 4}}]
    sheep = [row for row in exported(empty_project, "surveys") if row["label"] == "sheep"]
    assert sorted((bool(row["score"]), bool(row["model"])) for row in sheep) == [(False, False)] + [(True, True)] * 3


def test_survey_with_no_find_can_be_given_some(counter, tmp_path):
    raster = save_raster(tmp_path / "a.tif", meadow(100, 100, []))
    spoorkit.count(raster, model=counter, out=tmp_path / "a.csv", project=tmp_path / "project")
    with hub_for(tmp_path / "project") as client:
        assert [count["label"] for count in client("viewer").read("surveys")[0]["counts"]] == ["sheep"]


def test_the_map_shows_a_basemap_and_finds_with_no_position_in_any_url(survey, visit, tmp_path):
    survey(tmp_path / "project")
    Image.new("RGB", (256, 256), "green").save(tile := io.BytesIO(), "PNG")
    longitude, latitude = on_earth([(0, 0)])[0]
    column, row = int((longitude + 180) / 360 * 2**15), int((1 + asinh(tan(radians(latitude))) / pi) * 2**14)
    with closing(sqlite3.connect(tmp_path / "park.mbtiles")) as db, db:
        db.execute("CREATE TABLE metadata (name, value)")
        db.execute("CREATE TABLE tiles (zoom_level, tile_column, tile_row, tile_data)")
        db.execute("INSERT INTO tiles VALUES (15, ?, ?, ?)", (column, row, tile.getvalue()))
    spoorkit.import_into(tmp_path / "project", tmp_path / "park.mbtiles")
    page = visit(tmp_path / "project", "map")
    expect(page.locator("img.leaflet-tile-loaded").first).to_have_js_property("naturalWidth", 256)
    expect(page.locator("path.find").first).to_be_visible()
    urls = page.evaluate("performance.getEntriesByType('resource').map((entry) => entry.name)")
    assert any("/api/tiles/" in url for url in urls)
    assert [url for url in urls if f"/{column}/" in url or f"{longitude:.4f}"[:4] in url] == []
