"""A project of a million observations: importing it, and how fast the web app answers. project_scale.py [COUNT [URL]]

URL is an empty PostgreSQL database; without it the project is on SQLite.
"""

import json
import random
import shutil
import statistics
import sys
import time
from datetime import datetime, timedelta

import httpx2
from playwright.sync_api import sync_playwright

import spoorkit
from benchmarks.measure import WORK, measure
from tests.support.places import CAMERATRAP, SPOORKIT
from tests.support.services import BROWSER_FLAGS, CHROMIUM, serving

SITES, SPECIES = 200, 60
START = datetime(2025, 1, 1)
NEXT_EVENT = """async () => {
  const review = document.querySelector(".review"), before = review.dataset.event, started = performance.now();
  const changed = new Promise((done) => {
    new MutationObserver(() => review.dataset.event !== before && done()).observe(review, { attributes: true });
  });
  document.body.dispatchEvent(new KeyboardEvent("keydown", { key: "Enter", bubbles: true }));
  await changed;
  await document.querySelector(".sheet img").decode();
  await new Promise(requestAnimationFrame);
  return performance.now() - started;
}"""


def write_survey(folder, count):
    """MegaDetector JSON for bursts of three one-box photos over a year, and the field sheet to go with it."""
    chance, weights = random.Random(0), [1 / rank for rank in range(1, SPECIES + 1)]
    images = []
    for site in range(SITES):
        for burst, second in enumerate(sorted(chance.randrange(365 * 86_400) for _ in range(-(-count // SITES // 3)))):
            (species,) = chance.choices(range(SPECIES), weights)
            for frame in range(min(3, count // SITES - 3 * burst)):
                box = {
                    "category": "2" if burst % 50 == 0 else "1",
                    "conf": 0.9,
                    "classifications": [[str(species), round(chance.uniform(0.3, 1), 3)]],
                }
                box["bbox"] = [round(chance.random() / 2, 3) for _ in range(4)]
                taken = f"{START + timedelta(seconds=second + frame):%Y:%m:%d %H:%M:%S}"
                images.append({"file": f"site{site}/{burst}_{frame}.jpg", "datetime": taken, "detections": [box]})
    names = {str(number): f"species {number}" for number in range(SPECIES)}
    batch = {
        "detection_categories": {"1": "animal", "2": "person"},
        "classification_categories": names,
        "images": images,
    }
    (folder / "results.json").write_text(json.dumps(batch))
    rows = (
        f"site{site},{chance.uniform(-3, -1)},{chance.uniform(34, 36)},UTC+3,2025-01-01,2025-12-31"
        for site in range(SITES)
    )
    (folder / "sheet.csv").write_text("site,latitude,longitude,timezone,start,end\n" + "\n".join(rows))


def write_real_events(folder):
    """Real full-size photos, an hour apart and so uncertain that they head the review queue."""
    (folder / "real").mkdir()
    photos = sorted([*CAMERATRAP.glob("camtrap_dp/example/media/*"), *CAMERATRAP.glob("makes/*")]) * 4
    images = []
    for number, photo in enumerate(photos):
        (folder / f"real/{number}.jpg").write_bytes(photo.read_bytes() + bytes(number))
        box = {"category": "1", "conf": 0.25, "bbox": [0.2, 0.2, 0.3, 0.3]}
        images.append(
            {"file": f"real/{number}.jpg", "datetime": f"{START + timedelta(hours=number)}", "detections": [box]}
        )
    (folder / "real.json").write_text(json.dumps({"detection_categories": {"1": "animal"}, "images": images}))


def report(name, milliseconds):
    print(
        f"| {name} | {statistics.median(milliseconds):.0f} | {statistics.quantiles(milliseconds, n=20)[-1]:.0f} |",
        flush=True,
    )


def time_api(link):
    chance = random.Random(1)
    client = httpx2.Client(base_url=link.partition("/signin")[0], timeout=120)
    started = time.perf_counter()
    client.get(link)
    labels = [label["id"] for label in client.get("/api/project").json()["labels"]]
    print(f"First answer after start-up: {time.perf_counter() - started:.1f} s\n")
    print("| Request | Median ms | 95th percentile ms |\n|---|---|---|")
    client.headers["X-CSRF-Token"] = next(value for name, value in client.cookies.items() if "csrf" in name)
    sites = [site["id"] for site in client.get("/api/map").json()["sites"]]
    unreviewed = client.get("/api/observations", params={"limit": 500, "descending": True}).json()["rows"]

    def timed(method, path, **options):
        started = time.perf_counter()
        client.request(method, f"/api/{path}", **options).raise_for_status()
        return 1000 * (time.perf_counter() - started)

    saves = []
    for path in ("observations", "map", "dashboard", "queue"):
        milliseconds = []
        for number in range(80):
            if number % 2:  # someone is reviewing all the while
                headers = {"Idempotency-Key": f"{path}{number}"}
                saves.append(timed("POST", "reviews", json=[{"id": unreviewed.pop()["id"]}], headers=headers))
            wanted = chance.choice(
                [
                    {},
                    {},
                    {"label": chance.choice(labels)},
                    {"site": chance.choice(sites)},
                    {"since": "2025-03-01", "until": "2025-10-31"},
                ]
            )
            paging = {
                "sort": chance.choice(["time", "score", "label", "site"]),
                "offset": chance.choice([0, 0, 500_000]),
            }
            milliseconds.append(timed("GET", path, params=wanted | (paging if path == "observations" else {})))
        report({"observations": "table"}.get(path, path), milliseconds)
    report("saving a review", saves)


def time_next_event(link):
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM, args=BROWSER_FLAGS).new_page()
        page.goto(link)
        page.wait_for_selector(".finding")
        milliseconds = []
        for _ in range(50):
            page.wait_for_timeout(500)
            milliseconds.append(page.evaluate(NEXT_EVENT))
    report("next event, from key to picture", milliseconds)


def main(count=1_000_000, database=None):
    folder = WORK / "survey"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    write_survey(folder, int(count))
    write_real_events(folder)
    project = folder / "project"
    spoorkit.create_project(project, database=database)
    everything = ["--exact-locations", "--include-people"]
    steps = {
        "import MegaDetector JSON": ["import", project, folder / "results.json"],
        "import the field sheet": ["import", project, folder / "sheet.csv"],
        "export CSV": ["export", project, "--out", folder / "out.csv"],
        "export Camtrap DP": ["export", project, "--format", "camtrap-dp", "--out", folder / "package", *everything],
        "import Camtrap DP": ["import", folder / "second", folder / "package"],
    }
    print("| Step | Seconds | Peak MB |\n|---|---|---|")
    for name, arguments in steps.items():
        cost = measure(*SPOORKIT, *arguments)
        print(f"| {name} | {cost.seconds:.0f} | {cost.peak_mb:.0f} |", flush=True)
    spoorkit.import_into(project, folder / "real.json")
    with serving(project) as link:
        time_api(link)
        time_next_event(link)


if __name__ == "__main__":
    main(*sys.argv[1:])
