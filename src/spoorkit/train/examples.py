"""Labelled pictures, as people keep them: in a folder for each label, or listed in a table."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import Literal

from spoorkit.core.boxes import BOX_COLUMNS, WHOLE_IMAGE, Box
from spoorkit.core.choices import check_choice
from spoorkit.core.errors import SpoorkitError
from spoorkit.core.limits import MAX_TRAINING_EXAMPLES
from spoorkit.core.observations import Media
from spoorkit.core.options import ColumnNames, Nesting
from spoorkit.core.problems import ProblemLog
from spoorkit.core.reporter import Reporter
from spoorkit.core.words import format_count
from spoorkit.formats.cells import is_missing, is_unnamed, one_spelling, parse_number
from spoorkit.formats.table import Row, is_table, read_table
from spoorkit.media.discover import PHOTO_SUFFIXES, absolute, find_media
from spoorkit.media.photo import read_header

Split = Literal["train", "test"]
DATE_IN_NAME = re.compile(r"(?<!\d)(20\d\d)[-_.]?(0[1-9]|1[0-2])[-_.]?([0-2]\d|3[01])")
SPLITS = {"train": ("train", "training"), "test": ("test", "val", "valid", "validation")}
_OUTING = re.compile(
    r"(?i)^(trail|track|day|visit|session|event|encounter|set|series|cam|camera|site)s?(?![a-z]{2})|^20\d\d$"
    r"|(?<![a-z])(left|right|flank|side|front|hind)(?![a-z])"
)
_UNLABELLED_NAMES = ("unlabeled", "unlabelled")  # Roboflow exports such a directory beside the classes
_FILE_HEADINGS = ("filename", "image", "photo", "path", "image_path", "file_path")


@dataclass(frozen=True)
class Example:
    media: Media
    label: str
    box: Box = WHOLE_IMAGE
    frame: int | None = None
    group: str = ""
    """A camera, trail or day whose pictures must stay on one side of a split."""
    species: str = ""
    """Where the label is an individual."""
    lineage: tuple[str, ...] = ()
    """The label's taxon from class downwards, where its source gives one."""


def folders_in(data: Path) -> dict[str, Path]:
    """By their names in lower case."""
    return {path.name.casefold(): path for path in data.iterdir() if path.is_dir()} if data.is_dir() else {}


def split_folder(data: Path, split: Split, notes: list[str]) -> Path:
    """A folder that holds `train` and `test` stands for one of them, not for two classes."""
    folders = folders_in(data)
    if folders.keys() & set(SPLITS["train"]):
        for name in SPLITS[split]:
            if name in folders:
                notes.append(f"Using the folder '{folders[name].name}'.")
                return folders[name]
    return data


def class_examples(data: Path, notes: list[str], split: Split | None = None) -> list[Example]:
    if is_table(data):
        return _from_table(
            data, ("common_name", "species", "class", "category"), ("trail", "camera", "site", "day"), notes, split
        )
    return _tidied(
        [Example(media, parts[0], group="/".join(parts[1:2])) for media, parts in _in_folders(data, "class", notes)]
    )


def individual_examples(
    data: Path, nesting: Nesting | None, names: ColumnNames, notes: list[str], split: Split | None = None
) -> list[Example]:
    check_choice("folders", nesting, Nesting)
    if is_table(data):
        label = (names.individual,) if names.individual else ("individual", "identity", "animal", "name", "id")
        return _named(
            _from_table(data, label, (names.trail,) if names.trail else ("trail", "event", "day"), notes, split), notes
        )
    files = _in_folders(data, "individual", notes)
    deep = [parts for _, parts in files if len(parts) > 1]
    if nesting is None and deep:
        outings = 2 * sum(bool(_OUTING.search(parts[1]) or DATE_IN_NAME.search(parts[1])) for parts in deep) > len(deep)
        nesting = "individual/trail" if outings or 2 * len(deep) < len(files) else "species/individual"
        notes.append(f"Read folders such as {'/'.join(deep[0][:2])} as {nesting}. If that is wrong, give --folders.")
    if nesting != "species/individual":
        return _named([Example(media, parts[0], group=_trail(parts, 2)) for media, parts in files], notes)
    return _named(
        [Example(media, "".join(parts[1:2]), group=_trail(parts, 3), species=parts[0]) for media, parts in files], notes
    )


def lists_photos(table: Path) -> bool:
    """Whether a table names photos, and so is not one of measurements."""
    columns = {"file": ("file", *_FILE_HEADINGS)} | {side: (side,) for side in BOX_COLUMNS}
    try:
        first = islice(read_table(table, columns, ["file"], keep_others=True), 20)
        row = next((row for row in first if Path(row["file"]).suffix.lower() in PHOTO_SUFFIXES), None)
    except SpoorkitError:
        return False
    if row is None:
        return False
    return sum(bool(re.fullmatch(r"-?\d*[.,]\d+", cell)) for name, cell in row.cells.items() if name not in columns) < 4


def _named(examples: list[Example], notes: list[str]) -> list[Example]:
    if unnamed := sum(is_unnamed(one.label) for one in examples):
        notes.append(f"Left out {unnamed:,} photos with no individual's name.")
    return _tidied([one for one in examples if not is_unnamed(one.label)])


def _trail(parts: Sequence[str], depth: int) -> str:
    return "/".join(parts[:depth]) if len(parts) >= depth else ""


@dataclass
class _Noting(Reporter):
    notes: list[str]

    def say(self, message: str) -> None:
        self.notes.append(message)


def _in_folders(data: Path, what: str, notes: list[str]) -> list[tuple[Media, list[str]]]:
    files = [(media, media.name.split("/")[:-1]) for media in find_media([data], PHOTO_SUFFIXES, _Noting(notes))]
    sorted_files = [(media, parts) for media, parts in files if parts]
    if not sorted_files:
        raise SpoorkitError(f"Put the photos of {data} in a folder for each {what}.")
    if loose := len(files) - len(sorted_files):
        notes.append(f"Left out {loose:,} photos that are in no {what}'s folder.")
    labelled_files = [(media, parts) for media, parts in sorted_files if parts[0].casefold() not in _UNLABELLED_NAMES]
    if unlabelled_count := len(sorted_files) - len(labelled_files):
        notes.append(f"Left out {unlabelled_count:,} photos in a folder of unlabelled ones.")
    return labelled_files


def _from_table(
    table: Path, label: Sequence[str], group: Sequence[str], notes: list[str], split: Split | None
) -> list[Example]:
    columns = {"file": ("file", *_FILE_HEADINGS), "label": ("label", *label), "group": ("group", *group)}
    if "species" not in label:
        columns |= {"label": (*label, "label"), "species": ("species",)}
    columns |= {name: (name,) for name in (*BOX_COLUMNS, "bbox", "split", "segmentation")}
    rows = list(read_table(table, columns, ("file", "label"), keep_others=True))
    rows = _select_rows(rows, split, notes) if split else rows
    if (unlabelled := sum(is_missing(row["label"]) or not row["file"] for row in rows)) == len(rows):
        raise SpoorkitError(f"{table} has no row with both a file and a label.")
    if unlabelled:
        notes.append(f"Left out {unlabelled:,} rows with no file or no label.")
    if masked_count := sum(not is_missing(row["segmentation"]) for row in rows):
        notes.append(
            f"The segmentation of {format_count(masked_count, 'row')} is not applied: the background inside each "
            "row's bbox, or in its whole photo if it has none, is kept."
        )
    examples, problems = [], ProblemLog()
    for row in rows:
        if (name := row["file"].replace("\\", "/")) and not is_missing(row["label"]):
            path = _as_on_disk(absolute(table.parent / name))
            try:
                box = _parse_pixel_box(row["bbox"], path) if not is_missing(row["bbox"]) else _parse_fraction_box(row)
            except ValueError as error:
                problems.add("Rows with an invalid box, left out", f"line {row.line}: {str(error).rstrip('.')}")
            else:
                examples.append(Example(Media(name, str(path)), row["label"], box, None, row["group"], row["species"]))
    if not examples:
        raise SpoorkitError(" ".join([f"{table} has no usable row.", *problems.format_notes()]))
    notes += problems.format_notes()
    return _tidied(examples)


def _select_rows(rows: list[Row], split: Split, notes: list[str]) -> list[Row]:
    """Apply the table's `split` column, if it marks both training rows and rows of `split`."""
    names = {row["split"].casefold() for row in rows}
    if names.isdisjoint(SPLITS["train"]) or not (name := next(filter(names.__contains__, SPLITS[split]), None)):
        return rows
    selected = [row for row in rows if row["split"].casefold() == name]
    notes.append(f"Using the {len(selected):,} rows whose split is '{name}', of {len(rows):,}.")
    return selected


def _as_on_disk(path: Path) -> Path:
    """macOS spells accents in another way than spreadsheets do, and its names keep that when they are copied."""
    spellings = (Path(unicodedata.normalize(form, str(path))) for form in ("NFC", "NFD"))
    return next(filter(Path.exists, chain([path], spellings)), path)


def _parse_fraction_box(row: Row) -> Box:
    if is_missing(row["x"]) and is_missing(row["y"]):
        return WHOLE_IMAGE
    box = Box.from_columns({side: parse_number(row[side]) for side in BOX_COLUMNS})
    if max(box) > 1:
        raise ValueError("x, y, width and height must be fractions of the image, from 0 to 1.")
    return box.clipped()


def _parse_pixel_box(text: str, photo: Path) -> Box:
    """Parse WildlifeDatasets' `[x, y, width, height]`, which pandas writes with commas and NumPy with spaces."""
    values = [parse_number(value) for value in text.strip("[]()").replace(",", " ").split()]
    if len(values) != 4:
        raise ValueError(f"bbox must have 4 numbers, not '{text}'.")
    if not (header := read_header(photo)):  # it is reported when it is decoded
        return WHOLE_IMAGE
    sides = (1, 1) if max(values) <= 1 else (header.width, header.height)
    box = Box(*(value / side for value, side in zip(values, sides * 2, strict=True))).clipped()
    if not box.area:
        raise ValueError(f"bbox '{text}' is outside the photo.")
    return box


def _tidied(examples: list[Example]) -> list[Example]:
    if not 0 < len(examples) <= MAX_TRAINING_EXAMPLES:
        raise SpoorkitError(f"There are {len(examples):,} labelled pictures; it takes 1 to {MAX_TRAINING_EXAMPLES:,}.")
    labels, species = (one_spelling([getattr(one, name) for one in examples]) for name in ("label", "species"))
    return [replace(one, label=label, species=kind) for one, label, kind in zip(examples, labels, species, strict=True)]
