"""A segmenter: the U-Net, with each of its cells deciding its own pixels."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from spoorkit.train.blocks import Block
from spoorkit.train.nets.encoder import DEVICE, Encoder
from spoorkit.train.nets.fine_net import FineNet, log_odds
from spoorkit.train.nets.tensors import planes
from spoorkit.train.nets.tuning import Tuning
from spoorkit.train.overhead import view_of

BATCH, SIDE = 8, 128
_STRIDE, _SLANTED = 4, 0.5


class MaskNet(nn.Module):
    def __init__(self, encoder: Encoder, share: float) -> None:
        """`share` of all pixels are in the mask."""
        super().__init__()
        self.net = FineNet(encoder, 1 + _STRIDE**2, _STRIDE)
        self.net.start_at(torch.tensor([log_odds(min(max(share, 0.01), 0.9))] + [0.0] * _STRIDE**2))

    def logits(self, pixels: Tensor) -> Tensor:
        maps = self.net(pixels)
        smooth: Tensor = functional.interpolate(maps[:, :1], scale_factor=float(_STRIDE), mode="bilinear")
        return (smooth + functional.pixel_shuffle(maps[:, 1:], _STRIDE))[:, 0]

    def forward(self, image: Tensor) -> tuple[Tensor]:
        return (self.logits(image.permute(0, 3, 1, 2)).sigmoid(),)

    def learn(self, blocks: Sequence[Block], marked: Sequence[float], steps: int, rate: float, tuning: Tuning) -> None:
        """Blocks are drawn half by their area, and half by how much of them is `marked`."""
        areas = np.array([math.prod(block.window.size) for block in blocks])
        chances = areas / areas.sum() / 2 + np.divide(marked, sum(marked)) / 2

        def loss_of_batch(random: np.random.Generator) -> Tensor:
            chosen = (blocks[at] for at in random.choice(len(blocks), BATCH, p=chances))
            views = [view_of(one.pixels, _middle(one, random), SIDE, random, _SLANTED).pixels for one in chosen]
            batch = planes(np.stack(views)).to(DEVICE)
            logits, wanted = self.logits(batch[:, :3]), batch[:, 3] / 255
            # Dice keeps a thin trail from being outvoted by the ground around it.
            dice = (2 * (logits.sigmoid() * wanted).sum() + 1) / (logits.sigmoid().sum() + wanted.sum() + 1)
            return functional.binary_cross_entropy_with_logits(logits, wanted) + 1 - dice

        self.net.learn(steps, rate, loss_of_batch, tuning)


def _middle(block: Block, random: np.random.Generator) -> np.typing.NDArray[np.float64]:
    """Far enough in that most of the view is picture."""
    size = np.array(block.window.size)
    margin = np.minimum(0.35 * SIDE, size / 2)
    return np.asarray(random.uniform(margin, size - margin))
