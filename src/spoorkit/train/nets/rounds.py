"""How the counter and the segmenter learn from blocks: first without the held-out ones, then from all."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from spoorkit.train.nets.tuning import Tuning
from spoorkit.train.recipe import Recipe
from spoorkit.train.splits import Mask

Learn = Callable[[Sequence[int], int, float, Tuning], None]
"""Takes the blocks' numbers, the steps and the learning rate."""
_FIRST_SHARE, _FIRST_RATE, _SECOND_RATE = 0.55, 3e-3, 2e-3


def learn_twice[T](learn: Learn, score: Callable[[], T], held_out: Mask, steps: int, what: object, recipe: Recipe) -> T:
    """Gives what `score` found between the rounds, before the network had seen the blocks `held_out`."""
    some, every = np.flatnonzero(~held_out).tolist(), range(len(held_out))
    first, second = Tuning.in_two_rounds(recipe, what, (len(some), len(every)))
    learn(some, math.ceil(_FIRST_SHARE * steps), _FIRST_RATE, first)
    scored = score()
    learn(every, math.ceil((1 - _FIRST_SHARE) * steps), _SECOND_RATE, second)
    return scored
