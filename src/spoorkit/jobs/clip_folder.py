"""The folder that `pose` writes, which may hold the clips of earlier runs and the user's corrections."""

import zlib
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from spoorkit.core.observations import Media
from spoorkit.core.poses import Clip
from spoorkit.formats.clip_table import CLIP_TABLE, ClipFacts, read_clip_table, write_clip_table
from spoorkit.formats.files import refuse_overwriting
from spoorkit.formats.history import remove_result
from spoorkit.formats.poses.deeplabcut import POSES_SIGNATURE, write_deeplabcut
from spoorkit.jobs.paths import has_mark

PHOTOS_FILE = "photos.csv"
POSES, OVERLAY, PLAIN = ".csv", "-skeleton.mp4", "-clip.mp4"
_SAMPLED_BYTES = 1 << 20


class ClipFolder:
    def __init__(self, folder: Path, videos: Sequence[Media]) -> None:
        refuse_overwriting(folder / CLIP_TABLE, ())
        self._folder, self._table, self._typed = folder, read_clip_table(folder), dict[str, str]()
        self._sources = {video.location: _sources_of(video) for video in videos}

    def names_taken(self) -> list[str]:
        """Those of other videos' clips, and of tables that spoorkit did not write."""
        again = {source for own in self._sources.values() for source in own}
        foreign = [path.stem for path in self._folder.glob(f"*{POSES}") if not has_mark(path, POSES_SIGNATURE)]
        others = [name for name, facts in self._table.items() if facts.video not in again]
        return [Path(PHOTOS_FILE).stem, *foreign, *others]

    def put(
        self, video: Media, clips: Sequence[Clip], scorer: str, keep_animals: bool, film_suffixes: Collection[str]
    ) -> None:
        """Replace the video's earlier clips, which would be scored twice. The caller rewrites `film_suffixes`."""
        if not clips:
            return
        for clip in clips:
            write_deeplabcut(self._folder / f"{clip.name}{POSES}", [clip.poses], scorer)
        names, sources = {clip.name for clip in clips}, self._sources[video.location]
        earlier = {name: facts.animal for name, facts in self._table.items() if facts.video in sources}
        if keep_animals and earlier.keys() == names:  # the user may have typed them
            self._typed |= earlier
        for name in earlier:
            del self._table[name]
            for end in (OVERLAY, PLAIN) if Path(name).name == name else ():
                if name not in names or end not in film_suffixes:
                    remove_result(self._folder / f"{name}{end}")
            poses = self._folder / f"{name}{POSES}"
            if name not in names and Path(name).name == name and poses.exists() and has_mark(poses, POSES_SIGNATURE):
                remove_result(poses)

    def write_table(self, clips: Sequence[Clip]) -> list[Clip]:
        """Gives the clips, with the animals that were kept."""
        named = [replace(one, animal=self._typed.get(one.name) or one.animal) for one in clips]
        for one in named:
            source = self._sources[one.source][0]
            self._table[one.name] = ClipFacts(one.animal, one.captured_at, one.poses.frame_rate, source)
        write_clip_table(self._folder, self._table)
        return named


def _sources_of(video: Media) -> tuple[str, str]:
    """How the table names a video, and how older tables did. Cards reuse names, and some recorders sizes too."""
    size, check = 0, 0
    with suppress(OSError), Path(video.location).open("rb") as content:  # it is reported when it is decoded
        check, size = zlib.crc32(content.read(_SAMPLED_BYTES)), content.seek(0, 2)
    return f"{video.name} ({size} bytes, {check:08x})", f"{video.name} ({size} bytes)"
