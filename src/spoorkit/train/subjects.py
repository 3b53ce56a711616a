"""Cut examples down to their subjects, by the user's boxes or by a detector. Rulers and backgrounds mislead."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from spoorkit.core.boxes import WHOLE_IMAGE, Box
from spoorkit.core.errors import MediaError
from spoorkit.core.observations import Kind, kind_of_name
from spoorkit.formats.cells import name_key
from spoorkit.formats.files import file_stamp
from spoorkit.media.frames import read_still
from spoorkit.models.looker import Looker, best_animal_box
from spoorkit.train.box_sets import Scene
from spoorkit.train.examples import Example
from spoorkit.train.recipe import Recipe

_MOST_BOXES = 4
_AS_SURE, _UNTRUSTED = 0.8, 1e-6


def by_boxes(examples: Sequence[Example], scenes: Sequence[Scene]) -> list[Example]:
    """A box that names one of the classes is of that class; any other is of its photo's. No box, no change."""
    classes = {name_key(one.label): one.label for one in examples}
    boxes = defaultdict(list, {scene.media.location: list(scene.boxes) for scene in scenes})
    return [
        replace(one, label=classes.get(name_key(label), one.label), box=box)
        for one in examples
        for label, box in boxes[one.media.location] or [(one.label, one.box)]
    ]


def by_detector(examples: Sequence[Example], look: Looker, key: str, only_best: bool, recipe: Recipe) -> list[Example]:
    """An example that has a box keeps it. One with no trusted box gets the best faint one, or stays whole.

    A photo's label covers its best box and those about as sure. In a blank photo every box is a mistake to learn from.
    """
    whole = [one for one in examples if one.box == WHOLE_IMAGE]

    def detect(rows: NDArray[np.intp]) -> NDArray[np.float32]:
        assert look.detector
        found = np.zeros((len(rows), _MOST_BOXES, 6), np.float32)
        for own, example in zip(found, (whole[row] for row in rows), strict=True):
            try:
                boxes = look.detector(read_still(example.media.location, example.frame))
            except MediaError:  # it is reported when it is loaded
                continue
            own[0] = _UNTRUSTED, True, *best_animal_box(boxes)
            for row, one in zip(own, filter(look.detector.stage.trusts, boxes), strict=False):
                row[:] = one.confidence, kind_of_name(one.category) is Kind.ANIMAL, *one.box
        return found

    stamps = [(one.media.location, one.frame, file_stamp(one.media.location)) for one in whole]
    detected = dict(
        zip(
            whole,
            recipe.cached("Finding the subjects", (key, stamps), len(whole), detect, 8) if whole else [],
            strict=True,
        )
    )
    cut = []
    for example in examples:
        rows = [row for row in detected.get(example, ()) if row[0]]
        kind = kind_of_name(example.label)
        if kind is not Kind.BLANK:
            rows = [row for row in rows if row[1] == (kind is Kind.ANIMAL)]
            rows = [row for row in rows if row[0] >= _AS_SURE * rows[0][0]][: 1 if only_best else None]
        cut += [replace(example, box=Box(*row[2:].tolist())) for row in rows] or [example]
    return cut
