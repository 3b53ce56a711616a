"""Pictures with boxes: recognise the format, find each label's photo, and name what is wrong."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import takewhile
from pathlib import Path, PurePosixPath

from spoorkit.core.boxes import Box
from spoorkit.core.errors import MediaError, SpoorkitError
from spoorkit.core.limits import MAX_TRAINING_EXAMPLES
from spoorkit.core.observations import Detection, Media
from spoorkit.core.words import listed
from spoorkit.formats.boxes import UNDECLARED, Corners, Labelled
from spoorkit.formats.boxes.coco import read_coco
from spoorkit.formats.boxes.table import read_box_table
from spoorkit.formats.boxes.voc import read_voc
from spoorkit.formats.boxes.yolo import read_yolo
from spoorkit.formats.cells import one_spelling, tidy
from spoorkit.formats.yolo_config import find_yolo_config
from spoorkit.media.discover import PHOTO_SUFFIXES, find_media, walk
from spoorkit.media.photo import stored_size
from spoorkit.media.raster import is_tiff, open_raster
from spoorkit.models.objects import Objects
from spoorkit.train.dataset_splits import select_split
from spoorkit.train.examples import SPLITS, Split

_SLACK = 0.02
_TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xls", ".ods")
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}(-|__)")
"""What Label Studio puts before the name of an uploaded file."""


class NoBoxesError(SpoorkitError):
    """There is no label file of any format."""


@dataclass(frozen=True)
class Scene:
    media: Media
    boxes: Sequence[tuple[str, Box]]
    """None at all makes it a negative."""
    frame: int | None = None
    group: str = ""
    doubtful: bool = False
    """The check had something to say about it."""

    def objects(self, classes: Sequence[str], size: tuple[int, int]) -> Objects:
        return Objects.from_detections([Detection(label, 1.0, box) for label, box in self.boxes], classes, size)


def read_scenes(
    data: Path, split: Split | None, notes: list[str], labels: Path | None = None, uses_whole_image: bool = False
) -> list[Scene]:
    """`data` is a folder or a label file. `labels` names the label file where it lies elsewhere.

    `uses_whole_image` tells the user that a photo with no box is used whole, and not as a negative example.
    """
    if data.is_file():
        data, labels = data.parent, data
    photos = find_media([data], PHOTO_SUFFIXES)
    if len(photos) > MAX_TRAINING_EXAMPLES:
        raise SpoorkitError(f"{data} has more than the limit of {MAX_TRAINING_EXAMPLES:,} photos.")
    labelled, finder = _read_labels(data.absolute(), labels and labels.absolute(), photos, notes), Finder(photos)
    are_points = _are_points(labelled)
    faults: dict[str, list[str]] = defaultdict(list)
    boxes: dict[Media, list[tuple[str, Box]]] = {}
    doubtful, excluded = set(), set()
    for one in labelled:
        if media := finder(one):
            found = set[str]()
            boxes.setdefault(media, []).extend(_checked(one, media, are_points, found))
            for fault in sorted(found):
                faults[fault].append(media.name)
                doubtful.add(media)
            if one.problems:
                faults["Labels that cannot be read, left out"] += one.problems
                doubtful.add(media)
            if one.exclusion:
                faults[one.exclusion].append(media.name)
                excluded.add(media)
        elif not (one.source.parent / one.names[0]).is_file():  # if it is, it just lies outside `data`
            faults["Labels whose image is missing, left out"].append(one.names[0])
    chosen = select_split(photos, data, split, notes) if split else photos
    chosen = [media for media in chosen if media not in excluded]
    stems = {Path(media.name).stem: Path(media.name).suffix for media in boxes}
    for fault, unusable in {
        "Photos none of whose boxes can be used, left out": {media for media in doubtful if not boxes[media]},
        "Pictures named like a labelled photo, taken for masks and left out": {
            media
            for media in chosen
            if media not in boxes and stems.get((path := Path(media.name)).stem, path.suffix) != path.suffix
        },
    }.items():
        if unusable:
            faults[fault], chosen = (
                sorted(media.name for media in unusable),
                [media for media in chosen if media not in unusable],
            )
    if unlabelled := [media.name for media in chosen if not boxes.get(media)]:
        faults[f"Photos with no box, {'used whole' if uses_whole_image else 'taken to show nothing'}"] = unlabelled
    notes += [f"{fault} ({len(names):,}): {listed(names, 5)}." for fault, names in faults.items()]
    scenes = [Scene(media, list(dict.fromkeys(boxes.get(media, ()))), doubtful=media in doubtful) for media in chosen]
    used = list(dict.fromkeys(label for scene in scenes for label, _ in scene.boxes))
    if not used:
        raise SpoorkitError(" ".join([f"No photo in {data} has a usable box.", *notes]))
    every = [label for scene in scenes for label, _ in scene.boxes]
    spelled = dict(zip(every, one_spelling(every), strict=True))
    if used == ["object"]:
        notes.append("The boxes have no column of labels, so each is an 'object'.")
    if merged := [f"'{name}' as '{spelled[name]}'" for name in used if spelled[name] != name]:
        notes.append(f"Names that differ only in case or spacing were merged: {listed(merged)}.")
    if unused := sorted({name for one in labelled for name in one.declared} - set(used)):
        notes.append(f"Classes that are declared but have no box: {listed(unused)}.")
    return [replace(scene, boxes=[(spelled[label], box) for label, box in scene.boxes]) for scene in scenes]


def _are_points(labelled: Sequence[Labelled]) -> bool:
    """A few labels of no size are slips of the mouse, and many at 0, 0 are labels with no place."""
    points = {(one.source, *one.names, *box) for one in labelled for box in one.boxes if box[1:3] == box[3:] != (0, 0)}
    boxes = [one.source for one in labelled for box in one.boxes if box[1:3] != box[3:]]
    if len(points) > len(boxes) > 0:
        raise SpoorkitError(
            f"The labels are mostly points, but {boxes[0].name} has boxes or outlines. Keep one kind in the folder."
        )
    return len(points) > len(boxes)


def _read_labels(folder: Path, given: Path | None, photos: Sequence[Media], notes: list[str]) -> list[Labelled]:
    find_config = cache(find_yolo_config)
    photo_stems = {Path(media.name).stem for media in photos}

    def read_xml(path: Path) -> list[Labelled]:
        try:
            return read_voc(path)
        except SpoorkitError as error:
            if path.stem not in photo_stems:
                raise
            return [Labelled(path, [path.stem], [], None, problems=[str(error)])]

    def read_map(path: Path) -> list[Labelled]:
        from spoorkit.train.map_labels import read_map_labels  # the mapping libraries are slow to load

        return read_map_labels(path, photos, path == given)

    readers: dict[str, tuple[tuple[str, ...], Callable[[Path], list[Labelled]]]] = {
        "Pascal VOC or CVAT": ((".xml",), read_xml),
        "COCO or Label Studio": ((".json",), read_coco),
        "table": (_TABLE_SUFFIXES, lambda path: read_box_table(path, path == given)),
        "YOLO": ((".txt",), lambda path: read_yolo(path, find_config(path.parent))),
        "map": ((".geojson", ".kml", ".kmz", ".shp"), read_map),
        "model-predicted": (_TABLE_SUFFIXES, lambda path: read_box_table(path, False, allow_scores=True)),
    }
    suffixes = {suffix for own, _ in readers.values() for suffix in own}
    if given and given.suffix.lower() in suffixes:
        places = [[given]]
    else:  # one table or JSON file often serves both splits, from the folder above
        above = [path for path in sorted(folder.parent.iterdir()) if path.suffix.lower() in (".csv", ".json")]
        beside = folder.parent / "labels" if folder.name == "images" else folder.parent.parent / "labels" / folder.name
        places = [
            sorted(map(Path, walk(place, suffixes)))
            for place in (given if given and given.is_dir() else folder, beside)
            if place.is_dir()
        ]
        places += [above] if any(folder.name.casefold() in names for names in SPLITS.values()) else []
    problems: dict[str, None] = {}
    for files in places:
        for name, (own, read) in readers.items():
            found = [one for path in files if path.suffix.lower() in own for one in read(path)]
            if any(one.boxes for one in found):
                sources = sorted({one.source.name for one in found})
                notes.append(
                    f"Read {sum(len(one.boxes) for one in found):,} boxes as {name} labels, from {listed(sources, 2)}."
                )
                return found
            problems |= dict.fromkeys(problem for record in found for problem in record.problems or ())
    if problems:
        raise SpoorkitError(f"None of the labels in {given or folder} can be read: {listed(list(problems), 3)}.")
    raise NoBoxesError(
        f"Found no boxes in {given or folder}. It takes Pascal VOC or CVAT (.xml), YOLO (.txt), COCO or Label Studio "
        "(.json), or a table with the headings file, label, xmin, ymin, xmax, ymax (or x, y for points). "
        "Over a GeoTIFF it also takes points or outlines in GeoJSON, KML or a shapefile."
    )


class Finder:
    """Finds a label's photo by its name, taking the one whose path is most like the label's where names repeat."""

    def __init__(self, photos: Sequence[Media]) -> None:
        self._by_name: dict[str, list[Media]] = defaultdict(list)
        for media in photos:
            path = PurePosixPath(tidy(media.name).casefold())
            self._by_name[path.name].append(media)
            self._by_name[path.stem].append(media)

    def __call__(self, one: Labelled) -> Media | None:
        for name in one.names:
            path = one.source.parent / name.replace("\\", "/")
            key = tidy(path.name).casefold()
            found = self._by_name.get(key) or self._by_name.get(_UPLOAD_PREFIX.sub("", key), [])
            if path.is_file() and path.suffix.lower() in PHOTO_SUFFIXES:
                return next((media for media in found if path.samefile(media.location)), None)
            if path.parent != one.source.parent and path.parent.is_dir():  # a namesake elsewhere is another photo
                found = [media for media in found if path.parent.samefile(Path(media.location).parent)]
            if found:
                ranked = sorted((-_likeness(path, Path(media.location)), media.name, media) for media in found)
                if len(ranked) > 1 and ranked[0][0] == ranked[1][0]:
                    raise SpoorkitError(
                        f"{one.source} labels '{name}', which could be {ranked[0][1]} or {ranked[1][1]}."
                    )
                return ranked[0][2]
        return None


def _likeness(label: Path, photo: Path) -> int:
    folders = [[part.replace("labels", "images") for part in path.parts[:-1]] for path in (label, photo)]
    from_each_end = (zip(*(parts[::step] for parts in folders), strict=False) for step in (1, -1))
    return sum(1 for pairs in from_each_end for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))


def _stored_size(media: Media) -> tuple[tuple[int, int], int]:
    """The width and height before any EXIF rotation, and that rotation's number. 1 x 1 if it cannot be read."""
    if is_tiff(media.name):
        with suppress(MediaError), open_raster(media.location) as raster:  # it is reported when it is decoded
            return raster.size, 1
    return stored_size(Path(media.location)) or ((1, 1), 1)


def _checked(one: Labelled, media: Media, are_points: bool, faults: set[str]) -> Iterator[tuple[str, Box]]:
    stored, orientation = _stored_size(media)
    upright = stored[::-1] if orientation in (5, 6, 7, 8) else stored
    size, unturned = one.size or upright, False
    if upright != stored and one.size != (1, 1):
        beyond = [
            any(box.right > width + 1 or box.bottom > height + 1 for box in one.boxes)
            for width, height in (upright, stored)
        ]
        unturned = (size[0] > size[1]) == (stored[0] > stored[1]) if one.size else beyond == [True, False]
        size = one.size or (stored if unturned else upright)
    if unturned:
        faults.add("Labels that ignore the photo's EXIF rotation, turned to fit")
    elif orientation in range(2, 9) and one.boxes and (one.size in (None, (1, 1)) or upright == stored):
        faults.add("Photos with an EXIF rotation, whose labels were taken as upright; check them on the contact sheet")
    if size not in ((1, 1), stored, upright) and stored != (1, 1):
        faults.add("Labels made for another size of the photo, scaled to fit")
    for corners in one.boxes:
        box = _as_box(corners, size, orientation if unturned else 1)
        inside = box.clipped()
        if corners.label.startswith(UNDECLARED) or not corners.label.strip():
            faults.add(f"Boxes of an undeclared class '{corners.label.lstrip(UNDECLARED)}', left out")
        elif are_points and box == inside:
            yield corners.label, box
        elif are_points:
            faults.add("Points outside the image, left out")
        elif min(box.width * upright[0], box.height * upright[1]) < (1 if stored != (1, 1) else 1e-9):
            faults.add("Boxes of no size, left out")
        elif inside.area < 0.2 * box.area:
            faults.add("Boxes outside the image, left out")
        else:
            if inside.area < (1 - _SLACK) * box.area:
                faults.add("Boxes partly outside the image, cut to fit")
            yield corners.label, inside


def _as_box(corners: Corners, size: tuple[float, float], orientation: int) -> Box:
    left, right = sorted((corners.left / size[0], corners.right / size[0]))
    top, bottom = sorted((corners.top / size[1], corners.bottom / size[1]))
    if orientation >= 5:
        left, top, right, bottom = top, left, bottom, right
    if orientation in (6, 7):
        left, right = 1 - right, 1 - left
    if orientation in (7, 8):
        top, bottom = 1 - bottom, 1 - top
    return Box(left, top, right - left, bottom - top)
