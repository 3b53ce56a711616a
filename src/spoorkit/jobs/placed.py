"""The points placed in a project as training data, and a pack's guesses for the pictures still to do."""

import re
import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np

from spoorkit.core.errors import SpoorkitError
from spoorkit.core.observations import Media
from spoorkit.core.options import Effort
from spoorkit.core.reporter import SILENT, Reporter
from spoorkit.core.words import listed
from spoorkit.formats.cells import name_key
from spoorkit.jobs.following import Follower
from spoorkit.media.discover import is_video, natural_order
from spoorkit.media.frames import read_still
from spoorkit.media.photo import read_header
from spoorkit.media.video import count_frames
from spoorkit.models import store
from spoorkit.models.manifest import PoseStage
from spoorkit.models.pack import unpack
from spoorkit.models.windows import as_places, as_xy
from spoorkit.project.keypoints import Placed, Skeleton, teachable
from spoorkit.project.originals import TEACHABLE, UnreadableError, opened_original, read_picture, site_and_day
from spoorkit.project.schema import Record, media
from spoorkit.project.store import Project
from spoorkit.train.pose_sets import Posed, PoseSet

_TRAINED = "cache/keypoints"
_WORTH_CORRECTING = 0.2


def placed_poses(folder: Path, wanted: str | Sequence[str] | None, notes: list[str]) -> PoseSet:
    """`wanted` is a skeleton's name, or its points. Events with a person are left out."""
    with Project.open(folder) as project, project.read() as db:
        skeleton, placed = _chosen(teachable(db), wanted, folder)
        pictures, lost = [], []
        for (media_id, frame), animals in placed.items():
            if (file := db.execute(TEACHABLE.where(media.c.id == media_id)).first()) is None:
                continue
            try:
                size = _size(file, location := str(project.original(file)))
            except SpoorkitError, OSError:
                lost.append(file.name)
                continue
            shares = [[place or (np.nan, np.nan) for place in animal] for animal in animals]
            places, number = as_places(np.array(shares) * size - 0.5), frame if is_video(file.name) else None
            group = f"event {file.event_id}" if is_video(file.name) else site_and_day(file)
            pictures.append(Posed(Media(file.name, location), size, places, number, group))
    if lost:
        notes.append(f"Left out, as missing or changed since they were added: {listed(list(dict.fromkeys(lost)))}.")
    if not pictures:
        raise SpoorkitError(" ".join([f"None of the pictures with '{skeleton.name}' can be used.", *notes]))
    return PoseSet(tuple(skeleton.points), pictures)


def train_on_placed(project: Path, skeleton: str, effort: Effort, reporter: Reporter) -> tuple[str, dict[str, str]]:
    """Installs the pack under a new name, so that earlier ones stay. Gives a message, and the files that failed."""
    from spoorkit.jobs.train_pose import train_pose

    done = train_pose(project, project / _TRAINED, effort=effort, skeleton=skeleton, reporter=reporter)
    stem = "-".join(["points", *re.findall(r"[a-z0-9]+", skeleton.casefold()[:60])])
    name = next(name for number in count(1) if not store.is_installed(name := f"{stem}-{number}"))
    store.install(partial(unpack, done.pack), name)
    error = next(score.value for score in done.scores if score.key == "mean_error_px")
    return f"Installed as {name}. On held-out pictures its points were {error:.1f} px off on average.", done.failures


def pose_packs() -> dict[str, tuple[str, ...]]:
    """The points of each installed pack that places any, the newest first."""
    packs = sorted(store.installed(), key=lambda pack: (pack.version, natural_order(pack.name)), reverse=True)
    return {pack.name: one.points for pack in packs for one in pack.stages.values() if isinstance(one, PoseStage)}


class Guesser:
    """Keeps the last pack's networks, and the lengths of videos, between pictures."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._follower: Follower | None = None
        self._lengths: dict[str, int] = {}

    def frames_in(self, project: Project, file: Record) -> int:
        """0 for a video that cannot be read."""
        if file.sha256 not in self._lengths:
            with suppress(UnreadableError), opened_original(project, file) as path:
                self._lengths[file.sha256] = count_frames(str(path))
        return self._lengths.get(file.sha256, 0)

    def guess(self, project: Project, file: Record, frame: int, model: str) -> list[dict[str, list[float]]]:
        """For each animal and point: x and y as fractions of the picture, and the confidence."""
        if model not in pose_packs():
            raise SpoorkitError("Choose one of the listed packs.")
        pixels = read_picture(project, file, frame)
        with self._lock:
            pack = store.open_pack(model)
            if self._follower is None or self._follower.pack.id != pack.id:
                self._follower = Follower(pack, None, None, "auto", SILENT)
            finder = self._follower.finder
            animals = (finder.every(pixels) if finder.stage.several else []) or [self._follower.in_photo(pixels)]
        rows = (
            np.column_stack([((as_xy(one.places) + 0.5) / pixels.shape[1::-1]).clip(0, 1), one.confidence])
            for one in animals
            if one.score >= _WORTH_CORRECTING
        )
        return [dict(zip(finder.stage.points, own.tolist(), strict=True)) for own in rows]


def _chosen(
    every: list[tuple[Skeleton, Placed]], wanted: str | Sequence[str] | None, folder: Path
) -> tuple[Skeleton, Placed]:
    if not every:
        raise SpoorkitError(f"{folder.name} has no placed keypoints or footprint landmarks yet.")
    fitting = every
    if isinstance(wanted, str):
        fitting = [pair for pair in every if name_key(pair[0].name) == name_key(wanted)]
    elif wanted:
        return max(every, key=lambda pair: len(set(map(name_key, wanted)) & set(map(name_key, pair[0].points))))
    if len(fitting) != 1:
        raise SpoorkitError(
            f"Choose the points with --skeleton. These are placed: {listed([s.name for s, _ in every])}."
        )
    return fitting[0]


def _size(file: Record, location: str) -> tuple[int, int]:
    if not is_video(file.name) and (header := read_header(Path(location))):
        return header.width, header.height
    height, width = read_still(location, 0 if is_video(file.name) else None).shape[:2]
    return width, height
