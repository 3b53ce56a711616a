"""A table with a row for each box: corners, a centre or corner and a size, or a point; in pixels or as fractions."""

from collections.abc import Callable, Sequence
from pathlib import Path

from spoorkit.formats.boxes import UNDECLARED, Corners, Labelled
from spoorkit.formats.boxes.geometry import enclose_points
from spoorkit.formats.cells import AmbiguousNumberError, is_missing, number_parser
from spoorkit.formats.table import NoHeaderError, Row, read_table

_COLUMNS = {
    "file": ("file", "filename", "image", "image_path", "image_name", "path", "images"),
    "label": (
        *("label", "class", "class_name", "species", "category", "breed", "label_name", "name"),
        *("labels", "class_id", "category_id"),
    ),
    "xmin": ("xmin", "x1", "left"),
    "ymin": ("ymin", "y1", "top"),
    "xmax": ("xmax", "x2", "right"),
    "ymax": ("ymax", "y2", "bottom"),
    "cx": ("cx", "x_center", "x_centre", "center_x", "centre_x"),
    "cy": ("cy", "y_center", "y_centre", "center_y", "centre_y"),
    "x": ("x",),
    "y": ("y",),
    "width": ("w", "width"),
    "height": ("h", "height"),
    "geometry": ("geometry",),
    "angle": ("angle", "rotation", "theta"),
    "score": ("score", "scores", "confidence", "conf"),
}
_LAYOUTS = (
    *(("xmin", "ymin", "xmax", "ymax"), ("cx", "cy", "width", "height"), ("x", "y", "width", "height")),
    *(("geometry",), ("cx", "cy"), ("x", "y")),
)


def read_box_table(path: Path, named: bool, allow_scores: bool = False) -> list[Labelled]:
    """Return nothing for a table of another kind.

    Unless the user `named` the file, spoorkit's own results give nothing too, and so do another model's predictions
    without `allow_scores`.
    """
    for layout in _LAYOUTS:
        try:
            rows = list(read_table(path, _COLUMNS, ("file", *layout), keep_others=True))
            break
        except NoHeaderError:
            continue
    else:
        return []
    if not named and any(not is_missing(row["score"]) and (row["kind"] or not allow_scores) for row in rows):
        return []
    records: dict[str, Labelled] = {}
    default_label = UNDECLARED if any(row["label"] for row in rows) else "object"
    parse_number = number_parser([row[column] for row in rows] for column in layout)
    for row in rows:
        if (record := records.get(name := row["file"])) is None:
            record = records[name] = Labelled(path, [name], [], None, problems=[])
        if all(is_missing(row[column]) for column in layout):
            continue
        if not name:
            raise row.error("there is a box, but no file. Name the photo in every row.")
        try:
            box = _convert_row(row, layout, row["label"] or default_label, parse_number)
            if layout[0] == "xmin" and not (is_missing(row["width"]) or is_missing(row["height"])):
                size = parse_number(row["width"]), parse_number(row["height"])
                records[name] = record._replace(size=size if all(size) else None)
        except AmbiguousNumberError as error:
            raise row.error(error) from error
        except ValueError as error:
            sheet = str(row.source).removeprefix(str(path)).lstrip(", ")
            record.report_invalid(f"{sheet}, line {row.line}".lstrip(", "), error)
            continue
        if any(box[1:]) or len(layout) == 2:  # DeepForest marks an empty image with a box of zeros
            record.boxes.append(box)
    are_fractions = all(max(box[1:]) < 2 for record in records.values() for box in record.boxes)
    return [record._replace(size=(1, 1)) if are_fractions else record for name, record in records.items() if name]


def _convert_row(row: Row, layout: Sequence[str], label: str, parse_number: Callable[[str], float]) -> Corners:
    if layout[0] == "geometry":
        return _parse_geometry(label, row["geometry"])
    if len(layout) == 4 and not is_missing(row["angle"]) and parse_number(row["angle"]):
        raise ValueError("it is rotated, and a table does not give the unit or the pivot. Export it as YOLO OBB.")
    left, top, right, bottom = (*(parse_number(row[column]) for column in layout), 0, 0)[:4]
    if layout[0] == "cx":
        left, top = left - right / 2, top - bottom / 2
    if layout[0] != "xmin":
        right, bottom = left + right, top + bottom
    return Corners(label, left, top, right, bottom)


def _parse_geometry(label: str, text: str) -> Corners:
    """DeepForest writes a point, box or polygon as well-known text, in pixels."""
    import shapely  # slow to import

    if (geometry := shapely.from_wkt(text, on_invalid="ignore")) is None:
        raise ValueError("the geometry is not well-known text.")
    return enclose_points(label, geometry.bounds)
