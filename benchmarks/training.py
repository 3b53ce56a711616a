"""Train on each public set as a user would, and score on its fixed test split: training.py [CASE:EFFORT...]."""

import csv
import json
import os
import shutil
import sys

from PIL import Image

from benchmarks.measure import VARIABLES, WORK, fresh, measure
from tests.support.places import DATA, SPOORKIT

TRACKS = DATA / "individuals/tracks5"
CROPS = WORK / "tracks5-crops"
# The kind of model, the folder with train and test, and further options.
CASES = {
    "tracks5-crops": ("classifier", CROPS),
    "tracks5": ("classifier", TRACKS),
    "patches": ("classifier", DATA / "detection/patches"),
    "nacti": ("classifier", DATA / "cameratrap/nacti", "--detector", "starter"),
    "cowfaces": ("identifier", DATA / "individuals/cowfaces"),
    "cheetah": ("identifier", DATA / "individuals/fit/cheetah"),
    "puma": ("identifier", DATA / "individuals/fit/puma"),
    "pets": ("detector", DATA / "detection/pets_voc"),
    "dogs": ("detector", DATA / "detection/dogs_csv"),
    "vehicles": ("detector", DATA / "detection/vehicles_coco"),
    "sheep": ("detector", DATA / "detection/sheep_thermal_yolo"),
    "roads": ("segmenter", DATA / "detection/roads"),
    "prints": ("detector", TRACKS, "--one-class", "print"),
    "prints-named": ("classifier", TRACKS, "--boxes", TRACKS / "boxes.csv", "--detector", WORK / "prints-quick"),
}


def cut_crops():
    with (TRACKS / "boxes.csv").open() as table:
        for number, row in enumerate(csv.DictReader(table)):
            x, y, width, height = (float(row[name]) for name in ("cx", "cy", "w", "h"))
            target = CROPS / row["file"].replace(".jpg", f"-{number}.png")
            target.parent.mkdir(parents=True, exist_ok=True)
            with Image.open(TRACKS / row["file"]) as photo:
                corners = (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
                photo.crop([round(share * side) for share, side in zip(corners, photo.size * 2, strict=True)]).save(
                    target
                )


def split(folder, name):
    return folder / name if (folder / name).is_dir() else folder / f"{name}.csv"


def frames_right(pack, folder):
    """Through `run`, which also looks at neighbouring frames, as `evaluate` does not."""
    out = fresh("frames.csv")
    measure(*SPOORKIT, "run", folder, "--model", pack, "--out", out)
    with out.open(encoding="utf-8") as stream:
        first = {row["file"]: row["label"] for row in reversed(list(csv.DictReader(stream)))}
    return {"frames_right": sum(name.startswith(f"{label}/") for name, label in first.items()) / len(first)}


def main(*chosen):
    os.environ.update(VARIABLES)
    if not CROPS.exists():
        cut_crops()
    print("| Case | Effort | Seconds | Peak MB | Test scores |\n|---|---|---|---|---|")
    for one in chosen or (f"{case}:{effort}" for case in CASES for effort in ("quick", "full")):
        case, effort = one.split(":")
        kind, folder, *options = CASES[case]
        pack, scored = WORK / f"{case}-{effort}", WORK / f"{case}-{effort}-scores"
        if "starter" in options:
            measure(*SPOORKIT, "models", "add", "starter")
        shutil.rmtree(WORK / "home/cache/training", ignore_errors=True)  # so that no cached feature flatters the time
        cost = measure(*SPOORKIT, "train", kind, split(folder, "train"), "--out", pack, "--effort", effort, *options)
        if case == "nacti":
            scores = frames_right(pack, split(folder, "test"))
        else:
            measure(*SPOORKIT, "evaluate", pack, split(folder, "test"), "--out", scored)
            scores = json.loads((scored / "metrics.json").read_text())
        shown = ", ".join(f"{name} {value:.3f}" for name, value in scores.items() if isinstance(value, float))
        print(f"| {case} | {effort} | {cost.seconds:.0f} | {cost.peak_mb:.0f} | {shown} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
