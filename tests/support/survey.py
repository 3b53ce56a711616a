"""A small survey with known answers, and ways to look at a project."""

import csv
from contextlib import contextmanager
from datetime import datetime, timedelta

from fastapi.testclient import TestClient
from PIL import Image
from PIL.ExifTags import GPS, IFD

import spoorkit
from spoorkit.hub.app import create_app
from spoorkit.hub.context import Hub
from spoorkit.project.snapshot import Snapshots
from spoorkit.project.store import Project
from tests.support.toy import DEER, FOX, PERSON, WOLF, animal, save_photo, save_video, scene

START = datetime(2026, 5, 1, 6)
PASSWORD = "correct horse battery"
# Site, hours after the start, and the frames of one burst.
EVENTS = [
    ("north", 0, [{5: animal(FOX)}, {6: animal(FOX)}]),
    ("north", 24, [{5: animal(DEER), 6: animal(DEER)}]),
    ("north", 48, [{}]),
    ("north", 72, [{1: PERSON, 2: animal(WOLF)}, {2: animal(WOLF)}]),
    ("south", 12, [{9: (100, 0, 25)}]),  # a fox or a wolf
    ("south", 240, [{10: animal(FOX)}]),
]
SHEET = """site,latitude,longitude,timezone,start,end
north,{},{},Africa/Nairobi,2026-05-01,2026-05-10
south,-1.3312,36.8344,UTC+3,2026-05-01,2026-05-11
"""


def make_card(folder, video=False, **tags):
    number = 0
    for site, hours, frames in EVENTS:
        for second, cells in enumerate(frames):
            number += 1
            taken = START + timedelta(hours=hours, seconds=second)
            save_photo(folder / site / f"IMG_{number}.jpg", scene(cells), taken, **tags)
    if video:
        taken = f"{START + timedelta(hours=250):%Y-%m-%dT%H:%M:%S}Z"
        save_video(
            folder / "south/IMG_99.mp4",
            [scene({6: animal(DEER)})] * 8,
            creation_time=taken,
            comment=tags.get("Make", ""),
        )
    return folder


def gps_tags(south, east):
    places = {GPS.GPSLatitude: (south, 0, 0), GPS.GPSLongitude: (east, 0, 0)}
    return {GPS.GPSLatitudeRef: "S", GPS.GPSLongitudeRef: "E"} | places


def with_gps(path, south, east):
    with Image.open(path) as photo:
        exif = photo.getexif()
        exif.get_ifd(IFD.GPSInfo).update(gps_tags(south, east))
        photo.save(path, exif=exif, quality=100, subsampling=0)


def fill(project, card, pack, north=(-1.2921, 36.8219)):
    spoorkit.run(card, model=pack, project=project, precision="fp32")
    sheet = card.parent / "sheet.csv"
    sheet.write_text(SHEET.format(*north))
    spoorkit.import_into(project, sheet)
    return project


def read_csv(path):
    with path.open(encoding="utf-8", newline="") as stream:
        return list(csv.DictReader(stream))


def exported(project, format="csv", **options):
    out = project.parent / "exported.csv"
    spoorkit.export_project(project, format, out, **{"exact_locations": True, "include_people": True} | options)
    return read_csv(out)


class Client(TestClient):
    """A browser's worth of cookies, which sends the CSRF token as the app's pages do."""

    def signed_in(self):
        self.headers["X-CSRF-Token"] = self.cookies["spoorkit-csrf-0"]
        return self

    def json(self, method, path, body=None, status=200):
        response = self.request(method, f"/api/{path}", json=body)
        assert response.status_code == status, response.text
        return response.json()

    def read(self, path, /, **parameters):
        return self.get(f"/api/{path}", params=parameters).raise_for_status().json()

    def rows(self, **filters):
        return self.read("observations", limit=500, **filters)["rows"]

    def find(self, label):
        return next(row for row in self.rows() if row["label"] == label)

    def change_deployment(self, method, deployment_id, body=None, suffix="", status=200):
        """Send `body` with the deployment's current version."""
        version = next(row["version"] for row in self.read("deployments") if row["id"] == deployment_id)
        return self.json(method, f"deployments/{deployment_id}{suffix}", (body or {}) | {"version": version}, status)

    def change_settings(self, **changes):
        return self.json("PATCH", "settings", changes | {"version": self.read("settings")["version"]})

    def change_user(self, method, name, status=200, **changes):
        version = next(user["version"] for user in self.read("users") if user["name"] == name)
        return self.json(method, "users", changes | {"name": name, "version": version}, status)

    def review(self, *edits, status=200):
        return self.json("POST", "reviews", edits, status)


@contextmanager
def hub_for(folder):
    """Gives `client(role)`, which makes an account and signs it in; `client(None)` is not signed in."""
    with Project.open(folder, create=True) as project:
        app = create_app(Hub(project, Snapshots(project), "link-token"))

        def client(role, name=None, trusted=False):
            browser = Client(app, base_url="http://localhost", follow_redirects=False)
            if role == "owner":
                browser.get("/signin?token=link-token")
            elif role:
                spoorkit.add_user(folder, name or role, PASSWORD, role=role, trusted=trusted)
                browser.post("/signin", data={"name": name or role, "password": PASSWORD})
            return browser.signed_in() if role else browser

        yield client
