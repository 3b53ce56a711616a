"""Photos or footprint measurements of known animals in, an identifier pack and its gallery out."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace as changed
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from spoorkit.core.choices import check_choice
from spoorkit.core.errors import SpoorkitError
from spoorkit.core.options import DEFAULT_ENCODER, USUAL_COLUMNS, ColumnNames, Effort, Loss, Nesting
from spoorkit.core.reporter import SILENT, Reporter
from spoorkit.formats.measurements import read_prints
from spoorkit.formats.table import is_table
from spoorkit.individuals.gallery import Sighting, open_gallery
from spoorkit.jobs import labelled
from spoorkit.jobs.identifier import embedder_digest
from spoorkit.jobs.train_classifier import ClassifierPlan
from spoorkit.jobs.training import (
    Built,
    Trained,
    check_out,
    deliver,
    detector_pack,
    rechecking,
    spread_over,
    train,
)
from spoorkit.models.engines.choose import choose_engine
from spoorkit.models.labels import PackLabels
from spoorkit.models.looker import Looker
from spoorkit.models.manifest import DetectorStage, EmbedderStage, Matching, MeasurementStage, Stage
from spoorkit.models.pack import GALLERY, Pack
from spoorkit.train import plots
from spoorkit.train.examples import Example, lists_photos
from spoorkit.train.findings import Shown, identity_report
from spoorkit.train.matching import Rehearsal
from spoorkit.train.packing import Draft, borrow
from spoorkit.train.recipe import Recipe
from spoorkit.train.report import Report
from spoorkit.train.scores import census_score, sex_score
from spoorkit.train.subjects import by_detector
from spoorkit.train.table_identifier import fit_table

if TYPE_CHECKING:
    from spoorkit.train.nets.encoder import Encoder

# The cut is fitted to these, so a few would always look right.
_CENSUSES_TO_SCORE = 10


def train_identifier(
    data: str | Path,
    out: str | Path,
    *,
    effort: Effort = "full",
    seed: int = 0,
    encoder: str | Sequence[str] = DEFAULT_ENCODER,
    loss: Loss = "margin",
    folders: Nesting | None = None,
    boxes: str | Path | None = None,
    detector: str | Path | None = None,
    columns: ColumnNames = USUAL_COLUMNS,
    ignore_columns: Sequence[str] = (),
    epochs: int | None = None,
    replace: bool = False,
    reporter: Reporter = SILENT,
) -> Trained:
    """Learn individuals from a folder for each, a project's reviews, or a table of photos or of measurements."""
    recipe, data, out = Recipe(effort, seed, epochs, reporter), Path(data), Path(out)
    check_out(out, replace, detector)
    check_choice("loss", loss, Loss)
    if is_table(data) and not lists_photos(data):
        return deliver(out, recipe, partial(_from_measurements, data, columns, ignore_columns, recipe))
    examples = labelled.individual_examples(
        data, "train", Path(boxes) if boxes else None, folders, columns, recipe.notes
    )
    if len({(one.species, one.label) for one in examples}) < 2:
        raise SpoorkitError(
            f"Telling animals apart needs two or more of them, and there is only '{examples[0].label}'."
        )
    if base := detector_pack(detector, reporter):
        look = Looker(base, choose_engine("auto", base.pack.graphs[0], reporter), "fp32")
        examples = by_detector(examples, look, base.pack.manifest.hash, True, recipe)
    return train(out, encoder, recipe, partial(_from_photos, examples, base, loss, recipe))


def _from_photos(
    examples: list[Example], base: PackLabels | None, loss: Loss, recipe: Recipe, encoder: Encoder, draft: Draft
) -> Built:
    from spoorkit.train.photo_identifier import fit_embedder

    stages: dict[str, Stage] = {}
    folder, species_report = draft.folder, None
    if base:
        stages["detector"] = borrow(base.pack, base.pack.stage(DetectorStage), folder)
    if len({one.species for one in examples}) > 1:
        # Split by animal, so that the species is not told from an individual's own look.
        by_species = [
            changed(one, label=one.species, species="", group=f"{one.species}/{one.label}") for one in examples
        ]
        quick = changed(recipe, effort="quick")
        _, stages["species"], species_report = ClassifierPlan().fit_stage(by_species, encoder, folder, quick, "species")
    fitted = fit_embedder(examples, encoder, loss, recipe, folder / "embedder.onnx")
    stages["embedder"] = stage = EmbedderStage(
        graph="embedder.onnx", size=fitted.pictures.side, matching=fitted.matching
    )
    used = fitted.pictures.examples
    queries = {row: Shown(one.media.name, fitted.sightings[row].picture) for row, one in enumerate(used)}
    portraits = {one.individual: one.picture for one in fitted.sightings}
    report = _report("photos", fitted.sightings, fitted.rehearsal, fitted.matching, queries, portraits.__getitem__)
    report.facts = {"Encoder": encoder.name} | fitted.facts
    if species_report:
        report.scores.append(species_report.scores[0]._replace(key="species_accuracy", title="The species is right"))
        report.tables.append(species_report.tables[0]._replace(title="Species: truth in rows, answers in columns"))
    pack = _with_gallery(draft.seal("identification", stages, report, base.pack if base else None), fitted.sightings)
    with rechecking(pack, report, recipe) as check:
        network = check.engine.load(folder / stage.graph, "fp32")
        for row in spread_over(len(used)):
            with check.timed():
                vector = network(fitted.pictures[row][None])["embedding"][0]
            check.differences.append(float(np.linalg.norm(vector - fitted.sightings[row].vector)))
    return Built(pack, report, check.seconds_each)


def _from_measurements(table: Path, columns: ColumnNames, ignore: Sequence[str], recipe: Recipe, draft: Draft) -> Built:
    fitted = fit_table(read_prints(table, columns, ("individual", "trail"), recipe.notes), ignore, recipe)
    queries = {int(number): Shown(str(name)) for number, name in zip(fitted.trails, fitted.prints.trail, strict=True)}
    report = _report("prints", fitted.sightings, fitted.rehearsal, fitted.matching, queries, None)
    report.facts = fitted.facts
    report.scores += sex_score("The sex of an unseen animal's trail is right", fitted.sexes)
    stage = MeasurementStage(weights="measurements.npz", columns=fitted.prints.columns, matching=fitted.matching)
    fitted.model.save(draft.folder / stage.weights)
    return Built(_with_gallery(draft.seal("identification", {"measurements": stage}, report), fitted.sightings), report)


def _report(
    what: str,
    sightings: Sequence[Sighting],
    rehearsal: Rehearsal,
    matching: Matching,
    queries: dict[int, Shown],
    portrait: Callable[[str], bytes] | None,
) -> Report:
    attempts, gallery = rehearsal.attempts(matching), Counter(one.individual for one in sightings)
    animals, asked = len({(one.species, one.individual) for one in sightings}), len({one.query for one in attempts})
    title = f"Identifier of {animals:,} animals, from {len(sightings):,} {what}"
    summary = f"Scores on {asked:,} held-out queries. The pack itself has gone on to learn from them too."
    report = identity_report(title, summary, attempts, gallery, queries, portrait)
    if len(rehearsal.censuses) >= _CENSUSES_TO_SCORE:
        report.scores += census_score(rehearsal.census_errors(matching))
    shown = rehearsal.last_split
    report.figures += plots.likeness_map(np.stack([one.vector for one in shown]), [one.individual for one in shown])
    return report


def _with_gallery(pack: Pack, sightings: Sequence[Sighting]) -> Pack:
    with open_gallery(pack.folder / GALLERY, embedder_digest(pack), create=True) as gallery:
        gallery.add(sightings, trained=True)
    return pack
