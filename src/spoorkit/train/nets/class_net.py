"""The classifier: encoder, attention on the subject, and a linear head."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from spoorkit.train.linear import Affine, balanced, calibrate
from spoorkit.train.nets import augment
from spoorkit.train.nets.encoder import DEVICE, Encoder
from spoorkit.train.nets.tensors import infer, linear_layer, planes
from spoorkit.train.nets.tuning import Tuning
from spoorkit.train.pictures import Pictures
from spoorkit.train.splits import Indices


def relief(batch: Tensor) -> Tensor:
    """Grey, at one brightness and contrast: the shape of a print, without the colour of the ground."""
    grey = batch.float().mean(1, keepdim=True)
    grey = grey - grey.mean((2, 3), keepdim=True)
    return (120 + 50 * grey / ((grey * grey).mean((2, 3), keepdim=True).sqrt() + 4)).clamp(0, 255).repeat(1, 3, 1, 1)


VIEWS: tuple[Callable[[Tensor], Tensor], ...] = (
    lambda batch: batch,
    lambda batch: batch.flip(3),
    lambda batch: batch.transpose(2, 3).flip(2),
    lambda batch: relief(batch.flip(2, 3)),
    lambda batch: 255 - relief(batch.transpose(2, 3).flip(3)),
)
"""As it is, mirrored, and three turns, two in relief. A print has no right way up, and may be darker or lighter."""
BATCH, TUNED_SHARE = 16, 1 / 3
_CENTRE_WIDTH, _FOCUS = 0.4, 2.0


class ClassNet(nn.Module):
    query: Tensor
    prototypes: Tensor

    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.encoder, self.views = encoder, 1
        self.head: nn.Module = nn.Identity()
        self.register_buffer("query", torch.zeros(encoder.last_width, device=DEVICE))
        self.register_buffer("prototypes", torch.zeros(1, encoder.summary_width, device=DEVICE))

    def learn_subject(self, images: Tensor) -> Tensor:
        """People put the subject in the middle, so what the middles have in common is the subject.

        The direction so found picks it out anywhere in a picture, and passes over rulers, hands and ground.
        """
        cells = torch.from_numpy(infer(lambda batch: self.encoder(batch).grid[:, -len(self.query) :], images))
        axis = torch.linspace(-1, 1, cells.shape[-1]) ** 2
        middle = torch.exp(-(axis[:, None] + axis) / (2 * _CENTRE_WIDTH**2))
        cells -= cells.mean((2, 3), keepdim=True)
        direction = (cells * middle).mean((0, 2, 3))
        return direction * _FOCUS / torch.einsum("bchw,c->bhw", cells, direction).std().clamp(min=1e-9)

    def features(self, images: Tensor) -> Tensor:
        """The mean and the spread of the subject's, then those of the whole picture."""
        grid, summary = self.encoder(images)
        cells = grid.flatten(2)
        attention = (cells[:, -len(self.query) :] * self.query[:, None]).sum(1, keepdim=True).softmax(2)
        mean = (cells * attention).sum(2, keepdim=True)
        spread = (((cells - mean) ** 2 * attention).sum(2) + 1e-6).sqrt()
        return torch.cat([mean[..., 0], spread, summary], 1)

    def seen_every_way(self, images: Tensor) -> Tensor:
        return (
            self.features(torch.cat([view(images) for view in VIEWS[: self.views]]))
            .reshape(self.views, images.shape[0], -1)
            .mean(0)
        )

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        features = self.seen_every_way(image.permute(0, 3, 1, 2).float())
        summary = functional.normalize(features[:, -self.encoder.summary_width :])
        return self.head(features), (summary @ self.prototypes.T).amax(1, keepdim=True)

    def set_head(self, head: Affine) -> None:
        self.head = linear_layer(head)

    def tune(self, pictures: Pictures, labels: Indices, held_out: Indices, steps: int, tuning: Tuning) -> int:
        """Tune the last blocks and the head on all but `held_out`, which says when to stop."""
        rows = np.setdiff1d(np.arange(len(pictures)), held_out)
        chances, vary = balanced(labels[rows]) / len(rows), augment.for_classes(pictures.side)
        checked = held_out[:: 1 + len(held_out) // 300]

        def loss_of_batch(random: np.random.Generator) -> Tensor:
            chosen = random.choice(rows, BATCH, p=chances)
            views = [
                VIEWS[random.integers(self.views)](vary(image)[None].float()) for image in planes(pictures[chosen])
            ]
            logits = self.head(functional.dropout(self.features(torch.cat(views).to(DEVICE)), 0.1))
            return functional.cross_entropy(logits, torch.from_numpy(labels[chosen]).to(DEVICE), label_smoothing=0.1)

        def validation_loss() -> float:
            logits = infer(lambda batch: self.head(self.features(batch)), planes(pictures[checked]))
            return calibrate(logits, labels[checked])[1]

        rates = [(self.encoder.unfreeze(TUNED_SHARE), 3e-5), (list(self.head.parameters()), 2e-4)]
        return tuning.run(self, rates, steps, loss_of_batch, validation_loss)
