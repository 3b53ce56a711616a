from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn.metrics import roc_auc_score

from spoorkit.core.observations import Media
from spoorkit.train.examples import Example
from spoorkit.train.linear import calibrate
from spoorkit.train.scores import Attempt, identity_scores, share
from spoorkit.train.splits import group_examples, hold_out, make_folds, near_duplicates, numbered, thumbnail_of
from tests.support.lessons import ground

LABELLED = st.lists(st.tuples(st.integers(0, 4), st.integers(0, 12)), min_size=1, max_size=60)


@given(LABELLED, st.integers(0, 99))
def test_no_group_is_split(rows, seed):
    labels, groups = (numbered(column) for column in zip(*rows, strict=True))
    folds = make_folds(labels, groups, np.random.default_rng(seed))
    assert len(set(zip(groups, folds, strict=True))) == len(set(groups))
    later, new = hold_out(labels, groups, np.random.default_rng(seed))
    known = ~(later | new)
    assert not {rows[at] for at in np.flatnonzero(known)} & {rows[at] for at in np.flatnonzero(~known)}
    assert set(labels[later]) <= set(labels[known])
    assert not set(labels[new]) & set(labels[known])


def test_near_duplicates_and_days_stay_together():
    images = [ground(1), (ground(1) * 0.8).astype(np.uint8), ground(2), ground(3), ground(4), ground(5), ground(5)]
    names = ["a.jpg", "b.jpg", "2026-03-01_a.jpg", "IMG_20260301.jpg", "IMG_0412-1.jpg", "IMG_0412-2.jpg", "e.jpg"]
    labels = list("xxxxxxy")
    alike, copies = near_duplicates(np.stack([thumbnail_of(image) for image in images]), labels)
    examples = [
        Example(Media(name, str(Path("missing", name))), label) for name, label in zip(names, labels, strict=True)
    ]
    assert numbered(group_examples(examples, alike, [])[0].tolist()).tolist() == [0, 0, 1, 1, 2, 2, 3]
    assert copies == [(5, 6)]


def test_calibration_recovers_the_true_scale():
    random = np.random.default_rng(0)
    logits = random.normal(0, 2, (4000, 3))
    assert calibrate(5 * logits, (logits + random.gumbel(size=logits.shape)).argmax(1))[0] == pytest.approx(
        0.2, rel=0.08
    )


def test_scores_agree_with_scipy_and_scikit_learn():
    assert share("", "", [True] * 17 + [False] * 3, None).interval == pytest.approx(
        binomtest(17, 20).proportion_ci(method="wilson"), abs=1e-4
    )
    random = np.random.default_rng(0)
    new = random.random(60) < 0.3
    chances = (random.random(60) + 0.4 * new).round(1)
    attempts = [Attempt(at, "a", not new[at], ["a"], 0.5, chances[at]) for at in range(60)]
    assert identity_scores(attempts, Counter("a"))[-1].value == pytest.approx(roc_auc_score(new, chances))
