"""Detection and capture histories as the tables that unmarked, MARK and secr read."""

import math
from collections.abc import Iterator
from typing import TextIO

import numpy as np
from pyproj import Geod

from spoorkit.core.errors import SpoorkitError
from spoorkit.core.words import listed
from spoorkit.formats.table import write_table
from spoorkit.project.gate import Gate
from spoorkit.project.histories import MISSING, CaptureHistories, DetectionHistories, SurveyGrid
from spoorkit.project.individuals import Animal

_ANIMAL_COLUMNS = ("individual", "label", "scientific_name", "sex")


def write_occupancy(stream: TextIO, gate: Gate, result: DetectionHistories) -> int:
    """Write a row for each label and site: 1, 0 or NA for each occasion, then the effort. Returns the row count."""
    grid = result.grid

    def list_rows() -> Iterator[list[object]]:
        for label_id, history in result.histories.items():
            label = gate.snapshot.labels[label_id]
            for site, values, days in zip(grid.sites, history.tolist(), grid.camera_days.tolist(), strict=True):
                cells = ["NA" if value == MISSING else value for value in values]
                yield [label.name, label.scientific_name, site.site, site.latitude, site.longitude, *cells, *days]

    occasion_columns = (f"{prefix}_{date}" for prefix in ("y", "effort") for date in grid.dates)
    write_table(stream, ["label", "scientific_name", "site", "latitude", "longitude", *occasion_columns], list_rows())
    return len(result.histories) * len(grid.sites)


def write_capture_history(stream: TextIO, gate: Gate, result: CaptureHistories) -> int:
    """Write a row for each animal. An occasion that no site covered is NA, and a dot in `ch`. Returns the row count."""
    absences = ["0" if is_surveyed else "." for is_surveyed in result.grid.is_complete.any(axis=0)]
    rows = []
    for animal, cells in result.captures:
        history = absences.copy()
        for occasion_index, _ in cells:
            history[occasion_index] = "1"
        rows.append([*_describe_animal(gate, animal), "".join(history), *(cell.replace(".", "NA") for cell in history)])
    write_table(stream, [*_ANIMAL_COLUMNS, "ch", *(f"y_{date}" for date in result.grid.dates)], rows)
    return len(rows)


def write_captures(stream: TextIO, gate: Gate, result: CaptureHistories) -> int:
    """Write a row for each animal, occasion and site. Returns the row count."""
    dates = result.grid.dates
    locations = _list_locations(gate, result.grid)
    rows = [
        [*_describe_animal(gate, animal), occasion_index + 1, dates[occasion_index], *locations[site_index]]
        for animal, cells in result.captures
        for occasion_index, site_index in cells
    ]
    write_table(stream, [*_ANIMAL_COLUMNS, "occasion", "starts", "site", "latitude", "longitude", "x_m", "y_m"], rows)
    return len(rows)


def write_detectors(stream: TextIO, gate: Gate, grid: SurveyGrid) -> int:
    """Write a row for each site, with its camera-days in each occasion: secr's trap layout. Returns the row count."""
    if unlocated := [site.site for site in grid.sites if site.latitude is None]:
        raise SpoorkitError(f"A detector layout needs every site's position. Give one for {listed(unlocated)}.")
    locations = zip(_list_locations(gate, grid), grid.camera_days.tolist(), strict=True)
    rows = [[site, x_m, y_m, *days] for (site, _, _, x_m, y_m), days in locations]
    # secr's read.traps takes the names x and y, and every column after the third as usage.
    write_table(stream, ["site", "x", "y", *(f"effort_{date}" for date in grid.dates)], rows)
    return len(rows)


def _describe_animal(gate: Gate, animal: Animal) -> list[str | None]:
    label = gate.snapshot.labels[animal.label]
    return [animal.name, label.name, label.scientific_name, animal.sex]


def _list_locations(gate: Gate, grid: SurveyGrid) -> list[tuple[object, ...]]:
    """Return each site's name, latitude, longitude, and metres east and north of the sites' mean position.

    The metres come from the exact positions, so the caller must check that the user may see those. Without exact
    access the latitude and longitude are None: rounded ones would spoil an estimate, and help to locate the origin.
    """
    exact = {row.id: (row.longitude, row.latitude) for row in gate.snapshot.deployments if row.latitude is not None}
    positions = np.array([exact.get(site.id, (math.nan, math.nan)) for site in grid.sites])
    located = positions[np.isfinite(positions[:, 0])]
    offsets = np.full(positions.shape, math.nan)
    if len(located):
        # A circular mean, because a survey can straddle the antimeridian.
        origin = np.degrees(np.angle(np.exp(1j * np.radians(located[:, 0])).mean())), located[:, 1].mean()
        azimuths, _, distances = Geod(ellps="WGS84").inv(*np.full(positions.shape, origin).T, *positions.T)
        offsets = np.column_stack([np.sin(np.radians(azimuths)), np.cos(np.radians(azimuths))]) * distances[:, None]
    return [
        (
            site.site,
            *((site.latitude, site.longitude) if gate.access.exact else (None, None)),
            *(None if math.isnan(metres) else round(metres) for metres in offset),
        )
        for site, offset in zip(grid.sites, offsets.tolist(), strict=True)
    ]
