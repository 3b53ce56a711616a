"""CVAT's own XML, for images and for video, whose frames it exports as `frame_000000.png`."""

import math
from collections.abc import Sequence
from pathlib import Path
from xml.etree.ElementTree import Element

from spoorkit.formats.boxes import Corners, Labelled
from spoorkit.formats.boxes.geometry import enclose_points, rotate_box
from spoorkit.formats.cells import parse_number


def read_cvat(path: Path, root: Element) -> list[Labelled]:
    """`root` is the file's `annotations` element."""
    records = []
    for image in root.findall("image"):
        width, height = image.get("width", ""), image.get("height", "")
        size = (float(width), float(height)) if width.isdecimal() and height.isdecimal() else None
        records.append(Labelled(path, [image.get("name", "")], [], size if size and all(size) else None, problems=[]))
        for shape in image:
            _add_shape(records[-1], shape, shape.get("label", ""))
    frames: dict[str, Labelled] = {}
    for track in root.findall("track"):
        for shape in track:
            name = f"frame_{shape.get('frame', ''):0>6}"
            record = frames.setdefault(name, Labelled(path, [name], [], None, problems=[]))
            _add_shape(record, shape, track.get("label", ""))
    return [*records, *frames.values()]


def _add_shape(record: Labelled, shape: Element, label: str) -> None:
    if shape.tag == "tag" or shape.get("outside") == "1":  # a label of the whole image, or an object out of view
        return
    try:
        record.boxes.extend(_convert_shape(shape, label))
    except ValueError as error:
        record.report_invalid(f"<{shape.tag}>", error)


def _convert_shape(shape: Element, label: str) -> Sequence[Corners]:
    def get_numbers(*names: str) -> list[float]:
        return [parse_number(shape.get(name, "")) for name in names]

    degrees = parse_number(shape.get("rotation", "0"))
    match shape.tag:
        case "box":
            return [rotate_box(Corners(label, *get_numbers("xtl", "ytl", "xbr", "ybr")), degrees)]
        case "ellipse":
            x, y, x_radius, y_radius = get_numbers("cx", "cy", "rx", "ry")
            cosine, sine = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
            half_width = math.hypot(x_radius * cosine, y_radius * sine)
            half_height = math.hypot(x_radius * sine, y_radius * cosine)
            return [Corners(label, x - half_width, y - half_height, x + half_width, y + half_height)]
        case "mask":
            left, top, width, height = get_numbers("left", "top", "width", "height")
            return [Corners(label, left, top, left + width, top + height)]
        case "polygon" | "polyline":
            return [enclose_points(label, _parse_coordinates(shape.get("points", "")))]
        case "points":
            return [enclose_points(label, _parse_coordinates(point)) for point in shape.get("points", "").split(";")]
        case "skeleton":
            points = [point.get("points", "") for point in shape.findall("points") if point.get("outside") != "1"]
            return [enclose_points(label, _parse_coordinates(";".join(points)))] if points else []
    raise ValueError("this kind of shape is not read.")


def _parse_coordinates(text: str) -> list[float]:
    return [parse_number(number) for number in text.replace(";", ",").split(",")]
