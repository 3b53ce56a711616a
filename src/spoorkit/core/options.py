"""The choices that users make. Kept free of heavy imports, because `--help` reads them."""

from typing import Literal, NamedTuple

DEFAULT_MODEL = "speciesnet"
PROJECT_FILE = "spoorkit-project.json"
EVENT_GAP_S = 60.0
OCCASION_DAYS = 7
VIDEO_INTERVAL_S = 1.0
TRACKING_INTERVAL_S = 0.2
EXPECTED_NEW = 0.25
"""The share of queries that are taken to be of new animals, before looking."""
TRAIL_WIDTH_M = 0.6
RIDGES = "ridges"
"""Stands for the ridge filter where a pack for trails is asked for."""
DEFAULT_ENCODER = "facebook/dinov2-small"
FINE_ENCODER = "timm/resnet18.a1_in1k"
"""For small objects, masks and keypoints."""

Device = Literal["auto", "cpu", "cuda", "mps", "directml", "coreml", "onnx-cpu"]
PrecisionChoice = Literal["auto", "fp32", "bf16", "fp16", "int8"]
Policy = Literal["ensemble", "classifier"]
DateOrder = Literal["dmy", "mdy"]
ExportFormat = Literal[
    "csv",
    "geojson",
    "camtrap-dp",
    "megadetector",
    "occupancy",
    "capture-history",
    "captures",
    "detectors",
    "measurements",
    "surveys",
]
License = Literal["CC0-1.0", "CC-BY-4.0", "CC-BY-NC-4.0"]
"""The licences that GBIF accepts."""
SamplingDesign = Literal[
    "simpleRandom", "systematicRandom", "clusteredRandom", "experimental", "targeted", "opportunistic"
]
Effort = Literal["quick", "full"]
Loss = Literal["margin", "triplet", "pairwise"]
Subject = Literal["animal", "object"]
Viewpoint = Literal["auto", "side", "above"]
Animals = Literal["auto", "one", "each"]
Shade = Literal["light", "dark"]
LamenessMethod = Literal["default", "traits", "hbrnn", "hurnn", "dbrnn", "forest", "forest-network", "k-means"]
Pooling = Literal["photo", "folder", "event"]
Nesting = Literal["species/individual", "individual/trail"]
Role = Literal["viewer", "reviewer", "admin"]
"""Each may do all that the ones before it may."""
ResultFormat = Literal["csv", "megadetector"]


class ColumnNames(NamedTuple):
    """A table's own headings, where they are not the usual ones."""

    individual: str | None = None
    trail: str | None = None
    sex: str | None = None
    foot: str | None = None


USUAL_COLUMNS = ColumnNames()


class WalkColumns(NamedTuple):
    """The same for a table of clips."""

    clip: str | None = None
    animal: str | None = None
    score: str | None = None


USUAL_WALK_COLUMNS = WalkColumns()
