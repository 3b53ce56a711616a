"""A pack's manifest, `pack.json`.

Every graph takes one `image`: uint8 RGB, 1 x height x width x 3. Scaling and normalising are inside it.
"""

import re
from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, FiniteFloat, model_validator

from spoorkit.core.limits import MAX_KEYPOINTS, MAX_PACK_FILES
from spoorkit.core.observations import Detection
from spoorkit.core.options import LamenessMethod, Subject
from spoorkit.core.stored_model import StoredModel
from spoorkit.models.manifest_hash import hash_manifest

FORMAT_VERSION = 1
NAME_PATTERN = r"^[A-Za-z0-9]([A-Za-z0-9._-]{0,98}[A-Za-z0-9])?$"

Name = Annotated[str, Field(pattern=NAME_PATTERN)]
Side = Annotated[int, Field(ge=16, le=8192)]
Share = Annotated[float, Field(ge=0, le=1)]
Filter = Literal["nearest", "bilinear", "bicubic", "lanczos"]
Level = Annotated[int, Field(ge=0, le=255)]


def pack_name(title: str, otherwise: str) -> str:
    """The nearest name that a pack may have."""
    return re.sub(r"[^A-Za-z0-9._-]+", "-", title)[:100].strip("._-") or otherwise


class _Section(StoredModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class _Stage(_Section):
    graph: Name = Field(alias="graph")
    rounding_margin: float = Field(0.15, ge=0, le=10, alias="rounding_margin")
    """How far bf16 is known to move this stage's scores, in log-odds. Closer calls are run again in fp32."""
    subject: Subject = Field("animal", alias="subject")
    """The kind of the labels that are not taxa."""


class Resolution(_Section):
    """The scale at which a stage learnt to see the ground."""

    scale: float = Field(1.0, ge=0.001, le=16, alias="scale")
    """What a picture is enlarged by, where its resolution or `pixel_m` is not known."""
    pixel_m: float | None = Field(None, ge=1e-5, le=1e5, alias="pixel_m")
    """The size on the ground of a pixel of the network's input."""
    bands: tuple[int, ...] = Field((), alias="bands")
    """Those of a raster that the user chose for training."""
    least_span: FiniteFloat = Field(0.0, ge=0, alias="least_span")
    """For thermal rasters: the smallest range of values that training stretched from black to white."""
    median_value: FiniteFloat | None = Field(None, alias="median_value")
    """For thermal rasters: the median value of the labelled frames, by which their units are recognised."""

    def in_words(self) -> str:
        return f"{100 * self.pixel_m:.3g} cm a pixel" if self.pixel_m else f"pictures scaled by {self.scale:g}"


class CountError(_Section):
    true_per_counted: tuple[FiniteFloat, FiniteFloat] = Field(alias="true_per_counted")
    """On validation, the 95% interval of the true count over the pack's."""
    variance_each: float = Field(ge=0, le=1e9, alias="variance_each")
    """What misses and false finds add to a count's variance, for each object counted."""


class Counting(_Section):
    """For a detector that looks at a picture in tiles, at a fixed scale."""

    resolution: Resolution = Field(Resolution(), alias="resolution")
    reach: int = Field(ge=0, le=1024, alias="reach")
    """Pixels farther than this from an object do not change what is said of it."""
    object_px: float = Field(gt=0, le=1024, alias="object_px")
    """An object's usual size in the network's input."""
    points: bool = Field(False, alias="points")
    """It learnt from points, so it gives no sizes."""
    errors: dict[str, CountError] = Field({}, alias="errors")
    """By category, where validation had enough of it."""

    def size_px(self, pixel_m: tuple[float, float] | None) -> float:
        """An object's usual size in an image whose pixels are that large on the ground."""
        trained = self.resolution
        return self.object_px * (trained.pixel_m / max(pixel_m) if trained.pixel_m and pixel_m else 1 / trained.scale)


class DetectorStage(_Stage):
    """Gives `boxes` (1 x N x 4: centre and size, in input pixels) and `scores` (1 x N x categories)."""

    role: Literal["detector"] = Field("detector", alias="role")
    categories: tuple[str, ...] = Field(min_length=1, alias="categories")
    long_side: Side = Field(alias="long_side")
    """The image is scaled until its longer side is this."""
    stride: int = Field(1, ge=1, le=256, alias="stride")
    """Then it is centred on grey, to a multiple of this."""
    shape: tuple[Side, Side] | None = Field(None, alias="shape")
    """The width and height of a graph that takes only one size. The image is fitted into that instead."""
    stretch: bool = Field(False, alias="stretch")
    """The image fills `shape`, whatever its own proportions."""
    padding: tuple[Level, Level, Level] = Field((114, 114, 114), alias="padding")
    min_confidence: Share = Field(0.01, alias="min_confidence")
    nms_iou: Share = Field(0.45, alias="nms_iou")
    max_boxes: int | None = Field(300, ge=1, alias="max_boxes")
    smooth_scaling: bool = Field(False, alias="smooth_scaling")
    """Average when shrinking, where MegaDetector samples."""
    resample: Filter | None = Field(None, alias="resample")
    """Or scale with one of Pillow's filters."""
    merge_overlaps: bool = Field(False, alias="merge_overlaps")
    """Overlapping boxes become their weighted mean, under the best one's category."""
    trusted_from: dict[str, Share] = Field({}, alias="trusted_from")
    """By category, the confidence below which a box is not worth an answer; 0.1 where not given."""
    counting: Counting | None = Field(None, alias="counting")
    """With this, a picture is not scaled to `long_side` but cut into tiles of about that size."""

    def least_trusted(self, category: str) -> float:
        return self.trusted_from.get(category, 0.1)

    def trusts(self, detection: Detection) -> bool:
        return detection.confidence >= self.least_trusted(detection.category)


class Cropping(_Section):
    """How an imported classifier's makers turn a box into its input."""

    square: Literal["stretch", "cut", "grow"] = Field("stretch", alias="square")
    margin_px: int = Field(0, ge=0, le=10_000, alias="margin_px")
    keep: float = Field(1.0, ge=0.1, le=1, alias="keep")
    """The share of each side that is left after scaling, in the middle."""
    resample: Filter | Literal["opencv"] = Field("bilinear", alias="resample")


class ClassifierStage(_Stage):
    """Gives `logits` (1 x labels) for a square image; a trained one also its `familiarity` (1 x 1)."""

    role: Literal["classifier"] = Field("classifier", alias="role")
    size: Side = Field(alias="size")
    view: Literal["box", "centre_band", "subject"] = Field("box", alias="view")
    cropping: Cropping | None = Field(None, alias="cropping")
    """For the view `box`, in place of SpeciesNet's way."""
    labels: Name = Field(alias="labels")
    """A file with one label for each logit."""
    taxonomy: Name = Field(alias="taxonomy")
    geofence: Name | None = Field(None, alias="geofence")
    familiar_from: FiniteFloat | None = Field(None, alias="familiar_from")
    """Below this familiarity, an image is unlike those that the stage was trained on."""
    covers: tuple[str, ...] = Field((), alias="covers")
    """In a second classifier: the ids of the first one's labels that this one knows better."""
    knows_empty_frames: bool = Field(False, alias="knows_empty_frames")
    """It was trained on frames with no trusted box too, blank ones among them, so it is shown those."""
    patch_px: float | None = Field(None, ge=1, le=1e5, alias="patch_px")
    """The usual side of the pictures that it learnt from."""
    patch_m: float | None = Field(None, ge=1e-4, le=1e7, alias="patch_m")
    """The same on the ground, where known."""

    @property
    def trained_here(self) -> bool:
        """Made by `spoorkit train`, so its scores are calibrated and it knows only its own classes."""
        return self.view == "subject"


class SegmenterStage(_Stage):
    """Gives `chances` (1 x height x width), that each pixel is in the mask."""

    role: Literal["segmenter"] = Field("segmenter", alias="role")
    resolution: Resolution = Field(Resolution(), alias="resolution")
    stride: int = Field(ge=1, le=256, alias="stride")
    """An input's sides are multiples of this."""
    reach: int = Field(ge=0, le=1024, alias="reach")
    width_px: float = Field(gt=0, le=1e4, alias="width_px")
    """The usual width of a trail in the network's input."""
    threshold: Share = Field(0.5, alias="threshold")


class Matching(_Section):
    """Weights that turn a comparison into the log-odds that two sets of sightings show one animal."""

    likeness: FiniteFloat = Field(alias="likeness")
    distance: FiniteFloat = Field(0.0, alias="distance")
    keypoints: FiniteFloat = Field(0.0, ge=0, alias="keypoints")
    offset: FiniteFloat = Field(0.0, alias="offset")
    census_cut: FiniteFloat = Field(0.0, alias="census_cut")
    """The log-odds down to which a census joins trails."""
    census_error: float = Field(0.0, ge=0, le=100, alias="census_error")
    """On validation, nine head counts in ten were within this share of the truth."""


class EmbedderStage(_Stage):
    """Gives an `embedding` (1 x N) for a square image."""

    role: Literal["embedder"] = Field("embedder", alias="role")
    size: Side = Field(alias="size")
    matching: Matching = Field(alias="matching")


class PoseStage(_Stage):
    """Gives `maps` (1 x points + 1 x rows x columns): logits for each point's place, then for animals' middles."""

    role: Literal["pose"] = Field("pose", alias="role")
    points: tuple[str, ...] = Field(min_length=1, max_length=MAX_KEYPOINTS, alias="points")
    shape: tuple[tuple[FiniteFloat, FiniteFloat], ...] = Field(alias="shape")
    """Each point's usual place in a close view, in pixels from the view's middle."""
    width: Side = Field(alias="width")
    height: Side = Field(alias="height")
    """Of a close view."""
    turns: bool = Field(False, alias="turns")
    """Animals point any way, as from above, so a close view is turned with its animal."""
    twins: tuple[int, ...] = Field(alias="twins")
    """For each point, the one that it becomes in a mirror."""
    search_side: Side = Field(alias="search_side")
    """A picture is searched with its longer side scaled to this."""
    search_scale: float = Field(gt=0.01, le=1, alias="search_scale")
    """The size of an animal there, as a share of its size in a close view."""
    bones: tuple[tuple[int, int], ...] = Field((), alias="bones")
    several: bool = Field(False, alias="several")
    """The labelled pictures showed several animals at once."""

    @model_validator(mode="after")
    def _parts_fit_the_points(self) -> Self:
        every = list(range(len(self.points)))
        if len(set(self.points)) != len(self.shape) or sorted(self.twins) != every or len(self.shape) != len(every):
            raise ValueError("the points need different names, and each a place and a twin")
        if not {end for bone in self.bones for end in bone} <= set(every):
            raise ValueError("a bone ends at no point")
        return self


class LamenessStage(_Section):
    """Scores a walk from its poses, with no graph."""

    role: Literal["lameness"] = Field("lameness", alias="role")
    weights: Name = Field(alias="weights")
    method: LamenessMethod = Field(alias="method")
    lame_from: FiniteFloat | None = Field(None, alias="lame_from")
    """The lowest score that counts as lame. None where it learnt without scores."""
    skeleton: dict[str, str] = Field({}, alias="skeleton")
    """The skeleton file that it was trained with, if any."""


class MeasurementStage(_Section):
    """Embeds a row of a table, with no graph."""

    role: Literal["measurements"] = Field("measurements", alias="role")
    weights: Name = Field(alias="weights")
    columns: tuple[str, ...] = Field(min_length=1, alias="columns")
    matching: Matching = Field(alias="matching")


GraphStage = DetectorStage | SegmenterStage | PoseStage | ClassifierStage | EmbedderStage
Stage = Annotated[GraphStage | LamenessStage | MeasurementStage, Field(discriminator="role")]
Task = Literal["cameratrap", "classification", "detection", "identification", "lameness", "pose", "segmentation"]
_NEEDED_ROLES: dict[Task, tuple[str, ...]] = {
    "cameratrap": ("detector",),
    "classification": ("classifier",),
    "detection": ("detector",),
    "identification": ("embedder", "measurements"),
    "lameness": ("lameness",),
    "pose": ("pose",),
    "segmentation": ("segmenter",),
}


def files_of(stage: Stage) -> list[str]:
    """The names of the pack's files that a stage uses."""
    stored = stage.model_dump()
    return [stored[key] for key in ("graph", "weights", "labels", "taxonomy", "geofence") if stored.get(key)]


class Manifest(_Section):
    format_version: Literal[1] = Field(1, alias="format_version")
    name: Name = Field(alias="name")
    task: Task = Field(alias="task")
    version: str = Field(alias="version")
    description: str = Field(alias="description")
    licence: str = Field(alias="licence")
    source: str = Field(alias="source")
    source_digest: str = Field("", alias="source_digest")
    """Identifies the files that the pack was converted from."""
    stages: dict[Name, Stage] = Field(min_length=1, alias="stages")
    """In the order in which they run."""
    scores: dict[str, FiniteFloat] = Field({}, alias="scores")
    files: dict[Name, Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]] = Field(
        max_length=MAX_PACK_FILES, alias="files"
    )
    """The SHA-256 of each file."""

    @model_validator(mode="after")
    def _has_what_its_task_needs(self) -> Self:
        roles = _NEEDED_ROLES[self.task]
        if not any(stage.role in roles for stage in self.stages.values()):
            raise ValueError(f"the task {self.task} needs a stage with the role {' or '.join(roles)}")
        for stage in self.stages.values():
            if unlisted := [name for name in files_of(stage) if name not in self.files]:
                raise ValueError(f"a stage uses {unlisted[0]}, which is not under 'files'")
        return self

    @property
    def hash(self) -> str:
        """Names what the pack computes, whatever the pack is called."""
        return hash_manifest(self.model_dump(mode="json"))
