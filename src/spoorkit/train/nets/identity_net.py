"""The embedder, and three ways to teach it that two pictures show one animal."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from spoorkit.core.options import Loss
from spoorkit.train.linear import Affine, Matrix, class_means
from spoorkit.train.nets import augment
from spoorkit.train.nets.encoder import DEVICE, Encoder
from spoorkit.train.nets.tensors import infer, linear_layer, planes
from spoorkit.train.nets.tuning import Tuning, seeded
from spoorkit.train.pictures import Pictures
from spoorkit.train.splits import Indices

BATCH, TUNED_SHARE = 24, 0.5
_REGIONS = 3


def margin_loss(embeddings: Tensor, animals: Tensor, centres: Tensor) -> Tensor:
    """CosFace (Wang et al. 2018): nearer to its animal's centre than to any other, by a margin."""
    likeness = embeddings @ functional.normalize(centres).T
    return functional.cross_entropy(16 * (likeness - 0.25 * functional.one_hot(animals, len(centres))), animals)


def triplet_loss(embeddings: Tensor, animals: Tensor, _: Tensor) -> Tensor:
    """Each picture's worst match of its own animal must beat its best of any other."""
    likeness, same = embeddings @ embeddings.T, animals[:, None] == animals
    return functional.relu(likeness.masked_fill(same, -1).amax(1) - likeness.masked_fill(~same, 1).amin(1) + 0.3).mean()


def pairwise_loss(embeddings: Tensor, animals: Tensor, _: Tensor) -> Tensor:
    """The Siamese network's: pull pairs of one animal together, and push the others apart."""
    likeness, same = embeddings @ embeddings.T, animals[:, None] == animals
    return (1 - likeness[same]).mean() + 4 * functional.relu(likeness[~same] - 0.1).mean()


_LOSSES = {"margin": margin_loss, "triplet": triplet_loss, "pairwise": pairwise_loss}


class IdentityNet(nn.Module):
    regions: Tensor

    def __init__(self, encoder: Encoder, side: int) -> None:
        super().__init__()
        self.encoder, self._vary = encoder, augment.for_individuals(side)
        self.projection: nn.Module = nn.Identity()
        self.side, self.several_ways = side, False
        # Where a marking lies matters, so the picture is pooled in overlapping regions and not as a whole.
        cells, middles = ((torch.arange(count) + 0.5) / count for count in (side // encoder.stride, _REGIONS))
        bands = (-(((cells[:, None] - middles) * 2 * _REGIONS) ** 2) / 2).softmax(0)
        self.register_buffer("regions", torch.kron(bands, bands).to(DEVICE))

    def features(self, images: Tensor) -> Tensor:
        grid, summary = self.encoder(images)
        return torch.cat([summary, (grid[:, -self.encoder.last_width :].flatten(2) @ self.regions).flatten(1)], 1)

    def steady_features(self, images: Tensor) -> Tensor:
        """With `several_ways`, the mean over the picture, a grey one, and each of those closer up."""
        if not self.several_ways:
            return self.features(images)
        colour = images.float()
        grey = (colour * colour.new_tensor([0.299, 0.587, 0.114]).view(3, 1, 1)).sum(1, keepdim=True).expand_as(colour)
        closer = [
            functional.interpolate(view[..., edge:-edge, edge:-edge], (self.side, self.side), mode="bilinear")
            for view, edge in ((colour, self.side // 10), (255 * (grey / 255).clamp(0, 1) ** 0.7, self.side // 16))
        ]
        return self.features(torch.cat([colour, grey, *closer])).reshape(4, images.shape[0], -1).mean(0)

    def forward(self, image: Tensor) -> Tensor:
        return functional.normalize(self.projection(self.steady_features(image.permute(0, 3, 1, 2))))

    def set_projection(self, projection: Affine) -> None:
        self.projection = linear_layer(projection)

    def look(self, pictures: Pictures, view: int, rows: Indices) -> Matrix:
        """View 0 is the picture as it is; each other is a varied copy."""
        images = planes(pictures[rows])
        if not view:
            return infer(self.steady_features, images)
        seeded(view, int(rows[0]))
        return infer(self.features, torch.stack([self._vary(image) for image in images]))

    def tune(
        self,
        pictures: Pictures,
        rows: Indices,
        animals: Indices,
        start: Matrix,
        loss: Loss,
        steps: int,
        tuning: Tuning,
        validation_loss: Callable[[], float] | None,
    ) -> int:
        """`animals` numbers those of `rows` from 0, and `start` holds their features as they are now."""
        standard = (start - start.mean(0)) / (start.std(0) + 1e-2)
        centres = nn.Parameter(functional.normalize(torch.from_numpy(class_means(standard, animals))).to(DEVICE))
        order = np.argsort(animals, kind="stable")
        members = np.split(order, np.flatnonzero(np.diff(animals[order])) + 1)
        herd = min(len(members), BATCH // 2)

        def loss_of_batch(random: np.random.Generator) -> Tensor:
            drawn = [members[animal] for animal in random.choice(len(members), herd, replace=False)]
            chosen = np.concatenate([np.resize(random.permutation(own), BATCH // herd) for own in drawn])
            images = torch.stack([self._vary(image) for image in planes(pictures[rows[chosen]])])
            features = functional.batch_norm(self.features(images.to(DEVICE)), None, None, training=True)
            return _LOSSES[loss](functional.normalize(features), torch.from_numpy(animals[chosen]).to(DEVICE), centres)

        learner = nn.ModuleList([self, nn.ParameterList([centres])])
        return tuning.run(
            learner,
            [(self.encoder.unfreeze(TUNED_SHARE), 1e-4), ([centres], 3e-3)],
            steps,
            loss_of_batch,
            validation_loss,
            4,
        )
