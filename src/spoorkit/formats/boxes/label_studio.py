"""Label Studio's JSON export: a list of tasks, with shapes in percent of the image."""

from pathlib import Path, PurePosixPath
from typing import Any, NotRequired, TypedDict
from urllib.parse import parse_qs, unquote

from spoorkit.formats.boxes import Corners, Labelled
from spoorkit.formats.boxes.geometry import enclose_points, rotate_box
from spoorkit.formats.documents import NoneIfInvalid
from spoorkit.formats.files import parse_json

_SHAPE_TYPES = ("rectangle", "polygon", "keypoint", "ellipse", "brush")


class _Annotation(TypedDict):
    result: list[dict[str, Any]]
    was_cancelled: NotRequired[bool | None]
    ground_truth: NotRequired[bool | None]


class _Task(TypedDict):
    data: dict[str, NoneIfInvalid[str]]
    annotations: list[_Annotation]


def read_label_studio(path: Path, text: str) -> list[Labelled]:
    """Of several annotations of a task, the ground truth is used, or else the last. Predictions are not labels."""
    records = []
    for task in parse_json(text, path, list[_Task], "in COCO's or Label Studio's format"):
        location = task["data"].get("image") or next(filter(None, task["data"].values()), "")
        record = Labelled(path, [_get_file_name(location)], [], (1, 1), problems=[])
        submitted = [annotation for annotation in task["annotations"] if not annotation.get("was_cancelled")]
        if not submitted:
            records.append(record._replace(exclusion="Photos that were skipped or never labelled, left out"))
            continue
        results = sorted(submitted, key=lambda annotation: bool(annotation.get("ground_truth")))[-1]["result"]
        # With separate Rectangle and Labels controls, a shape's label is another result with the same ID.
        label_values = {str(item.get("id")): item.get("value") for item in results if item.get("type") == "labels"}
        for result in results:
            if (shape_type := str(result.get("type")).strip().lower().removesuffix("labels")) in _SHAPE_TYPES:
                try:
                    record.boxes.append(_convert_shape(result, shape_type, label_values.get(str(result.get("id")))))
                except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError) as error:
                    record.report_invalid(f"a {shape_type}", error)
        records.append(record)
    return records


def _get_file_name(location: str) -> str:
    """Return the parent directory and name. Local storage puts the path in the query parameter `d`."""
    path, _, query = location.partition("?")
    path = parse_qs(query).get("d", [unquote(path)])[0]
    return "/".join(PurePosixPath(path.replace("\\", "/")).parts[-2:]).lstrip("/")


def _convert_shape(result: dict[str, Any], shape_type: str, label_value: Any) -> Corners:
    value = result["value"]
    label = str((value.get(f"{shape_type}labels") or (label_value or {}).get("labels") or ["object"])[0])
    if result.get("image_rotation"):
        raise ValueError("it was drawn while the image was rotated in the editor.")
    if shape_type == "polygon":
        return enclose_points(label, [float(number) / 100 for point in value["points"] for number in point])
    if shape_type == "keypoint":
        return enclose_points(label, [float(value[axis]) / 100 for axis in "xy"])
    if shape_type != "rectangle":
        raise ValueError("this kind of shape is not read.")
    # The rotation is about the top-left corner, and in pixels: a percent of the width is not one of the height.
    degrees = float(value.get("rotation") or 0)
    width, height = (float(result["original_width"]), float(result["original_height"])) if degrees else (1, 1)
    left, box_width = (float(value[name]) * width / 100 for name in ("x", "width"))
    top, box_height = (float(value[name]) * height / 100 for name in ("y", "height"))
    box = Corners(label, left, top, left + box_width, top + box_height)
    box = rotate_box(box, degrees, (left, top))
    return enclose_points(label, [box.left / width, box.top / height, box.right / width, box.bottom / height])
