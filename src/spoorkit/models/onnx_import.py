"""Wrap an ONNX detector or classifier so that it meets the pack's contract, and try it."""

import ast
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from onnx import TensorProto

from spoorkit.core.boxes import WHOLE_IMAGE
from spoorkit.core.errors import SpoorkitError
from spoorkit.core.reporter import SILENT
from spoorkit.formats.cells import name_key, tidy
from spoorkit.formats.model_manifests import SCALINGS, ModelDescription
from spoorkit.media.photo import Pixels, resized
from spoorkit.models.classifier import Classifier
from spoorkit.models.detector import Detector
from spoorkit.models.engines.base import Network, Outputs
from spoorkit.models.engines.choose import choose_engine
from spoorkit.models.home import digest
from spoorkit.models.manifest import ClassifierStage, Cropping, DetectorStage
from spoorkit.models.onnx_graph import Graph, shown
from spoorkit.models.onnx_layouts import Trial, pack_outputs
from spoorkit.models.store import forget_compiled

_CAMERA_TRAP = {"animal": "animal", "person": "human", "human": "human", "vehicle": "vehicle"}
_QUERY_LAYOUTS = ("detr", "rtdetr", "rtdetr-topk")
# Nothing is known of how bf16 treats these networks, so they get the widest margins measured on real weights.
_DETECTOR_MARGIN, _CLASSIFIER_MARGIN = 0.6, 1.0
_MASK_SIDE = 64


@dataclass(frozen=True)
class _Input:
    name: str
    channels_first: bool
    width: int | None
    height: int | None


def completed(described: ModelDescription, graph: Graph) -> ModelDescription:
    """Fill in what the manifest leaves out from what Ultralytics' exporters store in the file."""
    own: tuple[str, ...] = ()
    with suppress(ValueError, SyntaxError, TypeError, LookupError, MemoryError, RecursionError):
        names = ast.literal_eval(graph.metadata["names"])
        own = tuple(tidy(str(names[number])) for number in range(len(names)))
    labels = described.labels or own
    if own and len(own) != len(labels):
        raise SpoorkitError(f"The manifest has {len(labels):,} labels, but the model names {len(own):,} classes.")
    if not labels:
        raise SpoorkitError('The model does not name its classes. List them in its manifest: labels = ["fox", "hare"]')
    stored: dict[str, Any] = {"licence": graph.metadata.get("license", "Its makers' terms.")}
    if (stride := graph.metadata.get("stride")) in ("8", "16", "32", "64", "128"):
        stored["stride"] = int(stride)
    if graph.metadata.get("task") == "classify":  # unlike most, these do not use ImageNet's mean and spread
        stored |= {"square": "cut"} | ({} if described.mean or described.std else {"normalise": "unit"})
    missing = {name: value for name, value in stored.items() if name not in described.model_fields_set}
    return described.model_copy(update=missing | {"labels": labels})


def is_for_camera_traps(categories: Sequence[str]) -> bool:
    return "animal" in categories and set(categories) <= set(_CAMERA_TRAP.values())


def import_detector(graph: Graph, described: ModelDescription, folder: Path) -> DetectorStage:
    entry, groups = _find_input(graph), _groups(described)
    stage = _detector_stage(described, entry, _size(graph, entry, described), tuple(groups))
    _feed(graph, entry, described, stage.shape or (None, None))
    # An odd number of strides shows up a stride that is too small, and a size that was frozen in by the export.
    strides = math.ceil(stage.long_side / stage.stride)
    picture = _picture(*stage.shape or (strides * stage.stride, (strides * 3 // 4 | 1) * stage.stride))
    hint = "" if stage.shape else " If it takes only some sizes, set stride = 64, or export it again with a fixed size."
    fractions = described.boxes == "fractions" if described.boxes else None
    trial = Trial(graph, _try(graph, picture, folder, hint), len(described.labels), fractions)
    graph.save(folder / stage.graph, pack_outputs(trial, described.layout, list(groups.values())))
    Detector(stage, _load(folder / stage.graph))(picture)
    return stage


def _detector_stage(
    described: ModelDescription, entry: _Input, size: tuple[int, int], categories: tuple[str, ...]
) -> DetectorStage:
    """What the manifest does not say follows the custom of the layout's family."""
    by_queries, is_detr = described.layout in _QUERY_LAYOUTS, described.layout == "detr"
    usually_stretched = by_queries and not (is_detr and not entry.width)
    stretch = described.fit == "stretch" if described.fit else usually_stretched
    fixed = bool(stretch or entry.width or entry.height)
    resample = described.resample or ("bilinear" if by_queries else "opencv")
    usual_iou = 0.45 if described.layout in ("yolov5", "yolov8") else 1.0
    # Camera-trap answers treat a faint box as a guess; elsewhere every trusted box is reported.
    least = dict.fromkeys(categories, described.min_score or (0.5 if by_queries else 0.25))
    if is_for_camera_traps(categories) and not described.min_score:  # as in the starter, DETR's faint people are noise
        least |= dict.fromkeys(["animal"] if by_queries else categories, 0.1)
    return DetectorStage(
        graph="detector.onnx",
        categories=categories,
        long_side=max(size),
        stride=1 if fixed else described.stride or (1 if is_detr else 32),
        shape=size if fixed else None,
        stretch=stretch,
        padding=described.padding,
        resample=None if resample == "opencv" else resample,
        nms_iou=usual_iou if described.nms_iou is None else described.nms_iou,
        trusted_from=least,
        subject=described.subject,
        rounding_margin=_DETECTOR_MARGIN,
    )


def import_classifier(graph: Graph, described: ModelDescription, folder: Path) -> ClassifierStage:
    """The stage's labels and taxonomy are left for the caller to write."""
    entry, count = _find_input(graph), len(described.labels)
    width, height = _size(graph, entry, described)
    if width != height:
        raise SpoorkitError(f"The classifier takes images of {width} x {height}. spoorkit needs a square input.")
    stage = ClassifierStage(
        graph="classifier.onnx",
        labels="labels.txt",
        taxonomy="taxonomy.txt",
        size=width,
        cropping=Cropping(
            square=described.square,
            margin_px=described.margin_px,
            keep=described.keep,
            resample=described.resample or "bilinear",
        ),
        subject=described.subject,
        rounding_margin=_CLASSIFIER_MARGIN,
    )
    _feed(graph, entry, described, (width, height))
    picture = _picture(width, height)
    graph.save(folder / stage.graph, pack_outputs(Trial(graph, _try(graph, picture, folder), count), "classifier", ()))
    Classifier(stage, _load(folder / stage.graph), count)(picture, WHOLE_IMAGE)
    return stage


def _groups(described: ModelDescription) -> dict[str, list[int]]:
    """The classes under each category. With no groups in the manifest, labels of one name make one category."""
    labels = described.labels
    numbers: dict[str, list[int]] = {}
    for number, label in enumerate(labels):
        numbers.setdefault(name_key(label), []).append(number)
    members = described.groups or {labels[own[0]]: (labels[own[0]],) for key, own in numbers.items() if key}
    if unknown := [label for own in members.values() for label in own if name_key(label) not in numbers]:
        raise SpoorkitError(f"The manifest puts '{unknown[0]}' into a group, but the model has no such label.")
    standard = all(name_key(name) in _CAMERA_TRAP for name in members)
    groups: dict[str, list[int]] = {}
    for name, own in members.items():
        category = _CAMERA_TRAP[name_key(name)] if standard else name
        groups[category] = sorted(
            {*groups.get(category, ()), *(at for label in own for at in numbers[name_key(label)])}
        )
    if not (groups and all(groups.values())):
        raise SpoorkitError("The manifest has an empty group, or only empty labels.")
    return groups


def _find_input(graph: Graph) -> _Input:
    for name, (_, shape) in graph.inputs.items():
        if len(shape) == 4 and 3 in (shape[1], shape[3]):
            if shape[0] not in (None, 1):
                raise SpoorkitError(f"The model takes {shape[0]} images at once. Export it with a batch size of 1.")
            first = shape[1] == 3
            return _Input(name, first, shape[2 + first], shape[1 + first])
    takes = " and ".join(shown(shape) for _, shape in graph.inputs.values()) or "nothing"
    raise SpoorkitError(f"The model takes {takes}, not a colour image (1 x 3 x height x width, or channels last).")


def _size(graph: Graph, entry: _Input, described: ModelDescription) -> tuple[int, int]:
    own = entry.width, entry.height
    if described.size:
        if any(side not in (None, given) for side, given in zip(own, described.size, strict=True)):
            raise SpoorkitError(
                f"The manifest gives the size {shown(described.size)}, but the model takes only {shown(own)} "
                "(width first)."
            )
        return described.size
    stored = [int(side) for side in re.findall(r"\d{1,5}", graph.metadata.get("imgsz", ""))]
    match own if any(own) else stored[::-1]:
        case (int(width), int(height)) if 16 <= min(width, height) <= max(width, height) <= 8192:
            return width, height
    raise SpoorkitError("Give the size that the model was trained at, 16 to 8192 pixels, in its manifest: size = 640")


def _feed(graph: Graph, entry: _Input, described: ModelDescription, size: tuple[int | None, int | None]) -> None:
    """Add the steps from the pack's `image` to the model's own inputs."""
    mean, spread = _scaling(described, graph.inputs[entry.name][0])
    image = graph.take_image(*size[::-1])
    pixels = graph("Cast", image, to=TensorProto.FLOAT)
    order, shape = slice(None, None, -1 if described.channels == "bgr" else 1), (1, 1, 1, 3)
    if entry.channels_first:
        pixels, shape = graph("Transpose", pixels, perm=[0, 3, 1, 2]), (1, 3, 1, 1)
    if described.channels == "bgr":
        pixels = graph("Gather", pixels, [2, 1, 0], axis=shape.index(3))
    if any(mean):
        pixels = graph("Sub", pixels, 255.0 * np.reshape(mean[order], shape))
    graph.feed(entry.name, graph("Mul", pixels, 1 / (255 * np.reshape(spread[order], shape))))
    for name, (_, sides) in graph.inputs.items():
        if name == "orig_target_sizes":  # RT-DETR's own export scales its boxes to this width and height
            graph.feed(name, graph("Gather", graph("Shape", image), [[2, 1]]))
        elif name == "pixel_mask":  # DETR scales the mask to its features, so any size will do
            graph.feed(name, graph("Expand", 1, [1, *(side or _MASK_SIDE for side in sides[1:])]))
        elif name != entry.name:
            raise SpoorkitError(f"The model needs a second input, '{name}', which spoorkit cannot give.")


def _scaling(described: ModelDescription, input_type: int) -> tuple[Sequence[float], Sequence[float]]:
    if input_type == TensorProto.UINT8:
        if described.mean or described.std or described.normalise not in (None, "none"):
            raise SpoorkitError('The model takes whole numbers from 0 to 255, so it needs normalise = "none".')
        return SCALINGS["none"]
    if described.mean or described.std:
        if described.normalise or not (described.mean and described.std):
            raise SpoorkitError("Give both mean and std in the manifest, or normalise alone.")
        if max(*map(abs, described.mean), *described.std) > 1:
            raise SpoorkitError("The manifest's mean and std are for pixels from 0 to 1. Divide them by 255.")
        return described.mean, described.std
    # These families have no custom, and a wrong guess would give wrong answers without any error.
    if not described.normalise and described.layout in ("classifier", "detr"):
        raise SpoorkitError(
            f"Say in the manifest how the model's pixels are scaled: normalise ({', '.join(SCALINGS)}), "
            "or mean and std."
        )
    return SCALINGS[described.normalise or "unit"]


def _try(graph: Graph, picture: Pixels, folder: Path, hint: str = "") -> Outputs:
    """The original outputs. Declared shapes are often missing or wrong, so only a run tells the layout."""
    path, names = folder / "trial.onnx", {f"spoorkit/trial{at}": name for at, name in enumerate(graph.outputs)}
    graph.save(path, names)
    try:
        outputs = _load(path)(picture[None])
    except SpoorkitError as error:
        problem = str(error).replace(str(path), "it").rstrip(".")
        raise SpoorkitError(f"The model failed its trial at {shown(picture.shape[1::-1])}. {problem}.{hint}") from error
    finally:
        forget_compiled(digest(path))
        path.unlink()
    return {name: outputs[ours] for ours, name in names.items()}


def _load(graph: Path) -> Network:
    return choose_engine("cpu", graph, SILENT).load(graph, "fp32")


def _picture(width: int, height: int) -> Pixels:
    return resized(np.random.default_rng(0).integers(0, 256, (12, 12, 3), np.uint8), width, height)
