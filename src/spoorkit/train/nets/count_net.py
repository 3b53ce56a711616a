"""A detector of small, crowded objects: a peak at each one's centre, so that neighbours need no untangling."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from spoorkit.models.objects import Matrix, Objects, near_pairs
from spoorkit.train.blocks import Block
from spoorkit.train.count_views import SIDE, CountViews
from spoorkit.train.nets.encoder import DEVICE, Encoder
from spoorkit.train.nets.fine_net import FineNet, bumps, log_odds, peak_loss
from spoorkit.train.nets.tensors import as_network, planes
from spoorkit.train.nets.tuning import Tuning

BATCH = 16
OUTPUTS = "boxes", "scores"
_DEEPEST = 8
"""Deeper layers found no more on held-out scenes, took a third longer, and doubled the tiles' overlap."""
_SEARCH_EVERY, _SEARCHED_PIXELS, _FALSE_FROM = 120, 2_500_000, 0.15
_SPREAD = 0.15
"""Of a peak, as a share of its object's sides."""


class CountNet(nn.Module):
    def __init__(self, encoder: Encoder, classes: int, object_px: float, points: bool) -> None:
        """Its maps: a peak's log-odds, the way to the centre, the log of the size, and each class's logit."""
        super().__init__()
        self.net, self.object_px, self.points = FineNet(encoder, 5 + classes, deepest=_DEEPEST), object_px, points
        self.net.start_at(torch.tensor([log_odds(0.02)] + [0.0] * (4 + classes)))

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        maps = self.net(image.permute(0, 3, 1, 2))
        peaks, classes = maps[:, :1].sigmoid(), maps[:, 5:]
        scores = peaks * (peaks >= functional.max_pool2d(peaks, 3, 1, 1)) * (classes - classes.amax(1, True)).exp()
        cells = torch.cat([torch.ones_like(peaks).cumsum(axis) - 0.5 for axis in (3, 2)], 1)
        sizes = (maps[:, 3:5] * float(not self.points)).clamp(-2, 2.5).exp() * self.object_px
        boxes = torch.cat([(cells + maps[:, 1:3].clamp(-2, 2)) * self.net.stride, sizes], 1)
        return boxes.flatten(2).transpose(1, 2), scores.flatten(2).transpose(1, 2)

    def learn(
        self, blocks: Sequence[Block], truths: Sequence[Objects], steps: int, rate: float, tuning: Tuning
    ) -> None:
        views, taken = CountViews(blocks, truths, self.object_px), 0

        def loss_of_batch(random: np.random.Generator) -> Tensor:
            nonlocal taken
            if (taken := taken + 1) % _SEARCH_EVERY == 0:
                views.false_finds = self._false_finds(blocks, truths, random)
            batch = [views(random) for _ in range(BATCH)]
            wanted = torch.stack([self._wanted(sample.objects) for sample in batch]).to(DEVICE)
            maps = self.net(planes(np.stack([sample.pixels for sample in batch])).to(DEVICE))
            peaks, trust, classes = wanted[:, 0], wanted[:, 5], wanted[:, 6].long()
            weights = peaks**2 * (peaks > 0.3)
            misfit = (maps[:, 1:5] - wanted[:, 1:5]).abs()
            each = 0.5 * misfit[:, :2].sum(1) + 2 * trust * misfit[:, 2:].sum(1)
            each = each + 0.5 * functional.cross_entropy(maps[:, 5:], classes, reduction="none")
            loss: Tensor = peak_loss(maps[:, 0], peaks) + (each * weights).sum() / weights.sum().clamp(min=1)
            return loss

        self.net.learn(steps, rate, loss_of_batch, tuning)

    def _false_finds(self, blocks: Sequence[Block], truths: Sequence[Objects], random: np.random.Generator) -> Matrix:
        """The block and the place of each, in a sample of the blocks."""
        found, searched, run = [np.empty((0, 3))], 0, as_network(self.eval(), OUTPUTS)
        for at in random.permutation(len(blocks)).tolist():
            width, height = (side - side % self.net.multiple for side in blocks[at].window.size)
            if min(width, height) and searched < _SEARCHED_PIXELS:
                outputs, searched = run(blocks[at].pixels[None, :height, :width]), searched + width * height
                places = outputs["boxes"][0, outputs["scores"][0].max(1) > _FALSE_FROM, :2].astype(float)
                places = np.delete(places, near_pairs(places, truths[at].centres, self.object_px)[:, 0], 0)
                found.append(np.insert(places, 0, at, 1))
        self.net.train()
        return np.concatenate(found)

    def _wanted(self, truth: Objects) -> Tensor:
        """For each cell: the peaks, then of the nearest object its offset, size, how far to trust that, and class."""
        cells, stride, sizes = SIDE // self.net.stride, self.net.stride, truth.sizes
        if not len(truth):
            return torch.zeros(7, cells, cells)
        shapes = np.log(sizes.clip(min=1) / self.object_px)
        columns = np.column_stack([truth.centres / stride, shapes, truth.scores, truth.classes])
        each = torch.from_numpy(columns).float()
        spreads = torch.from_numpy(_SPREAD * sizes / stride).float().clamp(min=0.6)
        peaks, nearest = bumps(each[:, :2], spreads, cells, cells).max(0)
        wanted, line = each[nearest].permute(2, 0, 1), torch.arange(cells) + 0.5
        wanted[0] -= line
        wanted[1] -= line[:, None]
        return torch.cat([peaks[None], wanted])
