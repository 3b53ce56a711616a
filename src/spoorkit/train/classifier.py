"""Fit a classifier stage, choosing its settings by cross-validation."""

import math
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.preprocessing import normalize

from spoorkit.models.classifier import softmax
from spoorkit.train.examples import Example
from spoorkit.train.linear import Affine, Matrix, calibrate, fit_ridge
from spoorkit.train.nets.class_net import BATCH, TUNED_SHARE, VIEWS, ClassNet
from spoorkit.train.nets.encoder import Encoder
from spoorkit.train.nets.tensors import export_network, infer, planes
from spoorkit.train.nets.tuning import Tuning
from spoorkit.train.pictures import Pictures, load_pictures, typical_side, without_tiny_classes
from spoorkit.train.recipe import TERA, Recipe
from spoorkit.train.splits import Indices, Mask, group_examples, make_folds

_QUICK_WORK, _VIEWS_WORK, _FULL_WORK = 4.5 * TERA, 34 * TERA, 46 * TERA
_PENALTIES = (0.3, 1.0, 3.0)
# What a slower or a riskier model must take off the loss to be chosen.
_WORTH_MORE_VIEWS, _WORTH_TUNING = 0.01, 0.1
_SUBJECT_SAMPLE, _PROTOTYPES = 32, 1024
_MOST_EPOCHS = 15
_WORTH_THE_WAIT = 1_000
"""With fewer pictures, more views gain more than tuning, so it is tried only if there is time left for it."""


@dataclass(frozen=True)
class FittedClassifier:
    pictures: Pictures
    classes: list[str]
    held_out: Indices
    scores: Matrix
    """For the pictures `held_out`, from a model that had not seen them."""
    familiar: Mask
    features: Matrix
    final_scores: Matrix
    """For the same pictures, from the exported network as torch runs it."""
    familiar_from: float
    facts: dict[str, str]


class _Setting(NamedTuple):
    views: int
    columns: slice
    penalty: float

    def fit(self, features: Matrix, labels: Indices, classes: int) -> Affine:
        head = fit_ridge(features[:, self.columns], labels, classes, self.penalty)
        weights = np.zeros((features.shape[1], classes), np.float32)
        weights[self.columns] = head.weights
        return Affine(weights, head.offset.astype(np.float32))


class _Candidate(NamedTuple):
    network: ClassNet
    head: Affine
    held_out: Indices
    logits: Matrix
    """For the pictures `held_out`."""
    features: Matrix
    """Of those pictures first, and then of any others that it learnt from."""
    folds: Indices
    """Of the same pictures as `features`."""


def fit_classifier(examples: Sequence[Example], encoder: Encoder, recipe: Recipe, graph: Path) -> FittedClassifier:
    side = _choose_side(examples, encoder, recipe)
    pictures = load_pictures(examples, side, recipe)
    pictures = without_tiny_classes(pictures, recipe.notes)
    names, labels = np.unique([one.label for one in pictures.examples], return_inverse=True)
    groups, split = group_examples(pictures.examples, pictures.alike, recipe.notes)
    folds = make_folds(labels, groups, recipe.random())
    recipe.say_notes()

    network, one_pass = ClassNet(encoder), encoder.flops(side**2) * len(pictures)
    views = max([1, *(count for count in (2, len(VIEWS)) if recipe.full and count * one_pass <= _VIEWS_WORK)])
    by_view = _frozen_features(network, pictures, views, recipe)
    setting, logits = _cross_validate(by_view, labels, folds, 2 * encoder.width)
    features, network.views = by_view[: setting.views].mean(0), setting.views
    best = _Candidate(
        network, setting.fit(features, labels, len(names)), np.arange(len(labels)), logits, features, folds
    )
    facts = {"Split": f"{len(set(folds))} folds {split}", "Input": f"{side} px, seen {setting.views} way(s)"}
    affordable = (_FULL_WORK / one_pass - views - 1.5) / (1 + 2 * TUNED_SHARE)
    if recipe.full and (recipe.epochs or affordable >= 2 or len(pictures) >= _WORTH_THE_WAIT):
        tuned = _tuned(best, setting, pictures, labels, recipe.epochs or min(_MOST_EPOCHS, max(2, affordable)), recipe)
        facts["Tuning"] = "kept, so the scores are from one fold" if tuned else "dropped: it did not clearly help"
        best = tuned or best

    network, head, held_out, logits, features, folds = best
    factor = calibrate(logits, labels[held_out])[0]
    network.set_head(head.times(factor))
    familiarity = _set_prototypes(network, features[:, -encoder.summary_width :], folds, recipe)[: len(held_out)]
    familiar_from = 0.8 * float(np.quantile(familiarity, 0.02))
    export_network(network, ("logits", "familiarity"), side, graph)
    features = features[: len(held_out)]
    scores, final = (softmax(np.asarray(found * factor, np.float32)) for found in (logits, head(features)))
    familiar = familiarity >= familiar_from
    return FittedClassifier(pictures, names.tolist(), held_out, scores, familiar, features, final, familiar_from, facts)


def _tuned(
    frozen: _Candidate, setting: _Setting, pictures: Pictures, labels: Indices, epochs: float, recipe: Recipe
) -> _Candidate | None:
    """The last blocks tuned on all folds but one, if that clearly beats the frozen encoder on that one."""
    checked, rest = np.flatnonzero(frozen.folds == 0), np.flatnonzero(frozen.folds != 0)
    network, start = deepcopy(frozen.network), setting.fit(frozen.features[rest], labels[rest], int(labels.max()) + 1)
    network.set_head(start.times(calibrate(frozen.logits, labels)[0]))
    what = "classifier", network.encoder.digest, pictures.digest, labels.tolist(), checked.tolist()
    tuning = Tuning.of(recipe, "Tuning the last blocks", what)
    if not network.tune(pictures, labels, checked, math.ceil(epochs * len(rest) / BATCH), tuning):
        return None
    head = Affine(*(weight.detach().cpu().numpy().T for weight in network.head.parameters()))
    features = _features(network, pictures, checked)
    before, after = (calibrate(found, labels[checked])[1] for found in (frozen.logits[checked], head(features)))
    if after > (1 - max(_WORTH_TUNING, 2 / math.sqrt(len(checked)))) * before:  # a small fold can favour it by luck
        return None
    known = _features(network, pictures, rest[:: 1 + len(rest) // 200])
    folds = np.repeat([0, 1], [len(checked), len(known)])
    return _Candidate(network, head, checked, head(features), np.concatenate([features, known]), folds)


def _choose_side(examples: Sequence[Example], encoder: Encoder, recipe: Recipe) -> int:
    """Even small crops gain from being enlarged to 224 px; a whole scene gains from more."""
    sides: tuple[int, ...]
    if recipe.full:
        sides, work = (336, 280, 224) if typical_side(examples) > 256 else (224,), _VIEWS_WORK / 2
    else:
        sides, work = (224, 196), _QUICK_WORK
    return encoder.side_near(
        next((side for side in sides if encoder.flops(side**2) * len(examples) <= work), sides[-1])
    )


def _frozen_features(network: ClassNet, pictures: Pictures, views: int, recipe: Recipe) -> Matrix:
    what = "classes", network.encoder.digest, pictures.digest
    sample = np.argsort(pictures.keys)[:_SUBJECT_SAMPLE]
    query = recipe.cached(
        "Finding the subject", what, 1, lambda _: network.learn_subject(planes(pictures[sample])).numpy()[None]
    )
    network.query.copy_(network.query.new_tensor(query[0]))

    def compute(view: int, rows: Indices) -> Matrix:
        return infer(network.features, VIEWS[view](planes(pictures[rows])))

    titles = [f"Looking at the photos{f', view {view + 1} of {views}' * (views > 1)}" for view in range(views)]
    return np.stack(
        [recipe.cached(title, (what, view), len(pictures), partial(compute, view)) for view, title in enumerate(titles)]
    )


def _features(network: ClassNet, pictures: Pictures, rows: Indices) -> Matrix:
    batches = np.array_split(rows, math.ceil(len(rows) / 4))
    return np.concatenate([infer(network.seen_every_way, planes(pictures[batch])) for batch in batches])


def _cross_validate(by_view: Matrix, labels: Indices, folds: Indices, subject_width: int) -> tuple[_Setting, Matrix]:
    """The best setting, and its logits for each picture from the folds that do not hold it."""
    classes = int(labels.max()) + 1

    def attempt(setting: _Setting) -> tuple[float, _Setting, Matrix]:
        features, logits = by_view[: setting.views].mean(0), np.zeros((len(labels), classes), np.float32)
        for fold in np.unique(folds):
            rest = folds != fold
            logits[~rest] = setting.fit(features[rest], labels[rest], classes)(features[~rest])
        return calibrate(logits, labels)[1], setting, logits

    first = product([len(by_view)], (slice(None), slice(subject_width), slice(subject_width, None)), _PENALTIES)
    loss, best, logits = min((attempt(_Setting(*one)) for one in first), key=lambda tried: tried[0])
    for views in (count for count in (1, 2) if count < len(by_view)):
        cheaper_loss, cheaper, cheaper_logits = attempt(best._replace(views=views))
        if cheaper_loss * (1 - _WORTH_MORE_VIEWS) <= loss:
            return cheaper, cheaper_logits
    return best, logits


def _set_prototypes(network: ClassNet, summaries: Matrix, folds: Indices, recipe: Recipe) -> Matrix:
    """Keep a sample of the pictures to compare new ones with; gives each one's likeness to those of other folds."""
    summaries = normalize(summaries)
    kept = recipe.random().permutation(len(summaries))[:_PROTOTYPES]
    network.prototypes = network.prototypes.new_tensor(summaries[kept])
    likeness = summaries @ summaries[kept].T
    likeness[folds[:, None] == folds[kept]] = -1
    return np.asarray(likeness.max(1))
