"""MegaDetector v1000 and the MIT and Apache builds of v6: where they come from, and how they are run."""

import hashlib
from pathlib import Path
from typing import NamedTuple

from spoorkit.cameratrap.answers import CATEGORY_TAXA
from spoorkit.cameratrap.speciesnet_pack import LIBRARIES
from spoorkit.core.observations import PLAUSIBLE_BOX
from spoorkit.core.reporter import Reporter
from spoorkit.models.converter import convert
from spoorkit.models.download import mirror
from spoorkit.models.manifest import DetectorStage
from spoorkit.models.pack import Pack


class Tree(NamedTuple):
    """A member of the v1000 family, which its author publishes only as a pickle."""

    architecture: str
    package: str
    long_side: int
    stride: int
    code_licence: str
    md5: str


class ZooModel(NamedTuple):
    """An ONNX build in sparrow-engine's zoo, which brings its own manifest."""

    id: str
    architecture: str
    licence: str


# Sizes are from the release notes, and checksums from the megadetector package, 10.0.28.
TREES = {
    "md1000-redwood": Tree("YOLOv5x6", "yolov5", 1280, 64, "GPL", "74474b3aec9cf1a990da38b37ddf9197"),
    "md1000-cedar": Tree("YOLOv9c", "yolov9", 640, 32, "GPL", "3d6472c9b95ba687b59ebe255f7c576b"),
    "md1000-larch": Tree("YOLO11l", "ultralytics", 640, 32, "AGPL", "cab94ebd190c2278e12fb70ffd548b6d"),
    "md1000-sorrel": Tree("YOLO11s", "ultralytics", 960, 32, "AGPL", "4339a2c8af7a381f18ded7ac2a4df03e"),
    "md1000-spruce": Tree("YOLOv5s", "yolov5", 640, 32, "GPL", "1c9d1d2b3ba54931881471fdd508e6f2"),
}
ZOO = {
    "mdv6-mit-yolov9-c": ZooModel("MDV6-mit-yolov9-c", "compact YOLOv9", "MIT"),
    "mdv6-mit-yolov9-e": ZooModel("MDV6-mit-yolov9-e", "large YOLOv9", "MIT"),
    "mdv6-apa-rtdetr-c": ZooModel("MDV6-apa-rtdetr-c", "compact RT-DETR", "Apache-2.0"),
    "mdv6-apa-rtdetr-e": ZooModel("MDV6-apa-rtdetr-e", "large RT-DETR", "Apache-2.0"),
}
_PACKAGES = {
    "yolov5": LIBRARIES,
    # It imports pkg_resources without asking for it.
    "yolov9": {"yolov9": "yolov9pip==0.0.4", "pkg_resources": "setuptools<82", "cv2": LIBRARIES["cv2"]},
    "ultralytics": {"ultralytics": "ultralytics==8.4.190", "cv2": LIBRARIES["cv2"]},
}
_V1000_THRESHOLD = 0.3  # the lower end of the range that the release notes suggest
_RELEASE = "https://github.com/agentmorris/MegaDetector/releases/download/v1000.0"
_ZOO_RECORD = "https://zenodo.org/records/22018132/files"


def url_of(name: str) -> str:
    if name in TREES:
        return f"{mirror('MD_MODEL_URL_BASE', _RELEASE)}/md_v1000.0.0-{name.removeprefix('md1000-')}.pt"
    return f"{mirror('SPOORKIT_ZOO_URL', _ZOO_RECORD)}/camera_trap__detector__{ZOO[name].id}.zip"


def get_detection_threshold(pack: Pack) -> float:
    """Return the confidence above which a box stands without a classifier. The v1000 models score higher than v5."""
    return _V1000_THRESHOLD if pack.manifest.source.startswith("md_v1000.") else PLAUSIBLE_BOX


def tree_in(pickle: Path) -> str | None:
    """Which of the family a file is, by its checksum."""
    with pickle.open("rb") as content:
        md5 = hashlib.file_digest(content, "md5").hexdigest()
    return next((name for name, tree in TREES.items() if tree.md5 == md5), None)


def build_tree(name: str, pickle: Path, folder: Path, reporter: Reporter) -> None:
    """This runs the code in the pickle, so check it against the author's checksum first."""
    tree = TREES[name]
    convert("spoorkit.models.convert.yolo", _PACKAGES[tree.package], [tree.package, pickle, folder], reporter)
    stage = DetectorStage(
        graph="detector.onnx", categories=tuple(CATEGORY_TAXA), long_side=tree.long_side, stride=tree.stride
    )
    Pack.seal(
        folder,
        name=name,
        task="cameratrap",
        version="1000.0.0",
        description=f"MegaDetector v1000 ({tree.architecture}): animal, human or vehicle.",
        licence=f"Its maker's terms; the code that it was made to run with is {tree.code_licence}.",
        source=url_of(name).rsplit("/", 1)[-1],
        stages={"detector": stage},
    )
