"""COCO's keypoints."""

from collections import defaultdict
from pathlib import Path
from typing import NotRequired, TypedDict

import numpy as np

from spoorkit.core.errors import SpoorkitError
from spoorkit.formats.boxes.coco import CocoImage, size_of
from spoorkit.formats.cells import tidy
from spoorkit.formats.files import parse_json, read_text
from spoorkit.formats.keypoints import Marked

_WRONG_COUNT = "Pictures with an annotation that lacks x, y and visibility for each keypoint of its category, left out"


class _Annotation(TypedDict):
    image_id: int | str
    category_id: int | str
    keypoints: NotRequired[list[float | None] | None]


class _Category(TypedDict):
    id: int | str
    keypoints: NotRequired[list[str] | None]
    skeleton: NotRequired[list[tuple[int, int]] | None]


class _Coco(TypedDict):
    images: list[CocoImage]
    annotations: list[_Annotation]
    categories: list[_Category]


def read_coco_keypoints(path: Path) -> list[Marked]:
    """Categories share the points that they name alike. A point that is placed but hidden counts as placed."""
    text = read_text(path)
    if not all(key in text for key in ('"annotations"', '"keypoints"')):
        return []
    coco = parse_json(text, path, _Coco, "in COCO's format")
    named = {str(one["id"]): [tidy(name) for name in one.get("keypoints") or ()] for one in coco["categories"]}
    points = tuple(dict.fromkeys(name for names in named.values() for name in names))
    if any(len(set(names)) < len(names) for names in named.values()):
        raise SpoorkitError(f"{path} gives two keypoints of one category the same name. Rename one.")
    animals, invalid_image_ids = defaultdict(list), []
    for one in coco["annotations"]:
        if values := one.get("keypoints"):
            names = named.get(str(one["category_id"]), [])
            if len(values) != 3 * len(names):
                invalid_image_ids.append(str(one["image_id"]))
                continue
            given, xy = np.array(values, np.float64).reshape(-1, 3), np.full((len(points), 2), np.nan)
            xy[[points.index(name) for name in names]] = np.where(given[:, 2:] > 0, given[:, :2], np.nan)
            animals[str(one["image_id"])].append(xy)
    bones = [bone for one in coco["categories"] for bone in _bones(named[str(one["id"])], one.get("skeleton") or [])]
    images = {str(image["id"]): image for image in coco["images"]}
    found = []
    exclusions = dict.fromkeys(invalid_image_ids, _WRONG_COUNT)
    for number in animals | exclusions:
        image = images.get(number, CocoImage(id=number, file_name=f"image {number}"))
        xy, exclusion = np.array(animals[number]), exclusions.get(number, "")
        found.append(Marked(path, [image["file_name"]], points, xy, size_of(image), bones, exclusion))
    return found


def _bones(names: list[str], skeleton: list[tuple[int, int]]) -> list[tuple[str, str]]:
    """COCO counts the ends from 1, and some tools from 0."""
    by_number = dict(enumerate(names, 0 if any(0 in ends for ends in skeleton) else 1))
    return [(by_number[start], by_number[end]) for start, end in skeleton if {start, end} <= by_number.keys()]
