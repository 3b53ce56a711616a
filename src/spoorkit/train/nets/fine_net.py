"""A residual U-Net on a pretrained convolutional encoder, for what a transformer's patches are too coarse to show.

Small objects, masks and keypoints are heads on it. Each output cell depends only on the pixels near it, so a scene
gives the same answers however it is cut into tiles.
"""

import math
from collections.abc import Callable
from copy import deepcopy

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from spoorkit.core.errors import SpoorkitError
from spoorkit.train.nets.encoder import DEVICE, Encoder
from spoorkit.train.nets.tuning import Tuning

_ENCODER_SHARE = 0.3
"""Of the learning rate, since the encoder starts from something worth keeping."""
_LONGEST_REACH = 320


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.mix = nn.Sequential(nn.Conv2d(width, width, 3, padding=1, bias=False), nn.BatchNorm2d(width))

    def forward(self, grid: Tensor) -> Tensor:
        return functional.relu(grid + self.mix(grid))


class FineNet(nn.Module):
    def __init__(self, encoder: Encoder, channels: int, stride: int = 4, deepest: int = 16, width: int = 48) -> None:
        """Gives `channels` maps with a cell for every `stride` pixels. An input's sides are multiples of `deepest`."""
        super().__init__()
        levels = [(at, level) for at, level in enumerate(encoder.levels) if stride <= level.stride <= deepest]
        if [level.stride for _, level in levels] != [
            stride << step for step in range((deepest // stride).bit_length())
        ]:
            raise SpoorkitError(f"'{encoder.name}' is too coarse for this task. Use a timm ResNet, or leave it out.")
        self.encoder, self.stride, self.multiple = deepcopy(encoder), stride, deepest
        self._depths = [at for at, _ in levels]
        self.encoder.model.prune_intermediate_layers(self._depths)
        self.encoder.requires_grad_()
        self.skips = nn.ModuleList(
            nn.Sequential(nn.Conv2d(level.width, width, 1, bias=False), nn.BatchNorm2d(width)) for _, level in levels
        )
        self.blocks = nn.ModuleList(_Residual(width) for _ in levels)
        self.head = nn.Conv2d(width, channels, 1)
        nn.init.normal_(self.head.weight, std=0.01)
        self.start_at(torch.zeros(channels))
        self.eval().to(DEVICE, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def start_at(self, outputs: Tensor) -> None:
        """Set what each map says before any learning."""
        self.head.load_state_dict({"bias": outputs}, strict=False)

    def forward(self, pixels: Tensor) -> Tensor:
        """Takes batch x 3 x height x width, from 0 to 255."""
        maps = self.encoder.pyramid(pixels.contiguous(memory_format=torch.channels_last), self._depths)
        grid: Tensor = self.blocks[-1](self.skips[-1](maps[-1]))
        for level in reversed(range(len(maps) - 1)):
            grid = self.blocks[level](self.skips[level](maps[level]) + functional.interpolate(grid, scale_factor=2.0))
        outputs: Tensor = self.head(grid)
        return outputs

    def flops(self, pixels: float) -> float:
        """To run on that many pixels. Learning from them takes three times as much."""
        total, side = 0, 2 * self.multiple

        def count(layer: nn.Module, _: object, made: Tensor) -> None:
            nonlocal total
            total += 2 * sum(weight.numel() for weight in layer.parameters()) * made[0, 0].numel()

        hooks = [layer.register_forward_hook(count) for layer in self.modules() if isinstance(layer, nn.Conv2d)]
        with torch.no_grad():
            self(torch.zeros(1, 3, side, side, device=DEVICE))
        for hook in hooks:
            hook.remove()
        return total * pixels / side**2

    def reach(self) -> int:
        """How many pixels away an input can still change an output cell."""
        side = 2 * _LONGEST_REACH
        network = deepcopy(self).cpu()  # cuDNN's Winograd and FFT kernels spread rounding errors past the true reach
        probe = (255 * torch.rand(1, 3, 2 * self.multiple, side)).requires_grad_()
        middle = slice(_LONGEST_REACH // self.stride, (_LONGEST_REACH + self.multiple) // self.stride)
        felt = torch.autograd.grad(network(probe)[..., middle].square().sum(), probe)[0].abs().sum((0, 1, 2)).nonzero()
        return int(max(_LONGEST_REACH - felt.min(), felt.max() + 1 - _LONGEST_REACH - self.multiple)) + self.stride

    def learn(
        self, steps: int, rate: float, loss_of_batch: Callable[[np.random.Generator], Tensor], tuning: Tuning
    ) -> None:
        decoder = [weight for part in (self.skips, self.blocks, self.head) for weight in part.parameters()]
        self.train()
        tuning.run(
            self, [(list(self.encoder.parameters()), _ENCODER_SHARE * rate), (decoder, rate)], steps, loss_of_batch
        )
        self.eval()


def log_odds(share: float) -> float:
    return math.log(share / (1 - share))


def bumps(centres: Tensor, spreads: Tensor, rows: int, columns: int) -> Tensor:
    """A Gaussian map for each centre (N x 2, across and down, in cells), which is 1 in the cell that holds it."""
    across, down = (
        torch.exp(-(((torch.arange(side) + 0.5 - centres[:, axis, None]) / spreads[:, axis, None]) ** 2) / 2)
        for axis, side in enumerate((columns, rows))
    )
    maps = down[:, :, None] * across[:, None]
    inside = ((centres >= 0) & (centres < torch.tensor([columns, rows]))).all(1)
    return torch.where(inside[:, None, None], maps / maps.amax((1, 2), keepdim=True).clamp(min=1e-9), maps)


def peak_loss(logits: Tensor, wanted: Tensor) -> Tensor:
    """CenterNet's focal loss (Zhou et al. 2019): where `wanted` is 1 is a peak, and cells near one are excused."""
    peaks, given = wanted >= 1, logits.sigmoid()
    losses = torch.where(
        peaks,
        (1 - given) ** 2 * functional.softplus(-logits),
        (1 - wanted) ** 4 * given**2 * functional.softplus(logits),
    )
    return losses.sum() / peaks.sum().clamp(min=len(logits) / 2)
