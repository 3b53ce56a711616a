"""Set a lameness model's probabilities and scores for a herd and its vet."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from spoorkit.gait.model import (
    LamenessModel,
    Scale,
)
from spoorkit.gait.strides import Numbers
from spoorkit.gait.verdicts import usual_ranges
from spoorkit.train.lameness_lessons import OWN_BUILD, Lessons, norms_of
from spoorkit.train.lameness_members import textbook, with_member

_TEXTBOOK_ABROAD = 0.65
"""The share that the textbook signs get in a herd unlike the model's own."""


def adapted(model: LamenessModel, herd: Lessons) -> LamenessModel:
    """A model set for another herd, few or none of whose walks need have a score.

    Another camera or pose tool moves every measurement, so an unlike herd is measured from its own mean, and
    judged more by the textbook signs. Scores then say where this vet draws the line.
    """
    norms = model.norms
    if is_unlike := norms.strangeness(herd.evidence.details, int(herd.cows.max()) + 1) > 1:
        own = norms_of(herd)
        # What the model never saw stays out of it.
        centre, stride_centre = own.centre + 0 * norms.centre, own.stride_centre + 0 * norms.stride_centre
        norms = replace(norms, centre=centre, stride_centre=stride_centre, lean=own.lean)
        level = replace(model, norms=norms).log_odds(herd.evidence).mean()
        blend = with_member(model.blend, _TEXTBOOK_ABROAD)
        blend[-1] += _TEXTBOOK_ABROAD * level
        model = replace(model, norms=norms, members=[*model.members, textbook(norms(herd.evidence))], blend=blend)
    model = replace(model, learnt_from=np.union1d(model.learnt_from, herd.marks))
    log_odds, scored = model.log_odds(herd.evidence), np.isfinite(herd.scores)
    if scored.any():
        lessons = herd.rows(scored)
        gain, shift = platt(log_odds[scored], lessons, (1.0, 0.0), (0.3, 1.0 if is_unlike else 0.7))
        log_odds, blend = gain * log_odds + shift, gain * model.blend
        blend[-1] += shift
        # A few scores seldom span the scale, so the model's own stays if it draws the same line.
        lowest, boundary, highest = model.scale.ends
        same_scale = (
            0 <= herd.lame_from - boundary < 0.6 and lowest <= lessons.scores.min() <= lessons.scores.max() <= highest
        )
        model = replace(model, blend=blend, scale=model.scale if same_scale else fit_scale(log_odds[scored], lessons))
    sound = np.where(scored, ~herd.lame, log_odds <= max(0, np.median(log_odds)))
    if sound.sum() < 5:
        return model
    return replace(model, norms=replace(norms, ranges=usual_ranges(herd.gaits.traits[sound])))


def platt(values: Numbers, lessons: Lessons, usual: tuple[float, float], doubt: tuple[float, float]) -> Numbers:
    """The gain and offset that make `values` log-odds. Few cows move them little from the `usual` ones."""
    signs, weights = np.where(lessons.lame, 1, -1), 1 / (1 + OWN_BUILD * (np.bincount(lessons.cows)[lessons.cows] - 1))

    def loss(line: Numbers) -> float:
        misfit = weights @ np.logaddexp(0, -signs * (line[0] * values + line[1]))
        return float(misfit + (((line - usual) / doubt) ** 2).sum() / 2)

    return np.asarray(minimize(loss, usual, bounds=[(0.05 * usual[0], None), (None, None)]).x)


def boundary_at(score: float, scores: Numbers) -> float:
    """Midway between the scores on either side: 1.5 for 2 on a scale of whole numbers."""
    below, above = scores[scores < score], scores[scores >= score]
    return float(below.max() + above.min()) / 2 if len(below) and len(above) else score


def fit_scale(log_odds: Numbers, lessons: Lessons) -> Scale:
    scores, boundary = lessons.scores, boundary_at(lessons.lame_from, lessons.scores)
    sides = np.stack([np.minimum(log_odds, 0), np.maximum(log_odds, 0)])
    slopes = (sides @ (scores - boundary) + 1) / ((sides**2).sum(1) + 3)
    return Scale(np.array([min(scores.min(), boundary), boundary, max(scores.max(), boundary)]), slopes.clip(0.02))
