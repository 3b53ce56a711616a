"""A pack's int8 copy: made once from the user's own frames, and used only if it gives the same answers on others."""

import shutil
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from spoorkit.core.boxes import WHOLE_IMAGE
from spoorkit.core.reporter import Reporter
from spoorkit.core.stored_keys import describe_layout
from spoorkit.formats.files import replacing
from spoorkit.formats.scratch import open_scratch_directory
from spoorkit.media.photo import Pixels
from spoorkit.models.classifier import crop
from spoorkit.models.detector import letterbox
from spoorkit.models.engines.base import Engine
from spoorkit.models.evidence import Evidence
from spoorkit.models.home import cache_folder, key_of
from spoorkit.models.labels import PackLabels
from spoorkit.models.looker import Looker, Plan
from spoorkit.models.manifest import ClassifierStage, DetectorStage
from spoorkit.models.precision import CHECK_FRAMES, Drift, is_borderline, measure_drift

FEWEST_FRAMES, MOST_FRAMES = 16, 36
_METHOD = 2
"""Copies are cached under it."""
_VERDICTS, _FEWEST_OCCUPIED = "verdicts.json", 4
_CROPS_EACH = 3
"""The most boxes of a frame to classify. A bad copy can find hundreds."""
_MOST_RERUN, _MOST_RERUN_WITHOUT_VNNI = 0.5, 0.2
"""If more of the frames than this are close calls, running them twice costs what int8 saves."""
_MOST_CHANGED_IF_FAST = 0.3


@dataclass(frozen=True)
class Verdict:
    """On running these graphs in int8, and any others in fp32."""

    graphs: tuple[str, ...]
    drift: Drift
    checked: int
    close_calls: int
    changed: int
    """Of the frames checked, those that got another answer."""
    disagreed: int
    """Of those, the ones that were no close call."""
    emptied: int
    """Those that became blank, although that was no close call."""

    def is_good(self, fast: bool, has_vnni: bool) -> bool:
        """A fast run does not promise fp32's species, only to lose no animals."""
        if fast:
            return not self.emptied and self.changed <= _MOST_CHANGED_IF_FAST * self.checked
        most_rerun = _MOST_RERUN if has_vnni else _MOST_RERUN_WITHOUT_VNNI
        return not self.disagreed and self.close_calls <= most_rerun * self.checked

    def in_words(self) -> str:
        return (
            f"on {self.checked} other frames, {self.close_calls} were close calls, and {self.changed} got another "
            f"answer, {self.disagreed} of them although they were no close call"
        )


@dataclass(frozen=True)
class Int8Copy:
    labels: PackLabels
    engine: Engine

    @property
    def folder(self) -> Path:
        return cache_folder("int8") / key_of(
            self.labels.pack.manifest.hash, self.engine.name, _METHOD, describe_layout(Verdict)
        )

    def verdicts(self) -> list[Verdict]:
        """With the most in int8 first; none if the copy has not been made."""
        with suppress(FileNotFoundError, ValidationError):
            return TypeAdapter(list[Verdict]).validate_json((self.folder / _VERDICTS).read_bytes())
        return []

    def accepted(self, fast: bool) -> Verdict | None:
        return next((verdict for verdict in self.verdicts() if verdict.is_good(fast, self._has_vnni)), None)

    @property
    def _has_vnni(self) -> bool:
        """Instructions for int8. OpenVINO does not tell, but every x86 CPU with bf16 has them."""
        return self.engine.half == "bf16"

    def files(self, verdict: Verdict) -> dict[str, Path]:
        return _files(self.folder, verdict.graphs)

    def make(
        self, frames: Sequence[Pixels], plan: Plan, answer: Callable[[Evidence], Hashable], reporter: Reporter
    ) -> bool:
        """A third of `frames` set the scales, and the rest judge.

        Fails if too few of the judges show anything, since a copy that finds nothing would agree with them.
        """
        from spoorkit.models.quantise import quantise

        pack, third = self.labels.pack, len(frames) // 3
        calibrating = frames[third : 2 * third]  # one stretch, so that its bursts are not among the judges
        judging = [*frames[:third], *frames[2 * third :]]
        stages: list[DetectorStage | ClassifierStage] = [*pack.stages(DetectorStage), *pack.stages(ClassifierStage)]
        graphs, plan = tuple(stage.graph for stage in stages), replace(plan, max_boxes=_CROPS_EACH)

        def seen_by(look: Looker, shown: Sequence[Pixels], title: str) -> list[Evidence]:
            with reporter.task(f"int8: {title}", len(shown), "frames") as advance:
                seen = []
                for pixels in shown:
                    seen.append(look(pixels, plan))
                    advance(1)
                return seen

        exact = seen_by(Looker(self.labels, self.engine, "fp32"), [*calibrating, *judging], "the answers to match")
        if sum(map(self._is_occupied, exact[third:])) < _FEWEST_OCCUPIED:
            return False
        with open_scratch_directory(self.folder.parent) as scratch:
            (folder := scratch / "int8").mkdir()
            files = _files(folder, graphs)
            for stage in stages:
                reporter.say(f"int8: converting the {stage.role}.")
                inputs = _inputs(stage, calibrating, exact)
                quantise(pack.folder / stage.graph, inputs, files[stage.graph], self._has_vnni)
            looker = partial(Looker, self.labels, self.engine, int8=files)
            drift = measure_drift(calibrating[:CHECK_FRAMES], "int8", looker)
            rounded = seen_by(looker("int8"), judging, "checking")
            verdicts = [self._judged(graphs, drift, rounded, exact[third:], answer)]
            if isinstance(stages[0], DetectorStage) and len(stages) > 1:
                in_fp32 = looker("fp32")
                mixed = [in_fp32(pixels, plan, seen.detections) for pixels, seen in zip(judging, rounded, strict=True)]
                verdicts.append(self._judged(graphs[:1], drift._replace(classifier=0), mixed, exact[third:], answer))
            with replacing(folder / _VERDICTS) as flushed:
                flushed.write_bytes(TypeAdapter(list[Verdict]).dump_json(verdicts))
            shutil.rmtree(self.folder, ignore_errors=True)
            folder.rename(self.folder)
        return True

    def _judged(
        self,
        graphs: tuple[str, ...],
        drift: Drift,
        rounded: Sequence[Evidence],
        exact: Sequence[Evidence],
        answer: Callable[[Evidence], Hashable],
    ) -> Verdict:
        def is_empty(evidence: Evidence) -> bool:
            return not self._is_occupied(evidence) or answer(evidence) == answer(Evidence())

        margins = drift.margins(self.labels.pack)
        close_calls = changed = disagreed = emptied = 0
        for ours, theirs in zip(rounded, exact, strict=True):
            close_calls += (is_close := is_borderline(ours, margins, answer))
            changed += (is_changed := answer(ours) != answer(theirs))
            disagreed += is_changed and not is_close
            emptied += is_empty(ours) and not is_empty(theirs) and not is_borderline(ours, margins, is_empty)
        return Verdict(graphs, drift, len(exact), close_calls, changed, disagreed, emptied)

    def _is_occupied(self, evidence: Evidence) -> bool:
        return all(any(map(stage.trusts, evidence.detections)) for stage in self.labels.pack.stages(DetectorStage))


def _files(folder: Path, graphs: Sequence[str]) -> dict[str, Path]:
    return {graph: folder / f"{graph}.xml" for graph in graphs}


def _inputs(
    stage: DetectorStage | ClassifierStage, frames: Sequence[Pixels], evidence: Sequence[Evidence]
) -> list[Pixels]:
    if isinstance(stage, DetectorStage):
        return [letterbox(pixels, stage) for pixels in frames]
    return [
        crop(pixels, box, stage)
        for pixels, seen in zip(frames, evidence, strict=False)
        for box in [found.box for found in seen.detections[:_CROPS_EACH]] or [WHOLE_IMAGE]
    ]
