"""From a photo to a sighting, through an identifier pack's stages: detector, species, embedder."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from spoorkit.core.boxes import WHOLE_IMAGE, Box
from spoorkit.core.errors import SpoorkitError
from spoorkit.individuals.gallery import Sighting
from spoorkit.individuals.keypoints import find_keypoints
from spoorkit.media.photo import Pixels, jpeg, resized
from spoorkit.models.classifier import subject_region
from spoorkit.models.engines.base import Engine
from spoorkit.models.evidence import Ranking
from spoorkit.models.labels import PackLabels
from spoorkit.models.looker import Looker, Plan, best_animal_box
from spoorkit.models.manifest import EmbedderStage

PICTURE_SIDE = 384
_PLAUSIBLE_SPECIES = 0.1


class Described(NamedTuple):
    sighting: Sighting
    species: Ranking | None


def picture_key(image: Pixels) -> str:
    return hashlib.sha256(image.tobytes()).hexdigest()


class Describer:
    def __init__(self, labels: PackLabels, engine: Engine) -> None:
        # Always fp32, so that a gallery made on one machine matches queries made on another.
        self._stage, self._look = labels.pack.stage(EmbedderStage), Looker(labels, engine, "fp32")
        self._network = engine.load(labels.pack.folder / self._stage.graph, "fp32")
        self.species = {taxon.label for taxon in labels.taxa}

    def __call__(self, pixels: Pixels, box: Box = WHOLE_IMAGE, with_picture: bool = False) -> Described:
        """A box that is given stands in for the detector's. Where it finds nothing, the whole photo is used."""
        if box == WHOLE_IMAGE and self._look.detector:
            box = best_animal_box(self._look.detector(pixels))
        region = subject_region(pixels, box)
        image = resized(region, self._stage.size, self._stage.size)
        vector = self._network(image[None]).get("embedding")
        if vector is None or not np.isfinite(vector).all():
            raise SpoorkitError("The pack's embedder gave no embedding, or one that is not numbers.")
        sighting = Sighting(
            picture_key(image),
            vector.reshape(-1),
            keypoints=find_keypoints(region) if self._stage.matching.keypoints else b"",
            picture=jpeg(region, PICTURE_SIDE) if with_picture else b"",
        )
        return Described(sighting, self._look.rank(pixels, box, Plan(top_classes=None)) if self.species else None)


def plausible_species(query: Sequence[Described]) -> dict[str, float]:
    """The likeliest first. A runner-up is searched too, since a wrong filter would bury the true match."""
    chances: dict[str, float] = defaultdict(float)
    for _, ranking in query:
        for taxon, score in zip(ranking.taxa, ranking.scores, strict=True) if ranking else ():
            chances[taxon.label] += score / len(query)
    least = _PLAUSIBLE_SPECIES * max(chances.values(), default=0)
    return {label: chance for label, chance in sorted(chances.items(), key=lambda pair: -pair[1]) if chance >= least}
