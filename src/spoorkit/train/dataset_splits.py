"""Select the photos of a data set's training or test split."""

import re
from collections.abc import Sequence
from pathlib import Path

from spoorkit.core.observations import Media
from spoorkit.formats.files import read_lines
from spoorkit.formats.yolo_config import find_yolo_config
from spoorkit.media.discover import absolute
from spoorkit.train.examples import SPLITS, Split

_YEAR_SUFFIX = re.compile(r"(?<=[a-z])20\d\d$")  # as in COCO's train2017


def select_split(photos: list[Media], directory: Path, split: Split, notes: list[str]) -> list[Media]:
    """Use the split that `directory` declares in `data.yaml` or VOC's `ImageSets`, or else its subdirectories' names.

    Returns all of `photos` if there is no training split, or none that is called like `split`.
    """
    directory = absolute(directory)
    config = find_yolo_config(directory, parent_count=0)

    def select_by_config(name: str) -> list[Media]:
        if not (paths := config.resolve_split(name)):
            return []
        return [
            media for media in photos if not paths.isdisjoint([Path(media.location), *Path(media.location).parents])
        ]

    def select_by_image_set(name: str) -> list[Media]:
        lists = (path for path in directory.glob("ImageSets/Main/*.txt") if path.stem.casefold() == name)
        stems = {Path(line).name for path in lists for line in read_lines(path)}
        return [media for media in photos if Path(media.name).stem in stems] if stems else []

    def select_by_directory(name: str) -> list[Media]:
        return [media for media in photos if name in _get_directory_names(media)]

    for select, source in (
        (select_by_config, "that the data set's YAML file lists as"),
        (select_by_image_set, "that ImageSets lists as"),
        (select_by_directory, "under"),
    ):
        if any(map(select, SPLITS["train"])):
            for name in SPLITS[split]:
                if selected := select(name):
                    notes.append(f"Using the {len(selected):,} photos {source} '{name}', of {len(photos):,}.")
                    return selected
    return photos


def _get_directory_names(media: Media) -> Sequence[str]:
    return [_YEAR_SUFFIX.sub("", name) for name in media.name.casefold().split("/")[:-1]]
