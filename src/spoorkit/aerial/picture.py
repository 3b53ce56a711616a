"""A survey as one picture: its images laid out on the map, with what was found drawn over them."""

import io
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import cv2
import numpy as np
import shapely

from spoorkit.aerial.inventory import Inventory, Sheet
from spoorkit.media.photo import Pixels
from spoorkit.media.raster import OVERVIEW_SIDE
from spoorkit.models.objects import Matrix

UNKNOWN_COVER = "unknown"
_COVER_COLOURS = (
    "#e6b422",
    "#1b7837",
    "#a6d96a",
    "#9970ab",
    "#e66101",
    "#d7191c",
    "#2c7bb6",
    "#8c510a",
    "#80cdc1",
    "#f1b6da",
)
_FIND_COLOURS = "#ffe100", "#00e5ff", "#ff5ce1", "#ff8c1a", "#7dff6b", "#ffffff"
_TRAIL_COLOUR = "#ff3b30"
_MOST_UNPLACED = 6
IMAGE_TAGS, IMAGE_SIGNATURE = {"Software": "spoorkit"}, rb'Software(\x00|">)spoorkit'
"""For PNG and TIFF results. An image editor drops the tags, so a corrected image is never replaced."""


def cover_colours(labels: Sequence[str]) -> dict[str, str]:
    colours = {label: _COVER_COLOURS[at % len(_COVER_COLOURS)] for at, label in enumerate(labels)}
    return colours | {UNKNOWN_COVER: "#999999"}


@dataclass(frozen=True)
class Mosaic:
    """In Web Mercator, so that a web map can show it as it is."""

    pixels: Pixels
    """With alpha."""
    corner: Matrix
    scale: float

    @classmethod
    def of(cls, sheets: Sequence[Sheet]) -> Self:
        """`sheets` all have a place."""
        box = np.array([(0, 0), (1, 0), (1, 1), (0, 1)], np.float64)
        corners = np.array([sheet.ground.to_wgs84(box * sheet.ground.size) for sheet in sheets if sheet.ground])
        edges = _mercator(corners.reshape(-1, 2), corners[0, 0, 0])
        low, extent = edges.min(0), np.ptp(edges, axis=0)
        side = min(OVERVIEW_SIDE, max(800, sum(max(sheet.thumbnail.valid.shape) for sheet in sheets)))
        size = np.ceil(extent * side / extent.max()).astype(int).tolist()
        mosaic = cls(np.zeros((*size[::-1], 4), np.uint8), low, side / extent.max())
        for sheet, own in zip(sheets, corners, strict=True):
            pixels, valid = sheet.thumbnail
            start, end = (np.asarray(ends - 0.5, np.float32) for ends in (box * valid.shape[::-1], mosaic.spots(own)))
            picture = np.dstack([pixels, 255 * valid.astype(np.uint8)])
            (left, top), (right, bottom) = end.min(0).clip(min=0).astype(int), end.max(0).astype(int) + 2
            part, turn = (
                mosaic.pixels[top:bottom, left:right],
                cv2.getPerspectiveTransform(start, end - np.array([left, top], np.float32)),
            )
            warped = cv2.warpPerspective(picture, turn, (part.shape[1], part.shape[0]))
            np.copyto(part, warped, where=warped[..., 3:] == 255)
        return mosaic

    def spots(self, places: Matrix) -> Matrix:
        return np.asarray((_mercator(places, math.degrees(self.corner[0])) - self.corner) * self.scale)

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        """West, south, east and north."""
        (west, top), (east, bottom) = self.corner, self.corner + np.array(self.pixels.shape[1::-1]) / self.scale
        south, north = (math.degrees(math.atan(math.sinh(-edge))) for edge in (bottom, top))
        return math.degrees(west), south, math.degrees(east), north

    @property
    def pixel_m(self) -> float:
        return 6_378_137 * math.cos(math.radians(self.bounds[1])) / self.scale


def draw_inventory(inventory: Inventory, kind: str) -> list[tuple[str, bytes]]:
    """Titles and pictures, as `jpeg` or `png`: one map of the images that have a place, then a few of the others."""
    sheets, pictures = inventory.sheets, []
    if placed := [at for at, sheet in enumerate(sheets) if sheet.ground]:
        mosaic = Mosaic.of([sheets[at] for at in placed])

        def on_map(at: int, pixels: Matrix) -> Matrix:
            ground = sheets[at].ground
            assert ground
            return mosaic.spots(ground.to_wgs84(pixels))

        fields = {name: shapely.transform(shape, mosaic.spots) for name, shape in inventory.fields.items()}
        pictures.append(
            ("Overview, north up", _drawn(inventory, placed, mosaic.pixels, on_map, fields, mosaic.pixel_m, kind))
        )

    def on_sheet(at: int, pixels: Matrix) -> Matrix:
        return pixels * float(sheets[at].thumbnail.valid.shape[1] / sheets[at].capture.width)

    loose = [at for at, sheet in enumerate(sheets) if not sheet.ground]
    for at in loose[:: 1 + len(loose) // _MOST_UNPLACED]:
        pictures.append(
            (sheets[at].media.name, _drawn(inventory, [at], sheets[at].thumbnail.pixels, on_sheet, {}, 0, kind))
        )
    return pictures


def _drawn(
    inventory: Inventory,
    chosen: Sequence[int],
    pixels: Pixels,
    to_spots: Callable[[int, Matrix], Matrix],
    fields: Mapping[str, shapely.Geometry],
    pixel_m: float,
    kind: str,
) -> bytes:
    from matplotlib import rc_context
    from matplotlib.collections import LineCollection
    from matplotlib.figure import Figure
    from shapely.plotting import patch_from_polygon

    def moved(shapes: Mapping[int, Any]) -> Any:
        parts = [shapely.transform(shapes[at], lambda own, at=at: to_spots(at, own)) for at in chosen if at in shapes]
        return shapely.get_parts(parts)

    height, width = pixels.shape[:2]
    with rc_context({"text.parse_math": False}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        axes: Any = Figure(figsize=np.array([width, height]) * 9 / max(width, height)).add_axes((0, 0, 1, 1))
        axes.imshow(pixels, extent=(0, width, height, 0), interpolation="bilinear")
        axes.set(xlim=(0, width), ylim=(height, 0), autoscale_on=False)
        axes.set_axis_off()
        legend: list[tuple[Any, str]] = []
        for label, colour in cover_colours(inventory.cover_labels).items():
            areas = [part for part in moved(inventory.cover_of(label)) if part.area]
            if areas:
                area = patch_from_polygon(
                    shapely.orient_polygons(shapely.MultiPolygon(areas)), color=colour, alpha=0.45, lw=0
                )
                legend.append((axes.add_artist(area), label))
        if inventory.trails:
            lines = LineCollection([line.coords for line in moved(inventory.trail_shapes)], color=_TRAIL_COLOUR, lw=1)
            legend.append((axes.add_collection(lines), "trails"))
        for name, shape in fields.items():
            axes.add_artist(patch_from_polygon(shape, fill=False, edgecolor="white", lw=1.5))
            tag = {"facecolor": "white", "alpha": 0.8, "lw": 0}
            axes.text(
                *shape.representative_point().coords[0], name, ha="center", bbox=tag, clip_on=True, in_layout=False
            )
        if finds := inventory.finds:
            best = finds.best[np.isin(finds.sheets[finds.best], chosen)]
            best.sort()
            owners, starts = np.unique(finds.sheets[best], return_index=True)
            each = zip(owners.tolist(), np.split(finds.objects.centres[best], starts[1:]), strict=False)
            spots = np.concatenate([np.empty((0, 2)), *(to_spots(at, centres) for at, centres in each)])
            for number in np.unique(finds.objects.classes[best]).tolist():
                own, colour = spots[finds.objects.classes[best] == number], _FIND_COLOURS[number % len(_FIND_COLOURS)]
                size = float(np.clip(300 / math.sqrt(len(best)), 1, 26))
                dots = axes.scatter(*own.T, size, colour, edgecolors="black", linewidths=size / 50, zorder=3)
                legend.append((dots, f"{finds.labels[number]} ({len(own):,})"))
        if pixel_m:
            _scale_bar(axes, width, height, pixel_m)
        if legend:
            axes.legend(*zip(*legend, strict=True), loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
        signed = IMAGE_TAGS if kind == "png" else None
        axes.figure.savefig(picture := io.BytesIO(), format=kind, dpi=130, bbox_inches="tight", metadata=signed)
    return picture.getvalue()


def _scale_bar(axes: Any, width: int, height: int, pixel_m: float) -> None:
    power = 10 ** math.floor(math.log10(width * pixel_m / 4))
    metres = max(step * power for step in (1, 2, 5) if step * power <= width * pixel_m / 4)
    below = height + max(width, height) / 60
    axes.plot([0, metres / pixel_m], [below] * 2, color="black", lw=3, clip_on=False, solid_capstyle="butt")
    axes.text(metres / pixel_m + width / 100, below, f"{metres:,g} m", va="center")


def _mercator(places: Matrix, near_longitude: float) -> Matrix:
    """In radians, with y downwards, and unbroken at the date line."""
    longitudes = (places[:, 0] - near_longitude + 180) % 360 - 180 + near_longitude
    return np.column_stack([np.radians(longitudes), -np.arcsinh(np.tan(np.radians(places[:, 1].clip(-89, 89))))])
