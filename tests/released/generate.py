"""Save a sample of everything that users store, from generated data, as `tests/released/VERSION.tar.xz`.

Run it once for each release, in that release's checkout and environment: `python -m tests.released.generate`.
"""

import json
import os
import shutil
import tarfile
from contextlib import closing
from datetime import timedelta
from importlib.metadata import version
from pathlib import Path

import pytest

import spoorkit
from spoorkit.field import agent
from spoorkit.jobs.intake import Intake
from spoorkit.project.store import Project
from tests.field.bench import Bench, dead_link
from tests.field.rig import until
from tests.gait import walks
from tests.models import graphs
from tests.released.jobs import JOBS, LAMENESS_METHODS, PROJECT_JOBS, SAMPLE_ROOT
from tests.support import beads, land, lessons, survey, toy

INPUT_MTIME_S = 1_780_000_000


def make_inputs(inputs):
    survey.make_card(inputs / "card", video=True)
    (inputs / "sheet.csv").write_text(survey.SHEET.format(-1.2921, 36.8219))
    lessons.class_folders(inputs / "colours", {"red": 2, "blue": 2}, seed=1)
    lessons.box_folder(inputs / "squares", 2, seed=1)
    lessons.herd(inputs / "coats", [1, 2, 30], [8])
    lessons.write_csv(inputs / "prints.csv", lessons.PRINT_HEADER, lessons.prints([1, 2, 30], [8, 9]))
    beads.save_video(inputs / "beads/cow17_2026-01-31_06-15-00.mp4", beads.walkway([0], 2))
    beads.save_pictures(inputs / "beads", [[beads.animal(80 + 64j)]])
    walks.herd(inputs / "walks", range(1, 5), walks=1, seed=1)
    pixels = land.with_path(land.meadow(400, 300, [(20, 200), (128, 128)], [(300, 150)]), [(0, 280), (399, 280)])
    pixels[:50, :, 1:] = land.WATER[1], 170
    pixels[275:286, :, 0] //= 2
    pixels[277:284, :, 0] = 160
    land.save_raster(inputs / "farm.tif", pixels, compress="deflate")
    land.save_fields(inputs / "fields.geojson", {"west": (0, 0, 200, 300)})


def make_imports(root, scratch):
    """Write MegaDetector results and a Camtrap DP package, each of photos that the project does not have."""
    for days, directory in ((30, root / "inputs/ridge"), (60, scratch / "valley")):
        for index, label in enumerate((toy.FOX, toy.DEER)):
            captured_at = survey.START + timedelta(days=days + index)
            toy.save_photo(directory / f"{index}.jpg", toy.scene({5: toy.animal(label)}, days + index), captured_at)
    options = {"model": root / "packs/cameratrap", "precision": "fp32"}
    spoorkit.run(root / "inputs/ridge", out=root / "inputs/ridge/results.json", **options)
    spoorkit.run(scratch / "valley", project=scratch / "project", site="valley", **options)
    (scratch / "sheet.csv").write_text("site,latitude,longitude,timezone\nvalley,-1.5,36.5,UTC+3\n")
    spoorkit.import_into(scratch / "project", scratch / "sheet.csv")
    spoorkit.export_project(scratch / "project", "camtrap-dp", root / "inputs/package.zip", exact_locations=True)


def make_packs(packs, scratch):
    toy.make_pack(packs / "cameratrap")
    land.counter_pack(packs / "counter")
    land.segmenter_pack(packs / "segmenter")
    land.cover_pack(packs / "cover")
    beads.make_pack(packs / "pose")

    options = {"effort": "quick", "encoder": str(lessons.make_encoder(scratch / "encoder"))}
    spoorkit.train_classifier(
        lessons.class_folders(scratch / "colours", {"red": 8, "blue": 8}), packs / "classifier", **options
    )
    spoorkit.train_detector(lessons.box_folder(scratch / "squares", 20), packs / "detector", **options)
    spoorkit.train_identifier(
        lessons.herd(scratch / "coats", range(1, 7), range(3)), packs / "photo-identifier", **options
    )
    spoorkit.enrol(lessons.herd(scratch / "new", [7], [0]), model=packs / "photo-identifier", name="Zuri")
    table = lessons.write_csv(scratch / "prints.csv", lessons.PRINT_HEADER, lessons.prints(range(1, 13), range(3)))
    spoorkit.train_identifier(table, packs / "footprints", effort="quick")
    spoorkit.train_identifier(table, packs / "footprints.spoorpack", effort="quick")

    directory, scores = walks.herd(scratch / "walks", range(1, 17))
    for method in LAMENESS_METHODS:
        labels = {} if method == "k-means" else {"scores": scores, "lame_from": 3, "epochs": 4}
        effort = "full" if method == "default" else "quick"
        spoorkit.train_lameness(directory, packs / f"lameness-{method}", method=method, effort=effort, **labels)

    graph = graphs.describe(graphs.detector(scratch / "yolo.onnx", "yolov8"), layout="yolov8", labels=graphs.LABELS)
    spoorkit.export_model(spoorkit.add_model(graph).folder, packs / "imported-detector.spoorpack")
    graph = graphs.describe(
        graphs.classifier(scratch / "rgb.onnx"),
        layout="classifier",
        normalise="imagenet",
        labels=["fox", "hare", "deer"],
    )
    shutil.copytree(spoorkit.add_model(graph).folder, packs / "imported-classifier")


def make_project(root, scratch):
    project = root / "project"
    for name, job in PROJECT_JOBS.items():
        (out := scratch / f"out-{name}").mkdir()
        job(root, out)
    spoorkit.configure(project, title="Sample", grid_degrees=0.5, hide_banners=False)
    spoorkit.add_webhook(project, "https://example.invalid/hook", species=["red fox"], people=True, silent_hours=48)
    with survey.hub_for(project) as make_client:
        client = make_client("admin", "asha", trusted=True)
        fox, deer = client.find("red fox"), client.find("red deer")
        client.review({"id": fox["id"], "label": "jackal", "sex": "male", "individual": "J1", "note": "limps"})
        client.review({"id": deer["id"], "reject": True}, {"event": deer["event"], "label": "hare", "count": 2})
        ruler = [{"place": [0.1, 0.1], "cm": [0, 0]}, {"place": [0.9, 0.1], "cm": [10, 0]}]
        marks = {"aspect": 1, "ruler": ruler, "landmarks": [[0.2, 0.3], [0.6, 0.3], [0.4, 0.8]]}
        client.json(
            "PUT", "footprints/1", marks | {"trail": "T1", "individual": "J1", "sex": "male", "foot": "left hind"}
        )
        skeleton = client.json("POST", "keypoints", {"name": "fox", "points": ["nose", "tail"]})
        client.json("PUT", f"keypoints/{skeleton}/1", [[[0.25, 0.5], None]])
        client.json("POST", "herd/reviews/1", {"score": 4, "animal": "Daisy"})
        client.json("PUT", "reviews/finds/1", {"rejected": True})


def make_device(root, scratch):
    """Record a device's exchanges with the project, then leave captures in its outbox.

    `device/hub.zip` is the project before the first exchange, so that the requests can be replayed.
    """
    (device := root / "device").mkdir()
    with (
        Project.open(root / "project") as project,
        closing(Intake(project)) as intake,
        pytest.MonkeyPatch.context() as patch,
    ):
        bench, exchanges = Bench(device, project.folder, intake, root / "packs/cameratrap"), []
        patch.setattr(agent, "open_link", lambda _: bench)
        bench.configure(preview_pixels=16, priority=["red fox"], country="KEN", heartbeat_s=300)
        spoorkit.assign_model(project.folder, toy.make_pack(scratch / "update", "update", gain=1.01).folder)
        spoorkit.back_up(project.folder, device / "hub.zip")

        def record_exchange(envelope, deliver):
            exchanges.append([envelope.hex(), (reply := deliver(envelope)).hex()])
            return reply

        def save_capture(index, cells):
            captured_at = survey.START + timedelta(days=90 + index)
            toy.save_photo(bench.camera / f"{index}.jpg", toy.scene(cells, 90 + index)[::4, ::4], captured_at)

        save_capture(0, {5: toy.animal(toy.FOX)})
        save_capture(1, {})
        bench.tamper = record_exchange
        bench.watch()
        record_exchange(bytes.fromhex(exchanges[0][0]), intake.receive)  # the hub refuses a replayed request
        (device / "exchanges.json").write_text(json.dumps(exchanges, indent=1))
        save_capture(2, {5: toy.animal(toy.DEER)})
        bench.sent, bench.tamper = [], dead_link
        with bench.watching():
            until(lambda: any(request.reports for request in bench.requests()))
    (bench.outbox / "ballast").unlink(missing_ok=True)  # 8 MB of random bytes, which the agent writes again


def reset_owner(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=int(member.mtime), deep=False)


def main():
    root, scratch = SAMPLE_ROOT, SAMPLE_ROOT / "scratch"
    scratch.mkdir(parents=True)
    os.environ["SPOORKIT_HOME"] = str(scratch / "home")
    make_inputs(root / "inputs")
    make_packs(root / "packs", scratch)
    make_imports(root, scratch)
    for path in (root / "inputs").rglob("*"):
        os.utime(path, (INPUT_MTIME_S, INPUT_MTIME_S))
    make_project(root, scratch)
    make_device(root, scratch)
    spoorkit.back_up(root / "project", root / "backup.zip")
    for name, job in JOBS.items():
        (out := root / "results" / name).mkdir(parents=True)
        job(root, out)
    packs = [path for path in sorted((root / "packs").iterdir()) if path.is_dir() or path.suffix == ".spoorpack"]
    (root / "hashes.json").write_text(
        json.dumps({path.name: spoorkit.show_model(path).hash for path in packs}, indent=1)
    )
    shutil.rmtree(scratch)
    with tarfile.open(Path(__file__).with_name(f"{version('spoorkit')}.tar.xz"), "x:xz") as archive:
        archive.add(root, ".", filter=reset_owner)
    shutil.rmtree(root)


if __name__ == "__main__":
    main()
