"""The TOML file that describes an ONNX model: our own short one, or sparrow-engine's `manifest.toml`."""

import difflib
import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, FiniteFloat, ValidationError

from spoorkit.core.errors import SpoorkitError
from spoorkit.core.limits import MAX_LABELS, MAX_MANIFEST_BYTES
from spoorkit.core.options import Subject
from spoorkit.core.stored_model import StoredModel
from spoorkit.formats.cells import name_key, tidy
from spoorkit.formats.documents import read_toml
from spoorkit.formats.files import first_problem
from spoorkit.formats.model_labels import read_labels

SHARED_NAME = "manifest.toml"
Layout = Literal["yolov5", "yolov8", "end-to-end", "detr", "rtdetr", "rtdetr-topk", "classifier"]
Triple = tuple[FiniteFloat, FiniteFloat, FiniteFloat]
# The mean and the spread of each channel, on a scale of 0 to 1.
SCALINGS: dict[str, tuple[Triple, Triple]] = {
    "unit": ((0, 0, 0), (1, 1, 1)),
    "imagenet": ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    "symmetric": ((0.5, 0.5, 0.5), (0.5, 0.5, 0.5)),
    "none": ((0, 0, 0), (1 / 255, 1 / 255, 1 / 255)),
}
_LAYOUT_NAMES = {layout.replace("-", ""): layout for layout in get_args(Layout)} | {
    **dict.fromkeys(("yolov9", "yolo11", "yolov11", "yolo12"), "yolov8"),
    **dict.fromkeys(("yolov10", "yolo26", "yoloe2e"), "end-to-end"),
    "megadetv5a": "yolov5",
    "softmax": "classifier",
}
_SPELLINGS = {"normalize": "normalise", "license": "licence", "names": "labels", "classes": "labels"}
_FAINTEST_BOX = 0.01
_FOR_DETECTORS = ("fit", "padding", "stride", "boxes", "min_score", "nms_iou", "groups")
_FOR_CLASSIFIERS = ("square", "margin_px", "keep", "taxa")


def _word(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _layout(value: object) -> object:
    return _LAYOUT_NAMES.get(re.sub(r"[\W_]", "", str(value).lower()), value)


def _pair(value: object) -> object:
    return value if isinstance(value, list | tuple) else (value, value)


def _triple(value: object) -> object:
    return value if isinstance(value, list | tuple) else (value,) * 3


_Word = BeforeValidator(_word)
_Side = Annotated[int, Field(ge=16, le=8192)]
_Level = Annotated[int, Field(ge=0, le=255)]
_Spread = Annotated[FiniteFloat, Field(ge=0.001)]


class ModelDescription(StoredModel):
    """What an ONNX file does not say about itself. None leaves a setting to the graph, or to its layout's custom."""

    model_config = ConfigDict(extra="forbid", frozen=True, str_strip_whitespace=True, coerce_numbers_to_str=True)

    layout: Annotated[Layout, BeforeValidator(_layout)] = Field(alias="layout")
    file: str = Field("", alias="file")
    sha256: Annotated[str, _Word] = Field("", alias="sha256")
    labels: tuple[Annotated[str, AfterValidator(tidy)], ...] = Field((), max_length=MAX_LABELS, alias="labels")
    """In the order of the graph's classes."""
    size: Annotated[tuple[_Side, _Side], BeforeValidator(_pair)] | None = Field(None, alias="size")
    """Width and height."""
    normalise: Annotated[Literal["unit", "imagenet", "symmetric", "none"], _Word] | None = Field(
        None, alias="normalise"
    )
    mean: Annotated[Triple, BeforeValidator(_triple)] | None = Field(None, alias="mean")
    std: Annotated[tuple[_Spread, _Spread, _Spread], BeforeValidator(_triple)] | None = Field(None, alias="std")
    channels: Annotated[Literal["rgb", "bgr"], _Word] = Field("rgb", alias="channels")
    resample: Annotated[Literal["nearest", "bilinear", "bicubic", "lanczos", "opencv"], _Word] | None = Field(
        None, alias="resample"
    )
    subject: Annotated[Subject, _Word] = Field("animal", alias="subject")

    fit: Annotated[Literal["letterbox", "stretch"], _Word] | None = Field(None, alias="fit")
    padding: Annotated[tuple[_Level, _Level, _Level], BeforeValidator(_triple)] = Field(
        (114, 114, 114), alias="padding"
    )
    stride: int | None = Field(None, ge=1, le=256, alias="stride")
    boxes: Annotated[Literal["pixels", "fractions"], _Word] | None = Field(None, alias="boxes")
    min_score: float | None = Field(None, ge=_FAINTEST_BOX, le=1, alias="min_score")
    nms_iou: float | None = Field(None, ge=0, le=1, alias="nms_iou")
    groups: dict[str, tuple[str, ...]] = Field({}, alias="groups")
    """New classes, each made of some of the labels. The others are dropped."""

    square: Annotated[Literal["stretch", "cut", "grow"], _Word] = Field("stretch", alias="square")
    margin_px: int = Field(0, ge=0, le=10_000, alias="margin_px")
    keep: float = Field(1.0, ge=0.1, le=1, alias="keep")
    taxa: str = Field("", alias="taxa")

    name: str = Field("", alias="name")
    version: str = Field("", alias="version")
    description: str = Field("", alias="description")
    licence: str = Field("", alias="licence")


def find_manifest(path: Path) -> Path | None:
    """The manifest that `path` is, lies beside or holds."""
    if path.is_dir():
        if (path / SHARED_NAME).is_file():
            return path / SHARED_NAME
        found = _ending_in(path, ".toml")
        return found[0] if len(found) == 1 and _ending_in(path, ".onnx") else None
    if not path.is_file():
        return None
    if path.suffix.lower() == ".onnx":
        for manifest in (path.with_suffix(".toml"), path.with_name(SHARED_NAME)):
            if manifest.is_file() and graph_file(manifest, read_description(manifest)) == path.resolve():
                return manifest
        raise SpoorkitError(
            f"{path} needs a manifest. Write {path.with_suffix('.toml').name} beside it, with at least a line such as "
            f'layout = "yolov8". The manual\'s page on ONNX models describes them all: {", ".join(get_args(Layout))}.'
        )
    return path if path.suffix.lower() == ".toml" else None


def read_description(manifest: Path) -> ModelDescription:
    """With the names of the labels, where the manifest lists them or names their file."""
    what = "a model's manifest"
    try:
        values = _keyed(read_toml(manifest, what, MAX_MANIFEST_BYTES))
        return ModelDescription(**(_from_sparrow if "preprocessing" in values else _from_ours)(manifest, values))
    except ValueError as error:
        problem = first_problem(error) if isinstance(error, ValidationError) else error
        raise SpoorkitError(f"{manifest} is not {what}: {problem}") from None


def graph_file(manifest: Path, described: ModelDescription) -> Path:
    graphs = _ending_in(manifest.parent, ".onnx")
    graphs = [graph for graph in graphs if graph.stem == manifest.stem] or graphs
    if not described.file and len(graphs) != 1:
        raise SpoorkitError(f'{manifest} lies beside {len(graphs)} ONNX files. Name one in it: file = "model.onnx"')
    return file_beside(manifest, described.file or graphs[0].name)


def file_beside(owner: Path, name: str) -> Path:
    """A file that `owner` names. A model from elsewhere must not be able to read the user's other files."""
    folder = owner.parent.resolve()
    path = folder / name.replace("\\", "/")
    with suppress(OSError, RuntimeError, ValueError):  # a name that no file can have, or a loop of links
        # The name is judged first, since on Windows even resolving //host/share reaches out to that host.
        if not path.is_relative_to(folder) or not (path := path.resolve()).is_relative_to(folder):
            raise SpoorkitError(f"{owner} names {name!r}, which is outside its own folder. Copy it into that folder.")
        if path.is_file():
            return path
    raise SpoorkitError(f"{owner} names {name!r}, which is not in its folder.")


def _ending_in(folder: Path, suffix: str) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.suffix.lower() == suffix and path.name[0] != ".")


def _keyed(values: dict[str, Any]) -> dict[str, Any]:
    keyed = {_SPELLINGS.get(key := name.lower().replace("-", "_"), key): value for name, value in values.items()}
    if len(keyed) < len(values):
        raise ValueError("a setting is given twice, in different spellings")
    return keyed


def _from_ours(manifest: Path, values: dict[str, Any]) -> dict[str, Any]:
    """A setting that is misspelt, or would have no effect, is refused."""
    role = "classifier" if _layout(values.get("layout")) == "classifier" else "detector"
    for key in values:
        if key not in ModelDescription.get_stored_keys():
            close = difflib.get_close_matches(key, ModelDescription.get_stored_keys(), n=1)
            raise ValueError(f"'{key}' is not a setting" + (f". Did you mean '{close[0]}'?" if close else ""))
        if key in (_FOR_DETECTORS if role == "classifier" else _FOR_CLASSIFIERS):
            raise ValueError(f"'{key}' is not a setting for a {role}")
    if isinstance(values.get("labels"), str):
        values["labels"] = read_labels(file_beside(manifest, values["labels"]))
    return values


class _SparrowInput(StoredModel):
    method: Literal["letterbox", "resize", "resize_crop"] = Field(alias="method")
    input_size: tuple[_Side, _Side] = Field(alias="input_size")
    normalization: Literal["unit", "imagenet", "none"] = Field(alias="normalization")
    pad_value: float = Field(0.0, ge=-1000, le=1000, alias="pad_value")
    channel_order: str = Field("rgb", alias="channel_order")
    interpolation: str = Field("bilinear", alias="interpolation")
    pre_crop_square: bool = Field(False, alias="pre_crop_square")
    resize_size: tuple[_Side, _Side] | None = Field(None, alias="resize_size")
    resize_mode: Literal["exact", "shorter_side"] = Field("exact", alias="resize_mode")


class _SparrowOutput(StoredModel):
    method: str = Field(alias="method")
    confidence_threshold: float | None = Field(None, ge=0, le=1, alias="confidence_threshold")
    iou_threshold: float | None = Field(None, alias="iou_threshold")


class _Sparrow(StoredModel):
    model: dict[str, Any] = Field(alias="model")
    inference: dict[str, Any] = Field({}, alias="inference")
    postprocessing: _SparrowOutput = Field(alias="postprocessing")
    labels: dict[str, str] = Field({}, alias="labels")
    crop: dict[str, Any] = Field({}, alias="crop")


def _from_sparrow(manifest: Path, values: dict[str, Any]) -> dict[str, Any]:
    theirs = _Sparrow(**values)
    model, after = theirs.model, theirs.postprocessing
    for setting, value, supported in (
        ("format", model.get("format"), ["onnx"]),
        ("strategy", theirs.inference.get("strategy", "single"), ["single"]),
        ("method", after.method, ["yolo_e2e", "megadet_v5a", "rtdetr_topk", "softmax"]),
    ):
        if value not in supported:
            raise SpoorkitError(f"{manifest} has the {setting} {value!r}. spoorkit runs only {', '.join(supported)}.")
    before = _SparrowInput.model_validate(values["preprocessing"])
    if before.method == ("letterbox" if after.method == "softmax" else "resize_crop"):
        raise SpoorkitError(f"{manifest} has {before.method} before {after.method}, which spoorkit cannot run.")
    cropped = before.method == "resize_crop"
    labels = read_labels(file_beside(manifest, theirs.labels["file"])) if "file" in theirs.labels else []
    # Their usual 0.2 would lose the small animals that a camera-trap detector finds at 0.1.
    threshold = None if "animal" in map(name_key, labels) else after.confidence_threshold
    ours = {
        "layout": after.method,
        "file": model.get("file"),
        "sha256": model.get("onnx_sha256"),
        "labels": labels,
        "size": before.input_size,
        "normalise": before.normalization,
        "channels": before.channel_order,
        "resample": before.interpolation.replace("cv2_bilinear", "opencv"),
        "fit": "letterbox" if before.method == "letterbox" else "stretch",
        # Theirs is given after normalising.
        "padding": [
            min(255, max(0, round(255 * (before.pad_value * spread + mean))))
            for mean, spread in zip(*SCALINGS[before.normalization], strict=True)
        ],
        "min_score": None if threshold is None else max(threshold, _FAINTEST_BOX),
        "nms_iou": after.iou_threshold,
        "square": "cut" if cropped and (before.pre_crop_square or before.resize_mode == "shorter_side") else None,
        "keep": before.input_size[0] / before.resize_size[0] if cropped and before.resize_size else None,
        "margin_px": theirs.crop.get("expand_pixels"),
        "name": model.get("id"),
        "version": model.get("version"),
        "description": model.get("description"),
        "licence": model.get("license"),
    }
    return {key: value for key, value in ours.items() if value is not None}
