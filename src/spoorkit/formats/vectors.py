"""Shapes as mapping tools save them: GeoJSON, KML, KMZ and shapefiles are read, and GeoJSON is written."""

import json
import struct
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

import numpy as np
import shapefile
import shapely
from pyproj import CRS, Transformer
from pyproj.exceptions import ProjError
from shapely.errors import ShapelyError

from spoorkit.core.errors import SpoorkitError
from spoorkit.core.limits import MAX_TABLE_BYTES
from spoorkit.formats.archives import open_zip
from spoorkit.formats.cells import name_key, tidy
from spoorkit.formats.documents import parse_xml
from spoorkit.formats.files import decoded, read_json, read_text, require_file, writing_text
from spoorkit.formats.world_files import coordinate_system_beside

SUFFIXES = ".geojson", ".kml", ".kmz", ".shp"
_DAMAGE = (
    *(shapefile.ShapefileException, struct.error, ShapelyError, ProjError),
    *(LookupError, TypeError, ValueError, AttributeError, ArithmeticError),
)


class Feature(NamedTuple):
    shape: shapely.Geometry | None
    properties: Mapping[str, Any]

    def first_of(self, *names: str) -> str:
        """The first of these properties that it has, in any letter case."""
        given = {name_key(name): tidy(str(value)) for name, value in self.properties.items() if value is not None}
        return next((given[name_key(name)] for name in names if given.get(name_key(name))), "")


def read_features(path: Path) -> list[Feature]:
    """In longitude and latitude, whatever system the file names."""
    read = {".kml": _read_kml, ".kmz": _read_kml, ".shp": _read_shapefile}.get(path.suffix.lower(), _read_geojson)
    try:
        features, crs = read(require_file(path))
        shapes = shapely.force_2d([one.shape for one in features])
        if crs:
            projection = Transformer.from_crs(CRS.from_user_input(crs).to_2d(), "EPSG:4326", always_xy=True)
            shapes = shapely.transform(shapes, projection.transform, interleaved=False)
    except _DAMAGE as error:
        raise SpoorkitError(f"{path} cannot be read as GeoJSON, KML or a shapefile: {error}") from error
    if not (np.abs(shapely.get_coordinates(shapes)) <= (180, 90)).all():
        raise SpoorkitError(
            f"{path} has coordinates that are not longitude and latitude, and does not name their system. "
            "Export it again in WGS 84 (EPSG:4326)."
        )
    return [Feature(shape, one.properties) for shape, one in zip(shapes, features, strict=True) if shape]


def _read_geojson(path: Path) -> tuple[list[Feature], str | None]:
    whole = read_json(path, dict[str, Any], "GeoJSON")
    parts = whole["features"] if whole["type"] == "FeatureCollection" else [whole]
    features = [_feature(part.get("geometry", part), part.get("properties")) for part in parts]
    return features, (whole.get("crs") or {}).get("properties", {}).get("name")


def _read_shapefile(path: Path) -> tuple[list[Feature], str | None]:
    with shapefile.Reader(path, encodingErrors="replace") as file:
        features = [_feature(part["geometry"], part["properties"]) for part in file.__geo_interface__["features"]]
    return features, coordinate_system_beside(path)


def _feature(geometry: Any, properties: Any) -> Feature:
    return Feature(shapely.geometry.shape(geometry) if geometry else None, dict(properties or {}))


def _read_kml(path: Path) -> tuple[list[Feature], None]:
    if zipfile.is_zipfile(path):
        with open_zip(path, "KMZ file", MAX_TABLE_BYTES, wanted=_is_kml) as archive:
            texts = [decoded(archive.read(name)) for name in filter(_is_kml, archive.namelist())]
    else:
        texts = [read_text(path)]
    marks = (mark for text in texts for mark in parse_xml(text, path, "KML").iterfind(".//{*}Placemark"))
    return list(map(_placemark, marks)), None


def _is_kml(name: str) -> bool:
    return name.lower().endswith(".kml") and not name.startswith("__MACOSX")


def _placemark(mark: Element) -> Feature:
    areas = [shapely.Polygon(rings[0], rings[1:]) for rings in map(_corners, mark.iterfind(".//{*}Polygon"))]
    lines = [line for one in mark.iterfind(".//{*}LineString") for line in _corners(one)]
    points = [_corners(one)[0][0] for one in mark.iterfind(".//{*}Point")]
    shape = shapely.MultiPolygon(areas) or shapely.MultiLineString(lines) or shapely.MultiPoint(points)
    data = (*mark.iterfind(".//{*}Data"), *mark.iterfind(".//{*}SimpleData"))
    properties = {one.get("name", ""): one.findtext("{*}value") or one.text for one in data}
    return Feature(shape, {"name": mark.findtext("{*}name")} | properties)


def _corners(element: Element) -> list[list[list[float]]]:
    """Longitude and latitude, for each list of coordinates in it."""
    texts = (",".join(map(str.strip, (one.text or "").split(","))) for one in element.iterfind(".//{*}coordinates"))
    return [[[float(part) for part in corner.split(",")[:2]] for corner in text.split()] for text in texts]


GEOJSON_SIGNATURE = rb'"features": \[\n(\{"type": "Feature", "geometry": |\]\}\n)'


def write_geojson(path: Path, features: Iterable[Feature], **members: object) -> None:
    """A feature to a line, so that millions need little memory."""
    with writing_text(path) as stream:
        stream.write(json.dumps({"type": "FeatureCollection", **members})[:-1] + ', "features": [')
        for number, (shape, properties) in enumerate(features):
            geometry = "null" if shape is None else shapely.to_geojson(shape)
            stream.write(f'{"," * bool(number)}\n{{"type": "Feature", "geometry": {geometry}, "properties": ')
            stream.write(json.dumps(properties, ensure_ascii=False) + "}")
        stream.write("\n]}\n")
