"""Labelled pictures in, a classifier pack out."""

import shutil
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from spoorkit.core.boxes import WHOLE_IMAGE
from spoorkit.core.choices import check_choice, check_ground_resolution
from spoorkit.core.errors import SpoorkitError
from spoorkit.core.observations import Kind, kind_of_name
from spoorkit.core.options import DEFAULT_ENCODER, Effort, Subject
from spoorkit.core.reporter import SILENT, Reporter
from spoorkit.core.taxon import Taxon
from spoorkit.core.words import listed
from spoorkit.jobs import labelled
from spoorkit.jobs.training import (
    Built,
    Trained,
    check_out,
    counts_in_words,
    detector_pack,
    rechecking,
    spread_over,
    train,
)
from spoorkit.media.frames import read_still
from spoorkit.media.raster import is_tiff
from spoorkit.models.answers import SURE_FROM
from spoorkit.models.classifier import Classifier, softmax
from spoorkit.models.engines.choose import choose_engine
from spoorkit.models.labels import PackLabels, write_taxa
from spoorkit.models.looker import Looker, Plan
from spoorkit.models.manifest import ClassifierStage, DetectorStage, Stage, Task
from spoorkit.train import plots
from spoorkit.train.class_labels import place_labels, with_ancestors
from spoorkit.train.examples import Example
from spoorkit.train.findings import class_report
from spoorkit.train.packing import Draft, borrow
from spoorkit.train.pictures import typical_side
from spoorkit.train.recipe import Recipe
from spoorkit.train.report import Report
from spoorkit.train.scores import Guess
from spoorkit.train.subjects import by_detector

if TYPE_CHECKING:
    from spoorkit.train.classifier import FittedClassifier
    from spoorkit.train.nets.encoder import Encoder

_SHOWN_TO_BASE = 200


def train_classifier(
    data: str | Path,
    out: str | Path,
    *,
    effort: Effort = "full",
    seed: int = 0,
    encoder: str | Sequence[str] = DEFAULT_ENCODER,
    boxes: str | Path | None = None,
    detector: str | Path | None = None,
    refine: bool = False,
    taxa: str | Path | None = None,
    gsd_cm: float | None = None,
    subject: Subject = "animal",
    epochs: int | None = None,
    replace: bool = False,
    reporter: Reporter = SILENT,
) -> Trained:
    """Learn classes from a folder for each, a table of photos, or a project's reviews. See `spoorkit train`."""
    recipe = Recipe(effort, seed, epochs, reporter)
    check_out(Path(out), replace, detector)
    examples = labelled.class_examples(Path(data), "train", Path(boxes) if boxes else None, recipe.notes)
    plan = ClassifierPlan(detector_pack(detector, reporter), refine, Path(taxa) if taxa else None, subject, gsd_cm)
    return plan.train(examples, Path(out), encoder, recipe)


@dataclass(frozen=True)
class ClassifierPlan:
    base: PackLabels | None = None
    """The pack whose detector goes first."""
    refine: bool = False
    taxa: Path | None = None
    subject: Subject = "animal"
    gsd_cm: float | None = None

    def __post_init__(self) -> None:
        check_choice("subject", self.subject, Subject)
        check_ground_resolution(self.gsd_cm)

    @property
    def _camera_trap(self) -> PackLabels | None:
        return self.base if self.base and self.base.pack.manifest.task == "cameratrap" else None

    def train(self, examples: list[Example], out: Path, encoders: str | Sequence[str], recipe: Recipe) -> Trained:
        if len(classes := Counter(one.label for one in examples)) < 2:
            raise SpoorkitError(f"A classifier needs two or more classes, and there is only '{next(iter(classes))}'.")
        if self.refine and not self._camera_trap:
            raise SpoorkitError("--refine needs a camera-trap pack as the --detector, such as speciesnet.")
        place_labels(list(classes), self._camera_trap, self.taxa, [])  # a faulty table fails before the long steps
        examples = self._subjects(examples, recipe)
        return train(out, encoders, recipe, partial(self._build, examples, recipe))

    def _subjects(self, examples: list[Example], recipe: Recipe) -> list[Example]:
        if self.base is None:
            # With no detector in the pack, it will be shown whole photos as well as crops.
            labels: dict[Example, set[str]] = {}
            for one in examples:
                labels.setdefault(replace(one, label="", box=WHOLE_IMAGE, lineage=()), set()).add(one.label)
            whole = [replace(photo, label=min(own)) for photo, own in labels.items() if len(own) == 1]
            return list(dict.fromkeys([*examples, *whole]))
        cut = by_detector(examples, self._looker(recipe), self.base.pack.manifest.hash, False, recipe)
        if missed := [one.media.name for one in cut if one.box == WHOLE_IMAGE and not _is_blank(one.label)]:
            recipe.notes.append(
                f"The detector found nothing in {len(missed):,} photos, which are used whole: {listed(missed, 3)}."
            )
        return cut

    def _looker(self, recipe: Recipe) -> Looker:
        assert self.base
        return Looker(self.base, choose_engine("auto", self.base.pack.graphs[0], recipe.reporter), "fp32")

    def _build(self, examples: list[Example], recipe: Recipe, encoder: Encoder, draft: Draft) -> Built:
        stages: dict[str, Stage] = {}
        folder, name = draft.folder, "refiner" if self.refine else "classifier"
        if self.base:
            stages["detector"] = borrow(self.base.pack, self.base.pack.stage(DetectorStage), folder)
            if self.refine:
                stages["classifier"] = borrow(self.base.pack, self.base.pack.stage(ClassifierStage), folder)
        fitted, trained, report = self.fit_stage(examples, encoder, folder, recipe, name)
        stages[name] = trained
        task: Task = "cameratrap" if self._camera_trap else "detection" if self.base else "classification"
        pack = draft.seal(task, stages, report, self.base.pack if self.base else None)
        with rechecking(pack, report, recipe) as check:
            classifier = Classifier(trained, check.engine.load(folder / trained.graph, "fp32"), len(fitted.classes))
            for at in spread_over(len(fitted.held_out)):
                one = fitted.pictures.examples[fitted.held_out[at]]
                pixels = read_still(one.media.location, one.frame)
                with check.timed():
                    scores = softmax(classifier(pixels, one.box).logits)
                check.differences.append(float(np.abs(scores - fitted.final_scores[at]).max()))
        return Built(pack, report, check.seconds_each)

    def fit_stage(
        self, examples: list[Example], encoder: Encoder, folder: Path, recipe: Recipe, name: str
    ) -> tuple[FittedClassifier, ClassifierStage, Report]:
        from spoorkit.train.classifier import fit_classifier

        fitted = fit_classifier(examples, encoder, recipe, folder / f"{name}.onnx")
        base, used = self._camera_trap, fitted.pictures.examples
        lineages = {example.label: example.lineage for example in examples if example.lineage}
        taxa = place_labels(fitted.classes, base, self.taxa, recipe.notes, lineages)
        write_taxa(folder / f"{name}-labels.txt", taxa)
        write_taxa(folder / f"{name}-taxonomy.txt", with_ancestors(taxa, base))
        geofence = next((stage.geofence for stage in base.pack.stages(ClassifierStage)), None) if base else None
        if base and geofence:
            shutil.copyfile(base.pack.folder / geofence, folder / geofence)
        stage = ClassifierStage(
            graph=f"{name}.onnx",
            size=fitted.pictures.side,
            view="subject",
            labels=f"{name}-labels.txt",
            taxonomy=f"{name}-taxonomy.txt",
            geofence=geofence,
            subject=self.subject,
            familiar_from=fitted.familiar_from,
            covers=self._covered(used, taxa, recipe) if self.refine else (),
            patch_px=(patch_px := round(typical_side(used))),
            patch_m=self._patch_m(used[0], patch_px),
            knows_empty_frames=bool(base) and any(_is_blank(one.label) and one.box == WHOLE_IMAGE for one in used),
        )
        checked = [used[row] for row in fitted.held_out]
        guesses = [
            Guess(
                one.label,
                fitted.classes[scores.argmax()],
                float(scores.max()),
                scores.max() < SURE_FROM or not familiar,
            )
            for one, scores, familiar in zip(checked, fitted.scores, fitted.familiar, strict=True)
        ]
        summary = f"Scores on {len(checked):,} pictures, each held out of the training that judged it."
        report = class_report(f"Classifier of {listed(fitted.classes)}", summary, checked, guesses)
        report.figures += plots.likeness_map(fitted.features, [one.label for one in checked])
        report.facts = {"Encoder": encoder.name, "Pictures": counts_in_words(one.label for one in used)} | fitted.facts
        return fitted, stage, report

    def _patch_m(self, example: Example, patch_px: float) -> float | None:
        """For land cover: how much ground a picture shows."""
        if self.gsd_cm is None and not is_tiff(example.media.name):
            return None
        from spoorkit.aerial.image import Reading  # the mapping libraries are slow to load

        with Reading(gsd_cm=self.gsd_cm).open(example.media) as image:
            return image.pixel_m and patch_px * max(image.pixel_m)

    def _covered(self, examples: Sequence[Example], taxa: Sequence[Taxon], recipe: Recipe) -> tuple[str, ...]:
        """The base classifier's labels that the new classes replace: those it gives them, and those below them."""
        assert self.base
        look, sample = self._looker(recipe), examples[:: 1 + len(examples) // _SHOWN_TO_BASE]
        covered = {
            own.id for own in self.base.by_stage[0] if any(taxon.includes(own) or own.includes(taxon) for taxon in taxa)
        }
        with recipe.reporter.task("Asking the base classifier", len(sample), "files") as advance:
            for one in sample:
                covered.add(look.rank_by(0, read_still(one.media.location, one.frame), one.box, Plan()).taxa[0].id)
                advance(1)
        return tuple(sorted(covered))


def _is_blank(label: str) -> bool:
    return kind_of_name(label) is Kind.BLANK
