"""Score a counter or a segmenter, through the code that `count` and `trails` use."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from spoorkit.aerial.crops import CROP_SIDE
from spoorkit.aerial.image import AerialImage, Reading
from spoorkit.aerial.inventory import Inventory, ModelRole
from spoorkit.core.errors import SpoorkitError
from spoorkit.core.observations import Media
from spoorkit.formats.cells import name_key
from spoorkit.jobs import labelled
from spoorkit.jobs.counting import find_objects
from spoorkit.jobs.flight import Flight
from spoorkit.jobs.journal import open_journal
from spoorkit.jobs.judging import Judging
from spoorkit.jobs.tracing import Tracer
from spoorkit.media.photo import Pixels
from spoorkit.media.raster import Canvas, open_raster
from spoorkit.models.detector import Detector
from spoorkit.models.manifest import DetectorStage, SegmenterStage
from spoorkit.models.pack import Pack
from spoorkit.models.tiles import make_tiles
from spoorkit.train.box_scores import coco_scores
from spoorkit.train.count_scores import Tally, count_report
from spoorkit.train.mask_scores import Overlay, line_tolerance, mask_report
from spoorkit.train.mask_sets import read_mask_set
from spoorkit.train.report import Report

_SCORED_SIDE, _MOST_FOR_MAP = 2048, 1000


def judge_from_above(judge: Judging, data: Path) -> Report:
    with open_journal(None) as journal:
        flight = Flight([], Inventory({}, failures=judge.failures), journal, judge.device, judge.reporter)
        return (_judge_masks if judge.pack.stages(SegmenterStage) else _judge_counts)(
            flight, judge.pack, data, judge.notes
        )


def _judge_counts(flight: Flight, pack: Pack, data: Path, notes: list[str]) -> Report:
    scenes, stage = {scene.media: scene for scene in labelled.scenes(data, "test", notes)}, pack.stage(DetectorStage)
    detector, counting = Detector(stage, flight.load(pack, stage.graph, ModelRole.COUNTS)), stage.counting
    assert counting
    reading = Reading().for_flight(list(scenes), counting.resolution).as_trained(counting.resolution)
    spelled = {name_key(label): label for label in stage.categories}
    given = {label for scene in scenes.values() for label, _ in scene.boxes}
    names = {label: spelled.get(name_key(label), label) for label in given}
    if len(stage.categories) == 1 and stage.categories[0] not in names.values():
        notes.append(f"The pack has one class, so every label counts as '{stage.categories[0]}'.")
        names = dict.fromkeys(given, stage.categories[0])
    classes = list(dict.fromkeys([*stage.categories, *sorted(names.values())]))

    def work(image: AerialImage) -> Tally:
        scene = scenes[image.media]
        truth = replace(scene, boxes=[(names[label], box) for label, box in scene.boxes]).objects(
            classes, image.raster.size
        )
        reach = counting.size_px(image.pixel_m) / 2
        return Tally(
            image.media.name,
            truth,
            find_objects(flight, detector, image, None, lambda every: every),
            reach,
            partial(_crop, image.media, reading),
        )

    every = list(replace(flight, files=list(scenes)).each("Scoring", reading, work).values())
    if not sum(len(one.truth) for one in every):
        raise SpoorkitError(
            f"No labelled image in {data} could be read: {next(iter(flight.inventory.failures.values()))}"
        )
    tallies = [replace(one, found=detector.trusted(one.found)) for one in every]
    report = count_report(f"Evaluation of {pack.manifest.name}", f"Scores on {len(every):,} images.", tallies, classes)
    if all(one.truth.sizes.all() and one.found.sizes.all() and len(one.truth) <= _MOST_FOR_MAP for one in every):
        size = (2**20,) * 2
        truths = [[(box.category, box.box) for box in one.truth.detections(classes, size)] for one in every]
        report.scores += coco_scores(truths, [one.found.detections(classes, size) for one in every]).scores
    return report


def _crop(media: Media, reading: Reading, x: float, y: float, reach: float) -> Pixels:
    with reading.open(media) as image:
        return image.raster.around(x, y, reach, CROP_SIDE)


def _judge_masks(flight: Flight, pack: Pack, data: Path, notes: list[str]) -> Report:
    masks = read_mask_set(data, "test", notes, flight.inventory.failures)
    reading = Reading(relief=True).as_trained(pack.stage(SegmenterStage).resolution)
    flight, tolerances = replace(flight, files=list(masks.masks)), []
    tracer = Tracer.of_pack(flight, pack, reading)

    def work(image: AerialImage) -> list[Overlay]:
        canvas = image.raster.scaled(1, 1)
        with tracer.chances(image) as chances, open_raster(masks.masks[image.media].location) as mask:
            tolerances.append(line_tolerance(tracer.width_px) * canvas.width / chances.size[0])
            return [
                Overlay.of(
                    image.media.name,
                    canvas.read(tile.core).pixels,
                    masks.read(image.media, mask, canvas, tile.core) >= 128,
                    Canvas(chances, *image.raster.size).read(tile.core).pixels[..., 0] >= tracer.cut,
                    tolerances[-1],
                )
                for tile in make_tiles(*image.raster.size, _SCORED_SIDE, 0)
            ]

    each = flight.each("Scoring", reading, work)
    if not each:
        raise SpoorkitError(f"No image in {data} could be scored: {next(iter(flight.inventory.failures.values()))}")
    title = f"Evaluation of {pack.manifest.name}"
    overlays = [overlay for own in each.values() for overlay in own]
    return mask_report(title, f"Scores on {len(each):,} images.", overlays, f"{np.median(tolerances):.0f} px")
