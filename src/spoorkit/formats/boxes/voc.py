"""Pascal VOC, as LabelImg, roLabelImg, CVAT and Roboflow write it."""

import math
from contextlib import suppress
from pathlib import Path, PurePath
from xml.etree.ElementTree import Element

from spoorkit.core.limits import MAX_MANIFEST_BYTES, MAX_TABLE_BYTES
from spoorkit.formats.boxes import Corners, Labelled
from spoorkit.formats.boxes.cvat import read_cvat
from spoorkit.formats.boxes.geometry import rotate_box
from spoorkit.formats.cells import parse_number
from spoorkit.formats.documents import parse_xml
from spoorkit.formats.files import read_text


def read_voc(path: Path) -> list[Labelled]:
    """Also reads CVAT's XML, which has the same suffix and covers a whole data set."""
    is_whole_dataset = path.name.casefold() == "annotations.xml"
    text = read_text(path, MAX_TABLE_BYTES if is_whole_dataset else MAX_MANIFEST_BYTES)
    root = parse_xml(text, path, "a Pascal VOC or CVAT file")
    if root.tag != "annotation":
        return read_cvat(path, root) if root.tag == "annotations" else []
    size = None
    with suppress(ValueError):  # the photo's own size is used instead
        size = parse_number(root.findtext("size/width", "")), parse_number(root.findtext("size/height", ""))
    # Its own name first: the tag goes stale when files are renamed.
    tag = root.findtext("filename", "").strip()
    names = [path.stem + PurePath(tag).suffix, path.stem, tag]
    record = Labelled(path, names, [], size if size and all(size) else None, problems=[])
    for number, element in enumerate(root.findall("object"), 1):
        try:
            record.boxes.append(_convert_object(element))
        except ValueError as error:
            record.report_invalid(f"object {number}", error)
    return [record]


def _convert_object(element: Element) -> Corners:
    def get_numbers(parent: str, *names: str) -> list[float]:
        return [parse_number(element.findtext(f"{parent}/{name}", "")) for name in names]

    label = element.findtext("name", "")
    if element.find("robndbox") is not None:
        x, y, width, height, radians = get_numbers("robndbox", "cx", "cy", "w", "h", "angle")
        box = Corners(label, x - width / 2, y - height / 2, x + width / 2, y + height / 2)
        return rotate_box(box, math.degrees(radians))
    degrees = parse_number(element.findtext("attributes/attribute[name='rotation']/value") or "0")
    return rotate_box(Corners(label, *get_numbers("bndbox", "xmin", "ymin", "xmax", "ymax")), degrees)
