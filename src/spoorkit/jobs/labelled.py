"""Labelled data from wherever the user keeps it: folders, tables, label files, or a project's reviews."""

from pathlib import Path

from spoorkit.core.options import ColumnNames, Nesting
from spoorkit.jobs.paths import is_project
from spoorkit.train import examples
from spoorkit.train.box_sets import Scene, read_scenes
from spoorkit.train.examples import Example, Split, split_folder
from spoorkit.train.subjects import by_boxes


def class_examples(data: Path, split: Split, boxes: Path | None, notes: list[str]) -> list[Example]:
    if is_project(data):
        from spoorkit.jobs.reviewed import reviewed_classes

        return reviewed_classes(data, notes)
    data = split_folder(data, split, notes)
    return _boxed(examples.class_examples(data, notes, split), data, boxes, notes)


def individual_examples(
    data: Path, split: Split, boxes: Path | None, folders: Nesting | None, columns: ColumnNames, notes: list[str]
) -> list[Example]:
    if is_project(data):
        from spoorkit.jobs.reviewed import reviewed_individuals

        return reviewed_individuals(data, notes)
    data = split_folder(data, split, notes)
    return _boxed(examples.individual_examples(data, folders, columns, notes, split), data, boxes, notes)


def scenes(data: Path, split: Split, notes: list[str]) -> list[Scene]:
    if is_project(data):
        from spoorkit.jobs.reviewed import reviewed_scenes

        return reviewed_scenes(data, notes)
    return read_scenes(data, split, notes)


def _boxed(found: list[Example], data: Path, boxes: Path | None, notes: list[str]) -> list[Example]:
    if boxes is None:
        return found
    directory = data if data.is_dir() else data.parent
    return by_boxes(found, read_scenes(directory, None, notes, boxes, uses_whole_image=True))
