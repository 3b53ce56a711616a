"""Choose the precision of a run, from checks that are made once for each pack and machine."""

import json
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import partial
from importlib.util import find_spec
from itertools import islice
from pathlib import Path

from spoorkit.core.errors import SpoorkitError
from spoorkit.core.extras import install_command
from spoorkit.core.observations import Media
from spoorkit.core.options import PrecisionChoice
from spoorkit.core.reporter import Reporter
from spoorkit.core.stored_keys import describe_layout
from spoorkit.formats.files import replacing
from spoorkit.media.frames import Decoded, decode
from spoorkit.media.photo import Pixels, fitted
from spoorkit.models.engines.base import Engine, Precision
from spoorkit.models.evidence import Evidence
from spoorkit.models.home import cache_folder, key_of
from spoorkit.models.int8 import FEWEST_FRAMES, MOST_FRAMES, Int8Copy
from spoorkit.models.labels import PackLabels
from spoorkit.models.looker import Looker, Plan
from spoorkit.models.precision import CHECK_FRAMES, Drift, measure_drift

_KEPT_SIDE = 2048


@dataclass(frozen=True)
class Rounding:
    precision: Precision
    margins: Drift | None = None
    """Calls closer than these are run again in fp32."""
    int8: Mapping[str, Path] = field(default_factory=dict)
    """The int8 copies to use, by the name of their graph."""


@dataclass(frozen=True)
class RoundingCheck:
    labels: PackLabels
    engine: Engine
    plan: Plan
    answer: Callable[[Evidence], Hashable]
    sample: Callable[[int], list[Pixels]]
    """Gives up to that many of the run's frames."""
    reporter: Reporter

    def choose(self, asked: PrecisionChoice, fast: bool) -> Rounding:
        if asked != "auto" and asked not in self.engine.precisions:
            raise SpoorkitError(f"{self.engine.name} has no {asked}. Use --precision auto or fp32.")
        if asked == "int8" or (asked == "auto" and fast and "int8" in self.engine.precisions):
            return self._int8(fast, is_required=asked == "int8") or self._half()
        return self._half() if asked == "auto" else Rounding(asked)

    def _int8(self, fast: bool, is_required: bool) -> Rounding | None:
        from filelock import FileLock  # slow to load

        copy, say = Int8Copy(self.labels, self.engine), self.reporter.say
        with FileLock(copy.folder.with_suffix(".lock")):  # a second run waits for the first one's copy
            try:
                if (is_new := not copy.verdicts()) and not self._make(copy):
                    return None
            except SpoorkitError as error:
                if is_required:
                    raise
                say(f"Going on without int8. {error}")
                return None
        if not (verdict := copy.accepted(fast)):
            reason = copy.verdicts()[-1].in_words()
            say(f"int8 is refused for this pack, as wrong or no quicker: {reason}. To try again, delete {copy.folder}")
            return None
        if is_new:
            say(f"int8 is kept for {' and '.join(verdict.graphs)}: {verdict.in_words()}.")
        return Rounding("int8", verdict.drift.margins(self.labels.pack), copy.files(verdict))

    def _make(self, copy: Int8Copy) -> bool:
        say = self.reporter.say
        if not find_spec("nncf"):
            raise SpoorkitError(f"int8 needs another library. To get it, run: {install_command('fast')}")
        if len(frames := self.sample(MOST_FRAMES)) < FEWEST_FRAMES:
            say(f"int8 needs {FEWEST_FRAMES} frames to be set up and checked on, so it is not used.")
            return False
        say("Making an int8 copy from these frames, once for this pack and machine. It takes minutes.")
        if not (is_made := copy.make(frames, self.plan, self.answer, self.reporter)):
            say("Too few of these frames show anything to check int8 on. To set it up, run once on photos of animals.")
        return is_made

    def _half(self) -> Rounding:
        half = self.engine.half
        if not half or not (drift := self._drift(half)):
            return Rounding("fp32")
        return Rounding(half if drift.acceptable else "fp32", drift.margins(self.labels.pack))

    def _drift(self, half: Precision) -> Drift | None:
        """None until a run has enough frames to measure it on."""
        memo = cache_folder("drift") / key_of(self.labels.pack.manifest.hash, self.engine.name, describe_layout(Drift))
        with suppress(FileNotFoundError):
            return Drift(*json.loads(memo.read_bytes()))
        if len(frames := self.sample(CHECK_FRAMES)) < CHECK_FRAMES:
            return None
        self.reporter.say(f"Comparing {half} with fp32 on a few frames, once for this pack and machine.")
        drift = measure_drift(frames, half, partial(Looker, self.labels, self.engine))
        with replacing(memo) as scratch:
            scratch.write_text(json.dumps(drift), "ascii")
        return drift


def sample_frames(files: Sequence[Media], video_interval_s: float | None, most: int) -> list[Pixels]:
    """From files spread over the whole run; a video gives several frames only where files are few."""
    frames: list[Pixels] = []
    chosen = files[:: max(1, len(files) // most)]
    for number, media in enumerate(chosen):
        with closing(decode([media], video_interval_s)) as decoded:
            own = (item.pixels for item in decoded if isinstance(item, Decoded))
            share = -(-(most - len(frames)) // (len(chosen) - number))
            frames += [fitted(one, _KEPT_SIDE) if max(one.shape) > _KEPT_SIDE else one for one in islice(own, share)]
        if len(frames) == most:
            break
    return frames
