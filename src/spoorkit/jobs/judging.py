"""A pack's answers beside the labels, through the engine and the rules that `run` and `pose` use."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from spoorkit.cameratrap.geofence import Geofence
from spoorkit.cameratrap.place import Place
from spoorkit.core.boxes import WHOLE_IMAGE
from spoorkit.core.errors import SpoorkitError
from spoorkit.core.observations import Detection, Kind, Observation, kind_of_name, main_answer
from spoorkit.core.options import Device
from spoorkit.core.reporter import Reporter
from spoorkit.core.words import listed
from spoorkit.formats.cells import name_key
from spoorkit.jobs.rules import answers_of
from spoorkit.jobs.train_pose import labels_to_score
from spoorkit.media.photo import Pixels
from spoorkit.models.answers import PlainAnswers
from spoorkit.models.engines.choose import choose_engine
from spoorkit.models.labels import PackLabels
from spoorkit.models.looker import Looker, Plan
from spoorkit.models.manifest import ClassifierStage, DetectorStage
from spoorkit.models.pack import Pack
from spoorkit.models.pose import PoseFinder
from spoorkit.train.box_sets import Scene
from spoorkit.train.examples import Example
from spoorkit.train.findings import box_report, class_report
from spoorkit.train.pictures import Still, decoded
from spoorkit.train.pose_findings import place_all, pose_report
from spoorkit.train.report import Report
from spoorkit.train.scores import Guess


@dataclass(frozen=True)
class Judging:
    pack: Pack
    device: Device
    reporter: Reporter
    notes: list[str]
    failures: dict[str, str]

    def classes(self, examples: Sequence[Example]) -> Report:
        judged = self.guesses(examples)
        taught = {
            name_key(name) for taxon in PackLabels(self.pack).taxa for name in (taxon.label, taxon.scientific_name)
        }
        if strange := sorted({one.label for one, guess in judged.items() if name_key(guess.truth) not in taught}):
            self.notes.append(f"The pack has no class called {listed(strange)}, so those pictures count as wrong.")
        return class_report(self.title, f"Scores on {len(judged):,} pictures.", list(judged), list(judged.values()))

    def guesses(self, examples: Sequence[Example]) -> dict[Example, Guess]:
        """Each picture's one answer. A box that is given stands in for the detector."""
        labels, look = PackLabels(self.pack), self._looker()
        answers, guesses = answers_of(labels, Geofence(), Place(), "ensemble"), {}
        spelled = {name_key(_canonical(one.label)): _canonical(one.label) for one in examples}
        for one, pixels in self.decoded(examples):
            known = None if one.box == WHOLE_IMAGE else [Detection("animal", 1.0, one.box)]
            seen = main_answer(answers(look(pixels, Plan(), known)))
            label = next((spelled[key] for key in map(name_key, _names(seen)) if key in spelled), seen.label)
            guesses[one] = Guess(_canonical(one.label), label, seen.score, seen.kind is Kind.UNKNOWN)
        return guesses

    def boxes(self, scenes: Sequence[Scene]) -> Report:
        look, answers, stage = self._looker(), PlainAnswers(self.pack), self.pack.stage(DetectorStage)
        spelled = {name_key(label): label for scene in scenes for label, _ in scene.boxes}
        found = {}
        for number, (scene, pixels) in enumerate(self.decoded(scenes)):
            evidence = look(pixels, Plan())
            named = ((answers.ranking(evidence, at).taxa[0].label, one) for at, one in enumerate(evidence.detections))
            found[number] = (
                scene,
                [
                    (replace(one, category=spelled.get(name_key(label), label)), stage.trusts(one))
                    for label, one in named
                ],
            )
        if (
            len(stage.categories) == 1
            and not self.pack.stages(ClassifierStage)
            and name_key(stage.categories[0]) not in spelled
        ):
            self.notes.append(f"The pack has one class, so every box counts as '{stage.categories[0]}'.")
            found = {
                at: (replace(scene, boxes=[(stage.categories[0], box) for _, box in scene.boxes]), own)
                for at, (scene, own) in found.items()
            }
        trusted = {one for _, own in found.values() for one, trust in own if trust}
        detections = [[one for one, _ in own] for _, own in found.values()]
        return box_report(
            self.title,
            f"Scores on {len(found):,} photos.",
            [scene for scene, _ in found.values()],
            detections,
            trusted.__contains__,
        )

    def poses(self, data: Path) -> Report:
        finder = PoseFinder.of(self.pack, choose_engine(self.device, self.pack.graphs[-1], self.reporter))
        labels = labels_to_score(data, finder.stage.points, self.notes)
        placed = place_all(self.pack, finder, self.decoded(labels.pictures), self.notes)
        return pose_report(self.title, f"Scores on {len(placed):,} pictures.", placed, finder.stage)

    @property
    def title(self) -> str:
        return f"Evaluation of {self.pack.manifest.name}"

    def _looker(self) -> Looker:
        return Looker(PackLabels(self.pack), choose_engine(self.device, self.pack.graphs[-1], self.reporter), "fp32")

    def decoded[S: Still](self, items: Sequence[S]) -> Iterator[tuple[S, Pixels]]:
        read = 0
        with self.reporter.task(f"Running {self.pack.manifest.name}", len(items), "files") as advance:
            for pair in decoded(items, self.failures):
                yield pair
                read += 1
                advance(1)
        if not read:
            raise SpoorkitError("None of the photos can be read. {}: {}.".format(*next(iter(self.failures.items()))))


def _canonical(label: str) -> str:
    kind = kind_of_name(label)
    return kind.value if kind in (Kind.BLANK, Kind.HUMAN) else label


def _names(seen: Observation) -> tuple[str, ...]:
    return _canonical(seen.label), seen.taxon.scientific_name
