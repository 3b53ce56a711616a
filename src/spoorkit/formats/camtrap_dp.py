"""Camtrap DP 1.0.2: its tables, and which of their cells can never tell where a camera stood."""

import json
import os
import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any, TypedDict

from pydantic import with_config

from spoorkit.core.errors import SpoorkitError
from spoorkit.core.limits import MAX_PACKAGE_BYTES
from spoorkit.formats.archives import open_zip
from spoorkit.formats.files import read_json
from spoorkit.formats.table import Row, read_table

DESCRIPTOR = "datapackage.json"
_STANDARD = "https://raw.githubusercontent.com/tdwg/camtrap-dp/1.0.2"
PROFILE = f"{_STANDARD}/camtrap-dp-profile.json"

# `!` marks a column that an import needs. `*` marks one whose values are numbers, times or fixed words.
_TABLES = {
    "deployments": """deploymentID! locationID locationName latitude! longitude! coordinateUncertainty
        deploymentStart! deploymentEnd! setupBy cameraID cameraModel cameraDelay* cameraHeight* cameraDepth*
        cameraTilt* cameraHeading detectionDistance* timestampIssues* baitUse* featureType habitat
        deploymentGroups deploymentTags deploymentComments""",
    "media": """mediaID! deploymentID! captureMethod* timestamp! filePath! filePublic fileName fileMediatype
        exifData favorite* mediaComments""",
    "observations": """observationID! deploymentID! mediaID eventID eventStart!* eventEnd!* observationLevel
        observationType! cameraSetupType* scientificName count lifeStage* sex behavior individualID
        individualPositionRadius* individualPositionAngle* individualSpeed* bboxX bboxY bboxWidth bboxHeight
        classificationMethod* classifiedBy classificationTimestamp* classificationProbability observationTags
        observationComments""",
}
COLUMNS = {table: [word.rstrip("!*") for word in words.split()] for table, words in _TABLES.items()}
HARMLESS = {table: [word.rstrip("!*") for word in words.split() if "*" in word] for table, words in _TABLES.items()}
_NEEDED = {table: [word.rstrip("!*") for word in words.split() if "!" in word] for table, words in _TABLES.items()}
BOX_COLUMNS = ("bboxX", "bboxY", "bboxWidth", "bboxHeight")
DERIVED_TAG = "derivedFrom:media"
"""Marks the event-level rows that an export derives from media-level rows, and that an import skips."""
_COMPACT = json.JSONEncoder(separators=(",", ":"))
_MISSING = {"NA", "NaN", "nan"}


def resource(table: str) -> dict[str, str]:
    return {
        "name": table,
        "path": f"{table}.csv",
        "profile": "tabular-data-resource",
        "format": "csv",
        "mediatype": "text/csv",
        "encoding": "utf-8",
        "schema": f"{_STANDARD}/{table}-table-schema.json",
    }


@with_config(extra="allow")
class _Project(TypedDict, total=False):
    observationLevel: list[str]


@with_config(extra="allow")
class _Taxon(TypedDict):
    scientificName: str


@with_config(extra="allow")
class _Descriptor(TypedDict, total=False):
    """The parts that spoorkit looks into."""

    resources: list[dict[str, Any]]
    contributors: list[dict[str, Any]]
    licenses: list[dict[str, Any]]
    sources: list[dict[str, Any]]
    project: _Project
    taxonomic: list[_Taxon]


def read_descriptor(folder: Path) -> dict[str, Any]:
    package = dict(read_json(folder / DESCRIPTOR, _Descriptor, "a Camtrap DP descriptor"))
    if version := re.search(r"camtrap-dp/(0\.[\d.]+)/", str(package.get("profile"))):
        raise SpoorkitError(
            f"{folder / DESCRIPTOR} is Camtrap DP {version[1]}, a draft whose columns differ from version 1. "
            "Export the package again as Camtrap DP 1.0 or later."
        )
    return package


def read_rows(folder: Path, package: dict[str, Any], table: str) -> Iterator[Row]:
    """Yield the rows of `table` from each of its files, without the cells that hold a missing-value marker."""
    names = next((item.get("path") for item in package.get("resources", []) if item.get("name") == table), None)
    for name in names if isinstance(names, list) and names else [names]:
        path = inside(folder, name) if isinstance(name, str) else None
        if path is None or path.suffix == ".parquet":
            raise SpoorkitError(f"{folder / DESCRIPTOR} names no '{table}' table in CSV inside its own folder.")
        for row in read_table(path, dict.fromkeys(COLUMNS[table], ()), _NEEDED[table]):
            if not _MISSING.isdisjoint(row.cells.values()):
                row = replace(row, cells={column: cell for column, cell in row.cells.items() if cell not in _MISSING})
            yield row


def inside(folder: Path, relative: str) -> Path | None:
    """The package's own file at `relative`. A package never gets to name any other file, or a URL."""
    if "://" in relative or not os.path.isfile(f"{folder}/{relative}"):  # noqa: PTH113  (a Path each is slow)
        return None
    path = (folder / relative).resolve()
    return path if path.is_relative_to(folder.resolve()) else None


def parse_timestamp(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        raise ValueError(f"'{text}' is not a time such as 2026-01-31T14:30:00+02:00.") from None


def leftovers(row: Row, taken: Collection[str]) -> str:
    """The cells that the project has no column for, as JSON."""
    return _COMPACT.encode({name: cell for name, cell in row.cells.items() if name not in taken})


def unzip_tables(archive_path: Path, folder: Path) -> Path:
    """Unpack a zipped package's descriptor and tables, and give the descriptor's folder."""
    with open_zip(archive_path, "zip file", MAX_PACKAGE_BYTES, wanted=_is_text) as archive:
        archive.extractall(folder, [name for name in archive.namelist() if _is_text(name)])
    found = min(folder.rglob(DESCRIPTOR), key=lambda path: len(path.parts), default=None)
    if found is None:
        raise SpoorkitError(f"{archive_path} has no {DESCRIPTOR}, so it is not a Camtrap DP package.")
    return found.parent


def _is_text(name: str) -> bool:
    return name.lower().endswith((".csv", ".csv.gz", ".json"))
