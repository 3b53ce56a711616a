"""Fit a detector that works in tiles, from boxes or points, and measure how far its counts can be trusted."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from spoorkit.aerial.crops import CROP_SIDE
from spoorkit.aerial.image import Reading
from spoorkit.core.errors import SpoorkitError
from spoorkit.media.raster import Canvas, Photo, Window
from spoorkit.models.detector import Detector
from spoorkit.models.manifest import Counting, DetectorStage
from spoorkit.models.objects import Indices, Matrix, Objects
from spoorkit.models.tiles import TILE
from spoorkit.train.blocks import Block, choose_resolution, cut_blocks, digest_of, each_image, hold_out, source_of
from spoorkit.train.box_sets import Scene
from spoorkit.train.count_scores import Tally, best_threshold, count_error
from spoorkit.train.count_views import SIDE
from spoorkit.train.nets.count_net import BATCH, OUTPUTS, CountNet
from spoorkit.train.nets.encoder import Encoder
from spoorkit.train.nets.rounds import learn_twice
from spoorkit.train.nets.tensors import as_network, export_network
from spoorkit.train.nets.tuning import Tuning, seeded
from spoorkit.train.recipe import TERA, Recipe

_QUICK_WORK, _FULL_WORK = 4.5 * TERA, 24 * TERA
_OBJECT_PX, _MOST_ENLARGED = 20.0, 2.5
_MOST_SCORED = 40


@dataclass(frozen=True)
class FittedCounter:
    stage: DetectorStage
    tallies: list[Tally]
    """Of the held-out blocks, before the network had seen them."""
    final: Detector
    """The exported network, as torch runs it."""
    samples: list[Block]
    facts: dict[str, str]


def fit_counter(
    scenes: Sequence[Scene], encoder: Encoder, reading: Reading, object_px: float | None, recipe: Recipe, graph: Path
) -> FittedCounter:
    """`object_px` is the size of the things that points mark."""
    classes = tuple(sorted({label for scene in scenes for label, _ in scene.boxes}))
    by_media = {scene.media: scene for scene in scenes}
    sources = [source_of(image) for image in each_image(list(by_media), reading, recipe, "Reading the images")]
    labels = [by_media[source.media].objects(classes, source.size) for source in sources]
    if sum(map(len, labels)) < 2:
        raise SpoorkitError("A detector needs two or more labels on readable images, and should have 100 or more.")
    points = not any(own.sizes.any() for own in labels)
    sizes = (
        _sizes_of_points(labels, object_px, recipe.notes) if points else [np.sqrt(own.sizes.prod(1)) for own in labels]
    )
    resolution = choose_resolution(sources, sizes, _OBJECT_PX, _MOST_ENLARGED, reading)
    least_span = min(source.span or 0.0 for source, own in zip(sources, labels, strict=True) if len(own))
    median_values = [source.median_value for source in sources if source.median_value is not None]
    median_value = float(np.median(median_values)) if median_values else None
    resolution = resolution.model_copy(update={"least_span": least_span, "median_value": median_value})
    usual_px = round(float(np.median(np.concatenate(sizes))) * resolution.scale, 1)

    def is_labelled(source: int, canvas: Canvas, window: Window) -> bool:
        return bool(len(labels[source].scaled(*canvas.scale).centred_in(window)))

    blocks = cut_blocks(sources, resolution, reading, recipe, is_labelled)
    around = [_in_block(labels[block.source], block, round(usual_px)) for block in blocks]
    truths = [_in_block(labels[block.source], block, 0) for block in blocks]
    amounts = np.array([len(own) for own in truths], float)
    if np.count_nonzero(amounts) < 2:
        raise SpoorkitError("All the labels lie in one small spot, which leaves nothing to check on. Label more.")
    checked, split = hold_out(blocks, sources, amounts, recipe.notes)
    recipe.say_notes()

    seeded(recipe.seed)
    network = CountNet(encoder, len(classes), usual_px, points)
    counting = Counting(resolution=resolution, reach=network.net.reach(), object_px=usual_px, points=points)
    stage = DetectorStage(
        graph=graph.name,
        categories=classes,
        long_side=TILE,
        stride=network.net.multiple,
        min_confidence=0.05,
        nms_iou=0.4,
        max_boxes=None,
        counting=counting,
    )
    detector = Detector(stage, as_network(network, OUTPUTS))
    steps = recipe.steps(_QUICK_WORK, _FULL_WORK, 3 * network.net.flops(BATCH * SIDE**2), amounts.sum() / BATCH)
    what = "counter", encoder.digest, digest_of(blocks), [own.rows.tobytes() for own in around], usual_px

    def learn(rows: Sequence[int], steps: int, rate: float, tuning: Tuning) -> None:
        network.learn([blocks[at] for at in rows], [around[at] for at in rows], steps, rate, tuning)

    def tally(at: int) -> Tally:
        found = detector.in_canvas(Photo(np.array(blocks[at].pixels)).scaled(1, 1))
        return Tally(
            sources[blocks[at].source].media.name, truths[at], found, usual_px / 2, partial(_around, blocks[at])
        )

    def score() -> list[Tally]:
        tallies = [tally(at) for at in _sample(np.flatnonzero(checked), amounts)]
        threshold = best_threshold(tallies)
        return [replace(one, found=one.found[one.found.scores >= threshold]) for one in tallies]

    tallies = learn_twice(learn, score, checked, steps, what, recipe)
    # Chosen again, since more learning has raised the scores, and a fifth of the labels is few to choose on.
    threshold = best_threshold([tally(at) for at in _sample(np.arange(len(blocks)), amounts)])

    export_network(network, OUTPUTS, 4 * stage.stride, graph, any_size=True)
    errors = {label: error for number, label in enumerate(classes) if (error := count_error(tallies, number))}
    counting = counting.model_copy(update={"errors": errors})
    stage = stage.model_copy(update={"trusted_from": dict.fromkeys(classes, threshold), "counting": counting})
    facts = {
        "Split": f"{amounts[checked].sum() / amounts.sum():.0%} of the labels held out: {split}",
        "Input": f"{resolution.in_words()}; an object is about {usual_px:.0f} px across there",
        "Working threshold": f"{threshold}, for the best F1 and the truest count",
    }
    return FittedCounter(stage, tallies, detector, [blocks[at] for at in np.argsort(-amounts)[:3]], facts)


def _sample(rows: Indices, amounts: Matrix) -> list[int]:
    """From the fullest block to the emptiest, evenly."""
    return list(rows[np.argsort(-amounts[rows], kind="stable")][:: math.ceil(len(rows) / _MOST_SCORED)].tolist())


def _around(block: Block, x: float, y: float, reach: float) -> np.typing.NDArray[np.uint8]:
    return Photo(np.array(block.pixels)).around(x, y, reach, CROP_SIDE)


def _in_block(labels: Objects, block: Block, margin: int) -> Objects:
    return (
        labels.scaled(*block.scale).centred_in(block.window.grown(margin)).moved(-block.window.left, -block.window.top)
    )


def _sizes_of_points(labels: Sequence[Objects], given: float | None, notes: list[str]) -> list[Matrix]:
    """Animals that stand closest are about a body apart."""
    if given is None:
        gaps = np.concatenate(
            [[], *(KDTree(own.centres).query(own.centres, 2)[0][:, 1] for own in labels if len(own) > 1)]
        )
        given = float(np.clip(np.quantile(gaps, 0.1), 8, 40)) if len(gaps) >= 20 else _OBJECT_PX
        notes.append(
            f"Points have no size, so an object is taken to be {given:.0f} px across. Set it with --object-px."
        )
    return [np.full(len(own), given) for own in labels]
