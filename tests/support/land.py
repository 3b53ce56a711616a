"""Generated ground with known answers, and packs of a few fixed weights that read it."""

import json
import warnings

import cv2
import numpy as np
import rasterio
import torch
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base
from pyproj import Geod, Transformer
from rasterio import Affine
from torch.nn import functional

from spoorkit.core.taxon import Taxon
from spoorkit.models.convert.export import write_graph
from spoorkit.models.labels import write_taxa
from spoorkit.models.manifest import ClassifierStage, Counting, DetectorStage, Resolution, SegmenterStage
from spoorkit.models.pack import Pack

GRASS, SHEEP, PERSON, PATH, WATER = (60, 120, 50), (250, 120, 50), (60, 120, 250), (200, 190, 150), (20, 40, 200)
SIDE = 7
UTM = "EPSG:32737", Affine(0.1, 0, 257_000, 0, -0.1, 9_857_000)
EARTH = Geod(ellps="WGS84")


def meadow(width, height, sheep=(), people=()):
    """Each is a square about the pixel named."""
    pixels = np.full((height, width, 3), GRASS, np.uint8)
    for places, colour in ((sheep, SHEEP), (people, PERSON)):
        for x, y in np.array(places, int).reshape(-1, 2):
            pixels[max(y - SIDE // 2, 0) : y + SIDE // 2 + 1, max(x - SIDE // 2, 0) : x + SIDE // 2 + 1] = colour
    return pixels


def save_raster(path, pixels, place=UTM, **options):
    planes = np.moveaxis(np.atleast_3d(pixels), -1, 0)
    where = dict(zip(("crs", "transform"), place, strict=True)) if place else {}
    path.parent.mkdir(parents=True, exist_ok=True)
    with warnings.catch_warnings(action="ignore"):
        shape = *planes.shape[:0:-1], len(planes)
        with rasterio.open(path, "w", "GTiff", *shape, dtype=planes.dtype, **where, **options) as file:
            file.write(planes)
    return path


def on_earth(pixels, place=UTM):
    """Longitude and latitude, by rasterio's and pyproj's own arithmetic."""
    columns, rows = np.array(pixels, float).T
    mapped = rasterio.transform.xy(place[1], rows, columns, offset="ul")
    return np.column_stack(Transformer.from_crs(place[0], 4326, always_xy=True).transform(*mapped))


def save_fields(path, boxes, place=UTM):
    """`boxes` are in pixels, by name."""
    features = []
    for name, (left, top, right, bottom) in boxes.items():
        ring = on_earth([(left, top), (right, top), (right, bottom), (left, bottom), (left, top)], place).tolist()
        features.append(
            {"type": "Feature", "properties": {"Name": name}, "geometry": {"type": "Polygon", "coordinates": [ring]}}
        )
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


def save_drone_photo(path, pixels, place, height=40, yaw=0, pitch=-90, elements=False, time="2026:05:01 06:00:00"):
    """At 40 m, a photo of 400 x 300 has pixels of 10 cm."""
    exif = Image.Exif()
    exif.get_ifd(IFD.Exif).update({Base.FocalLengthIn35mmFilm: 35, Base.DateTimeOriginal: time})
    exif.get_ifd(IFD.GPSInfo).update(
        {
            GPS.GPSLatitudeRef: "NS"[int(place[1] < 0)],
            GPS.GPSLatitude: (int(abs(place[1])), int(abs(place[1]) * 60 % 60), abs(place[1]) * 3600 % 60),
            GPS.GPSLongitudeRef: "EW"[int(place[0] < 0)],
            GPS.GPSLongitude: (int(abs(place[0])), int(abs(place[0]) * 60 % 60), abs(place[0]) * 3600 % 60),
        }
    )
    tags = {"RelativeAltitude": height, "GimbalYawDegree": yaw, "GimbalPitchDegree": pitch}
    tags = {f"drone-dji:{name}": f"{value:+.2f}" for name, value in tags.items() if value is not None}
    inner = "".join(f"<{name}>{value}</{name}>" for name, value in tags.items()) if elements else ""
    attributes = "" if elements else " ".join(f'{name}="{value}"' for name, value in tags.items())
    xmp = f"<x:xmpmeta><rdf:Description {attributes}>{inner}</rdf:Description></x:xmpmeta>"
    xmp = f'<?xpacket begin=""?>{xmp}<?xpacket end="w"?>'
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, quality=98, subsampling=0, exif=exif, xmp=xmp.encode())
    return path


class _Counter(torch.nn.Module):
    def forward(self, image):
        bright = (image.permute(0, 3, 1, 2)[:, ::2].float() > 180).float()
        filled = functional.avg_pool2d(functional.avg_pool2d(bright, 5, 1, 2), 3, 1, 1)
        scores = filled * (filled >= functional.max_pool2d(filled, 3, 1, 1))
        cells = [torch.ones_like(filled[:, :1]).cumsum(axis) - 0.5 for axis in (3, 2)]
        boxes = torch.cat([*cells, torch.ones_like(filled) * SIDE], 1)
        return boxes.flatten(2).transpose(1, 2), scores.flatten(2).transpose(1, 2)


class _Segmenter(torch.nn.Module):
    def forward(self, image):
        return ((image[..., 0].float() - 130) / 20).sigmoid()


class _Cover(torch.nn.Module):
    def forward(self, image):
        return image.float().mean((1, 2))[:, 1:] / 10


def _pack(folder, task, network, outputs, stage):
    folder.mkdir(exist_ok=True)
    write_graph(network, np.zeros((1, 32, 32, 3), np.uint8), outputs, folder / stage.graph, any_size=True)
    about = {"version": "1", "description": "For tests", "licence": "none", "source": "tests"}
    return Pack.seal(folder, name=folder.name, task=task, stages={stage.role: stage}, **about).folder


def counter_pack(folder, pixel_m=0.1, tiled=True, least_span=0, median_value=None):
    counting = Counting(
        resolution=Resolution(pixel_m=pixel_m, least_span=least_span, median_value=median_value),
        reach=5,
        object_px=SIDE,
        errors={"sheep": {"true_per_counted": (0.9, 1.2), "variance_each": 0.1}},
    )
    stage = DetectorStage(
        graph="net.onnx",
        categories=("sheep", "person"),
        long_side=128,
        min_confidence=0.3,
        nms_iou=0.4,
        max_boxes=None,
        trusted_from={"sheep": 0.5, "person": 0.5},
        counting=counting if tiled else None,
    )
    return _pack(folder, "detection", _Counter(), ("boxes", "scores"), stage)


def segmenter_pack(folder):
    stage = SegmenterStage(graph="net.onnx", stride=16, reach=0, width_px=7)
    return _pack(folder, "segmentation", _Segmenter(), ("chances",), stage)


def cover_pack(folder):
    folder.mkdir()
    write_taxa(folder / "labels.txt", [Taxon.named((), name) for name in ("grass", "water")])
    stage = ClassifierStage(
        graph="net.onnx", size=32, view="subject", labels="labels.txt", taxonomy="labels.txt", patch_m=5
    )
    return _pack(folder, "classification", _Cover(), ("logits",), stage)


def with_path(pixels, *lines, width=7):
    return cv2.polylines(pixels.copy(), [np.array(line, np.int32) for line in lines], False, PATH, width - 1)


def rough(pixels, seed, spread=8):
    noise = cv2.GaussianBlur(np.random.default_rng(seed).normal(0, 3 * spread, pixels.shape[:2]), (0, 0), 1)
    return (pixels + noise[..., None]).clip(0, 255).astype(np.uint8)
