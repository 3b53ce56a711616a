"""What a survey found, and its totals for the whole area and for each field."""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import shapely

from spoorkit.aerial.ground import M2_IN_HECTARE, Ground, MappedGround, Plane
from spoorkit.aerial.lines import Lines
from spoorkit.core.observations import Capture, Kind, Media
from spoorkit.media.raster import Patch
from spoorkit.models.manifest import Counting
from spoorkit.models.objects import Indices, Matrix, Objects

EVERYWHERE, NO_FIELD, TRAIL = "(all)", "(outside the fields)", "trail"
_Z, _USUAL_BODY_M = 1.96, 1.0


class ModelRole(Enum):
    """What a model does in a survey. The values are hashed into `surveys.key`: never change or display them."""

    COUNTS = "Counts"
    LAND_COVER = "Land cover"
    TRAILS = "Trails"


@dataclass(frozen=True)
class Sheet:
    """An image that has been looked at."""

    media: Media
    capture: Capture
    ground: Ground | None
    pixel_m: tuple[float, float] | None
    outline: shapely.Geometry
    """The part with data, in pixels."""
    thumbnail: Patch

    def square_metres(self, shape: shapely.Geometry) -> float | None:
        """Of a shape in pixels, where the image has a resolution but no place."""
        return self.pixel_m and float(shape.area * math.prod(self.pixel_m))


@dataclass(frozen=True)
class Finds:
    """Every find in every image. One animal may be found in several."""

    labels: Sequence[str]
    kinds: Sequence[Kind]
    sheets: Indices
    objects: Objects
    """In their images' pixels."""
    places: Matrix
    """Longitude and latitude; NaN where the image has no place."""
    animals: Indices
    counting: Counting | None
    resurveyed: Indices
    """The animals that are not counted, because a later flight first saw them on ground that an earlier one covered."""

    @classmethod
    def merged(
        cls,
        labels: Sequence[str],
        kinds: Sequence[Kind],
        sheets: Sequence[Sheet],
        found: Sequence[Objects],
        counting: Counting | None,
        surveyed: Collection[int],
    ) -> Self:
        """Merge each sheet's objects in `found`. `surveyed` has the indices of the sheets at which no step failed."""
        placed = [at for at, sheet in enumerate(sheets) if sheet.ground and len(found[at])]
        places = [
            sheet.ground.to_wgs84(own.centres) if sheet.ground else np.full((len(own), 2), np.nan)
            for sheet, own in zip(sheets, found, strict=True)
        ]
        starts = np.cumsum([0, *map(len, found)])
        animals = np.arange(starts[-1]) + starts[-1]
        if len(placed) > 1:
            from spoorkit.aerial.repeats import Frame, number_animals

            plane, frames = Plane(*places[placed[0]][0]), []
            placed.sort(key=lambda at: str(sheets[at].capture.captured_at or ""))
            for at in placed:
                ground = sheets[at].ground
                assert ground
                body_m = float(np.median((found[at].sizes * ground.pixel_m).max(1))) or _USUAL_BODY_M
                outline = plane.flat(ground.placed(sheets[at].outline))
                frames.append(Frame(plane.from_wgs84(places[at]), outline, body_m, ground.error_m))
            for at, numbers in zip(placed, number_animals(frames), strict=True):
                animals[starts[at] : starts[at + 1]] = numbers
        owners = np.repeat(np.arange(len(sheets)), np.diff(starts))
        every = np.concatenate([np.empty((0, 2)), *places])
        animals = np.unique(animals, return_inverse=True)[1]
        resurveyed = _find_resurveyed_animals(sheets, surveyed, owners, every, animals)
        return cls(labels, kinds, owners, Objects.joined(found), every, animals, counting, resurveyed)

    @cached_property
    def best(self) -> Indices:
        """For each counted animal, its surest find."""
        return np.delete(self.best_by_animal, self.resurveyed)

    @cached_property
    def best_by_animal(self) -> Indices:
        """For each animal, counted or not, its surest find."""
        order = np.argsort(-self.objects.scores, kind="stable")
        return order[np.unique(self.animals[order], return_index=True)[1]]

    def likely_range(self, label: str, count: int) -> tuple[int, int] | tuple[None, None]:
        """Where the true count lies 19 times in 20, if the ground is like that which the pack was checked on."""
        if not self.counting or not (error := self.counting.errors.get(label)):
            return None, None
        low, high = (count * ratio for ratio in error.true_per_counted)
        middle, luck = (low + high) / 2, _Z * math.sqrt(max(count, 1) * error.variance_each)
        reach = math.hypot(high - middle, luck)
        return max(0, min(count, math.floor(middle - reach))), max(count, math.ceil(middle + reach))


def _find_resurveyed_animals(
    sheets: Sequence[Sheet], surveyed: Collection[int], sheet_indices: Indices, positions: Matrix, animals: Indices
) -> Indices:
    """Animals move between flights, so each piece of ground is counted only on the first flight that covers it.

    The last three parameters have a row for each find. `positions` are in WGS 84, and NaN where unknown.
    """
    grounds = {index: ground for index in surveyed if (ground := sheets[index].ground)}
    rows = np.flatnonzero(np.isin(sheet_indices, list(grounds)))
    if len(grounds) < 2 or not len(rows):
        return np.empty(0, np.intp)
    from spoorkit.aerial.repeats import find_resurveyed, number_flights

    times = [sheets[index].capture.captured_at for index in grounds]
    flights = number_flights(times, [isinstance(ground, MappedGround) for ground in grounds.values()])
    if not flights.any():
        return np.empty(0, np.intp)
    flight_by_sheet = np.zeros(len(sheets), np.intp)
    flight_by_sheet[list(grounds)] = flights
    rows = rows[np.argsort(flight_by_sheet[sheet_indices[rows]], kind="stable")]
    first_rows = rows[np.unique(animals[rows], return_index=True)[1]]
    plane = Plane(*positions[rows[0]])
    outlines = [plane.flat(ground.placed(sheets[index].outline)) for index, ground in grounds.items()]
    first_flights = flight_by_sheet[sheet_indices[first_rows]]
    indices = find_resurveyed(plane.from_wgs84(positions[first_rows]), first_flights, outlines, flights)
    return animals[first_rows[indices]]


class Total(NamedTuple):
    """A row of the summary. It has a count, hectares or a length."""

    field: str
    surveyed_hectares: float | None
    label: str
    counted: int | None = None
    true_low: int | None = None
    true_high: int | None = None
    per_hectare: float | None = None
    hectares: float | None = None
    share: float | None = None
    length_m: float | None = None


@dataclass
class Inventory:
    fields: Mapping[str, shapely.Geometry]
    """In WGS 84."""
    sheets: list[Sheet] = field(default_factory=list)
    finds: Finds | None = None
    cover: dict[int, dict[str, shapely.Geometry]] = field(default_factory=dict)
    """By sheet, each class's ground, in pixels."""
    trails: dict[int, Lines] = field(default_factory=dict)
    """By sheet, in pixels."""
    models: dict[ModelRole, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)

    @cached_property
    def plane(self) -> Plane | None:
        grounds = (sheet.ground for sheet in self.sheets if sheet.ground)
        return next((Plane(*ground.to_wgs84(np.array([ground.size] * 2) / 2)[0]) for ground in grounds), None)

    @cached_property
    def field_of_finds(self) -> list[str]:
        """Where fields overlap, the first one named."""
        assert self.finds
        names = np.full(len(self.finds.places), "", object)
        for name, shape in reversed(list(self.fields.items())):
            names[shapely.intersects_xy(shape, *self.finds.places.T)] = name
        return list(names[self.finds.best_by_animal][self.finds.animals])

    def placed(self, shapes: Mapping[int, shapely.Geometry]) -> shapely.Geometry:
        """Shapes in sheets' pixels, as one shape on the plane. Ground that several sheets show goes to the first."""
        return shapely.union_all(
            [self._flat(at, shapes[at]) & own for at, own in self._own_ground.items() if at in shapes]
        )

    def _flat(self, at: int, shape: shapely.Geometry) -> shapely.Geometry:
        ground = self.sheets[at].ground
        assert ground and self.plane  # noqa: PT018
        return self.plane.flat(ground.placed(shape))

    @cached_property
    def _own_ground(self) -> dict[int, shapely.Geometry]:
        placed = [at for at in self.surveyed if self.sheets[at].ground]
        whole = np.array([self._flat(at, self.sheets[at].outline) for at in placed])
        neighbours = shapely.STRtree(whole)
        earlier = ([other for other in neighbours.query(own) if other < number] for number, own in enumerate(whole))
        return {
            at: own - shapely.union_all(whole[others]) for at, own, others in zip(placed, whole, earlier, strict=True)
        }

    @property
    def surveyed(self) -> dict[int, shapely.Geometry]:
        """The outlines of the sheets at which no step failed."""
        return {at: sheet.outline for at, sheet in enumerate(self.sheets) if sheet.media.name not in self.failures}

    def cover_of(self, label: str) -> dict[int, shapely.Geometry]:
        return {at: own[label] for at, own in self.cover.items() if label in own}

    @property
    def cover_labels(self) -> list[str]:
        return list(dict.fromkeys(label for own in self.cover.values() for label in own))

    @property
    def trail_shapes(self) -> dict[int, shapely.Geometry]:
        return {at: shapely.MultiLineString(list(lines)) for at, lines in self.trails.items()}

    @cached_property
    def totals(self) -> list[Total]:
        if not (seen := self.surveyed):
            return []
        regions: dict[str, shapely.Geometry | None] = {EVERYWHERE: None}
        if self.fields and self.plane:
            own = {name: self.plane.flat(shape) for name, shape in self.fields.items()}
            regions |= own | {NO_FIELD: self.placed(seen).difference(shapely.union_all(list(own.values())))}
        surveyed = self._hectares(seen, regions)
        cover = {label: self._hectares(self.cover_of(label), regions) for label in self.cover_labels}
        lengths, rows = self._lengths(regions), []
        for name, hectares in surveyed.items():
            if hectares == 0 and name != EVERYWHERE:  # not flown over, which is not the same as empty
                rows += [Total(name, 0.0, "")] * (name != NO_FIELD)
                continue
            rows += self._counts(name, hectares)
            for label, own in cover.items():
                area = own[name]
                share = self._share_of_pixels(label, seen) if area is None or not hectares else area / hectares
                rows.append(Total(name, hectares, label, hectares=area, share=share))
            rows += [Total(name, hectares, TRAIL, length_m=lengths[name])] * bool(self.trails)
        return rows

    def _share_of_pixels(self, label: str, seen: Mapping[int, shapely.Geometry]) -> float:
        return float(
            shapely.area(list(self.cover_of(label).values())).sum() / max(1, shapely.area(list(seen.values())).sum())
        )

    def _counts(self, name: str, hectares: float | None) -> Iterator[Total]:
        if not (finds := self.finds):
            return
        best = finds.best
        if name in self.fields:
            best = best[shapely.intersects_xy(self.fields[name], *finds.places[best].T)]
        elif name == NO_FIELD:
            best = best[np.array([not self.field_of_finds[at] for at in best], bool) & ~np.isnan(finds.places[best, 0])]
        counts = Counter(finds.objects.classes[best].tolist())
        for number, label in enumerate(finds.labels):
            density = counts[number] / hectares if hectares else None
            low, high = finds.likely_range(label, counts[number])
            yield Total(name, hectares, label, counts[number], low, high, density)

    def _hectares(
        self, shapes: Mapping[int, shapely.Geometry], regions: Mapping[str, shapely.Geometry | None]
    ) -> dict[str, float | None]:
        whole = self.placed(shapes)
        loose = [self.sheets[at].square_metres(shape) for at, shape in shapes.items() if not self.sheets[at].ground]
        areas = {name: whole.intersection(region).area for name, region in regions.items() if region is not None}
        everywhere = None if None in loose else (whole.area + sum(filter(None, loose))) / M2_IN_HECTARE
        return {EVERYWHERE: everywhere} | {name: area / M2_IN_HECTARE for name, area in areas.items()}

    def _lengths(self, regions: Mapping[str, shapely.Geometry | None]) -> dict[str, float | None]:
        whole = self.placed(self.trail_shapes)
        loose = [
            length_m(self.sheets[at], line)
            for at, own in self.trails.items()
            if not self.sheets[at].ground
            for line in own
        ]
        unknown = any(not self.sheets[at].pixel_m for at in self.trails)
        lengths = {name: whole.intersection(region).length for name, region in regions.items() if region is not None}
        return {EVERYWHERE: None if unknown else whole.length + sum(filter(None, loose))} | lengths


def length_m(sheet: Sheet, line: shapely.LineString) -> float | None:
    corners = shapely.get_coordinates(line)
    if sheet.ground:
        return sheet.ground.length_m(corners)
    return sheet.pixel_m and float(np.linalg.norm(np.diff(corners, axis=0) * sheet.pixel_m, axis=1).sum())
