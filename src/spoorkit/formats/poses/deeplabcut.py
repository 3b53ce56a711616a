"""Write poses as DeepLabCut's CSV of predictions."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from spoorkit.core.poses import Poses
from spoorkit.formats.files import writing_text
from spoorkit.formats.table import write_table

POSES_SIGNATURE = rb"scorer,[^,]+@[0-9a-f]{12},"
"""Matches a file from `write_deeplabcut` whose `scorer` is a pack's id."""


def write_deeplabcut(path: Path, tracks: Sequence[Poses], scorer: str = "spoorkit", images: Sequence[str] = ()) -> None:
    """A row for each frame that any track has. Several tracks get the multi-animal heading.

    For photos, a row starts with its frame's entry in `images`.
    """
    frames = np.unique(np.concatenate([poses.frames for poses in tracks]))
    columns = [
        (poses.individual or f"individual{number}", point, axis)
        for number, poses in enumerate(tracks, 1)
        for point in poses.points
        for axis in ("x", "y", "likelihood")
    ]
    levels = zip(("individuals", "bodyparts", "coords"), zip(*columns, strict=True), strict=True)
    headings: list[list[object]] = [[title, *names] for title, names in levels][len(tracks) == 1 :]
    rows_of = [dict(zip(poses.frames.tolist(), range(len(poses)), strict=True)) for poses in tracks]

    def row(frame: int) -> list[object]:
        cells: list[object] = [images[frame] if images else frame]
        for poses, rows in zip(tracks, rows_of, strict=True):
            if (at := rows.get(frame)) is None:
                cells += [""] * (3 * len(poses.points))
            else:
                values = np.column_stack([poses.xy[at], poses.confidence[at]]).round(4).ravel().tolist()
                cells += [value if value == value else "" for value in values]
        return cells

    with writing_text(path) as stream:
        write_table(stream, ["scorer", *[scorer] * len(columns)], chain(headings, map(row, frames.tolist())))
