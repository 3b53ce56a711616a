"""Imported and converted detectors beside their makers' own code, on real photos. Name families to run fewer."""

import json
import os
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np

import spoorkit
from benchmarks.measure import VARIABLES, WORK
from spoorkit.cameratrap.small_detectors import TREES, build_tree
from spoorkit.core.reporter import SILENT
from spoorkit.media.frames import read_still
from spoorkit.models.detector import Detector
from spoorkit.models.engines.choose import choose_engine
from spoorkit.models.manifest import DetectorStage
from spoorkit.models.pack import Pack
from tests.support.places import CAMERATRAP, PEERS, ROOT, run_peer

FAMILIES = ("yolov5", "ultralytics", "yolov9", "rtdetr", "detr")
PHOTOS = [CAMERATRAP / "ena24" / name for name in ("2480.jpg", "49.jpg", "8786.jpg")]
BEST, SIDE = 10, 320


def differences(pack, expected):
    """For each of the makers' best boxes, how far off the nearest of ours in its class is: score, then box."""
    stage = pack.stage(DetectorStage)
    detector = Detector(stage, choose_engine("cpu", pack.graphs[0], SILENT).load(pack.graphs[0], "fp32"))
    for photo, theirs in zip(PHOTOS, expected, strict=True):
        found = detector(read_still(str(photo), None))
        ours = np.array([[stage.categories.index(one.category), one.confidence, *one.box] for one in found])
        for row in sorted(theirs, key=lambda row: -row[1])[:BEST]:
            off = min(np.abs(ours - row), key=np.sum)
            yield off[0] + off[1], off[2:].max()


def packs(family, folder):
    for manifest in sorted(folder.glob("*.toml")):
        yield manifest.with_suffix(".onnx").name, spoorkit.add_model(manifest, name="imported", replace=True)
    for name, tree in TREES.items():
        if tree.package == family and tree.long_side == 640:
            with tempfile.TemporaryDirectory() as scratch, patch.dict(TREES, {name: tree._replace(long_side=SIDE)}):
                build_tree(name, folder / "detector.pt", Path(scratch), SILENT)
                yield f"pickle, as {name}", Pack.open(Path(scratch))


def main():
    paths = os.pathsep.join(str(PEERS / name) for name in ("megadetector", "detectors"))
    os.environ.update(VARIABLES, PYTHONPATH=paths, YOLO_CONFIG_DIR=str(WORK), YOLO_AUTOINSTALL="false")
    print("| Family | From | Boxes | Largest difference in score | In a box, as a share of the photo |")
    for family in sys.argv[1:] or FAMILIES:
        folder = WORK / "imported" / family
        if not (folder / "expected.json").exists():
            run_peer(ROOT / "tests/peers/make_detectors.py", family, folder, *PHOTOS)
        expected = json.loads((folder / "expected.json").read_text())
        for source, pack in packs(family, folder):
            scores, boxes = np.transpose(list(differences(pack, expected)))
            print(f"| {family} | {source} | {len(scores)} | {scores.max():.4f} | {boxes.max():.4f} |", flush=True)


if __name__ == "__main__":
    main()
