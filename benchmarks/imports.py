"""CPU time and peak memory of imports as they grow. imports.py [cameras] [event] [run]

cameras: 200 and 2,000 directories of three photos, left in place and copied, then their field sheet.
event:   a second model's answers for one event of 3,000 and 30,000 files.
run:     `run` with the toy pack on one event of 300 and 3,000 frames.
"""

import json
import os
import shutil
import subprocess
import sys
from datetime import datetime, timedelta

import spoorkit
from benchmarks.measure import VARIABLES, WORK
from tests.support.places import SPOORKIT
from tests.support.toy import animal, make_pack, save_photo, scene

START = datetime(2026, 5, 1)
DIRECTORY = WORK / "imports"


def measure_command(title, *arguments):
    """Run `spoorkit` and print its CPU-seconds, start-up included, and its peak resident memory."""
    process = subprocess.Popen([*SPOORKIT, *arguments], env=os.environ | VARIABLES, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, title
    print(f"{title}: {usage.ru_utime + usage.ru_stime:.1f} CPU-s, {usage.ru_maxrss / 1024:.0f} MB", flush=True)


def measure_cameras(camera_count):
    directory = DIRECTORY / f"cameras-{camera_count}"
    for index in range(3 * camera_count):
        path = directory / f"cards/camera{index // 3}/IMG_{index % 3}.jpg"
        save_photo(path, scene(seed=index)[:32, :32], START + timedelta(hours=index % 3))
    rows = (f"camera{index},{index / 1000},36,UTC,2026-05-01,2026-05-31" for index in range(camera_count))
    (directory / "sheet.csv").write_text("\n".join(["site,latitude,longitude,timezone,start,end", *rows]))
    spoorkit.create_project(directory / "in-place", media="in-place")
    measure_command(f"{camera_count:,} cameras, in place", "import", directory / "in-place", directory / "cards")
    for source in ("cards", "sheet.csv"):
        measure_command(f"{camera_count:,} cameras, {source}", "import", directory / "project", directory / source)


def measure_event(file_count):
    (directory := DIRECTORY / f"event-{file_count}").mkdir(parents=True)
    for model, confidence in (("first", 0.8), ("second", 0.9)):
        detections = [{"category": "1", "conf": confidence, "bbox": [0.1, 0.1, 0.5, 0.5]}]
        times = (f"{START + timedelta(seconds=index):%Y:%m:%d %H:%M:%S}" for index in range(file_count))
        images = [
            {"file": f"north/{index}.jpg", "datetime": time, "detections": detections}
            for index, time in enumerate(times)
        ]
        path = directory / f"{model}.json"
        path.write_text(json.dumps({"detection_categories": {"1": "animal"}, "images": images}))
        measure_command(f"one event of {file_count:,} files, {model} model", "import", directory / "project", path)


def measure_run(frame_count):
    directory = DIRECTORY / f"run-{frame_count}"
    for index in range(frame_count):
        save_photo(
            directory / f"north/{index}.jpg",
            scene({index % 16: animal()} if index % 2 else {}, index),
            START + timedelta(seconds=index),
        )
    options = "--model", make_pack(directory / "toy").folder, "--project", directory / "project", "--precision", "fp32"
    measure_command(f"run on one event of {frame_count:,} frames", "run", directory / "north", *options)


def main():
    cases = {"cameras": (measure_cameras, 200), "event": (measure_event, 3_000), "run": (measure_run, 300)}
    shutil.rmtree(DIRECTORY, ignore_errors=True)
    for name in sys.argv[1:] or cases:
        measure_case, size = cases[name]
        measure_case(size)
        measure_case(10 * size)


if __name__ == "__main__":
    main()
