"""How well lameness models do on cows that they have not seen."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from spoorkit.core.options import LamenessMethod
from spoorkit.gait.model import LamenessModel, probability_of
from spoorkit.gait.strides import Numbers
from spoorkit.gait.traits import TRAITS
from spoorkit.train import plots
from spoorkit.train.lameness import Fitter, badness_of, worse_cluster
from spoorkit.train.lameness_lessons import Lessons
from spoorkit.train.recipe import Recipe
from spoorkit.train.report import Figure, Report, Table, confusion
from spoorkit.train.scores import Score, interval_of, wilson
from spoorkit.train.splits import Indices, Mask

METHODS: dict[LamenessMethod, str] = {
    "default": "Traits and HBRNN (default)",
    "traits": "Traits alone (--effort quick)",
    "hbrnn": "HBRNN: hierarchical, bidirectional",
    "hurnn": "HURNN: hierarchical, one-way",
    "dbrnn": "DBRNN: deep, bidirectional",
    "forest": "Random forest on the traits",
    "forest-network": "Random forest on HBRNN's features",
    "k-means": "k-means on the traits",
}
_RESAMPLES, _GRADES = 1_000, 4


class Answers(NamedTuple):
    """For each walk."""

    log_odds: Numbers
    scores: Numbers

    @classmethod
    def of(cls, model: LamenessModel, lessons: Lessons) -> Answers:
        return cls(log_odds := model.log_odds(lessons.evidence), model.scale(log_odds))


def by_folds(lessons: Lessons, seed: int, fit: Callable[[Mask, str], Sequence[LamenessModel]]) -> list[Answers]:
    """`fit` is given the walks to learn from and a title. Each of its models answers for the other cows."""
    folds, parts = lessons.held_out(seed), []
    for number, held in enumerate(folds, 1):
        unseen = lessons.rows(held)
        parts.append([Answers.of(model, unseen) for model in fit(~held, f"Fold {number} of {len(folds)}")])
    order = np.concatenate([np.flatnonzero(held) for held in folds]).argsort()
    return [Answers(*np.concatenate(own, axis=1)[:, order]) for own in zip(*parts, strict=True)]


def cross_validated(lessons: Lessons, methods: Sequence[LamenessMethod], recipe: Recipe) -> dict[str, Answers]:
    def fit(kept: Mask, title: str) -> list[LamenessModel]:
        return list(map(Fitter(lessons.rows(kept), recipe, title).fit, methods))

    return dict(zip(methods, by_folds(lessons, recipe.seed, fit), strict=True))


def lameness_scores(lessons: Lessons, answers: Answers) -> list[Score]:
    """The intervals come from drawing cows again, since one cow's walks are not independent."""
    cows = lessons.cows.max() + 1
    drawn = np.random.default_rng(0).multinomial(cows, np.full(cows, 1 / cows), _RESAMPLES)
    weights = np.vstack([np.ones(cows), drawn])[:, lessons.cows]
    lame, called, everyone = lessons.lame, answers.log_odds >= 0, np.ones(len(lessons.walks), bool)

    def mean(values: Mask | Numbers, among: Mask = everyone) -> Numbers:
        return np.asarray(weights[:, among] @ values[among] / weights[:, among].sum(1))

    def macro_f1(truth: Indices, answer: Indices) -> Numbers:
        sides = [((truth == one) * 1.0, (answer == one) * 1.0) for one in np.unique(truth)]
        return np.asarray(
            np.mean([2 * mean(true * said) / (mean(true + said) + 1e-12) for true, said in sides], axis=0)
        )

    with np.errstate(invalid="ignore", divide="ignore"):
        found = [
            ("accuracy", "Lame or sound is right", mean(lame == called), max(lame.mean(), 1 - lame.mean()), True),
            (
                "macro_f1",
                "Macro F1",
                macro_f1(lame * 1, called * 1),
                macro_f1(lame * 1, _commonest(lame * 1))[0],
                False,
            ),
            ("auroc", "Lame walks rank above sound ones (AUROC)", _auroc(answers.log_odds, lame, weights), 0.5, False),
            ("sensitivity", "Lame walks found", mean(called, lame), None, True),
            ("specificity", "Sound walks passed", mean(~called, ~lame), None, True),
        ]
        if np.isfinite(answers.scores).all():
            truth, said = grades(lessons, answers)
            usual, errors = _commonest(truth), np.abs(answers.scores - lessons.scores)
            guessing = np.abs(np.median(lessons.scores) - lessons.scores).mean()
            found += [
                (
                    "four_class_accuracy",
                    "The grade is right, of four",
                    mean(truth == said),
                    np.mean(truth == usual),
                    True,
                ),
                (
                    "four_class_macro_f1",
                    "Macro F1 of the grades",
                    macro_f1(truth, said),
                    macro_f1(truth, usual)[0],
                    False,
                ),
                ("score_error", "Mean error of the score", mean(errors), guessing, False),
            ]

    def interval(key: str, values: Numbers) -> tuple[float, float]:
        """Drawing again from answers that are all right, or all wrong, would claim certainty."""
        low, high = interval_of(values[1:])
        if high - low > 1e-6 or key == "score_error":
            return low, high
        return wilson(min(low, 1.0), int(cows) if "accuracy" in key else max(1, min(lessons.cows_by_side)))

    scores = [
        Score(key, title, float(values[0]), interval(key, values), None if base is None else float(base), percent)
        for key, title, values, base, percent in found
        if np.isfinite(values[0])
    ]
    said_by_bin, true_by_bin, sizes = _reliability(lessons, answers)
    gap = float(np.average(np.abs(said_by_bin - true_by_bin), weights=sizes))
    return [*scores, Score("calibration_error", "Mean gap between probability and share lame", gap)]


def grades(lessons: Lessons, answers: Answers) -> tuple[Indices, Indices]:
    """True and answered. On a scale from 1 they are the study's: under 2, under 3, under 4, and the rest.

    An answer counts as the grade whose mean score is nearest, which on a scale of whole numbers is rounding.
    """
    steps = min(np.floor(lessons.scores.min()), 1) + np.arange(1, _GRADES)
    truth = np.digitize(lessons.scores, steps)
    usual = [lessons.scores[truth == at].mean() if at in truth else steps[0] + at - 1 for at in range(_GRADES)]
    return truth, np.abs(answers.scores[:, None] - usual).argmin(1)


def lameness_report(title: str, summary: str, lessons: Lessons, answers: Answers) -> Report:
    report = Report(title, summary, lameness_scores(lessons, answers))
    calls = (np.where(side, "lame", "sound").tolist() for side in (lessons.lame, answers.log_odds >= 0))
    report.tables.append(confusion(zip(*calls, strict=True), "The vet's view in rows, the model's in columns"))
    if np.isfinite(answers.scores).all():
        first = int(min(np.floor(lessons.scores.min()), 1))
        named = (
            [f"{first + grade}{'+' * (grade == _GRADES - 1)}" for grade in own.tolist()]
            for own in grades(lessons, answers)
        )
        report.tables.append(confusion(zip(*named, strict=True), "Grades: the vet's in rows, the model's in columns"))
    report.tables.append(_trait_table(lessons))
    report.figures.append(_reliability_figure(lessons, answers))
    return report


def comparison(lessons: Lessons, answers: Mapping[str, Answers], seed: int) -> tuple[Table, dict[str, list[Score]]]:
    """The study's table, with its k-means on whole skeletons and the baseline added."""
    strides = np.nan_to_num(lessons.evidence.strides.mean(0)).reshape(len(lessons.walks), -1)
    unscored = np.full(len(strides), np.nan)
    extra = {
        "k-means-skeleton": Answers(np.where(worse_cluster(strides, badness_of(lessons), seed), 1.0, -1.0), unscored),
        "always-sound": Answers(np.full(len(strides), -1.0), unscored),
    }
    titles = {str(method): title for method, title in METHODS.items()}
    titles |= {"k-means-skeleton": "k-means on the skeleton", "always-sound": "Always sound"}
    scores = {method: lameness_scores(lessons, own) for method, own in {**answers, **extra}.items()}
    keys = {"accuracy": "Accuracy", "macro_f1": "Macro F1", "auroc": "AUROC", "four_class_accuracy": "Four classes"}
    rows = []
    for method, own in scores.items():
        cells = {
            one.key: f"{one.shown(one.value)} ({'-'.join(one.shown(end).rstrip('%') for end in one.interval or ())})"
            for one in own
        }
        rows.append([titles[method], *(cells.get(key, "") for key in keys)])
    return Table("Methods compared: five folds by cow, with 95% intervals", ("Method", *keys.values()), rows), scores


def _commonest(classes: Indices) -> Indices:
    return np.full(len(classes), np.bincount(classes).argmax())


def _auroc(values: Numbers, lame: Mask, weights: Numbers) -> Numbers:
    """For each row of `weights`. Ties count for half."""
    order = np.argsort(values[~lame])
    sound, below = values[~lame][order], np.pad(weights[:, ~lame][:, order].cumsum(1), ((0, 0), (1, 0)))
    beaten = sum(below[:, np.searchsorted(sound, values[lame], side)] for side in ("left", "right")) / 2
    return np.asarray((weights[:, lame] * beaten).sum(1) / (weights[:, lame].sum(1) * below[:, -1]))


def _reliability(lessons: Lessons, answers: Answers) -> Numbers:
    """For five bins of walks: the mean probability, the share lame, and the number."""
    chances, bins = probability_of(answers.log_odds), np.array_split(np.argsort(answers.log_odds), 5)
    return np.array([(chances[own].mean(), lessons.lame[own].mean(), len(own)) for own in bins if len(own)]).T


def _reliability_figure(lessons: Lessons, answers: Answers) -> Figure:
    def draw(axes: Axes) -> None:
        axes.plot((0, 1), (0, 1), color="#aaa", linestyle="--")
        axes.plot(*_reliability(lessons, answers)[:2], color=plots.COLOURS[0], marker="o")
        axes.set(xlabel="Probability given", ylabel="Share that the vet called lame", aspect=1, anchor="W")

    return plots.figure("Calibration: on the dashed line, a probability means what it says", 3.6, draw)


def _trait_table(lessons: Lessons) -> Table:
    rows = []
    for trait, values in zip(TRAITS.values(), lessons.gaits.traits.T, strict=True):
        known = np.isfinite(values)
        values, lame = values[known], lessons.lame[known]
        if 0 < lame.sum() < len(lame):
            area = _auroc(trait.worse * values, lame, np.ones((1, len(lame))))[0]
            medians = (f"{np.median(values[side]):.3f}" for side in (~lame, lame))
            rows.append((f"{trait.title}, {trait.unit}", *medians, f"{area:.2f}"))
    return Table("Each trait by itself", ("Trait", "Sound, median", "Lame, median", "AUROC"), rows)
