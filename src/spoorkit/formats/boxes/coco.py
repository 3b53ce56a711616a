"""COCO's JSON, and COCO Camera Traps, in which a label may have no box."""

import re
from itertools import batched
from pathlib import Path
from typing import Any, NotRequired, TypedDict

from pydantic import FiniteFloat

from spoorkit.core.observations import Kind, kind_of_name
from spoorkit.formats.boxes import UNDECLARED, Corners, Labelled
from spoorkit.formats.boxes.geometry import enclose_points, rotate_box
from spoorkit.formats.boxes.label_studio import read_label_studio
from spoorkit.formats.documents import NoneIfInvalid
from spoorkit.formats.files import parse_json, read_text


class CocoImage(TypedDict):
    id: int | str
    file_name: str
    width: NotRequired[NoneIfInvalid[FiniteFloat]]
    height: NotRequired[NoneIfInvalid[FiniteFloat]]


def size_of(image: CocoImage) -> tuple[float, float] | None:
    width, height = image.get("width"), image.get("height")
    return (width, height) if width and height else None


class _Annotation(TypedDict):
    image_id: int | str
    category_id: NotRequired[Any]
    bbox: NotRequired[Any]
    bbox_relative: NotRequired[Any]
    segmentation: NotRequired[Any]
    keypoints: NotRequired[Any]
    iscrowd: NotRequired[Any]
    ignore: NotRequired[Any]
    attributes: NotRequired[NoneIfInvalid[dict[str, Any]]]
    """CVAT adds these."""


class _Category(TypedDict):
    id: int | str
    name: str


class _Coco(TypedDict):
    images: list[CocoImage]
    annotations: list[_Annotation]
    categories: list[_Category]


def read_coco(path: Path) -> list[Labelled]:
    """Also reads Label Studio's JSON, which has the same suffix."""
    if '"annotations"' not in (text := read_text(path)):
        return []
    if re.match(r"\s*\[", text):
        return read_label_studio(path, text)
    coco = parse_json(text, path, _Coco, "in COCO's format")
    classes = {str(category["id"]): category["name"] for category in coco["categories"]}
    declared = list(classes.values())
    records = {
        str(image["id"]): Labelled(path, [image["file_name"]], [], size_of(image), declared, problems=[])
        for image in coco["images"]
    }
    for annotation in coco["annotations"]:
        # pandas writes an ID as 1.0 if its column has a missing value.
        image_id, category_id = str(annotation["image_id"]), str(annotation.get("category_id")).removesuffix(".0")
        if (record := records.get(image_id)) is None:
            record = records[image_id] = Labelled(path, [f"image {image_id}"], [], None, problems=[])
        if _is_ignore_region(annotation):
            records[image_id] = record._replace(exclusion="Photos with a crowd or ignore region, left out")
            continue
        try:
            box = _convert_annotation(annotation, classes.get(category_id, UNDECLARED + category_id), record.size)
        except (ValueError, LookupError, TypeError, ArithmeticError) as error:
            record.report_invalid(f"an annotation of image {image_id}", error)
            continue
        if box.right != box.left or kind_of_name(box.label) is not Kind.BLANK:
            record.boxes.append(box)
    return list(records.values())


def _is_ignore_region(annotation: _Annotation) -> bool:
    """A crowd is many objects under one label. CVAT also sets `iscrowd` on the painted mask of a single object."""
    is_cvat_mask = "attributes" in annotation and isinstance(annotation.get("segmentation"), dict)
    return annotation.get("ignore") in (1, "1") or (annotation.get("iscrowd") in (1, "1") and not is_cvat_mask)


def _convert_annotation(annotation: _Annotation, label: str, size: tuple[float, float] | None) -> Corners:
    """Use the box, or else enclose the segmentation or the placed keypoints. With none, the box is empty."""
    bbox, segmentation = annotation.get("bbox") or (), annotation.get("segmentation")
    if not bbox and (fractions := annotation.get("bbox_relative")):  # COCO Camera Traps
        if not size:
            raise ValueError("bbox_relative needs the image's width and height.")
        bbox = [float(fraction) * side for fraction, side in zip(fractions, size * 2, strict=True)]
    if not any(bbox) and segmentation:
        return enclose_points(label, _get_outline_coordinates(segmentation))
    if not any(bbox):
        keypoints = batched(annotation.get("keypoints") or (), 3, strict=False)
        coordinates = [float(value) for point in keypoints if point[2:] != (0,) for value in point[:2]]
        return enclose_points(label, coordinates or [0, 0])
    if len(bbox) != 4:
        raise ValueError(f"bbox must have 4 numbers, not {len(bbox)}.")
    x, y, width, height = map(float, bbox)
    degrees = float((annotation.get("attributes") or {}).get("rotation") or 0)
    return rotate_box(enclose_points(label, [x, y, x + width, y + height]), degrees)


def _get_outline_coordinates(segmentation: Any) -> list[float]:
    """Return alternating x and y of polygons' vertices, or of the corners of a run-length encoded mask."""
    if not isinstance(segmentation, dict):
        return [float(value) for polygon in segmentation for value in polygon]
    from pycocotools import mask

    if min(segmentation["size"]) < 1:
        raise ValueError("the mask's size must be positive.")
    if isinstance(segmentation["counts"], list):
        segmentation = mask.frPyObjects(segmentation, *segmentation["size"])
    x, y, width, height = mask.toBbox(segmentation).tolist()
    return [x, y, x + width, y + height]
