"""Videos in; DeepLabCut's files and a skeleton drawn on each clip out."""

from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from spoorkit.core.choices import check_choice
from spoorkit.core.errors import MediaError
from spoorkit.core.observations import Media
from spoorkit.core.options import Animals, DateOrder, Device
from spoorkit.core.poses import Clip, Poses
from spoorkit.core.reporter import SILENT, Reporter
from spoorkit.formats.files import claim_folder
from spoorkit.formats.poses.deeplabcut import POSES_SIGNATURE, write_deeplabcut
from spoorkit.formats.tag_reads import read_tags
from spoorkit.gait.skeleton import recognise
from spoorkit.jobs.clip_films import cut_of
from spoorkit.jobs.clip_folder import OVERLAY, PHOTOS_FILE, PLAIN, ClipFolder
from spoorkit.jobs.following import Follower, point_rows
from spoorkit.jobs.models import resolve_model
from spoorkit.jobs.paths import Inputs, StrPath, as_paths, check_output
from spoorkit.jobs.walks import Clipper, following
from spoorkit.media.clips import write_cuts
from spoorkit.media.discover import find_media, is_video
from spoorkit.media.frames import Decoded, decode
from spoorkit.media.video import count_frames

_LONGEST_WALK = 600
"""In frames. A longer video of cows is taken for a walkway."""


@dataclass(frozen=True)
class PoseSummary:
    out: Path
    clips: list[Clip]
    photos: int
    failures: dict[str, str]


def pose(
    inputs: Inputs,
    *,
    model: StrPath,
    out: StrPath,
    animals: Animals = "auto",
    detector: StrPath | None = None,
    tags: StrPath | None = None,
    tag_offset_s: float | None = None,
    date_order: DateOrder | None = None,
    identifier: StrPath | None = None,
    overlay: bool = True,
    clips: bool = False,
    device: Device = "auto",
    reporter: Reporter = SILENT,
) -> PoseSummary:
    """Write CLIP.csv and CLIP-skeleton.mp4 for each clip, and `clips.tsv`, to the folder `out`.

    A video is one clip with a row for every frame, or with `animals="each"` a clip for each animal that passes.
    """
    check_choice("animals", animals, Animals)
    paths = as_paths(inputs)
    files, out, pack = find_media(paths), Path(out), resolve_model(model, reporter)
    videos, reads = [one for one in files if is_video(one.name)], read_tags(Path(tags), date_order) if tags else []
    detector_pack = resolve_model(detector, reporter) if detector else None
    with following(pack, detector_pack, identifier, device, reporter) as follower:
        claim_folder(out, "poses", [*paths, *([Path(tags)] if tags else [])])
        if not videos:
            return PoseSummary(out, [], _pose_photos(follower, files, out), follower.failures)
        stage, clipper, folder = follower.finder.stage, Clipper(follower, videos), ClipFolder(out, videos)
        several, cows = bool(stage.several or follower.detector or reads), bool(recognise(stage.points))
        clipper.reserve(folder.names_taken())
        films = [(OVERLAY, stage.bones)] * overlay + [(PLAIN, None)] * clips
        try:
            for video in videos:
                each = animals == "each" or (animals == "auto" and (several or (cows and _is_long(video))))
                own = clipper.cut(video, each)
                folder.put(video, own, pack.id, not (reads or identifier), [suffix for suffix, _ in films])
                cuts = [cut_of(out / f"{one.name}{end}", one.poses, bones, each) for one in own for end, bones in films]
                if cuts:
                    write_cuts(video.location, cuts)
        finally:  # what was finished before a Ctrl-C stays usable
            named = folder.write_table(clipper.named(reads, tag_offset_s))
    if len(videos) < len(files):
        reporter.say(
            f"Passed over {len(files) - len(videos):,} photos. To place points in them, run them by themselves."
        )
    return PoseSummary(out, named, 0, follower.failures)


def _is_long(video: Media) -> bool:
    with suppress(MediaError):  # it is reported when it is decoded
        return count_frames(video.location) > _LONGEST_WALK
    return False


def _pose_photos(follower: Follower, photos: Sequence[Media], out: Path) -> int:
    """One animal in each, in a table with the photos' names where a video's has frame numbers."""
    check_output(out / PHOTOS_FILE, POSES_SIGNATURE)
    names, rows = [], []
    with (
        follower.reporter.task("Placing points", len(photos), "files") as advance,
        closing(decode(photos, None)) as items,
    ):
        for item in items:
            if isinstance(item, Decoded):
                names.append(item.media.name)
                rows.append(point_rows(follower.in_photo(item.pixels), item.capture))
                continue
            if item.error:
                follower.failures[item.media.name] = item.error
            advance(1)
    if rows:
        values = np.array(rows, np.float64)
        poses = Poses(follower.finder.stage.points, np.arange(len(rows)), values[..., :2], values[..., 2])
        write_deeplabcut(out / PHOTOS_FILE, [poses], follower.pack.id, names)
    return len(rows)
