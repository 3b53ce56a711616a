"""The size of a device's install, and its memory with footprint packs."""

import shutil
import subprocess
from collections import defaultdict

from PIL import Image

import spoorkit
from benchmarks.measure import VARIABLES, WORK, measure
from benchmarks.training import CROPS, TRACKS, cut_crops
from tests.field import rig
from tests.support.places import ROOT, SPOORKIT
from tests.support.services import free_port

HERE = WORK / "field-device"
PHONE_PIXELS = (4000, 3000)


def train(name, *arguments):
    if not (WORK / name).exists():
        measure(*SPOORKIT, "train", *arguments, "--effort", "quick", "--out", WORK / name)
    return WORK / name


def footprint_packs():
    """tracks5 names no individuals, so each photo's prints stand in for one. That sets the size, not the accuracy."""
    if not CROPS.exists():
        cut_crops()
    photos = defaultdict(list)
    for crop in sorted(CROPS.glob("train/*/*.png")):
        photos[crop.parent.name, crop.stem.rpartition("-")[0]].append(crop)
    for (family, photo), crops in photos.items():
        for crop in crops if len(crops) > 2 else ():
            (folder := WORK / "trails" / family / f"{family} {photo[-4:]}").mkdir(parents=True, exist_ok=True)
            shutil.copy(crop, folder)
    finder = train("prints-quick", "detector", TRACKS / "train", "--one-class", "print")
    both = "identifier", WORK / "trails", "--folders", "species/individual"
    return {
        "Species, individual": train("footprints", *both),
        "Finder, species, individual": train("footprints-found", *both, "--detector", finder),
    }


def install():
    venv = HERE / "venv"
    subprocess.run([ROOT / "deploy/install-device.sh", venv], check=True)
    assert not list(venv.glob("lib/*/site-packages/torch*"))
    files = [path.lstat() for path in venv.rglob("*")]
    print(f"Install: {sum(file.st_size for file in files) / 1e6:.0f} MB,", end=" ")
    print(f"{sum(512 * file.st_blocks for file in files) / 1e6:.0f} MB on the disk\n")
    return venv / "bin/spoorkit"


def main():
    shutil.rmtree(HERE, ignore_errors=True)
    packs, command, port = footprint_packs(), install(), free_port()
    spoorkit.create_project(project := HERE / "project")
    print("| Pack | Run | Seconds | Peak MB |\n|---|---|---|---|")
    with rig.hub(project, port):
        for number, (name, pack) in enumerate(packs.items()):
            config, camera, home = (HERE / f"{part}-{number}" for part in ("device.toml", "camera", "home"))
            spoorkit.add_device(project, name, hub=f"http://127.0.0.1:{port}", out=config)
            watch = command, "field", "watch", camera, "--config", config, "--once"
            VARIABLES["SPOORKIT_HOME"] = str(home)
            camera.mkdir()
            photos = iter(sorted(TRACKS.glob("test/*/*.jpg"))[number::2])

            def run(title, count, size, *options):
                for _, photo in zip(range(count), photos, strict=False):  # noqa: B023
                    with Image.open(photo) as image:
                        image.resize(size or image.size).save(camera / photo.name, quality=92)  # noqa: B023
                cost = measure(*watch, *options)  # noqa: B023
                print(f"| {name} | {title} | {cost.seconds:.1f} | {cost.peak_mb * 2**20 / 1e6:.0f} |", flush=True)  # noqa: B023

            run("First start, 5 photos", 5, None, "--model", pack)
            run("30 photos", 30, None, "--model", pack)
            run("10 photos of 12 megapixels", 10, PHONE_PIXELS, "--model", pack)
            spoorkit.assign_model(project, pack, [name])
            VARIABLES["SPOORKIT_HOME"] = str(home / "afresh")
            run("Fetched over the air and tried, 5 photos", 5, None, "--outbox", home / "second")


if __name__ == "__main__":
    main()
