"""T-LEAP's labels: columns video, frame, nose_x, nose_y and so on, for images at VIDEO/FRAME.png."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from spoorkit.formats.keypoints import Marked
from spoorkit.formats.poses import NotPosesError, read_poses
from spoorkit.formats.table import NoHeaderError, read_table


def read_tleap(path: Path) -> list[Marked]:
    try:
        tracks = read_poses(path)
    except NotPosesError:
        return []
    video = path.stem
    with suppress(NoHeaderError, StopIteration):  # tracks are named only where there are several
        video = next(read_table(path, {"video": ()}, ["video"]))["video"] or video
    return [
        Marked(path, [f"../{poses.individual or video}/{frame}"], poses.points, xy[None])
        for poses in tracks
        for frame, xy in zip(poses.frames, np.where(poses.confidence[..., None] == 0, np.nan, poses.xy), strict=True)
    ]
