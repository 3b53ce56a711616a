"""Pictures with keypoints: recognise the format, find each label's photo, and name what is wrong."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from spoorkit.core.errors import SpoorkitError
from spoorkit.core.limits import MAX_KEYPOINTS, MAX_TRAINING_EXAMPLES
from spoorkit.core.observations import Media
from spoorkit.core.words import listed
from spoorkit.formats.boxes import Labelled
from spoorkit.formats.cells import name_key
from spoorkit.formats.keypoints import Marked
from spoorkit.formats.keypoints.coco import read_coco_keypoints
from spoorkit.formats.keypoints.deeplabcut import read_collected_data
from spoorkit.formats.keypoints.tleap import read_tleap
from spoorkit.formats.keypoints.yolo import read_yolo_keypoints
from spoorkit.formats.yolo_config import find_yolo_config
from spoorkit.media.discover import PHOTO_SUFFIXES, absolute, find_media, walk
from spoorkit.media.photo import read_header
from spoorkit.models.windows import Places, as_places
from spoorkit.train.box_sets import Finder
from spoorkit.train.dataset_splits import select_split
from spoorkit.train.examples import Split

_TABLES = (".csv", ".tsv", ".xlsx")
_READERS: dict[str, tuple[tuple[str, ...], Callable[[Path], list[Marked]]]] = {
    "DeepLabCut": (_TABLES, read_collected_data),
    "COCO": ((".json",), read_coco_keypoints),
    "T-LEAP": (_TABLES, read_tleap),
}
_SLACK = 0.02


@dataclass(frozen=True, eq=False)
class Posed:
    media: Media
    size: tuple[int, int]
    """The upright picture's width and height."""
    animals: Places
    """By animal and point, in pixels."""
    frame: int | None = None
    group: str = ""
    """A video or a day, whose pictures are alike."""


@dataclass(frozen=True)
class PoseSet:
    points: tuple[str, ...]
    pictures: Sequence[Posed]
    bones: Sequence[tuple[str, str]] = ()

    def with_points(self, points: Sequence[str]) -> PoseSet:
        """In that order. Those that the labels lack are not placed, and pictures left with none are dropped."""
        known = {name_key(point): at for at, point in enumerate(self.points)}
        order, pictures = [known.get(name_key(point), -1) for point in points], []
        for one in self.pictures:
            animals = np.pad(one.animals, ((0, 0), (0, 1)), constant_values=np.nan)[:, order]
            if (placed := np.isfinite(animals).any(axis=1)).any():
                pictures.append(replace(one, animals=animals[placed]))
        return PoseSet(tuple(points), pictures, [bone for bone in self.bones if set(bone) <= set(points)])


def read_pose_set(data: Path, split: Split, notes: list[str]) -> PoseSet:
    """`data` is a folder or a label file."""
    data = absolute(data)
    if not data.exists():
        raise SpoorkitError(f"{data} does not exist. Check the path.")
    if data.suffix.lower() in (".yaml", ".yml"):
        data = data.parent
    marked = _read_labels(data, notes)
    points = {name_key(point): point for own in dict.fromkeys(one.points for one in marked) for point in own}
    if len(marked) > MAX_TRAINING_EXAMPLES or len(points) > MAX_KEYPOINTS:
        raise SpoorkitError(f"The limit is {MAX_TRAINING_EXAMPLES:,} labelled pictures of {MAX_KEYPOINTS} points.")
    photos = _photos_near(data)
    finder, faults, pictures = Finder(photos), defaultdict[str, list[str]](list), dict[Media, Posed]()
    for one in marked:
        if one.exclusion:
            faults[one.exclusion].append(one.names[0])
        elif not np.isfinite(one.xy).any():
            faults["Pictures with no point placed, left out"].append(one.names[0].removeprefix("../"))
        elif not (media := finder(Labelled(one.source, one.names, [], None))):
            faults["Labels whose image is missing, left out"].append(one.names[0].removeprefix("../"))
        else:
            if media in pictures:
                faults["Pictures that are labelled twice; the later labels were kept"].append(media.name)
            own = PoseSet(one.points, [_checked(one, media, faults)]).with_points(list(points.values()))
            if own.pictures:
                pictures[media] = own.pictures[0]
    notes += [f"{fault} ({len(names):,}): {listed(names, 5)}." for fault, names in faults.items()]
    if not pictures:
        raise SpoorkitError(" ".join([f"No picture in {data} has a usable keypoint.", *notes]))
    chosen = select_split([media for media in photos if media in pictures], data, split, notes)
    return PoseSet(tuple(points.values()), [pictures[media] for media in chosen], marked[0].bones)


def _read_labels(data: Path, notes: list[str]) -> list[Marked]:
    files = [data] if data.is_file() else sorted(map(Path, walk(data, {*_TABLES, ".json", ".txt"})))
    # A DeepLabCut project also holds merged copies of its labels, and a model's unchecked guesses.
    files = [path for path in files if path == data or not _is_by_product(path, data)]
    find_config = cache(find_yolo_config)
    readers = _READERS | {"YOLO": ((".txt",), lambda path: read_yolo_keypoints(path, find_config(path.parent)))}
    for name, (suffixes, read) in readers.items():
        if found := [one for path in files if path.suffix.lower() in suffixes for one in read(path)]:
            sources = sorted({one.source.name for one in found})
            notes.append(f"Read {len(found):,} pictures' points as {name} labels, from {listed(sources, 2)}.")
            return found
    raise SpoorkitError(
        f"Found no keypoint labels in {data}. It takes DeepLabCut's CollectedData (.csv), COCO keypoints (.json), "
        "YOLO poses with kpt_shape in data.yaml, or a table with the headings video, frame, nose_x, nose_y and so on."
    )


def _is_by_product(path: Path, data: Path) -> bool:
    folders = [folder for folder in path.parents if data in folder.parents]
    return path.name.startswith("machinelabels") or any(
        folder.name in ("training-datasets", "videos") and folder.with_name("labeled-data").is_dir()
        for folder in folders
    )


def _photos_near(data: Path) -> list[Media]:
    """A label file lies among its images, or in a folder beside theirs."""
    if data.is_file():
        data = data.parent if any(walk(data.parent, PHOTO_SUFFIXES)) else data.parent.parent
    return find_media([data], PHOTO_SUFFIXES)


def _checked(one: Marked, media: Media, faults: dict[str, list[str]]) -> Posed:
    header = read_header(Path(media.location))
    xy, size = one.xy, (header.width, header.height) if header else None
    if size and one.size == (1, 1):
        xy = xy * size - 0.5
    elif size and one.size == size[::-1] != size:
        faults["Labels made before the photo's EXIF rotation, left out"].append(media.name)
        xy = np.full_like(xy, np.nan)
    elif size and one.size and one.size != size:
        faults["Labels made for another size of the photo, scaled to fit"].append(media.name)
        xy = (xy + 0.5) * size / one.size - 0.5
    if size and (outside := np.abs(xy / size - 0.5) > 0.5 + _SLACK).any():
        faults["Points outside the image, left out"].append(media.name)
        xy = np.where(outside, np.nan, xy)
    return Posed(media, size or (1, 1), as_places(xy), group=media.name.rpartition("/")[0])
