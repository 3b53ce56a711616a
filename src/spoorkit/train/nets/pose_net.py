"""The keypoint head: a map for each point, and one for the middles of animals."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from spoorkit.models.pose import CELL, MULTIPLE
from spoorkit.models.windows import Places, as_xy
from spoorkit.train.nets.encoder import DEVICE, Encoder
from spoorkit.train.nets.fine_net import FineNet, bumps, log_odds, peak_loss
from spoorkit.train.nets.tuning import Tuning
from spoorkit.train.pose_views import View

BATCH = 8
_POINT_SPREAD, _MIDDLE_SPREAD = 0.7, 1.5
"""In cells."""
_MIDDLE_WEIGHT, _SHARPNESS = 0.15, 2.0


class PoseNet(nn.Module):
    def __init__(self, encoder: Encoder, points: int) -> None:
        super().__init__()
        self.body = FineNet(encoder, points + 1, CELL, MULTIPLE)
        self.body.start_at(torch.full((points + 1,), log_odds(0.005) / _SHARPNESS))

    def forward(self, image: Tensor) -> tuple[Tensor]:
        """Takes a pack's `image`."""
        return (_SHARPNESS * self.body(image.permute(0, 3, 1, 2)),)

    def learn(self, draw: Callable[[np.random.Generator], View], steps: int, rate: float, tuning: Tuning) -> None:
        self.body.learn(steps, rate, lambda random: self._loss([draw(random) for _ in range(BATCH)]), tuning)

    def _loss(self, views: Sequence[View]) -> Tensor:
        """A softmax over each point's map learns in far fewer steps than a loss on each cell does."""
        (maps,) = self(torch.from_numpy(np.stack([view.image for view in views])).to(DEVICE))
        size = maps.shape[2:]
        points = torch.stack([_bumps(view.animals, _POINT_SPREAD, size).sum(0) for view in views]).flatten(2)
        middles = torch.stack([_bumps(view.middles, _MIDDLE_SPREAD, size).amax(0) for view in views])
        wanted = torch.cat([points, (1 - points.sum(2, keepdim=True)).clamp(min=0)], 2)  # last: not in view
        given = functional.pad(maps[:, :-1].flatten(2), (0, 1)).log_softmax(2)
        placing = -((wanted / wanted.sum(2, keepdim=True)).to(DEVICE) * given).sum(2).mean()
        return placing + _MIDDLE_WEIGHT * peak_loss(maps[:, -1], middles.to(DEVICE))


def _bumps(places: Places, spread: float, size: Sequence[int]) -> Tensor:
    """A map for each of `places`, which is empty for one that is not placed."""
    cells = torch.tensor(np.nan_to_num(as_xy(places.ravel()), nan=-1e4) / CELL + np.array(size[::-1]) / 2).float()
    return bumps(cells, torch.full_like(cells, spread), *size).view(*places.shape, *size)
